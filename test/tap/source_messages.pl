# What a message's keys and values make of a row.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use SourceTest qw(source shows listener url_of answer);
use Test::More;
use TornadoTest qw(start_node stop_node rows);

local $ENV{no_proxy} = '*';
my $node = start_node('messages');
my $serial = 0;

# check(COLUMNS, EXPRESSION, MESSAGE => TEXT, ...): send messages to a new stream with these columns.
# A row's expression must print the text; where that is undef, the message must be skipped.
sub check
{
	my ($columns, $expression, @cases) = @_;
	my ($definition, $setup) = split /;/, $columns, 2;
	my $table = 't' . ++$serial;
	my $listener = listener();
	my (@messages, @expected);

	while (my ($message, $text) = splice @cases, 0, 2)
	{
		push @messages, $message;
		push @expected, $text if defined $text;
	}
	$node->safe_psql(
		'postgres', "CREATE TABLE $table (n serial, $definition); SELECT tornado.create_stream('$table');"
		  . ($setup // '') =~ s/\$table/$table/gr);
	source($node, $table, 'http', $table, url => url_of($listener));
	my $client = answer($listener, 'application/x-ndjson', join '', map { "$_\n" } @messages);
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	shows($node, $table, 'rows + errors', scalar @messages, "$definition: all are read");
	is_deeply([ rows($node, "SELECT coalesce(($expression)::text, 'NULL') FROM $table ORDER BY n") ],
		\@expected, "$definition: the rows");
	$node->safe_psql('postgres', "DROP TABLE $table");
	return;
}

check(
	'id integer DEFAULT 7, "Id" integer, body text, twice integer GENERATED ALWAYS AS (2 * id) STORED',
	'id, "Id", body, twice',
	'{"id": 1, "Id": 2, "BODY": "a", "unknown": [{}], "twice": 0}' => '(1,2,a,2)',
	'{"ID": 3, "id": 4}' => '(4,,,8)',
	'{"body": "b"}' => '(7,,b,14)',
	'{"id": null, "body": {"a": 1}}' => '(,,"{""a"": 1}",)',
	'{"id": "5", "body": 1.50}' => '(5,,1.50,10)',
	'{"id": 6.0, "body": "\u00e9\ud83d\ude00\'); --"}' => qq{(6,,"\xC3\xA9\xF0\x9F\x98\x80'); --",12)},
	'{"id": 1, "i\u0064": 2, "body": [1, {"a": "}"}]}' => '(2,,"[1, {""a"": ""}""}]",4)',
	(   map { $_ => undef } '{"id": 1,}', '{"id" 1}', '{"id": 1 "a": 2}', '{"id": }', '{"id": 1', '{"id":', '{"id": 01}',
		'{"id": 1, "a": [}]}', '{"id": 1, "a": [1 2]}', '{"id": 1, "a": tru}', '{"id": 1, "a": "\x"}', '{"id": 1}}', '{id: 1}'),
	'{"id": 1e3}' => '(1000,,,2000)',
	'{"id": 8, "unused": "\ud83d", "\u0000": 1}' => '(8,,,16)',
	'{"body": "a\u0000\ude00\ud83d\ud83d\ude00"}' => '(7,,a' . "\xEF\xBF\xBD" x 3 . "\xF0\x9F\x98\x80,14)",
	'{"body": "\\\\u0000"}' => '(7,,"\\\\u0000",14)',
	map { $_ => undef } '{"id": 1.5}', '{"id": 2000000000}', '{"id": 1e99}', '{"body": "\u00"}',
	qq({"body": "\xE9"}), '{}', '{"ping": 1}', '[{"id": 1}]', '1', '{"id": 1} x', '{"body": ' . '[' x 100_000);

sub point
{
	my ($position) = @_;

	return qq({"type": "Point", "coordinates": [$position]});
}

sub crs
{
	my ($name) = @_;

	return qq({"type": "name", "properties": {"name": "$name"}});
}

my $point = point('1, 2');
for my $type ('geometry(Point, 4326)', 'geography')
{
	check(
		"id integer, place $type", 'ST_AsEWKT(place)',
		(   map { $_ => 'SRID=4326;POINT(1 2)' } qq({"place": $point}),
			'{"place": "POINT(1 2)"}',
			'{"place": "SRID=4326;POINT(1 2)"}',
			'{"place": "0101000020E6100000000000000000F03F0000000000000040"}',
			'{"place": "' . $point =~ s/"/\\"/gr . '"}',
			'{"place": [1, 2]}',
			'{"place": {"lat": 2, "lng": 1}}',
			qq({"place": {"type": "Feature", "geometry": $point}}),
			'{"lon": 1, "lat": 2}', $point,
			'{"place": {"type": "Point", "coordinates": [1, 2, null]}}',
			'{"place": [1, 2, 3]}',
			'{"place": {"type": "Point", "coordinates": ["1", "2"], "crs": null}}',
			qq({"type": "Feature", "geometry": $point, "crs": ${\ crs('urn:ogc:def:crs:OGC:1.3:CRS84') }}),
			'{"Longitude": "1", "Latitude": "2", "place": null}',
			'{"lon": 5, "lat": 5, "place": "POINT(1 2)"}',
			qq({"type": "Feature", "geometry": $point, "properties": {"id": 1}})),
		(map { $_ => 'NULL' } '{"id": 1, "lon": 1}', '{"id": 1, "lon": "", "lat": null}', '{"place": ""}'),
		(map { +qq({"place": $_}) => 'NULL' } '[null, null]', '{"lat": null, "lon": null}', point('null, null'), point('')),
		(map { +qq({"place": $_}) => undef } map { point($_) } '1, null', '"east", 2', '35.7, 139.7', '181, 0', '[1, 2]'),
		'{"place": {"type": "LineString", "coordinates": [[0, 0], [null, null]]}}' => undef,
		qq({"type": "Feature", "geometry": $point, "crs": ${\ crs('mars') }}) => undef,
		map { $_ => undef } '{"lon": 1, "lat": 91}', '{"lon": "NaN", "lat": 2}', '{"lon": "east", "lat": 2}',
		'{"place": "POINT(1"}', '{"place": {"type": "Point"', '{"place": {}}', '{"place": [1]}', '{"place": true}');
}
check(
	'place geography(Point)', 'ST_AsText(place, 1)',
	(   map { $_ => 'POINT(24.9 60.2)' } '{"place": ' . point('24.9, 60.2, 7.5') . '}',
		'{"place": "POINT Z (24.9 60.2 7.5)"}',
		'{"place": "SRID=3857;POINT(2776000 8437000)"}',
		'{"type": "Feature", "geometry": ' . point('2776000, 8437000') . ', "crs": ' . crs('EPSG:3857') . '}',
		'{"type": "Point", "coordinates": [2776000, 8437000], "crs": ' . crs('urn:ogc:def:crs:EPSG::3857') . '}'),
	'{"place": "POINT(35.7 139.7)"}' => undef);
check(
	'place geometry(MultiPointZ, 4326)', 'ST_AsEWKT(place)',
	(map { +qq({"place": $_}) => 'SRID=4326;MULTIPOINT(1 2 3)' } point('1, 2, 3'), '[1, 2, 3]'),
	qq({"place": $point}) => undef);

# What PostGIS writes as GeoJSON comes back as it was.
my @shapes = (
	'POINT(-180 90)', 'POINT Z (1e-07 2.123456789 -3)', 'LINESTRING(0 0,1 1)', 'LINESTRING EMPTY',
	'POLYGON((0 0,9 0,0 9,0 0),(1 1,2 1,1 2,1 1))', 'MULTIPOINT((1 2),(3 4))', 'MULTILINESTRING Z ((0 0 1,1 1 2))',
	'MULTIPOLYGON(((0 0,1 0,0 1,0 0)),((5 5,6 5,5 6,5 5)))', 'GEOMETRYCOLLECTION(POINT(1 2),LINESTRING(0 0,1 1))');
check('place geometry', 'ST_AsText(place)',
	map { split /\|/ } rows($node, "SELECT ST_AsGeoJSON(g), ST_AsText(g) FROM unnest('{${\ join ':', @shapes }}'::geometry[]) g"));
check(
	'place geometry(Point, 3857)', 'round(ST_X(place))',
	'{"lon": 1, "lat": 0}' => 111319,
	qq({"place": $point}) => 111319,
	'{"place": "POINT(5 5)"}' => 5,
	'{"place": "LINESTRING(0 0, 1 1)"}' => undef);
check(
	'id integer, name text', 'id, name',
	qq({"type": "Feature", "id": 1, "geometry": null, "properties": {"name": "a"}}) => '(1,a)',
	qq({"geometry": $point, "properties": {"id": 3}}) => '(3,)',
	qq({"type": "Feature", "id": "x", "geometry": null, "properties": {"id": 2}}) => '(2,)');
check(
	'id integer, t timestamptz', q{CASE WHEN t > '2024-01-01' THEN 'arrival' ELSE t::text END},
	'{"t": "2020-01-01T01:00:00+01:00"}' => '2020-01-01 00:00:00+00',
	'{"t": 1577836800.5}' => '2020-01-01 00:00:00.5+00',
	'{"t": 1577836800000}' => '2020-01-01 00:00:00+00',
	'{"id": 1}' => 'arrival',
	'{"t": null}' => 'NULL',
	(   map { +qq({"t": $_}) => '2020-01-01 00:00:00.25+00' } 1577836800250000, '1577836800250000000',
		'"1577836800.25"', '"1577836800250"', '" 1577836800250000 "'),
	'{"t": "20200101"}' => '2020-01-01 00:00:00+00',
	'{"t": -86400}' => '1969-12-31 00:00:00+00',
	map { +qq({"t": $_}) => undef } '1e30', '20200101000000', '"202001010000"');
check(
	q{t timestamp, day date, times timestamp[]; ALTER DATABASE postgres SET timezone = 'Asia/Tokyo'},
	q{concat_ws(' ', t, day, times)},
	'{"t": "2020-01-01T10:00:00-06:00", "day": "1577923199"}' => '2020-01-01 16:00:00 2020-01-01',
	'{"t": "2020-01-01T10:00:00", "day": "2020-01-01T23:00:00-06:00"}' => '2020-01-01 10:00:00 2020-01-01',
	'{"t": 1577836800, "times": [0, "2020-01-01 01:00+01"]}' =>
	  '2020-01-01 00:00:00 {"1970-01-01 00:00:00","2020-01-01 00:00:00"}');
check(
	'tags varchar(3)[], extra jsonb, ok boolean', q{concat_ws(' ', tags, extra, ok)},
	'{"tags": ["a,", "\"\\\\", null, 1], "extra": {"a": [1]}, "ok": true}' => '{"a,","\"\\\\",NULL,1} {"a": [1]} t',
	'{"extra": -1.50, "ok": 1}' => '-1.50 t',
	'{"tags": [], "extra": "s", "ok": "no"}' => '{} "s" f',
	'{"tags": ["long"]}' => undef);

# Constraints, triggers and policies are those of any INSERT, and cost only the message at fault.
check(
	q{id integer UNIQUE DEFERRABLE INITIALLY DEFERRED CHECK (id > 0), note text;
	CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
		IF NEW.id = 3 THEN RAISE 'not three'; END IF;
		NEW.note = ST_AsText(ST_Point(NEW.id, 0));
		RETURN NEW;
	END $$;
	CREATE TRIGGER note BEFORE INSERT ON $table FOR EACH ROW EXECUTE FUNCTION note()},
	'note',
	'{"id": 1}' => 'POINT(1 0)',
	'{"id":  1}' => undef,
	'{"id": 0}' => undef,
	'{"id": 2}' => 'POINT(2 0)',
	'{"id": 3}' => undef,
	'{"id": 4}' => 'POINT(4 0)');

stop_node($node);
done_testing();
