# An evaluator that is ended, also in the midst of a user's function, exits in good order and is replaced alone.
use strict;
use warnings FATAL => 'all';

use Test::More;
use TornadoTest qw(start_node stop_node feed summed selected);

my $node = start_node('terminated', 'tornado.evaluators' => 1);

# PROJ makes the exit slow enough for timers to fire during it.
$node->safe_psql(
	'postgres', q{
	CREATE TABLE posts (id int, geom geometry);
	SELECT tornado.create_stream('posts', create_index => false);
	CREATE FUNCTION announce() RETURNS text LANGUAGE sql
		RETURN set_config('application_name', 'stalled', true);
	CREATE FUNCTION stall(place geometry) RETURNS boolean IMMUTABLE LANGUAGE plpgsql
		AS 'BEGIN PERFORM ST_Transform(place, 3857), announce(); LOOP END LOOP; END';
	SELECT tornado.register_query('stalled', 'SELECT id FROM posts WHERE stall(geom)');
	SELECT tornado.register_query('other', 'SELECT id FROM posts');
	INSERT INTO posts VALUES (1, 'SRID=4326;POINT(1 1)')});

sub terminate_when_stalled
{
	return $node->poll_query_until('postgres',
		q{SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE application_name = 'stalled'}
	);
}

ok(terminate_when_stalled(), "the evaluator is ended, time $_") for 1 .. 4;

# A stalled evaluator takes no notice of a reload, and a shutdown must end it too.
$node->safe_psql('postgres', q{ALTER SYSTEM SET tornado.query_timeout = '100ms'});
$node->restart;
is_deeply([ feed($node, 'other') ], ['add {"id": 1}'], 'the row is delivered once all the same');

stop_node($node);

$node = start_node(
	'relieved',
	'tornado.evaluators' => 2,
	'tornado.adaptive' => 'off',
	'tornado.lock_patience' => 0,
	'tornado.query_timeout' => 0);

sub run { return $node->safe_psql('postgres', shift) }

my %queries = (
	visits =>
	  'SELECT c.id, z.id AS zone FROM cars_latest c JOIN zones z ON ST_Intersects(z.area, c.geom) WHERE held(c.id)',
	counts =>
	  'SELECT z.id, count(c.id) FROM zones z LEFT JOIN cars_latest c ON ST_Intersects(z.area, c.geom) GROUP BY 1',
	recent => q{SELECT id, t FROM cars WHERE t > tornado.clock('cars') - interval '70 s'});
my $ticks = 0;

run(q{CREATE TABLE cars (id int, geom geometry(Point, 4326), t timestamptz);
	SELECT tornado.create_stream('cars', object_column => 'id', clock => 'event');
	CREATE TABLE zones AS SELECT x AS id, ST_MakeEnvelope(x, -90, x + 30, 90, 4326) AS area FROM generate_series(-90, 60, 20) x;
	CREATE FUNCTION held(int) RETURNS boolean IMMUTABLE LANGUAGE plpgsql
		AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN true; END';
	SELECT tornado.register_query('each', 'SELECT t FROM cars')});
run("SELECT tornado.register_query('$_', \$\$$queries{$_}\$\$, emit => 'changes')")
  for sort keys %queries;

sub drive
{
	$ticks += 50;
	return run(
		"INSERT INTO cars SELECT i % 10, ST_Point(hashint4(i) % 90, 1, 4326), timestamptz '2020-01-01' + i * interval '1 s'
		FROM generate_series($ticks - 49, $ticks) i");
}

# Ends an evaluator once there is one in this state, and calls the second argument.
sub check_relief
{
	my ($state, $go_on) = @_;
	my $found = "FROM tornado.evaluators JOIN pg_stat_activity USING (pid) WHERE $state";

	$node->poll_query_until('postgres', "SELECT count(*) > 0 $found")
	  or die "no evaluator has $state";

	my $slot = run("SELECT min(slot) $found");
	my $others = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'tornado coordinator'
		UNION SELECT pid FROM tornado.evaluators WHERE slot <> $slot ORDER BY 1";
	my $before = run($others);

	run("SELECT pg_terminate_backend(pid, 60000) FROM tornado.evaluators WHERE slot = $slot");
	$go_on->();
	drive();
	is_deeply(
		[ summed(feed($node, $_)) ],
		[ selected($node, $queries{$_}) ],
		"$_ is right after the loss of one with $state") for sort keys %queries;
	is(scalar(feed($node, 'each')), $ticks, 'each row is matched once');
	return is(run($others), $before, 'and the other workers are the same');
}

drive();
run('SELECT tornado.sync()');
check_relief(q{state = 'idle'}, sub { });
run(q{SELECT tornado.sync(); BEGIN; SELECT pg_advisory_xact_lock(1); PREPARE TRANSACTION 'held'});
drive();
check_relief(q{wait_event = 'advisory'}, sub { run(q{COMMIT PREPARED 'held'}) });

stop_node($node);
done_testing();
