# Workers are terminated and the server crashes at random, while rows arrive, lanes come and go and
# partitions move.  No result is lost or doubled.  TORNADO_KILLS says how often.
use strict;
use warnings FATAL => 'all';

use IPC::Run ();
use PostgreSQL::Test::Utils;
use Test::More;
use TornadoTest qw(start_node crash_and_restart stop_node feed summed selected rows);

my $kills = $ENV{TORNADO_KILLS} // 20;
my $node = start_node(
	'upheaval',
	'tornado.evaluators' => 2,
	'tornado.lock_patience' => '20ms',
	max_worker_processes => 12);
my %matches = (
	plain => 'SELECT id FROM posts',
	slow => 'SELECT id FROM posts WHERE slow(id)',
	redefined => 'SELECT id FROM posts WHERE redefined(id)',
	locked => 'SELECT p.id FROM posts p JOIN photos f ON f.id = p.object');
my %changes = (
	fenced =>
	  'SELECT p.object, f.id FROM posts_latest p JOIN fences f ON tornado.inside(p.geom, f.area)',
	counts => 'SELECT object % 3 AS kind, count(*) FROM posts WHERE redefined(id) GROUP BY 1',
	joined => 'SELECT p.id FROM posts p JOIN photos f ON f.id = p.object WHERE p.id % 10 = 0');
my $redefine =
  q{CREATE OR REPLACE FUNCTION redefined(int) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN true; END'};

srand($ENV{TORNADO_SEED} // 1);
$node->safe_psql(
	'postgres', "$redefine;" . q{
	CREATE TABLE posts (id serial, object int DEFAULT random() * 20, t timestamptz DEFAULT clock_timestamp(), geom geometry);
	CREATE TABLE photos AS SELECT generate_series(0, 20) AS id;
	CREATE TABLE fences AS SELECT i AS id, ST_MakeEnvelope(i, 0, i + 2, 6) AS area FROM generate_series(0, 8, 4) i;
	CREATE FUNCTION slow(int) RETURNS boolean IMMUTABLE LANGUAGE plpgsql
		AS 'BEGIN IF $1 % 200 = 0 THEN PERFORM pg_sleep(0.1); END IF; RETURN true; END';
	SELECT tornado.create_stream('posts', object_column => 'object'), tornado.create_stream('photos')}
);
$node->safe_psql('postgres',
	"SELECT tornado.register_query('$_', \$\$$matches{$_}\$\$, emit => 'matches')")
  for sort keys %matches;
$node->safe_psql('postgres',
	"SELECT tornado.register_query('$_', \$\$$changes{$_}\$\$, emit => 'changes')")
  for sort keys %changes;

# The rows crowd in a place that wanders, so that partitions have reason to move.
my %scripts = (
	'write@40' =>
	  q{INSERT INTO posts (geom) SELECT ST_Point((extract(epoch FROM now()) % 9) + random(), 10 * random())
		FROM generate_series(1, 3)},
	'redefine@1' => "SELECT pg_advisory_xact_lock(1) \\; $redefine",
	'lock@1' => 'BEGIN; LOCK photos; SELECT pg_sleep(0.08); COMMIT' =~ s/; /;\n/gr,
	'move@1' => q{DO $$BEGIN PERFORM tornado.rebalance(); END$$});
my @command = ('pgbench', qw(-n -c4 -R100 -T3600));
for my $script (sort keys %scripts)
{
	append_to_file($node->basedir . '/' . $script =~ s/@.*//r, "$scripts{$script};\n");
	push @command, '-f', $node->basedir . "/$script";
}

sub start_writing
{
	return IPC::Run::start([ @command, $node->connstr('postgres') ], '>&', \my $output);
}

my $writers = start_writing();
my %done;
for my $kill (1 .. $kills)
{
	my $last = $node->safe_psql('postgres', 'SELECT coalesce(max(id), 0) FROM posts');
	my $choice = rand;

	# Wait for some progress, of the writers or of the engine.
	$node->safe_psql('postgres',
		$choice < 0.5
		? "DO \$\$BEGIN WHILE NOT EXISTS (SELECT FROM posts WHERE id > $last + 9) LOOP PERFORM pg_sleep(0.01); END LOOP; END\$\$"
		: q{SELECT tornado.sync(queries => '{plain}')});
	if ($kill % 20 == 0)
	{
		crash_and_restart($node);
		$writers->finish;
		$writers = start_writing();
		$done{crash}++;
		next;
	}
	my $victim = $node->safe_psql(
		'postgres',
		"SELECT backend_type FROM (SELECT pid, backend_type FROM pg_stat_activity WHERE backend_type LIKE 'tornado%'
		ORDER BY hashint4(pid + $kill) LIMIT 1) chosen WHERE pg_terminate_backend(pid)");
	redo if !$victim;
	$done{$victim}++;
}
$writers->kill_kill;
$node->safe_psql('postgres',
	"SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE application_name = 'pgbench'"
);

my @expected = map { qq(add {"id": $_}) } rows($node, 'SELECT id FROM posts');
is_deeply([ sort { $a cmp $b } feed($node, $_) ], [ sort @expected ], "$_ has each row once")
  for sort keys %matches;
is_deeply([ summed(feed($node, $_)) ], [ selected($node, $changes{$_}) ], "$_ adds up")
  for sort keys %changes;

my $lanes = () = slurp_file($node->logfile) =~ /sets aside/g;
cmp_ok($lanes, '>', 0, 'shapes have gone to lanes');
diag join ', ', (map { "$done{$_} times $_" } sort keys %done), scalar(@expected) . ' rows',
  "$lanes shapes set aside",
  $node->safe_psql('postgres', 'SELECT count(*) FROM tornado.migrations') . ' migrations logged'
  if $ENV{TORNADO_KILLS};

stop_node($node);
done_testing();
