# The stored last rows of a stream, through crashes, absent workers and dumps.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use TornadoTest qw(start_node crash_and_restart stop_node feed summed selected);

my $node = start_node('latest', autovacuum => 'off', 'tornado.evaluators' => 2);
my $query = 'SELECT id, n FROM cars_latest';

sub write_some
{
	my ($seed) = @_;
	$node->safe_psql('postgres', "SELECT setseed($seed); SELECT write_at_random('cars', 100) FROM generate_series(1, 12)");
	return;
}

sub reads
{
	my ($server, $source, $name) = @_;
	return is($server->safe_psql('postgres', "SELECT read_from('TABLE cars_latest'), ARRAY(SELECT differences('cars'))"),
		"$source|{}", $name);
}

sub restart_with
{
	my ($setting) = @_;
	$node->append_conf('postgresql.conf', $setting);
	$node->restart;
	return;
}

# A process reports what it has read when it ends.
sub rows_read
{
	$node->restart;
	return $node->safe_psql('postgres', "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relname = 'cars'");
}

$node->safe_psql('postgres', slurp_file('test/lib/latest.psql'));
$node->safe_psql(
	'postgres', q{CREATE TABLE cars (n serial PRIMARY KEY, id int, geom geometry, t timestamptz);
	INSERT INTO cars (id, geom, t) SELECT n % 100, ST_Point(n % 77, 0, 4326), timestamptz '2019-01-01' + n * interval '1 s'
	FROM generate_series(1, 20000) n;
	ANALYZE cars;
	SELECT tornado.create_stream('cars', object_column => 'id', valid => 'geom IS NOT NULL', previous => '{t}')});


$node->safe_psql(
	'postgres', "CALL await_store('cars'); SELECT tornado.register_query('last', '$query'); SELECT tornado.sync()");
my $before = rows_read();
$node->safe_psql('postgres', "SELECT tornado.sync(); $query");
cmp_ok(rows_read() - $before, '<', 100, 'neither a start of the engine nor a read goes through the history');

$before = rows_read();
$node->safe_psql(
	'postgres', q{SELECT tornado.sync(); DELETE FROM cars WHERE n > 19998 AND n < 20001; SELECT tornado.sync()});
cmp_ok(rows_read() - $before, '<', 100, "nor does deleting an object's last row");

# The floor of the inbox must wait for a transaction that commits long after it has begun.
$node->safe_psql('postgres', "BEGIN; INSERT INTO cars (id, geom) VALUES (777, ST_Point(0, 0, 4326)); PREPARE TRANSACTION 'slow'");
$node->safe_psql(
	'postgres', q{SET synchronous_commit = off;
	SELECT 'INSERT INTO cars (id) VALUES (2)' FROM generate_series(1, 300) \gexec
	SELECT tornado.sync()});
is($node->safe_psql('postgres', 'SELECT count(*) FROM tornado.inbox_floor'), 1, 'the inbox gets a floor');
write_some(0.1);
crash_and_restart($node);
reads($node, 'last rows', 'after a crash');

restart_with('max_worker_processes = 0');
write_some(0.2);
$node->safe_psql('postgres', "COMMIT PREPARED 'slow'");
reads($node, 'last rows', 'without workers');
restart_with('max_worker_processes = 32');
is_deeply([ summed(feed($node, 'last')) ], [ selected($node, $query) ], 'a query starts from the store, behind that backlog');
reads($node, 'last rows', 'once they are back');

$node->safe_psql('postgres', "SELECT tornado.unregister_query('last'); SELECT tornado.sync()");
restart_with("shared_preload_libraries = ''");
write_some(0.3);
reads($node, 'history', 'writes that nobody captures void the store');
restart_with('shared_preload_libraries = tornado');
$node->safe_psql('postgres', "CALL await_store('cars')");
reads($node, 'last rows', 'and it is made anew');

my $file = $node->basedir . '/dump.sql';
my $copy = start_node('copy', extension => 0);
my $stream = 'SELECT valid, previous, bad_coordinates FROM tornado.streams';

$node->safe_psql('postgres', 'INSERT INTO cars (id, geom) VALUES (1, ST_Point(0, 99, 4326)); SELECT tornado.sync(); DELETE FROM cars WHERE ST_YMax(geom) = 99');
$node->command_ok([ 'pg_dump', '-f', $file, 'postgres' ], 'dumped');
$copy->command_ok([ qw(psql -Xq -v ON_ERROR_STOP=1 -f), $file, 'postgres' ], 'restored');
is($copy->safe_psql('postgres', $stream), '(geom IS NOT NULL)|{t}|1', 'the stream comes through a dump');
$copy->safe_psql('postgres', "CALL await_store('cars'); INSERT INTO cars (id) VALUES (2)");
reads($copy, 'last rows', 'and gets a store');

$copy->safe_psql('postgres', "SELECT tornado.drop_stream('cars'); SELECT tornado.sync()");
is( $copy->safe_psql(
		'postgres', 'SELECT count(*) FROM (SELECT FROM tornado.latest_page UNION ALL SELECT FROM tornado.stream_status) kept'),
	0,
	'which goes with it');

stop_node($_) for $node, $copy;
done_testing();
