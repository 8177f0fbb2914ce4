# Results are notified only on channels that have a listener, and one that begins to listen misses none.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use TornadoTest qw(start_node stop_node);

my $node = start_node('listened');

sub value { return $node->safe_psql('postgres', shift) }

value(
	q{CREATE TABLE posts (id int, body text);
	SELECT tornado.create_stream('posts');
	SELECT tornado.register_query('loud', 'SELECT * FROM posts WHERE id > 0', channel => 'Loud');
	SELECT tornado.register_query('quiet', 'SELECT * FROM posts WHERE id < 0', channel => 'quiet')});

# A listener that is in a transaction keeps all that is sent, on any channel, in the queue.
my $listener = $node->background_psql('postgres');

$listener->query_safe(q{DO 'BEGIN LISTEN "Loud"; END'});
$listener->query_safe('BEGIN');
value(
	q{INSERT INTO posts SELECT -i, repeat('x', 500) FROM generate_series(1, 100) i; SELECT tornado.sync()}
);
is(value('SELECT pg_notification_queue_usage()'),
	0, 'nothing is sent on a channel without a listener');
value(
	q{INSERT INTO posts SELECT i, repeat('x', 500) FROM generate_series(1, 100) i; SELECT tornado.sync()}
);
is(scalar(() = $listener->query_safe('COMMIT') =~ /"query":"loud"/g),
	100, 'and all on one with a listener');
$listener->query_safe(q{SELECT tornado.listen('quiet')});
like($listener->query_safe('INSERT INTO posts VALUES (-1); SELECT tornado.sync(); SELECT 1'),
	qr/"query":"quiet"/, 'tornado.listen() makes a listener too');
$listener->quit;

# A round writes a result that it does not notify, and is then held up over the next row's error.
my $holder = $node->background_psql('postgres');

sub await_waiter
{
	my $condition = shift;

	return $node->poll_query_until('postgres',
		"SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND $condition");
}

value(
	q{CREATE TABLE sums (n int);
	SELECT tornado.create_stream('sums');
	SELECT tornado.register_query('held', 'SELECT 1 / n FROM sums', channel => 'held');
	SELECT tornado.sync()});
$holder->query_safe('BEGIN; LOCK tornado.query_status IN SHARE MODE');
value('INSERT INTO sums VALUES (1), (0)');
ok(await_waiter(q{backend_type = 'tornado coordinator'}), 'the round is held up');

$listener = $node->background_psql('postgres');
$listener->query_until(qr/begun/, "\\echo begun\nLISTEN held;\n");
ok(await_waiter(q{query LIKE 'LISTEN%'}), 'LISTEN waits for it');
$holder->query_safe('COMMIT');
like($listener->query_safe(q{SELECT op FROM tornado.results('held')}),
	qr/^add$/m, 'and then finds its result in the feed');
$_->quit for $listener, $holder;

stop_node($node);
done_testing();
