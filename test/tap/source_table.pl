# The wrapper "table": each row once, whatever happens; and foreign tables.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use SourceTest qw(source becomes shows workers);
use Test::More;
use TornadoTest qw(start_node crash_and_restart stop_node);

my $node = start_node('table');
my %often = (cursor => 'n', poll => '10 ms');

sub sql
{
	my ($sql) = @_;

	return $node->safe_psql('postgres', $sql);
}

# A query for the number of rows that only one of two SELECTs has.
sub differences
{
	my ($one, $other) = @_;

	return "SELECT count(*) FROM (($one EXCEPT ALL $other) UNION ALL ($other EXCEPT ALL $one)) d";
}

sql(q{CREATE TABLE origin (n numeric, "ID" serial, x float8, body text, doc jsonb, at timestamptz, secret text,
		lon float8, lat float8);
	CREATE INDEX ON origin (n);
	CREATE TABLE copy (id bigint, x float8, body text, doc jsonb, at timestamptz, geom geometry);
	SELECT tornado.create_stream('copy');
	SELECT tornado.register_query('all', 'SELECT id FROM copy')});
my $wrong = differences('SELECT id, x, body, doc, at, ST_X(geom) FROM copy',
	'SELECT "ID", x, body, doc, at, lon FROM origin');

# Equal values of the cursor, not all spelled alike, lie across the ends of batches.
sub add_rows
{
	my ($count) = @_;

	sql("INSERT INTO origin (n, x, body, doc, at, lon, lat)
		SELECT round((SELECT coalesce(max(n), 0) + 1 FROM origin) + i / 7, i % 3), random(), nullif(i % 3, 0) || E'\\t\"',
			to_jsonb(i::text), now() - i * interval '1.000001 day', random(), 0
		FROM generate_series(1, $count) i");
	return;
}

add_rows(25_000);
sql(q{SET DateStyle = 'SQL, DMY'; SET TimeZone = 'Asia/Kolkata'; SET extra_float_digits = -5;
	SELECT tornado.create_source('s', 'table', 'copy', '{"relation": "origin", "cursor": "n", "poll": "10 ms"}')});
is(sql('SELECT tornado.sync(); ' . workers()), "\n0", 'an inactive source has no worker');
sql(q{SELECT tornado.activate('s')});
for (1 .. 2)
{
	becomes($node, 'SELECT count(*) > 0 FROM copy', 't', 'rows come');
	add_rows(1000);
	crash_and_restart($node);
}
shows($node, 's', 'state, rows, errors', 'connected|27000|0', 'it goes on after crashes');
is(sql($wrong), 0, 'each row arrived once, exactly');
is(sql(q{SELECT tornado.sync(); SELECT count(*), count(DISTINCT data) FROM tornado.results('all')}),
	"\n27000|27000", 'and so did each result');

sql(q{SELECT tornado.deactivate('s')});
add_rows(5);
becomes($node, workers(), '0', 'the worker leaves');
is(sql('SELECT count(*) FROM copy'), 27_000, 'nothing came after the deactivation');
source($node, 's', 'table', 'copy', relation => 'origin', %often);
becomes($node, $wrong, '0', 'a replacement that reads the same resumes');

sql('ALTER TABLE origin RENAME n TO m');
shows($node, 's', 'state, last_error', qr/^failed\|column "n" .* does not exist/, 'a lost cursor is shown');
sql('ALTER TABLE origin RENAME m TO n; ALTER TABLE origin RENAME TO renamed');
shows($node, 's', 'state', 'connected', 'a renamed relation is followed');
sql('DROP TABLE renamed');
shows($node, 's', 'state, last_error', qr/^failed\|.*was dropped/, 'a dropped one is shown');
sql('DROP TABLE copy CASCADE');

# As its owner.
sql(q{CREATE ROLE keeper; CREATE TABLE origin (n integer); INSERT INTO origin VALUES (1), (2), (3);
	CREATE TABLE copy (n integer, who name DEFAULT current_user);
	SELECT tornado.create_stream('copy');
	ALTER TABLE copy ENABLE ROW LEVEL SECURITY;
	CREATE POLICY odd ON copy WITH CHECK (n % 2 = 1);
	GRANT EXECUTE ON FUNCTION tornado.create_source TO keeper;
	GRANT SELECT, INSERT ON origin, copy TO keeper;
	SET ROLE keeper;
	SELECT tornado.create_source('s', 'table', 'copy', '{"relation": "origin", "cursor": "n", "poll": "10 ms"}');
	SELECT tornado.activate('s')});
my $copied = q{SELECT string_agg(n || who, ' ' ORDER BY n) FROM copy};
becomes($node, $copied, '1keeper 3keeper', 'a source writes as its owner, under policies');
sql('REVOKE INSERT ON copy FROM keeper; INSERT INTO origin VALUES (5)');
shows($node, 's', 'state, last_error', 'failed|permission denied for table copy', 'a lost privilege is shown');
sql('GRANT INSERT ON copy TO keeper');
becomes($node, $copied, '1keeper 3keeper 5keeper', 'and costs no row');
sql('DROP TABLE origin, copy');

# Foreign tables, of this very server.
my ($host, $port) = ($node->host, $node->port);
sql(qq{CREATE EXTENSION postgres_fdw;
	CREATE SERVER far FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '$host', port '$port', dbname 'postgres');
	CREATE USER MAPPING FOR CURRENT_USER SERVER far;
	CREATE TABLE slow (n integer); CREATE TABLE quick (n integer); CREATE TABLE near (n integer);
	CREATE FOREIGN TABLE far_slow (n integer) SERVER far OPTIONS (table_name 'slow');
	CREATE FOREIGN TABLE far_quick (n integer) SERVER far OPTIONS (table_name 'quick');
	CREATE TABLE copy (n integer, source text); SELECT tornado.create_stream('copy');
	INSERT INTO slow VALUES (1); INSERT INTO quick VALUES (1)});
source($node, $_, 'table', 'copy', relation => "far_$_", source_column => 'source', %often) for qw(slow quick);
sql(q{SELECT tornado.create_source('near' || i, 'table', 'copy', '{"relation": "near", "cursor": "n"}'),
	tornado.activate('near' || i) FROM generate_series(1, 100) i});
$copied = q{SELECT string_agg(source || n, ' ' ORDER BY source, n) FROM copy};
becomes($node, $copied, 'quick1 slow1', 'foreign tables');
becomes($node, q{SELECT count(*) FROM tornado.sources WHERE state = 'connected'}, '102', 'and a hundred more');
cmp_ok(sql(workers()), '<=', 2, 'share a worker');

my $waiting = q{SELECT count(*) FROM pg_locks WHERE relation = 'slow'::regclass AND NOT granted};
my $lock = $node->background_psql('postgres');
$lock->query_safe('BEGIN; LOCK slow; INSERT INTO slow VALUES (2)');
becomes($node, $waiting, '1', 'one hangs');
sql('INSERT INTO quick VALUES (2)');
becomes($node, $copied, 'quick1 quick2 slow1', 'the others go on');
$lock->query_safe('COMMIT');
sql('INSERT INTO quick VALUES (3); INSERT INTO slow VALUES (3)');
becomes($node, $copied, 'quick1 quick2 quick3 slow1 slow2 slow3', 'two pollers deliver each row once');

sql(q{SELECT tornado.deactivate('slow'), tornado.deactivate('quick')});
becomes($node, q{SELECT count(*) FROM pg_stat_activity WHERE application_name = 'postgres_fdw'},
	'0', 'inactive, they keep no connection');

$lock->query_safe('BEGIN; LOCK slow');
sql(q{SELECT tornado.activate('slow')});
becomes($node, $waiting, '1', 'one hangs again');
sql(q{SELECT tornado.deactivate('slow')});
becomes($node, $waiting, '0', 'deactivation ends its poll');
sql(q{SELECT tornado.activate('slow')});
becomes($node, $waiting, '1', 'and again');
sql(q{SET lock_timeout = '20s'; DROP EXTENSION tornado CASCADE});
$lock->quit;
becomes($node, workers(), '0', 'which does not keep the extension from being dropped');

stop_node($node);
done_testing();
