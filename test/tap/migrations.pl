# Partitions move under queries that hold state, and workers are ended in each phase of a round and of
# a migration.  The feeds must be those of a server that has one evaluator and no trouble.
use strict;
use warnings FATAL => 'all';

use IPC::Run ();
use PostgreSQL::Test::Utils;
use Test::More;
use TornadoTest qw(start_node stop_node feed summed selected);

my $node = start_node('moving', 'tornado.evaluators' => 4, 'tornado.adaptive' => 'off', 'tornado.lock_patience' => 0,
	 restart_after_crash => 'on');
my $calm = start_node('calm', 'tornado.evaluators' => 1);
my $recent = "> tornado.clock('posts') - interval '700 s'";
my %ordered = (
	zones => 'SELECT p.id, z.id AS zone FROM posts p JOIN zones z ON ST_Intersects(z.area, p.geom) AND passes(p.id)',
	inside => 'SELECT p.object, z.id FROM posts_latest p JOIN zones z ON ST_Intersects(z.area, p.geom)',
	crossed => 'SELECT p.id, z.id AS zone FROM posts_moves p JOIN zones z ON ST_Intersects(z.area, p.path)',
	window => "SELECT z.id, p.object FROM posts_moves p JOIN zones z ON ST_Intersects(z.area, p.path) WHERE p.t $recent",
	meetings => 'SELECT a.id, b.id AS other FROM posts a JOIN posts b ON ST_DWithin(a.geom, b.geom, 0.5) AND b.id < a.id');
my %summed = (
	nearest => 'SELECT z.id, p.object FROM zones z, LATERAL (SELECT object FROM posts_latest l
		ORDER BY l.geom <-> z.centre LIMIT 3) p',
	lately => "SELECT z.id, p.id AS post FROM zones z, LATERAL (SELECT id FROM posts l WHERE l.t $recent
		ORDER BY l.geom <-> z.centre LIMIT 2) p",
	counts => 'SELECT object % 3 AS kind, count(*) FROM posts GROUP BY 1');
my %emit = (window => 'changes', lately => 'changes');
my %queries = (%ordered, %summed);

for my $server ($node, $calm)
{
	$server->safe_psql(
		'postgres', q{
		SELECT setseed(0.1);
		CREATE TABLE posts (id int PRIMARY KEY, object int, t timestamptz, geom geometry(Point, 3857));
		CREATE TABLE zones AS
		SELECT id, ST_Expand(centre, 2 + 6 * random()) AS area, centre
		FROM (SELECT id, ST_Point(100 * random(), 100 * random(), 3857) AS centre FROM generate_series(1, 40) id) z;
		SELECT tornado.create_stream('posts', object_column => 'object', clock => 'event');
		CREATE TABLE gate ();
		CREATE FUNCTION passes(id int) RETURNS boolean IMMUTABLE LANGUAGE plpgsql
			AS 'BEGIN RETURN id % 100 > 0 OR NOT EXISTS (TABLE public.gate); END'});
	$server->safe_psql('postgres',
		"SELECT tornado.register_query('$_', \$\$$queries{$_}\$\$, emit => nullif('${\ ($emit{$_} // '') }', ''))")
	  for sort keys %queries;
}

# The next 200 posts, in the next corner of the plane.
my $batches = 0;

sub write_batch
{
	my $first = 200 * $batches + 1;
	my ($x, $y) = map { $batches * $_ % 80 } 37, 53;
	my $seed = ++$batches / 1000;

	$_->safe_psql(
		'postgres', "SELECT setseed($seed);
		INSERT INTO posts SELECT id, random() * 60, timestamptz '2020-01-01' + id * interval '1 s',
			ST_Point($x + 20 * random(), $y + 20 * random(), 3857) FROM generate_series($first, $first + 199) id")
	  for $node, $calm;
	return;
}

sub is_exact
{
	my ($name) = @_;

	is_deeply(
		{ map { $_ => [ feed($node, $_) ] } keys %ordered },
		{ map { $_ => [ feed($calm, $_) ] } keys %ordered },
		"$name: the feeds are the same, result for result");
	is_deeply(
		{ map { $_ => [ summed(feed($node, $_)) ] } keys %summed },
		{ map { $_ => [ selected($node, $summed{$_}) ] } keys %summed },
		"$name: the others add up");
	return;
}

sub value { my ($sql) = @_; return $node->safe_psql('postgres', $sql) }

sub await
{
	my ($condition) = @_;

	return $node->poll_query_until('postgres', "SELECT $condition") || die "timed out waiting for $condition";
}

sub in_background
{
	my ($sql) = @_;

	return IPC::Run::start([ qw(psql -XAtq -d), $node->connstr('postgres'), '-c', $sql ], '>&', \my $output);
}

# Returns what releases the lock.
sub lock_table
{
	my ($table) = @_;
	my $holder = in_background("BEGIN; LOCK $table; SET application_name = holder; SELECT pg_sleep(600)");

	await("EXISTS (SELECT FROM pg_stat_activity WHERE application_name = 'holder')");
	return sub {
		value("SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE application_name = 'holder'");
		$holder->finish;
	};
}

sub waiter_for
{
	my ($table) = @_;
	my $waiters = "FROM pg_locks JOIN pg_stat_activity USING (pid)
		WHERE relation = '$table'::regclass AND NOT granted AND backend_type LIKE 'tornado%'";

	await("count(*) > 0 $waiters");
	return value("SELECT min(pid) $waiters");
}

sub terminate
{
	my ($pid) = @_;

	return value("SELECT pg_terminate_backend($pid, 60000)");
}

# The server then restarts all of its processes.
sub kill_outright
{
	my ($pid) = @_;
	my $offset = -s $node->logfile;

	kill 'KILL', $pid;
	$node->wait_for_log(qr/ready to accept connections/, $offset);
	return;
}

sub configure
{
	my ($evaluators) = @_;

	value("ALTER SYSTEM SET tornado.evaluators = $evaluators; SELECT pg_reload_conf()");
	return await("count(*) = $evaluators FROM tornado.evaluators, tornado.sync() WHERE role = 'active'");
}

# With no start-over in between, so that any state that is lost or left behind shows.
my $coordinator = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'tornado coordinator' AND datname = 'postgres'";
value('SELECT tornado.sync()');
my $first_coordinator = value($coordinator);
for (1 .. 12)
{
	write_batch();
	value('SELECT tornado.sync(); SELECT tornado.rebalance()');
}
is_exact('after migrations');
is(value($coordinator), $first_coordinator, 'the engine never started over');
cmp_ok(value('SELECT count(DISTINCT to_slot) FROM tornado.migrations'), '>', 1, 'several slots have gained');
is(value("SELECT count(*) FILTER (WHERE kind = 'split') > 1 AND bool_and(ST_SRID(bounds) = 3857) FROM tornado.migrations"),
	't', 'the splits are logged');
is( value(
		"SELECT round(ST_Area(ST_Union(part))::numeric, 6), round(sum(ST_Area(part))::numeric, 6)
		FROM tornado.partitions, ST_ClipByBox2D(bounds, ST_MakeEnvelope(0, 0, 100, 100)) part"),
	'10000.000000|10000.000000',
	'the partitions tile the plane');
is( value('SELECT sum(points) > 0, sum(queries) >= 40, bool_and(cost = points::float8 * queries) FROM tornado.partitions'),
	't|t|t', 'and count rows and entries');

my $map = 'SELECT slot, ST_AsText(bounds) FROM tornado.sync(), tornado.partitions ORDER BY 2';
my $before = value("SELECT tornado.sync(); $map");
$node->restart;
is(value("SELECT tornado.sync(); $map"), $before, 'the map outlives a restart');

for my $evaluators (2, 3, 4)
{
	write_batch();
	configure($evaluators);
}
is_exact('after changes of tornado.evaluators');

# Each lock stops a worker in one phase of a round.
my %phases = (
	'gate' => 'while it evaluates',
	'tornado.announced' => 'while it nets the results',
	'tornado.feed' => 'while it writes the feed',
	'tornado.clock_log' => 'when all but the commit is done');
for my $table (sort keys %phases)
{
	my $release = lock_table($table);

	write_batch();
	terminate(waiter_for($table));
	kill_outright(waiter_for($table));
	$release->();
	is_exact("after a worker was terminated, and one killed, $phases{$table}");
}

# Starts a migration, which the lock stops; has someone ended; and lets it go on.
sub disturb
{
	my ($table, $name, $victim) = @_;

	configure(1);
	value('DELETE FROM tornado.partition_catalog');
	configure(4);
	write_batch();
	value('SELECT tornado.sync()');
	my $release = lock_table($table);
	my $asker = in_background('SELECT tornado.rebalance()');
	my $waiter = waiter_for($table);

	write_batch();
	terminate($victim ? value($victim) : $waiter);
	$release->();
	$asker->finish;
	is(value('SELECT tornado.sync(); SELECT count(DISTINCT slot) FROM tornado.partitions'),
		"\n2", "the step is taken although $name");
	return is_exact($name);
}

my $evaluator = "SELECT pid FROM tornado.evaluators WHERE role = 'active' AND slot =";
disturb('tornado.query_catalog', 'the auxiliary was terminated as it loaded');
disturb('tornado.query_catalog', 'the donor was terminated', "$evaluator 0");
disturb('tornado.query_catalog', 'the gainer was terminated', "$evaluator 1");
disturb('tornado.query_catalog', 'the coordinator was terminated', $coordinator);
disturb('tornado.migration_log', 'the coordinator was terminated as it handed over');
disturb('tornado.migration_log', 'the auxiliary was terminated as it took over', "$evaluator 1");

$node->stop;
unlike(slurp_file($node->logfile), qr/terminated by signal (?!9:)|TRAP:|PANIC:/, 'no process crashed by itself');
stop_node($calm);
done_testing();
