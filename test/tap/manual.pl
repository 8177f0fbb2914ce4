# Checks that the manual's links resolve, and that it describes the installed extension: no more and no less.
#
# A signature is code in a heading or in the first cell of a row.  One that ends in "..." goes on in the
# table of arguments below it.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use File::Basename qw(dirname);
use List::Util qw(uniq);
use PostgreSQL::Test::Utils;
use Test::More;
use TornadoTest qw(start_node stop_node);

my $top = "$FindBin::RealBin/../..";
my $node = start_node('manual');
my @pages = ('README.md', map { s{.*/}{docs/}r } glob "'$top'/docs/*.md");

# Functions that are not for users, besides those that their types or names give away.
my @internal = qw(
  announce_nodes ask_node await_copies backlog backlog_age check_node connection_of connection_option connection_to
  consumer_states describe_server describe_table drop_slot evaluator_states fingerprint in_order index_stand_in join_hub
  joined_tables missing_setting note_trouble only_row owner_of_shape partial_row partition_states path provide_table
  publish_outbox published_tables rejected_results shape_states source_states trajectory unsubscribe valid_condition
  vertex);

# A page without its blocks of code.
sub prose
{
	my ($page) = @_;

	return slurp_file("$top/$page") =~ s/^```.*?^```$//msgr;
}

# Each heading of a page, with the text under it.
sub sections
{
	my ($page) = @_;

	return split /^(?=#+ )/m, prose($page);
}

# The pieces of code in the first cells of a text's tables.
sub listed
{
	my ($text) = @_;

	return map { /`([^`]+)`/g } $text =~ /^\| ([^|]*)\|/mg;
}

sub selected_lines
{
	my ($sql) = @_;

	return split /\n/, $node->safe_psql('postgres', $sql);
}

# Fails with what only one of the two lists has.
sub agree
{
	my ($documented, $actual, $name) = @_;
	my %is_documented = map { $_ => 1 } @$documented;
	my %is_actual = map { $_ => 1 } @$actual;
	my @differences = (
		(map { "not in the manual: $_" } grep { !$is_documented{$_} } @$actual),
		(map { "only in the manual: $_" } grep { !$is_actual{$_} } @$documented));

	push @differences, 'there is nothing to compare' unless @$actual;
	return is(join("\n", @differences), '', $name);
}

# Anchors are made as GitHub makes them.
sub resolves
{
	my ($page, $link) = @_;
	my ($path, $anchor) = split /#/, $link;
	my $target = $path eq '' ? $page : dirname($page) . "/$path";

	return 0 unless -e "$top/$target";
	return !defined $anchor
	  || grep { $anchor eq (lc =~ s/[^\w -]//gr =~ tr/ /-/r) } prose($target) =~ /^#+ (.*)$/mg;
}

sub check_links
{
	for my $page (@pages)
	{
		my @broken =
		  grep { !m{^https?://} && !resolves($page, $_) } prose($page) =~ /\]\(([^)]+)\)/g;

		is("@broken", '', "the links of $page resolve");
	}
	return agree(
		[ prose('README.md') =~ m{^\|.*\]\((docs/\w+\.md)\) \|}mg ],
		[ @pages[ 1 .. $#pages ] ],
		'the README lists each page');
}

# What "..." stands for.  A default that is not code, such as "none", is NULL.
sub further_arguments
{
	my ($section) = @_;
	my ($table) = $section =~ /^\| Argument \| Default \|.*?\n(.*?)(?:\n\n|\z)/ms;

	return join ', ',
	  map { /^\| `(.*?)` \| (?:`(.*?)`)?/ ? "$1 = " . ($2 // 'NULL') : () } split /\n/, $table;
}

# For each signature of a function with one of these names: its "name", its "arguments" and the "text" about it.
sub signatures
{
	my @names = @_;
	my %is_wanted = map { $_ => 1 } @names;
	my @signatures;

	for my $section (map { sections($_) } @pages)
	{
		my ($heading) = $section =~ /^#+ (.*)/;
		my @places =
		  ([ $heading, $section ], map { [ /^\| ([^|]*)/, $_ ] } $section =~ /^(\| .*)$/mg);

		for my $place (@places)
		{
			my ($code, $text) = @$place;

			while ($code =~ /`(?:tornado\.)?(\w+)\(([^`]*)\)`/g)
			{
				my ($name, $arguments) = ($1, $2);

				next unless $is_wanted{$name};
				$arguments =~ s/\.\.\./further_arguments($section)/e;
				push @signatures, { name => $name, arguments => $arguments, text => $text };
			}
		}
	}
	return @signatures;
}

sub check_functions
{
	$node->safe_psql(
		'postgres', qq{
		CREATE SCHEMA documented;
		CREATE VIEW functions AS
		SELECT pronamespace::regnamespace::text AS schema, proname AS name,
			   format('%s(%s)', proname, pg_get_function_arguments(oid)) AS signature,
			   ARRAY(SELECT n FROM unnest(proargnames, proargmodes) a (n, mode) WHERE mode = 't') AS columns
		FROM pg_proc
		WHERE proname !~ '_0_1\$' AND proname <> ALL (string_to_array('@internal', ' '))
		  AND format('%s %s', oidvectortypes(proargtypes), prorettype::regtype) !~ 'internal|trigger|tornado\\.'}
	);

	my @names = uniq selected_lines("SELECT name FROM functions WHERE schema = 'tornado'");
	my @signatures = signatures(@names);

	agree([ map { /`(\w+)`/g } (sections('docs/reference.md'))[0] =~ /^(\| .*)$/mg ],
		\@names, 'the reference lists each function');

	# PostgreSQL reads the documented signatures, so that their spelling does not matter.
	$node->safe_psql(
		'postgres',
		join '',
		map {
			"CREATE FUNCTION documented.\"$_->{name}\"($_->{arguments}) RETURNS void LANGUAGE sql AS '';"
		} @signatures);
	agree(
		(   map { [ selected_lines("SELECT signature FROM functions WHERE schema = '$_'") ] }
			  qw(documented tornado)),
		'each function has its arguments, types and defaults');

	for (
		selected_lines(
			"SELECT name, array_to_string(columns, '|') FROM functions WHERE schema = 'tornado' AND columns <> '{}'"
		))
	{
		my ($name, @columns) = split /\|/;
		my $in_order = join '\b.*\b', @columns;

		ok((grep { $_->{name} eq $name && $_->{text} =~ /\b$in_order\b/ } @signatures),
			"$name has its result columns");
	}
	return;
}

sub check_views
{
	my @documented;

	for my $section (sections('docs/views.md'))
	{
		my ($view) = $section =~ /^## `(\w+)`/ or next;

		push @documented, map { "$view.$_" } listed($section);
	}
	return agree(
		\@documented,
		[
			selected_lines(
				"SELECT relname || '.' || attname FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
				 WHERE relnamespace = 'tornado'::regnamespace AND relkind = 'v'")
		],
		'each view has its columns');
}

# A default that depends on the machine is given in words.  The others are as SHOW has them.
sub check_settings
{
	my %default = prose('docs/operations.md') =~ /^\| `(tornado\.\w+)` \| (.*?) \|/mg;
	my %actual =
	  map { split /\|/ }
	  selected_lines(
		"SELECT name, current_setting(name) FROM pg_settings WHERE name ~ '^tornado\\.'");

	agree([ keys %default ], [ keys %actual ], 'each setting is described');
	is($default{$_}, "`$actual{$_}`", "the default of $_")
	  for grep { $actual{$_} && $default{$_} =~ /^`/ } sort keys %default;
	return;
}

sub check_tables
{
	my @documented;

	for my $row (prose('docs/architecture.md') =~ /^(\| .* \| (?:Yes|No) \|)$/mg)
	{
		push @documented,
		  map { $row =~ /Yes \|$/ ? "$_, dumped" : $_ } grep { /^\w+$/ } listed($row);
	}
	return agree(
		\@documented,
		[
			selected_lines(
				"SELECT relname || CASE WHEN c.oid = ANY (extconfig) THEN ', dumped' ELSE '' END FROM pg_class c, pg_extension
				 WHERE extname = 'tornado' AND relnamespace = extnamespace AND relkind = 'r'")
		],
		'each table is described, with whether it is dumped');
}

check_links();
check_functions();
check_views();
check_settings();
check_tables();
stop_node($node);
done_testing();
