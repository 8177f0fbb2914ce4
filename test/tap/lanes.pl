# A query that is slow, redefined or cancelled falls behind alone, and still sees each change once.
use strict;
use warnings FATAL => 'all';

use Test::More;
use TornadoTest qw(start_node configure crash_and_restart stop_node feed summed selected rows);

my $node = start_node('lanes', 'tornado.evaluators' => 2, 'tornado.lock_patience' => '50ms');

# A query that calls held() goes on only while nobody has this lock; a prepared transaction keeps it.
my $setup = q{
	CREATE TABLE posts (id int PRIMARY KEY, body text, t timestamptz DEFAULT clock_timestamp());
	SELECT tornado.create_stream('posts');
	CREATE FUNCTION held(int) RETURNS boolean IMMUTABLE LANGUAGE plpgsql
		AS 'BEGIN WHILE NOT pg_try_advisory_xact_lock_shared(1) LOOP PERFORM pg_sleep(0.01); END LOOP; RETURN true; END';
	SELECT tornado.register_query('free', 'SELECT id FROM posts')};
my $written = 0;

sub run
{
	my ($sql) = @_;

	return $node->safe_psql('postgres', $sql);
}

sub hold { return run(q{BEGIN; SELECT pg_advisory_xact_lock(1); PREPARE TRANSACTION 'held'}); }
sub release { return run(q{COMMIT PREPARED 'held'}); }

sub register
{
	my ($name, $query, $options) = @_;

	return run("SELECT tornado.register_query('$name', \$\$$query\$\$, replace => true"
		  . ($options // '')
		  . ')');
}

# Returns once the query that nothing holds has the rows.
sub write_posts
{
	my ($count, $body) = @_;
	my $first = $written + 1;

	$written += $count;
	$body //= 'NULL';
	return run(
		"INSERT INTO posts SELECT i, $body FROM generate_series($first, $written) i;
		SELECT tornado.sync(queries => '{free}')");
}

sub adds
{
	my ($first, $last) = @_;

	return [ map { qq(add {"id": $_}) } $first .. $last ];
}

sub evaluators
{
	return run(
		q{SELECT array_agg(pid ORDER BY slot) FROM tornado.evaluators WHERE role = 'active'});
}

run($setup);
register(slow => 'SELECT id FROM posts WHERE held(id)');
register(moving => 'SELECT id FROM posts WHERE held(id)');
register(
	stays => 'SELECT id % 2 AS odd FROM posts WHERE held(id)',
	q{, emit => 'changes', key => '{odd}'});
register(doomed => 'SELECT id FROM posts WHERE held(id)');
run('SELECT tornado.sync()');
my $evaluators = evaluators();

hold();
write_posts(3) for 1 .. 2;
is(run(q{SELECT count(*) FROM tornado.shapes WHERE lane IS NOT NULL AND backlog_age > '0'}),
	2, 'the view shows which shapes are behind');
like(($node->psql('postgres', "SELECT tornado.sync('100 ms', '{slow}')"))[2],
	qr/timed out/, 'sync() waits for those');
register(moving => 'SELECT id FROM posts');
write_posts(3);
is(run(q{SELECT count(*) FROM tornado.results('moving')}),
	0, 'a replacement does not overtake the old version');
run(q{SELECT tornado.cancel_query('doomed'); SELECT tornado.sync(queries => '{free}')});
is( run(q{SELECT op, data FROM tornado.results('doomed')}),
	'end|{"reason": "failed", "message": "the query was cancelled"}',
	'a cancelled query ends ahead of its backlog');
is(evaluators(), $evaluators, 'the evaluators have stayed');
crash_and_restart($node);
write_posts(3);
release();
is_deeply([ feed($node, $_) ], adds(1, $written), "$_ has each row once, in order")
  for qw(free slow moving);
is_deeply(
	[ feed($node, 'stays') ],
	[ 'add {"odd": 1}', 'add {"odd": 0}' ],
	'keys go with their shape');
is(scalar(feed($node, 'doomed')), 1, 'the cancelled query has no more');

run(qq{SELECT tornado.unregister_query(name) FROM tornado.queries WHERE name <> 'free'; SELECT tornado.sync()}
);
ok( $node->poll_query_until(
		'postgres', 'SELECT NOT EXISTS (TABLE tornado.lane) AND NOT EXISTS (TABLE tornado.backlog)
		AND (SELECT count(*) FROM tornado.shape_catalog) = 1'),
	'nothing is left of lanes without queries');

my $wanted = 'SELECT id FROM posts WHERE wanted(id)';
my $define =
  q{CREATE OR REPLACE FUNCTION wanted(int) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN $1 %% %d = 0; END'};
run(sprintf $define, 2);
register(redefined => $wanted, q{, emit => 'changes'});
run('SELECT tornado.sync()');
$evaluators = evaluators();
for my $divisor (3 .. 6)
{
	run(sprintf $define, $divisor);
	write_posts(5);
	is_deeply(
		[ summed(feed($node, 'redefined')) ],
		[ selected($node, $wanted) ],
		"a function is replaced ($divisor)");
}
ok($node->poll_query_until('postgres', 'SELECT NOT EXISTS (TABLE tornado.lane)'),
	'its shape comes back');
write_posts(6);
is_deeply([ summed(feed($node, 'redefined')) ], [ selected($node, $wanted) ], 'and goes on');
is(evaluators(), $evaluators, 'in the same evaluators');

# No round of this query takes as long as the patience, but they add up.
configure($node, 'tornado.lock_patience' => '400ms');
run(q{CREATE FUNCTION dawdles(int) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.3); RETURN true; END'}
);
register(dawdler => 'SELECT id FROM posts WHERE dawdles(id)');
run('SELECT tornado.sync()');
write_posts(1) for 1 .. 4;
is( run(q{SELECT lane IS NOT NULL FROM tornado.shapes JOIN tornado.queries USING (shape) WHERE name = 'dawdler'}
	),
	't',
	'a query that is a little slow in every round moves to a lane');
is_deeply([ feed($node, 'dawdler') ], adds($written - 3, $written), 'and has each row once');
run(q{SELECT tornado.unregister_query('dawdler'); SELECT tornado.sync()});

configure($node, 'tornado.lock_patience' => '50ms', 'tornado.max_backlog' => '1MB');
register(late => 'SELECT id FROM posts WHERE held(id)');
hold();
write_posts(1);
write_posts(12_000, q{repeat('x', 100)});
like(
	(feed($node, 'late'))[-1],
	qr/^end .*tornado\.max_backlog/,
	'a query that is too far behind fails');
release();
ok($node->poll_query_until('postgres', 'SELECT NOT EXISTS (TABLE tornado.backlog)'),
	'and its backlog goes');
stop_node($node);

# The two launchers and the coordinator have all of the slots.
$node = start_node(
	'slotless',
	'tornado.evaluators' => 0,
	'tornado.lock_patience' => '50ms',
	max_worker_processes => 3);
$written = 0;
run($setup);
run('CREATE TABLE photos AS SELECT generate_series(1, 99) AS id; SELECT tornado.create_stream(\'photos\')'
);
register(locked => 'SELECT id FROM posts JOIN photos USING (id)');
run(q{SELECT tornado.sync(); BEGIN; LOCK photos; PREPARE TRANSACTION 'held'});
write_posts(2);
$node->wait_for_log(qr/starts over: shape_\d+ waits for a lock/);
write_posts(2);
release();
is_deeply([ feed($node, $_) ], adds(1, $written), "without a slot for lanes, $_ has its turns")
  for qw(free locked);
stop_node($node);

done_testing();
