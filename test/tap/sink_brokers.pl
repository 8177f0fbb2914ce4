# The sinks "mqtt" and "kafka", against a mosquitto and librdkafka's mock cluster on the loopback address.
use strict;
use warnings FATAL => 'all';

use IPC::Run;
use JSON::PP;
use List::Util qw(uniq);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use SinkTest qw(sink sink_shows refuses_options);
use SourceTest qw(kafka_cluster);
use Test::More;
use Time::HiRes qw(usleep);
use TornadoTest qw(start_node stop_node crash_and_restart);

local $ENV{PATH} = "$ENV{PATH}:/usr/sbin";
my $node = start_node('brokers');
my $port = PostgreSQL::Test::Cluster::get_free_port();
my $folder = PostgreSQL::Test::Utils::tempdir();
my $patience = $PostgreSQL::Test::Utils::timeout_default;
my %mqtt = (host => '127.0.0.1', port => $port);
my @subscribe = (qw(mosquitto_sub -h 127.0.0.1 -i reader -c -q 1 -v -t), '#', '-p', $port);
my $broker;

END { $broker->kill_kill if $broker }

sub sql
{
	my ($sql) = @_;

	return $node->safe_psql('postgres', $sql);
}

# With a session that keeps all messages for read_messages().
sub start_broker
{
	my $deadline = time + $patience;

	$broker = IPC::Run::start([ 'mosquitto', '-c', "$folder/broker.conf" ], '<', \undef, '&>', "$folder/log");
	usleep(20_000) while !IPC::Run::run([ @subscribe, '-E' ], '&>', \my $ignored) && time < $deadline;
	return;
}

# Each as [topic, payload], up to the one with this id; without those that come a second time.
sub read_messages
{
	my ($last) = @_;
	my $output = '';
	my $reader = IPC::Run::start(\@subscribe, '<', \undef, '>', \$output, IPC::Run::timeout($patience));

	$reader->pump until $output =~ /"id":$last\b.*\n/;
	$reader->kill_kill;
	return map { /^(.*?) (\{"query.*)/ ? [ $1, decode_json($2) ] : () } uniq split /\n/, $output;
}

sql(q{CREATE TABLE posts (id int, tag text); SELECT tornado.create_stream('posts');
	SELECT tornado.register_query('a/b', 'SELECT id, tag FROM posts')});

refuses_options(
	$node, 'mqtt',
	'{"topic": "t"}',
	map { qq({"host": "127.0.0.1", "port": $port$_}) } (
		'', ', "topic": "a/+"', ', "topic": "a/{tag"', ', "topic": "a}"', ', "topic": "{}"', ', "topic": "a\\u0001"',
		', "topic": "t", "qos": 3', ', "topic": "t", "batch": 2'));

append_to_file("$folder/broker.conf", "listener $port 127.0.0.1\nallow_anonymous true\nmax_queued_messages 0\n");
start_broker();

# A value is one level, whatever it has in it.
sink($node, 'bus', 'mqtt', %mqtt, topic => '{tag}/{query}/n{id}');
sql(q{INSERT INTO posts VALUES (1, 'plain ü'), (2, '$SYS/+/#%'), (3, NULL), (4, ''), (5, U&'\000A\0085\FFFE'),
	(6, repeat('x', 70000)), (7, '{id}')});
is_deeply(
	[ map { $_->[0] } read_messages(7) ],
	[
		'plain ü/a%2Fb/n1', '%24SYS%2F%2B%2F%23%25/a%2Fb/n2', 'null/a%2Fb/n3', '/a%2Fb/n4',
		'%0A%C2%85%EF%BF%BE/a%2Fb/n5', '{id}/a%2Fb/n7'
	],
	'topics are filled in');
sink_shows($node, 'bus', 'pending, delivered, errors, last_error', qr/^0\|6\|1\|the topic is/, 'one too long is rejected');

# At each QoS all comes, and in order.
for my $qos (0 .. 2)
{
	my ($first, $last) = (1000 * $qos + 1001, 1000 * $qos + 1600);

	sink($node, 'bus', 'mqtt', %mqtt, topic => 'posts', qos => $qos);
	sql("INSERT INTO posts SELECT generate_series($first, $last)");
	is_deeply([ grep { $_ >= $first } map { $_->[1]{data}{id} } read_messages($last) ], [ $first .. $last ], "QoS $qos");
	sink_shows($node, 'bus', 'pending', '0', 'which is noted');
}

# A broker that hangs, and then a crash, lose nothing.
sink($node, 'bus', 'mqtt', %mqtt, topic => 'posts', timeout => '300 ms');
$broker->signal('STOP');
sql('INSERT INTO posts SELECT generate_series(5001, 8000); SELECT tornado.sync()');
sink_shows($node, 'bus', 'pending, state', '3000|failed', 'a silent broker fails the sink');
$broker->signal('CONT');
crash_and_restart($node);
is_deeply([ grep { $_ > 5000 } map { $_->[1]{data}{id} } read_messages(8000) ], [ 5001 .. 8000 ], 'all comes after a crash');
sink_shows($node, 'bus', 'pending, state', '0|running', 'the sink recovers');
sql(q{SELECT tornado.drop_sink('bus'), tornado.unregister_query('a/b'); TRUNCATE posts});

my ($brokers, $cluster) = kafka_cluster();

# The values of a topic's records by their keys, without those that come a second time.
sub read_records
{
	my ($topic) = @_;
	my ($output, %records);

	IPC::Run::run([ qw(kcat -C -e -q -f), '%k\t%s\n', '-b', $brokers, '-t', $topic ], '>', \$output) or die 'kcat failed';
	for my $line (uniq split /\n/, $output)
	{
		my ($key, $value) = split /\t/, $line;

		push @{ $records{$key} }, decode_json($value);
	}
	return \%records;
}

refuses_options($node, 'kafka', '{"topic": "t"}',
	map { qq({"brokers": "$brokers"$_}) } ('', ', "topic": "a b"', ', "topic": "t", "config": {"linger.ms": "hunter2"}'));

sql(q{SELECT tornado.register_query('plain', 'SELECT id, tag FROM posts');
	SELECT tornado.register_query('keyed', 'SELECT id, tag FROM posts WHERE id < 3', emit => 'changes', key => '{tag,id}')});
sink($node, 'log', 'kafka', brokers => $brokers, topic => 'results', queries => '{plain,keyed}');
sql(q{INSERT INTO posts VALUES (1, 'a'), (2, NULL), (3, repeat('x', 2000000)); DELETE FROM posts WHERE id = 1});
sink_shows($node, 'log', 'pending, delivered, errors, last_error', qr/^0\|5\|1\|.*too large/, 'a large record is rejected');

# So is a key kept that waits while its query is unregistered.
$cluster->signal('STOP');
sink($node, 'log', 'kafka', brokers => $brokers, topic => 'results', queries => '{plain,keyed}', timeout => '1 s');
sql(q{DELETE FROM posts; INSERT INTO posts SELECT generate_series(11, 5000);
	SELECT tornado.unregister_query('keyed'); SELECT tornado.sync()});
sink_shows($node, 'log', 'state', 'failed', 'a silent cluster fails the sink');
$cluster->signal('CONT');
sink($node, 'log', 'kafka', brokers => $brokers, topic => 'results', queries => '{plain,keyed}');
crash_and_restart($node);
sink_shows($node, 'log', 'pending, state', '0|running', 'the sink recovers');

my $records = read_records('results');
is_deeply([ map { $_->{data}{id} } @{ delete $records->{plain} } ], [ 1, 2, 11 .. 5000 ], 'all comes, in order');
is_deeply(
	{ map { $_ => join ' ', map { $_->{op} } @{ $records->{$_} } } keys %$records },
	{ '["keyed","a",1]' => 'add remove', '["keyed",null,2]' => 'add remove', keyed => 'end' },
	'records are keyed by the query and its key');

stop_node($node);
done_testing();
