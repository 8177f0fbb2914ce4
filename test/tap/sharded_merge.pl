# Aggregates, ranks and distinct rows of a sharded stream equal the plain SELECT through the hub.
use strict;
use warnings FATAL => 'all';

use Sharded qw(start_member define_server partition_sql);
use Test::More;
use TornadoTest qw(configure crash_and_restart stop_node feed literal selected summed);

my $seed = $ENV{TORNADO_SEED} // 1;
my ($hub, $east, $west) = map { start_member($_) } qw(hub east west);
my $turn = 0;

# Sums of quarters do not depend on the order of their terms.
my %queries = (
	totals => 'SELECT count(*) AS n, count(size), sum(size), avg(size), min(t), max(body), bool_and(size > 0) FROM posts',
	types => q{SELECT body, sum(id::bigint) AS a, avg(weight) AS b, avg(weight::real) AS c, sum(weight::real) AS d,
		avg(size * interval '1 s') AS e, sum(size * interval '1 day') AS f, bit_or(id) AS g, avg(size::numeric) AS h
		FROM posts GROUP BY 1},
	filtered => 'SELECT size % 3 AS k, count(*) FILTER (WHERE weight > 1), avg(6 / size) FILTER (WHERE size <> 0),
		max(id) FILTER (WHERE size = 2) FROM posts GROUP BY size % 3 HAVING count(*) > 3',
	equal_results => 'SELECT count(*) FROM posts GROUP BY id % 20',
	equal_keys => 'SELECT trim_scale(price) AS price, count(*) FROM posts GROUP BY posts.price',
	heat => 'SELECT ST_AsText(ST_SnapToGrid(geom, 5)), count(*) FROM posts GROUP BY ST_SnapToGrid(geom, 5)',
	distinct_values => 'SELECT body, count(DISTINCT size), sum(DISTINCT 6 / size) FILTER (WHERE size <> 0), count(*) AS n
		FROM posts GROUP BY 1',
	distinct_of_none => 'SELECT count(DISTINCT size), count(*) AS n FROM posts WHERE id < 0',
	whole_rows => q{SELECT size, string_agg(body, '|' ORDER BY id), percentile_disc(0.5) WITHIN GROUP (ORDER BY id),
		count(DISTINCT (body, weight)), ST_AsText(ST_Collect(geom ORDER BY id)) FROM posts GROUP BY 1},
	rows_of_none => 'SELECT array_agg(id) FROM posts WHERE id < 0',
	trending => 'SELECT w, count(*) FROM posts, unnest(tornado.words(body)) w GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 3',
	ranked => 'SELECT id % 90 AS k, sum(size) FROM posts GROUP BY 1 HAVING count(*) < 3 ORDER BY max(weight), 1 LIMIT 2 OFFSET 3',
	ranked_ties => 'SELECT count(*), max(k) FROM (SELECT id % 90 AS k FROM posts GROUP BY 1 ORDER BY min(size) FETCH FIRST 2 ROWS WITH TIES) r',
	ranked_windows => 'SELECT id, sum(size) OVER (PARTITION BY id % 9 ORDER BY id) FROM posts ORDER BY 2 DESC, 1 LIMIT 3',
	top => 'SELECT id, body FROM posts ORDER BY weight DESC NULLS LAST, id LIMIT 4 OFFSET 2',
	ties => 'SELECT id FROM posts ORDER BY size FETCH FIRST 2 ROWS WITH TIES',
	nearest => q{SELECT * FROM (SELECT id FROM posts ORDER BY geom <-> 'POINT(5 5)', ARRAY[id] LIMIT 6) n WHERE id % 2 = 0},
	distinct => 'SELECT DISTINCT body, size FROM posts',
	distinct_on => 'SELECT DISTINCT ON (body) body, id FROM posts ORDER BY body, weight, id',
	distinct_counts => 'SELECT DISTINCT count(*) FROM posts GROUP BY id % 20',
	windows => 'SELECT * FROM (SELECT id, row_number() OVER (PARTITION BY body ORDER BY id DESC) FROM posts) r WHERE row_number < 3',
	shares => 'SELECT body, round(count(*) / sum(count(*)) OVER (), 3) FROM posts GROUP BY 1',
	nested => q{WITH big (word) AS (SELECT body FROM posts WHERE size > 1 AND t < now()),
		counts AS (SELECT word, count(*) AS n FROM big GROUP BY 1) SELECT max(n), count(*) FROM counts},
	joined => 'SELECT z.id, z.name, count(*) FROM posts p JOIN zones z ON ST_Intersects(z.area, p.geom) GROUP BY z.id',
	occupancy => 'SELECT z.name, count(c.id), max(c.id) FROM zones z LEFT JOIN cars_latest c ON ST_Intersects(z.area, c.geom) GROUP BY 1',
	mileage => 'SELECT id % 2 AS fleet, sum(round(ST_Length(path))) FROM cars_moves GROUP BY 1');

sub run
{
	my ($sql) = @_;

	return $hub->safe_psql('postgres', "$sql; SELECT FROM tornado.sync()");
}

sub register
{
	my ($name, $select, @arguments) = @_;

	return 'SELECT FROM tornado.register_query('
	  . join(', ', literal($name), literal($select), @arguments, "emit => 'changes', replace => true") . ');';
}

sub adds_up
{
	my ($name, $select, $test) = @_;

	return is_deeply([ summed(feed($hub, $name)) ], [ selected($hub, $select) ], $test);
}

sub check
{
	my ($when) = @_;

	adds_up($_, $queries{$_}, "$_, $when") for sort keys %queries;
	return;
}

sub write_rows
{
	my $sql = q{
		INSERT INTO posts SELECT nextval('ids'), spot(), now() - interval '1 day' * random(),
			(ARRAY['red sky', 'red sea', 'a "b", \c', '', NULL])[1 + floor(random() * 5)], nullif(floor(random() * 6), 5),
			nullif(floor(random() * 12) / 4, 0), round(floor(random() * 3)::numeric, floor(random() * 3)::int)
		FROM generate_series(1, 12);
		DELETE FROM posts WHERE id % 11 = (SELECT floor(random() * 11)::int);
		UPDATE posts SET size = 4 - size WHERE id % 7 = (SELECT floor(random() * 7)::int);
		INSERT INTO cars SELECT i, spot(), clock_timestamp() FROM generate_series(1, 9) i WHERE random() < 0.5;
		UPDATE zones SET area = ST_Expand(spot(), 3) WHERE id = (SELECT 1 + floor(random() * 6));};

	return $hub->safe_psql('postgres', "SELECT setseed(1.0 / ($seed + ${\ $turn++ }));" . $sql x 5);
}

define_server($hub, $_) for $east, $west;
run(qq{
	SELECT tornado.add_node('east'), tornado.add_node('west');
	CREATE FUNCTION spot() RETURNS geometry RETURN ST_Point(floor(random() * 20), floor(random() * 20));
	CREATE TABLE posts (id int, geom geometry(Point), t timestamptz DEFAULT now(), body text, size int, weight float8, price numeric)
		PARTITION BY LIST ((id % 2));
	${\ partition_sql('posts', 'east', 'IN (0)') }
	${\ partition_sql('posts', 'west', 'IN (1)') }
	CREATE TABLE cars (id int, geom geometry(Point), t timestamptz) PARTITION BY HASH (id);
	${\ partition_sql('cars', 'east', 'WITH (MODULUS 2, REMAINDER 0)') }
	${\ partition_sql('cars', 'west', 'WITH (MODULUS 2, REMAINDER 1)') }
	SELECT tornado.create_stream('posts', text_column => 'body'), tornado.create_stream('cars', object_column => 'id');
	CREATE TABLE zones (id int PRIMARY KEY, name text, area geometry);
	INSERT INTO zones SELECT i, 'zone ' || i, ST_Expand(spot(), 3) FROM generate_series(1, 6) i;
	CREATE SEQUENCE ids});
run(join '', map { register($_, $queries{$_}) } sort keys %queries);
check('without rows');
write_rows();
check('at first');
is($east->safe_psql('postgres', 'SELECT DISTINCT strategy FROM tornado.queries'), 'indexed', 'the nodes follow changes');
is( run(q{SELECT count(*) FROM tornado.candidate JOIN tornado.shared_query USING (run) WHERE name = 'totals' AND node > 0}),
	2, 'the hub holds a row for each node and group');
like(run("SELECT tornado.explain_query('heat')"), qr/their partial aggregates, and goes over each group that changes/,
	'explain_query says how it merges');

# No sync() comes before these crashes, so results are on their way.
for my $server ($east, $hub)
{
	write_rows();
	crash_and_restart($server);
}
write_rows();
check('after crashes');

my $busy = 'SELECT body, count(*) FROM posts WHERE size < @size GROUP BY 1 HAVING count(*) > @least';
my $plain = 'SELECT body, count(*) FROM posts WHERE size < %d GROUP BY 1 HAVING count(*) > %d';
run(register('busy', $busy, q{'{"size": 4, "least": 1000}'}) . register('busy too', $busy, q{'{"size": 2, "least": 0}'}));
adds_up('busy too', sprintf($plain, 2, 0), 'queries of one shape have their own rows');
run(q{SELECT tornado.set_params('busy', '{"least": 1}')});
adds_up('busy', sprintf($plain, 4, 1), 'a parameter of the hub changes');
run(q{SELECT tornado.set_params('busy', '{"size": 1}')});
adds_up('busy', sprintf($plain, 1, 1), 'and one of the nodes');
my $first = 'SELECT id %% 9 AS k FROM posts GROUP BY 1 ORDER BY count(*), 1 LIMIT %s';
run(register('busy', sprintf($first, '@k'), q{'{"k": 1}'}));
run(q{SELECT tornado.set_params('busy', '{"k": 5}')});
adds_up('busy', sprintf($first, 5), 'and a limit on groups');
for my $select ($queries{top}, 'SELECT id FROM posts WHERE size = 1', $queries{totals})
{
	run(register('busy', $select));
	adds_up('busy', $select, 'a query is replaced by one of another kind');
}

run('SET extra_float_digits = -10; SET datestyle = SQL;'
	  . register('settings', 'SELECT max(weight / 3) * 3 = max(weight) AS same, max(t) FROM posts WHERE weight = 1'));
adds_up('settings', 'SELECT true AS same, max(t) FROM posts WHERE weight = 1', 'values travel exactly under any settings');

run(register('ratio', 'SELECT size, 6 / (2 - count(*)) AS ratio FROM posts WHERE id > 1000 GROUP BY 1')
	  . register('keyed', 'SELECT size, count(*) FROM posts WHERE id > 1000 GROUP BY 1 HAVING count(*) > 1', "key => '{size}'"));
run($_) for 'INSERT INTO posts (id, size) VALUES (1001, 1)', 'INSERT INTO posts (id, size) VALUES (1002, 1), (1004, 2)',
  'INSERT INTO posts (id, size) VALUES (1003, 1)', 'DELETE FROM posts WHERE id IN (1001, 1003)';
is_deeply(
	[ grep { !/"size": 1/ } feed($hub, 'ratio') ],
	[ 'add {"size": 2, "ratio": 6}', 'error {"message": "division by zero"}' ],
	'an error on the hub costs only its group');
is_deeply([ map { /^(\w+)/ } feed($hub, 'keyed') ], [qw(add remove)], 'a key is seen whole');

configure($hub, 'tornado.query_timeout' => '1s');
run('CREATE FUNCTION spin(bigint) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS $$BEGIN LOOP END LOOP; END$$;'
	  . register('endless', 'SELECT spin(count(*)) FROM posts'));
like(join('; ', feed($hub, 'endless')), qr/^end .*failed.*query_timeout"\}$/, 'a function that runs away on the hub fails its query');
configure($hub, 'tornado.query_timeout' => undef);

run(q{SELECT tornado.unregister_query(name) FROM unnest('{endless,busy,busy too,settings,ratio,keyed}'::text[]) name});
is(run('SELECT count(*) FROM tornado.candidate WHERE run NOT IN (SELECT run FROM tornado.shared_query)'),
	0, 'nothing is kept of a query that has ended');

like(($hub->psql('postgres', register('no', $_->[1])))[2], $_->[0], "refused: $_->[0]")
  for [ qr/reads the clock/, q{SELECT body FROM posts GROUP BY 1 HAVING max(t) < now()} ],
  [ qr/reads "zones" after/, 'SELECT name, n FROM zones JOIN (SELECT size AS id, count(*) AS n FROM posts GROUP BY 1) c USING (id)' ],
  [ qr/subquery after grouping/, 'SELECT count(*) / (SELECT count(*) FROM zones) AS x FROM posts' ],
  [ qr/nullable side/, 'SELECT z.id, count(*) FROM zones z LEFT JOIN posts p ON p.size = z.id GROUP BY 1' ],
  [ qr/nullable side/, 'SELECT z.id, count(p.id) FROM zones z LEFT JOIN posts p ON p.size = z.id WHERE p.body IS NULL GROUP BY 1' ],
  [ qr/nullable side/, 'SELECT z.id, sum(coalesce(p.id, 1)) FROM zones z LEFT JOIN posts p ON p.size = z.id GROUP BY 1' ],
  [ qr/rows of other nodes/, 'SELECT count(*) FROM zones z WHERE EXISTS (SELECT FROM posts p WHERE p.size = z.id)' ],
  [ qr/LATERAL/, 'SELECT z.id, n FROM zones z, LATERAL (SELECT count(*) AS n FROM posts WHERE size = z.id) c' ],
  [ qr/order of a subquery/, 'SELECT array_agg(id) FROM (SELECT * FROM posts ORDER BY size, id) p' ],
  [ qr/order of a subquery/, 'WITH p AS (SELECT * FROM posts ORDER BY id) SELECT row_number() OVER (), id FROM (TABLE p) q' ],
  [ qr/order of a subquery/, 'SELECT id FROM (SELECT * FROM posts ORDER BY size, id) p LIMIT 2' ],
  [ qr/returns a set/, 'SELECT DISTINCT ON (size) id, generate_series(1, 2) FROM posts ORDER BY size, id' ],
  [ qr/ROLLUP/, 'SELECT count(*) FROM posts GROUP BY ROLLUP (size)' ],
  [ qr/no named type/, 'SELECT DISTINCT (id, size) AS pair FROM posts' ];

run("DROP FOREIGN TABLE posts_west, cars_west; SELECT tornado.remove_node('west')");
check('without a node');
is(run('SELECT DISTINCT state, errors FROM tornado.queries'), 'running|0', 'no query has failed');

stop_node($_) for $hub, $east, $west;
done_testing();
