# A worker that is ended in the midst of a user's function exits in good order.
use strict;
use warnings FATAL => 'all';

use Test::More;
use TornadoTest qw(start_node stop_node feed);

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
		q{SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE application_name = 'stalled'});
}

ok(terminate_when_stalled(), "the evaluator is ended, time $_") for 1 .. 4;

# A stalled evaluator takes no notice of a reload, and a shutdown must end it too.
$node->safe_psql('postgres', q{ALTER SYSTEM SET tornado.query_timeout = '100ms'});
$node->restart;
is_deeply([ feed($node, 'other') ], ['add {"id": 1}'], 'the row is delivered once all the same');

stop_node($node);
done_testing();
