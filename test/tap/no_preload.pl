# A server that does not preload Tornado: what works, and what the rest says.
use strict;
use warnings FATAL => 'all';

use Test::More;
use TornadoTest qw(start_node stop_node feed);

my $node = start_node('plain', shared_preload_libraries => '');

is( $node->safe_psql(
		'postgres', q{SELECT tornado.words('A flood'), tornado.contains('A flood', 'FLOOD'),
		tornado.within_distance('POINT(0 0)'::geography, 'POINT(0 0.001)'::geography, 200)}),
	'{a,flood}|t|t',
	'the predicates work');

is( $node->safe_psql(
		'postgres', q{CREATE TABLE posts (id int, geom geometry, body text);
		SELECT tornado.create_stream('posts') \gset
		INSERT INTO posts VALUES (1, 'POINT(0 0)', 'flood');
		SELECT tornado.run_query('SELECT id FROM posts WHERE tornado.contains(body, @word)', '{"word": "flood"}')}),
	'{"id": 1}',
	'a stream can be made, written and queried once');

my $register = q{SELECT tornado.register_query('all', 'SELECT id FROM posts')};
my (undef, undef, $error) = $node->psql('postgres', $register);
like($error, qr/HINT: .*shared_preload_libraries = '?tornado/, 'registering gives the line to add');

$node->append_conf('postgresql.conf', 'shared_preload_libraries = tornado');
$node->restart;
$node->safe_psql('postgres', "$register; INSERT INTO posts VALUES (2)");
is_deeply([ feed($node, 'all') ], ['add {"id": 2}'], 'with that line it works');

$node->append_conf('postgresql.conf', "shared_preload_libraries = ''");
$node->restart;
$node->safe_psql('postgres', 'INSERT INTO posts VALUES (3)');
is($node->safe_psql('postgres', 'SELECT backlog FROM tornado.streams'), 1, 'without it again, a write waits');
is($node->safe_psql('postgres', "SELECT count(*) FROM tornado.results('all')"), 1, 'and the feed can be read');
(undef, undef, $error) = $node->psql('postgres', 'SELECT tornado.sync()');
like($error, qr/shared_preload_libraries/, 'sync says why it cannot');

$node->append_conf('postgresql.conf', 'shared_preload_libraries = tornado');
$node->restart;
is_deeply([ feed($node, 'all') ], [ 'add {"id": 2}', 'add {"id": 3}' ], 'the write is not lost');

stop_node($node);
done_testing();
