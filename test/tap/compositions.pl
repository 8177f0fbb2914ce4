# Random compositions of all forms of SELECT under random histories, each compared with plain SQL.
#
#   TORNADO_SEED   any text (1)
#   TORNADO_CASES  how many queries (300)
#
# The queries are registered in batches, on two evaluators.  Batches take turns in going through a
# crash, a migration, or neither, and every other one caches the streams that it searches.  A feed
# without groups or ranks is compared row by row.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use Compositions qw(random_query random_write);
use Digest::MD5 qw(md5);
use PostgreSQL::Test::Utils;
use Stirrer;
use Test::More;
use TornadoTest qw(start_node configure crash_and_restart stop_node literal rows);

my $seed = $ENV{TORNADO_SEED} // 1;
my $cases = $ENV{TORNADO_CASES} // 300;
my $batch_size = 100;
my $with_results = 0;
my $node = start_node(
	'compositions',
	'tornado.evaluators' => 2,
	fsync => 'off',
	client_min_messages => 'warning');
my $stirrer = Stirrer->new($node);

srand unpack 'N', md5($seed);
$node->safe_psql('postgres', slurp_file("$FindBin::RealBin/lib/compositions.sql"));

sub transactions
{
	my ($count) = @_;
	my $write = sub {
		'CALL oracle.write(' . join(', ', map { literal($_) } random_write()) . ");\n";
	};

	return join '', map {
			"BEGIN;\n"
		  . join('', map { $write->() } 0 .. rand 5)
		  . "COMMIT;\n"
	} 1 .. $count;
}

# What a deletion does to a search for the nearest is no match, which the oracle does not know.
sub registration
{
	my ($name) = @_;
	my $query = random_query();
	my $emit = rand() < 0.25 && $query->{sql} !~ /<->/ ? 'matches' : 'changes';

	return sprintf "CALL oracle.register('%s', %s, %d, '%s', '%s', %s);\n", $name,
	  literal($query->{sql}),
	  @$query{qw(n word)}, $emit, $query->{defers} ? 'true' : 'false';
}

$node->safe_psql('postgres', transactions(10));
for my $batch (1 .. $cases / $batch_size)
{
	my $judge = "SELECT oracle.judge();\n";
	my $script =
		join('', map { registration("q${batch}_$_") } 1 .. $batch_size)
	  . transactions(3)
	  . $judge
	  . transactions(2);

	configure($node, 'tornado.cache_streams' => $batch % 2 ? 'always' : 'auto');
	my @wrong = rows($node, $script);

	crash_and_restart($node) if $batch % 3 == 1;
	$stirrer->start if $batch % 3 == 2;
	$script = transactions(4);
	push @wrong,
	  grep { !/^[tf]$/ }
	  rows($node, ($batch % 3 == 2 ? Stirrer::paced($script) : $script) . $judge);
	push @wrong, $stirrer->stop || () if $batch % 3 == 2;
	is(join("\n", sort { length $a <=> length $b } @wrong), '', "batch $batch of seed $seed");
	$with_results += $node->safe_psql('postgres',
		'SELECT count(*) FROM tornado.queries JOIN oracle.cases USING (name) WHERE results > 2');
	$node->safe_psql(
		'postgres', q{
		SELECT count(tornado.unregister_query(name)) FROM oracle.cases;
		TRUNCATE oracle.cases, oracle.expected});
}
cmp_ok($with_results, '>', $cases / 2, 'most queries had several results');
stop_node($node);
done_testing();
