# An MQTT message is acknowledged only once its row has committed: first with this script as the broker,
# packet by packet, and then with mosquitto through all that can interrupt a source.
use strict;
use warnings FATAL => 'all';

use IO::Select;
use IPC::Run;
use PostgreSQL::Test::Utils;
use SourceTest qw(source becomes shows listener mqtt_broker is_closed);
use Test::More;
use TornadoTest qw(start_node stop_node crash_and_restart);

local $SIG{PIPE} = 'IGNORE';
my $node = start_node('acknowledge', wal_writer_delay => '10s', synchronous_commit => 'off');
my $ids = q{SELECT string_agg(id::text, ' ' ORDER BY id) FROM reports};
my $listener = listener();
my %scripted = (host => '127.0.0.1', port => $listener->sockport, client_id => 'c', qos => 2);
my $client;

sub sql
{
	my ($sql) = @_;

	return $node->safe_psql('postgres', $sql);
}

# The next packet but for pings, which must be short, as its first byte in hexadecimal and its body.
sub packet
{
	IO::Select->new($client)->can_read($PostgreSQL::Test::Utils::timeout_default) or die 'no packet came';
	sysread($client, my $header, 2) == 2 or return 'closed';
	my ($type, $length) = unpack 'H2 C', $header;
	sysread($client, my $body, $length);
	return $type eq 'c0' ? packet() : "$type $body";
}

sub put
{
	my ($type, $body) = @_;

	print {$client} pack('H2 C/a*', $type, $body);
	return;
}

sub put_message
{
	my ($qos, $id, $payload, $topic) = @_;

	return put(sprintf('3%x', 2 * $qos), pack('n/a* n a*', $topic // 'a', $id, $payload));
}

# The next packet is this answer, for this id.
sub answers
{
	my ($type, $id, $name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is(packet(), "$type " . pack('n', $id), $name);
}

# Accept the source, with or without a session, and confirm so many requests; returns those.
sub accept_source
{
	my ($has_session, $count) = @_;

	IO::Select->new($listener)->can_read($PostgreSQL::Test::Utils::timeout_default) or die 'nobody connected';
	$client = $listener->accept;
	is(packet(), "10 \0\4MQTT\4\0\0\x1E\0\1c", 'the source asks to keep its session');
	put('20', pack('CC', $has_session, 0));
	my @requests = map { packet() } 1 .. $count // 1;
	put(/^82/ ? ('90', substr($_, 3, 2) . "\2") : ('b0', substr($_, 3, 2))) for @requests;
	return @requests;
}

sql(q{CREATE TABLE reports (id integer, t timestamptz); SELECT tornado.create_stream('reports');
	CREATE ROLE operator; GRANT INSERT ON reports TO operator; GRANT EXECUTE ON FUNCTION tornado.create_source TO operator});
source($node, 's', 'mqtt', 'reports', %scripted, topic => 'a');
accept_source(0);
shows($node, 's', 'state', 'connected', 'it is connected once its subscription is confirmed');

my $lock = $node->background_psql('postgres');
$lock->query_safe('BEGIN; LOCK reports IN SHARE MODE');
put_message(1, 1, '{"id": 1}');
put_message(1, 2, 'not json');
put_message(2, 3, '{"id": 3}');
ok(!IO::Select->new($client)->can_read(0.5), 'nothing is acknowledged while the target is locked');
$lock->quit;
answers('40', 1, 'then the first is');
answers('40', 2, 'and one that was skipped');
answers('50', 3, 'and one of QoS 2, in their order');
crash_and_restart($node);
is(sql($ids), '1 3', 'what was acknowledged lasts through a crash, whatever synchronous_commit says');

accept_source(1);
put_message(2, 3, '{"id": 3}');
answers('50', 3, 'a message of QoS 2 comes again');
put('62', pack('n', 3));
answers('70', 3, 'and is released');
is(sql($ids), '1 3', 'it is written once');
put_message(2, 3, '{"id": 3}');
answers('50', 3, 'its id is used again');
close $client;
accept_source(0);
put_message(2, 3, '{"id": 3}');
answers('50', 3, 'and again by a broker that has lost the session');
is(sql($ids), '1 3 3 3', 'those are new messages');

sql('TRUNCATE reports');
source($node, 's', 'mqtt', 'reports', %scripted, topic => 'b/+');
is(packet(), 'e0 ', 'a replaced source says goodbye');
is_deeply([ accept_source(1, 2) ], [ "82 \0\1\0\3b/+\2", "a2 \0\2\0\1a" ], 'and ends its old subscription');
put_message(1, 4, '{"id": 4}', 'a');
put_message(1, 5, '{"id": 5}', 'b/c');
answers('40', $_, "message $_ is acknowledged") for 4, 5;
is(sql($ids), '5', 'what was queued for the old topic is left out');

put('f0', '');
shows($node, 's', 'last_error', qr/not MQTT/, 'a malformed packet ends the connection');
ok(is_closed($client), 'and closes it');
sql(q{SELECT tornado.drop_source('s'); TRUNCATE reports});

my %real = (host => '127.0.0.1', port => mqtt_broker('max_queued_messages 0'), topic => 'a');
my $counts = 'SELECT count(*), count(DISTINCT id) FROM reports';

sub publish
{
	my ($qos, @numbers) = @_;

	IPC::Run::run([ qw(mosquitto_pub -h 127.0.0.1 -t a -l -p), $real{port}, '-q', $qos ],
		'<', \join('', map { qq({"id": $_}\n) } @numbers))
	  or die 'could not publish';
	return;
}

source($node, 's', 'mqtt', 'reports', %real, client_id => 'c', qos => 2);
shows($node, 's', 'state', 'connected', 'a source has a session at mosquitto');
sql(q{SELECT tornado.deactivate('s')});
publish(2, 1 .. 6000);
sql(q{CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.01); RETURN NULL; END';
	CREATE TRIGGER dawdle AFTER INSERT ON reports EXECUTE FUNCTION dawdle()});
for my $interruption (
	sub { sql(q{SELECT tornado.deactivate('s')}) },
	sub { source($node, 's', 'mqtt', 'reports', %real, client_id => 'c', qos => 2, idle_timeout => '1 h') },
	sub { $node->restart },
	sub { crash_and_restart($node) })
{
	my $before = sql(q{SELECT tornado.activate('s'); SELECT count(*) FROM reports}) =~ s/\s//r;

	becomes($node, "SELECT count(*) > $before OR count(*) = 6000 FROM reports", 't', 'messages flow');
	$interruption->();
}
sql('DROP TRIGGER dawdle ON reports');
becomes($node, $counts, '6000|6000', 'QoS 2 writes each once through a deactivation, a replacement, a restart and a crash');

sql(qq{SELECT tornado.drop_source('s'); TRUNCATE reports; SET ROLE operator;
	SELECT tornado.create_source('s', 'mqtt', 'reports', '{"host": "127.0.0.1", "port": $real{port}, "topic": "a"}'),
		tornado.activate('s')});
shows($node, 's', 'state', 'connected', 'a source without a session');
sql('REVOKE INSERT ON reports FROM operator');
publish(1, 1 .. 100);
shows($node, 's', 'state, last_error', qr/^failed\|permission denied/, 'cannot write');
sql('GRANT INSERT ON reports TO operator');
becomes($node, $counts, '100|100', 'and keeps its connection until it can');
shows($node, 's', 'state', 'connected', 'which shows');

stop_node($node);
done_testing();
