# What the tests of the index share: a table, a check against a sequential scan, and a workload.
package IndexTest;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use PostgreSQL::Test::Utils;

our @EXPORT_OK = qw(create_posts pgbench_command);

# The index flushes and merges far more often than by default.
my $schema = <<'END';
CREATE TABLE posts (id serial, geom geometry, body text, t timestamptz DEFAULT clock_timestamp());
CREATE INDEX kd ON posts USING tornado (geom, body, t, id) WITH (pending_rows = 64, merge_limit = 256);

CREATE FUNCTION add_posts(count int, words int = 3) RETURNS void LANGUAGE sql AS $$
    INSERT INTO posts (geom, body)
    SELECT ST_Point(random() * 10, random() * 10, 4326),
           (SELECT 'all ' || string_agg('w' || floor(random() ^ 2 * 10 * words), ' ')
            FROM generate_series(1, words + n * 0))
    FROM generate_series(1, count) n $$;

-- Raise an error unless every kind of scan gives the same answers.  Being stable, it has one snapshot.
CREATE FUNCTION compare() RETURNS int LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_indexscan = off SET enable_bitmapscan = off AS $$
DECLARE
    here text := format('ST_Point(%s, %s, 4326)', random() * 10, random() * 10);
    has_word text := format('tornado.contains(body, ''w%s'')', floor(random() * 30));
    listing text := 'SELECT array_agg(id ORDER BY id) FROM posts WHERE ';
    query text;
    scan text;
    want text;
    got text;
    telling int := 0;
BEGIN
    FOREACH query IN ARRAY ARRAY[
        listing || 'tornado.contains(body, ''all'')',
        listing || format('%s AND ST_DWithin(geom, %s, 3)', has_word, here),
        listing || format('t > %L', (SELECT max(t) FROM posts) - interval '50 ms'),
        format('SELECT array_agg(t) FROM (SELECT t FROM posts WHERE %s ORDER BY t DESC LIMIT 200) x', has_word),
        format('SELECT array_agg(d) FROM (SELECT geom <-> %s AS d FROM posts WHERE %s ORDER BY 1 LIMIT 200) x',
               here, has_word)]
    LOOP
        FOREACH scan IN ARRAY '{seqscan, indexscan, bitmapscan}'::text[] LOOP
            PERFORM set_config('enable_' || scan, 'on', true);
            EXECUTE query INTO got;
            PERFORM set_config('enable_' || scan, 'off', true);
            IF scan = 'seqscan' THEN
                want := got;
            ELSIF got IS DISTINCT FROM want THEN
                RAISE 'wrong answer by %: %', scan, query;
            END IF;
        END LOOP;
        telling := telling + (want IS NOT NULL)::int;
    END LOOP;
    RETURN telling;
END $$;
END

# Two of these at once could deadlock on the table, whatever its indexes.
sub maintenance
{
	my ($command) = @_;

	return "SELECT pg_try_advisory_lock(1) AS alone \\gset\n"
	  . "\\if :alone\n$command;\nSELECT pg_advisory_unlock(1);\n\\endif";
}

my %scripts = (
	one => 'SELECT add_posts(1)',
	few => 'SELECT add_posts(25, 12)',
	many => 'SELECT add_posts(150)',
	long => 'SELECT add_posts(1, 1500)',
	undone => "BEGIN;\nSELECT add_posts(70);\nROLLBACK",
	move => 'UPDATE posts SET geom = ST_Point(random() * 10, 5, 4326) WHERE ctid = ANY (ARRAY('
	  . "SELECT ctid FROM posts WHERE tornado.contains(body, 'w3 w4') LIMIT 20 FOR UPDATE SKIP LOCKED))",
	expire => 'DELETE FROM posts WHERE ctid = ANY (ARRAY(SELECT ctid FROM posts '
	  . 'WHERE id < (SELECT last_value - 4000 FROM posts_id_seq) FOR UPDATE SKIP LOCKED))',
	compare => 'SELECT compare()',
	verify => "SELECT tornado.verify_index('kd')",
	vacuum => maintenance('VACUUM (TRUNCATE false) posts'),
	analyze => maintenance('ANALYZE posts'),
	reindex => maintenance('REINDEX INDEX CONCURRENTLY kd'));

sub create_posts
{
	my ($node) = @_;

	$node->safe_psql('postgres', $schema);
	return;
}

# pgbench_command(NODE, CLIENTS, TRANSACTIONS, SCRIPT => WEIGHT, ...)
sub pgbench_command
{
	my ($node, $clients, $transactions, %weights) = @_;
	my @command = (
		'pgbench', '--no-vacuum', '--random-seed=1', "--client=$clients",
		"--transactions=$transactions");

	for my $name (sort keys %weights)
	{
		my $file = $node->basedir . "/$name.sql";

		append_to_file($file, "$scripts{$name}\n") unless -e $file;
		push @command, "--file=$file\@$weights{$name}";
	}
	return [ @command, $node->connstr('postgres') ];
}

1;
