# Consumers and table sinks through crashes, slow and locked tables, tornado.max_lag, failover and a dump.
use strict;
use warnings FATAL => 'all';

use IPC::Run;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use SinkTest qw(sink sink_shows);
use SourceTest qw(becomes);
use Test::More;
use TornadoTest qw(start_node stop_node configure crash_and_restart);

my $node = start_node('delivery', wal_level => 'replica', max_wal_senders => 4);
my $folder = PostgreSQL::Test::Utils::tempdir();
my $drain = q{INSERT INTO done (query, seq, id) SELECT query, seq, (data->>'id')::int FROM tornado.consume('work', NULL)};

sub sql
{
	my ($sql, $server) = @_;

	return ($server // $node)->safe_psql('postgres', $sql);
}

# A psql that stays in the transaction that these statements begin, until it is finished.
sub hold
{
	my ($statements) = @_;
	my ($input, $output) = ("BEGIN; $statements; SELECT 'held';\n", '');
	my $session = IPC::Run::start([ qw(psql -XAtq -d), $node->connstr('postgres') ],
		\$input, \$output, IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default));

	$session->pump until $output =~ /held/;
	return $session;
}

# Has each of the three ways had each post once, and the first two each query's in order?
sub check_all
{
	my ($server, $name) = @_;

	sql("SELECT tornado.sync(); $drain", $server);
	for my $table (qw(log done mirror))
	{
		is( sql("SELECT count(*) FROM ((SELECT id FROM posts EXCEPT ALL SELECT id FROM $table)
				UNION ALL (SELECT id FROM $table EXCEPT ALL SELECT id FROM posts)) wrong", $server),
			0,
			"$name: $table has each result once");
	}
	is( sql("SELECT count(*) FROM (SELECT seq < lag(seq) OVER (PARTITION BY query ORDER BY number) FROM $_) o (late)
			WHERE late", $server),
		0,
		"$name: $_ is in order") for qw(log done);
	return;
}

sql(q{CREATE TABLE posts (id serial); SELECT tornado.create_stream('posts');
	CREATE TABLE log (number serial, query text, seq bigint, id int); CREATE TABLE done (LIKE log INCLUDING ALL);
	SELECT tornado.register_query('part' || n, 'SELECT id FROM posts WHERE id % 20 = ' || n, channel => 'parts')
	FROM generate_series(0, 19) n;
	SELECT tornado.register_query('whole', 'SELECT id FROM posts', emit => 'changes');
	SELECT tornado.create_consumer('work', channel => 'parts'), tornado.materialize('whole', 'mirror'),
		tornado.create_sink('log', 'table', '{"relation": "log"}', channel => 'parts')});

# Writers, and a pool of workers of which some give up, while processes are ended and the server crashes.
append_to_file("$folder/write", "INSERT INTO posts SELECT FROM generate_series(1, 40)");
append_to_file(
	"$folder/work", join "\n", '\set size random(1, 60)',
	'BEGIN;', ($drain =~ s/NULL/:size/r) . ';',
	'\if :size % 5 = 0', 'ROLLBACK;', '\else', 'COMMIT;', '\endif', '');
for my $round (1 .. 3)
{
	my $goal = sql('SELECT count(*) + 4000 FROM done');
	my $load = IPC::Run::start(
		[ qw(pgbench -n -c 5 -T 600 -f), "$folder/write\@1", '-f', "$folder/work\@4", $node->connstr('postgres') ],
		'&>', \my $ignored);

	becomes($node, "SELECT count(*) > $goal - 2000 FROM done", 't', 'the workers get on');
	sql(q{SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE backend_type = 'tornado writer'});
	sql(qq{SELECT tornado.materialize('whole', 'mirror', replace => true);
		SELECT tornado.create_consumer('late $round', '{whole}', from_start => true)});
	becomes($node, "SELECT count(*) > $goal FROM done", 't', 'and on');
	crash_and_restart($node);
	$load->kill_kill;
}
check_all($node, 'after crashes');
is( sql("SELECT array_agg(seq) = ARRAY(SELECT seq FROM tornado.results('whole')) FROM tornado.consume('late $_', NULL);
		SELECT FROM tornado.drop_consumer('late $_')"),
	't',
	'a consumer that was created under load has the whole feed') for 1 .. 3;

# A table that is locked, or whose trigger hangs, holds up only its own sink.
sql(q{CREATE TABLE locked (id int); CREATE TABLE slow (id int);
	CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
		WHILE NOT pg_try_advisory_xact_lock(1) LOOP PERFORM pg_sleep(0.01); END LOOP; RETURN NEW; END $$;
	CREATE TRIGGER dawdle BEFORE INSERT ON slow FOR EACH ROW EXECUTE FUNCTION dawdle()});
sink($node, $_, 'table', relation => $_, queries => '{whole}') for qw(locked slow);
my $holder = hold('LOCK locked; SELECT pg_advisory_xact_lock(1)');
sql('INSERT INTO posts DEFAULT VALUES');
becomes($node, q{SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'tornado writer' AND wait_event = 'PgSleep'},
	'1', 'a trigger holds a writer up');
sql('INSERT INTO posts DEFAULT VALUES');
becomes($node, 'SELECT (SELECT max(id) FROM log) = max(id) FROM posts', 't', 'other sinks go on');
like(($node->psql('postgres', q{SELECT tornado.sync('500 ms')}))[2], qr/timed out/, 'sync() waits for those');
$holder->finish;
is(sql('SELECT FROM tornado.sync(); SELECT (SELECT count(*) FROM locked), (SELECT count(*) FROM slow)'),
	'2|2', 'which catch up');
sql('DROP TABLE locked, slow');

# Nor can one role hold up all writers.
sql(q{CREATE ROLE tenant; GRANT SELECT ON posts TO tenant; GRANT CREATE ON SCHEMA public TO tenant; SET ROLE tenant;
	SELECT tornado.register_query('own', 'SELECT id FROM posts WHERE id < 0', emit => 'changes')}
	  . join '', map { "; SELECT tornado.materialize('own', 'own$_');
		CREATE TRIGGER dawdle BEFORE INSERT ON own$_ FOR EACH ROW EXECUTE FUNCTION dawdle()" } 1 .. 8);
$holder = hold('SELECT pg_advisory_xact_lock(1)');
sql('INSERT INTO posts VALUES (-1)');
becomes($node, q{INSERT INTO posts DEFAULT VALUES; SELECT count(*) FILTER (WHERE wait_event = 'PgSleep'), count(*)
	FROM pg_stat_activity WHERE backend_type = 'tornado writer'}, '7|8', 'one writer stays free');
sql('INSERT INTO posts DEFAULT VALUES');
becomes($node, 'SELECT (SELECT max(id) FROM log) = max(id) FROM posts', 't', 'for the other roles');
$holder->finish;
sql('SET client_min_messages = warning; DROP OWNED BY tenant; DROP ROLE tenant; DELETE FROM posts WHERE id < 0');

# A dump into another cluster has the positions, also in the middle of a batch, and what a sink has yet to write.
$holder = hold('LOCK log IN SHARE MODE');
sql('INSERT INTO posts SELECT FROM generate_series(1, 500)');
becomes($node, 'SELECT (SELECT max(id) FROM mirror) = max(id) FROM posts', 't', 'results wait');
sql($drain =~ s/NULL/7/r);
$node->command_ok([ 'pg_dump', '-f', "$folder/dump.sql", 'postgres' ], 'the database is dumped');
$node->backup('base');
$holder->finish;

my $restored = start_node('restored', extension => 0);
$restored->command_ok([ qw(psql -Xq -v ON_ERROR_STOP=1 -o /dev/null -f), "$folder/dump.sql", 'postgres' ], 'and restored');
sink_shows($restored, 'log', 'pending', '0', 'its sinks start by themselves');
sql('INSERT INTO posts SELECT FROM generate_series(1, 50)', $restored);
check_all($restored, 'after a dump');
sql('DELETE FROM posts WHERE id % 2 = 0; SELECT tornado.sync()', $restored);
is(sql('SELECT count(*) FROM mirror WHERE id % 2 = 0', $restored), 0, 'removes still find their rows');
$restored->command_ok([ qw(pg_dump -Fc -f), "$folder/dump", 'postgres' ], 'it is dumped again');
$restored->command_ok([ qw(pg_restore --clean --exit-on-error -d postgres), "$folder/dump" ], 'and restored over itself');
is(sql('SELECT count(*) FROM tornado.sinks', $restored), 2, 'with its sinks');
$restored->safe_psql('template1', 'DROP DATABASE postgres');
stop_node($restored);

# So has a standby that is promoted.
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'base', standby => 1, has_streaming => 1);
$standby->start;
$node->wait_for_catchup($standby);
like(($standby->psql('postgres', $drain =~ s/.*?SELECT/SELECT/r))[2], qr/during recovery/, 'a standby cannot consume');
$standby->promote;
sql('INSERT INTO posts SELECT FROM generate_series(1, 50)', $standby);
check_all($standby, 'after a failover');
stop_node($standby);

# A consumer that nobody reads lapses, and then costs no space.  The others are not affected.
check_all($node, 'before max_lag');
configure($node, 'tornado.max_lag' => '2s');
sql('CREATE TABLE broken (id int GENERATED ALWAYS AS IDENTITY)');
sink($node, 'broken', 'table', relation => 'broken', queries => '{brief}');
sql(q{SELECT tornado.register_query('brief', 'SELECT id FROM posts', keep => '0'), tornado.create_consumer('idle', '{brief}');
	INSERT INTO posts DEFAULT VALUES});
my $stored = q{SELECT (SELECT count(*) FROM tornado.feed f JOIN tornado.query_catalog q ON q.id = f.query WHERE name = 'brief'),
	state, pending FROM tornado.consumers WHERE name = 'idle'};
becomes($node, $stored, '0|lapsed|0', 'it lapses');
sink_shows($node, 'broken', 'state, pending, last_error', qr/^lapsed\|0\|.*max_lag/, 'as does a sink that keeps failing');
like(
	($node->psql('postgres', q{SELECT tornado.consume('idle')}))[2],
	qr/results that waited for consumer "idle" are gone.*HINT: .*replace/s,
	'and gets an error, not a gap');
sql('INSERT INTO posts DEFAULT VALUES');
check_all($node, 'after max_lag');
becomes($node, $stored, '0|lapsed|0', 'nothing more waits for it');
configure($node, 'tornado.max_lag' => undef);
is( sql(q{SELECT FROM tornado.create_consumer('idle', '{brief}', replace => true); INSERT INTO posts VALUES (0);
		SELECT data FROM tornado.consume('idle', wait => '1 hour')}),
	'{"id": 0}',
	'a replacement starts anew');
becomes($node, $stored, '0|running|0', 'and what it has taken is deleted');

sql('SET client_min_messages = warning; DROP EXTENSION tornado CASCADE');
becomes($node, q{SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'tornado writer'},
	'0', 'the writers leave with the extension');
stop_node($node);
done_testing();
