# While the disk is full, results wait.  None is lost, and no query is blamed.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use TornadoTest qw(start_node stop_node feed summed selected rows build_preload);

plan skip_all => 'needs LD_PRELOAD and /proc' unless $^O eq 'linux';

my $folder = PostgreSQL::Test::Utils::tempdir();
local @ENV{qw(LD_PRELOAD FULL_DISK)} = (build_preload('full_disk'), "$folder/full");

my $node = start_node('full', 'tornado.evaluators' => 2, work_mem => '64kB');
my %queries = (
	few => 'SELECT id FROM posts WHERE id % 2 = 0',
	spilled => q{SELECT id, n, repeat('x', 200) FROM posts JOIN numbers ON id < 0},
	sorted => 'SELECT DISTINCT md5(id::text || n) FROM posts JOIN numbers ON id = 10000 AND numbers.tableoid <> 0');

$node->safe_psql(
	'postgres', q{
	CREATE TABLE posts (id int);
	CREATE INDEX ON posts (id);
	CREATE TABLE numbers AS SELECT generate_series(1, 25000) AS n;
	ANALYZE numbers;
	SELECT tornado.create_stream('posts')});
$node->safe_psql('postgres', "SELECT tornado.register_query('$_', \$\$$queries{$_}\$\$, emit => 'changes')")
  for sort keys %queries;

my %writes = (
	'the feed' => 'SELECT generate_series(1, 3000)',
	"an evaluator's results" => 'VALUES (-1)',
	"a general query's sort" => 'VALUES (10000)');
for my $what (sort keys %writes)
{
	my $offset = -s $node->logfile;

	$node->safe_psql('postgres', "BEGIN; INSERT INTO posts $writes{$what}; PREPARE TRANSACTION 'write'");
	append_to_file($ENV{FULL_DISK}, '');
	$node->safe_psql('postgres', "COMMIT PREPARED 'write'");
	$node->wait_for_log(qr/(?:No space left.*){2}/s, $offset);
	is($node->safe_psql('postgres', q{SELECT backlog > 0 AND backlog_age > '0' FROM tornado.streams}),
		't', "no room for $what: the rows wait");
	like(($node->psql('postgres', 'INSERT INTO posts SELECT generate_series(1, 100000)'))[2],
		qr/No space left/, "no room for $what: a writer is refused");
	unlink $ENV{FULL_DISK};
	is_deeply(
		[ map { summed(feed($node, $_)) } sort keys %queries ],
		[ map { selected($node, $queries{$_}) } sort keys %queries ],
		"no room for $what: all arrives afterwards");
}
is_deeply([ rows($node, 'SELECT DISTINCT state, errors FROM tornado.queries') ], ['running|0'], 'no query has failed');

stop_node($node);
done_testing();
