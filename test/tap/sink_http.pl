# The sink "http", against a receiver on the loopback address that this script plays.
use strict;
use warnings FATAL => 'all';

use IO::Select;
use JSON::PP;
use PostgreSQL::Test::Utils;
use SinkTest qw(sink sink_shows refuses_options);
use SourceTest qw(becomes listener url_of request);
use Test::More;
use Time::HiRes qw(time);
use TornadoTest qw(start_node stop_node crash_and_restart);

my $node = start_node('webhooks');
my $web = listener();

sub sql
{
	my ($sql) = @_;

	return $node->safe_psql('postgres', $sql);
}

sub write_posts
{
	my @ids = @_;

	return sql('INSERT INTO posts (id) VALUES ' . join(', ', map { "($_)" } @ids));
}

# The next request: its "client", its "line", its "body" as "json" too, the "ids" in that, and its headers.
sub receive
{
	my ($listener) = @_;
	my ($client, $text) = request($listener // $web);
	my ($head, $body) = split /\r\n\r\n/, $text, 2;
	my ($line, @headers) = split /\r\n/, $head;
	my %request = (client => $client, line => $line, map { /^(.*?): *(.*)/ ? (lc $1 => $2) : () } @headers);

	while (length $body < $request{'content-length'})
	{
		sysread($client, $body, 65536, length $body) or die 'the body was cut short';
	}
	my $json = decode_json($body);
	my $ids = join ' ', map { $_->{data}{id} // $_->{op} } ref $json eq 'ARRAY' ? @$json : $json;
	return { %request, body => $body, json => $json, ids => $ids };
}

sub respond
{
	my ($request, $status, @headers) = @_;

	print { $request->{client} } join("\r\n", "HTTP/1.1 $status X", 'Connection: close', 'Content-Length: 0', @headers),
	  "\r\n\r\n";
	close $request->{client};
	return $request;
}

# Answer the next requests with these statuses; returns their ids.
sub exchange
{
	my @statuses = @_;

	return join ', ', map { respond(receive(), $_)->{ids} } @statuses;
}

sql(q{CREATE TABLE posts (id int, body text); SELECT tornado.create_stream('posts');
	SELECT tornado.register_query('all', 'SELECT id, body FROM posts')});

refuses_options(
	$node, 'http', '{}', '{"url": "ftp://hunter2@127.0.0.1/"}',
	map { qq({"url": "${\ url_of($web) }", $_}) } (
		'"secret": "whsec_hunter2!"', '"secret": []', '"batch": 0', '"concurrency": 65', '"timeout": "2 days"',
		'"headers": {"A": "hunter2\r\nB: c"}', '"headers": {"Webhook-Id": "hunter2"}', '"ops": ["hunter2"]',
		'"format": "json"'));

# The body is the notification's, but never truncated.
sink($node, 'hook', 'http', url => url_of($web, '/path?key=hunter2'), headers => { Authorization => 'Bearer hunter2' });
sql(q{INSERT INTO posts VALUES (1, E'"\r\nü'), (2, repeat('x', 2000000))});
my $first = respond(receive(), 204);
my $seq = sql(q{SELECT min(seq) FROM tornado.results('all')});
is($first->{body}, qq({"query":"all","seq":$seq,"op":"add","data":{"id":1,"body":"\\"\\r\\nü"}}), 'the body');
is( "@$first{qw(line content-type authorization)}",
	'POST /path?key=hunter2 HTTP/1.1 application/json Bearer hunter2',
	'the request');
is(length respond(receive(), 200)->{json}{data}{body}, 2_000_000, 'a large result is whole');
sink_shows($node, 'hook', 'pending, state, delivered', '0|running|2', 'the view counts them');

# Retries keep the id and the order, heed Retry-After, and follow no redirect.
write_posts(3, 4);
my $refused = receive();
my $refused_at = time;
respond($refused, 429, 'Retry-After: 2');
sink_shows($node, 'hook', 'pending, state, last_error', qr/^2\|failed\|.*429/, 'the view shows the failure');
my $redirected = respond(receive(), 307, 'Location: ' . url_of($web, '/elsewhere'));
cmp_ok(time - $refused_at, '>=', 2, 'Retry-After is heeded');
my $accepted = respond(receive(), 200);
is($accepted->{line}, $first->{line}, 'the redirect is not followed');
is("$_->{ids} $_->{'webhook-id'}", "3 $refused->{'webhook-id'}", 'a retry has the same id') for $redirected, $accepted;
isnt($refused->{'webhook-id'}, $first->{'webhook-id'}, 'another result has another');
is(exchange(200), '4', 'and the next result waits its turn');
sink_shows($node, 'hook', 'pending, state', '0|running', 'the sink recovers');

# What the receiver can never take is set aside.
write_posts(5 .. 8);
is(exchange(400, 413, 422, 200), '5, 6, 7, 8', 'rejected results do not hold up the rest');
becomes($node, q{SELECT string_agg(data->>'id' || right(error, 4), ', ') FROM tornado.rejected},
	'5 400, 6 413, 7 422', 'they can be read');
sink_shows($node, 'hook', 'pending', '0', 'and are no longer pending');
sql(q{SELECT tornado.resend('hook')});
is(exchange(200, 200, 400), '5, 6, 7', 'and sent again');
sink_shows($node, 'hook', 'pending, delivered, errors, (SELECT count(*) FROM tornado.rejected)',
	'0|7|4|1', 'with the counts to match');

# 410 stops the sink until it is replaced, also through a crash.
write_posts(9);
my $gone = respond(receive(), 410);
sink_shows($node, 'hook', 'pending, state', '1|stopped', '410 stops the sink');
write_posts(10);
sql('SELECT tornado.sync()');
crash_and_restart($node);
write_posts(11);
sql('SELECT tornado.sync()');
sink_shows($node, 'hook', 'pending, state', '3|stopped', 'results go on waiting');
sink($node, 'hook', 'http', url => url_of($web));

# A crash between the request and its answer has it sent again.
my $unanswered = receive();
is($unanswered->{'webhook-id'}, $gone->{'webhook-id'}, 'a replacement goes on, with the same ids');
crash_and_restart($node);
is(respond(receive(), 200)->{'webhook-id'}, $gone->{'webhook-id'}, 'and so does a restart');
is(exchange(200, 200), '10, 11', 'in order');
sink_shows($node, 'hook', 'pending', '0', 'until nothing is left');

# A batch stays the same over retries, and is halved to find a result that is rejected.
sink($node, 'hook', 'http', url => url_of($web), batch => 4);
write_posts(21 .. 26);
my $batch = receive();
write_posts(27);
sql('SELECT tornado.sync()');
respond($batch, 500);
is(respond(receive(), 400)->{'webhook-id'}, $batch->{'webhook-id'}, 'a batch keeps its id');
is(exchange(200, 400, 400, 200, 200, 200), '21 22, 23 24, 23, 24, 25 26, 27', 'a rejected batch is halved');
sink_shows($node, 'hook', 'pending', '0', 'all of which is noted');

# A receiver that hangs holds up only its own sink, and only until the timeout.
my $hanging = listener();
sink($node, 'hook', 'http', url => url_of($web));
sink($node, 'hanging', 'http', url => url_of($hanging), timeout => '1 hour');
write_posts(31, 32);
my $ignored = receive($hanging);
is(exchange(200, 200), '31, 32', 'other sinks go on');
sink_shows($node, 'hook', 'pending', '0', 'to the end');
sql(q{SELECT tornado.drop_sink('hook')});
sink($node, 'hanging', 'http', url => url_of($hanging), timeout => '100 ms');
sink_shows($node, 'hanging', 'pending, state, last_error', '2|failed|no answer came within timeout', 'it times out');
sql(q{SELECT tornado.drop_sink('hanging'), tornado.unregister_query('all'); SELECT tornado.sync()});

# Several requests can be on their way, but never two of one query.
sql(q{SELECT tornado.register_query('q' || n, 'SELECT id FROM posts') FROM generate_series(1, 8) n});
sink($node, 'hook', 'http', url => url_of($web), concurrency => 4, ops => ['add']);
write_posts(41 .. 43);
my @open = (receive(), receive());
my (%got, $overlaps);
for (my $count = 0; $count < 24; $count++)
{
	push @open, receive() while !@open || IO::Select->new($web)->can_read(0);
	my $request = shift @open;

	$overlaps++ if grep { $_->{json}{query} eq $request->{json}{query} } @open;
	$got{ $request->{json}{query} } .= respond($request, 200)->{ids} . ' ';
}
is_deeply([ $overlaps, values %got ], [ undef, ('41 42 43 ') x 8 ], 'each query is in order');
sink_shows($node, 'hook', 'pending', '0', 'and all is done');
sql(q{SELECT tornado.drop_sink('hook'); SELECT tornado.unregister_query(name) FROM tornado.queries});

# A result that waits for a retry is not sent once the owner may no longer read it.
sql(qq{CREATE ROLE author; CREATE ROLE member IN ROLE author; GRANT SELECT ON posts TO author, member;
	GRANT EXECUTE ON FUNCTION tornado.create_sink TO member;
	SET ROLE author; SELECT tornado.register_query('theirs', 'SELECT id FROM posts WHERE id = 51');
	SET ROLE member; SELECT tornado.register_query('own', 'SELECT id FROM posts WHERE id = 52');
	SELECT tornado.create_sink('hook', 'http', '{"url": "${\ url_of($web) }"}')});
write_posts(51, 52);
my $secret = receive();
sql('REVOKE author FROM member');
is(respond($secret, 503)->{ids} . ', ' . exchange(200), '51, 52', 'a REVOKE counts at once');

sql(q{SELECT tornado.drop_sink('hook')});
becomes($node, q{SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'tornado sender'},
	'0', 'the sender leaves with the last sink');
unlike(slurp_file($node->logfile), qr/hunter2/, 'no option is in the log');
stop_node($node);
done_testing();
