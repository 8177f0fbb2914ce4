# What the tests of sources share.  Every mock listens on the loopback address only.
package SourceTest;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use IO::Select;
use IO::Socket::INET;
use IPC::Run;
use JSON::PP;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(usleep);
use TornadoTest qw(literal);

our @EXPORT_OK = qw(source becomes shows workers listener url_of request answer is_closed certificate kafka_cluster mqtt_broker);

my $patience = $PostgreSQL::Test::Utils::timeout_default;

# Create or replace a source, and activate it.
sub source
{
	my ($node, $name, $wrapper, $target, %options) = @_;
	my $json = literal(JSON::PP->new->encode(\%options));

	$node->safe_psql(
		'postgres', "SELECT tornado.create_source('$name', '$wrapper', '$target', $json, replace => true);
		SELECT tornado.activate('$name')");
	return;
}

# Check that a query comes to print some text, or something that matches a pattern.
sub becomes
{
	my ($node, $query, $expected, $name, $database) = @_;
	my $pattern = ref $expected ? $expected : qr/\A\Q$expected\E\z/;
	my $deadline = time + $patience;
	my $got;

	usleep(20_000)
	  while ($got = $node->safe_psql($database // 'postgres', $query)) !~ $pattern && time < $deadline;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return like($got, $pattern, $name);
}

# Likewise for some columns of a source's row in the view.
sub shows
{
	my ($node, $source, $columns, $expected, $name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return becomes($node, "SELECT $columns FROM tornado.sources WHERE name = '$source'", $expected, $name);
}

# A query for the number of a database's receivers and pollers.
sub workers
{
	return "SELECT count(*) FROM pg_stat_activity
		WHERE datname = current_database() AND backend_type IN ('tornado receiver', 'tornado poller')";
}

sub listener
{
	return IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 256, ReuseAddr => 1)
	  // die "could not listen: $!";
}

sub url_of
{
	my ($listener, $path) = @_;

	return 'http://127.0.0.1:' . $listener->sockport . ($path // '/');
}

# The next connection, and the head of its request.
sub request
{
	my ($listener) = @_;
	my $head = '';

	IO::Select->new($listener)->can_read($patience) or die 'nobody connected';
	my $client = $listener->accept;
	binmode $client;
	while ($head !~ /\r\n\r\n/)
	{
		IO::Select->new($client)->can_read($patience) or die 'no request came';
		sysread($client, $head, 4096, length $head) or return request($listener);
	}
	return $client, $head;
}

# Take the next request and begin a response; returns the connection.
sub answer
{
	my ($listener, $type, $body) = @_;
	my ($client) = request($listener);

	print {$client} "HTTP/1.1 200 OK\r\nContent-Type: $type\r\n\r\n", $body // '';
	return $client;
}

# Does the other side close the connection?
sub is_closed
{
	my ($client) = @_;

	return IO::Select->new($client)->can_read($patience) && !sysread($client, my $rest, 1);
}

# The files of a new self-signed certificate for "localhost" and of its key.
sub certificate
{
	my $folder = PostgreSQL::Test::Utils::tempdir();

	system_or_bail(
		qw(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2),
		qw(-subj /CN=localhost -addext subjectAltName=DNS:localhost),
		-keyout => "$folder/key.pem",
		-out => "$folder/certificate.pem");
	return "$folder/certificate.pem", "$folder/key.pem";
}

my @brokers;

END { $_->kill_kill for @brokers }

# Start a mosquitto that anyone may use, with these further lines of configuration; returns its port.
sub mqtt_broker
{
	my @lines = @_;
	my $folder = PostgreSQL::Test::Utils::tempdir();
	my $port = PostgreSQL::Test::Cluster::get_free_port();
	my $deadline = time + $patience;

	local $ENV{PATH} = "$ENV{PATH}:/usr/sbin";
	append_to_file("$folder/broker.conf", join "\n", 'allow_anonymous true', "listener $port 127.0.0.1", @lines, '');
	push @brokers, IPC::Run::start([ 'mosquitto', '-c', "$folder/broker.conf" ], '<', \undef, '&>', "$folder/log");
	usleep(20_000) while !IO::Socket::INET->new("127.0.0.1:$port") && time < $deadline;
	return $port;
}

# Start librdkafka's mock cluster, within a kcat; returns its "host:port" and the IPC::Run harness.
# It makes a topic of four partitions on first use, and keeps 5 MB of each.
sub kafka_cluster
{
	my $log = PostgreSQL::Test::Utils::tempdir() . '/log';
	my $deadline = time + $patience;
	my $address;

	push @brokers,
	  IPC::Run::start([qw(kcat -C -b localhost -t unused -X test.mock.num.brokers=1)], '<', \undef, '&>', $log);
	usleep(20_000) while !(($address) = slurp_file($log) =~ /replaced with (\S+)\n/) && time < $deadline;
	return $address // die('no mock cluster'), $brokers[-1];
}

1;
