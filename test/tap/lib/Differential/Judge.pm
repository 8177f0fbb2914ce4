# Compares what a server delivered with what the oracle expects.
package Differential::Judge;

use strict;
use warnings FATAL => 'all';

use Differential::Oracle qw(difference);
use Exporter qw(import);
use List::Util qw(first head);
use TornadoTest qw(rows summed);

our @EXPORT_OK = qw(observe judge diverges describe);

# For each registered query: its "status", its "feed" with the "seqs" of that, and its "answer".
sub observe
{
	my ($node) = @_;
	my %seen;

	for my $line (
		rows(
			$node, q{
			SELECT tornado.sync();
			SELECT name, 'status', concat_ws(' ', emit, strategy, state) FROM tornado.queries;
			SELECT name, 'result', r.seq, r.op || ' ' || r.data
			FROM tornado.queries q, tornado.results(q.name) r ORDER BY name, r.seq;
			SELECT name, 'answer', a.data
			FROM (SELECT name FROM tornado.queries WHERE emit = 'changes' OFFSET 0) q, tornado.answer(q.name) a
			WHERE a.data IS NOT NULL}))
	{
		my ($name, $what, $value) = split /\|/, $line, 3;
		my $query = $seen{$name} //= { feed => [], seqs => [], answer => [] };

		if ($what eq 'status') { $query->{status} = $value }
		elsif ($what eq 'answer') { push @{ $query->{answer} }, $value }
		else
		{
			my ($seq, $result) = split /\|/, $value, 2;

			push @{ $query->{seqs} }, $seq;
			push @{ $query->{feed} }, $result;
		}
	}
	return \%seen;
}

sub describe
{
	my ($query) = @_;
	my $params = $query->{params};

	return join "\n",
	  "$query->{name} ($query->{emit}" . ($query->{master} ? ", master $query->{master})" : ')'),
	  "  $query->{sql}", map { "  \@$_ = $params->{$_}{json}" } sort keys %$params;
}

sub some
{
	my ($label, @items) = @_;

	return @items ? sprintf("%d %s: %s\n", scalar @items, $label, join ', ', head 5, @items) : '';
}

# How two lists differ, order aside; empty if they do not.
sub unequal
{
	my ($got, $expected) = @_;

	return some('missing', difference($expected, $got))
	  . some('extra', difference($got, $expected));
}

# Where two lists first differ; empty if they do not.
sub diverges
{
	my ($these, $those) = @_;
	my $at = first { ($these->[$_] // '') ne ($those->[$_] // '') }
	  0 .. (@$these > @$those ? $#$these : $#$those);

	return '' unless defined $at;
	return sprintf "result %d is %s against %s\n", $at + 1, map { $_->[$at] // 'nothing' } $these,
	  $those;
}

# The results of one change may come in any order, but its removes come before its adds.
sub out_of_step
{
	my ($feed, $steps) = @_;
	my @rest = @$feed;

	for my $step (@$steps)
	{
		my @got = splice @rest, 0, scalar @{ $step->{results} };
		my $wrong = unequal(\@got, $step->{results});

		$wrong ||= "an add comes before a remove\n" if join("\n", @got) =~ /^add .*\nremove /m;
		return sprintf "after %d good results, at: %s\nof: %.300s\n%s", @$feed - @rest - @got,
		  $step->{change}{sql} // 'the new definition', $step->{change}{cause}, $wrong
		  if $wrong;
	}
	return some('extra at the end', @rest);
}

sub numbered
{
	my ($seen) = @_;

	return [ map { "$seen->{seqs}[$_] $seen->{feed}[$_]" } keys @{ $seen->{feed} } ];
}

# What is wrong with one query, by topic.  $before is what was seen of it a round ago.
sub judge
{
	my ($family, $query, $expected, $seen, $before) = @_;
	my $status = "$query->{emit} $family->{strategy} running";
	my %wrong;

	return (catalog => "it is not registered\n") unless $seen;
	$wrong{catalog} = "it is \"$seen->{status}\", not \"$status\"\n" if $seen->{status} ne $status;
	$wrong{order} =
	  diverges([ head scalar @{ $before->{feed} }, @{ numbered($seen) } ], numbered($before))
	  if $before;
	$wrong{order} ||= "a seq is used twice\n"
	  if grep { $seen->{seqs}[ $_ - 1 ] == $seen->{seqs}[$_] } 1 .. $#{ $seen->{seqs} };
	if ($query->{emit} eq 'changes')
	{
		$wrong{sum} = unequal([ summed(@{ $seen->{feed} }) ], $expected->{answer});
		$wrong{sum} ||= unequal($seen->{answer}, $expected->{answer}) =~ s/^(?=.)/answer(): /mgr;
	}
	else
	{
		$wrong{sum} =
		  unequal($seen->{feed}, [ map { @{ $_->{results} } } @{ $expected->{steps} } ]);
	}
	$wrong{order} ||= out_of_step($seen->{feed}, $expected->{steps})
	  if $family->{order} eq 'rows'
	  || ($family->{order} eq 'stable' && $query->{emit} eq 'matches');
	return map { $_ => $wrong{$_} } grep { $wrong{$_} } keys %wrong;
}

1;
