# Random writes, registrations, migrations and kills, with all feeds checked between the bursts.
# TORNADO_SOAK is how many seconds of load; from two minutes on, memory and tables must also stay flat.
#
# The first third has kills and crashes.  Partitions move in the first two.  In the last the workers
# stay, so that a leak would show.
use strict;
use warnings FATAL => 'all';

use File::Basename qw(dirname);
use IPC::Run ();
use List::Util qw(max sum0);
use PostgreSQL::Test::Utils;
use Sharded qw(start_member define_server);
use Stirrer;
use Test::More;
use Time::HiRes qw(sleep);
use TornadoTest qw(configure crash_and_restart stop_node rows private_memory);

my $seconds = $ENV{TORNADO_SOAK} // 6;
my $seed = $ENV{TORNADO_SEED} // 1;
my $burst = $seconds < 60 ? 1 : 5;
my $bursts = 3 * max(1, int($seconds / $burst / 3));

srand($seed);
my %settings = (autovacuum_naptime => '5s', log_checkpoints => 'off');
my $node = start_member('soak', 'tornado.evaluators' => 3, %settings);
my $shard = start_member('shard', %settings);
my $stirrer = Stirrer->new($node);
my $script = $node->basedir . '/act.sql';

define_server($node, $shard);
$node->safe_psql('postgres', slurp_file(dirname($0) . '/lib/soak.sql'));
append_to_file($script, "\\set seed random(0, 1000000000)\nSELECT setseed(:seed / 1e9);\nCALL act(:client_id);\n");

sub kill_a_worker
{
	my $offset = int rand 1000;

	(rand() < 0.8 ? $node : $shard)->safe_psql(
		'postgres', "SELECT pg_terminate_backend(pids[1 + $offset % cardinality(pids)])
		FROM (SELECT array_agg(pid) AS pids FROM pg_stat_activity WHERE backend_type LIKE 'tornado%') workers");
	return;
}

# Returns what the clients complained of.
sub run_burst
{
	my ($number, $third) = @_;
	my $crashes = $third == 0 && $number % 2 == 1;
	my @command = (qw(pgbench -n -c3 -R150 -L1000), "-T$burst", '--random-seed=' . int rand 1e9, '-f', $script);
	my $clients = IPC::Run::start([ @command, $node->connstr('postgres') ], '>&', \my $output);

	$stirrer->start if $third < 2;
	for (1 .. ($third == 0 ? 3 : 0))
	{
		sleep(rand($burst / 3));
		kill_a_worker();
	}
	crash_and_restart($number % 4 == 1 ? $node : $shard) if $crashes;
	my $succeeded = $clients->finish;
	my $errors = $third < 2 ? $stirrer->stop : '';

	return $crashes ? () : grep { length } ($succeeded ? '' : $output), $errors;
}

sub complaints
{
	$node->poll_query_until('postgres',
		q{SELECT rows = (SELECT count(*) FROM inflow) FROM tornado.sources WHERE name = 'inflow'})
	  or return 'the source is behind';
	return rows($node, 'DELETE FROM stir.declared; DELETE FROM stir.undeclared; SELECT tornado.sync(); SELECT complaints()');
}

sub measure
{
	my %sizes = map { split /\|/ } rows(
		$node, q{SELECT name, pg_total_relation_size('tornado.' || name) FROM unnest('{inbox,feed,announced,outbox}'::text[]) name});

	$sizes{workers} = sum0 map { private_memory($_) }
	  map { rows($_, q{SELECT pid FROM pg_stat_activity WHERE backend_type LIKE 'tornado%'}) } $node, $shard;
	return \%sizes;
}

my @measures;
for my $number (0 .. $bursts - 1)
{
	my $third = int(3 * $number / $bursts);

	configure($node, 'tornado.adaptive' => 'off') if 3 * $number == 2 * $bursts;
	is_deeply([ run_burst($number, $third), complaints() ], [], "burst $number of seed $seed is exact") or last;
	push @measures, measure() if $third == 2;
}
cmp_ok($node->safe_psql('postgres', 'SELECT count(*) FROM tornado.migrations'), '>', 0, 'partitions have moved');
is($node->safe_psql('postgres', 'SELECT count(*) FROM followed WHERE seq = 0'), 0, 'every query has had results');

for my $what ($seconds >= 120 && @measures ? sort keys %{ $measures[0] } : ())
{
	my @sizes = map { $_->{$what} / 1024 / 1024 } @measures;
	my ($earlier, $later) = (max(@sizes[ 0 .. $#sizes / 2 ]), max(@sizes[ $#sizes / 2 .. $#sizes ]));

	diag sprintf '%s: at most %.1f MB, then %.1f MB', $what, $earlier, $later;
	cmp_ok($later, '<=', 1.15 * $earlier + 2, "the size of the $what is flat");
}
diag $node->safe_psql(
	'postgres', q{SELECT format('%s posts, %s results, %s migrations', (SELECT last_value FROM posts_id_seq),
		(SELECT sum(results) FROM tornado.queries), (SELECT max(id) FROM tornado.migration_log))}) if $ENV{TORNADO_SOAK};

stop_node($_) for $node, $shard;
done_testing();
