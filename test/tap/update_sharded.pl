# A hub and its nodes go from version 0.1.0 to this one, one after the other, while they are written to.
use strict;
use warnings FATAL => 'all';

use Released qw(require_released released_installation install_new_version);
use Sharded qw(start_member define_server partition_sql);
use Test::More;
use TornadoTest qw(stop_node feed summed selected);

require_released();

my ($hub, $east, $west) = map { start_member($_, released_installation($_)) } qw(hub east west);
my %queries = (
	arrived => [ 'SELECT n FROM cars', 'matches' ],
	fenced => [ 'SELECT c.id, f.id AS fence FROM cars_latest c JOIN fences f ON tornado.inside(c.geom, f.area)', 'changes' ],
	unfenced => [ 'SELECT n FROM cars c WHERE NOT EXISTS (SELECT FROM fences f WHERE tornado.inside(c.geom, f.area))', 'changes' ],
	nearest => [ q{SELECT id FROM cars_latest ORDER BY geom <-> 'POINT(3 3)', id LIMIT 3}, 'changes' ]);
my $written = 0;

plan skip_all => 'a hub of version 0.1.0 fails an assertion of the server'
  if $hub->safe_psql('postgres', 'SHOW debug_assertions') eq 'on';

sub register
{
	my ($name) = @_;

	return $hub->safe_psql('postgres',
		"SELECT tornado.register_query('$name', \$\$$queries{$name}[0]\$\$, emit => '$queries{$name}[1]')");
}

# Twenty reports, to both nodes, and a fence that moves.
sub write_cars
{
	my $first = $written + 1;

	$written += 20;
	return $hub->safe_psql(
		'postgres', "INSERT INTO cars SELECT n, n % 6, ST_Point(n % 11, n % 7), to_timestamp(n) FROM generate_series($first, $written) n;
		UPDATE fences SET area = ST_Expand(ST_Point($written % 7, 3), 2) WHERE id = 1");
}

sub adds_up
{
	my ($when) = @_;

	return is_deeply(
		{ map { $_ => [ summed(feed($hub, $_)) ] } keys %queries },
		{ map { $_ => [ selected($hub, $queries{$_}[0]) ] } keys %queries },
		"$when: each feed adds up");
}

sub upgrade
{
	my ($server) = @_;

	write_cars();
	install_new_version($server);
	write_cars();
	$server->safe_psql('postgres', 'ALTER EXTENSION tornado UPDATE');
	return write_cars();
}

define_server($hub, $_) for $east, $west;
$hub->safe_psql(
	'postgres', qq{
	SELECT tornado.add_node('east'), tornado.add_node('west');
	CREATE TABLE cars (n int, id int, geom geometry(Point), t timestamptz) PARTITION BY LIST (id);
	${\ partition_sql('cars', 'east', 'IN (0, 1, 2)') }
	${\ partition_sql('cars', 'west', 'IN (3, 4, 5)') }
	SELECT tornado.create_stream('cars', object_column => 'id');
	CREATE TABLE fences (id int PRIMARY KEY, area geometry);
	INSERT INTO fences SELECT i, ST_Expand(ST_Point(3 * i, 3), 2) FROM generate_series(1, 2) i});
register($_) for sort keys %queries;
$hub->safe_psql('postgres', 'SELECT tornado.sync()');
write_cars();
adds_up('all at 0.1.0');

upgrade($east);
adds_up('one node ahead of the hub');

# A node that is behind its hub may have to wait for its turn, and loses nothing by that.
upgrade($hub);
$queries{later} = [ 'SELECT n FROM cars WHERE id > 1', 'changes' ];
register('later');
upgrade($west);
adds_up('all upgraded');
is($hub->safe_psql('postgres', 'SELECT DISTINCT state FROM tornado.queries'), 'running', 'no query has failed');

stop_node($_) for $hub, $east, $west;
done_testing();
