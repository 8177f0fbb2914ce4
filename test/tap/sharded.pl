# Each feed of a hub equals the plain SELECT through it, also across crashes and when nodes come and go.
use strict;
use warnings FATAL => 'all';

use IPC::Run ();
use PostgreSQL::Test::Cluster;
use Sharded qw(start_member define_server partition_sql);
use Test::More;
use TornadoTest qw(crash_and_restart stop_node feed literal rows selected summed);

my $seed = $ENV{TORNADO_SEED} // 1;
my $hub = start_member('hub');
my %nodes = map { $_ => start_member($_) } qw(east west north);
my ($east, $west, $north) = @nodes{qw(east west north)};

# Helpers for making rows, on every server.
$_->safe_psql(
	'postgres', q{
	CREATE FUNCTION spot() RETURNS geometry RETURN ST_Point(floor(random() * 20), floor(random() * 20));
	CREATE FUNCTION word() RETURNS text RETURN (ARRAY['fire', 'flood', 'taxi', 'a "b", \c'])[1 + floor(random() * 4)]})
  for $hub, values %nodes;

# Posts are sharded by region, and cars by object.  Places on a grid give many ties of distance.
define_server($hub, $_) for values %nodes;
$hub->safe_psql(
	'postgres', qq{
	SELECT setseed(1.0 / $seed);
	SELECT tornado.add_node('east'), tornado.add_node('west');
	CREATE TABLE posts (id int, region text, geom geometry(Point), t timestamptz DEFAULT now(), body text)
		PARTITION BY LIST (region);
	${\ partition_sql('posts', 'east', "IN ('east')") }
	${\ partition_sql('posts', 'west', "IN ('west')") }
	CREATE TABLE cars (id int, geom geometry(Point), t timestamptz DEFAULT clock_timestamp(), label text)
		PARTITION BY HASH (id);
	${\ partition_sql('cars', 'east', 'WITH (MODULUS 2, REMAINDER 0)') }
	${\ partition_sql('cars', 'west', 'WITH (MODULUS 2, REMAINDER 1)') }
	SELECT tornado.create_stream('posts', text_column => 'body'), tornado.create_stream('cars', object_column => 'id');

	CREATE TABLE fences (id int PRIMARY KEY, area geometry, word text);
	INSERT INTO fences SELECT i, ST_Expand(spot(), 4), word() FROM generate_series(1, 8) i;
	CREATE TABLE riders (id int, geom geometry(Point), t timestamptz DEFAULT clock_timestamp(), PRIMARY KEY (id, t));
	SELECT tornado.create_stream('riders', object_column => 'id');
	CREATE SEQUENCE ids});

# Posts are only ever inserted, so these 'matches' add up to their answers too.
my %matches = (
	filter => q{SELECT id, body FROM posts WHERE tornado.contains(body, 'flood') AND ST_DWithin(geom, 'POINT(9 9)', 8)},
	outer => q{SELECT p.id, v.n FROM posts p LEFT JOIN (VALUES ('fire', 1)) v (word, n) ON v.word = p.body});
my %changes = (
	join => 'SELECT p.id, f.id AS fence FROM posts p JOIN fences f ON ST_Intersects(f.area, p.geom) AND p.body = f.word',
	equal_rows => 'SELECT body FROM posts WHERE id % 7 = 0',
	window => q{SELECT id FROM posts WHERE t > now() - interval '1 hour'},
	fenced => 'SELECT c.id, f.id AS fence FROM cars_latest c JOIN fences f ON tornado.inside(c.geom, f.area)',
	crossed => 'SELECT m.id, m.t FROM cars_moves m JOIN fences f ON ST_Intersects(m.path, f.area) WHERE f.id = 1',
	unfenced => 'SELECT id FROM posts p WHERE NOT EXISTS (SELECT FROM fences f WHERE ST_Intersects(f.area, p.geom))',
	nearest => q{SELECT id, label FROM cars_latest ORDER BY geom <-> 'POINT(9 9)', label DESC, id LIMIT 7},
	nearest_posts => q{SELECT id FROM posts WHERE body = 'fire' ORDER BY geom <-> 'POINT(3 3)', t DESC, id LIMIT 5},
	for_riders => 'SELECT r.id, c.id AS car FROM riders_latest r,
		LATERAL (SELECT id FROM cars_latest c ORDER BY c.geom <-> r.geom, c.id LIMIT 3) c',
	for_fences => 'SELECT p.body FROM fences f
		JOIN LATERAL (SELECT body FROM posts p ORDER BY p.geom <-> f.area, p.id LIMIT f.id) p ON true',
	fence_of_car => 'SELECT c.id, f.id AS fence FROM cars_latest c,
		LATERAL (SELECT id FROM fences f ORDER BY f.area <-> c.geom, f.id LIMIT 1) f');

sub register
{
	my ($emit, %queries) = @_;

	$hub->safe_psql('postgres',
		join '', map { "SELECT tornado.register_query('$_', ${\ literal($queries{$_}) }, emit => '$emit', replace => true);" }
		  sort keys %queries);
	return;
}

sub check
{
	my ($when, %queries) = @_;

	is_deeply([ summed(feed($hub, $_)) ], [ selected($hub, $queries{$_}) ], "$_, $when") for sort keys %queries;
	return;
}

sub posts_sql
{
	my ($region, $id) = @_;

	return "INSERT INTO posts SELECT $id, $region, spot(), now() - floor(random() * 2) * interval '2 hours', word()
		FROM generate_series(1, 10);";
}

my $on_hub = q{
	UPDATE fences SET area = ST_Expand(spot(), 4) WHERE id = (SELECT 1 + floor(random() * 8));
	INSERT INTO riders SELECT i, spot() FROM generate_series(1, 4) i WHERE random() < 0.5;};
my $through_hub = posts_sql(q{(ARRAY['east', 'west'])[1 + floor(random() * 2)]}, q{nextval('ids')}) . q{
	INSERT INTO cars SELECT i, spot(), clock_timestamp(), word() FROM generate_series(1, 30) i WHERE random() < 0.3;
	DELETE FROM cars WHERE id = (SELECT floor(random() * 30)::int);};

# Write transactions until told to stop, or until the server is gone.
sub start_writer
{
	my ($server, $sql) = @_;
	my $script = "DO \$\$ BEGIN FOR turn IN 1..2000 LOOP $sql COMMIT; PERFORM pg_sleep(0.02); END LOOP; END \$\$";
	my $psql = IPC::Run::start([ 'psql', '-X', '-d', $server->connstr('postgres') . ' application_name=writer', '-c', $script ],
		'>', \my $out, '2>&1');

	return sub {
		$server->safe_psql('postgres',
			"SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE application_name = 'writer'");
		$psql->finish;
	};
}

sub straight_to
{
	my ($node, $first) = @_;

	return start_writer($node, posts_sql(literal($node->name), "$first + floor(random() * 1000000)"));
}

sub await_more_results
{
	my $count = 'SELECT count(*) FROM tornado.results(\'outer\')';
	my $before = $hub->safe_psql('postgres', $count);

	return $hub->poll_query_until('postgres', "SELECT ($count) > $before + 50");
}

register('matches', %matches);
$hub->safe_psql('postgres', 'SELECT tornado.sync()');
$hub->safe_psql('postgres', "SELECT setseed(1.0 / $seed);" . ($on_hub . $through_hub) x 5);
register('changes', %changes);
check('at first', %matches, %changes);
is($hub->safe_psql('postgres', 'SELECT server, state, lag < \'1 min\', last_error FROM tornado.nodes ORDER BY 1'),
	"east|up|t|\nwest|up|t|", 'both nodes are up');

$hub->safe_psql('postgres', "SELECT setseed(0.5 / $seed);" . ($on_hub . $through_hub) x 20);
check('after more writes', %matches, %changes);

my @writers = (start_writer($hub, $on_hub . $through_hub), start_writer($hub, $on_hub), straight_to($east, 1e6), straight_to($west, 2e6));
ok(await_more_results(), 'results come under load');
$east->stop('immediate');
ok(await_more_results(), 'and go on while a node is down');
ok($hub->poll_query_until('postgres', "SELECT state = 'down' FROM tornado.nodes WHERE server = 'east'"), 'which the hub shows');
like(($hub->psql('postgres', "SELECT tornado.sync('200 ms')"))[2], qr/timed out/, 'sync waits for it');
register('changes', meanwhile => $changes{meanwhile} = q{SELECT id FROM posts WHERE body = 'taxi'});
$east->start;
$_->() for @writers;
check('after the crash of a node', %matches, %changes);

@writers = (start_writer($hub, $on_hub . $through_hub), straight_to($east, 3e6), straight_to($west, 4e6));
ok(await_more_results(), 'results come again');
my @before = rows($hub, "SELECT seq, data FROM tornado.results('outer')");
crash_and_restart($hub);
ok(await_more_results(), 'and after a crash of the hub');
$_->() for @writers;
check('after the crash of the hub', %matches, %changes);
is_deeply([ rows($hub, "SELECT seq, data FROM tornado.results('outer', 0, ${\ scalar @before })") ],
	\@before, 'what a client has read stays as it was');

# A node that is cut off goes on matching, and its hub goes on without it.
my $link = $hub->safe_psql('postgres', "SELECT link FROM tornado.nodes WHERE server = 'west'");
$_->safe_psql('postgres', "ALTER SUBSCRIPTION $link DISABLE") for $hub, $west;
@writers = (start_writer($hub, $on_hub . $through_hub), straight_to($west, 5e6));
ok($hub->poll_query_until('postgres', "SELECT state = 'down' FROM tornado.nodes WHERE server = 'west'"), 'a node is cut off');
ok(await_more_results(), 'and delays no other');
$_->() for @writers;
$_->safe_psql('postgres', "ALTER SUBSCRIPTION $link ENABLE") for $hub, $west;
check('when it is back', %matches, %changes);

# The new node gets a region of posts, and half of the cars of another node.
$hub->safe_psql(
	'postgres', qq{
	SELECT tornado.add_node('north'); SELECT tornado.sync();
	${\ partition_sql('posts', 'north', "IN ('north')") }
	BEGIN;
	CREATE TEMP TABLE moving AS WITH here AS MATERIALIZED (TABLE cars)
		SELECT * FROM here WHERE satisfies_hash_partition('cars'::regclass, 4, 3, id);
	DELETE FROM cars WHERE id IN (SELECT id FROM moving);
	ALTER TABLE cars DETACH PARTITION cars_west;
	ALTER TABLE cars ATTACH PARTITION cars_west FOR VALUES WITH (MODULUS 4, REMAINDER 1);
	${\ partition_sql('cars', 'north', 'WITH (MODULUS 4, REMAINDER 3)') }
	INSERT INTO cars TABLE moving;
	COMMIT;} . ($on_hub . $through_hub . posts_sql("'north'", "nextval('ids')")) x 5);
check('with a third node', %matches, %changes);
is($hub->safe_psql('postgres', "SELECT count(*) FROM tornado.answer('window')"),
	scalar selected($hub, $changes{window}), 'answer() has the rows of all nodes');

$hub->safe_psql('postgres', "DROP FOREIGN TABLE posts_north, cars_north; SELECT tornado.remove_node('north')");
check('without it again', %changes);
is( $north->safe_psql(
		'postgres', 'SELECT (SELECT count(*) FROM pg_subscription), (SELECT count(*) FROM pg_publication),
		(SELECT count(*) FROM pg_replication_slots), (SELECT count(*) FROM tornado.queries), (SELECT count(*) FROM fences)'),
	'0|0|0|0|0', 'nothing of the hub is left on it');

$hub->safe_psql('postgres',
	"SELECT tornado.add_node('north');" . partition_sql('posts', 'north', "IN ('north')") . partition_sql('cars', 'north', 'WITH (MODULUS 4, REMAINDER 3)'));
check('with it back', %changes);

stop_node($_) for $hub, $east, $west, $north;
done_testing();
