# Random writes to a deduplicated stream, against a model of the clustering in plain SQL: on several
# evaluators, with backlogs, crashes and a dump.  TORNADO_SEED and TORNADO_ROUNDS are as for differential.pl.
use strict;
use warnings FATAL => 'all';

use FindBin;
use PostgreSQL::Test::Utils;
use Test::More;
use TornadoTest qw(start_node configure crash_and_restart stop_node literal rows feed summed selected);

my $rounds = $ENV{TORNADO_ROUNDS} // 6;
srand($ENV{TORNADO_SEED} // 1);

my $node = start_node('fusion', 'tornado.evaluators' => 3);
my $model = slurp_file("$FindBin::RealBin/../lib/clusters.sql");
my @words = qw(fire flood main street bakery bridge closed smoke river Straße überflutet 火事 a now);
my $last_id = 0;

sub pick
{
	my @choices = @_;

	return $choices[ rand @choices ];
}

# A few spots, some on the edges of the first partitions, with rows scattered just about the distance.
sub place
{
	my ($x, $y) = @{ pick([ 0, 0 ], [ 0, 0 ], [ 180, 40 ], [ -90, 0 ], [ 10, 89.999 ]) };

	($x, $y) = ($x + (rand() - 0.5) * 0.004, $y + (rand() - 0.5) * 0.0018);
	$x -= 360 if $x > 180;
	return rand() < 0.03 ? 'NULL' : rand() < 0.1 ? "ST_Expand(ST_Point($x, $y, 4326), 0.00005)" : "ST_Point($x, $y, 4326)";
}

sub moment { return rand() < 0.03 ? 'NULL' : "timestamptz '2000-01-01' + interval '" . (int(rand 30) - 15) . " min'" }

sub body
{
	my $first = int rand 4;

	return rand() < 0.03 ? 'NULL' : literal(join ' ', @words[ 3 * $first .. 3 * $first + 2 ], map { pick(@words) } 1 .. rand 4);
}

sub insertion { return "INSERT INTO posts (id, geom, t, body) VALUES (${\ ++$last_id }, ${\ place() }, ${\ moment() }, ${\ body() })" }

# Each statement writes one row, or several in an order that both triggers see alike.
sub statement
{
	my ($chance, $id) = (rand, 1 + int rand $last_id);

	return "DELETE FROM posts WHERE id = $id" if $chance < 0.15;
	return "DELETE FROM posts WHERE id % 17 = $id % 17" if $chance < 0.16;
	return "UPDATE posts SET id = ${\ ++$last_id } WHERE id = $id" if $chance < 0.21;
	return "UPDATE posts SET ${\ pick('body = ' . body(), 't = ' . moment(), 'geom = ' . place()) } WHERE id = $id"
	  if $chance < 0.3;
	return "UPDATE interests SET word = '${\ pick(@words) }' WHERE id = $id % 4" if $chance < 0.34;
	return insertion();
}

sub transactions
{
	return join '', map {
		join '', 'BEGIN;', (map { statement() . ";\n" } 0 .. rand 25), rand() < 0.1 ? 'ROLLBACK;' : 'COMMIT;'
	} 1 .. 8;
}

my %queries = (
	all => 'SELECT id, duplicates FROM posts_fused',
	placed => q{SELECT id FROM posts_fused WHERE ST_Intersects(geom, ST_MakeEnvelope(-100, -1, 0, 1, 4326))},
	joined => 'SELECT p.id, i.id AS interest FROM posts_fused p JOIN interests i ON tornado.contains(body, word)',
	pairs => 'SELECT a.id, b.id AS other FROM posts_fused a JOIN posts_fused b ON a.t = b.t AND a.duplicates > b.duplicates',
	with_stream => 'SELECT f.id, p.id AS other FROM posts_fused f JOIN posts p ON p.t = f.t AND p.body = f.body',
	nearest => 'SELECT id FROM posts_fused WHERE geom IS NOT NULL ORDER BY geom <-> ST_Point(0.1, 0.3, 4326) LIMIT 4',
	recent => q{SELECT id FROM posts_fused WHERE t > tornado.clock('posts') - interval '10 min'},
	counted => 'SELECT duplicates, count(*) FROM posts_fused GROUP BY 1');

sub register
{
	my ($name) = @_;

	return "SELECT tornado.register_query('$name', ${\ literal($queries{$name}) }, emit => 'changes');";
}

# Fusion fills the indexes of the copy by itself.  Each of these conditions suits one of them.
sub count_copy
{
	my ($settings) = @_;
	my @conditions = (
		q{tornado.contains(body, 'fire')},
		'fusion1_time IS NOT NULL',
		map { "fusion1_cluster > 0 AND $_ >= 0" } qw(fusion1_arrival fusion1_rank duplicates));

	return $node->safe_psql('postgres', join ';', $settings,
		map { "SELECT count(*), sum(id) FROM tornado.posts_clusters WHERE $_" } @conditions);
}

sub check
{
	my ($when) = @_;

	$node->safe_psql('postgres', 'SELECT tornado.sync()');
	is_deeply(
		[ selected($node, 'SELECT id, body, duplicates FROM posts_fused') ],
		[ selected($node, 'SELECT id, body, duplicates FROM model_fused') ],
		"$when: the clusters are the model's");
	is_deeply([ summed(feed($node, $_)) ], [ selected($node, $queries{$_}) ], "$when: $_") for sort keys %queries;
	is( count_copy('SET enable_seqscan = off'),
		count_copy('SET enable_indexscan = off; SET enable_bitmapscan = off'),
		"$when: the copy's indexes have its rows");
	return;
}

$node->safe_psql(
	'postgres', qq{
	$model
	CREATE TABLE posts (id int, geom geometry(Geometry, 4326), t timestamptz, body text) PARTITION BY RANGE (t);
	CREATE TABLE early PARTITION OF posts FOR VALUES FROM (MINVALUE) TO ('1999-12-31 23:50');
	CREATE TABLE late PARTITION OF posts DEFAULT;
	CREATE TABLE interests AS SELECT i AS id, 'fire' AS word FROM generate_series(0, 3) i;
	CREATE TRIGGER model AFTER INSERT OR UPDATE OR DELETE ON posts FOR EACH ROW
		EXECUTE FUNCTION follow_in_model(200, '6 min', 0.5);
	SELECT tornado.create_stream('posts', clock => 'event');
	SELECT tornado.deduplicate('posts', 200, '6 min', 0.5);} . join '', map { register($_) } sort keys %queries);
is_deeply([ rows($node, "SELECT name FROM tornado.queries WHERE strategy <> 'indexed'") ], [], 'the strategies');

# While rows only come, each cluster is announced to each interest when its shown row first matches.
$node->safe_psql(
	'postgres', q{
	CREATE TABLE announced (cluster int, interest int, id int, PRIMARY KEY (cluster, interest));
	CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql AS $$
	BEGIN
		INSERT INTO announced SELECT cluster, i.id, p.id FROM model_fused p
		JOIN interests i ON tornado.contains(body, word) AND duplicates >= i.id / 2 ON CONFLICT DO NOTHING;
		RETURN NULL;
	END $$;
	CREATE TRIGGER model_announces AFTER INSERT ON posts FOR EACH ROW EXECUTE FUNCTION announce();
	UPDATE interests SET word = (ARRAY['now', 'fire', 'a', 'river'])[id + 1];
	SELECT tornado.register_query('once', 'SELECT p.id, i.id AS interest FROM posts_fused p
		JOIN interests i ON tornado.contains(body, word) AND duplicates >= i.id / 2');}
	  . join('', map { insertion() . ';' } 1 .. 200)
	  . 'DROP TRIGGER model_announces ON posts');
is_deeply([ summed(feed($node, 'once')) ], [ selected($node, 'SELECT id, interest FROM announced') ], 'announced once');

# With the workers away, all of a round's transactions wait together.
sub preload
{
	my ($libraries) = @_;

	$node->append_conf('postgresql.conf', "shared_preload_libraries = '$libraries'");
	crash_and_restart($node);
	return;
}

# With next to no patience, fusion moves to a lane after a TRUNCATE.
for my $round (1 .. $rounds)
{
	configure($node, 'tornado.lock_patience' => $round % 6 == 4 ? '1ms' : undef);
	preload('') if $round % 3 == 0;
	$node->safe_psql('postgres', transactions());
	$node->safe_psql('postgres', "TRUNCATE early; DELETE FROM model WHERE t < '1999-12-31 23:50';" . transactions())
	  if $round % 6 > 2;
	preload('tornado') if $round % 3 == 0;
	crash_and_restart($node) if $round % 6 == 2;
	$node->safe_psql('postgres', 'SELECT tornado.rebalance()') if $round % 3 == 1;
	check("round $round");
}
configure($node, 'tornado.lock_patience' => undef);
cmp_ok($node->safe_psql('postgres', 'SELECT count(*) FROM posts_fused WHERE duplicates > 1'), '>', 5, 'there were clusters');

# A round has written the copy and waits for its evaluators, which wait for one who wants to alter it.
$node->safe_psql(
	'postgres', qq{
	CREATE FUNCTION gate() RETURNS void STABLE LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); END';
	SELECT tornado.register_query('gated', 'SELECT count(*) FROM posts, gate()');
	SELECT tornado.sync(), pg_advisory_lock(1);
	${\ insertion() };
	DO 'BEGIN WHILE NOT EXISTS (SELECT FROM pg_locks WHERE NOT granted) LOOP PERFORM pg_sleep(0.01); END LOOP; END';
	ALTER TABLE posts ADD likes integer;
	SELECT tornado.unregister_query('gated')});
check('a new column');

# The rows that wait at the time of a dump come in the order of their times.
preload('');
$node->safe_psql(
	'postgres', join '',
	'DELETE FROM posts WHERE id % 7 = 0;',
	map { "INSERT INTO posts (id, geom, t, body) VALUES (${\ ++$last_id }, ${\ place() }, '2000-01-01 00:0$_', ${\ body() });" } 0 .. 9);
$node->command_ok([ 'pg_dump', '-Fc', '-f', $node->basedir . '/dump', 'postgres' ], 'pg_dump');
preload('tornado');
$node->safe_psql('template1', 'DROP DATABASE postgres; CREATE DATABASE postgres');
$node->command_ok([ 'pg_restore', '-j2', '-d', 'postgres', $node->basedir . '/dump' ], 'pg_restore');
check('restored');
$node->append_conf('postgresql.conf', "max_logical_replication_workers = 0\nmax_worker_processes = 2");
$node->restart;
$node->safe_psql('postgres', transactions());
check('after the restore, with no slot for an evaluator');

$node->safe_psql('postgres', q{SELECT tornado.create_stream('posts', clock => 'event', retention => '10 min', replace => true)});
$node->safe_psql('postgres', "SELECT tornado.sync(); DELETE FROM model WHERE id NOT IN (SELECT id FROM posts)");
check('retention');

# So many different texts at one spot that they are searched by trigram.
$node->safe_psql(
	'postgres', qq{
	SELECT tornado.unregister_query(name) FROM tornado.queries WHERE name IN ('pairs', 'with_stream', 'nearest');
	SELECT setseed(${\ rand });
	CREATE TABLE texts AS
	SELECT n, ARRAY(SELECT left(md5(floor(random() ^ 2 * 300)::text), 2 + i % 4) FROM generate_series(0, 3 + n % 5) i) AS words
	FROM generate_series(1, 560) n;
	INSERT INTO posts
	SELECT $last_id + 1000 * copy + n, ST_Point(50, 50, 4326), '2000-01-01 00:14',
		array_to_string(CASE copy WHEN 0 THEN words ELSE words[1 + n % 3:] || left(md5(n::text), n % 7) END, ' ')
	FROM generate_series(0, 1) copy, texts WHERE copy = 0 OR n % 4 = 0 ORDER BY copy, n});
delete @queries{qw(pairs with_stream nearest)};
check('a crowd');

is( $node->safe_psql(
		'postgres', q{DROP EXTENSION tornado CASCADE;
		SELECT count(*) FROM pg_class WHERE relname IN ('posts_clusters', 'posts_fused')}),
	0, 'a restored copy goes with the extension');

stop_node($node);
done_testing();
