# Queries that run too long, transactions that outgrow memory, and results that outgrow NOTIFY.
use strict;
use warnings FATAL => 'all';

use JSON::PP qw(decode_json);
use Test::More;
use TornadoTest qw(start_node stop_node feed rows);

my $node = start_node('limits', 'tornado.query_timeout' => '500ms');

$node->safe_psql(
	'postgres', q{
	CREATE TABLE posts (id int, body text);
	SELECT tornado.create_stream('posts', create_index => false);
	CREATE FUNCTION stall(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql
		AS 'BEGIN WHILE n = 13 LOOP END LOOP; RETURN n; END';
	SELECT tornado.register_query('stalled', 'SELECT id FROM posts WHERE stall(id + @n) > 0', '{"n": 0}');
	SELECT tornado.register_query('sibling', 'SELECT id FROM posts WHERE stall(id + @n) > 0', '{"n": 100}');
	SELECT tornado.register_query('general', 'SELECT DISTINCT stall(id) AS id FROM posts WHERE tableoid <> 0');
	INSERT INTO posts VALUES (1);
	SELECT tornado.sync();
	INSERT INTO posts VALUES (13), (2)});

my $failed = 'end {"reason": "failed", "message": "query ran past tornado.query_timeout"}';
is_deeply([ feed($node, $_) ], [ 'add {"id": 1}', $failed ], "$_ fails at the time-out") for qw(stalled general);
is_deeply([ feed($node, 'sibling') ], [ map { "add {\"id\": $_}" } 1, 13, 2 ], 'a query of the same shape goes on');
is_deeply(
	[ rows($node, 'SELECT name, state FROM tornado.queries ORDER BY name') ],
	[qw(general|failed sibling|running stalled|failed)],
	'the view shows which have failed');

$node->safe_psql(
	'postgres', q{
	DELETE FROM posts WHERE id = 13;
	SELECT tornado.sync();
	SELECT tornado.register_query('general', 'SELECT DISTINCT stall(id) AS id FROM posts WHERE tableoid <> 0', replace => true)});
is_deeply([ feed($node, 'general') ], [ 'add {"id": 1}', $failed, 'add {"id": 2}' ], 'replace restarts a failed query');

$node->safe_psql(
	'postgres', q{
	SELECT tornado.unregister_query(name) FROM tornado.queries;
	ALTER SYSTEM SET tornado.query_timeout = 0;
	SELECT pg_reload_conf()});

# Each part is some 20 MB, so savepoints reach back into what has been spilled.
$node->safe_psql(
	'postgres', q{
	SELECT tornado.register_query('large', 'SELECT id FROM posts');
	CREATE PROCEDURE write(first int) LANGUAGE sql
		AS 'INSERT INTO posts SELECT first + i, repeat(md5(i::text), 30) FROM generate_series(0, 19999) i';
	BEGIN;
	CALL write(1);
	SAVEPOINT s;
	CALL write(900000);
	ROLLBACK TO s;
	CALL write(20001);
	COMMIT;
	BEGIN;
	CALL write(900000);
	ROLLBACK;
	SELECT tornado.sync()});
is( $node->safe_psql(
		'postgres', q{SELECT count(*), bool_and((data->>'id')::int = ordinality)
		FROM tornado.results('large') WITH ORDINALITY}),
	'40000|t',
	'a large transaction arrives whole and in order, without what it rolled back');
is($node->safe_psql('postgres', 'SELECT backlog FROM tornado.streams'), 0, 'and leaves no backlog');

# Lengths on both sides of NOTIFY's limit, in characters of two bytes
my $heard = $node->safe_psql(
	'postgres', q{
	SELECT tornado.unregister_query('large');
	SELECT tornado.register_query('a "long" one', 'SELECT body FROM posts', channel => 'shared');
	SELECT tornado.register_query('short', 'SELECT id FROM posts WHERE id = 3950', channel => 'shared');
	SELECT tornado.listen('short');
	INSERT INTO posts SELECT i, repeat(chr(233), i) FROM generate_series(3950, 4000) i;
	SELECT tornado.sync();
	SELECT 1});
my @payloads = map { decode_json($_) } $heard =~ /"shared" with payload "(.*)" received/g;
my @long = grep { $_->{query} eq 'a "long" one' } @payloads;

is_deeply([ map { $_->{data} } grep { $_->{query} eq 'short' } @payloads ], [ { id => 3950 } ], 'queries share a channel');
is_deeply(
	[ map { $_->{seq} } @long ],
	[ rows($node, q{SELECT seq FROM tornado.results('a "long" one')}) ],
	'each result is notified, with its seq');
like(join('', map { $_->{data} ? 'd' : $_->{truncated} ? 't' : '?' } @long),
	qr/^d+t+$/, 'one that is too long says so in place of its data');
is($node->safe_psql('postgres', q{SELECT max(length(data->>'body')) FROM tornado.results('a "long" one')}),
	4000, 'the feed has all of it');

stop_node($node);
done_testing();
