# Runs the examples in README.md and docs/.  Examples.pm says how they are written.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use Examples qw(check_page);
use Test::More;
use TornadoTest qw(start_node stop_node);

my $top = "$FindBin::RealBin/../..";
my $node = start_node('documentation', extension => 0);

check_page($node, $_) for 'README.md', map { s{.*/}{docs/}r } glob "'$top'/docs/*.md";
stop_node($node);
done_testing();
