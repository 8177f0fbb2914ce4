# A locked table delays only the queries that read it, and those miss nothing: in the end the feeds are
# those of a server on which nothing was locked.
use strict;
use warnings FATAL => 'all';

use Test::More;
use TornadoTest qw(start_node crash_and_restart stop_node feed);

my $node = start_node('locked', 'tornado.evaluators' => 2, 'tornado.lock_patience' => '10ms');
my $calm = start_node('calm');
my $zones = 'FROM posts p JOIN zones z ON ST_DWithin(z.geom, p.geom, @reach)';
my %queries = (
	free => [ 'SELECT id FROM posts', 'matches' ],
	free_window => [ q{SELECT id FROM posts WHERE t > tornado.clock('posts') - interval '30 s'}, 'changes' ],
	photos => [ 'SELECT p.id, f.id AS photo FROM posts p JOIN photos f ON ST_DWithin(f.geom, p.geom, 9)', 'matches' ],
	window => [
		q{SELECT p.id, f.id AS photo FROM posts p JOIN photos f ON ST_DWithin(f.geom, p.geom, 9)
		WHERE p.t > tornado.clock('posts') - interval '45 s'}, 'changes'
	],
	latest => [ 'SELECT p.object, f.id FROM posts_latest p JOIN photos f ON ST_DWithin(f.geom, p.geom, 9)', 'changes' ],
	zones => [ "SELECT p.id, z.id AS zone $zones", 'changes' ],
	leaving => [ "SELECT p.id, z.id AS zone $zones", 'changes' ],
	moving => [ "SELECT p.id, z.id AS zone $zones", 'changes' ]);

sub on_both
{
	my ($sql) = @_;

	$_->safe_psql('postgres', $sql) for $node, $calm;
	return;
}

on_both(
	q{SELECT setseed(0.2);
	CREATE TABLE posts (id int PRIMARY KEY, object int, t timestamptz, geom geometry);
	CREATE TABLE photos AS SELECT id, ST_Point(50 * random(), 50 * random()) AS geom FROM generate_series(1, 20) id;
	CREATE TABLE zones AS TABLE photos;
	SELECT tornado.create_stream('posts', object_column => 'object', clock => 'event'), tornado.create_stream('photos')});
on_both("SELECT tornado.register_query('$_', \$\$$queries{$_}[0]\$\$, '{\"reach\": 7}', '$queries{$_}[1]')")
  for sort keys %queries;

my $written = 0;

# Adds twenty posts, moves some and deletes others.
sub write_posts
{
	my $first = $written + 1;

	$written += 20;
	return on_both(
		"SELECT setseed($written / 10000.0);
		INSERT INTO posts SELECT id, id % 7, timestamptz '2020-01-01' + id * interval '1 s',
			ST_Point(50 * random(), 50 * random()) FROM generate_series($first, $written) id;
		UPDATE posts SET geom = ST_Translate(geom, 5, 0) WHERE id = $written - 3;
		DELETE FROM posts WHERE id = $written - 21");
}

sub is_free_delivered
{
	my ($name) = @_;

	return ok(
		$node->poll_query_until('postgres', "SELECT count(*) > 0 FROM tornado.results('free') WHERE data->'id' = '$written'"),
		"$name: the other queries go on");
}

sub is_exact
{
	my ($name) = @_;

	return is_deeply(
		{ map { $_ => [ feed($node, $_) ] } keys %queries },
		{ map { $_ => [ feed($calm, $_) ] } keys %queries },
		"$name: the feeds are the same, result for result");
}

# A prepared transaction keeps its lock through a crash.
sub lock_table
{
	my ($table) = @_;

	return $node->safe_psql('postgres', "BEGIN; LOCK $table; PREPARE TRANSACTION '$table'");
}

sub unlock_table
{
	my ($table) = @_;

	return $node->safe_psql('postgres', "COMMIT PREPARED '$table'");
}

write_posts();
$node->safe_psql('postgres', 'SELECT tornado.sync(), tornado.rebalance()');
lock_table('photos');
write_posts() for 1 .. 3;
is_free_delivered('while a stream is locked');
is($node->safe_psql('postgres', "SELECT backlog FROM tornado.streams WHERE stream = 'posts'::regclass"),
	66, 'what the others miss counts as backlog');
like(($node->psql('postgres', "SELECT tornado.sync('200 ms')"))[2], qr/timed out/, 'sync() waits for them');
unlock_table('photos');
is_exact('after the lock');

lock_table('photos');
write_posts();
is_free_delivered('while it is locked again');
on_both('UPDATE zones SET geom = ST_Translate(geom, 3, 3) WHERE id < 5');
write_posts();
is_free_delivered('and a table changes');
lock_table('zones');
crash_and_restart($node);
write_posts();
is_free_delivered('after a crash, with two tables locked');
on_both(q{SELECT tornado.unregister_query('leaving')});
on_both('TRUNCATE posts');
write_posts() for 1 .. 2;
$node->safe_psql('postgres', 'SELECT tornado.rebalance()');
is_free_delivered('after an unregistration, a truncation and a migration');
unlock_table('zones');
write_posts();
unlock_table('photos');
is_exact('after both locks');

# This query leaves a shape that is behind for one that is not.
lock_table('zones');
$node->restart;
write_posts();
is_free_delivered('while a table is locked as the engine starts');
on_both(q{SELECT tornado.register_query('moving', 'SELECT id FROM posts WHERE id % 2 = 0', emit => 'changes', replace => true)});
write_posts();
unlock_table('zones');
is_exact('after a query was replaced meanwhile');
is($node->safe_psql('postgres', 'SELECT count(*) FROM tornado.inbox, tornado.sync()'), 0, 'nothing stays held');

stop_node($_) for $node, $calm;
done_testing();
