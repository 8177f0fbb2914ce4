# Random places and texts, crowded where mistakes are likely and so that conditions often hold.
#
# Planar shapes lie on a grid, where arithmetic is exact and points fall on boundaries.  Spherical
# areas do not: PostGIS itself decides a point on such an edge differently from call to call.
package Differential::Values;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use JSON::PP ();
use List::Util qw(max min);
use TornadoTest qw(literal);

our @EXPORT_OK = qw(pick chance between location sentence operand operand_kinds operand_type);

sub pick { my @choices = @_; return $choices[ rand @choices ] }
sub chance { my ($probability) = @_; return rand() < $probability }
sub between { my ($low, $high) = @_; return $low + int rand($high - $low + 1) }

# Where the stirrer has partitions meet, the antimeridian, and the poles.
my @centres = (([ 0, 0 ]) x 8, ([ 180, 20 ]) x 3, ([ 0, 89 ]) x 2, [ 0, -89 ]);

sub wrapped
{
	my ($x, $y) = @_;

	$x -= 360 if $x > 180 || ($x == 180 && chance(0.5));
	$x += 360 if $x < -180;
	return [ map { 0 + sprintf '%.4f', $_ } $x, max(-90, min(90, $y)) ];
}

sub near
{
	my ($centre) = @_;
	my ($x, $y) = @$centre;

	$x = 45 * between(-4, 4) if abs $y > 80;
	return wrapped(map { $_ + (chance(0.7) ? between(-3, 3) / 2 : rand(4) - 2) } $x, $y);
}

sub point { return [ Point => near(pick(@centres)) ] }

sub line
{
	my $centre = pick(@centres);
	my ($from, $to) = (near($centre), near($centre));

	# Both ends at one pole, or on both sides of the antimeridian, would be one place.
	return $from->[1] == $to->[1] && (abs $from->[1] == 90 || abs $from->[0] == abs $to->[0])
	  ? [ Point => $from ]
	  : [ LineString => [ $from, $to ] ];
}

sub ring { my @vertices = @_; return [ @vertices, $vertices[0] ] }

sub box
{
	my ($x, $y, $width, $height) = @_;

	return ring(
		[ $x - $width, $y - $height ],
		[ $x + $width, $y - $height ],
		[ $x + $width, $y + $height ],
		[ $x - $width, $y + $height ]);
}

sub planar_area
{
	my ($x, $y) = map { int(2 * $_) / 2 } @{ near(pick(@centres)) };
	my ($width, $height) = (between(1, 4) / 2, between(1, 4) / 2);

	$width *= 50 if abs $y > 80 || chance(0.05);
	return pick(
		([ Polygon => [ box($x, $y, $width, $height) ] ]) x 3,
		[ Polygon => [ box($x, $y, $width + 1, $height + 1), box($x, $y, 0.5, 0.5) ] ],
		[
			Polygon =>
			  [ ring([ $x - 2, $y - 2 ], [ $x + 2, $y - 2 ], [ $x, $y ], [ $x - 2, $y + 2 ]) ]
		],
		[ MultiPolygon => [ [ box($x, $y, $width, 1) ], [ box(-$x, $y - 2, 1, 0.5) ] ] ]);
}

sub spherical_area
{
	my ($x, $y) = @{ pick(@centres) };
	my @corners = ([ -1, -1 ], [ 1, -1 ], [ 1, 1 ], [ -1, 1 ]);

	if (abs $y > 80)
	{
		my $side = $y <=> 0;

		return [ Polygon =>
			  [ ring(map { wrapped($_ + rand 20, $side * (88 + rand 1.5)) } -170, -80, 10, 100) ] ];
	}
	($x, $y) = ($x + rand(2) - 1, $y + rand(2) - 1);
	my $outline = sub {
		my ($size) = @_;
		return ring(
			map { wrapped($x + $_->[0] * $size * (1 + rand), $y + $_->[1] * $size * (1 + rand)) }
			  @corners);
	};
	return [ Polygon => [ $outline->(0.9), chance(0.25) ? $outline->(0.3) : () ] ];
}

sub wkt_of
{
	my ($list) = @_;

	return ref $list->[0] ? '(' . join(',', map { wkt_of($_) } @$list) . ')' : "@$list";
}

sub wkt
{
	my ($type, $coordinates) = @{ shift() };

	return 'SRID=4326;' . uc($type) . wkt_of($type eq 'Point' ? [$coordinates] : $coordinates);
}

# A stream row's location.  A "track" has no empty points, and no poles to join by a line.
sub location
{
	my ($sort) = @_;

	return scalar undef if chance(0.04);
	return wkt([ Point => near(pick(grep { abs $_->[1] < 80 } @centres)) ]) if $sort eq 'track';
	return 'SRID=4326;POINT EMPTY' if chance(0.04);
	return wkt($sort eq 'any' && chance(0.25) ? line() : point());
}

my @words = ((qw(flood fire taxi)) x 3, qw(flooding floods hail road roads the 42 café москва));

sub word { return pick(@words) }

sub sentence
{
	return scalar undef if chance(0.04);
	return join '', map {
		(chance(0.15) ? word() =~ tr/a-z/A-Z/r =~ s/CAF/caf/r : word())
		  . pick((' ') x 4, ', ', '-', '! ')
	} 1 .. pick(0, 1, 2, 2, 3, 3, 4, 5);
}

sub tsquery
{
	my ($depth) = @_;

	return pick(qw(flood flood fire taxi hail road café flo:* fi:* ro:*))
	  if $depth == 0 || chance(0.3);
	return '!' . tsquery($depth - 1) if chance(0.15);
	return
		'('
	  . tsquery($depth - 1)
	  . pick(' & ', ' & ', ' | ', ' | ', ' <-> ', ' <2> ')
	  . tsquery($depth - 1) . ')';
}

# Each of these gives a value as input text, as an SQL literal, and as a parameter's JSON.
sub string
{
	my ($text) = @_;

	return { text => $text, sql => literal($text), json => qq{"$text"} };
}

sub number
{
	my ($number) = @_;

	return { text => $number, sql => $number, json => $number };
}

sub array
{
	my @items = @_;

	return {
		text => '{' . join(',', map { qq{"$_"} } @items) . '}',
		sql => 'ARRAY[' . join(', ', map { literal($_) } @items) . ']',
		json => '[' . join(',', map { qq{"$_"} } @items) . ']'
	};
}

sub shape
{
	my ($shape) = @_;
	my $coordinates = JSON::PP->new->encode($shape->[1]) =~ tr/"//dr;

	return {
		text => wkt($shape),
		sql => literal(wkt($shape)) . '::geometry',
		json => qq{{"type":"$shape->[0]","coordinates":$coordinates}}
	};
}

# What a row is compared with: a query's constant, or the column of this name in a joined table.
my %operands = (
	area => [ geometry => sub { shape(planar_area()) } ],
	zone => [ geography => sub { shape(spherical_area()) } ],
	spot => [ geometry => sub { shape(point()) } ],
	site => [ geography => sub { shape(point()) } ],
	route => [ geometry => sub { shape(line()) } ],
	degrees => [ float8 => sub { number(pick(0, 0.5, 1, 1, 1.5, 2.5, 200)) } ],
	metres =>
	  [ float8 => sub { number(pick(1, 55500, 111000, 111300, 160000, 250000, 11000000)) } ],
	word => [ text => sub { string(chance(0.9) ? word() : pick('!', 'FIRE flood', 'unheard')) } ],
	keywords => [
		'text[]' => sub {
			array(map { word() } 1 .. pick(1, 1, 2, 2, 3));
		}
	],
	tsq => [ tsquery => sub { string(tsquery(2)) } ],
	lexemes => [ tsvector => sub { string(word() . ' ' . word()) } ],
	phrase => [
		text => sub { string(pick('floding', 'taxy', 'fire flod', 'raod', word() . ' ' . word())) }
	],
	pattern => [
		text =>
		  sub { string(pick('%flood%', 'fire%', '%ta_i%', '%ood%fire%', '%o%', '%café%', '%')) }
	],
	number => [ int => sub { number(between(0, 3)) } ],);

sub operand_kinds { my @kinds = sort keys %operands; return @kinds }
sub operand_type { my ($kind) = @_; return $operands{$kind}[0] }
sub operand { my ($kind) = @_; return $operands{$kind}[1]->() }

1;
