# The index under writers, scans, merges, VACUUM and rebuilds at once, in a server without preloading.
use strict;
use warnings FATAL => 'all';

use IndexTest qw(create_posts pgbench_command);
use PostgreSQL::Test::Utils;
use Test::More;
use TornadoTest qw(start_node stop_node);

my $node = start_node('main', shared_preload_libraries => '', autovacuum_naptime => '1s');
my %writing = (one => 40, few => 20, many => 20, long => 1, undone => 3, move => 3, expire => 4);

sub sql
{
	my ($sql) = @_;

	return $node->safe_psql('postgres', $sql);
}

create_posts($node);
command_ok(
	pgbench_command(
		$node, 6, 150, %writing,
		compare => 6, verify => 2, vacuum => 6, analyze => 1),
	'scans agree with the table beside writers and VACUUM');
command_ok(
	pgbench_command($node, 6, 60, %writing, compare => 3, vacuum => 2, reindex => 3),
	'and beside concurrent rebuilds');
is(sql("SELECT tornado.verify_index('kd'); SELECT compare()"), "\n5", 'the index is sound');

like(
	sql("EXPLAIN SELECT id FROM posts WHERE ST_DWithin(geom::geography, 'POINT(1 1)', 500)"),
	qr/Index Cond: \(geom OPERATOR/,
	"a session's first query reaches the index");

# An index expression that waits holds the build still, at the table's last row.
sql(<<'END');
CREATE TABLE long AS SELECT n, 'w' || n AS body FROM generate_series(1, 30000) n;
CREATE FUNCTION held(n int, body text) RETURNS text IMMUTABLE LANGUAGE plpgsql AS
    'BEGIN IF n = 30000 THEN PERFORM pg_advisory_xact_lock(2); END IF; RETURN body; END';
END
my $holder = $node->background_psql('postgres');
my $builder = $node->background_psql('postgres');

$holder->query_safe('SELECT pg_advisory_lock(2)');
$builder->query_until(
	qr/begun/, "SET maintenance_work_mem = '1MB';\n\\echo begun\n"
	  . "CREATE INDEX long_index ON long USING tornado (held(n, body));\n");
$node->poll_query_until('postgres',
	"SELECT count(*) = 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted")
  or die 'the build did not wait';
is( sql('SELECT phase, blocks_done > 0, tuples_done > 0 FROM pg_stat_progress_create_index'),
	'building index: scanning table and writing segments|t|t',
	'a build shows its progress, and writes as memory fills');
$holder->quit;
is($builder->query_safe('SELECT sum(rows) FROM tornado.index_segments(\'long_index\')'),
	30000, 'and ends with every row');
$builder->quit;

stop_node($node);
done_testing();
