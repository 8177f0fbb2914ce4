# Maintenance of Tornado's own tables hangs nothing, and an old snapshot does not make rounds read more.
use strict;
use warnings FATAL => 'all';

use IPC::Run qw(start);
use Test::More;
use TornadoTest qw(start_node stop_node feed summed selected rows);

my $node = start_node('kept', 'tornado.evaluators' => 2, autovacuum => 'off', synchronous_commit => 'off');
my $pairs = 'SELECT a.id FROM posts a JOIN posts b ON a.id = b.id + 1 WHERE passes(a.id)';

$node->safe_psql(
	'postgres', qq{
	CREATE TABLE posts (id int PRIMARY KEY, t timestamptz DEFAULT now());
	CREATE FUNCTION passes(id int) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS
		'BEGIN IF id < 0 THEN PERFORM pg_advisory_xact_lock_shared(1); END IF; RETURN true; END';
	SELECT tornado.create_stream('posts', clock => 'event');
	SELECT tornado.register_query('pairs', '$pairs', emit => 'changes');
	SELECT tornado.sync()});

# The round holds its locks, and its evaluator is kept waiting, while each command runs.
my $written = 0;
for my $command ('VACUUM FULL tornado.inbox', 'CLUSTER tornado.inbox USING inbox_pkey', 'REINDEX TABLE tornado.inbox')
{
	$written -= 2;
	$node->safe_psql(
		'postgres', "BEGIN; SELECT pg_advisory_xact_lock(1); PREPARE TRANSACTION 'gate';
		INSERT INTO posts VALUES ($written), ($written + 1)");
	$node->poll_query_until('postgres', q{SELECT count(*) > 0 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted});
	is($node->psql('postgres', "SET statement_timeout = '1 min'; $command"), 0, "$command does not wait for a query");
	$node->safe_psql('postgres', "COMMIT PREPARED 'gate'; SELECT tornado.sync()");
}

my $writer = start [ 'psql', '-Xq', '-v', 'ON_ERROR_STOP=1', $node->connstr('postgres'), '-c', q{
	DO $$BEGIN FOR i IN 1..1000000 LOOP
		INSERT INTO posts VALUES (i); COMMIT;
		PERFORM pg_sleep(0.001);
		EXIT WHEN to_regclass('enough') IS NOT NULL;
	END LOOP; END$$} ];
for my $command ('VACUUM FULL', 'REINDEX TABLE')
{
	my @tables = ((map { "tornado.$_" } qw(inbox clock_log)) x 5,
		rows($node, q{SELECT oid::regclass FROM pg_class WHERE relnamespace = 'tornado'::regnamespace AND relkind = 'r'}));

	is($node->psql('postgres', join ';', "SET statement_timeout = '1 min'", map { "$command $_" } @tables),
		0, "$command of each table succeeds under writes");
}
$node->safe_psql('postgres', 'CREATE TABLE enough ()');
ok($writer->finish, 'the writer has gone on');
is_deeply([ summed(feed($node, 'pairs')) ], [ selected($node, $pairs) ], 'no result is lost');

# The entries that each index has given the coordinator, which reports them as it exits.
sub entries_read
{
	$node->safe_psql('postgres',
		q{SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE backend_type = 'tornado coordinator'});
	return map { split /\|/ } rows($node, 'SELECT indexrelname, idx_tup_read FROM pg_stat_all_indexes');
}

my $rounds = 1000;
$node->safe_psql(
	'postgres', q{
	SELECT tornado.unregister_query('pairs'), tornado.drop_stream('posts');
	CREATE TABLE readings (t timestamptz);
	CREATE INDEX ON readings (t);
	ALTER DATABASE postgres SET enable_seqscan = off;
	SELECT tornado.create_stream('readings', retention => '1 s', clock => 'event', create_index => false);
	SELECT tornado.sync();
	BEGIN; SELECT pg_current_xact_id(); PREPARE TRANSACTION 'old'});
my %before = entries_read();
$node->safe_psql('postgres',
	join '', map { "INSERT INTO readings VALUES (to_timestamp($_)); SELECT tornado.sync();" } 1 .. $rounds);
is($node->safe_psql('postgres', 'SELECT count(*) FROM readings'), 2, 'retention has kept up');
my %after = entries_read();
cmp_ok($after{$_} - $before{$_}, '<', 20 * $rounds, "under an old snapshot a round reads few entries of $_")
  for qw(inbox_pkey readings_t_idx);
cmp_ok($after{clock_log_pkey} - $before{clock_log_pkey}, '<', $rounds / 10, 'and finds the clock without the index');

stop_node($node);
done_testing();
