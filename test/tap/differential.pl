# Random queries and random writes, with each feed compared with the plain SELECT.
#
#   TORNADO_SEED          any text (1)
#   TORNADO_ROUNDS        how often the feeds are checked; a restart comes before two in three (3)
#   TORNADO_TRANSACTIONS  per round and scenario (10)
#   TORNADO_FAMILIES      filters, joins, streams, latest, moves, knn, knn_windows, windows, trees,
#                         tree_matches, general, general_matches
#   TORNADO_SERVERS       one, four (evaluators, with caches and partitions on the move), cramped (four without a
#                         slot for an auxiliary), starved (of worker slots)
#
# Each family has a scenario on plain streams and one on partitioned streams.  All of them run at
# once, but none depends on which others do.  Their scripts are left beside this test's log.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use Differential::Families qw(family_names);
use Differential::Judge qw(observe judge diverges describe);
use Differential::Oracle qw(oracle_script expectations);
use Differential::Scenario;
use IPC::Run ();
use List::Util qw(head min);
use PostgreSQL::Test::Utils;
use Stirrer;
use Test::More;
use TornadoTest qw(start_node crash_and_restart stop_node);

my %settings = (
	one => [ 'tornado.evaluators' => 1 ],
	four => [ 'tornado.evaluators' => 4, 'tornado.cache_streams' => 'always' ],

	cramped => [
		'tornado.evaluators' => 4,
		max_worker_processes => 6,
		max_logical_replication_workers => 0
	],

	# The launcher and the coordinator take the only two slots.
	starved => [
		'tornado.evaluators' => 4,
		max_worker_processes => 2,
		max_logical_replication_workers => 0
	]);
my %topics = (
	script => 'every statement succeeds',
	catalog => 'the queries have the right mode and strategy',
	sum => 'the feeds add up to what the SELECTs answer',
	order => 'the results come in the order of their causes');

my $seed = $ENV{TORNADO_SEED} // 1;
my $rounds = $ENV{TORNADO_ROUNDS} // 3;
my $transactions = $ENV{TORNADO_TRANSACTIONS} // 10;
my @families = split /[ ,]+/, $ENV{TORNADO_FAMILIES} // join ' ', family_names();
my @servers = split /[ ,]+/, $ENV{TORNADO_SERVERS} // 'one four cramped starved';
my $folder = "$PostgreSQL::Test::Utils::log_path/differential";

# Run scripts, given by file name, side by side; returns the output and the errors of each.
sub run_scripts
{
	my ($node, %scripts) = @_;
	my @running;

	for my $name (sort keys %scripts)
	{
		unlink "$folder/$name.sql";
		append_to_file("$folder/$name.sql", $scripts{$name});
		push @running,
		  IPC::Run::start(
			[
				qw(psql -XAtq -v ON_ERROR_STOP=1 -d), $node->connstr('postgres'),
				'-f', "$folder/$name.sql"
			],
			'>',
			"$folder/$name.out",
			'2>',
			"$folder/$name.err");
	}
	$_->finish for @running;

	my %outcomes = map {
		$_ => { output => slurp_file("$folder/$_.out"), errors => slurp_file("$folder/$_.err") }
	  }
	  keys %scripts;
	unlink map { ("$folder/$_.out", "$folder/$_.err") } keys %scripts;
	return \%outcomes;
}

sub consult_oracle
{
	my @scenarios = @_;
	my $node = start_node(
		'oracle',
		extension => 0,
		shared_preload_libraries => '',
		max_parallel_workers_per_gather => 0);

	$node->safe_psql('postgres', slurp_file("$FindBin::RealBin/lib/Differential/oracle.sql"));
	my $outcomes =
	  run_scripts($node, map { ("$_->{name}-oracle" => oracle_script($_)) } @scenarios);
	$node->stop;
	for my $scenario (@scenarios)
	{
		my $outcome = $outcomes->{"$scenario->{name}-oracle"};

		die "the oracle failed: $outcome->{errors}" if $outcome->{errors};
		$scenario->{expected} = expectations($scenario, $outcome->{output});
		my $fruitful = grep { @{ $_->{answer} } || @{ $_->{steps} } }
		  map { values %$_ } @{ $scenario->{expected} };
		ok($fruitful, "$scenario->{name} ($scenario->{type}): the oracle expects results");
	}
	return;
}

# Add to %$problems, by topic and query, what is newly wrong with a scenario after a round.
sub check_round
{
	my ($scenario, $round, $seen, $before, $problems) = @_;
	my $queries = $scenario->{rounds}[$round]{queries};

	$problems->{catalog}{$_} //= "$_ should not be registered\n"
	  for grep { /^$scenario->{name}_\d+$/ && !$queries->{$_} } keys %$seen;
	for my $name (keys %$queries)
	{
		my %wrong =
		  judge($scenario->{family}, $queries->{$name}, $scenario->{expected}[$round]{$name},
			$seen->{$name}, $before->{$name});

		$problems->{$_}{$name} //= "round $round: " . describe($queries->{$name}) . "\n$wrong{$_}"
		  for keys %wrong;
	}
	return;
}

sub report
{
	my ($scenario, $server, $claim, $problems) = @_;
	my @problems = map { $problems->{$_} } sort keys %{ $problems // {} };
	my $family = $scenario->{name} =~ s/_[a-z]+$//r;

	return if ok(!@problems, "$scenario->{name} on $server: $claim");
	diag(join "\n", head(2, sort @problems), @problems . ' in all.  To repeat it:');
	diag(
		"TORNADO_SEED=$seed TORNADO_ROUNDS=$rounds TORNADO_TRANSACTIONS=$transactions TORNADO_FAMILIES=$family"
		  . " TORNADO_SERVERS=$server make test TESTS=test/tap/differential.pl");
	return;
}

# Which evaluators gain is up to the load, so the stirring goes on until enough of them have.
sub check_moves
{
	my ($node, $gainers) = @_;

	return ok(
		$node->poll_query_until(
			'postgres', "SELECT count(DISTINCT to_slot) >= $gainers FROM tornado.migrations"),
		$node->name . ": partitions have moved to $gainers of the evaluators");
}

# Play the scenarios on a new server; returns what it had delivered in the end.
sub play
{
	my ($server, @scenarios) = @_;
	my $node =
	  start_node($server, @{ $settings{$server} // die "there is no server \"$server\"\n" });
	my %problems = map { $_->{name} => {} } @scenarios;
	my $stirrer = $server =~ /four|cramped/ ? Stirrer->new($node) : undef;
	my $seen = {};

	for my $round (0 .. $rounds - 1)
	{
		my @sound = grep { !$problems{ $_->{name} }{script} } @scenarios;

		$stirrer->start if $stirrer;
		my %scripts = map { ("$_->{name}-$round" => $_->{rounds}[$round]{script}) } @sound;
		$_ = Stirrer::paced($_) for $stirrer ? values %scripts : ();
		my $outcomes = run_scripts($node, %scripts);
		check_moves($node, min($round + 1, 3)) if $stirrer;
		is($stirrer->stop, '', "$server: steps were asked for all through round $round") if $stirrer;

		# Without a sync first, so that some changes are still on their way.
		crash_and_restart($node) if $round % 3 == 0;
		$node->restart if $round % 3 == 1;
		my $before = $seen;
		$seen = observe($node);
		for my $scenario (@sound)
		{
			my $errors = $outcomes->{"$scenario->{name}-$round"}{errors};

			if ($errors) { $problems{ $scenario->{name} }{script}{$round} = $errors }
			else { check_round($scenario, $round, $seen, $before, $problems{ $scenario->{name} }) }
		}
	}
	for my $scenario (@scenarios)
	{
		my $found = $problems{ $scenario->{name} };

		report($scenario, $server, $topics{$_}, $found->{$_})
		  for grep { $found->{$_} || !$found->{script} } qw(script catalog sum order);
	}
	stop_node($node);
	return $seen;
}

sub compare_servers
{
	my ($scenario, $delivered, $first, $other) = @_;
	my $queries = $scenario->{rounds}[-1]{queries};
	my %problems;

	for my $name (keys %$queries)
	{
		my $wrong = diverges(map { $delivered->{$_}{$name}{feed} // [] } $first, $other);

		$problems{$name} = describe($queries->{$name}) . "\n$wrong" if $wrong;
	}
	report($scenario, "$first,$other", 'the feeds are the same, result for result', \%problems);
	return;
}

my @scenarios;
for my $family (@families)
{
	push @scenarios, map {
		Differential::Scenario->new(
			family => $family,
			partitioned => $_,
			seed => $seed,
			rounds => $rounds,
			transactions => $transactions)
	} 0, 1;
}
mkdir $folder;
consult_oracle(@scenarios);

my %delivered = map { $_ => play($_, @scenarios) } @servers;
for my $other (@servers[ 1 .. $#servers ])
{
	compare_servers($_, \%delivered, $servers[0], $other)
	  for grep { $_->{family}{order} ne 'none' } @scenarios;
}

done_testing();
