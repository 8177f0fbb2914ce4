# Each result is in the feed once, through crashes, terminated workers and prepared transactions.
use strict;
use warnings FATAL => 'all';

use IPC::Run ();
use PostgreSQL::Test::Utils;
use Test::More;
use TornadoTest qw(start_node crash_and_restart stop_node feed summed selected rows);

my $node = start_node('crashing', 'tornado.evaluators' => 2);
my %changes = (
	fenced => 'SELECT p.object, f.id FROM posts_latest p JOIN fences f ON tornado.inside(p.geom, f.area)',
	nearest => q{SELECT id FROM posts_latest ORDER BY geom <-> 'POINT(5 5)' LIMIT 3},
	counts => 'SELECT object % 3 AS kind, count(*) FROM posts GROUP BY 1');

$node->safe_psql(
	'postgres', q{
	CREATE TABLE posts (id serial, object int DEFAULT random() * 20, t timestamptz DEFAULT clock_timestamp(),
		geom geometry DEFAULT ST_MakePoint(random() * 10, random() * 10));
	CREATE TABLE fences AS SELECT i AS id, ST_MakeEnvelope(i, 0, i + 2, 6) AS area FROM generate_series(0, 8, 4) i;
	SELECT tornado.create_stream('posts', object_column => 'object');
	SELECT tornado.register_query('all', 'SELECT id FROM posts')});
$node->safe_psql('postgres', "SELECT tornado.register_query('$_', \$\$$changes{$_}\$\$)") for sort keys %changes;

my $script = $node->basedir . '/write.sql';
append_to_file($script, "INSERT INTO posts SELECT FROM generate_series(1, 5);\n");

# What a client has that reads on from its last seq.
my ($after, @client) = (0);

sub read_on
{
	for (rows($node, "SELECT seq, data->>'id' FROM tornado.results('all', $after, wait => '1 min')"))
	{
		($after, my $id) = split /\|/;
		push @client, $id;
	}
	return;
}

sub start_writing
{
	my @command = ('pgbench', '-n', '-c2', '-R500', '-T180', '-f', $script, $node->connstr('postgres'));

	return IPC::Run::start(\@command, '>&', \my $output);
}

sub is_exact
{
	my ($name) = @_;

	$node->safe_psql('postgres', 'INSERT INTO posts DEFAULT VALUES; SELECT tornado.sync()');
	read_on();
	is_deeply(
		[ sort { $a <=> $b } @client ],
		[ rows($node, 'SELECT id FROM posts ORDER BY id') ],
		"$name: the client has each row once");
	is_deeply([ summed(feed($node, $_)) ], [ selected($node, $changes{$_}) ], "$name: $_ adds up")
	  for sort keys %changes;
	return;
}

for (1 .. 3)
{
	my $writers = start_writing();

	read_on() for 1 .. 5;
	crash_and_restart($node);
	$writers->finish;
}
is_exact('after crashes');

my $writers = start_writing();
for my $worker (qw(evaluator coordinator launcher))
{
	my $process = "FROM pg_stat_activity WHERE backend_type = 'tornado $worker'";

	$node->poll_query_until('postgres', "SELECT count(*) > 0 $process") or die "no $worker runs";
	is($node->safe_psql('postgres', "SELECT pg_terminate_backend(min(pid), 60000) $process"),
		't', "the $worker ends when it is told to");
	read_on() for 1 .. 5;
}
$node->safe_psql('postgres',
	"SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE application_name = 'pgbench'");
$writers->kill_kill;
is_exact('after terminated workers');

# Small transactions, so many that rounds wait for them to gather.
$node->safe_psql('postgres', 'ALTER SYSTEM SET tornado.round_delay = 100; SELECT pg_reload_conf()');
$node->command_ok([ qw(pgbench -n -c8 -t100 -f), $script, $node->connstr('postgres') ], 'a crowd of clients writes');
read_on() while @client < $node->safe_psql('postgres', 'SELECT count(*) FROM posts');
is_exact('with a delay between rounds');
$node->safe_psql('postgres', 'ALTER SYSTEM RESET tornado.round_delay; SELECT pg_reload_conf()');

# A prepared transaction counts when it commits, even after a crash and after later ones.
$node->safe_psql(
	'postgres', q{
	BEGIN; INSERT INTO posts VALUES (-1); PREPARE TRANSACTION 'kept';
	BEGIN; INSERT INTO posts VALUES (-2); PREPARE TRANSACTION 'undone'});
is_exact('while prepared');
crash_and_restart($node);
$node->safe_psql('postgres', "SELECT tornado.sync(); ROLLBACK PREPARED 'undone'; COMMIT PREPARED 'kept'");
read_on();
is($client[-1], -1, 'COMMIT PREPARED is delivered without a further write');
is_exact('after prepared transactions');

stop_node($node);
done_testing();
