# Rows, queries and results of many megabytes.
use strict;
use warnings FATAL => 'all';

use Test::More;
use TornadoTest qw(start_node configure stop_node feed rows);

my $node = start_node('large', 'tornado.evaluators' => 1, 'tornado.worker_memory' => '48MB');
my %conditions = (
	like => q{body LIKE '%needle%'},
	'like, at the end' => q{body ILIKE '%Ü NEEDLE'},
	'like, from the start' => q{body LIKE 'c4ca42%'});

$node->safe_psql('postgres', q{CREATE TABLE posts (id int, body text); SELECT tornado.create_stream('posts')});
$node->safe_psql('postgres', "SELECT tornado.register_query('$_', \$\$SELECT id FROM posts WHERE $conditions{$_}\$\$)")
  for sort keys %conditions;
$node->safe_psql(
	'postgres', q{
	CREATE INDEX trigrams ON posts USING tornado (body tornado.trigram_ops);
	INSERT INTO posts SELECT id, string_agg(md5(i::text), ' ') || tail
	FROM generate_series(1, 120000) i, (VALUES (1, ' needle'), (2, ' ü needle'), (3, '')) tails (id, tail) GROUP BY id, tail;
	INSERT INTO posts VALUES (0, 'a needle')});
for my $name (sort keys %conditions)
{
	my $select = "SELECT 'add {\"id\": ' || id || '}' FROM posts WHERE";
	my @expected = sort { $a cmp $b } rows($node, "$select ($conditions{$name}) IS TRUE");

	is_deeply([ sort { $a cmp $b } feed($node, $name) ], \@expected, "$name: 4 MB of text need less than 48 MB");
	is_deeply([ sort { $a cmp $b } rows($node, "SET enable_seqscan = off; $select $conditions{$name}") ],
		\@expected, "$name: the index finds the same");
}

configure($node, 'tornado.worker_memory' => '256MB');
$node->safe_psql(
	'postgres', q{
	SELECT tornado.register_query('long', 'SELECT id FROM posts WHERE ' || string_agg(format('tornado.contains(body, %L)', 'w' || i), ' OR '))
	FROM generate_series(1, 12000) i;
	INSERT INTO posts VALUES (4, 'w12000'), (5, 'w12001')});
is_deeply([ feed($node, 'long') ], ['add {"id": 4}'], 'an OR of 12,000 terms takes memory in proportion');

configure($node, 'tornado.worker_memory' => 0);
$node->safe_psql(
	'postgres', q{
	CREATE TABLE sizes (size int);
	SELECT tornado.create_stream('sizes');
	SELECT tornado.register_query('wide', $$SELECT repeat('x', size) AS text FROM sizes$$);
	SELECT tornado.register_query('quoting', $$SELECT repeat('x', size)::int FROM sizes WHERE size = 17000000$$);
	INSERT INTO sizes VALUES (17000000), (268435456), (1);
	SELECT tornado.sync()});
is_deeply(
	[ rows($node, q{SELECT op, coalesce(data->>'message', length(data->>'text')::text) FROM tornado.results('wide')}) ],
	[ 'add|17000000', 'error|result is too large for jsonb', 'add|1' ],
	'a result that jsonb cannot hold is an error, and the feed goes on');
is( $node->safe_psql(
		'postgres', q{
		ALTER TABLE tornado.feed ALTER results SET STORAGE external;
		UPDATE tornado.feed SET results = last_seq || ' a {"text":"' || repeat('x', 268435456) || E'"}\n'
		WHERE query = (SELECT id FROM tornado.query_catalog WHERE name = 'like, at the end');
		SELECT data FROM tornado.results('like, at the end')}),
	'{"message": "result is too large for jsonb"}',
	'so is one that version 0.1.0 has stored');
is($node->safe_psql('postgres', q{SELECT length(data->>'message') FROM tornado.results('quoting')}),
	65536, 'a message is cut');

stop_node($node);
done_testing();
