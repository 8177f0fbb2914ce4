# A query that will not stop, eats memory or crashes fails once, and the others miss nothing.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use TornadoTest qw(start_node configure feed literal rows);

my $node = start_node('runaway', 'tornado.evaluators' => 1, restart_after_crash => 'on');

# peek() takes its argument for the address of a text.
$node->safe_psql(
	'postgres', q{
	CREATE TABLE posts (id bigint);
	CREATE TABLE numbers AS SELECT generate_series(1, 1000) AS n;
	SELECT tornado.create_stream('posts');
	SELECT tornado.register_query('bystander', 'SELECT id FROM posts');
	CREATE FUNCTION peek(bigint) RETURNS int IMMUTABLE LANGUAGE internal AS 'textlen';
	CREATE FUNCTION catch_once(bigint) RETURNS boolean IMMUTABLE LANGUAGE plpgsql
		AS 'BEGIN LOOP END LOOP; EXCEPTION WHEN query_canceled THEN RETURN true; END';
	CREATE FUNCTION catch_always(bigint) RETURNS boolean IMMUTABLE LANGUAGE plpgsql
		AS 'BEGIN LOOP BEGIN PERFORM pg_sleep(100); EXCEPTION WHEN query_canceled THEN END; END LOOP; END';
	CREATE FUNCTION eat(bites bigint) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS $$
		BEGIN RETURN CASE WHEN bites > 0 THEN chew(bites - 1, repeat('x', 2000000 + bites::int)) ELSE true END; END $$;
	CREATE FUNCTION chew(bites bigint, food text) RETURNS boolean IMMUTABLE LANGUAGE plpgsql
		AS 'BEGIN PERFORM pg_sleep(0.002); RETURN eat(bites); END'});

my $written = 0;

# Register some queries, and write a row.
sub provoke
{
	my (%queries) = @_;

	$written++;
	$node->psql('postgres',
		    join('', map { "SELECT tornado.register_query('$_', ${\ literal($queries{$_}) });" } sort keys %queries)
		  . "INSERT INTO posts VALUES ($written)");
	return;
}

sub has_failed
{
	my ($name, $message, $label) = @_;

	return is_deeply([ feed($node, $name) ], [qq(end {"reason": "failed", "message": "$message"})], $label);
}

sub crashes
{
	return scalar(() = slurp_file($node->logfile) =~ /was terminated by signal/g);
}

sub await_crash
{
	my ($offset) = @_;

	$node->wait_for_log(qr/terminated by signal.*ready to accept connections/s, $offset);
	return;
}

configure($node, 'tornado.query_timeout' => '100ms');
provoke(once => 'SELECT id FROM posts WHERE catch_once(id)');
has_failed('once', 'query ran past tornado.query_timeout', 'catching the cancel does not save a query');
provoke(always => 'SELECT id FROM posts WHERE catch_always(id)');
has_failed('always', 'query ran past tornado.query_timeout', 'nor does catching it again and again');

configure($node, 'tornado.query_timeout' => '50ms');
provoke(product => 'SELECT id FROM posts, numbers a, numbers b, numbers c WHERE id + a.n + b.n + c.n < 0');
has_failed('product', 'one change took 60 times tornado.query_timeout', 'a join that keeps busy is ended too');

configure($node, 'tornado.query_timeout' => undef, 'tornado.max_results_per_change' => 1000);
provoke(all => 'SELECT n FROM posts, numbers', more => 'SELECT a.n FROM posts, numbers a, numbers b WHERE b.n < 3');
has_failed('more', 'one change had more than tornado.max_results_per_change results', 'so is one with too many results');
is(scalar(feed($node, 'all')), 1000, 'one at the limit has them all');
$node->safe_psql('postgres', q{SELECT tornado.unregister_query('all')});

SKIP:
{
	skip 'only Linux tells the memory of a process', 3 unless -r '/proc/self/statm';
	skip 'a sanitizer keeps what is freed', 3 if $ENV{ASAN_OPTIONS};
	configure($node, 'tornado.worker_memory' => '100MB');
	provoke(glutton => 'SELECT id FROM posts WHERE eat(id * 0 + 600)', modest => 'SELECT id FROM posts WHERE eat(id * 0 + 3)');
	has_failed('glutton', 'query needed more than tornado.worker_memory', 'a function that eats memory fails');
	is_deeply([ feed($node, 'modest') ], [qq(add {"id": $written})], 'and another that calls it does not');
	is($node->safe_psql('postgres', 'SELECT max(memory_bytes) < 50e6 FROM tornado.evaluators'), 't', 'the memory is free');
}

# No one round takes much.
configure($node, 'tornado.worker_memory' => '16MB');
$node->safe_psql(
	'postgres', q{
	CREATE TABLE hoard (id bigint, filler text);
	SELECT tornado.register_query('hoarder', 'SELECT filler FROM posts JOIN hoard USING (id)');}
	  . q{INSERT INTO hoard SELECT -random() * 1e9, repeat('x', 1000) FROM generate_series(1, 2000);
	SELECT tornado.sync();} x 12);
has_failed('hoarder', 'query needed more than tornado.worker_memory', 'the query that holds most gives way');
configure($node, 'tornado.worker_memory' => undef);
is(crashes(), 0, 'nothing has crashed so far');

my $crashed = 'a function that it called crashed the server';
my $crashing = 'SELECT id FROM posts WHERE CASE WHEN id < 100 THEN peek(id) > 0 ELSE true END';
my $offset = -s $node->logfile;
provoke(crashing => $crashing);
await_crash($offset);
has_failed('crashing', $crashed, 'a query that has crashed the server is not run again');

$written = 100;
$node->safe_psql(
	'postgres', qq{
	SELECT tornado.register_query('crashing', '$crashing', replace => true);
	INSERT INTO posts VALUES (100)});
is((feed($node, 'crashing'))[-1], 'add {"id": 100}', 'until it is replaced');

$offset = -s $node->logfile;
$node->psql(
	'postgres', q{
	CREATE TABLE brief (id bigint, t timestamptz);
	CREATE FUNCTION peek() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM peek(OLD.id); RETURN OLD; END';
	CREATE TRIGGER peek BEFORE DELETE ON brief FOR EACH ROW EXECUTE FUNCTION peek();
	SELECT tornado.create_stream('brief', retention => '1 hour');
	INSERT INTO brief VALUES (1, '2020-01-01')});
await_crash($offset);
$node->wait_for_log(qr/retention of stream "brief": $crashed/, $offset);
is_deeply([ rows($node, 'SELECT tornado.sync(); SELECT id FROM brief') ], [1], 'nor is a retention');
$node->safe_psql('postgres',
	q{DROP TRIGGER peek ON brief; SELECT tornado.create_stream('brief', retention => '1 hour', replace => true)});
ok($node->poll_query_until('postgres', 'SELECT count(*) = 0 FROM brief'), 'until its stream is replaced');

is(crashes(), 2, 'each has cost one crash');
is_deeply(
	[ feed($node, 'bystander') ],
	[ rows($node, q{SELECT 'add ' || to_jsonb(posts)::text FROM posts ORDER BY id}) ],
	'the bystander has every row, once');

$node->stop;
done_testing();
