# What a round's results may cost the coordinator, and what follows when it cannot deliver them.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use TornadoTest qw(start_node stop_node feed build_preload);

plan skip_all => 'needs LD_PRELOAD and /proc' unless $^O eq 'linux';

local $ENV{LD_PRELOAD} = build_preload('scarce_memory');

# Only the coordinator is short of memory, so no shape may go to a lane, as it would on a slow machine.
my $node = start_node('scarce', 'tornado.evaluators' => 1, 'tornado.lock_patience' => 0);

$node->safe_psql(
	'postgres', q{
	CREATE TABLE posts (id int, size int);
	CREATE TABLE tags AS SELECT generate_series(1, 3000) AS n;
	SELECT tornado.create_stream('posts');
	SELECT tornado.register_query('bystander', 'SELECT id FROM posts WHERE id <= 0');
	SELECT tornado.register_query('fan', $$SELECT id, n, repeat('x', 4000) FROM posts, tags WHERE id > 0$$, channel => 'fan');
	SELECT tornado.sync()});

# 60 MB of notifications from one batch, which is more than one transaction sends.
my $heard = $node->safe_psql('postgres',
	'LISTEN fan; INSERT INTO posts SELECT generate_series(1, 5); SELECT tornado.sync(); SELECT');
is( join(',', $heard =~ /"seq":(\d+)/g),
	$node->safe_psql('postgres', q{SELECT string_agg(seq::text, ',' ORDER BY seq) FROM tornado.results('fan')}),
	'every result of a large round is notified, in order');

# Some 500 rows fit in a batch, and each gives 100 kB.
$node->safe_psql(
	'postgres', q{
	SELECT tornado.unregister_query('fan');
	SELECT tornado.register_query('wide', $$SELECT id, repeat('x', size) FROM posts WHERE size > 0$$);
	SELECT tornado.sync();
	INSERT INTO posts SELECT i, 100000 FROM generate_series(1, 1000) i;
	SELECT tornado.sync();
	INSERT INTO posts SELECT i, 100000 FROM generate_series(1, 2500) i;
	SELECT tornado.sync()});
cmp_ok($node->safe_psql('postgres', q{SELECT count(DISTINCT at) FROM tornado.results('wide')}),
	'>', 2, 'rounds get smaller after one with many results');

$node->safe_psql(
	'postgres', q{
	BEGIN;
	SELECT tornado.register_query('late', $$SELECT repeat('y', size) FROM posts WHERE id = 0$$);
	INSERT INTO posts VALUES (-1, 0), (0, 30000000), (-2, 0);
	COMMIT});
is_deeply(
	[ feed($node, 'bystander') ],
	[ map { "add {\"id\": $_}" } -1, 0, -2 ],
	'a round that the memory never suffices for is not tried for ever');
is( $node->safe_psql('postgres', 'SELECT name, state, last_error FROM tornado.queries ORDER BY 1'),
	join("\n", 'bystander|running|', map { "$_|failed|its results could not be delivered: out of memory" } qw(late wide)),
	'the queries at fault have failed');
$node->safe_psql(
	'postgres', q{
	SELECT tornado.register_query('late', 'SELECT id FROM posts', replace => true);
	INSERT INTO posts VALUES (-3, 0)});
is((feed($node, 'late'))[-1], 'add {"id": -3}', 'a replacement runs');

stop_node($node);
done_testing();
