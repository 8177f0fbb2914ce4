# What docs/events.md says of keys, delays and steps, for one query on an event clock.  It keeps no
# timers: the clock runs a second at a time, and each key is looked at in each.
#
# A row is a hash, and an event is "op row event_time since cause", as describe() writes it.
package EventModel;

use strict;
use warnings FATAL => 'all';

use List::Util qw(max uniq);

# new(emit => ..., key => [...], add_after => SECONDS, remove_after => ..., cooldown => ..., every => ...)
sub new
{
	my ($class, %options) = @_;
	my $has_key = grep { defined $options{$_} } qw(key add_after remove_after cooldown);

	return bless {
		%options,
		has_key => $has_key,
		rows => [],    # of the answer
		stays => {},
		gone => {},    # for each key, its last remove
		shown => {},
		last_add => {},
		events => []
	}, $class;
}

# As jsonb prints it.  Its order of rows is that of a feed, if their values are of one length.
sub text_of
{
	my ($row) = @_;
	my @names = sort { length $a <=> length $b || $a cmp $b } keys %$row;

	return '{' . join(', ', map { qq{"$_": $row->{$_}} } @names) . '}';
}

sub key_of
{
	my ($self, $row) = @_;

	return $self->{key} ? join ',', @$row{ @{ $self->{key} } } : text_of($row);
}

sub emit
{
	my ($self, $op, $row, @times) = @_;

	push @{ $self->{events} }, [ $self->key_of($row), join ' ', $op, text_of($row), @times ];
	return;
}

# The rows of each key, in a feed's order.
sub by_key
{
	my ($self, $rows) = @_;
	my %keys;

	push @{ $keys{ $self->key_of($_) } }, $_ for sort { text_of($a) cmp text_of($b) } @$rows;
	return \%keys;
}

# Bring the feed to the stays that count.
sub publish_stays
{
	my ($self) = @_;
	my ($stays, $shown) = @$self{qw(stays shown)};

	for my $key (grep { !($stays->{$_} && $stays->{$_}{counts}) } sort keys %$shown)
	{
		my ($gone, $add) = ($self->{gone}{$key}, delete $shown->{$key});

		$self->emit('remove', $gone->{row}, max($gone->{time}, $add->{since}), $add->{since}, $gone->{cause});
	}
	for my $key (grep { $stays->{$_}{counts} } sort keys %$stays)
	{
		my $stay = $stays->{$key};

		$self->emit('add', @$stay{qw(row time since cause)}) if !$shown->{$key};
		$shown->{$key} //= {%$stay};
	}
	return;
}

sub publish_rows
{
	my ($self) = @_;
	my ($now, $shown) = ($self->by_key($self->{rows}), $self->{shown});

	for my $key (sort { $a cmp $b } uniq keys %$now, keys %$shown)
	{
		my ($wanted, $had) = map { $_->{$key} // [] } $now, $shown;

		$self->emit('remove', $had->[0]) for @$wanted + 1 .. @$had;
		$self->emit('add', $wanted->[0]) for @$had + 1 .. @$wanted;
	}
	$self->{shown} = $now;
	return;
}

sub publish
{
	my ($self) = @_;

	return $self->{has_key} ? $self->publish_stays : $self->publish_rows;
}

# A gap between two steps is no break.
sub publish_unless_held
{
	my ($self) = @_;
	my ($stays, $shown) = @$self{qw(stays shown)};

	$stays->{$_}{since} = $shown->{$_}{since} for grep { $stays->{$_}{counts} && $shown->{$_} } keys %$stays;
	return $self->{every} ? undef : $self->publish;
}

sub end_dwell
{
	my ($self, $stay) = @_;

	@$stay{qw(counts time cause)} = (1, $stay->{since} + $self->{add_after}, 'time');
	return $self->publish_unless_held;
}

sub end_stay
{
	my ($self, $key) = @_;

	$self->{gone}{$key} = (delete $self->{stays}{$key})->{gap};
	return $self->publish_unless_held;
}

sub key_goes
{
	my ($self, $key, $row, $change) = @_;
	my $stay = $self->{stays}{$key};

	$self->end_dwell($stay) if !$stay->{counts} && $change->{time} - $stay->{since} >= $self->{add_after};
	return delete $self->{stays}{$key} if !$stay->{counts};
	$stay->{gap} = { %$change, row => $row, time => max($change->{time}, $stay->{since}) };
	return $self->{remove_after} ? undef : $self->end_stay($key);
}

sub key_comes
{
	my ($self, $key, $row, $change) = @_;
	my $stay = $self->{stays}{$key};

	return delete $stay->{gap} if $stay && $change->{time} - $stay->{gap}{time} < $self->{remove_after};
	$self->end_stay($key) if $stay;
	$self->{stays}{$key} = { %$change, row => $row, since => $change->{time}, counts => !$self->{add_after} };
	return $self->publish_unless_held;
}

# Under 'changes': a change, with its clock, time and cause, has given the answer these rows.
sub answer
{
	my ($self, $rows, $change) = @_;
	my ($before, $after) = map { $self->by_key($_) } $self->{rows}, $rows;

	$self->{rows} = $rows;
	return $self->publish_unless_held if !$self->{has_key};
	$self->key_goes($_, $before->{$_}[-1], $change) for grep { !$after->{$_} } sort keys %$before;
	$self->key_comes($_, $after->{$_}[0], $change) for grep { !$before->{$_} } sort keys %$after;
	return;
}

# Under 'changes': the clock has reached this second, at which the answer has these rows.
sub second
{
	my ($self, $clock, $rows) = @_;

	for my $key (sort keys %{ $self->{stays} })
	{
		my $stay = $self->{stays}{$key};

		$self->end_dwell($stay) if !$stay->{counts} && $clock - $stay->{clock} >= $self->{add_after};
		$self->end_stay($key) if $stay->{gap} && $clock - $stay->{gap}{clock} >= $self->{remove_after};
	}
	$self->answer($rows, { clock => $clock, time => $clock, cause => 'time' });
	$self->publish if $self->{every} && $clock % $self->{every} == 0;
	return;
}

# Under 'matches': the output rows of a written row as it was and as it is.
sub match
{
	my ($self, $old, $new, $change) = @_;
	my ($before, $after) = map { $self->by_key($_) } $old, $new;

	for my $key (grep { !$before->{$_} } sort keys %$after)
	{
		my $previous = $self->{last_add}{$key};

		next if defined $previous && $change->{clock} - $previous < ($self->{cooldown} // 0);
		$self->{last_add}{$key} = $change->{clock};
		$self->emit('add', $after->{$key}[0], $change->{time}, $change->{time}, 'row');
	}
	return;
}

# What answer() should give, sorted.
sub shown_rows
{
	my ($self) = @_;
	my @rows = sort map { text_of($_) } map { $self->{has_key} ? $_->{row} : @$_ } values %{ $self->{shown} };

	return @rows;
}

1;
