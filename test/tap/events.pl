# What events need more than one session for: a sharded stream, a stop, a dump that lacks a replacement
# which the catalog has, and the limit on memory.
use strict;
use warnings FATAL => 'all';

use Sharded qw(start_member define_server partition_sql);
use Test::More;
use TornadoTest qw(configure crash_and_restart stop_node rows);

my $hub = start_member('hub');
my ($east, $west) = map { start_member($_) } qw(east west);
my %read;

# A query's events since the last call.  A time of 2024 is shown as its minute, and any other as "now".
sub news
{
	my ($name) = @_;
	my @events = map { [ split /\|/ ] } rows(
		$hub, qq{SELECT tornado.sync();
		SELECT seq, concat_ws(' ', op, data, minute(event_time), minute(since), cause)
		FROM tornado.events('$name', ${\ ($read{$name} // 0) }) ORDER BY seq});

	$read{$name} = $events[-1][0] if @events;
	return [ map { $_->[1] } @events ];
}

sub run
{
	my ($sql) = @_;

	return $hub->safe_psql('postgres', "$sql; SELECT tornado.sync()");
}

# Each report is [car, x, minute].  Even cars are on the east node.
sub report
{
	my @reports = @_;

	return run('INSERT INTO cars VALUES ' . join ', ',
		map { "($_->[0], $_->[1], timestamptz '2024-01-01' + '$_->[2] min')" } @reports);
}

sub register
{
	my ($name, $select, $options) = @_;

	return run("SELECT tornado.register_query('$name', '$select', replace => true, $options)");
}

define_server($hub, $_) for $east, $west;
run(qq{
	CREATE FUNCTION minute(t timestamptz) RETURNS text STRICT
		RETURN CASE WHEN t < '2024-01-02' THEN (extract(epoch FROM t - '2024-01-01') / 60)::int::text ELSE 'now' END;
	SELECT tornado.add_node('east'), tornado.add_node('west');
	CREATE TABLE cars (id int, x int, t timestamptz) PARTITION BY LIST (id);
	${\ partition_sql('cars', 'east', 'IN (2, 4)') }
	${\ partition_sql('cars', 'west', 'IN (1, 3)') }
	SELECT tornado.create_stream('cars', object_column => 'id');
	CREATE TABLE zones (zone int PRIMARY KEY, low int, high int);
	INSERT INTO zones VALUES (1, 0, 9), (2, 10, 19)});

my $visits = 'SELECT c.id, c.x, z.zone FROM cars_latest c JOIN zones z ON c.x BETWEEN z.low AND z.high';

register('occupied', $visits, "key => '{zone}'");
register('dwell', $visits, "key => '{id,zone}', add_after => '30 min', remove_after => '30 min'");
register('alerts', 'SELECT c.id, z.zone FROM cars c JOIN zones z ON c.x BETWEEN z.low AND z.high',
	"key => '{zone}', cooldown => '1 hour'");
register('edits', 'SELECT id, x FROM cars WHERE id = 4', "key => '{id}'");

report([ 1, 1, 0 ], [ 1, 2, 5 ]);
report([ 2, 3, 6 ]);
report([ 1, 11, 40 ]);
crash_and_restart($_) for $hub, $east;
report([ 2, 4, 7 ], [ 2, 50, 8 ]);
is_deeply(
	news('occupied'),
	[
		'add {"x": 1, "id": 1, "zone": 1} 0 0 row',
		'add {"x": 11, "id": 1, "zone": 2} 40 40 row',
		'remove {"x": 4, "id": 2, "zone": 1} 8 0 row'
	],
	'a key is seen whole, though its rows are on two nodes');
is_deeply(
	news('alerts'),
	[ 'add {"id": 1, "zone": 1} 0 0 row', 'add {"id": 1, "zone": 2} 40 40 row' ],
	'a cool-down holds for all nodes, and through a crash');
report([ 1, 1, 50 ], [ 1, 50, 60 ], [ 1, 1, 100 ]);
is_deeply(
	news('dwell'),
	[ 'add {"x": 1, "id": 1, "zone": 1} 30 0 time', 'remove {"x": 1, "id": 1, "zone": 1} 60 0 row' ],
	"stays and gaps are measured by the rows' times");
register('dwell', $visits, "key => '{id,zone}', add_after => '1 min', remove_after => '30 min'");
is_deeply(news('dwell'), [], 'a replacement keeps the timer');
register('dwell', $visits, "key => '{id,zone}', add_after => '1 ms'");
is_deeply(news('dwell'), ['add {"x": 1, "id": 1, "zone": 1} 100 100 time'], "which runs by the hub's clock");

report([ 4, 90, 0 ]);
run('UPDATE cars SET x = 91 WHERE id = 4');
is_deeply(news('edits'), ['add {"x": 90, "id": 4} 0 0 row'], 'an update that matched before sends nothing');

run(qq{
	CREATE TABLE vans (id int, x int, t timestamptz) PARTITION BY LIST (id);
	${\ partition_sql('vans', 'east', 'IN (1)') }
	SELECT tornado.create_stream('vans', object_column => 'id', valid => 'x > 0', previous => '{x}')});
run(q{SELECT tornado.register_query('hops', 'SELECT previous_x, x FROM vans_moves')});
run(q{INSERT INTO vans VALUES (1, 1, '2024-01-01'), (1, -2, '2024-01-02'), (1, 3, '2024-01-03')});
is_deeply(
	news('hops'),
	[ 'add {"x": 1, "previous_x": null}', 'add {"x": 3, "previous_x": 1}' ],
	'a node knows which reports count, and what a move remembers');
run("SELECT tornado.unregister_query('hops'); DROP TABLE vans");

news('occupied');
run('UPDATE zones SET high = 0 WHERE zone = 1');
is_deeply(news('occupied'), ['remove {"x": 1, "id": 1, "zone": 1} now 100 table'], 'a node tells the cause');
report([ 3, 12, 110 ]);
register('occupied', $visits, "key => '{id}'");
is_deeply(
	news('occupied'),
	[
		'add {"x": 12, "id": 3, "zone": 2} 110 110 row',
		'remove {"x": 12, "id": 3, "zone": 2} now 110 query',
		'add {"x": 12, "id": 3, "zone": 2} now now query'
	],
	'with another key the answer begins anew on the nodes');

register('steps', $visits, "every => '100 years'");
report([ 3, 13, 111 ]);
is_deeply(news('steps'), ['add {"x": 12, "id": 3, "zone": 2}'], 'of a query with steps, only the registration is sent at once');

register('nearest', 'SELECT id, x FROM cars_latest ORDER BY ST_Point(x, 0) <-> ST_Point(0, 0) LIMIT 1', "key => '{id}'");
report([ 1, 2, 120 ]);
report([ 2, 1, 121 ]);
is_deeply(
	[ @{ news('nearest') }[ -2, -1 ] ],
	[ 'remove {"x": 2, "id": 1} now now row', 'add {"x": 1, "id": 2} 121 121 row' ],
	'the nearest of all nodes have events');

run("DROP FOREIGN TABLE cars_west; SELECT tornado.remove_node('west')");
is_deeply(news('occupied'), ['remove {"x": 13, "id": 3, "zone": 2} now now query'], 'the keys of a node go with it');
stop_node($west);
run("SELECT tornado.unregister_query(name) FROM tornado.queries; DROP TABLE cars CASCADE; SELECT tornado.remove_node('east')");
stop_node($east);

# The rest is on one server.
run(q{CREATE TABLE things (id int, kind int); SELECT tornado.create_stream('things'); INSERT INTO things VALUES (1, 1), (2, 1)});
register('later', 'SELECT id FROM things', "add_after => '1 s'");
crash_and_restart($hub);
$hub->poll_query_until('postgres', "SELECT count(*) = 2 FROM tornado.results('later')") or fail('no events came');
is($hub->safe_psql('postgres', "SELECT DISTINCT event_time - since FROM tornado.events('later')"),
	'00:00:01', 'timers fire after a crash, without a write or a sync');

# Such a dump is as good as a catalog that was changed behind the engine's back.
register('ahead', 'SELECT id, kind FROM things', "emit => 'changes', key => '{id}'");
for my $case (
	[ "'{kind}'", [ ('remove') x 2, 'add' ], 1 ],
	[ 'NULL', [ 'remove', ('add') x 2 ], 2 ],
	[ "'{kind}'", [ ('remove') x 2, 'add' ], 1 ])
{
	my ($key, $ops, $rows) = @$case;

	news('ahead');
	run("UPDATE tornado.query_catalog SET key = $key WHERE name = 'ahead'");
	$hub->restart;
	is_deeply([ map { (split / /)[0] } @{ news('ahead') } ], $ops, "keys of another definition are dropped, for the key $key");
	is(scalar rows($hub, "SELECT data FROM tornado.answer('ahead')"), $rows, 'and answer() agrees');
}

run('SELECT tornado.unregister_query(name) FROM tornado.queries');
register('many', "SELECT id, repeat(''x'', 2000) FROM things", "emit => 'changes', key => '{id}'");
register('few', 'SELECT kind FROM things', "emit => 'changes', key => '{kind}'");
configure($hub, 'tornado.worker_memory' => '64MB');
run("INSERT INTO things SELECT generate_series($_ * 1000, $_ * 1000 + 999), 2") for 1 .. 32;
is( $hub->safe_psql('postgres', 'SELECT name, state, last_error FROM tornado.queries ORDER BY name'),
	"few|running|\nmany|failed|the keys of the query take more than tornado.worker_memory",
	'a query whose keys outgrow the memory fails alone');
configure($hub, 'tornado.worker_memory' => undef);
register('many', "SELECT id, repeat(''x'', 2000) FROM things", "emit => 'changes', key => '{id}'");
is( $hub->safe_psql('postgres', "SELECT count(*), count(DISTINCT data->'id') FROM tornado.results('many') WHERE op <> 'end'"),
	'32002|32002', 'and goes on from there when it is replaced');

stop_node($hub);
done_testing();
