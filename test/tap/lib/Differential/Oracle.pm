# What a scenario's feeds must hold, by plain PostgreSQL and PostGIS.
#
# The oracle applies the committed changes one at a time, in a database without Tornado, and runs
# each query again after each.  The difference between two answers is what that change must send.
package Differential::Oracle;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);

our @EXPORT_OK = qw(oracle_script expectations difference);

# The items of the first list that the second lacks, counting repetitions.
sub difference
{
	my ($these, $those) = @_;
	my %count;

	$count{$_}++ for @$those;
	return grep { --$count{$_} < 0 } @$these;
}

sub object_views
{
	my ($name, $type) = @_;

	return <<~"END";
		CREATE VIEW ${name}_latest AS SELECT DISTINCT ON (id) * FROM $name ORDER BY id, t DESC, n DESC;
		CREATE VIEW ${name}_moves AS SELECT *,
			ST_MakeLine(lag(geom::geometry) OVER (PARTITION BY id ORDER BY t, n), geom::geometry)::$type AS path
		FROM $name;
		END
}

sub prepare
{
	my ($query) = @_;
	my $sql = $query->{sql} =~ s/@(p\d+)/$query->{params}{$1}{sql}/gr;

	return
	  "PREPARE $query->{name} AS SELECT '$query->{name}', string_agg(to_jsonb(q)::text, E'\\t') FROM ($sql) q;\n";
}

sub write_row
{
	my ($scenario, $change) = @_;
	my $table = $change->{table};

	return "$change->{sql};\n"
	  unless $scenario->{family}{clock} eq 'event' && $scenario->{tables}{$table}{stream};
	return "$change->{sql}; DELETE FROM tornado.clocks WHERE stream = '$table'::regclass;\n"
	  if $change->{sql} =~ /^TRUNCATE/;
	return "$change->{sql}; SELECT tornado.advance_clock('$table', max(t)) FROM $table;\n";
}

# Does it matter what each single change does to this query?
sub followed_by_row
{
	my ($scenario, $query) = @_;

	return $query->{emit} eq 'matches' || $scenario->{family}{order} eq 'rows';
}

# A script that prints "change" or "round" at each of them, followed by answers as "name|rows".
sub oracle_script
{
	my ($scenario) = @_;
	my $script =
	  "SET client_min_messages = warning;\nSET search_path = $scenario->{name}, public;\n";
	my %live;

	$script .= $scenario->definitions;
	$script .= object_views($_->{name}, $scenario->{type})
	  for grep { $_->{has_objects} } $scenario->tables;
	for my $round (@{ $scenario->{rounds} })
	{
		for my $change (@{ $round->{changes} })
		{
			$script .= "\\echo change\n";
			if (my $query = $change->{query})
			{
				$script .= "DEALLOCATE $query->{name};\n" if $live{ $query->{name} };
				$script .= prepare($query) . "EXECUTE $query->{name};\n";
				$live{ $query->{name} } = $query;
			}
			elsif ($change->{drop})
			{
				delete $live{ $change->{drop} };
			}
			else
			{
				$script .= write_row($scenario, $change);
				$script .= "EXECUTE $_;\n" for grep {
					$live{$_}{sql} =~ /\b$change->{table}/ && followed_by_row($scenario, $live{$_})
				  }
				  sort keys %live;
			}
		}
		$script .= join '', "\\echo round\n", map { "EXECUTE $_;\n" } sort keys %live;
	}
	return $script;
}

# What a change sends, given a query's answers before and after it; nothing if that is nothing.
sub step
{
	my ($scenario, $change, $query, $before, $after) = @_;
	my @results = map { "add $_" } difference($after, $before);

	if ($query->{emit} eq 'changes')
	{
		unshift @results, map { "remove $_" } difference($before, $after);
	}
	else
	{
		my $table = $change->{table};

		return if !$table || $change->{only_time} || !$scenario->{tables}{$table}{stream};
		return if $table ne ($query->{master} // $table);
	}
	return @results ? { change => $change, results => \@results } : ();
}

# From the script's output: for each round and query, its "answer" and the "steps" of its feed so far.
sub expectations
{
	my ($scenario, $output) = @_;
	my (undef, @sections) = split /^(?:change|round)$/m, $output, -1;
	my $next_answers = sub { return { shift(@sections) =~ /^(\w+)\|(.*)$/mg } };
	my (%last, %steps, %live, @rounds);

	for my $round (@{ $scenario->{rounds} })
	{
		for my $change (@{ $round->{changes} })
		{
			my $answers = $next_answers->();

			$live{ $change->{query}{name} } = $change->{query} if $change->{query};
			for my $name (grep { $answers->{$_} ne ($last{$_} // '') } keys %$answers)
			{
				push @{ $steps{$name} },
				  step($scenario, $change, $live{$name}, map { [ split /\t/ ] } $last{$name} // '',
					$answers->{$name});
				$last{$name} = $answers->{$name};
			}
		}
		my $answers = $next_answers->();
		push @rounds, {
			map {
				$_ =>
				  { answer => [ split /\t/, $answers->{$_} ], steps => [ @{ $steps{$_} // [] } ] }
			} keys %$answers
		};
	}
	return \@rounds;
}

1;
