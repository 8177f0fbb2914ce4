# A server's clock that was an hour ahead, and is put right, leaves no trace in what follows.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use TornadoTest qw(start_node stop_node feed summed build_preload);

plan skip_all => 'needs LD_PRELOAD' unless $^O eq 'linux';

local @ENV{qw(LD_PRELOAD CLOCK_AHEAD)} = (build_preload('wrong_clock'), PostgreSQL::Test::Utils::tempdir() . '/ahead');

my $node = start_node('ahead');
my $recent = q{SELECT id FROM posts WHERE t > now() - interval '10 min'};
my $written = 0;

sub write_post
{
	$written++;
	return $node->safe_psql('postgres', "INSERT INTO posts VALUES ($written)");
}

sub restart_with_workers
{
	my ($count) = @_;

	$node->append_conf('postgresql.conf', "max_worker_processes = $count");
	return $node->restart;
}

sub is_polled
{
	my ($id, $when) = @_;

	$node->safe_psql('postgres', "INSERT INTO inflow VALUES ($id)");
	return ok($node->poll_query_until('postgres', "SELECT max(id) = $id FROM polled"), "a source is polled $when");
}

sub is_recovered
{
	my ($when) = @_;
	my @all = map { "{\"id\": $_}" } 1 .. $written;

	is_deeply([ feed($node, 'matches') ], [ map { "add $_" } @all ], "$when: every row has matched, once");
	is_deeply([ summed(feed($node, 'changes')) ], \@all, "$when: the window has them all");
	return;
}

$node->safe_psql(
	'postgres', qq{
	CREATE TABLE posts (id int, t timestamptz DEFAULT now());
	CREATE TABLE inflow (id int);
	CREATE TABLE polled (id int);
	SELECT tornado.create_stream('posts'), tornado.create_stream('polled');
	SELECT tornado.create_source('inflow', 'table', 'polled', '{"relation": "inflow", "cursor": "id", "poll": "50 ms"}');
	SELECT tornado.activate('inflow');
	SELECT tornado.register_query(emit, \$\$$recent\$\$, emit => emit) FROM unnest('{matches,changes}'::text[]) emit});
write_post();
append_to_file($ENV{CLOCK_AHEAD}, '');
write_post();
is_deeply([ summed(feed($node, 'changes')) ], ['{"id": 2}'], 'the clock is ahead');
is_polled(1, 'meanwhile');
unlink $ENV{CLOCK_AHEAD};
$node->safe_psql('postgres', q{SELECT tornado.register_query('brief', 'SELECT id FROM posts', ttl => '30 min')});
write_post();
is_recovered('while the workers run');
is_deeply([ feed($node, 'brief') ], ['add {"id": 3}'], 'a time to live does not run out early');
is_polled(2, 'afterwards');

$node->safe_psql('postgres', q{UPDATE tornado.clock_log SET seen = now() + '1 year' WHERE relation = 0});
$node->restart;
write_post();
is_recovered('with such a time stored');

restart_with_workers(0);
append_to_file($ENV{CLOCK_AHEAD}, '');
write_post();
unlink $ENV{CLOCK_AHEAD};
write_post();
restart_with_workers(8);
is_recovered('with such a time in the backlog');

stop_node($node);
done_testing();
