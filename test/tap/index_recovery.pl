# The index after crashes, and on a standby.
use strict;
use warnings FATAL => 'all';

use IndexTest qw(create_posts pgbench_command);
use IPC::Run ();
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use TornadoTest qw(start_node crash_and_restart stop_node);

my $primary = start_node(
	'primary',
	wal_level => 'replica',
	max_wal_senders => 4,
	wal_keep_size => '1GB',
	max_prepared_transactions => 2,
	autovacuum => 'off');
my %writing = (one => 20, few => 20, many => 20, long => 1, undone => 2, move => 2, expire => 3, vacuum => 3);

sub is_sound
{
	my ($node, $name) = @_;

	return is($node->safe_psql('postgres', "SELECT tornado.verify_index('kd'); SELECT compare()"),
		"\n5", $name);
}

sub start_writing
{
	my ($transactions) = @_;

	return IPC::Run::start(pgbench_command($primary, 3, $transactions, %writing), '>&', \my $output);
}

create_posts($primary);
$primary->safe_psql(
	'postgres', "SELECT add_posts(1000);
	CREATE UNLOGGED TABLE fleeting (LIKE posts INCLUDING INDEXES);
	INSERT INTO fleeting SELECT * FROM posts");

# A crash finds flushes, merges and VACUUM wherever they happen to be.
for my $crash (1 .. 3)
{
	my $goal = $primary->safe_psql('postgres', 'CHECKPOINT; SELECT last_value + 5000 FROM posts_id_seq');
	my $writers = start_writing(1_000_000);

	$primary->poll_query_until('postgres', "SELECT last_value > $goal FROM posts_id_seq")
	  or die 'the writers made no progress';
	crash_and_restart($primary);
	$writers->finish;
	is_sound($primary, "sound after crash $crash");
}

is( $primary->safe_psql(
		'postgres', "SET enable_seqscan = off;
		INSERT INTO fleeting SELECT * FROM posts LIMIT 7;
		SELECT count(*), tornado.verify_index('fleeting_geom_body_t_id_idx')
		FROM fleeting WHERE tornado.contains(body, 'all')"),
	'7|',
	'an unlogged index starts anew');

$primary->safe_psql('postgres', "BEGIN; SELECT add_posts(200), add_posts(5); PREPARE TRANSACTION 'p'");
crash_and_restart($primary);
$primary->safe_psql('postgres', "VACUUM posts; COMMIT PREPARED 'p'");
is_sound($primary, 'the rows of a prepared transaction outlast a crash');

my $size = "SELECT pg_relation_size('kd')";
my $before = $primary->safe_psql('postgres', "DELETE FROM posts; VACUUM posts; $size");

crash_and_restart($primary);
is($primary->safe_psql('postgres', "VACUUM posts; SELECT FROM add_posts(1500); $size"),
	$before, 'pages that were free at a crash are used again');

# From here on, replay compares each page that it has changed with the primary's.
$primary->safe_psql('postgres',
	"ALTER SYSTEM SET wal_consistency_checking = 'generic'; SELECT pg_reload_conf()");
$primary->backup('backup');
my $standby = PostgreSQL::Test::Cluster->new('standby');

$standby->init_from_backup($primary, 'backup', has_streaming => 1);
$standby->append_conf('postgresql.conf', "hot_standby_feedback = on\nmax_standby_streaming_delay = -1");
$standby->start;

# Replay does not wait for a scan, which must notice that its pages have been reused.
my $reader = $standby->background_psql('postgres');

$reader->query_safe(
	"SET enable_seqscan = off; SET enable_bitmapscan = off; SET log_min_messages = debug1; BEGIN;
	DECLARE slow CURSOR FOR SELECT id FROM posts WHERE tornado.contains(body, 'all')");
my @ids = split /\n/, $reader->query_safe('FETCH 700 FROM slow');

$primary->safe_psql('postgres', 'SELECT add_posts(1500); ANALYZE posts; SELECT add_posts(1500)');
$primary->wait_for_catchup($standby);
push @ids, split /\n/, $reader->query_safe('FETCH ALL FROM slow');
$reader->quit;
is( join(',', sort { $a <=> $b } @ids),
	$primary->safe_psql(
		'postgres', "SELECT string_agg(id::text, ',' ORDER BY id) FROM (SELECT id FROM posts ORDER BY id LIMIT 1500) x"),
	'a scan on the standby returns each row once');
like(slurp_file($standby->logfile), qr/a merge has overtaken a reader/, 'although it was overtaken');

my $writers = start_writing(60);

command_ok(pgbench_command($standby, 2, 8, compare => 4, verify => 1),
	'scans on the standby agree with the table during replay');
ok($writers->finish, 'the writers met no error');
$primary->wait_for_catchup($standby);
is_sound($standby, 'the standby is sound');

stop_node($primary);
$standby->promote;
$standby->safe_psql('postgres', 'SELECT add_posts(1000); DELETE FROM posts WHERE id % 2 = 0; VACUUM posts');
is_sound($standby, 'and stays so when it takes over');
stop_node($standby);
done_testing();
