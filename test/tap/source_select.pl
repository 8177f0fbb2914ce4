# The options "select" and "on_conflict", and the view of skipped messages.
use strict;
use warnings FATAL => 'all';

use JSON::PP;
use PostgreSQL::Test::Utils;
use SourceTest qw(source becomes shows listener url_of answer);
use Test::More;
use TornadoTest qw(start_node stop_node configure literal rows);

local $ENV{no_proxy} = '*';
my $node = start_node('select');
my $listener = listener();
my $client;

sub sql
{
	my ($sql) = @_;

	return $node->safe_psql('postgres', $sql);
}

sub definition
{
	my (%options) = @_;
	my $json = literal(JSON::PP->new->encode({ url => url_of($listener), %options }));

	return "SET ROLE keeper; SELECT tornado.create_source('s', 'http', 'items', $json, replace => true)";
}

# Make the keeper's stream "items" and its source anew, and send these messages as events.
sub start
{
	my ($columns, $options, @messages) = @_;

	sql("SET client_min_messages = warning; DROP TABLE IF EXISTS items; CREATE TABLE items ($columns);
		SELECT tornado.create_stream('items'); ALTER TABLE items OWNER TO keeper;"
		  . definition(%$options) . ", tornado.activate('s')");
	$client = answer($listener, 'text/event-stream');
	return send_events(@messages);
}

sub send_events
{
	my @messages = @_;

	print {$client} join '', map { /^event:/ ? "$_\n\n" : "data: $_\n\n" } @messages;
	return;
}

sql(q{CREATE ROLE keeper; CREATE ROLE other; GRANT EXECUTE ON FUNCTION tornado.create_source TO keeper;
	CREATE TABLE names AS SELECT n AS id, 'name ' || n AS name FROM generate_series(0, 9) n; GRANT SELECT ON names TO keeper;
	CREATE TABLE secrets (id integer)});

start('id integer, name text', { select => q{SELECT @message->'id' AS id WHERE @event = 'fix'; -- no pings} },
	"event: ping\ndata: still here", '{"id": 1}', qq(event: fix\ndata: {"id": 2}), "event: fix\ndata: oops");
shows($node, 's', 'rows, errors', '1|1', 'text is an error only where the SELECT looks at it');
is(sql('SET ROLE keeper; SELECT source, number, event, bytes, message, error FROM tornado.skipped_messages'),
	's|1|fix|4|oops|invalid input syntax for type json', 'the owner can read it');
is(sql('SET ROLE other; SELECT count(*) FROM tornado.skipped_messages'), 0, 'and no other role');

my %refused = (
	'SELECT 1 AS nothing' => qr/gives a column "nothing"/,
	'SELECT 1 AS id, 2 AS id' => qr/two columns/,
	'SELECT 1 AS id; SELECT 2 AS id' => qr/exactly one SELECT/,
	'DELETE FROM items RETURNING id' => qr/exactly one SELECT/,
	'WITH d AS (DELETE FROM items RETURNING id) TABLE d' => qr/data-modifying/,
	'SELECT id FROM items FOR UPDATE' => qr/only reads/,
	'SELECT 1 AS id) a, (SELECT 1' => qr/syntax error/,
	'SELECT $1 AS id' => qr/parameters are \@message/,
	'SELECT @payload AS id' => qr/"payload" does not exist.*\@message/s,
	'SELECT id FROM secrets' => qr/permission denied/);
like(($node->psql('postgres', definition(select => $_)))[2], $refused{$_}, "refused: $_") for sort keys %refused;
like(($node->psql('postgres', definition(on_conflict => 'update')))[2], qr/needs a unique index/, 'as is an update without a key');

# The oracle is the same SELECT, run by itself for each message.  These plans keep rows between scans.
srand($ENV{TORNADO_SEED} // 1);
my @messages = map { encode_json({ n => $_, k => int rand 12, list => [ map { int rand 10 } 1 .. rand 6 ] }) } 1 .. 300;
for my $select (
	q{SELECT e::integer AS id, '@topic' || @event AS name FROM jsonb_array_elements(@message->'list') e},
	q{SELECT id, name FROM names JOIN jsonb_array_elements(@message['list']) e ON id = e::integer ORDER BY 1 DESC LIMIT 2},
	q{WITH l AS MATERIALIZED (SELECT DISTINCT jsonb_array_elements_text(@message->'list')::integer AS id)
	  SELECT id, (SELECT count(*) FROM l)::text AS name FROM l WHERE id NOT IN (SELECT id FROM names WHERE id<(@message->'k')::int) ORDER BY 1},
	q{SELECT sum(e::integer) AS id, current_user AS name FROM jsonb_array_elements(@message->'list') e},
	q{SELECT 100 / (@message->'k')::integer AS id, 'a' AS name UNION ALL SELECT 1, 'b'})
{
	my $body = $select =~ s/(?<!')\@event/'message'::text/gr =~ s/\@message/(m)/gr;
	my $expected = sql(
		"CREATE FUNCTION pg_temp.rows_of(m jsonb) RETURNS SETOF text LANGUAGE plpgsql AS \$\$
		BEGIN RETURN QUERY SELECT id || ':' || name FROM ($body) r; EXCEPTION WHEN division_by_zero THEN END \$\$;
		SET ROLE keeper;
		SELECT string_agg(r, ' ') FROM jsonb_array_elements('[${\ join ',', @messages }]') m, pg_temp.rows_of(m) r");

	start('n serial, id integer, name text', { select => $select }, @messages);
	becomes($node, q{SELECT string_agg(id || ':' || name, ' ' ORDER BY n) FROM items}, $expected, 'as run alone: ' . $select =~ s/\s+/ /gr);
}

start('id uuid', { select => 'SELECT id FROM gen_random_uuid() id' }, @messages);
becomes($node, 'SELECT count(DISTINCT id) FROM items', '300', 'a volatile function runs for each message');

start('id integer', { select => q{SELECT @message->'n' AS id FROM pg_sleep((@message->'k')::integer)} });
configure($node, 'tornado.query_timeout' => '1s');
send_events('{"n": 1, "k": 0}', '{"n": 2, "k": 1000}', '{"n": 3, "k": 0}');
becomes($node, 'SELECT sum(id), (SELECT errors FROM tornado.sources) FROM items', '4|1', 'a message that takes too long is skipped');
configure($node, 'tornado.query_timeout' => undef);

# Keys repeat, and come in any order and number.
sub random_json
{
	my ($depth) = @_;
	my @scalars = (qw(null true false 0 -0 -12 1.50 -0.0 1e3 2E-2 999999999999999999 12345678901234567890 "" "a" "\"\u00e9\n"));
	my @keys = qw("" "a" "b" "ab" "B" "\u0061" "long");
	my $kind = $depth > 0 ? int rand 3 : 0;

	return $scalars[ rand @scalars ] if $kind == 0;
	my @values = map { random_json($depth - 1) } 1 .. rand 20;
	return $kind == 1 ? '[' . join(', ', @values) . ']' : '{' . join(',', map { "$keys[rand @keys] : $_" } @values) . '}';
}

@messages = map { '{"value": ' . random_json(2) . '}' } 1 .. 200;
for my $options ({}, { select => q{SELECT @message->'value' AS value} })
{
	start('n serial, value jsonb', $options, @messages);
	becomes(
		$node,
		q{SELECT md5(string_agg(coalesce(value, 'null')::text, ' ' ORDER BY n)) FROM items},
		sql("SELECT md5(string_agg((m->'value')::text, ' ')) FROM jsonb_array_elements('[${\ join ',', @messages }]') m"),
		'random JSON is read as jsonb reads it');
}

start(
	'id smallint CHECK (id <> 3), code varchar(2), t timestamp, geom geography(Point)',
	{   select => q{SELECT (e->>0)::numeric AS id, e->>1 AS code, 1577836800000 AS t,
			ST_MakePoint(1, (e->>2)::float8, 9) AS geom FROM jsonb_array_elements(@message) e}
	},
	'[[1, "a", 2], [70000, "b", 2], [3, "c", 2], [4, "long", 2], [5, "e", 91], [6, null, null]]');
becomes($node, 'SELECT id, code, t, ST_AsText(geom) FROM items',
	"1|a|2020-01-01 00:00:00|POINT(1 2)\n6||2020-01-01 00:00:00|", 'a row that does not fit costs only itself');
is_deeply(
	[ map { /column "(\w+)"|(check)/ ? $+ : $_ } rows($node, 'SELECT error FROM tornado.skipped_messages ORDER BY number') ],
	[qw(id code geom check)], 'and its error names the column');
send_events(map { "bad $_ \xFF" } 5 .. 50);
becomes($node, 'SELECT count(*), min(message), max(number) FROM tornado.skipped_messages', '20|bad 31 ?|50', 'the last 20 are kept');

start('id integer, name text', { select => q{SELECT id, name FROM names WHERE id = (@message->'id')::integer} });
sql('REVOKE SELECT ON names FROM keeper');
send_events('{"id": 1}');
shows($node, 's', 'state, errors, last_error', 'failed|0|permission denied for table names', 'a SELECT that cannot run skips nothing');
sql('GRANT SELECT ON names TO keeper');
becomes($node, 'TABLE items', '1|name 1', 'and goes on when it can');
is(sql('SELECT count(*) FROM tornado.source_skip'), 0, 'skipped messages go with their source');

my $keyed = 'n serial PRIMARY KEY, id integer UNIQUE, name text, extra json';
my @repeats = ('{"id": 1, "name": "a", "extra": 1}', '{"id": 2, "name": "b"}', '{"id": 2, "name": "c"}', '{"id": 1, "extra": 2}');
start($keyed, { on_conflict => 'nothing' }, @repeats, '{"id": 3}');
becomes($node, 'SELECT id, name, extra FROM items ORDER BY id', "1|a|1\n2|b|\n3||", '"nothing" keeps the first');
shows($node, 's', 'rows, errors', '3|0', 'and counts no error');
start($keyed, { on_conflict => 'update' }, @repeats, '{"id": 1, "extra": 2}', '{"id": 3}');
becomes($node, 'SELECT id, name, extra FROM items ORDER BY id', "1|a|2\n2|c|\n3||", '"update" sets what each message gives, in order');
shows($node, 's', 'rows, errors', '5|0', 'and leaves a row alone that would not change');

sql(q{SELECT tornado.drop_source('s'); TRUNCATE items; ALTER TABLE items DROP CONSTRAINT items_id_key;
	CREATE UNIQUE INDEX ON items (lower(name)) WHERE id > 0;
	CREATE TABLE origin (at serial, id integer, name text); INSERT INTO origin (id, name) VALUES (1, 'a'), (0, 'a'), (2, 'A')});
source($node, 't', 'table', 'items', relation => 'origin', cursor => 'at', on_conflict => 'update');
becomes($node, 'SELECT id, name FROM items ORDER BY id', "0|a\n2|A", 'a table is read into a partial index on an expression');

stop_node($node);
done_testing();
