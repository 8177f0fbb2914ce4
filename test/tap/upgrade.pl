# All that Tornado keeps comes through pg_upgrade, a backlog too.  TORNADO_UPGRADE_TO is the prefix of
# a newer server that has Tornado installed; without it the upgrade is to the same version.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Sharded qw(start_member define_server partition_sql);
use Test::More;
use TornadoTest qw(stop_node feed summed selected rows);

my $old = start_member('old', 'tornado.evaluators' => 2);
my $shard = start_member('shard');
my %changes = (
	fenced => 'SELECT c.id, f.name FROM cars_latest c JOIN fences f ON tornado.inside(c.geom, f.area)',
	nearest => q{SELECT id FROM cars_latest ORDER BY geom <-> 'SRID=4326;POINT(3.3 1)' LIMIT 2},
	recent => q{SELECT n, mood FROM cars WHERE t > tornado.clock('cars') - interval '10 min'},
	related => q{SELECT n FROM cars WHERE tornado.related(body, 'pollution')},
	fused => 'SELECT n, duplicates FROM cars_fused',
	counts => 'SELECT id, count(*) FROM cars GROUP BY id');

$old->safe_psql(
	'postgres', q{
	CREATE ROLE alice;
	CREATE TYPE mood AS ENUM ('glad', 'sad');
	CREATE TABLE cars (junk int, n int, id int, geom geometry(Point, 4326), t timestamptz, body text, mood mood);
	ALTER TABLE cars DROP junk;
	CREATE TABLE fences AS SELECT 'f' || i AS name, ST_MakeEnvelope(i, 0, i + 2, 2, 4326) AS area FROM generate_series(0, 4, 2) i;
	CREATE TABLE inflow (LIKE cars);
	CREATE VIEW reports AS
		SELECT n, n % 7 AS id, ST_Point(n % 13 / 2.0, n % 3, 4326) AS geom, timestamptz '2020-01-01' + n * interval '1 s' AS t,
			(ARRAY['smog', 'fog', 'soot'])[n % 3 + 1] || ' ' || n AS body, (enum_range(NULL::mood))[n % 2 + 1] AS mood
		FROM generate_series(1, 4000) n;
	SELECT tornado.create_stream('cars', object_column => 'id', clock => 'event');
	SELECT tornado.deduplicate('cars', 1000, '1 min', 0.3);
	SELECT tornado.set_relatedness('default', 'pollution', 'smog', 0.9);
	SELECT tornado.create_source('inflow', 'table', 'cars', '{"relation": "inflow", "cursor": "n", "poll": "10 ms"}');
	SELECT tornado.activate('inflow');
	GRANT SELECT ON cars TO alice;
	SET ROLE alice;
	SELECT tornado.register_query('arrived', 'SELECT n FROM cars WHERE n > @least', '{"least": 0}');
	RESET ROLE});
$old->safe_psql('postgres', "SELECT tornado.register_query('$_', \$\$$changes{$_}\$\$, emit => 'changes')")
  for sort keys %changes;
$old->safe_psql('postgres', 'INSERT INTO inflow SELECT * FROM reports WHERE n <= 1000');
$old->poll_query_until('postgres', 'SELECT count(*) = 1000 FROM cars') or die 'the source does not run';

# It is also a hub, which lets go of its node for the upgrade.
$shard->safe_psql('postgres', 'CREATE ROLE alice');
define_server($old, $shard);
$old->safe_psql(
	'postgres', qq{
	SELECT tornado.add_node('shard');
	CREATE TABLE far (id int) PARTITION BY LIST (id);
	${\ partition_sql('far', 'shard', 'IN (1, 2)') }
	GRANT SELECT ON far TO alice;
	SELECT tornado.create_stream('far');
	SET ROLE alice;
	SELECT tornado.register_query('far', 'TABLE far', emit => 'changes');
	RESET ROLE;
	SELECT tornado.sync();
	INSERT INTO far VALUES (1);
	SELECT tornado.sync();
	ALTER TABLE far DETACH PARTITION far_shard;
	SELECT tornado.remove_node('shard')});

my $state = q{SELECT name, owner, channel, params, seq, op, data FROM tornado.queries, tornado.results(name) ORDER BY seq};
my @before = rows($old, "SELECT tornado.sync(); $state");

# A server that does not preload the library leaves its changes in the inbox.
$old->append_conf('postgresql.conf', "shared_preload_libraries = ''");
$old->restart;
$old->safe_psql(
	'postgres', q{
	INSERT INTO cars SELECT * FROM reports WHERE n BETWEEN 1001 AND 2000;
	DELETE FROM fences WHERE name = 'f0';
	SELECT tornado.set_relatedness('default', 'pollution', 'soot', 0.9)});
$old->append_conf('postgresql.conf', "shared_preload_libraries = 'tornado'");

# PostgreSQL 15.20 gives every column an option that releases before it, such as 18.6, cannot restore.
my $new = PostgreSQL::Test::Cluster->new('new', install_path => $ENV{TORNADO_UPGRADE_TO});
$old->safe_psql('postgres', q{UPDATE pg_attribute SET attoptions = NULL WHERE attoptions[1] LIKE 'pg_attver=%'})
  if $ENV{TORNADO_UPGRADE_TO} && slurp_file($new->config_data('--includedir-server') . '/catalog/pg_attribute.h') !~ /pg_attver/;
stop_node($old);

my $has_checksums = $new->pg_version >= 18 && $old->pg_version < 18;

$new->init(extra => [ '--encoding=UTF8', '--locale=' . TornadoTest::locale(), $has_checksums ? '--no-data-checksums' : () ]);
$new->append_conf('postgresql.conf', <<'END');
shared_preload_libraries = tornado
max_worker_processes = 32
wal_level = logical
max_wal_senders = 4
timezone = UTC
END
chdir $new->basedir or die "could not enter the new server's folder: $!";
my $upgraded = run_log(
	[
		$new->installed_command('pg_upgrade'), '--no-sync', '-d', $old->data_dir, '-D', $new->data_dir,
		'-b', $old->config_data('--bindir'), '-B', $new->config_data('--bindir'),
		'-s', $new->host, '-p', $old->port, '-P', $new->port
	]);
ok($upgraded, 'pg_upgrade from ' . $old->pg_version . ' to ' . $new->pg_version)
  or die map { slurp_file($_) } glob $new->data_dir . '/pg_upgrade_output.d/*/{,log/}*.{txt,log}';
$new->start;

ok($new->poll_query_until('postgres', q{SELECT count(*) = 2000 FROM tornado.results('arrived')}),
	'the backlog is evaluated, unasked');
is_deeply([ (rows($new, $state))[ 0 .. $#before ] ], \@before, 'the feeds begin as they did');

$new->safe_psql('postgres', 'INSERT INTO inflow SELECT * FROM reports WHERE n > 2000');
ok($new->poll_query_until('postgres', 'SELECT count(*) = 4000 FROM cars'), 'the source resumes where it stopped');
is_deeply([ feed($new, 'arrived') ], [ map { qq(add {"n": $_}) } 1 .. 4000 ], 'each row has arrived once');
is_deeply([ summed(feed($new, $_)) ], [ selected($new, $changes{$_}) ], "$_ adds up") for sort keys %changes;
is($new->safe_psql('postgres', 'SELECT sum(duplicates + 1), count(*) < 4000 FROM cars_fused'), '4000|t', 'each row is in one cluster');

$new->safe_psql(
	'postgres', q{
	SELECT tornado.add_node('shard');
	SELECT tornado.sync();
	ALTER TABLE far ATTACH PARTITION far_shard FOR VALUES IN (1, 2);
	INSERT INTO far VALUES (2)});
is_deeply([ summed(feed($new, 'far')) ], [ '{"id": 1}', '{"id": 2}' ], 'the node is taken back, with its rows');

is( $new->safe_psql(
		'postgres', q{
		SELECT tornado.verify_index(c.oid) FROM pg_class c JOIN pg_am a ON a.oid = relam
		WHERE amname = 'tornado' AND relname ~ '^cars_geom' \gset
		SELECT tornado.set_params('arrived', '{"least": 4001}') \gset
		INSERT INTO cars (n) VALUES (4001), (4002);
		SELECT tornado.sync() \gset
		SELECT data FROM tornado.results('arrived') OFFSET 4000}),
	'{"n": 4002}',
	'the index is sound, and a query can be changed');
$new->safe_psql('postgres', 'DROP OWNED BY alice; DROP ROLE alice; SELECT tornado.sync()');
is($shard->safe_psql('postgres', 'SELECT count(*) FROM tornado.queries'), 0, "a role's queries go with it, on the node too");
is( $new->safe_psql(
		'postgres', q{
		DROP FOREIGN TABLE far_shard;
		SELECT tornado.remove_node('shard') \gset
		SELECT tornado.sync() \gset
		DROP EXTENSION tornado CASCADE;
		SELECT count(*) FROM pg_proc WHERE pronamespace = to_regnamespace('tornado')}),
	0,
	'what belongs to the extension still goes with it');

stop_node($_) for $new, $shard;
chdir '/' or die "could not leave the new server's folder: $!";
done_testing();
