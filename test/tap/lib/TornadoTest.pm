# What the TAP tests share: a server with Tornado in it, and ways to read a query's results.
package TornadoTest;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use File::Basename qw(dirname);
use POSIX ();
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

our @EXPORT_OK = qw(start_node configure crash_and_restart stop_node literal rows feed summed selected private_memory
  build_preload);

# A UTF-8 locale if there is one: pg_trgm and the text search parser ask it what a letter is.
sub locale
{
	my $before = POSIX::setlocale(POSIX::LC_CTYPE);
	my $found = POSIX::setlocale(POSIX::LC_CTYPE, 'C.UTF-8');

	POSIX::setlocale(POSIX::LC_CTYPE, $before);
	return $found ? 'C.UTF-8' : 'C';
}

# start_node(NAME, SETTING => VALUE, ...): a running server whose database "postgres" has Tornado.
# With "extension => 0" it is left to the test to create it; "install_path" is Cluster->new's.
sub start_node
{
	my ($name, %given) = @_;
	my $extension = delete $given{extension} // 1;
	my $install_path = delete $given{install_path};
	my %settings = (
		shared_preload_libraries => 'tornado',
		max_worker_processes => 32,
		max_connections => 50,
		max_prepared_transactions => 50,
		shared_buffers => '64MB',
		log_statement => 'none',
		timezone => 'UTC',
		jit => 'off',
		%given);
	my $node = PostgreSQL::Test::Cluster->new($name, install_path => $install_path);

	$node->init(extra => [ '--encoding=UTF8', '--locale=' . locale() ]);
	$node->append_conf('postgresql.conf', "$_ = '$settings{$_}'") for sort keys %settings;
	$node->start;
	$node->safe_psql('postgres', 'CREATE EXTENSION tornado CASCADE') if $extension;
	return $node;
}

# configure(NODE, SETTING => VALUE, ...): new sessions have the values when this returns, and the
# workers from their next round.  An undefined value resets its setting.
sub configure
{
	my ($node, %settings) = @_;
	my $loaded = $node->safe_psql('postgres', 'SELECT pg_conf_load_time()');

	$node->safe_psql('postgres', "ALTER SYSTEM SET $_ = " . (defined $settings{$_} ? "'$settings{$_}'" : 'DEFAULT'))
	  for sort keys %settings;
	$node->reload;
	$node->poll_query_until('postgres', "SELECT pg_conf_load_time() > '$loaded'") or die 'no reload';
	return;
}

sub crash_and_restart
{
	my ($node) = @_;

	$node->stop('immediate');
	$node->start;
	return;
}

# Stop the server, and check that none of its processes crashed.
sub stop_node
{
	my ($node) = @_;

	$node->stop('fast', fail_ok => 1);
	my @crashes = slurp_file($node->logfile) =~ /^.*(?:terminated by signal|TRAP:|PANIC:).*$/mg;
	return is(join("\n", @crashes), '', $node->name . ': no process crashed');
}

# Text, or undef, as an SQL literal.
sub literal
{
	my ($text) = @_;

	return defined $text ? "'" . ($text =~ s/'/''/gr) . "'" : 'NULL';
}

# The lines that some SQL prints.
sub rows
{
	my ($node, $sql) = @_;

	return grep { length } split /\n/, $node->safe_psql('postgres', $sql);
}

# A query's results so far, each as "op data".
sub feed
{
	my ($node, $name) = @_;

	return rows(
		$node, "SELECT tornado.sync();
		SELECT op || ' ' || data FROM tornado.results(${\ literal($name) }) ORDER BY seq");
}

# What a feed adds up to, sorted.  A result that cannot be added up stays in as a complaint.
sub summed
{
	my @feed = @_;
	my (%count, @complaints);

	for my $result (@feed)
	{
		my ($op, $data) = split / /, $result, 2;

		if ($op eq 'add') { $count{$data}++ }
		elsif ($op eq 'remove' && $count{$data}) { $count{$data}-- }
		else { push @complaints, "out of place: $result" }
	}
	return @complaints, map { ($_) x $count{$_} } sort keys %count;
}

# What a SELECT answers, in the form that summed() gives.
sub selected
{
	my ($node, $select) = @_;
	my @rows = sort { $a cmp $b } rows($node, "SELECT to_jsonb(q) FROM ($select) q");

	return @rows;
}

# The bytes that a process shares with no other; 0 if it is gone, or the system does not tell.
sub private_memory
{
	my ($pid) = @_;
	my ($kilobytes) = (eval { slurp_file("/proc/$pid/status") } // '') =~ /^RssAnon:\s*(\d+)/m;

	return 1024 * ($kilobytes // 0);
}

# Compile a C file of this folder into a library for LD_PRELOAD; returns its path.
sub build_preload
{
	my ($name) = @_;
	my $library = PostgreSQL::Test::Utils::tempdir() . "/$name.so";

	system_or_bail(qw(cc -D_GNU_SOURCE -shared -fPIC -o), $library, dirname(__FILE__) . "/$name.c", '-ldl');
	return $library;
}

1;
