# All that version 0.1.0 has stored opens with this one, in place and from a dump, and carries on.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Released qw(require_released released_installation install_new_version);
use Test::More;
use TornadoTest qw(start_node stop_node feed summed selected rows);

require_released();

my $node = start_node('updated', released_installation('updated'), 'tornado.evaluators' => 2);
my $fresh = start_node('fresh');
my $dump = $node->basedir . '/dump';
my %changes = (
	fenced => 'SELECT c.id, f.name FROM cars_latest c JOIN fences f ON tornado.inside(c.geom, f.area)',
	moved => 'SELECT n FROM cars_moves WHERE ST_Length(path) > 5',
	nearest => q{SELECT id, geom, t FROM cars_latest ORDER BY geom <-> 'SRID=4326;POINT(3.3 1)', id LIMIT 2},
	recent => q{SELECT n FROM cars WHERE t > tornado.clock('cars') - interval '2 min'},
	related => q{SELECT n FROM cars WHERE tornado.related(body, 'pollution')},
	fused => 'SELECT n, duplicates FROM cars_fused',
	counts => 'SELECT id, count(*), avg(n) FROM cars GROUP BY id',
	outside => 'SELECT id FROM cars_latest c WHERE NOT EXISTS (SELECT FROM fences f WHERE tornado.inside(c.geom, f.area))');
my $schema = q{
	CREATE TABLE cars (n int PRIMARY KEY, id int, geom geometry(Point, 4326), t timestamptz, body text);
	CREATE VIEW all_fences AS SELECT 'f' || i AS name, ST_MakeEnvelope(i, 0, i + 1, 2, 4326) AS area FROM generate_series(0, 4, 2) i;
	CREATE TABLE fences AS TABLE all_fences;
	CREATE TABLE inflow (LIKE cars);
	CREATE TABLE logs (n int) PARTITION BY LIST (n);
	CREATE VIEW reports AS
		SELECT n, n % 7 AS id, ST_Point(n % 13 / 2.0, n % 3, 4326) AS geom, timestamptz '2020-01-01' + n * interval '1 s' AS t,
			(ARRAY['smog', 'fog', 'soot'])[n % 3 + 1] || ' ' || n AS body
		FROM generate_series(1, 4000) n;
	SELECT tornado.create_stream('cars', object_column => 'id', clock => 'event'), tornado.create_stream('logs');
	SELECT tornado.deduplicate('cars', 1000, '1 min', 0.3);
	SELECT tornado.set_relatedness('default', 'pollution', 'smog', 0.9);
	SELECT tornado.register_query('arrived', 'SELECT n FROM cars WHERE n > @least', '{"least": 0}');
	SELECT tornado.register_query('logged', 'TABLE logs');}
  . join '', map { "SELECT tornado.register_query('$_', \$\$$changes{$_}\$\$, emit => 'changes');" } sort keys %changes;
my $feeds = 'SELECT name, owner, channel, params, seq, at, op, data FROM tornado.queries, tornado.results(name) ORDER BY seq';
my $strategies = "SELECT name, strategy FROM tornado.queries WHERE name NOT IN ('late', 'parked', 'free') ORDER BY name";
my $hint = qr/HINT:  ALTER EXTENSION tornado UPDATE/;

sub write_cars
{
	my ($server, $table, $first, $final) = @_;

	return $server->safe_psql('postgres', "INSERT INTO $table SELECT * FROM reports WHERE n BETWEEN $first AND $final");
}

sub restart_with_workers
{
	my ($count) = @_;

	$node->append_conf('postgresql.conf', "max_worker_processes = $count");
	$node->stop;
	return $node->start;
}

# The source is given the rest of the rows, from this one on.
sub carries_on
{
	my ($server, $first, $how) = @_;

	write_cars($server, 'inflow', $first, 4000);
	ok($server->poll_query_until('postgres', 'SELECT count(*) = 4000 FROM cars'), "$how: the source resumes");
	is_deeply([ feed($server, 'arrived') ], [ map { qq(add {"n": $_}) } 1 .. 4000 ], "$how: each row has arrived once");
	is_deeply([ summed(feed($server, $_)) ], [ selected($server, $changes{$_}) ], "$how: $_ adds up") for sort keys %changes;
	ok( $server->poll_query_until(
			'postgres', q{SELECT EXISTS (SELECT FROM tornado.latest_store WHERE relation = 'cars'::regclass)}),
		"$how: the last rows get stored");
	is_deeply([ rows($server, 'TABLE cars_latest') ],
		[ rows($server, 'SET tornado.enable_latest_store = off; TABLE cars_latest') ], "$how: and are right");
	is_deeply([ rows($server, $strategies) ], [ rows($fresh, $strategies) ], "$how: the queries are planned as new ones are");
	is( $server->safe_psql(
			'postgres', q{SELECT tornado.verify_index('cars_geom_body_t_idx') \gset
			SELECT sum(duplicates + 1), count(*) < 4000 FROM cars_fused}),
		'4000|t',
		"$how: the index is sound, and each row is in one cluster");
	return;
}

$_->safe_psql('postgres', $schema) for $node, $fresh;
$node->safe_psql(
	'postgres', q{
	SELECT tornado.create_source('inflow', 'table', 'cars', '{"relation": "inflow", "cursor": "n", "poll": "10 ms"}');
	SELECT tornado.activate('inflow')});
write_cars($node, 'inflow', 1, 1500);
$node->poll_query_until('postgres', 'SELECT count(*) = 1500 FROM cars') or die 'the source does not run';
is($node->safe_psql('postgres', q{SELECT extversion FROM pg_extension WHERE extname = 'tornado'}), '0.1.0', 'it begins at 0.1.0');

my @before = rows($node, "SELECT tornado.sync(); $feeds");
$node->command_ok([ 'pg_dump', '-Fc', '-f', $dump, 'postgres' ], 'a dump');

# What users build on functions that gain arguments.
$node->safe_psql(
	'postgres', q{
	CREATE ROLE app;
	REVOKE EXECUTE ON FUNCTION tornado.register_query, tornado.sync, tornado.create_stream FROM PUBLIC;
	GRANT EXECUTE ON FUNCTION tornado.register_query, tornado.sync, tornado.create_stream TO app;
	CREATE VIEW synced AS SELECT tornado.sync()::text, (SELECT count(*) FROM tornado.queries);
	CREATE FUNCTION watch(name text) RETURNS text RETURN tornado.register_query(name, 'SELECT n FROM public.cars WHERE n > 3998')});
$node->command_ok([ 'pg_dump', '-Fc', '-f', "$dump.grants", 'postgres' ], 'a dump that names them');

# Version 0.1.0 sets a query aside for a locked table, and keeps the changes that it misses.
$node->safe_psql(
	'postgres', q{
	CREATE TABLE pings (n int); CREATE TABLE pongs AS SELECT 1 AS n;
	SELECT tornado.create_stream('pings'), tornado.create_stream('pongs');
	SELECT tornado.register_query('parked', 'SELECT n FROM pings JOIN pongs USING (n)');
	SELECT tornado.register_query('free', 'TABLE pings');
	SELECT tornado.sync();
	BEGIN; LOCK pongs; PREPARE TRANSACTION 'lock';
	INSERT INTO pings VALUES (1)});
$node->poll_query_until('postgres', q{SELECT count(*) = 1 FROM tornado.results('free')}) or die 'no query was set aside';

# A backlog of 0.1.0, in which queries come, change and go.
restart_with_workers(0);
$node->safe_psql('postgres', q{COMMIT PREPARED 'lock'});
$node->safe_psql('postgres', q{SELECT tornado.register_query('brief', 'SELECT id FROM cars WHERE n = 1600')});
write_cars($node, 'cars', 1501, 2000);
$node->safe_psql(
	'postgres', q{
	SELECT tornado.unregister_query('brief');
	SELECT tornado.register_query('late', 'SELECT n FROM cars WHERE n = @n', '{"n": 1}');
	SELECT tornado.set_params('late', '{"n": 2200}');
	SELECT tornado.set_relatedness('default', 'pollution', 'soot', 0.9);
	DELETE FROM fences WHERE name = 'f0'});
$node->append_conf('postgresql.conf', 'max_worker_processes = 32');
install_new_version($node);

write_cars($node, 'cars', 2001, 2500);
is( $node->safe_psql(
		'postgres', q{
		TRUNCATE fences;
		INSERT INTO fences TABLE all_fences;
		CREATE TABLE logs_1 PARTITION OF logs FOR VALUES IN (1);
		INSERT INTO logs VALUES (1);
		CREATE TABLE scratch (n int); ALTER TABLE scratch ADD m int; ALTER TABLE scratch RENAME n TO k;
		GRANT SELECT ON scratch TO app; DROP TABLE scratch;
		CREATE FUNCTION scratch() RETURNS int RETURN 1; DROP FUNCTION scratch;
		SELECT count(*) FROM cars_latest WHERE tornado.related(body, 'pollution') OR tornado.contains(body, 'fog')}),
	7,
	'before the update, writers, DDL and one-off queries go on');
like(($node->psql('postgres', "SELECT tornado.$_"))[2], $hint, "before the update, $_ names the cure")
  for 'sync()', q{register_query('x', 'TABLE cars')}, q{unregister_query('late')}, q{results('late')}, q{answer('fenced')},
  q{activate('inflow')};
ok($node->wait_for_log(qr/LOG:  extension "tornado" is at version 0.1.0/), 'so does the log');
$node->safe_psql('postgres', 'BEGIN; ALTER EXTENSION tornado UPDATE; ROLLBACK');
like(($node->psql('postgres', 'SELECT tornado.sync()'))[2], $hint, 'an update can be rolled back');

$node->safe_psql('postgres', 'ALTER EXTENSION tornado UPDATE');
ok($node->poll_query_until('postgres', q{SELECT count(*) = 2500 FROM tornado.results('arrived')}),
	'after the update the backlog is evaluated, unasked');
is_deeply([ (rows($node, $feeds))[ 0 .. $#before ] ], \@before, 'the feeds begin as they did');
is_deeply(
	[ map { feed($node, $_) } qw(brief late logged) ],
	[ 'add {"id": 4}', 'end {"reason": "unregistered"}', 'add {"n": 2200}', 'add {"n": 1}' ],
	'registrations have kept their place in the backlog');
is_deeply([ map { feed($node, $_) } qw(parked free) ], [ ('add {"n": 1}') x 2 ], 'a query that was set aside catches up alone');
carries_on($node, 2501, 'in place');

my $privileges = q{SELECT string_agg(has_function_privilege(role, name::regproc, 'EXECUTE')::text, ' ')
	FROM unnest('{app,public}'::name[]) role, unnest('{tornado.register_query,tornado.sync,tornado.create_stream}'::text[]) name};
my $built_on = q{SELECT watch('watched') \gset
	SELECT count FROM synced};
is($node->safe_psql('postgres', $privileges), 'true true true false false false', 'grants are kept');
is($node->safe_psql('postgres', $built_on), 6 + keys %changes, 'so are views and functions');

my $members = q{SELECT pg_describe_object(classid, objid, 0), CASE classid
	WHEN 'pg_proc'::regclass THEN (SELECT md5(pg_get_functiondef(oid)) FROM pg_proc WHERE oid = objid AND prokind <> 'a')
	WHEN 'pg_class'::regclass THEN (SELECT string_agg(attname || ' ' || atttypid::regtype, ', ' ORDER BY attnum)
									FROM pg_attribute WHERE attrelid = objid AND attnum > 0 AND NOT attisdropped) END
	FROM pg_depend WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'tornado') ORDER BY 1};
is_deeply([ rows($node, $members) ], [ rows($fresh, $members) ], 'the extension has what a new one has');

$node->safe_psql('postgres', q{UPDATE pg_extension SET extversion = '0.10.0' WHERE extname = 'tornado'});
like(($node->psql('postgres', $_))[2], qr/is at version 0.10.0, but its library is only at/, "a later version is refused: $_")
  for 'SELECT tornado.sync()', 'INSERT INTO logs VALUES (1)';
stop_node($node);

my $restored = start_node('restored', extension => 0);
$restored->command_ok([ 'pg_restore', '--exit-on-error', '-d', 'postgres', $dump ], 'the dump restores as it is');
is_deeply([ rows($restored, "SELECT tornado.sync(); $feeds") ], \@before, 'planning anew has added no result');
carries_on($restored, 1501, 'from a dump');

$restored->command_ok([ 'pg_dump', '--clean', '-f', "$dump.sql", 'postgres' ], 'a dump that cleans');
is(($restored->psql('postgres', "\\i $dump.sql"))[2], '', 'it replaces the database without a warning');

$restored->safe_psql('template1',
	q{DROP DATABASE postgres WITH (FORCE); CREATE DATABASE postgres TEMPLATE template0; CREATE ROLE app});
$restored->safe_psql('postgres', q{CREATE EXTENSION tornado VERSION '0.1.0' CASCADE});
run_log([ 'pg_restore', '-d', $restored->connstr('postgres'), "$dump.grants" ], '2>', \my $complaints);
is_deeply(
	[ $complaints =~ /(?:ERROR|WARNING):  (.*)/g ],
	['schema "tornado" already exists'],
	'version 0.1.0 takes the dump that names old signatures');
$restored->safe_psql('postgres', 'ALTER EXTENSION tornado UPDATE');
is_deeply([ rows($restored, "SELECT tornado.sync(); $feeds") ], \@before, 'and is updated, with its feeds');
is($restored->safe_psql('postgres', $privileges), 'true true true false false false', 'and its grants');
carries_on($restored, 1501, 'restored and updated');

stop_node($_) for $restored, $fresh;
done_testing();
