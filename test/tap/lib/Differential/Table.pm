# A table of a scenario, and random writes to it.
#
# A write is a statement, followed by single-row statements that have the same effect in the same
# order.  The server under test gets the first, and the oracle the others.
package Differential::Table;

use strict;
use warnings FATAL => 'all';

use Differential::Values
  qw(pick chance between location sentence operand operand_kinds operand_type);
use List::Util qw(max pairkeys uniq);
use POSIX qw(strftime);
use TornadoTest qw(literal);

my $TSV = "tsv tsvector GENERATED ALWAYS AS (to_tsvector('english', body)) STORED";

# The scenario's time, so many minutes from now.
sub time_in
{
	my ($scenario, $minutes) = @_;

	return strftime('%Y-%m-%d %H:%M:%S+00',
		gmtime(1_600_000_000 + 60 * ($scenario->{minute} + $minutes)));
}

# Time creeps on, with many ties, and some reports are late.
sub report_time
{
	my ($scenario) = @_;

	$scenario->{minute}++ if chance(0.4);
	return time_in($scenario, chance(0.25) ? -between(1, 8) : 0);
}

sub stream_columns
{
	my ($scenario, $has_objects) = @_;
	my $locations = $scenario->{family}{locations};

	return (
		id => [ int => sub { between(1, 7) } ],
		kind => [ int => sub { chance(0.05) ? undef : between(0, 3) } ],
		geom => [
			$scenario->{type}
			  . ($locations eq 'any' ? pick('', '(Geometry, 4326)') : '(Point, 4326)'),
			sub { location($locations) }
		],
		t =>
		  [ timestamptz => sub { !$has_objects && chance(0.03) ? undef : report_time($scenario) } ],
		body => [ text => \&sentence ]);
}

sub operand_column
{
	my ($kind) = @_;
	my %odd = (
		area => ['SRID=4326;POLYGON EMPTY'],
		site => [ undef, 'POINT EMPTY' ],
		keywords => [ '{}', '{fire,NULL}' ],
		tsq => ['']);

	return $kind => [
		operand_type($kind),
		sub { chance(0.08) ? pick(undef, @{ $odd{$kind} // [] }) : operand($kind)->{text} }
	];
}

sub new
{
	my ($class, $name, $scenario) = @_;
	my $self = { name => $name, last_key => 0, stream => $name ne 'subs' && $name ne 'users' };
	my @columns;

	$self->{has_objects} = $name eq 'vehicles' || $name eq 'riders';
	$self->{partitioned} = $self->{stream} && $scenario->{partitioned};
	$self->{has_primary_key} = $self->{has_objects} || chance(0.5);
	if ($self->{stream})
	{
		@columns = stream_columns($scenario, $self->{has_objects});
	}
	elsif ($name eq 'users')
	{
		@columns = (name => [ text => sub { pick(qw(ada bo cy)) } ], operand_column('number'));
	}
	else
	{
		@columns = (
			user_id => [
				int =>
				  sub { $scenario->{tables}{users} ? $scenario->{tables}{users}->recent_key : 1 }
			],
			enabled => [ bool => sub { chance(0.8) ? 't' : 'f' } ],
			map { operand_column($_) } operand_kinds());
	}
	$self->{names} = [ pairkeys @columns ];
	$self->{columns} = {@columns};
	return bless $self, $class;
}

# Partitions are ranges of the key, so that a scan meets rows in the same order as without them.
sub definition
{
	my ($self) = @_;
	my $name = $self->{name};
	my @columns = ('n int NOT NULL', map { "$_ $self->{columns}{$_}[0]" } @{ $self->{names} });
	my $key =
	  $self->{has_primary_key}
	  ? "ALTER TABLE $name ADD PRIMARY KEY (n);"
	  : "CREATE INDEX ON $name (n);";

	push @columns, $TSV if $self->{stream};
	my ($list, $reversed) = (join(', ', @columns), join(', ', reverse @columns));
	return "CREATE TABLE $name ($list);\n$key\n" unless $self->{partitioned};
	return <<~"END";
		CREATE TABLE $name ($list) PARTITION BY RANGE (n);
		CREATE TABLE ${name}_moved PARTITION OF $name FOR VALUES FROM (MINVALUE) TO (0);
		CREATE TABLE ${name}_early PARTITION OF $name FOR VALUES FROM (0) TO (25);
		CREATE TABLE ${name}_late ($reversed);
		ALTER TABLE $name ATTACH PARTITION ${name}_late FOR VALUES FROM (25) TO (MAXVALUE);
		$key
		END
}

sub recent_key
{
	my ($self) = @_;

	return between(max(1, $self->{last_key} - ($self->{stream} ? 20 : 8)),
		max(1, $self->{last_key}));
}

sub row
{
	my ($self, $key) = @_;

	return [ $key, map { scalar $self->{columns}{$_}[1]->() } @{ $self->{names} } ];
}

sub new_rows
{
	my ($self, $count) = @_;

	return map { $self->row(++$self->{last_key}) } 1 .. $count
	  // between(1, $self->{stream} ? 6 : 3);
}

# Rows whose keys may be taken, and new ones.
sub mixed_rows
{
	my ($self) = @_;
	my @keys = $self->{last_key} ? uniq map { $self->recent_key } 1 .. between(1, 3) : ();

	return (map { $self->row($_) } @keys), $self->new_rows(between(0, 2) || !@keys);
}

sub column_list { my ($self) = @_; return join ', ', 'n', @{ $self->{names} } }

sub values_list
{
	my ($self, @rows) = @_;
	my @types = ('int', map { $self->{columns}{$_}[0] } @{ $self->{names} });
	my $tuple = sub {
		my ($row) = @_;
		join ', ', map { literal($row->[$_]) . "::$types[$_]" } keys @types;
	};

	return 'VALUES ' . join ', ', map { '(' . $tuple->($_) . ')' } @rows;
}

sub insert_of
{
	my ($self, $target, @rows) = @_;

	return "INSERT INTO $target (" . $self->column_list . ') ' . $self->values_list(@rows);
}

sub insert
{
	my ($self, $count) = @_;
	my @rows = $self->new_rows($count);
	my $direct = $self->{partitioned} && $rows[0][0] >= 25 && chance(0.3);

	return $self->insert_of($self->{name} . ($direct ? '_late' : ''), @rows) . ';',
	  map { $self->insert_of($self->{name}, $_) } @rows;
}

sub copy
{
	my ($self) = @_;
	my @rows = $self->new_rows;
	my $lines = join '', map {
		join("\t", map { $_ // '\N' } @$_) . "\n"
	} @rows;

	return "COPY $self->{name} (" . $self->column_list . ") FROM STDIN;\n$lines\\.",
	  map { $self->insert_of($self->{name}, $_) } @rows;
}

sub on_key_range
{
	my ($self, $statement) = @_;
	my $low = $self->recent_key;
	my $high = $low + pick(0, 0, 1, 3);

	return "$statement WHERE n BETWEEN $low AND $high;",
	  map { "$statement WHERE n = $_" } $low .. $high;
}

sub update
{
	my ($self) = @_;
	my @names = uniq map { pick(@{ $self->{names} }) } 1 .. between(1, @{ $self->{names} } / 2);
	my $set = join ', ',
	  map { "$_ = " . (chance(0.1) ? $_ : literal(scalar $self->{columns}{$_}[1]->())) } @names;

	return $self->on_key_range("UPDATE $self->{name} SET $set");
}

sub remove { my ($self) = @_; return $self->on_key_range("DELETE FROM $self->{name}") }

# In a partitioned table the row moves to another partition, and is one change all the same.
sub change_key
{
	my ($self) = @_;
	my ($name, $key) = ($self->{name}, $self->recent_key);
	my $fresh = -++$self->{last_key};
	my $update = "UPDATE $name SET n = $fresh WHERE n = $key";

	return "$update;", $update;
}

sub merge
{
	my ($self) = @_;
	my @rows = $self->mixed_rows;
	my $list = $self->column_list;
	my $set = join ', ', map { "$_ = source.$_" } @{ $self->{names} };
	my $merge = sub {
		"MERGE INTO $self->{name} target USING ("
		  . $self->values_list(@_)
		  . ") source ($list)"
		  . " ON target.n = source.n WHEN MATCHED AND source.n % 3 = 0 THEN DELETE"
		  . " WHEN MATCHED THEN UPDATE SET $set"
		  . " WHEN NOT MATCHED THEN INSERT ($list) VALUES ("
		  . ($list =~ s/(\w+)/source.$1/gr) . ')';
	};

	return $merge->(@rows) . ';', map { $merge->($_) } @rows;
}

sub upsert
{
	my ($self) = @_;

	return $self->merge unless $self->{has_primary_key};
	my @rows = $self->mixed_rows;
	my $conflict = ' ON CONFLICT (n) DO UPDATE SET ' . join ', ',
	  map { "$_ = excluded.$_" } @{ $self->{names} };

	return $self->insert_of($self->{name}, @rows) . "$conflict;",
	  map { $self->insert_of($self->{name}, $_) . $conflict } @rows;
}

sub empty { my ($self) = @_; return "TRUNCATE $self->{name};", "TRUNCATE $self->{name}" }

sub random_write
{
	my ($self) = @_;
	my $write =
	  chance(0.03)
	  ? 'empty'
	  : pick(
		qw(insert insert insert copy copy update update update remove remove merge upsert change_key)
	  );

	return $self->$write;
}

1;
