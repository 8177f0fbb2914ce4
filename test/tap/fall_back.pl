# A query whose operators outgrow tornado.worker_memory goes on with the strategy general.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use TornadoTest qw(start_node crash_and_restart stop_node feed selected summed);

my $node = start_node('fall_back', 'tornado.worker_memory' => '16MB', 'tornado.evaluators' => 1, work_mem => '1MB');
my %queries = (
	large => 'SELECT kind, count(DISTINCT body) FROM posts GROUP BY kind',
	small => 'SELECT kind, count(*) FROM posts GROUP BY kind');

sub adds_up
{
	my ($when) = @_;

	is_deeply([ summed(feed($node, $_)) ], [ selected($node, $queries{$_}) ], "$_, $when") for sort keys %queries;
	return;
}

sub fallen_shapes
{
	my %shapes = map { $_ => 1 } slurp_file($node->logfile) =~ /runs the queries of (shape_\d+) with the strategy general/g;

	return join ',', map { "tornado.$_" } sort keys %shapes;
}

# Two megabytes, so that no one round takes much.
sub write_posts
{
	return $node->safe_psql(
		'postgres', q{
		INSERT INTO posts SELECT i % 3, now(), random() || repeat('x', 1000) FROM generate_series(1, 2000) i;
		SELECT tornado.sync()});
}

$node->safe_psql('postgres', q{CREATE TABLE posts (kind int, t timestamptz, body text); SELECT tornado.create_stream('posts')});
$node->safe_psql('postgres', "SELECT tornado.register_query('$_', '$queries{$_}')") for sort keys %queries;
write_posts();
adds_up('while it fits');
is(fallen_shapes(), '', 'both are indexed');

write_posts() for 1 .. 11;
is( fallen_shapes(),
	$node->safe_psql('postgres', q{SELECT shape FROM tornado.queries WHERE name = 'large'}),
	'the one that holds most falls back, and the log says so');
adds_up('once it does not');
is($node->safe_psql('postgres', 'SELECT max(memory_bytes) < 16 * 2 ^ 20 FROM tornado.evaluators'), 't', 'the memory is free');

crash_and_restart($node);
$node->safe_psql('postgres', 'DELETE FROM posts WHERE kind = 0');
adds_up('after a crash');
is($node->safe_psql('postgres', 'SELECT DISTINCT state, errors FROM tornado.queries'), 'running|0', 'neither has failed');

stop_node($node);
done_testing();
