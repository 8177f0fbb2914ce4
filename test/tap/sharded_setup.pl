# Runs the set-up that docs/scaling.md shows, and tries what add_node() must refuse.
use strict;
use warnings FATAL => 'all';

use FindBin;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Sharded qw(define_server);
use Test::More;
use TornadoTest qw(start_node stop_node literal);

my $page = slurp_file("$FindBin::RealBin/../../docs/scaling.md");
my %block = $page =~ /^```(?:ini |pgsql )?(server|node|hub|output)\n(.*?)^```$/msg;

# These start with PostgreSQL's own settings, less the pause of replication between starting workers.
my %defaults = (
	max_worker_processes => 8,
	max_wal_senders => 10,
	wal_level => 'replica',
	wal_retrieve_retry_interval => '100ms',
	'tornado.evaluators' => 1);
my @servers = map { start_node($_, %defaults, extension => 0) } qw(hub node1 node2);
my ($hub, $node1, $node2) = @servers;

sub configure
{
	my ($server, $settings) = @_;

	$server->append_conf('postgresql.conf', $settings);
	$server->restart;
	return;
}

sub refused
{
	my ($sql, $message, $name) = @_;

	return like(($hub->psql('postgres', $sql))[2], $message, $name);
}

$hub->safe_psql('postgres', 'CREATE EXTENSION tornado CASCADE');
define_server($hub, $_) for $hub, $node1;
refused("SELECT tornado.add_node('nowhere')", qr/there is no server "nowhere"/, 'a server that does not exist');
refused("SELECT tornado.add_node('node1')", qr/the hub needs wal_level = logical/, 'a setting of the hub');
configure($hub, "$block{server}\nmax_replication_slots = 1");
refused("SELECT tornado.add_node('node1')", qr/the hub needs max_replication_slots >= 2/, 'and another');
configure($hub, 'max_replication_slots = 10');
refused("SELECT tornado.add_node('hub')", qr/It is a hub/, 'the hub itself');
refused("SELECT tornado.add_node('node1')", qr/lacks the extension/, 'a server without Tornado');
$node1->safe_psql('postgres', $block{node});
refused("SELECT tornado.add_node('node1')", qr/node "node1" needs wal_level = logical/, 'a setting of the node');
$node1->stop;
refused("SELECT tornado.add_node('node1')", qr/could not connect to node "node1"/, 'a server that is down');
$node1->start;
configure($_, $block{server}) for $node1, $node2;
refused("CREATE ROLE guest; SET ROLE guest; SELECT tornado.add_node('node1')", qr/permission denied/, 'an ordinary role');
refused("SELECT tornado.remove_node('node1')", qr/is not a node/, 'removing what is no node');
$hub->safe_psql('postgres',
	"BEGIN; SELECT tornado.add_node('node1'); ROLLBACK; SELECT tornado.remove_node('node1', if_exists => true), tornado.sync()");

my $leftovers = 'SELECT (SELECT count(*) FROM pg_publication) + (SELECT count(*) FROM pg_subscription) +
	(SELECT count(*) FROM pg_replication_slots) + (SELECT count(*) FROM pg_replication_origin) + (SELECT count(*) FROM tornado.nodes)';
is($_->safe_psql('postgres', $leftovers), 0, 'none of that, nor a rollback, has changed ' . $_->name) for $hub, $node1;
$hub->safe_psql('postgres', 'DROP EXTENSION postgres_fdw, tornado CASCADE');

# The page's hosts are the test's sockets.
my %address = map { $_->name => "host ${\ literal($_->host) }, port '${\ $_->port }'" } $node1, $node2;
my $script = $block{hub} =~ s/host '([^']*)'/$address{$1} \/\/ die "the page has an unknown host: $1"/ger;
my @expected = map { s/^ +| +$//gr =~ s/ *\| */|/r } grep { /\{/ } split /\n/, $block{output};

$node2->safe_psql('postgres', $block{node});
is_deeply([ grep { /\{/ } split /\n/, $hub->safe_psql('postgres', $script) ], \@expected, 'the page prints what it shows');
is( $_->safe_psql('postgres', 'SELECT stream, object_column, retention FROM tornado.streams'),
	'taxis|id|1 day', $_->name . ' has the stream') for $node1, $node2;

$hub->safe_psql('postgres', "SELECT tornado.add_node('node1')");
refused("SELECT tornado.add_node('node1', hub => 'port=1')", qr/already a node, with other addresses/, 'adding a node twice');
refused("SELECT tornado.remove_node('node1')", qr/has the partition public.taxis_1/, 'removing one that has a partition');
define_server($node2, $node1);
like(($node2->psql('postgres', "SELECT tornado.add_node('node1')"))[2], qr/is a node itself/, 'a node cannot be a hub');

$hub->safe_psql('postgres',
	"DROP TABLE taxis CASCADE; SELECT tornado.remove_node(server) FROM tornado.nodes; SELECT tornado.sync()");
is($_->safe_psql('postgres', $leftovers), 0, 'removing the nodes leaves nothing on ' . $_->name) for @servers;

stop_node($_) for @servers;
done_testing();
