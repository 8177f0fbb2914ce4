# The families of queries: the tables that each needs, and how to make one of its queries.
#
# A maker gets the streams' location type and returns a template (see Conditions.pm), with
#   emit      the mode that the query must get by default; "matches" if not given
#   modes     the modes that it may be registered with; both if not given
#   masters   streams of which one may be named its master
package Differential::Families;

use strict;
use warnings FATAL => 'all';

use Differential::Conditions qw(spatial textual condition of_row joined_to);
use Differential::Values qw(pick chance between);
use Exporter qw(import);

our @EXPORT_OK = qw(family family_names);

my @only_changes = (emit => 'changes', modes => ['changes']);

# Outputs without the key make equal rows, and updates that change nothing.
sub columns
{
	my ($alias) = @_;

	return pick(
		'#.n', '#.n', '#.n, #.body', '#.kind',
		'#.n, #.t, #.geom::geometry AS geom',
		'#.kind + #.id AS sum, length(#.body) AS length') =~ s/#/$alias/gr;
}

sub maybe { my ($clause) = @_; return chance(0.5) ? $clause : '' }

sub where
{
	my ($type) = @_;

	return pick(
		sub { spatial($type) },
		sub { textual() },
		sub { spatial($type) . ' AND ' . textual() },
		sub { condition($type, 2) },
		sub { condition($type, 3) })->();
}

sub filter
{
	my ($type) = @_;

	return {sql => 'SELECT '
		  . columns('p')
		  . ' FROM posts p WHERE '
		  . of_row(where($type), 'p', $type) };
}

sub subscription
{
	my ($type) = @_;
	my $on =
	  chance(0.25)
	  ? "s.enabled AND (s.site IS NULL OR ST_DWithin({geography}, s.site, s.metres)) AND "
	  . textual()
	  : where($type);
	my $from = 'posts p JOIN subs s ON ' . joined_to(of_row($on, 'p', $type), 's');
	my $columns = columns('p') . pick(', s.n AS sub', ', s.n AS sub', ', s.number');

	($columns, $from) = ("$columns, u.name", "$from JOIN users u ON u.n = s.user_id")
	  if chance(0.4);
	($columns, $from) = ('p.n, u.name', 'posts p JOIN users u ON u.number = p.kind') if chance(0.1);
	return { sql => "SELECT $columns FROM $from"
		  . (chance(0.3) ? ' WHERE ' . of_row(condition($type, 0), 'p', $type) : '') };
}

# Rows "a" and "b" are close to each other.
sub meet
{
	my ($type) = @_;
	my $unit = $type eq 'geometry' ? '{degrees}' : '{metres}';

	return pick(
		"ST_DWithin(a.geom, b.geom, $unit)",
		"a.geom <-> b.geom < $unit",
		'tornado.within_distance(a.geom, b.geom, {metres})',
		'ST_DWithin(a.geom::geography, b.geom::geography, {metres})');
}

sub two_streams
{
	my ($type) = @_;
	my $other = pick('posts', 'photos', 'photos');
	my $minutes = between(1, 8);
	my $on = meet($type)
	  . pick(
		'',
		" AND b.t BETWEEN a.t - interval '$minutes min' AND a.t",
		" AND b.t > a.t - interval '$minutes min' AND b.t < a.t + interval '2 min'")
	  . maybe(' AND a.n <> b.n')
	  . pick(
		'', '',
		' AND tornado.overlaps(a.body, b.body)',
		' AND ' . of_row(textual(), pick('a', 'b'), $type));

	return {
		sql => 'SELECT ' . columns('a') . ", b.n AS other FROM posts a JOIN $other b ON $on",
		masters => [ 'posts', $other ]
	};
}

sub latest
{
	my ($type) = @_;
	my $columns = pick('v.id', 'v.id', 'v.id, v.kind', 'v.n');
	my $sql = pick(
		sub { "SELECT $columns FROM vehicles_latest v WHERE " . of_row(where($type), 'v', $type) },
		(   sub {
				"SELECT $columns, s.n AS fence FROM vehicles_latest v JOIN subs s ON "
				  . joined_to(of_row(spatial($type) . maybe(' AND ' . textual()), 'v', $type), 's');
			}) x 2,
		sub {
			'SELECT a.id, b.id AS other FROM vehicles_latest a JOIN vehicles_latest b ON a.id < b.id AND '
			  . meet($type);
		},
		sub {
			'SELECT a.id, b.id AS rider FROM vehicles_latest a JOIN riders_latest b ON '
			  . meet($type);
		})->();

	return { sql => $sql, emit => 'changes' };
}

sub moves
{
	my ($type) = @_;
	my $crosses = of_row(
		pick(
			'ST_Intersects({geometry}, {area})',
			'ST_DWithin({geometry}, {spot}, {degrees})',
			'{geometry} && {area}',
			'ST_DWithin({geography}, {site}, {metres})'),
		'm', $type, 'm.path');
	my $columns = pick('m.n', 'm.id', 'm.n, ST_AsText(m.path) AS path');

	# For a line of no length PostGIS's answer depends on its cache, so it is no oracle.
	$crosses .= ' AND ST_Length(m.path::geometry) > 0' if $crosses =~ /ST_Intersects/;

	return {
		sql => chance(0.3)
		? "SELECT $columns FROM vehicles_moves m WHERE $crosses"
		: "SELECT $columns, s.n AS fence FROM vehicles_moves m JOIN subs s ON "
		  . joined_to($crosses, 's')
	};
}

# Ties may be broken in any way, so the output is the distance and not the neighbour.
sub nearest
{
	my ($type, @conditions) = @_;
	my $cast = $type eq 'geometry' && chance(0.25) ? '::geography' : '';
	my $point = $cast || $type eq 'geography' ? 'site' : 'spot';

	push @conditions, of_row(textual(), 'v', $type) if chance(0.5);
	my $from = pick('vehicles_latest', 'vehicles_latest', 'vehicles') . ' v'
	  . (@conditions ? ' WHERE ' . join(' AND ', @conditions) : '');
	my $k = pick(1, 2, 3, 5);
	my ($outer, $key, $focus) =
	  @{ pick([], [ 'subs r', 'r.n', "r.$point" ], [ 'riders_latest r', 'r.id', "r.geom$cast" ]) };
	my $distance = "v.geom$cast <-> " . ($focus // "{$point:here}");

	return {
		sql => $outer
		? "SELECT $key, round(b.d::numeric, 4) AS d FROM $outer, LATERAL"
		  . " (SELECT $distance AS d FROM $from ORDER BY $distance LIMIT $k) b"
		: "SELECT round(($distance)::numeric, 4) AS d FROM $from ORDER BY $distance LIMIT $k",
		emit => $outer && $outer =~ /subs/ && $from !~ /_latest/ ? undef : 'changes',
		modes => ['changes']
	};
}

sub nearest_recent
{
	my ($type) = @_;

	return nearest($type, "v.t > tornado.clock('vehicles') - interval '" . between(1, 10) . " min'");
}

# The time is in the output, so that a row that leaves the window as it is renewed is plainly new.
sub window
{
	my ($type) = @_;
	my $edge = "tornado.clock('vehicles') - interval '" . between(1, 10) . " min'";
	my $recent = 'v.t ' . pick('>', '>=') . " $edge";
	my $also = maybe(' AND ' . of_row(where($type), 'v', $type));
	my $on = joined_to(of_row(spatial($type), 'v', $type), 's');

	return pick(
		{ sql => "SELECT v.n, v.t FROM vehicles v WHERE $recent$also" },
		{ sql => "SELECT v.n, v.t, s.n AS fence FROM vehicles v JOIN subs s ON $on WHERE $recent" },
		{ sql => "SELECT v.id FROM vehicles_latest v WHERE $recent$also", @only_changes },
		{
			sql => 'SELECT v.id FROM vehicles_latest v WHERE v.t '
			  . pick('<', '<=')
			  . " $edge$also",
			@only_changes
		});
}

sub tree
{
	my ($type) = @_;
	my ($where, $or) = map { of_row(where($type), 'p', $type) } 1, 2;
	my $on = joined_to(of_row(spatial($type), 'p', $type), 's');
	my $either = pick('UNION', 'UNION ALL', 'INTERSECT');

	return pick(
		{
			sql => "SELECT p.kind, count(*), max(p.t) FROM posts p WHERE $where GROUP BY 1",
			@only_changes
		},
		{
			sql =>
			  "SELECT s.n, count(*) FROM posts p JOIN subs s ON $on GROUP BY 1 HAVING count(*) > 1",
			@only_changes
		},
		{ sql => "SELECT DISTINCT p.kind FROM posts p WHERE $where", @only_changes },
		{
			sql => "SELECT s.n FROM subs s WHERE NOT EXISTS (SELECT FROM posts p WHERE $on)",
			@only_changes
		},
		{ sql => "SELECT s.n, p.n AS post FROM subs s LEFT JOIN posts p ON $on", @only_changes },
		{ sql => "SELECT p.n FROM posts p WHERE $where ORDER BY p.n DESC LIMIT 3", @only_changes },
		map { +{ sql => $_, emit => undef, modes => ['changes'] } }
		  "SELECT p.id FROM posts p WHERE $where $either SELECT p.id FROM posts p WHERE $or",
		"SELECT p.n, rank() OVER (ORDER BY p.kind) FROM posts p WHERE $where");
}

sub tree_match
{
	my ($type) = @_;
	my $on = joined_to(of_row(spatial($type), 'p', $type), 's');
	my $meet = meet($type);

	return {
		modes => ['matches'],
		sql => pick(
			"SELECT p.n FROM posts p WHERE NOT EXISTS (SELECT FROM subs s WHERE $on)",
			"SELECT p.n, (SELECT count(*) FROM subs s WHERE $on) FROM posts p",
			"SELECT p.n, s.n AS sub FROM posts p LEFT JOIN subs s ON $on",
			"SELECT a.n, b.n AS other, (SELECT 1) AS one FROM posts a JOIN posts b ON $meet",
			"SELECT a.n FROM posts a WHERE EXISTS (SELECT FROM posts b WHERE $meet AND b.n <> a.n)")
	};
}

# The same query, joined with one row that only the strategy general can make.
sub recursive
{
	my ($query) = @_;
	my $one = 'WITH RECURSIVE one(i) AS (SELECT 1 UNION SELECT i FROM one)';
	my $limit = $query->{modes}[0] eq 'changes' ? 'LIMIT ALL' : '';    # which keeps that the default

	return { %$query, sql => "$one SELECT q.* FROM ($query->{sql}) q, one $limit" };
}

# "order" is how much of a feed's order is certain:
#   rows     the results of each written row, one row after the other
#   stable   no oracle says which, but it is the same on any number of evaluators
#   none     only what it adds up to
#
# "frozen" is for queries that see tables as of their round: nothing changes but new stream rows.
my @families = (
	filters => { make => \&filter, queries => 40, tables => [qw(posts)], locations => 'any' },
	joins => {
		make => \&subscription,
		queries => 14,
		tables => [qw(posts subs users)],
		locations => 'any'
	},
	streams => { make => \&two_streams, queries => 6, tables => [qw(posts photos)] },
	latest => { make => \&latest, queries => 10, tables => [qw(vehicles riders subs)] },
	moves => { make => \&moves, queries => 6, tables => [qw(vehicles subs)], locations => 'track' },
	knn =>
	  { make => \&nearest, queries => 10, tables => [qw(vehicles riders subs)], order => 'none' },
	knn_windows => {
		make => \&nearest_recent,
		queries => 6,
		tables => [qw(vehicles riders subs)],
		order => 'none',
		clock => 'event'
	},
	windows => {
		make => \&window,
		queries => 10,
		tables => [qw(vehicles subs)],
		order => 'stable',
		clock => 'event'
	},
	trees => { make => \&tree, queries => 8, tables => [qw(posts subs)], order => 'none' },
	tree_matches => { make => \&tree_match, queries => 5, tables => [qw(posts subs)] },
	general => {
		make => sub { recursive(tree(@_)) },
		queries => 3,
		tables => [qw(posts subs)],
		order => 'none',
		strategy => 'general'
	},
	general_matches => {
		make => sub { recursive(tree_match(@_)) },
		queries => 5,
		tables => [qw(posts subs)],
		order => 'none',
		strategy => 'general',
		frozen => 1
	});

sub family_names
{
	return grep { !ref } @families;
}

sub family
{
	my ($name) = @_;
	my $family = {@families}->{$name}
	  or die "there is no family \"$name\", only: @{[ family_names() ]}\n";

	return {
		locations => 'points',
		order => 'rows',
		strategy => 'indexed',
		clock => 'wall',
		%$family
	};
}

1;
