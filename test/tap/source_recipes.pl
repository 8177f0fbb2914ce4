# Runs docs/recipes.md against mocks in the shapes of those feeds.  The data is made up.
use strict;
use warnings FATAL => 'all';

use FindBin;
use IPC::Run;
use PostgreSQL::Test::Utils;
use SourceTest qw(becomes shows listener url_of answer mqtt_broker kafka_cluster);
use Test::More;
use TornadoTest qw(start_node stop_node);

local $ENV{no_proxy} = '*';
my $node = start_node('recipes');
my $recipes = slurp_file("$FindBin::RealBin/../../docs/recipes.md");
my $mqtt_port = mqtt_broker();
my ($brokers) = kafka_cluster();
my $noon = '2025-06-01 12:00:00+00';

# Give a recipe's source a mock's address, and only then activate it.
sub redirect
{
	my ($name, $address) = @_;

	$node->safe_psql(
		'postgres', "SELECT tornado.create_source(name, wrapper, target, options || '{$address}', replace => true)
		FROM tornado.sources WHERE name = '$name'; SELECT tornado.activate('$name')");
	return;
}

# Answer the source's polls with these documents.
sub serve
{
	my ($name, $type, @documents) = @_;
	my $listener = listener();

	redirect($name, qq("url": "${\ url_of($listener) }", "poll": "20 ms"));
	close answer($listener, $type, $_) for @documents;
	return;
}

sub publish
{
	my ($name, @messages) = @_;

	redirect($name, qq("host": "127.0.0.1", "port": $mqtt_port, "tls": false));
	shows($node, $name, 'state', 'connected', "$name connects");
	while (my ($topic, $message) = splice @messages, 0, 2)
	{
		system_or_bail(qw(mosquitto_pub -h 127.0.0.1 -q 1 -p), $mqtt_port, '-t', $topic, '-m', $message);
	}
	return;
}

sub gives
{
	my ($name, $query, @rows) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	becomes($node, "$query ORDER BY 1, 2", join("\n", @rows), "$name gives its rows");
	shows($node, $name, 'errors', '0', 'and skips nothing');
	$node->safe_psql('postgres', "SELECT tornado.drop_source('$name')");
	return;
}

unlike($recipes, qr/activate\(/, 'no recipe connects by itself') or die;
$node->safe_psql('postgres', $_) for $recipes =~ /^```sql\n(.*?)^```$/msg;

sub quakes
{
	my (%magnitudes) = @_;
	my $features = join ",\n", map {
		qq({"type":"Feature","properties":{"mag":$magnitudes{$_},"place":"3 km N of Nowhere","time":1748779200000,"tz":null,)
		  . qq("type":"earthquake","title":"Near Nowhere"},"geometry":{"type":"Point","coordinates":[-120.5,36.25,8.1]},"id":"$_"})
	} sort keys %magnitudes;

	return qq({"type":"FeatureCollection","metadata":{"status":200},"features":[$features],"bbox":[-121,36,0,-120,37,9]});
}
serve('usgs', 'application/json; charset=utf-8', quakes(xx1 => 1.5), quakes(), quakes(xx1 => 1.75, xx2 => 'null'));
gives('usgs', 'SELECT id, mag, time, ST_AsText(geom) FROM quakes', "xx1|1.75|$noon|POINT(-120.5 36.25)", "xx2||$noon|POINT(-120.5 36.25)");

serve('nws', 'application/geo+json', (<<'JSON') x 2);
{
    "@context": ["https://example.com/context", {"@version": "1.1"}],
    "type": "FeatureCollection",
    "features": [
        {
            "id": "https://example.com/alerts/urn:oid:1", "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": [[[-97, 35], [-96, 35], [-96, 36], [-97, 35]]]},
            "properties": {"id": "urn:oid:1", "areaDesc": "Nowhere", "sent": "2025-06-01T07:00:00-05:00",
                           "expires": "2025-06-01T08:00:00-05:00", "event": "Flood Warning", "headline": "High water"}
        },
        {
            "id": "https://example.com/alerts/urn:oid:2", "type": "Feature", "geometry": null,
            "properties": {"id": "urn:oid:2", "sent": "2025-06-01T04:00:00-08:00", "event": "Wind Advisory", "headline": null}
        }
    ],
    "title": "Current alerts"
}
JSON
gives(
	'nws', 'SELECT id, event, sent, ST_AsText(area) FROM weather',
	"urn:oid:1|Flood Warning|$noon|MULTIPOLYGON(((-97 35,-96 35,-96 36,-97 35)))",
	"urn:oid:2|Wind Advisory|$noon|");

serve(
	'gbfs', 'application/json',
	'{"last_updated": 1748779200, "ttl": 0, "data": {"bikes": [{"bike_id": "a", "lat": 1, "lon": 2, "is_reserved": 0},
	  {"bike_id": "b", "lat": 3, "lon": 4, "is_reserved": 1}]}}',
	'{"last_updated": "2025-06-01T14:00:00+02:00", "version": "3.0", "data": {"vehicles": [
	  {"vehicle_id": "a", "lat": 5, "lon": 6, "is_reserved": true}, {"vehicle_id": "c", "station_id": "s", "is_reserved": false}]}}');
gives('gbfs', 'SELECT id, reserved, t, ST_AsText(geom) FROM bikes', "a|t|$noon|POINT(6 5)", "b|t|$noon|POINT(4 3)", "c|f|$noon|");

my $plane = '["aaa001", "XYZ12   ", "Nowhere", 1748779200, 1748779201, 8.5, 47.25, 900.5, false, 80, 270, 0, null, 930, "1000", false, 0]';
my $lost = '["aaa002", "", "Nowhere", null, 1748779201, null, null, null, true, 0, 0, null, null, null, null, false, 0]';
serve('opensky', 'application/json', map { qq({"time": 1748779205, "states": $_}) } 'null', "[$plane, $lost]",
	"[$plane, " . $plane =~ s/001/003/r . ']');
gives('opensky', 'SELECT icao24, callsign, t, ST_AsText(geom) FROM flights', map { "$_|XYZ12|$noon|POINT(8.5 47.25)" } qw(aaa001 aaa003));

my $fix = '{"_type": "location", "tid": "p1", "acc": 12, "alt": 30, "lat": 52.5, "lon": 13.25, "tst": 1748779200}';
publish('owntracks', 'owntracks/ann/phone' => '{"_type": "lwt", "tst": 1}', map { ("owntracks/$_/phone" => $fix) } qw(ann ann bob));
gives('owntracks', 'SELECT device, t, ST_AsText(geom) FROM phones', map { "$_/phone|$noon|POINT(13.25 52.5)" } qw(ann bob));

my $positions = join '', map {
	qq({"position": {"id": 0, "attributes": {"ignition": true}, "deviceId": 7, "fixTime": "2025-06-01T12:00:00.000+00:00", )
	  . qq("valid": $_, "latitude": 49.5, "longitude": 8.25, "speed": 11.5}, "device": {"id": 7, "uniqueId": "1234"}}\n)
} qw(false true);
IPC::Run::run([ qw(kcat -P -t positions -p 0 -b), $brokers ], '<', \$positions) or die 'could not produce';
redirect('traccar', qq("brokers": "$brokers"));
gives('traccar', 'SELECT device, knots, ignition, t, ST_AsText(geom) FROM trackers', "1234|11.5|t|$noon|POINT(8.25 49.5)");

publish(
	'hsl',
	map {
		(   '/hfp/v2/journey/ongoing/vp/tram/0040/00001/1004/1/Nowhere/14:55/1/4/60;24/19/73/44',
			qq({"VP": {"desi": "4", "dir": "1", "oper": 40, "veh": 1, "tst": "2025-06-01T12:00:00.000Z", "spd": 5.5, $_}}))
	} '"lat": null, "long": null', '"lat": 60.25, "long": 24.75');
gives('hsl', 'SELECT vehicle, line, t, ST_AsText(geom) FROM trams', "40/1|4|$noon|POINT(24.75 60.25)");

is($node->safe_psql('postgres', 'SELECT count(*) FROM tornado.sources'), 0, 'every recipe was tried');
stop_node($node);
done_testing();
