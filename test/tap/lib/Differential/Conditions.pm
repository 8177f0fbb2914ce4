# Random conditions, as templates.
#
# {geometry}, {geography}, {geom}, {body}, {tsv} and {kind} are the stream row's; the first two are
# its location, cast if need be.  Any other name is an operand (see Values.pm).
package Differential::Conditions;

use strict;
use warnings FATAL => 'all';

use Differential::Values qw(pick chance);
use Exporter qw(import);
use List::Util qw(shuffle);

our @EXPORT_OK = qw(reshuffle spatial textual condition of_row joined_to);

my %spellings = (
	geometry => [
		'ST_Intersects({geometry}, {area})',
		'ST_Intersects({area}, {geometry})',
		'ST_Intersects({geometry}, {route})',
		'ST_Covers({area}, {geometry})',
		'ST_Covers({geometry}, {spot})',
		'ST_CoveredBy({geometry}, {area})',
		'ST_Contains({area}, {geometry})',
		'ST_Within({geometry}, {area})',
		'ST_Touches({geometry}, {area})',
		'ST_DWithin({geometry}, {spot}, {degrees})',
		'ST_DWithin({area}, {geometry}, {degrees})',
		'ST_Distance({geometry}, {route}) <= {degrees}',
		'{geometry} && {area}',
		'{geometry} <-> {spot} < {degrees}',
		'{geometry} <-> {spot} > {degrees}',
		'tornado.inside({geom}, {area})',
		'tornado.within_distance({geometry}, {spot}, {metres})',
	],
	geography => [
		'ST_Intersects({geography}, {zone})',
		'ST_Intersects({zone}, {geography})',
		'ST_Covers({zone}, {geography})',
		'ST_CoveredBy({geography}, {zone})',
		'ST_DWithin({geography}, {site}, {metres})',
		'ST_DWithin({site}, {geography}, {metres}, false)',
		'ST_DWithin({geography}, {zone}, {metres})',
		'ST_Distance({geography}, {site}) <= {metres}',
		'{geography} && {zone}',
		'{geography} <-> {site} < {metres}',
		'tornado.inside({geography}, {zone})',
		'tornado.inside({geom}, {area})',
		'tornado.within_distance({geography}, {site}, {metres})',
	],
	text => [
		'tornado.contains({body}, {word})',
		'tornado.contains({body}, {word}, {word})',
		'tornado.contains({body}, VARIADIC {keywords})',
		'tornado.overlaps({body}, {word}, {word})',
		'tornado.overlaps({body}, VARIADIC {keywords})',
		'tornado.overlaps({tsv}, {lexemes})',
		'{tsv} @@ {tsq}',
		'{tsq} @@ {tsv}',
		"to_tsvector('simple', {body}) @@ {tsq}",
		"{tsv} @@ plainto_tsquery('english', {word})",
		'{body} % {phrase}',
		'{phrase} <% {body}',
		'similarity({body}, {phrase}) >= 0.25',
		'{body} LIKE {pattern}',
		'{body} ILIKE {pattern}',
	],
	plain => [ '{kind} = {number}', '{kind} <> {number}', '{body} IS NULL', '{geom} IS NULL' ]);

# Spellings are dealt like cards, so that even a short run has them all.
my %decks;

sub reshuffle { %decks = (); return }

sub deal
{
	my ($deck) = @_;

	$decks{$deck} = [ shuffle @{ $spellings{$deck} } ] unless @{ $decks{$deck} // [] };
	return pop @{ $decks{$deck} };
}

# Mostly for the column's own type, sometimes through a cast.
sub spatial
{
	my ($type) = @_;

	return deal(chance(0.75) ? $type : pick('geometry', 'geography'));
}

sub textual { return deal('text') }

sub condition
{
	my ($type, $depth) = @_;

	return chance(0.1) ? deal('plain') : chance(0.5) ? spatial($type) : textual()
	  if $depth == 0 || chance(0.25);
	return 'NOT (' . condition($type, $depth - 1) . ')' if chance(0.2);
	return '(' . join(pick(' AND ', ' OR '), map { condition($type, $depth - 1) } 1, 2) . ')';
}

# Fill in the row's side; its location, of this type, is ALIAS.geom unless another is given.
sub of_row
{
	my ($template, $alias, $type, $location) = @_;

	$location //= "$alias.geom";
	return $template =~ s/\{(?:geom|$type)\}/$location/gr =~
	  s/\{(geometry|geography)\}/${location}::$1/gr =~ s/\{(body|tsv|kind)\}/$alias.$1/gr;
}

# Take most operands from a joined table; the others remain, to become constants.
sub joined_to
{
	my ($template, $alias) = @_;

	return $template =~ s/\{(\w+)\}/chance(0.9) ? "$alias.$1" : "{$1}"/ger;
}

1;
