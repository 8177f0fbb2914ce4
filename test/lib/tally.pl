# tally.pl FILE TEST...
# Runs TAP tests as prove does, and writes to FILE how many checks passed and how many failed.
use strict;
use warnings FATAL => 'all';

use List::Util qw(max);
use TAP::Harness;

my ($file, @tests) = @ARGV;
my $harness = TAP::Harness->new(
	{
		jobs => $ENV{JOBS},
		timer => 1,
		failures => 1,
		exec => sub {
			my (undef, $test) = @_;
			return $test =~ /\.pl$/ ? [ $^X, $test ] : [$test];
		},
	});
my ($passed, $failed) = (0, 0);

for my $parser ($harness->runtests(@tests)->parsers)
{
	$passed += $parser->passed - $parser->skipped;

	# A test that dies between two checks has failed too.
	$failed += max(scalar $parser->failed, $parser->has_problems ? 1 : 0);
}

open my $out, '>', $file or die "could not write $file: $!";
print {$out} "$passed $failed\n";
close $out or die "could not write $file: $!";
