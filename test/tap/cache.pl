# A stream that is searched without an index is cached while that pays, and while there is room.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use TornadoTest qw(start_node configure stop_node feed summed selected);

my $node = start_node('cache', 'tornado.evaluators' => 1, 'tornado.lock_patience' => 0);
my $unanswered =
  'SELECT id FROM questions q WHERE NOT EXISTS (SELECT FROM answers a WHERE a.question = q.id)';
my $megabyte = 1024 * 1024;
my $asked = 0;

sub run { return $node->safe_psql('postgres', shift) }

sub ask
{
	my ($count) = @_;

	run("INSERT INTO questions SELECT $asked + i FROM generate_series(1, $count) i");
	$asked += $count;
	return;
}

# Returns the shape's memory.
sub check
{
	my ($when) = @_;

	is_deeply([ summed(feed($node, 'open')) ], [ selected($node, $unanswered) ], $when);
	return run('SELECT sum(memory_bytes) FROM tornado.shapes');
}

run(qq{CREATE TABLE questions (id int); CREATE TABLE answers (question int);
	SELECT tornado.create_stream('questions'), tornado.create_stream('answers');
	INSERT INTO answers SELECT 3 * i FROM generate_series(1, 50000) i; ANALYZE answers;
	SELECT tornado.register_query('open', '$unanswered', emit => 'changes')});
cmp_ok(check('at first'), '<', $megabyte, 'a registration caches nothing');

ask(500);
cmp_ok(check('after many searches'), '>', 2 * $megabyte, 'the stream is cached');
run('DELETE FROM answers WHERE question % 2 = 0 AND question < 1000');
run('UPDATE answers SET question = question + 1 WHERE question % 5 = 0 AND question < 1000');
ask(500);
check('the cache follows deletions and updates');

run('INSERT INTO answers SELECT 1000000 + i FROM generate_series(1, 70000) i');
cmp_ok(check('after many rows and no search'), '<', 2 * $megabyte, 'it is let go');

run('DELETE FROM answers WHERE question > 60000; ANALYZE answers');
configure($node, 'tornado.cache_streams' => 'always');
ask(1);
cmp_ok(check('when told to'), '>', 2 * $megabyte, 'it is cached at once');
run('TRUNCATE answers; INSERT INTO answers SELECT 7 * i FROM generate_series(1, 200000) i; ANALYZE answers'
);
configure($node, 'tornado.worker_memory' => '64MB');
ask(5);
check('after TRUNCATE');

run(q{SELECT tornado.unregister_query('open'); SELECT tornado.sync()});
run("SELECT tornado.register_query('open', '$unanswered', emit => 'changes'); SELECT tornado.sync()"
);
ask(5);
cmp_ok(check('with too little memory'), '<', 2 * $megabyte, 'the table is searched');
like(slurp_file($node->logfile), qr/searches "a" slowly.*Create an index/s, 'and the log says so');

stop_node($node);
done_testing();
