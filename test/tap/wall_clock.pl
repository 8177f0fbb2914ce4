# What the passing of time does by itself.  Nothing here calls sync(), which would wake the engine.
use strict;
use warnings FATAL => 'all';

use Test::More;
use TornadoTest qw(start_node stop_node rows);

my $node = start_node('idle');

$node->safe_psql(
	'postgres', q{
	CREATE TABLE posts (id int, t timestamptz);
	CREATE TABLE readings (id int, t timestamptz);
	SELECT tornado.create_stream('posts', object_column => 'id'), tornado.create_stream('readings', retention => '1 s');
	SELECT tornado.register_query('window', $$SELECT id FROM posts WHERE t > now() - interval '1 s'$$, emit => 'changes');
	SELECT tornado.register_query('silent', $$SELECT id FROM posts_latest WHERE t < tornado.clock('posts') - interval '1 s'$$);
	SELECT tornado.register_query('count', $$SELECT count(*) FROM posts WHERE t < now() - interval '1 s'$$);
	SELECT tornado.register_query('retained', 'SELECT id FROM readings', emit => 'changes');
	SELECT tornado.register_query('forgetful', 'SELECT id FROM posts', keep => '1 s');
	SELECT tornado.register_query('brief', 'SELECT id FROM posts WHERE id = 0', ttl => '1 s');
	INSERT INTO posts VALUES (1, now() + interval '1 s');
	INSERT INTO readings TABLE posts});

sub eventually
{
	my ($name, @feed) = @_;
	my $results = "FROM tornado.results('$name')";

	$node->poll_query_until('postgres', "SELECT count(*) >= ${\ scalar @feed} $results");
	return is_deeply([ rows($node, "SELECT op || ' ' || data $results ORDER BY seq") ], \@feed, "$name: $feed[-1]");
}

eventually('window', 'add {"id": 1}', 'remove {"id": 1}');
eventually('silent', 'add {"id": 1}');
eventually('count', 'add {"count": 0}', 'remove {"count": 0}', 'add {"count": 1}');
eventually('retained', 'add {"id": 1}', 'remove {"id": 1}');
eventually('brief', 'end {"reason": "expired"}');
is( $node->safe_psql(
		'postgres', q{SELECT bool_and(at >= t + interval '1 s') FROM posts, unnest('{window,silent,retained}'::text[]) name,
		LATERAL (SELECT max(at) AS at FROM tornado.results(name)) r}),
	't',
	'none of them came early');
ok($node->poll_query_until('postgres', "SELECT count(*) = 0 FROM tornado.results('forgetful')"),
	'results go when they are older than keep');

# A restart forgets nothing that is yet to fall due.
my $entered = $node->safe_psql(
	'postgres', q{SELECT tornado.register_query('asleep', 'SELECT id FROM readings', ttl => '1 s') \gset
	INSERT INTO posts VALUES (2, now() + interval '1 s');
	SELECT data FROM tornado.results('window', (SELECT max(seq) FROM tornado.results('window') WHERE data->>'id' = '1'),
		wait => '1 min')});
is($entered, '{"id": 2}', 'another row enters the window');
$node->restart;
eventually('window', map { ("add {\"id\": $_}", "remove {\"id\": $_}") } 1, 2);
eventually('asleep', 'end {"reason": "expired"}');

stop_node($node);
done_testing();
