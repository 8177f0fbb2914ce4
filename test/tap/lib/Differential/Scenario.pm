# A scenario: tables in a schema of their own, and rounds of random transactions on them.
#
# It follows from the seed and its name alone.  Each round is an SQL script for the server under
# test, and a list of the changes that the script commits, for the oracle.  A change has
#   cause   the statement that it comes from
#   sql     what the oracle runs, and "table", which that writes; or
#   query   a query's new definition; or
#   drop    the name of a query that ends
package Differential::Scenario;

use strict;
use warnings FATAL => 'all';

use Differential::Conditions qw(reshuffle);
use Differential::Families qw(family);
use Differential::Table;
use Differential::Values qw(pick chance between operand operand_type);
use Digest::MD5 qw(md5);
use TornadoTest qw(literal);

sub new
{
	my ($class, %given) = @_;
	my $self = bless {
		name => $given{family} . ($given{partitioned} ? '_partitioned' : '_plain'),
		family => family($given{family}),
		partitioned => $given{partitioned},
		minute => 0,
		queries => {},
		names_used => 0
	}, $class;

	# Of a family's two scenarios, one is on geometry and the other on geography.
	$self->{type} =
	  (unpack('C', md5("$given{seed} $given{family}")) + $given{partitioned}) % 2
	  ? 'geometry'
	  : 'geography';
	srand unpack 'N', md5("$given{seed} $self->{name}");
	reshuffle();
	$self->{tables}{$_} = Differential::Table->new($_, $self) for @{ $self->{family}{tables} };
	$self->{rounds} = [ map { $self->round($_ == 1, $given{transactions}) } 1 .. $given{rounds} ];
	return $self;
}

sub tables { my ($self) = @_; return @{ $self->{tables} }{ @{ $self->{family}{tables} } } }

# Statements of several rows must write them in the order of their keys, or of their VALUES.
sub preamble
{
	my ($self) = @_;

	return "SET client_min_messages = warning;\nSET search_path = $self->{name}, public;\n"
	  . join '', map { "SET enable_$_ = off;\n" } qw(seqscan bitmapscan hashjoin mergejoin);
}

sub definitions
{
	my ($self) = @_;

	return "CREATE SCHEMA $self->{name};\n" . join '', map { $_->definition } $self->tables;
}

sub create_stream
{
	my ($self, $table) = @_;

	return
	  "SELECT tornado.create_stream('$table->{name}', text_column => '${\ pick('body', 'body', 'tsv') }'"
	  . ($table->{has_objects} ? ", object_column => 'id'" : '')
	  . ", clock => '$self->{family}{clock}', create_index => ${\ pick('true', 'false') });\n";
}

sub emit
{
	my ($self, $sql, @changes) = @_;

	$self->{script} .= "$sql\n";
	push @{ $self->{changes} }, map { +{ cause => $sql, %$_ } } @changes;
	return;
}

sub round
{
	my ($self, $first, $transactions) = @_;

	@$self{qw(script changes)} = ($self->preamble, []);
	if ($first)
	{
		$self->{script} .= $self->definitions;
		$self->{script} .= $self->create_stream($_) for grep { $_->{stream} } $self->tables;
		$self->write_to($_, 'insert', 8) for reverse $self->tables;
		$self->register for 1 .. $self->{family}{queries};
	}
	for (1 .. $transactions)
	{
		$self->emit('SELECT tornado.sync();') if chance(0.15);
		chance(0.4) ? $self->action : $self->transaction;
	}
	return {
		script => $self->{script},
		changes => $self->{changes},
		queries => { %{ $self->{queries} } }
	};
}

# A few actions between two statements; if the second is a rollback, they never happened.
sub block
{
	my ($self, $depth, $begin, $end) = @_;
	my %queries = %{ $self->{queries} };
	my $committed = @{ $self->{changes} };

	$self->emit($begin);
	for (1 .. between(1, 4 - $depth))
	{
		if ($depth < 2 && chance(0.2))
		{
			$self->block($depth + 1, 'SAVEPOINT s;',
				pick('RELEASE s;', 'ROLLBACK TO s; RELEASE s;'));
		}
		else
		{
			$self->action;
		}
	}
	$self->emit($end);
	if ($end =~ /ROLLBACK/)
	{
		$self->{queries} = \%queries;
		splice @{ $self->{changes} }, $committed;
	}
	return;
}

sub transaction
{
	my ($self) = @_;
	my $prepare = "PREPARE TRANSACTION '$self->{name}';";

	return $self->block(
		0, 'BEGIN;',
		pick(
			('COMMIT;') x 10,
			('ROLLBACK;') x 2,
			"$prepare COMMIT PREPARED '$self->{name}';",
			"$prepare ROLLBACK PREPARED '$self->{name}';"));
}

sub action
{
	my ($self) = @_;
	my @streams = grep { $_->{stream} } $self->tables;

	return chance(0.1) ? $self->register : $self->write_to(pick(@streams), pick('insert', 'copy'))
	  if $self->{family}{frozen};
	return $self->advance_clock($streams[0]) if $self->{family}{clock} eq 'event' && chance(0.1);
	return $self->write_to(pick(@streams, $self->tables), 'random_write') if chance(0.8);

	my $query = $self->{queries}{ pick(sort keys %{ $self->{queries} }) // '' };
	my $step =
	  $query ? pick(qw(register register replace set_params set_params unregister)) : 'register';
	return $self->$step($query);
}

sub write_to
{
	my ($self, $table, $write, @arguments) = @_;
	my ($statement, @single_rows) = $table->$write(@arguments);

	return $self->emit($statement, map { +{ sql => $_, table => $table->{name} } } @single_rows);
}

sub advance_clock
{
	my ($self, $stream) = @_;
	my $until = Differential::Table::time_in($self, between(-2, 6));
	my $call = "SELECT tornado.advance_clock('$stream->{name}', '$until')";

	return $self->emit("$call;", { sql => $call, table => $stream->{name}, only_time => 1 });
}

# Fill in a template's operands, some as parameters.  Two {kind:label} of one label are one value.
sub new_query
{
	my ($self, $name, $emit) = @_;
	my (%params, %labelled, $made);
	my $fill = sub {
		my ($kind) = @_;
		my $type = operand_type($kind);
		my $cast = $type =~ /^(geography|ts)/ ? "::$type" : '';

		return operand($kind)->{sql} . $cast if chance(0.6);
		my $param = 'p' . keys %params;
		$params{$param} = { kind => $kind, %{ operand($kind) } };
		return "\@$param$cast";
	};

	do
	{
		$made = {
			emit => 'matches',
			modes => [qw(matches changes)],
			%{ $self->{family}{make}->($self->{type}) }
		};
	} while $emit && !grep { $_ eq $emit } @{ $made->{modes} };
	$emit //= pick(@{ $made->{modes} });
	return {
		name => $name,
		sql => $made->{sql} =~
		  s/\{(\w+)(:\w+)?\}/$2 ? $labelled{$2} \/\/= $fill->("$1") : $fill->("$1")/ger,
		params => \%params,
		emit => $emit,
		emit_is_default => $emit eq ($made->{emit} // ''),
		master => $emit eq 'matches'
		  && $made->{masters}
		  && chance(0.5) ? pick(@{ $made->{masters} }) : undef
	};
}

sub json_of
{
	my ($params) = @_;

	return literal(
		'{' . join(', ', map { qq{"$_": $params->{$_}{json}} } sort keys %$params) . '}');
}

sub define
{
	my ($self, $query, $options) = @_;

	$options .= ", emit => '$query->{emit}'" if $options || !$query->{emit_is_default};
	$options .= ", master => '{$query->{master}}'" if $query->{master};
	$self->{queries}{ $query->{name} } = $query;
	return $self->emit(
		"SELECT tornado.register_query('$query->{name}', \$\$$query->{sql}\$\$, ${\ json_of($query->{params}) }$options);",
		{ query => $query });
}

sub register
{
	my ($self) = @_;

	return $self->define($self->new_query($self->{name} . '_' . ++$self->{names_used}), '');
}

sub replace
{
	my ($self, $query) = @_;

	return $self->define($self->new_query($query->{name}, $query->{emit}), ', replace => true');
}

sub set_params
{
	my ($self, $query) = @_;
	my $old = $query->{params};
	my %new = map { $_ => { %{ $old->{$_} }, %{ operand($old->{$_}{kind}) } } }
	  grep { chance(0.7) } sort keys %$old;

	$query = $self->{queries}{ $query->{name} } = { %$query, params => { %$old, %new } };
	return $self->emit("SELECT tornado.set_params('$query->{name}', ${\ json_of(\%new) });",
		{ query => $query });
}

sub unregister
{
	my ($self, $query) = @_;

	delete $self->{queries}{ $query->{name} };
	return $self->emit("SELECT tornado.unregister_query('$query->{name}');",
		{ drop => $query->{name} });
}

1;
