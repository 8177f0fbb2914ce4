# The wrapper "kafka", against librdkafka's mock cluster on the loopback address.
use strict;
use warnings FATAL => 'all';

use IPC::Run;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use SourceTest qw(source becomes shows workers kafka_cluster);
use Test::More;
use TornadoTest qw(start_node stop_node crash_and_restart);

my $node = start_node('kafka');
my ($brokers, $cluster) = kafka_cluster();
my $counts = 'SELECT count(*), count(DISTINCT id) FROM trips';

sub sql
{
	my ($sql) = @_;

	return $node->safe_psql('postgres', $sql);
}

# A record for each line, or for each number one with that id.
sub produce
{
	my ($topic, @records) = @_;
	my $lines = join '', map { /^\d+$/ ? qq({"id": $_}\n) : "$_\n" } @records;

	IPC::Run::run([ qw(kcat -P -X sticky.partitioning.linger.ms=0 -b), $brokers, '-t', $topic ], '<', \$lines)
	  or die 'could not produce';
	return;
}

sql(q{CREATE TABLE trips (id integer, topic text, geom geography, t timestamptz); SELECT tornado.create_stream('trips');
	CREATE ROLE operator; GRANT INSERT ON trips TO operator; GRANT EXECUTE ON FUNCTION tornado.create_source TO operator});

for my $options (
	'{"topic": "t"}', '{"brokers": "localhost"}',
	map { qq({"brokers": "localhost", $_}) } (
		'"topic": "a b"', '"topic": ["t", "t"]',
		map { qq("topic": "t", "config": $_) } (
			'"hunter2"', '{"security.protocol": "hunter2"}',
			'{"plugin.library.paths": "hunter2"}', '{"sasl.kerberos.kinit.cmd": "hunter2"}',
			'{"ssl.key.location": "hunter2"}')))
{
	my (undef, undef, $error) =
	  $node->psql('postgres', "SET ROLE operator; SELECT tornado.create_source('s', 'kafka', 'trips', '$options')");

	like($error, qr/\A(?!.*hunter2).*ERROR: .* (?:option|property) "/s, "refused: $options");
}

produce('a', 1 .. 100, 'not json', '{"id": 101, "lon": 24.9, "lat": 60.2}');
source($node, 's', 'kafka', 'trips', brokers => $brokers, topic => 'a', config => { 'group.id' => 'hunter2' });
becomes($node, $counts, '101|101', 'all partitions are read from their beginning');
shows($node, 's', 'state, errors', 'connected|1', 'a bad record is counted');

for my $round (1 .. 3)
{
	produce('a', map { $round * 100_000 + $_ } 1 .. 20_000);
	becomes($node, "SELECT count(*) > 0 FROM trips WHERE id > $round * 100000", 't', "round $round has begun");
	if ($round == 1) { crash_and_restart($node) }
	elsif ($round == 2) { $node->restart }
	else { source($node, 's', 'kafka', 'trips', brokers => [$brokers], topic => [ 'a', 'b' ]) }
}
produce('b', 102);
becomes($node, $counts, '60102|60102', 'each record arrives once, through a crash, a restart and a replacement');

{
	my $lock = $node->background_psql('postgres');

	$lock->query_safe('BEGIN; LOCK trips IN SHARE MODE');
	produce('a', 103 .. 200);
	sql(q{SELECT tornado.deactivate('s')});
	becomes($node, workers(), '0', 'the worker leaves what it could not write to the brokers');
	$lock->quit;
	sql(q{SELECT tornado.activate('s')});
	becomes($node, $counts, '60200|60200', 'and gets it later');
}

sql(q{SELECT tornado.drop_source('s'); TRUNCATE trips});
source($node, 's', 'kafka', 'trips', brokers => $brokers, topic => 'a', config => { 'auto.offset.reset' => 'latest' });
shows($node, 's', 'state', 'connected', 'a source that starts at the end');
$node->stop;
produce('a', 1 .. 8);
$node->start;
becomes($node, $counts, '8|8', 'gets all that comes after, also while it is away');

sql(q{SELECT tornado.drop_source('s'); TRUNCATE trips});
produce('c', 1 .. 8);
source($node, 's', 'kafka', 'trips', brokers => $brokers, topic => 'c');
becomes($node, $counts, '8|8', 'a short topic');
$node->stop;
produce('c', ('{"id": 9, "padding": "' . 'x' x 500_000 . '"}') x 100);
$node->start;
shows($node, 's', 'state, last_error', qr/^connected\|.*deleted unread/, 'records that were deleted unread are reported');

$cluster->kill_kill;
shows($node, 's', 'state, last_error', qr/^failed\|could not reach any broker/, 'the loss of the brokers is shown');
($brokers, $cluster) = kafka_cluster();
sql('TRUNCATE trips');
produce('c', 1 .. 200);
source($node, 's', 'kafka', 'trips', brokers => $brokers, topic => 'c');
becomes($node, $counts, '200|200', 'another cluster is read from its beginning');

unlike(slurp_file($node->logfile), qr/hunter2/, 'no secret is in the log');
stop_node($node);
done_testing();
