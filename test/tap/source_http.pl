# The wrapper "http", against this script as its server.
use strict;
use warnings FATAL => 'all';

use Digest::MD5 qw(md5_hex);
use IO::Compress::Gzip qw(gzip);
use IO::Select;
use IPC::Run;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use SourceTest qw(source becomes shows workers listener url_of request answer is_closed certificate);
use Test::More;
use Time::HiRes qw(time);
use TornadoTest qw(start_node stop_node feed);

local $ENV{no_proxy} = '*';
local $SIG{PIPE} = 'IGNORE';
my ($certificate, $key) = certificate();
local $ENV{SSL_CERT_DIR} = PostgreSQL::Test::Utils::tempdir();
my $node = start_node('http', max_files_per_process => 260);
my $ndjson = 'application/x-ndjson';
my $ids = q{SELECT string_agg(id::text, ' ' ORDER BY id) FROM posts};

sub sql
{
	my ($sql) = @_;

	return $node->safe_psql('postgres', $sql);
}

# Drop all sources and rows; returns a new listener for the source "s" with these options.
sub fresh
{
	my (%options) = @_;
	my $listener = listener();

	sql('SELECT tornado.drop_source(name) FROM tornado.sources; TRUNCATE posts');
	source($node, 's', 'http', delete $options{target} // 'posts', url => url_of($listener), %options);
	return $listener;
}

sql(q{CREATE TABLE posts (id integer PRIMARY KEY, geom geometry(Point, 4326), t timestamptz DEFAULT now(), body text);
	CREATE TABLE frames (camera text, t timestamptz, image bytea);
	SELECT tornado.create_stream('posts'), tornado.create_stream('frames');
	SELECT tornado.register_query('floods', $$SELECT id FROM posts WHERE tornado.contains(body, 'flood')$$)});

for my $options (
	'{}',
	'{"url": "ftp://user:hunter2@localhost/"}',
	'{"url": "localhost/hunter2"}',
	'{"url": "http://[hunter2"}',
	map { qq({"url": "http://localhost/", $_}) } (
		'"format": "hunter2"', '"format": "mjpeg"',
		'"frame_column": "body"', '"auth": "hunter2"',
		'"headers": "hunter2"', '"headers": {"A": "hunter2\r\nB: c"}',
		'"headers": {"A: b": "hunter2"}', '"password": ["hunter2"]',
		'"poll": 0', '"on_conflict": "hunter2"'))
{
	my (undef, undef, $error) =
	  $node->psql('postgres', "SELECT tornado.create_source('s', 'http', 'posts', '$options')");

	like($error, qr/\A(?!.*hunter2).*ERROR: .* option "/s, "refused: $options");
}

{
	my $listener = fresh();
	my ($client) = request($listener);

	shows($node, 's', 'state', 'connecting', 'until the server answers it is connecting');
	print {$client} "HTTP/1.1 200 OK\r\n\r\n";
	shows($node, 's', 'state', 'connected', 'and then connected');
	print {$client} qq(\xEF\xBB\xBF{"id": 1, "body": "flood"}\r\n\n{"ID": 2}\n{"id": 1}\n{"id": "x"}\n),
	  '{"body": "', 'x' x (16 << 20), qq("}\n\xFF\0\n{"id": 3, "body": "flood"}\n{"id": );
	becomes($node, $ids, '1 2 3', 'the messages around bad ones arrive');
	print {$client} "4}\nnot json\n";
	shows($node, 's', 'rows, errors, last_error', qr/^4\|5\|skipped the message "not json": .*"not" is invalid/,
		'bad ones are counted and named');
	is_deeply([ feed($node, 'floods') ], [ 'add {"id": 1}', 'add {"id": 3}' ], 'queries hear of the rows');

	close $client;
	shows($node, 's', 'state, last_error', 'failed|the server ended the response', 'a drop is shown');
	$client = answer($listener, $ndjson, qq({"id": 5}\n));
	shows($node, 's', 'state, rows', 'connected|5', 'and retried');

	my $lock = $node->background_psql('postgres');
	my $other = listener();
	$lock->query_safe('BEGIN; LOCK posts');
	print {$client} qq({"id": 6}\n);
	source($node, 'other', 'http', 'frames', url => url_of($other));
	my $other_client = answer($other, $ndjson, qq({"camera": "c"}\n));
	shows($node, 'other', 'rows', '1', 'a locked target delays no other');
	sql(q{SELECT tornado.deactivate('s')});
	ok(is_closed($client), 'deactivation closes the connection');
	$lock->quit;
	becomes($node, $ids, '1 2 3 4 5 6', 'and what had come is still written');
}

{
	my $listener = fresh(format => 'sse');
	my $client = answer($listener, 'text/event-stream', qq(: hi\n\nid: 7\ndata: {"id":\ndata: 1}\n\nid: 8\ndata: {"id": 2}\n));

	becomes($node, $ids, '1', 'a server-sent event');
	$node->restart;
	($client, my $head) = request($listener);
	like($head, qr/^Last-Event-ID: 7\r$/m, 'after a restart the stream resumes at the last whole event');

	print {$client} "HTTP/1.1 200 OK\r\n\r\nretry: 700\nid: \xC3\xA9 %\n\n";
	my $closed = time;
	close $client;
	($client, $head) = request($listener);
	cmp_ok(time - $closed, '>', 0.65, 'the next request waits for "retry"');
	like($head, qr/^Last-Event-ID: \xC3\xA9 %\r$/m, 'and has the id of an event without data, as it came');
	is(sql('SELECT state, last_error FROM tornado.sources'), 'connected|', 'the end of a response is no failure');

	print {$client} "HTTP/1.1 200 OK\r\n\r\nretry: 10\nid\n\n";
	close $client;
	($client, $head) = request($listener);
	unlike($head, qr/Last-Event-ID/, 'an empty id takes the last one back');
	print {$client} "HTTP/1.1 204 No Content\r\n\r\n";
	shows($node, 's', 'state, last_error', qr/^failed\|.*status 204/, 'status 204 stops the source');
	ok(!IO::Select->new($listener)->can_read(0.4), 'for good');

	sql(q{SELECT tornado.deactivate('s')});
	becomes($node, workers(), '0', 'it is deactivated');
	sql(q{UPDATE tornado.source_status SET position = '50%'; SELECT tornado.activate('s')});
	like((request($listener))[1], qr/^Last-Event-ID: 50%\r$/m, 'a position of version 0.1.0 is an id');
}

{
	my $feature = qq({"type": "Feature", "properties": {"id": %d},\n "geometry": {"type": "Point", "coordinates": [%d, 0]}});
	my $collection = qq({"features": [$feature], "crs": {"type": "name", "properties": {"name": "EPSG:3857"}},
		"type": "FeatureCollection"});
	my $client = answer(fresh(), 'Application/Geo+JSON-seq; charset=utf-8',
		sprintf("\x1E$feature\n\x1E{\"cut\": [\n\x1E$collection\n", 1, 10, 2, 111319));

	becomes($node, 'SELECT id, round(ST_X(geom)) FROM posts ORDER BY 1', "1|10\n2|1",
		'a GeoJSON text sequence is read as it comes, and a collection gives its features its crs');
	shows($node, 's', 'errors', '1', 'a text that is cut off costs only itself');
}

for my $form ('seconds', 'a date')
{
	my $listener = fresh();
	my ($client) = request($listener);
	my $until = $form eq 'seconds' ? time + 1 : int(time + 2);
	my ($weekday, $month, $day, $clock, $year) = split ' ', gmtime $until;
	my $after = $form eq 'seconds' ? 1 : sprintf '%s, %02d %s %d %s GMT', $weekday, $day, $month, $year, $clock;

	print {$client} "HTTP/1.1 429 Later\r\nRetry-After: $after\r\nContent-Length: 2\r\n\r\nno";
	request($listener);
	cmp_ok(time, '>', $until - 0.05, "Retry-After is heeded as $form");
}

{
	my $listener = fresh(poll => '100 ms', on_conflict => 'nothing');
	my $modified = 'Wed, 01 Jan 2020 00:00:00 GMT';
	my $respond = sub {
		my ($head, $body, $missing) = @_;
		my ($client, $request) = request($listener);

		printf {$client} "HTTP/1.1 %s\r\nContent-Length: %d\r\n\r\n%s", $head, length($body) + ($missing // 0), $body;
		return $request;
	};

	$respond->(qq(200 OK\r\nETag: W/"1"\r\nlast-modified: $modified), qq([\n {"id": 1},\n 7,\n {"id": 2}\n]));
	like($respond->('304 Not Modified', ''), qr/If-None-Match: W\/"1"\r\nIf-Modified-Since: $modified\r/, 'a poll is conditional');
	shows($node, 's', 'state, rows, errors', 'connected|2|1', 'an array gives its elements, and the source stays connected');
	$respond->(qq(200 OK\r\nETag: "2"), '[{"id": 9}, ', 5);
	shows($node, 's', 'state, rows', 'failed|2', 'a document that is cut off gives nothing');
	$node->stop;
	$listener->accept while IO::Select->new($listener)->can_read(0);
	$node->start;
	like($respond->(qq(200 OK\r\nETag: "3"), '[{"id": 2}, {"id": 3}]'), qr/W\/"1"/, 'and is asked for again, also after a restart');
	becomes($node, $ids, '1 2 3', 'the next one is read');

	$listener = fresh(format => 'json');
	$respond->('200 OK', '[', 100 << 20);
	shows($node, 's', 'last_error', qr/more than 64 MB/, 'a document that is too large is refused by its length');
	$listener = fresh();
	my $client = answer($listener, 'application/geo+json', '[');
	print {$client} ' ' x (1 << 20) for 1 .. 65;
	shows($node, 's', 'last_error', qr/more than 64 MB/, 'or as it comes');
}

{
	my $listener = fresh();
	my $lock = $node->background_psql('postgres');
	my ($client) = request($listener);

	$lock->query_safe('BEGIN; LOCK posts IN SHARE MODE');
	print {$client} "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nContent-Length: 99\r\n\r\n", qq(id: 1\ndata: {"n": 1}\n\n);
	close $client;
	shows($node, 's', 'state', 'failed', 'a response breaks off while the target is locked');
	source($node, 's', 'http', 'posts', url => url_of($listener), select => q{SELECT @message->'n' AS id});
	$lock->quit;
	becomes($node, $ids, '1', 'what waits for a lock is written by a replacement');
	like((request($listener))[1], qr/^Last-Event-ID: 1\r$/m, 'which goes on behind it');
}

{
	my @frames = map { "\xFF\xD8" . pack('N*', map { $_ * 2654435761 % 2**32 } 1 .. $_) . "\xFF\xD9" } 1, 50_000, 3;
	my $listener = fresh(target => 'frames', format => 'mjpeg', source_column => 'camera');
	my $client = answer($listener, 'text/html', 'Please log in');

	shows($node, 's', 'state, last_error', qr/^failed\|.*not a multipart/, 'a page is no camera');
	$client = answer($listener, 'multipart/x-mixed-replace; boundary=b',
		join '', map { "--b\r\nContent-Length: ${\ length }\r\n\r\n$_\r\n" } @frames);
	becomes(
		$node,
		q{SELECT md5(image) FROM tornado.ts_join('s', '{image}', newest => 5) AS v(image bytea)},
		join("\n", map { md5_hex($_) } reverse @frames),
		'frames arrive whole and in order');
}

{
	my $listener = fresh(headers => { 'X-Key' => 'hunter2' }, username => 'user', password => 'hunter2');
	my $elsewhere = listener();
	my $file = PostgreSQL::Test::Utils::tempdir() . '/rows.json';
	my ($client, $head) = request($listener);

	like($head, qr/Basic dXNlcjpodW50ZXIy\r.*X-Key: hunter2\r/s, 'credentials are sent');
	print {$client} "HTTP/1.1 401 Unauthorized\r\nContent-Length: 10\r\n\r\n{\"id\": 9}\n";
	shows($node, 's', 'state, last_error', 'failed|the server answered with status 401', 'a refusal is shown');

	append_to_file($file, qq({"id": 8}\n));
	($client) = request($listener);
	print {$client} "HTTP/1.1 302 Found\r\nLocation: file://$file\r\nContent-Length: 0\r\n\r\n";
	shows($node, 's', 'last_error', qr/other than http or https/, 'a redirect to a file is not followed');

	gzip(\qq({"id": 1}\n{"id": 2}), \my $zipped);
	($client) = request($listener);
	print {$client} "HTTP/1.1 302 Found\r\nLocation: ${\ url_of($elsewhere) }\r\nContent-Length: 0\r\n\r\n";
	($client, $head) = request($elsewhere);
	unlike($head, qr/Authorization/, 'the password does not follow a redirect');
	print {$client} "HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: ${\ length $zipped }\r\n\r\n$zipped";
	becomes($node, $ids, '1 2', 'one to http is, and a compressed response is read to its end');
}

{
	my $listener = fresh(username => 'user', password => 'hunter2', auth => 'digest');
	my ($client) = request($listener);

	print {$client} qq(HTTP/1.1 401 No\r\nWWW-Authenticate: Digest realm="r", nonce="n"\r\n),
	  "Connection: close\r\nContent-Length: 2\r\n\r\nno";
	close $client;
	($client, my $head) = request($listener);
	my $response = md5_hex(md5_hex('user:r:hunter2') . ':n:' . md5_hex('GET:/'));
	like($head, qr/response="$response"/, 'a digest challenge is met');
}

{
	my $listener = fresh(connect_timeout => '300 ms');

	shows($node, 's', 'last_error', qr/connect_timeout/, 'a server that never answers');
	$listener = fresh(idle_timeout => '200 ms');
	my $client = answer($listener, $ndjson);
	shows($node, 's', 'last_error', qr/idle_timeout/, 'one that falls silent');
	ok(is_closed($client), 'is left');
}

{
	my $port = PostgreSQL::Test::Cluster::get_free_port();
	my $folder = PostgreSQL::Test::Utils::tempdir();

	append_to_file("$folder/rows", qq({"id": 1}\n));
	my $server = IPC::Run::start(
		[ qw(openssl s_server -quiet -WWW -accept), "127.0.0.1:$port", -cert => $certificate, -key => $key ],
		'<', \undef, '&>', '/dev/null', init => sub { chdir $folder or die });
	fresh(url => "https://localhost:$port/rows");
	shows($node, 's', 'rows, last_error', qr/^0\|.*certificate/, 'https checks the certificate');
	fresh(url => "https://localhost:$port/rows", certificate => slurp_file($certificate));
	becomes($node, $ids, '1', 'against the one that is given');
	append_to_file("$ENV{SSL_CERT_DIR}/system.pem", slurp_file($certificate));
	system_or_bail('openssl', 'rehash', $ENV{SSL_CERT_DIR});
	fresh(url => "https://localhost:$port/rows");
	becomes($node, $ids, '1', q{or against the system's});
	fresh(url => "https://localhost:$port/rows", certificate => slurp_file((certificate())[0]));
	shows($node, 's', 'rows, last_error', qr/^0\|.*certificate/, 'which one that is given replaces');
	$server->kill_kill;
}

{
	my $hanging = fresh();
	my $listener = listener();

	sql("SELECT tornado.create_source('c' || n, 'http', 'posts', jsonb_build_object('url', '${\ url_of($listener) }' || n)),
		tornado.activate('c' || n) FROM generate_series(1, 100) n");
	my @clients = map { answer($listener, $ndjson, qq({"id": $_}\n)) } 1 .. 100;
	becomes($node, 'SELECT count(*) FROM posts', '100', 'a hundred sources deliver while one hangs');
	is(sql(workers()), 1, 'in one worker');

	sql("SELECT tornado.create_source('d' || n, 'http', 'posts', jsonb_build_object('url', '${\ url_of($listener) }' || n)),
		tornado.activate('d' || n) FROM generate_series(1, 50) n; SELECT tornado.drop_source('s')");
	my @more;
	my $refused = q{SELECT count(*) > 0 FROM tornado.sources WHERE last_error LIKE 'too many sources%'};
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;
	while (sql($refused) ne 't' && time < $deadline)
	{
		push @more, answer($listener, $ndjson) while IO::Select->new($listener)->can_read(0.05);
	}
	is(sql($refused), 't', 'beyond the limit on files some fail');
	print { $clients[0] } qq({"id": 101}\n);
	becomes($node, 'SELECT count(*) FROM posts', '101', 'and the others go on');
	sql('SELECT tornado.deactivate(name) FROM tornado.sources');
	is(scalar(grep { is_closed($_) } @clients), 100, 'all are closed');
	becomes($node, workers(), '0', 'and the worker leaves');
}

{
	my $listener = fresh();
	my $client = answer($listener, $ndjson);

	shows($node, 's', 'state', 'connected', 'a quiet source');
	sql('SET client_min_messages = warning; DROP EXTENSION tornado CASCADE');
	ok(is_closed($client), 'is closed when the extension is dropped');
}

unlike(slurp_file($node->logfile), qr/hunter2/, 'no secret is in the log');
stop_node($node);
done_testing();
