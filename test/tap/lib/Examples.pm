# Runs the examples on a page of the manual.
#
# A code block's language says what it is:
#   sql         is run, and must not fail
#   output      must be the last lines that psql printed for an sql block just before it
#   csv NAME    is a file that the page's SQL may read
# Any other is left alone; SQL that cannot be run goes in a pgsql block.
package Examples;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use FindBin;
use IPC::Run ();
use List::Util qw(tail);
use PostgreSQL::Test::Utils;
use Test::More;

our @EXPORT_OK = qw(check_page);

my $top = "$FindBin::RealBin/../..";
my $databases = 0;

# A page's examples, each with its "line", its "sql" and perhaps its "output".  Writes its files.
sub examples
{
	my ($page, $folder) = @_;
	my $text = slurp_file("$top/$page");
	my @examples;
	my $before = '';

	while ($text =~ /^```(\w*) *(\S*)\n(.*?)^```$/msg)
	{
		my ($language, $name, $body, $line) = ($1, $2, $3, 1 + substr($text, 0, $-[0]) =~ tr/\n//);

		push @examples, { line => $line, sql => $body } if $language eq 'sql';
		$examples[-1]{output} = $body if $language eq 'output' && $before eq 'sql';
		append_to_file("$folder/$name", $body) if $language eq 'csv' && $name;
		$before = $language;
	}
	return @examples;
}

# Leave out what differs from run to run: layout, some numbers, and how early a notification came.
sub essence
{
	my ($output) = @_;
	my @lines = map { s/\s+/ /gr =~ s/^ | $//gr =~ s/(PID |"seq": ?)\d+/$1N/gr }
	  grep { !/^(?:[-+\s]*|\(\d+ rows?\))$/ } split /\n/, $output;

	return (grep { !/^Asynchronous/ } @lines), grep { /^Asynchronous/ } @lines;
}

# Run a page's examples in a database and a session of their own.
sub check_page
{
	my ($node, $page) = @_;
	my $folder = PostgreSQL::Test::Utils::tempdir();
	my @examples = examples($page, $folder) or return;
	my $database = 'page' . ++$databases;
	my ($output, $errors);

	# The empty statement gives psql one more chance to print a notification.
	my $script = join '', map { "$_->{sql}DO 'BEGIN END';\n\\echo <end of example>\n" } @examples;

	$node->safe_psql('postgres', "CREATE DATABASE $database");
	$node->safe_psql($database, 'CREATE EXTENSION tornado CASCADE')
	  if $script !~ /CREATE EXTENSION.* tornado/;
	IPC::Run::run(
		[ qw(psql -Xq -v ON_ERROR_STOP=1 -d), $node->connstr($database) ],
		\$script, \$output, \$errors,
		init => sub { chdir $folder or die "could not enter $folder: $!" },
		IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default));

	my @outputs = $output =~ /(.*?)^<end of example>$/msg;
	for my $example (@examples)
	{
		my $printed = shift @outputs;

		ok(defined $printed, "$page:$example->{line} runs") or return diag($errors);
		next unless defined $example->{output};
		my @expected = essence($example->{output});
		is( join("\n", tail scalar @expected, essence($printed)),
			join("\n", @expected),
			"$page:$example->{line} prints what the page shows");
	}
	$node->safe_psql('postgres', "DROP DATABASE $database WITH (FORCE)");
	return;
}

1;
