# Random queries that nest every form of SELECT in every other, and random writes to their tables.
#
# Each relation has the columns k, v, w, t and g, so any can stand wherever another does.  Each has
# one right answer: whatever picks rows by their order sorts by all of the columns.
package Compositions;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);

our @EXPORT_OK = qw(random_query random_write);

my $columns = 'k, v, w, t, g';
my $clock = q{tornado.clock('a')};
my ($aliases, $defers, $minute);

sub pick { my @items = @_; return $items[ rand @items ] }
sub chance { my ($share) = @_; return rand() < $share }
sub number { my ($limit) = @_; return int rand $limit }
sub alias { return 'r' . ++$aliases }
sub of { my ($r) = @_; return "$r.k, $r.v, $r.w, $r.t, $r.g" }

sub total_order
{
	my ($r) = @_;

	return join ', ', "$r." . pick(qw(k v w t)) . pick('', ' DESC', ' NULLS FIRST'), of($r);
}

sub of_time
{
	my ($r) = @_;
	my $span = "interval '" . (1 + number(8)) . " min'";

	return pick(
		"$r.t > $clock - $span",
		"$r.t + $span <= $clock",
		"tstzrange($r.t, $r.t + $span) \@> $clock",
		"$clock - $r.t < $span OR $r.v = 1",
		"CASE WHEN $r.t > $clock - $span THEN $r.v > 1 ELSE $r.k = 2 END",
		"date_bin('5 min', $r.t, '2024-01-01') = date_bin('5 min', $clock, '2024-01-01')",
		"age($clock, $r.t) < $span",
		"tstzrange($clock - $span, $clock) " . pick("\@> $r.t", "&& tstzrange($r.t, $r.t + $span)"),
		"($r.t, $span) OVERLAPS ($clock, $clock - $span)",
		"abs(extract(epoch FROM $r.t + $span - $clock)) < 100",
		"$r.v * exp(extract(epoch FROM $r.t - $clock) / 600) > 1",
		"$r.t > (SELECT $clock - $span)",
		"extract(epoch FROM $clock - $r.t) / 60 BETWEEN 1 AND $r.v",
		"extract(minute FROM $clock) % 4 <> $r.k");
}

sub of_row
{
	my ($r) = @_;

	return pick(
		"$r.v > " . number(5),
		"$r.k <> \@n",
		"$r.v IS NULL OR $r.k < 3",
		"tornado.contains($r.w, \@word)",
		"ST_DWithin($r.g, 'POINT(2 2)', 2)",
		of_time($r), of_time($r));
}

sub of_pair
{
	my ($l, $r) = @_;
	my $main = pick(
		"$l.k = $r.k",
		"$l.k = $r.k",
		"$l.v = $r.k",
		"$l.k = $r.k AND $l.v < $r.v",
		"ST_DWithin($l.g, $r.g, 1)",
		"tornado.contains($l.w, $r.w)",
		"$l.k IS NOT DISTINCT FROM $r.v");

	return chance(0.2) ? "$main AND (" . of_row(pick($l, $r)) . ')' : $main;
}

sub aggregate
{
	my ($r) = @_;

	$defers = 1;
	return '('
	  . pick(
		'count(*)',
		"count($r.v)",
		"sum($r.v)",
		"min($r.v)",
		"max($r.v)",
		"count(DISTINCT $r.v)",
		"sum(DISTINCT $r.v)",
		"count(*) FILTER (WHERE " . of_row($r) . ')',
		"sum(6 / $r.v) FILTER (WHERE $r.v > 0)",
		"avg($r.v) * 10",
		"stddev($r.v) * 10",
		"sum($r.v / 4::float8) * 4",
		"scale(sum(round($r.v, $r.k % 3)))",
		"bool_or($r.v > 2)::int",
		"length(string_agg($r.w, '' ORDER BY $r.w))",
		"(array_agg($r.v ORDER BY $r.k, $r.v))[1]",
		"percentile_disc(0.5) WITHIN GROUP (ORDER BY $r.v)") . ')::int';
}

# A FROM item and its alias.  It may read the rows of the queries around it.
sub item
{
	my ($depth, @outer) = @_;
	my $r = alias();

	return (pick(qw(a a b c c a_latest a_latest tall)) . " $r", $r) if $depth <= 0 || chance(0.2);
	return ('(' . relation($depth - 1, @outer) . ") $r", $r);
}

# The rest of a subquery after its target list, for this outer row; and the alias of its rows.
sub correlated
{
	my ($depth, $l, @outer) = @_;
	my ($from, $r) = item($depth - 1, chance(0.3) ? ($l, @outer) : ());

	return ("FROM $from WHERE " . (chance(0.85) ? of_pair($l, $r) : of_row($r)), $r);
}

sub subquery_test
{
	my ($depth, $l, @outer) = @_;
	my ($rest, $r) = correlated($depth, $l, @outer);
	my $form = number(8);

	return "$l.v > (SELECT " . aggregate($r) . " $rest)" if $form == 0;
	return pick(
		"EXISTS (SELECT $rest)",
		"NOT EXISTS (SELECT $rest)",
		"NOT EXISTS (SELECT $rest)",
		"$l.v IN (SELECT $r.v $rest)",
		"$l.v NOT IN (SELECT $r.v $rest)",
		"($l.k, $l.v) NOT IN (SELECT $r.v, $r.k $rest)",
		"$l.v >= ALL (SELECT $r.v $rest)",
		"($l.v = ANY (SELECT $r.k $rest)) IS NULL",
		"$l.k = 1 OR EXISTS (SELECT $rest)");
}

sub limit
{
	my ($r) = @_;

	$defers = 1;
	return
		'ORDER BY '
	  . total_order($r) . ' '
	  . pick('LIMIT 1', 'LIMIT 3', 'LIMIT @n', 'LIMIT 2 OFFSET 1')
	  if chance(0.6);
	return "ORDER BY $r.v DESC FETCH FIRST 2 ROWS WITH TIES" if chance(0.4);
	return "ORDER BY $r.g <-> 'POINT(1.3 2.1)', " . of($r) . ' LIMIT 2';
}

sub joined
{
	my ($depth, $from, $l, @outer) = @_;
	my ($other, $r) = item($depth, @outer);
	my $kind = pick('', 'LEFT', 'LEFT', 'RIGHT', 'FULL');
	my $on = $kind eq 'FULL' ? "$l.k = $r.v" : of_pair($l, $r);

	return
		"SELECT coalesce($l.k, $r.k) AS k, $r.v, $l.w, "
	  . pick($l, $r) . '.t, '
	  . pick($l, $r)
	  . ".g FROM $from $kind JOIN $other ON $on"
	  . (chance(0.2) ? ' WHERE ' . of_row(pick($l, $r)) : '');
}

sub lateral
{
	my ($depth, $from, $l, @outer) = @_;
	my ($rest, $r) = correlated($depth, $l, @outer);
	my $s = alias();
	my $order = chance(0.7) ? limit($r) : "ORDER BY $r.g <-> $l.g, " . of($r) . ' LIMIT 1';

	$defers = 1;
	return
		"SELECT $l.k, $s.v, $s.w, $l.t, $l.g FROM $from "
	  . pick('', 'LEFT')
	  . ' JOIN LATERAL (SELECT '
	  . of($r)
	  . " $rest $order) $s ON true";
}

sub scalar_subquery
{
	my ($depth, $from, $l, @outer) = @_;
	my ($rest, $r) = correlated($depth, $l, @outer);
	my $value = pick(
		'(SELECT ' . aggregate($r) . " $rest)",
		"(SELECT $r.v $rest ORDER BY $r.v LIMIT 1)",
		"(ARRAY(SELECT $r.v $rest ORDER BY 1 DESC))[2]");

	return "SELECT $l.k, $value AS v, $l.w, $l.t, $l.g FROM $from";
}

sub grouped
{
	my ($depth, $from, $r) = @_;
	my $rest =
		aggregate($r)
	  . " AS v, max($r.w) AS w, "
	  . pick('min', 'max')
	  . "($r.t) AS t, ST_Point(count(*) % 5, 2) AS g FROM $from";
	my $having = pick(
		'', '', '',
		'HAVING count(*) > 1',
		"HAVING max($r.t) > $clock - interval '3 min'",
		'HAVING count(*) >= @n');

	return pick(
		"SELECT $r.k, $rest GROUP BY 1 $having",
		"SELECT $r.v % 2 AS k, $rest GROUP BY $r.v % 2, $r.g $having",
		"SELECT 1 AS k, $rest $having",
		"SELECT coalesce($r.k, grouping($r.k)) AS k, $rest GROUP BY ROLLUP ($r.k) $having");
}

sub ranked
{
	my ($depth, $from, $r) = @_;
	my $s = alias();
	my $order = total_order($r);
	my $rank = pick(
		"row_number() OVER (PARTITION BY $r.k ORDER BY $order)",
		"rank() OVER (ORDER BY $r.v)",
		"dense_rank() OVER (PARTITION BY $r.k ORDER BY $r.v DESC)");
	my $window = pick(
		"sum($r.v) OVER (PARTITION BY $r.k ORDER BY $r.t)",
		"lag($r.v) OVER (ORDER BY $order)",
		"count(*) OVER (PARTITION BY $r.w)",
		"rank() OVER (ORDER BY $r.t) - rank() OVER (PARTITION BY $r.k ORDER BY $r.t)");

	$defers = 1;
	return pick(
		'SELECT ' . of($r) . " FROM $from " . limit($r),
		"SELECT DISTINCT ON ($r.k) " . of($r) . " FROM $from ORDER BY $r.k, $order",
		"SELECT k, place::int AS v, w, t, g FROM (SELECT "
		  . of($r)
		  . ", $rank AS place FROM $from) $s WHERE place <= "
		  . pick(2, '@n'),
		"SELECT $r.k, ($window)::int AS v, $r.w, $r.t, $r.g FROM $from");
}

sub with_functions
{
	my ($depth, $from, $r) = @_;
	my $f = alias();

	return pick(
		"SELECT $r.k, $r.v, $f AS w, $r.t, $r.g FROM $from, unnest(tornado.words($r.w)) $f",
		"SELECT $r.k, $f.i::int AS v, $f.w, $r.t, $r.g FROM $from LEFT JOIN unnest(tornado.words($r.w)) WITH ORDINALITY $f(w, i) ON $f.w <> 'fog'",
		"SELECT $r.k, generate_series(3, $r.v % 5) AS v, $r.w, $r.t, $r.g FROM $from",
		"SELECT $r.k, $f.v, $r.w, $r.t, $r.g FROM $from JOIN (VALUES (1, 2), (2, \@n), (2, NULL)) $f(k, v) USING (k)",
		"SELECT $f AS k, $r.v, $r.w, $r.t, $r.g FROM generate_series(0, \@n) $f LEFT JOIN $from ON $r.k = $f"
	);
}

sub set_operation
{
	my ($depth, $from, $l, @outer) = @_;
	my ($other, $r) = item($depth, @outer);
	my $few = sub {
		"SELECT $_[0].k, $_[0].v % 2 AS v, 'sun'::text AS w, date_trunc('hour', $_[0].t) AS t, ST_Point($_[0].k, 1) AS g";
	};

	return 'SELECT ' . of($l) . " FROM $from UNION ALL SELECT " . of($r) . " FROM $other"
	  if chance(0.3);
	return ($few->($l) =~ s/SELECT/SELECT DISTINCT/r) . " FROM $from" if chance(0.3);
	return
		$few->($l)
	  . " FROM $from "
	  . pick('UNION', 'INTERSECT', 'EXCEPT')
	  . pick(' ', ' ALL ')
	  . $few->($r)
	  . " FROM $other";
}

sub filtered
{
	my ($depth, $from, $r, @outer) = @_;
	my $test =
		@outer && chance(0.6) ? of_pair(pick(@outer), $r)
	  : chance(0.7) ? subquery_test($depth, $r, @outer)
	  : of_row($r);

	return 'SELECT ' . of($r) . " FROM $from WHERE $test";
}

sub common_table
{
	my ($depth, $from, $r) = @_;
	my ($name, $one, $two) = map { alias() } 1 .. 3;

	return
		"WITH $name AS (SELECT "
	  . of($r)
	  . " FROM $from) SELECT $one.k, $two.v, $one.w, $two.t, $one.g FROM $name $one JOIN $name $two ON "
	  . of_pair($one, $two);
}

sub relation
{
	my ($depth, @outer) = @_;
	my $form = pick((\&filtered) x (@outer ? 8 : 3),
		\&joined, \&joined, \&lateral, \&scalar_subquery, \&grouped, \&grouped, \&ranked,
		\&with_functions, \&set_operation, \&common_table);

	return $form->($depth, item($depth, @outer), @outer);
}

# Its SQL, its parameters, and whether its feed may pass over answers that last less than a round.
sub random_query
{
	my $sql = '';

	until ($sql =~ /\b(a|b|a_latest|tall) r/ && length $sql < 2500)
	{
		($aliases, $defers) = (0, 0);
		$sql = relation(pick(0, 1, 1, 2, 2, 3));
		$sql = "SELECT $columns FROM ($sql) q WHERE EXISTS (SELECT FROM a r0) IS NOT NULL"
		  if $sql =~ /tornado.clock/ && $sql !~ /\b(a|a_latest) r/;
	}
	return { sql => $sql, n => number(4), word => pick(qw(sun fog rain)), defers => $defers };
}

sub maybe { my ($value) = @_; return chance(0.1) ? 'NULL' : $value }

# One row's change: its table and its statement.
sub random_write
{
	my $table = pick(qw(a a a b c c));
	my $time = sprintf "timestamptz '2024-01-01' + interval '%d s'",
	  60 * ($minute //= 10) - pick(0, 0, 0, 45, 200);
	my $row = join ', ', maybe(number(5)), maybe(number(7)),
	  maybe(pick(q{'sun'}, q{'fog'}, q{'sun rain'}, q{'rain fog sun'})),
	  $time, maybe(sprintf 'ST_Point(%d, %d)', number(5), number(5));
	my $some = "n = (SELECT n FROM $table ORDER BY md5(n || '${\ number(99) }') LIMIT 1)";

	$minute += pick(0, 0, 0, 1, 1, 4);
	return ($table,
		"INSERT INTO $table ($columns) SELECT $row WHERE (SELECT count(*) FROM $table) < 9")
	  if chance(0.55);
	return ($table, "DELETE FROM $table WHERE $some") if chance(0.55);
	return ($table,
			"UPDATE $table SET "
		  . pick("($columns) = ROW($row)", 'v = v + 1', 'k = v, v = k')
		  . " WHERE $some");
}

1;
