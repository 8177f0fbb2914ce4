# Many shapes behind one sieve give what PostgreSQL gives, and are woken by few rows.
use strict;
use warnings FATAL => 'all';

use Test::More;
use TornadoTest qw(start_node crash_and_restart stop_node feed summed selected);

my $node = start_node('sieve', 'tornado.evaluators' => 2);
my $box = sub { sprintf 'ST_MakeEnvelope(%d, %d, %1$d + 30, %2$d + 30)', rand 70, rand 70 };
my $word = sub { 'w' . int rand 12 };
my @forms = (
	sub {
		"SELECT id FROM posts WHERE ST_Intersects(geom, @{[ $box->() ]}) AND tornado.contains(body, '@{[ $word->() ]}')";
	},
	sub {
		"SELECT id FROM posts WHERE tornado.contains(body, '@{[ $word->() ]}') OR kind = @{[ int rand 9 ]}";
	},
	sub {
		"SELECT kind, count(*) FROM posts WHERE ST_Intersects(geom, @{[ $box->() ]}) GROUP BY kind";
	},
	sub { "SELECT id FROM posts WHERE kind = @{[ int rand 9 ]} ORDER BY id DESC LIMIT 3" },
	sub {
		"SELECT id FROM posts WHERE kind = @{[ int rand 9 ]} AND t > tornado.clock('posts') - interval '90 s'";
	},
	sub {
		"SELECT p.id, z.id AS zone FROM posts p JOIN zones z ON ST_Intersects(p.geom, z.area) AND z.id = @{[ int rand 4 ]}";
	},
	sub {
		"SELECT a.id, b.id AS other FROM posts a JOIN posts b ON a.id = b.id + 1 WHERE a.kind = 1 AND b.kind = @{[ int rand 9 ]}";
	},
	sub {
		"SELECT id FROM zones z WHERE NOT EXISTS (SELECT FROM posts WHERE kind = z.id AND tornado.contains(body, '@{[ $word->() ]}'))";
	});

# Each of these holds for a fifth of the rows at most, and the sieve must find that out by itself.
my @narrow = (
	q{ST_DWithin(ST_Point(lon, lat, 4326)::geography, 'POINT(7 3)'::geography, 300000)},
	q{ST_DWithin(place::geography, 'POINT(7 3)'::geography, 300000)},
	q{tags @> '{t1,t2}'},
	q{tags && '{t0}' AND kind BETWEEN 2 AND 3},
	q{tags <@ '{t3}'},
	q{kind > 7},
	q{kind < 3 AND kind > 5},
	q{facts @> '{"size": 3}'},
	q{facts->>'size' = '4'},
	q{lower(tenant) = 'tenant3'},
	q{to_tsvector('english', body) @@ 'w1 & w2'::tsquery});
my %queries;

srand 7;
$node->safe_psql(
	'postgres', q{
	CREATE TABLE posts (id int PRIMARY KEY, tenant text, kind int, body text, t timestamptz, geom geometry,
		lon float8 GENERATED ALWAYS AS (id % 50) STORED, lat numeric GENERATED ALWAYS AS (kind) STORED,
		place geometry GENERATED ALWAYS AS (ST_Point(id % 50, kind, 4326)) STORED, tags text[], facts jsonb);
	CREATE TABLE zones AS SELECT i AS id, ST_MakeEnvelope(20 * i, 0, 20 * i + 15, 60) AS area FROM generate_series(0, 3) i;
	SELECT tornado.create_stream('posts', location_column => 'geom', text_column => 'body', clock => 'event');
	ALTER TABLE posts ENABLE ROW LEVEL SECURITY;
	CREATE POLICY own ON posts USING (tenant = current_user::text);
	GRANT SELECT ON posts TO PUBLIC});

# The name of a column makes each a shape of its own.
sub register_some
{
	for my $form (@forms)
	{
		my $name = 'q' . keys %queries;

		$queries{$name} = $form->() =~ s/^SELECT/SELECT 0 AS $name,/r;
		$node->safe_psql('postgres',
			"SELECT tornado.register_query('$name', \$\$$queries{$name}\$\$, emit => 'changes')");
	}
	return;
}

my $written = 0;

sub write_posts
{
	my $first = $written + 1;

	$written += 150;
	return "SELECT setseed($written / 10000.0);
		INSERT INTO posts SELECT i, 'tenant' || i % 10, nullif(floor(10 * random()), 9), 'w' || floor(12 * random()) || ' w' || floor(12 * random()),
			timestamptz '2020-01-01' + i * interval '1 s', CASE WHEN i % 17 > 0 THEN ST_Point(100 * random(), 100 * random()) END
		FROM generate_series($first, $written) i;
		UPDATE posts SET facts = jsonb_build_object('size', kind), tags = CASE WHEN id % 23 > 0 THEN ARRAY['t' || id % 7, 't' || id % 5] ELSE '{}' END
		WHERE id >= $first AND id % 11 > 0;
		UPDATE posts SET geom = ST_Translate(geom, 20, 0), kind = (kind + 1) % 9 WHERE random() < 0.05;
		DELETE FROM posts WHERE random() < 0.05;";
}

sub is_exact
{
	my ($name) = @_;

	return is_deeply({ map { $_ => [ summed(feed($node, $_)) ] } keys %queries },
		{ map { $_ => [ selected($node, $queries{$_}) ] } keys %queries }, $name);
}

register_some() for 1 .. 2;
for my $i (0 .. $#narrow)
{
	$queries{"n$i"} = "SELECT id AS n$i FROM posts WHERE $narrow[$i]";
	$node->safe_psql('postgres',
		"SELECT tornado.register_query('n$i', \$\$$queries{'n' . $i}\$\$, emit => 'changes')");
}
for my $tenant (map { "tenant$_" } 1 .. 3)
{
	$node->safe_psql('postgres',
		"CREATE ROLE $tenant; SET ROLE $tenant; SELECT tornado.register_query('$tenant', 'SELECT id FROM posts')"
	);
}
$node->safe_psql('postgres',
	'SELECT tornado.sync();' . write_posts() . 'SELECT tornado.sync();' . write_posts());
is_exact('rows come, change and go');
is(scalar(feed($node, 'tenant1')) >= 30, 1, 'a tenant has its rows');
cmp_ok(
	$node->safe_psql(
		'postgres', q{SELECT max(rows) FROM tornado.shapes WHERE owner::text LIKE 'tenant%'}),
	'<',
	$written / 3,
	'and is not given those of the others');
is( $node->safe_psql(
		'postgres',
		"SELECT query FROM tornado.queries JOIN tornado.shapes USING (shape) WHERE name ~ '^n' AND rows > $written"
	),
	'',
	'expressions, arrays, JSON and ranges are sieved too');

$queries{added} = $queries{q0} =~ s/'w\d+'/'w11'/r;
$node->safe_psql(
	'postgres',
	'BEGIN;'
	  . write_posts()
	  . "UPDATE zones SET area = ST_Translate(area, 0, 35);
		SELECT tornado.register_query('added', \$\$$queries{added}\$\$, emit => 'changes');"
	  . write_posts() . 'COMMIT');
is_exact('a query and a table change among the rows');
$node->safe_psql('postgres', write_posts());
crash_and_restart($node);
$node->safe_psql('postgres',
	write_posts() . 'SELECT tornado.sync(), tornado.rebalance();' . write_posts());
is_exact('after a crash and a migration');

stop_node($node);
done_testing();
