# Dresses up what psql prints of story.sql: headings, SQL, and notifications, of which it shows the
# first few of each burst.
use strict;
use warnings FATAL => 'all';

use JSON::PP qw(decode_json);
use Term::ANSIColor qw(colored);

my $SHOWN = 4;
my %looks = (add => [ '+', 'bold green' ], remove => [ '-', 'bold red' ]);
my $burst = 0;

local $ENV{ANSI_COLORS_DISABLED} =
  $ENV{NO_COLOR} || !-t STDOUT;    ## no critic (ProhibitInteractiveTest)
local $| = 1;

sub show_notification
{
	my ($payload) = @_;
	my $result = decode_json($payload);
	my ($sign, $colour) = @{ $looks{ $result->{op} } // [ $result->{op}, 'bold yellow' ] };
	my $data = $result->{data};

	print '      ', colored("$sign $result->{query}", $colour),
	  map({ "  $_: $data->{$_}" } sort keys %$data), "\n";
	return;
}

while (my $line = <>)
{
	chomp $line;
	if ($line =~ /^Asynchronous notification "\w+" with payload "(.*)" received from/)
	{
		show_notification($1) if ++$burst <= $SHOWN;
		next;
	}
	next unless length $line;
	print colored('      and ' . ($burst - $SHOWN) . ' more', 'green'), "\n" if $burst > $SHOWN;
	$burst = 0;

	if ($line =~ /^# (.*)/) { print "\n", colored($1, 'bold'), "\n" }
	elsif ($line =~ /^> (.*)/) { print "  $1\n" }
	else { print '    ', colored($line, 'cyan'), "\n" }
}
