# The regression scripts of version 0.1.0, run in a database that it made and that was then updated.
# Each line that they print otherwise than they did must have its reason.
use strict;
use warnings FATAL => 'all';

use File::Basename qw(basename);
use List::Util qw(first);
use PostgreSQL::Test::Utils;
use Released qw(require_released released_installation install_new_version);
use Test::More;
use TornadoTest qw(start_node stop_node);

require_released();

# The scripts that a reason holds for, the lines that it lets go ("<") or come (">"), and the reason.
my @reasons = (
	[
		'\w+', qr/^< .*\bgeneral\b|^> .*\bindexed\b|^< (?:DETAIL:  It has|HINT:  PostgreSQL's executor)/,
		'Aggregates, subqueries, outer joins and the like have the strategy indexed, and so draw no NOTICE.'
	],
	[
		'backlog|registration', qr/^< (?:reason|each round): |^> (?:read |for a row |aggregate: |  )/,
		'For those, explain_query() shows a tree of operators.'
	],
	[ 'general', qr/^. remove \{"ratio": 2\}/, 'An indexed query takes a result back at once when its successor raises an error.' ],
	[ 'registration', qr/^< checked: /, 'A comparison with < or > now narrows a search down.' ],
	[
		'index|index_differential', qr/^<  t$|^>  f$|^. +1 \| 1\d{4}$/,
		'One statement makes one segment, where they count on many; and a few dead rows in that are only marked.'
	],
	[ 'ts_join', qr/^. error .*is neither a source nor a stream/, 'An error names the rows that raised it.' ],
	[
		'actions',
		qr/^> (?:ERROR:  results after \d+ are gone|DETAIL:  They were of an earlier query|HINT:  Read the feed)|^< .*west/,
		'It uses a name again, and reads on from a position short of the old feed\'s end, which is now an error.'
	]);

my $node = start_node('regress', released_installation('regress'), extension => 0);
my $output = $node->basedir;
my @scripts = grep { $_ ne '00_setup' && !/^tornado--/ } map { basename($_, '.sql') } glob 'released/sql/*.sql';

# The lines that differ between two files, as diff marks them.
sub differences
{
	my @files = @_;

	return grep { /^[<>]/ } split /\n/, (run_command([ 'diff', @files ]))[0];
}

$node->safe_psql('postgres', q{CREATE DATABASE regress TEMPLATE template0 ENCODING UTF8 LOCALE 'C'});
$node->safe_psql('regress', slurp_file('released/sql/00_setup.sql'));
install_new_version($node);
$node->safe_psql('regress', 'ALTER EXTENSION tornado UPDATE');

chdir 'released' or die "could not find the scripts of version 0.1.0: $!";
run_log(
	[
		$ENV{PG_REGRESS}, '--use-existing', '--bindir=', '--dbname=regress', '--host=' . $node->host,
		'--port=' . $node->port, "--outputdir=$output", @scripts
	]);
chdir '..' or die "could not go back: $!";

for my $script (@scripts)
{
	my $expected = "released/expected/$script.out";

	# What this version's own expected file has changed too was reviewed there, with the feature.
	my %reviewed = map { $_ => 1 } -e "expected/$script.out" ? differences($expected, "expected/$script.out") : ();
	my @unexplained;

	ok(-s "$output/results/$script.out", "$script has run") or next;
	for my $line (differences($expected, "$output/results/$script.out"))
	{
		my $reason = first { $script =~ /^(?:$_->[0])$/ && $line =~ $_->[1] } @reasons;

		if ($reason) { note "$script: $line\n\t$reason->[2]" }
		elsif ($reviewed{$line}) { note "$script: $line\n\tAs in expected/$script.out." }
		else { push @unexplained, $line }
	}
	is(join("\n", @unexplained), '', "$script: each difference is explained");
}

stop_node($node);
done_testing();
