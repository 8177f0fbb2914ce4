# With fewer worker slots than databases, each database gets its turns.
use strict;
use warnings FATAL => 'all';

use IPC::Run ();
use PostgreSQL::Test::Utils;
use Test::More;
use TornadoTest qw(start_node stop_node);

# The two launchers leave two slots.
my $node = start_node('slots', max_worker_processes => 4, 'tornado.evaluators' => 2);
my @databases = qw(postgres second third fourth);

$node->safe_psql(
	'postgres', q{
	CREATE TABLE posts (id serial, t timestamptz DEFAULT now());
	SELECT tornado.create_stream('posts');
	SELECT tornado.register_query('all', 'SELECT id FROM posts');
	SELECT tornado.sync()});
$node->safe_psql('template1', "CREATE DATABASE $_ TEMPLATE postgres") for @databases[ 1 .. 3 ];

sub awaited
{
	my ($database, $sql) = @_;

	return $node->safe_psql($database, "$sql; SELECT count(*) FROM tornado.results('all', wait => '2 min')");
}

is(awaited($_, 'INSERT INTO posts DEFAULT VALUES'), 1, "$_ is served") for @databases;
like(slurp_file($node->logfile), qr/no worker slot for the database/, 'the log tells of the shortage');

# Nobody writes to this database again, or asks it to catch up.
$node->safe_psql('fourth', q{SELECT tornado.register_query('brief', 'SELECT id FROM posts', ttl => '4 s')});

my $script = $node->basedir . '/write.sql';
append_to_file($script, "INSERT INTO posts DEFAULT VALUES;\n");
my @writers =
  map { IPC::Run::start([ qw(pgbench -n -R100 -T180 -f), $script, $node->connstr($_) ], '>&', \my $output) }
  @databases[ 0 .. 2 ];

ok( $node->poll_query_until($_, "SELECT count(*) > 10 FROM tornado.results('all')"),
	"$_ gets a turn among databases that are never idle")
  for @databases[ 0 .. 2 ];
is($node->safe_psql('fourth', q{SELECT op FROM tornado.results('brief', wait => '2 min')}),
	'end', 'one that has given way is back when something falls due');
$_->kill_kill for @writers;

# With a slot for each, evaluators make room and the turns end.
$node->safe_psql('postgres', "DROP DATABASE $_ (FORCE)") for qw(third fourth);
$node->restart;
is( $node->safe_psql(
		$_, q{SELECT tornado.sync() \gset
		SELECT ARRAY(SELECT (data->>'id')::int FROM tornado.results('all')) = ARRAY(SELECT id FROM posts ORDER BY id)}),
	't',
	"$_ has lost nothing") for qw(postgres second);
ok( $node->poll_query_until(
		'postgres', q{SELECT array_agg(datname ORDER BY datname) = '{postgres,second}'
		FROM pg_stat_activity WHERE backend_type = 'tornado coordinator'}),
	'two databases share two slots');

stop_node($node);
done_testing();
