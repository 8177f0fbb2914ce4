# A fusion that has much to catch up on, or is locked out, falls behind alone with the queries that read it.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use TornadoTest qw(start_node configure crash_and_restart stop_node feed summed selected);

my $node = start_node('fusion_lane', 'tornado.evaluators' => 2, 'tornado.lock_patience' => '50ms');
my $shown = 'SELECT id, duplicates FROM posts_fused';
my $written = 0;

sub run { return $node->safe_psql('postgres', shift) }

# Two posts in a row make a cluster.
sub posts
{
	my $first = $written + 1;

	$written += shift;
	return
	  "INSERT INTO posts SELECT i, ST_Point((i - 1) / 2 * 0.01, 0, 4326), '2020-01-01', 'fire' FROM generate_series($first, $written) i;";
}

sub firsts
{
	my ($after) = @_;

	return [ map { "add {\"id\": $_}" } grep { $_ % 2 } $after + 1 .. $written ];
}

run(q{CREATE TABLE posts (id int, geom geometry(Point, 4326), t timestamptz, body text);
	CREATE TABLE others (id int);
	SELECT tornado.create_stream('posts'), tornado.create_stream('others');
	SELECT tornado.register_query('free', 'SELECT id FROM others');}
	  . posts(4000) . q{SELECT tornado.deduplicate('posts', 10, '1 h')});
run("SELECT tornado.register_query('shown', '$shown', emit => 'changes'), tornado.register_query('new', 'SELECT id FROM posts_fused');"
	  . posts(10));
is_deeply([ feed($node, 'new') ], firsts(4000),
	'a query hears of each cluster that comes after it');
is(run('SELECT count(*), min(duplicates) FROM posts_fused'),
	'2005|1', 'the rows that were there are clustered');
like(slurp_file($node->logfile), qr/sets aside fusion/, 'in a lane');
configure($node, 'tornado.lock_patience' => '1min');
ok($node->poll_query_until('postgres', 'SELECT NOT EXISTS (TABLE tornado.lane)'),
	'which then ends');

# The stream has to be compared with its clusters, and is locked before the workers get to that.
run(q{BEGIN; LOCK tornado.feed IN SHARE MODE; PREPARE TRANSACTION 'pause'});
run('INSERT INTO others VALUES (1)');
$node->poll_query_until('postgres',
	q{SELECT count(*) > 0 FROM pg_stat_activity WHERE backend_type ~ '^tornado' AND wait_event = 'relation'}
) or die 'the coordinator does not wait';
run(q{SELECT tornado.deduplicate('posts', 20, '1 h', replace => true);} . posts(10));
run(q{BEGIN; LOCK posts; PREPARE TRANSACTION 'held'; COMMIT PREPARED 'pause'});
run(q{INSERT INTO others VALUES (2); SELECT tornado.sync(queries => '{free}')});
is(run(q{SELECT count(*) FROM tornado.results('free')}),
	2, 'other queries go on while it is locked out');

my $before = $written;

run(q{SELECT tornado.register_query('late', 'SELECT id FROM posts_fused WHERE duplicates >= 0')});
crash_and_restart($node);
run(q{COMMIT PREPARED 'held';} . posts(10));
is_deeply([ feed($node, 'new') ], firsts(4000), 'its queries miss nothing, also through a crash');
is_deeply([ feed($node, 'late') ], firsts($before), 'nor does one that was registered meanwhile');
ok($node->poll_query_until('postgres', 'SELECT NOT EXISTS (TABLE tornado.lane)'), 'all come back');
run(posts(10) . 'DELETE FROM posts WHERE id % 3 = 0 AND id < 50');
is_deeply([ feed($node, 'new') ], firsts(4000), 'and go on');
is_deeply(
	[ summed(feed($node, 'shown')) ],
	[ selected($node, $shown) ],
	'a feed of changes adds up to the view');

stop_node($node);
done_testing();
