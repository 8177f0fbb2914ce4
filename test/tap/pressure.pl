# What other sessions do to a server: a listener and a snapshot that never move on, a huge write.
# TORNADO_ROWS is the size of that.
use strict;
use warnings FATAL => 'all';

use List::Util qw(max);
use PostgreSQL::Test::Utils;
use Test::More;
use TornadoTest qw(start_node stop_node rows private_memory);

my $node =
  start_node('pressed', 'tornado.evaluators' => 1, autovacuum => 'off', max_wal_size => '4GB');

sub value { return $node->safe_psql('postgres', shift) }

value(
	q{CREATE TABLE posts (id int, geom geometry, body text);
	CREATE TABLE quiet (id int);
	SELECT tornado.create_stream('posts'), tornado.create_stream('quiet');
	SELECT tornado.register_query('all', 'SELECT id, body FROM posts', channel => 'all')});

# Tornado gets some 800 kB of the queue.  Before PostgreSQL 17 that always holds 8 GB.
my $share = $node->pg_version >= 17 ? 0.75 : 0.0001;

$node->append_conf('postgresql.conf', 'max_notify_queue_pages = 140') if $node->pg_version >= 17;
$node->append_conf('postgresql.conf', "tornado.notify_queue_share = $share");
$node->restart;

my $listener = $node->background_psql('postgres');
my $write =
  q{INSERT INTO posts SELECT i, NULL, repeat('x', 500) FROM generate_series(1, 500) i; SELECT tornado.sync();};

$listener->query_safe('LISTEN "all"');
$listener->query_safe('BEGIN');
value($write x 10);
is(value(q{SELECT count(*) FROM tornado.results('all')}),
	5000, 'the feed goes on past a listener that is stuck');
is(value("SELECT pg_notification_queue_usage() / $share BETWEEN 0.5 AND 1.1"),
	't', 'the queue fills no further than its share');

my @heard = $listener->query_safe('COMMIT') =~ /"seq":(\d+)/g;
ok(@heard > 500 && @heard < 2000, 'the listener gets what there was room for');
value(q{INSERT INTO posts VALUES (-1); SELECT tornado.sync()});
like($listener->query_safe('SELECT 1'), qr/"id":-1/, 'and is notified again once it has moved on');
$listener->query_safe('UNLISTEN *');

# Each of these puts more than 200 kB in the inbox.
my $inbox_size = q{SELECT pg_relation_size('tornado.inbox')};
my $size = value($inbox_size);

value($write x 50);
cmp_ok(
	value($inbox_size) - $size,
	'<',
	25 * 200_000,
	'the inbox uses its pages again without a vacuum');

# Workers report their statistics when they exit at the latest.
sub inbox_entries_read
{
	value(
		q{SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE backend_type = 'tornado coordinator'}
	);
	return value(q{SELECT idx_tup_read FROM pg_stat_all_indexes WHERE indexrelname = 'inbox_pkey'});
}

$listener->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
my $before = inbox_entries_read();
value('INSERT INTO posts VALUES (0); SELECT tornado.sync();' x 500);
is(value(q{SELECT count(*) FROM tornado.results('all') WHERE data->>'id' = '0'}),
	500, 'rounds go on under an old snapshot');
cmp_ok(inbox_entries_read() - $before,
	'<', 10 * 500, 'and do not read the rows that it keeps from vacuum');
$listener->quit;

# Without the library in shared_preload_libraries nothing is evaluated, and nothing is lost.
my $rows = $ENV{TORNADO_ROWS} // 500_000;
my $bound = 100 * 1024 * 1024;

value(
	q{SELECT tornado.register_query('all', 'SELECT id FROM posts WHERE id % 10 = 0', replace => true);
	SELECT tornado.sync()});
my $after = value(q{SELECT max(seq) FROM tornado.results('all')});
$node->append_conf('postgresql.conf', "shared_preload_libraries = ''");
$node->restart;

my $writer = $node->background_psql('postgres', timeout => 3600);
my $pid = $writer->query_safe('SELECT pg_backend_pid()');

# The most that any of some processes has, until a condition holds.
sub watch_memory
{
	my ($processes, $done) = @_;
	my $most = 0;

	do
	{
		$most = max($most,
			map { private_memory($_) }
			  rows($node, "SELECT pid FROM pg_stat_activity WHERE $processes"));
	} until value("SELECT pg_sleep(0.05) IS NOT NULL AND ($done)") eq 't';
	return $most;
}

$writer->query_until(
	qr/started/, qq{\\echo started
	INSERT INTO posts SELECT i, ST_Point(i % 360 - 180, i % 170 - 85), repeat(md5(i::text) || ' ', 6)
	FROM (SELECT generate_series(1, $rows) AS i) numbers;\n});
my $writing = watch_memory("pid = $pid", 'EXISTS (TABLE tornado.inbox)');
$writer->quit;
is_deeply(
	[
		rows(
			$node,
			q{SELECT stream, backlog, backlog_age > '0' FROM tornado.streams ORDER BY backlog})
	],
	[ 'quiet|0|f', "posts|$rows|t" ],
	'the backlog shows, with its age');

$node->append_conf('postgresql.conf', "shared_preload_libraries = 'tornado'");
$node->restart;
my $draining = watch_memory(q{backend_type LIKE 'tornado%'}, 'NOT EXISTS (TABLE tornado.inbox)');
is( value(
		qq{SELECT count(*), bool_and((data->>'id')::int = 10 * ordinality)
		FROM tornado.results('all', $after) WITH ORDINALITY}),
	int($rows / 10) . '|t',
	'it drains by itself, whole and in order');
is(value('SELECT max(backlog_age) FROM tornado.streams'), '00:00:00', 'and then has no age');

note "most private memory: the writer $writing bytes, a worker $draining";
SKIP:
{
	skip 'the memory of a process cannot be told', 2 if $writing == 0 || $ENV{ASAN_OPTIONS};

	# PostgreSQL's own queue of triggers takes 12 bytes a row.
	cmp_ok($writing, '<', $bound + 16 * $rows, "the writer's memory is bounded");
	cmp_ok($draining, '<', $bound, "and so is the workers'");
}

stop_node($node);
done_testing();
