# The wrapper "mqtt", against a mosquitto of its own on the loopback address.
use strict;
use warnings FATAL => 'all';

use IO::Socket::INET;
use IPC::Run;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use SourceTest qw(source becomes shows workers listener certificate);
use Test::More;
use TornadoTest qw(start_node stop_node);

my ($certificate, $key) = certificate();
local $ENV{PATH} = "$ENV{PATH}:/usr/sbin";
local $ENV{SSL_CERT_FILE} = $certificate;
my $node = start_node('mqtt');
my ($port, $tls_port) = map { PostgreSQL::Test::Cluster::get_free_port() } 1, 2;
my $folder = PostgreSQL::Test::Utils::tempdir();
my %login = (host => 'localhost', port => $port, username => 'user', password => 'hunter2');
my $ids = q{SELECT string_agg(id::text, ' ' ORDER BY id) FROM buses};
my $broker;

sub start_broker
{
	$broker = IPC::Run::start([ 'mosquitto', '-c', "$folder/broker.conf" ], '<', \undef, '&>', "$folder/log");
	return;
}

END { $broker->kill_kill if $broker }

# Publish each line, or with "-s" all of them as one.
sub publish
{
	my ($topic, $messages, $mode) = @_;

	IPC::Run::run([ qw(mosquitto_pub -h 127.0.0.1 -u user -P hunter2 -q 1 -p), $port, '-t', $topic, $mode // '-l' ],
		'<', \$messages)
	  or die 'could not publish';
	return;
}

system_or_bail(qw(mosquitto_passwd -b -c), "$folder/passwords", 'user', 'hunter2');
append_to_file(
	"$folder/broker.conf",
	join "\n", "password_file $folder/passwords",
	'max_queued_messages 10000',
	"listener $port 127.0.0.1",
	"listener $tls_port 127.0.0.1",
	"certfile $certificate", "keyfile $key", '');
$node->safe_psql('postgres',
	q{CREATE TABLE buses (id integer, geom geography, t timestamptz); SELECT tornado.create_stream('buses')});

for my $options (
	'{"topic": "t"}', '{"host": "localhost"}',
	'{"host": "mqtt://user:hunter2@localhost", "topic": "t"}',
	map { qq({"host": "localhost", $_}) } (
		'"topic": "a/#/b"', '"topic": []', '"topic": [1]',
		'"topic": "t", "port": 65536', '"topic": "t", "qos": 3',
		'"topic": "t", "certificate": "hunter2"',
		'"topic": "t", "tls": "hunter2"', '"topic": "t", "password": "hunter2"'))
{
	my (undef, undef, $error) =
	  $node->psql('postgres', "SELECT tornado.create_source('s', 'mqtt', 'buses', '$options')");

	like($error, qr/\A(?!.*hunter2).*ERROR: .* option "/s, "refused: $options");
}

my $mute = listener();
source($node, 'mute', 'mqtt', 'buses', host => '127.0.0.1', port => $mute->sockport, topic => 't');
source($node, 's', 'mqtt', 'buses', %login, topic => [ 'bus/+', 'tram' ]);
shows($node, 's', 'state, last_error', qr/^failed\|could not connect to the broker/, 'without a broker it fails');
start_broker();
shows($node, 's', 'state', 'connected', 'and connects when there is one, while another source hangs');

publish('bus/1', qq({"id": 1, "lon": 24.9, "lat": 60.2}\nnot json\n\xEF\xBB\xBF{"Id": 2}\n));
publish('car', qq({"id": 9}\n));
publish('tram', 'x' x (17 << 20), '-s');
publish('tram', qq({\n  "id": 3\n}\n), '-s');
becomes($node, $ids, '1 2 3', 'the messages of its topics arrive');
shows($node, 's', 'errors, last_error', '2|skipped a message of more than 16 MB', 'bad ones are counted');
is($node->safe_psql('postgres', 'SELECT ST_AsText(geom) FROM buses WHERE id = 1'), 'POINT(24.9 60.2)',
	'with their location');

$broker->kill_kill;
shows($node, 's', 'state', 'failed', 'the loss of the broker is shown');
start_broker();
shows($node, 's', 'state', 'connected', 'and made good');
publish('tram', join '', map { qq({"id": $_}\n) } 4 .. 3000);
becomes($node, 'SELECT count(*), count(DISTINCT id) FROM buses', '3000|3000', 'a burst arrives whole');

source($node, 's', 'mqtt', 'buses', %login, password => 'hunter2!', topic => 't');
shows($node, 's', 'state, last_error', qr/^failed\|.*not authorised/, 'a wrong password is shown');

$node->safe_psql('postgres', q{TRUNCATE buses; SELECT tornado.drop_source('mute')});
source($node, 's', 'mqtt', 'buses', %login, topic => 't', client_id => 'keeper');
shows($node, 's', 'state', 'connected', 'a client with a name');
$node->stop;
publish('t', qq({"id": 1}\n));
$node->start;
becomes($node, $ids, '1', 'gets what came while the server was down');

source($node, 's', 'mqtt', 'buses', %login, port => $tls_port, tls => 'true', host => '127.0.0.1', topic => 't');
shows($node, 's', 'state', 'failed', 'TLS checks the name in the certificate');
source($node, 's', 'mqtt', 'buses', %login, port => $tls_port, tls => 'true', topic => 't');
shows($node, 's', 'state', 'connected', 'and connects if it fits');
publish('t', join '', map { qq({"id": $_}\n) } 2 .. 500);
becomes($node, 'SELECT count(*) FROM buses', '500', 'messages come over it');
source($node, 's', 'mqtt', 'buses', %login, port => $tls_port, tls => 'true', topic => 't',
	certificate => slurp_file((certificate())[0]));
shows($node, 's', 'state, last_error', qr/^failed\|.*certificate/, q{a certificate replaces the system's});
source($node, 's', 'mqtt', 'buses', %login, port => PostgreSQL::Test::Cluster::get_free_port(), tls => 'true', topic => 't');
shows($node, 's', 'state, last_error', qr/^failed\|.*refused/, 'TLS to a closed port fails');

$node->safe_psql('postgres', q{SELECT tornado.deactivate('s')});
becomes($node, workers(), '0', 'the worker leaves');
unlike(slurp_file($node->logfile), qr/hunter2/, 'no secret is in the log');
stop_node($node);
done_testing();
