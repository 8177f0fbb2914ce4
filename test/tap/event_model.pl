# Random tracks with late and repeated reports, under random keys and delays.  The events of each key
# must be those of EventModel.pm.  And a feed must be the same whether it is written a row at a time, or
# in large transactions, on evaluators whose partitions move, through crashes and a dump.
use strict;
use warnings FATAL => 'all';

use EventModel;
use JSON::PP qw(decode_json);
use List::Util qw(max min);
use Stirrer;
use Test::More;
use TornadoTest qw(start_node crash_and_restart stop_node literal rows);

my $seed = $ENV{TORNADO_SEED} // 1;
my $rounds = $ENV{TORNADO_ROUNDS} // 3;
my ($WRITES, $WINDOW) = (120, 13);

srand $seed;

sub pick
{
	my @choices = @_;

	return $choices[ rand @choices ];
}

# The tables, and the clock in seconds since 1970.  An x has two digits, and stands for a longitude.
my (%reports, %zones, $clock, $serial);

%zones = (1 => [ 10, 45 ], 2 => [ 35, 60 ], 3 => [ 70, 85 ]);
($clock, $serial) = (1000, 0);

sub latest
{
	my %newest = map { $_->{id} => $_ } sort { $a->{t} <=> $b->{t} || $a->{n} <=> $b->{n} } values %reports;

	return values %newest;
}

sub in_zones
{
	my @reports = @_;
	my @rows;

	for my $zone (keys %zones)
	{
		push @rows, map { +{ id => $_->{id}, x => $_->{x}, zone => $zone } }
		  grep { $_->{x} >= $zones{$zone}[0] && $_->{x} <= $zones{$zone}[1] } @reports;
	}
	return \@rows;
}

sub recent
{
	return grep { $_->{t} > $clock - $WINDOW } values %reports;
}

sub crowded
{
	my %counts;

	$counts{ $_->{zone} }++ for @{ in_zones(recent()) };
	return [ map { +{ zone => $_, n => $counts{$_} } } grep { $counts{$_} >= 2 } keys %counts ];
}

sub outside
{
	return [ map { +{ id => $_->{id}, x => $_->{x} } } grep { !@{ in_zones($_) } } latest() ];
}

my $join = 'JOIN zones z ON ST_Intersects(z.area, r.geom)';
my $is_recent = "r.t > tornado.clock('reports') - interval '$WINDOW s'";
my @keys = ([qw(id zone)], [qw(zone id)], ['id'], ['zone']);
my %selects = (
	visits => { sql => "SELECT r.id, r.x, z.zone FROM reports_latest r $join", answer => sub { in_zones(latest()) } },
	recent => { sql => "SELECT r.id, r.x, z.zone FROM reports r $join WHERE $is_recent", answer => sub { in_zones(recent()) } },
	crowded => {
		sql => "SELECT z.zone, count(*) AS n FROM reports r $join WHERE $is_recent GROUP BY 1 HAVING count(*) >= 2",
		answer => \&crowded,
		keys => [ ['zone'] ]
	},
	outside => {
		sql => 'SELECT id, x FROM reports_latest r WHERE NOT EXISTS (SELECT FROM zones z WHERE ST_Intersects(z.area, r.geom))',
		answer => \&outside,
		keys => [ ['id'] ]
	},
	matches => { sql => "SELECT r.id, r.x, z.zone FROM reports r $join" });

sub make_query
{
	my ($select) = @_;
	my %options = (key => pick(undef, @{ $selects{$select}{keys} // \@keys }));

	if ($select eq 'matches')
	{
		$options{cooldown} = pick(0, 3, 10, 40, $options{key} ? undef : ());
	}
	else
	{
		$options{$_} = pick(undef, undef, 0, 2, 5, 17) for qw(add_after remove_after);
		$options{every} = pick(undef, undef, 0, 4, 15);
		%options = (every => pick(3, 10)) if rand() < 0.15 || !grep { defined } values %options;
	}
	delete @options{ grep { !defined $options{$_} } keys %options };
	return { select => $select, options => \%options, model => EventModel->new(%options) };
}

my @queries = map { make_query($_) } (('visits') x 8, ('recent') x 5, ('crowded') x 5, ('outside') x 3, ('matches') x 5);
my @changes = grep { $_->{select} ne 'matches' } @queries;

$queries[$_]{name} = "q$_" for 0 .. $#queries;

sub registration
{
	my ($query) = @_;
	my %options = %{ $query->{options} };
	my $emit = $query->{select} eq 'matches' ? 'matches' : 'changes';
	my $arguments = join '',
	  map { $_ eq 'key' ? ", key => '{${\ join ',', @{ $options{key} } }}'" : ", $_ => '$options{$_} s'" } sort keys %options;

	return "SELECT tornado.register_query('$query->{name}', ${\ literal($selects{ $query->{select} }{sql}) }, "
	  . "emit => '$emit', replace => true$arguments);";
}

sub answers
{
	return map { $_ => $selects{$_}{answer}->() } grep { $_ ne 'matches' } keys %selects;
}

sub run_clock
{
	my ($until) = @_;

	while ($clock < $until)
	{
		$clock++;
		my %answers = answers();
		$_->{model}->second($clock, $answers{ $_->{select} }) for @changes;
	}
	return;
}

sub note_change
{
	my ($cause, $time) = @_;
	my $change = { clock => $clock, time => $time // $clock, cause => $cause };
	my %answers = answers();

	$_->{model}->answer($answers{ $_->{select} }, $change) for @changes;
	return $change;
}

# Either report may be undef.
sub write_report
{
	my ($old, $new) = @_;
	my $time = $new && !($old && $old->{t} == $new->{t}) ? $new->{t} : undef;

	run_clock($time // 0);
	delete $reports{ $old->{n} } if $old;
	$reports{ $new->{n} } = $new if $new;
	my $change = note_change('row', $time);
	$_->{model}->match(in_zones($old // ()), in_zones($new // ()), $change) for grep { $_->{select} eq 'matches' } @queries;
	return;
}

# Cars 1 to 3 are about on time.  Car 4 uploads a past in which time runs faster than the clock.
sub new_report
{
	my $id = pick(1 .. 4);
	my ($before) = grep { $_->{id} == $id } latest();
	my $x = $before && rand() < 0.6 ? max(10, min(99, $before->{x} + pick(-9 .. 9))) : pick(10 .. 99);
	my $t = $clock + pick(-20, -6, -1, 0, 0, 0, 1, 1, 1, 2, 3, 5, 25);

	$t = min($clock, ($before ? $before->{t} : 1) + pick(0 .. 12)) if $id == 4;
	return { n => ++$serial, id => $id, x => $x, t => $t };
}

sub area
{
	my ($zone) = @_;

	return "ST_MakeEnvelope(longitude($zones{$zone}[0]), -1, longitude($zones{$zone}[1]), 1, 4326)";
}

# Make a random write in the model, and return its SQL.
sub random_write
{
	my $dice = rand;
	my $old = $reports{ $serial - pick(0 .. 5) };

	if ($dice < 0.04)
	{
		run_clock($clock + pick(1, 7, 30));
		return "SELECT tornado.advance_clock('reports', to_timestamp($clock));";
	}
	if ($dice < 0.08)
	{
		my ($zone, $west) = (pick(1 .. 3), pick(10 .. 70));

		$zones{$zone} = [ $west, $west + pick(5 .. 29) ];
		note_change('table');
		return "UPDATE zones SET area = ${\ area($zone) } WHERE zone = $zone;";
	}
	if ($dice < 0.14)
	{
		my $query = pick(@queries);

		$query->{model}->publish if $query->{select} ne 'matches';
		return registration($query);
	}
	if ($dice < 0.19 && $old)
	{
		write_report($old, undef);
		return "DELETE FROM reports WHERE n = $old->{n};";
	}
	if ($dice < 0.31 && $old)
	{
		my $new = { %$old, x => pick($old->{x}, 10 .. 99), t => $old->{t} + pick(0, 0, -3, 4) };

		write_report($old, $new);
		return "UPDATE reports SET x = $new->{x}, t = to_timestamp($new->{t}) WHERE n = $old->{n};";
	}
	my $new = $dice < 0.36 && $old ? { %$old, n => ++$serial } : new_report();

	write_report(undef, $new);
	return "INSERT INTO reports VALUES ($new->{n}, $new->{id}, $new->{x}, to_timestamp($new->{t}));";
}

my $setup = qq{
	CREATE FUNCTION longitude(x int) RETURNS float8 IMMUTABLE RETURN (x - 55) / 20.0;
	CREATE TABLE reports (n int PRIMARY KEY, id int, x int, t timestamptz,
		geom geometry(Point, 4326) GENERATED ALWAYS AS (ST_Point(longitude(x), 0, 4326)) STORED);
	CREATE TABLE zones (zone int PRIMARY KEY, area geometry(Polygon, 4326));
	INSERT INTO zones VALUES ${\ join ', ', map { "($_, ${\ area($_) })" } sort keys %zones };
	SELECT tornado.create_stream('reports', object_column => 'id', clock => 'event');
	SELECT tornado.advance_clock('reports', to_timestamp($clock));} . join "\n", map { registration($_) } @queries;

# Each query's events, in the model's words.
sub feeds
{
	my ($node) = @_;
	my %feeds = map { $_->{name} => [] } @queries;

	for (
		rows(
			$node, q{SELECT tornado.sync();
			SELECT name, concat_ws(' ', op, data, extract(epoch FROM event_time)::int, extract(epoch FROM since)::int, cause)
			FROM tornado.queries, tornado.events(name) WHERE name ~ '^q' ORDER BY seq}))
	{
		my ($name, $event) = split /\|/;

		push @{ $feeds{$name} }, $event;
	}
	return \%feeds;
}

# From pairs of a key and an event.
sub by_key
{
	my @events = @_;
	my %keys;

	push @{ $keys{ $_->[0] } }, $_->[1] for @events;
	return \%keys;
}

sub check
{
	my ($calm, $rough, $when) = @_;
	my $feeds = feeds($calm);
	my %answers;

	push @{ $answers{ $_->[0] } }, $_->[1]
	  for map { [ split /\|/ ] } rows(
		$calm, q{SELECT name, data FROM tornado.queries, tornado.answer(name)
		WHERE emit = 'changes' AND data IS NOT NULL ORDER BY data::text COLLATE "C"});
	for my $query (@queries)
	{
		my ($name, $model) = @$query{qw(name model)};
		my @got = map { [ $model->key_of(decode_json((/(\{.*\})/)[0])), $_ ] } @{ $feeds->{$name} };

		is_deeply(
			{ events => by_key(@got), answer => $answers{$name} // [] },
			{ events => by_key(@{ $model->{events} }), answer => [ $model->shown_rows ] }, "$name, $when")
		  or diag("TORNADO_SEED=$seed: ", registration($query));
	}
	is_deeply(feeds($rough), $feeds, "the feeds do not depend on batches or trouble, $when");
	return;
}

sub restored_copy
{
	my ($node, $name) = @_;
	my $copy = start_node($name, extension => 0, 'tornado.evaluators' => 3);
	my $file = $copy->basedir . '/dump.sql';

	$node->safe_psql('postgres', 'SELECT tornado.sync()');
	$node->command_ok([ 'pg_dump', '-f', $file, 'postgres' ], 'dumped');
	$copy->command_ok([ qw(psql -Xq -v ON_ERROR_STOP=1 -f), $file, 'postgres' ], 'restored');
	stop_node($node);
	return $copy;
}

my $calm = start_node('calm', 'tornado.evaluators' => 1, synchronous_commit => 'off');
my $rough = start_node('rough', 'tornado.evaluators' => 3, 'tornado.adaptive' => 'off');
my $stirrer = Stirrer->new($rough);

$_->safe_psql('postgres', $setup) for $calm, $rough;
for my $round (1 .. $rounds)
{
	my @writes = map { random_write() } 1 .. $WRITES;
	my @batches;

	$calm->safe_psql('postgres', join "\nSELECT tornado.sync();\n", @writes);
	push @batches, join "\n", 'BEGIN;', splice(@writes, 0, pick(1, 3, 10, 30)), "COMMIT;\n" while @writes;
	$stirrer->start if $round == 1;
	for my $half ([ splice @batches, 0, @batches / 2 ], \@batches)
	{
		my $script = join '', @$half;

		$rough->safe_psql('postgres', $round == 1 ? Stirrer::paced($script) : $script);
		crash_and_restart($rough) if $round > 1;
	}
	is($stirrer->stop, '', 'the partitions were stirred') if $round == 1;
	$rough = restored_copy($rough, 'restored') if $round == 2;
	check($calm, $rough, "after round $round");
}
cmp_ok(scalar(map { @{ $_->{model}{events} } } @queries), '>', 500 * $rounds, 'there were events to check');

stop_node($_) for $calm, $rough;
done_testing();
