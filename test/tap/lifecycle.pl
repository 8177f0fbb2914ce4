# Streams and queries come through dumps and copies, and keep nothing from being dropped.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use TornadoTest qw(start_node stop_node);

my $node = start_node('lifecycle', extension => 0);
my $dump = $node->basedir . '/dump';

$node->safe_psql('postgres', 'CREATE DATABASE original; CREATE ROLE alice');
$node->safe_psql(
	'original', q{
	CREATE SCHEMA gis;
	CREATE EXTENSION postgis SCHEMA gis;
	CREATE EXTENSION tornado CASCADE;
	GRANT ALL ON SCHEMA public, gis TO alice;
	SET ROLE alice;
	SET search_path = public, gis;
	CREATE TABLE cars (junk int, id int, geom geometry, t timestamptz) PARTITION BY HASH (id);
	CREATE TABLE cars_0 PARTITION OF cars FOR VALUES WITH (MODULUS 2, REMAINDER 0);
	CREATE TABLE cars_1 PARTITION OF cars FOR VALUES WITH (MODULUS 2, REMAINDER 1);
	ALTER TABLE cars DROP junk;
	CREATE TABLE zones AS SELECT ST_MakeEnvelope(0, 0, 2, 2) AS area;
	SELECT tornado.create_stream('cars', object_column => 'id', clock => 'event');
	SELECT tornado.register_query('arrived', 'SELECT id FROM cars WHERE id >= @least', '{"least": 0}');
	SELECT tornado.register_query('count', 'SELECT count(*) FROM cars');
	SELECT tornado.register_query('fenced', 'SELECT id FROM cars_latest JOIN zones ON ST_Covers(area, geom)');
	SELECT tornado.register_query('recent', $$SELECT id FROM cars WHERE t > tornado.clock('cars') - interval '1 hour'$$,
		emit => 'changes');
	ALTER TABLE zones RENAME TO fences;
	INSERT INTO cars VALUES (1, 'POINT(1 1)', '2020-01-01'), (2, 'POINT(5 5)', '2020-01-01');
	SELECT tornado.advance_clock('cars', '2020-01-01 00:30');
	SELECT tornado.sync()});

my $state = q{SELECT name, owner, channel, params, state, r.*, tornado.clock('cars')
	FROM tornado.queries, tornado.results(name) r ORDER BY name, seq};
my $before = $node->safe_psql('original', $state);
my $last = $node->safe_psql('original', 'SELECT max(seq) FROM tornado.queries, tornado.results(name)');

sub carries_on
{
	my ($database) = @_;

	is($node->safe_psql($database, "SELECT tornado.sync() \\gset\n$state"),
		$before, "$database: all is as it was, and old rows do not arrive again");
	is( $node->safe_psql(
			$database, qq{
			SELECT tornado.set_params('arrived', '{"least": 3}') \\gset
			INSERT INTO cars VALUES (2, 'POINT(1 1)', '2020-01-01 01:00'), (3, 'POINT(9 9)', '2020-01-01 01:00');
			DELETE FROM fences;
			SELECT tornado.sync() \\gset
			SELECT name, op, data FROM tornado.queries, tornado.results(name, $last) ORDER BY 1, 2, 3})
		  . "\n", <<~'END', "$database: the queries carry on");
		arrived|add|{"id": 3}
		count|add|{"count": 4}
		count|remove|{"count": 2}
		fenced|add|{"id": 2}
		fenced|remove|{"id": 1}
		fenced|remove|{"id": 2}
		recent|add|{"id": 3}
		recent|remove|{"id": 1}
		END
	return;
}

$node->command_ok([ 'pg_dump', '-Fc', '-f', $dump, 'original' ], 'pg_dump');
my %restores = (serial => [ [] ], single => [ ['-1'] ], parallel => [ ['-j3'] ], apart => [ ['-s'], [ '-a', '--disable-triggers' ] ]);
for my $database (sort keys %restores)
{
	$node->safe_psql('postgres', "CREATE DATABASE $database");
	$node->command_ok([ 'pg_restore', @$_, '-d', $database, $dump ], "$database: pg_restore @$_")
	  for @{ $restores{$database} };
	carries_on($database);
	is($node->psql('postgres', "DROP DATABASE $database"), 0, "$database: its workers let it be dropped");
}

# A restore without owners needs none of the roles.
$node->safe_psql('postgres', 'CREATE DATABASE owned TEMPLATE original; CREATE DATABASE unowned; CREATE ROLE bob');
$node->safe_psql(
	'owned', q{
	GRANT SELECT ON cars TO bob;
	SET ROLE bob;
	SELECT tornado.register_query('ended', 'SELECT id FROM cars'), tornado.unregister_query('ended');
	SELECT tornado.register_query('kept', 'SELECT id FROM cars'), tornado.set_relatedness('own', 'a', 'b', 1);
	SELECT tornado.sync()});
$node->command_ok([ 'pg_dump', '-Fc', '-f', $dump, 'owned' ], 'pg_dump');
$node->safe_psql('postgres', 'DROP DATABASE owned; DROP ROLE bob; CREATE ROLE bob');
$node->command_ok([ qw(pg_restore -1 --no-owner --no-privileges -d unowned), $dump ], 'pg_restore --no-owner');
is( $node->safe_psql(
		'unowned', q{
		INSERT INTO cars VALUES (7);
		SELECT data FROM tornado.results('kept', wait => '1 min') UNION ALL SELECT data FROM tornado.results('ended')}),
	qq({"id": 7}\n{"reason": "unregistered"}),
	'the queries and feeds are then those of who restored them');
like(($node->psql('unowned', q{SET ROLE bob; SELECT tornado.results('ended')}))[2],
	qr/does not exist/, 'and not of a new role with the old name');

$node->safe_psql('postgres', 'CREATE DATABASE clone TEMPLATE original');
carries_on('clone');
$node->safe_psql('postgres', 'ALTER DATABASE original RENAME TO renamed');
carries_on('renamed');

# Nobody has to connect for the workers to start.
$node->restart;
ok( $node->poll_query_until(
		'postgres', "SELECT count(*) = 2 FROM pg_stat_activity WHERE backend_type = 'tornado coordinator'
		AND datname IN ('clone', 'renamed')"),
	'each database has its coordinator after a restart');

is( $node->safe_psql(
		'clone', q{
		DROP EXTENSION tornado CASCADE;
		INSERT INTO cars VALUES (4);
		TRUNCATE fences;
		SELECT count(*), to_regnamespace('tornado') IS NULL OR NOT EXISTS (
			SELECT FROM pg_proc WHERE pronamespace = to_regnamespace('tornado')) FROM cars}),
	'5|t',
	'DROP EXTENSION leaves plain tables');
ok( $node->poll_query_until('postgres', "SELECT count(*) = 0 FROM pg_stat_activity WHERE datname = 'clone'"),
	'and no worker');
is( $node->safe_psql(
		'clone', q{
		CREATE EXTENSION tornado;
		SELECT tornado.create_stream('cars', object_column => 'id') \gset
		SELECT tornado.register_query('arrived', 'SELECT id FROM cars') \gset
		INSERT INTO cars VALUES (5);
		SELECT data FROM tornado.results('arrived', wait => '1 min')}),
	'{"id": 5}',
	'it can be created again');

stop_node($node);
done_testing();
