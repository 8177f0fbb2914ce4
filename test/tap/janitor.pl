# A stream whose retention is slow falls behind alone, and still loses just the rows that are due.
use strict;
use warnings FATAL => 'all';

use Test::More;
use TornadoTest qw(start_node stop_node feed);

my $node;

sub run { return $node->safe_psql('postgres', shift) }

sub await_janitors
{
	return $node->poll_query_until('postgres',
		"SELECT count(*) = $_[0] FROM pg_stat_activity WHERE backend_type = 'tornado janitor'");
}

sub add_days
{
	my ($first, $last) = @_;

	return run(
		"INSERT INTO old SELECT i, timestamptz '2020-01-01' + i * interval '24 h' FROM generate_series($first, $last) i"
	);
}

# The trigger goes on only while nobody has this lock; a prepared transaction keeps it.
sub hold { return run(q{BEGIN; SELECT pg_advisory_xact_lock(1); PREPARE TRANSACTION 'held'}) }
sub release { return run(q{COMMIT PREPARED 'held'}) }

my $setup = q{
	CREATE TABLE posts (id int);
	CREATE TABLE old (id int, t timestamptz);
	CREATE FUNCTION held() RETURNS trigger LANGUAGE plpgsql AS
		'BEGIN PERFORM pg_sleep(0.02);
		 WHILE NOT pg_try_advisory_xact_lock_shared(1) LOOP PERFORM pg_sleep(0.01); END LOOP; RETURN OLD; END';
	CREATE TRIGGER held BEFORE DELETE ON old FOR EACH ROW EXECUTE FUNCTION held();
	SELECT tornado.create_stream('posts'), tornado.create_stream('old', retention => '48 h', clock => 'event');
	SELECT tornado.register_query('free', 'SELECT id FROM posts');
	SELECT tornado.register_query('kept', 'SELECT id FROM old', emit => 'changes')};
my $left = q{SELECT string_agg(id::text, ' ' ORDER BY id) FROM old};
my %settings =
  ('tornado.evaluators' => 1, 'tornado.lock_patience' => '50ms', 'tornado.query_timeout' => 0);

$node = start_node('swept', %settings);
run($setup);
hold();
add_days(1, 5);
ok(await_janitors(1), 'retention that is held up gets a worker');
run(q{INSERT INTO posts VALUES (1); SELECT tornado.sync(queries => '{free}')});
is(run(q{SELECT count(*) FROM tornado.results('free')}), 1, 'other queries go on');
like(($node->psql('postgres', q{SELECT tornado.sync('200 ms')}))[2],
	qr/timed out/, 'a sync of everything waits for it');

add_days(6, 6);
add_days(0, 0);
release();
run('SELECT tornado.sync()');
is(run($left), '4 5 6', 'and then for the rows that have fallen due meanwhile');
is_deeply(
	[ sort grep { /^remove/ } feed($node, 'kept') ],
	[ map { "remove {\"id\": $_}" } 0 .. 3 ],
	'each of which is removed once');

hold();
add_days(7, 7);
$node->poll_query_until('postgres',
	q{SELECT count(pg_terminate_backend(pid)) = 1 FROM pg_stat_activity WHERE backend_type = 'tornado janitor' AND state = 'active'}
) or die 'no janitor is at work';
release();
ok($node->poll_query_until('postgres', $left, '5 6 7'), 'a worker that is lost is replaced');
run(q{SELECT tornado.unregister_query('kept'); SELECT tornado.drop_stream('old'); SELECT tornado.sync()}
);
ok(await_janitors(0), 'and goes with its stream');
stop_node($node);

# The launcher, the coordinator and the evaluator have all slots.
$node = start_node(
	'crowded', %settings,
	max_worker_processes => 3,
	max_logical_replication_workers => 0,
	'tornado.lock_patience' => '20ms');
run($setup);
add_days(1, 9);
run('SELECT tornado.sync()');
ok( $node->poll_query_until('postgres', $left, '7 8 9'),
	'without a worker slot the coordinator does the work');
stop_node($node);

done_testing();
