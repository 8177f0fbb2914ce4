# The packages of "make deb" satisfy lintian, install, run the README, and upgrade a 0.1.0 from source.
#
# dpkg installs them under a private root that holds a copy of the server, and never runs as root.
use strict;
use warnings FATAL => 'all';

use Cwd qw(getcwd);
use Examples qw(check_page);
use File::Copy qw(copy);
use File::Find;
use File::Path qw(make_path);
use IPC::Run ();
use PostgreSQL::Test::Utils;
use Test::More;
use TornadoTest qw(start_node stop_node feed);

my ($extension) = glob 'packages/postgresql-*-tornado_*.deb';
my ($console) = glob 'packages/tornado-console_*.deb';
my ($package, $major, $version) = $extension =~ m{/(postgresql-(\d+)-tornado)_([^-]+)};
my $prefix = "/usr/lib/postgresql/$major";

# It is slow, so it runs beside the rest.  Symbols for debugging are in packages that debhelper makes.
my $lintian =
  IPC::Run::start([ 'lintian', '--fail-on=error,warning', $extension, $console ], '&>', \my $tags);

sub output
{
	my @command = @_;

	return (run_command(\@command))[0];
}

# dpkg knows of this machine's packages, so that it checks the dependencies.
sub dpkg
{
	my ($root, @arguments) = @_;
	my $database = "$root/var/lib/dpkg";

	copy('/var/lib/dpkg/status', $database)
	  or die "could not copy dpkg's status: $!"
	  if make_path($database);
	return command_ok(
		[
			'dpkg', "--root=$root", "--log=$root/dpkg.log",
			qw(--force-not-root --force-bad-path --path-include=*), @arguments
		],
		"dpkg @arguments");
}

sub files_of_tornado
{
	my ($root) = @_;
	my @found;

	find(sub { push @found, $File::Find::name if /tornado/ }, "$root/usr");
	return @found;
}

sub check_relations
{
	my ($depends, $recommends) =
	  map { output(qw(dpkg-deb --field), $extension, $_) } qw(Depends Recommends);

	like($depends, qr/(?:^| )\Q$_\E(?![-a-z])/, "the extension depends on $_")
	  for "postgresql-$major", "postgresql-$major-postgis-3", 'libicu';
	unlike($depends, qr/curl|kafka/, "but not on the network modules' libraries");
	like($recommends, qr/$_/, "it recommends $_") for qw(libcurl librdkafka);
	return unlike(output(qw(dpkg-deb --field), $console, 'Depends'),
		qr/postgresql|nodejs/, 'the console needs no server');
}

# The module is made to ask for a library of another name, as if its own were not installed.
sub check_without_library
{
	my ($node, $module) = @_;
	my $bytes = slurp_file($module) =~ s/librdkafka\.so/librdkafkX.so/gr;

	unlink $module;
	append_to_file($module, $bytes);
	my (undef, undef, $error) =
	  $node->psql('postgres', q{SELECT tornado.create_sink('k', 'kafka', '{}')});
	return like(
		$error,
		qr/wrapper "kafka" is not installed.*DETAIL: .*librdkafkX.*HINT: +Install librdkafka/s,
		'a missing recommendation is named');
}

sub check_installation
{
	my $root = getcwd() . '/without_tornado';

	is_deeply([ files_of_tornado($root) ], [], 'the server begins without Tornado');
	dpkg($root, '--install', $extension, $console);
	is( output("$root/usr/bin/tornado-console", '--version'),
		"tornado-console $version",
		'the console runs');
	ok(-s "$root/usr/share/$_", "$_ is installed")
	  for "doc/$package/README.md", "doc/$package/docs/changelog.md",
	  'doc/tornado-console/licences.txt.gz',
	  'man/man1/tornado-console.1.gz',
	  map { "postgresql/$major/tornado/$_.yaml" } qw(queries alerts);

	my $node = start_node('installed', install_path => $root . $prefix);
	is($node->safe_psql('postgres', q{SELECT setting FROM pg_config WHERE name = 'PKGLIBDIR'}),
		"$root$prefix/lib", "the server loads the package's files");
	check_page($node, 'README.md');
	like(
		($node->psql('postgres', "SELECT tornado.create_sink('s', '$_', '{}')"))[2],
		qr/ERROR: .*option/,
		"the module for $_ loads, and asks for its options") for qw(http mqtt kafka);
	check_without_library($node, "$root$prefix/lib/tornado_kafka.so");
	stop_node($node);

	dpkg($root, '--purge', $package, 'tornado-console');
	return is_deeply([ files_of_tornado($root) ], [], 'purging leaves nothing');
}

sub check_upgrade
{
	my $root = PostgreSQL::Test::Utils::tempdir();
	my $installed = q{SELECT extversion FROM pg_extension WHERE extname = 'tornado'};

	system_or_bail(qw(cp -R), $ENV{TORNADO_RELEASED} =~ s/\Q$prefix\E$/\/usr/r, $root);
	my $node = start_node('upgraded', install_path => $root . $prefix);
	is($node->safe_psql('postgres', $installed),
		'0.1.0', 'the server begins with 0.1.0 from source');
	$node->safe_psql(
		'postgres', q{
		CREATE TABLE posts (id int, body text);
		SELECT tornado.create_stream('posts');
		SELECT tornado.register_query('floods', $$SELECT id FROM posts WHERE tornado.contains(body, 'flood')$$);
		INSERT INTO posts VALUES (1, 'A flood'), (2, 'Sunshine');
		SELECT tornado.sync()});

	dpkg($root, '--install', $extension);
	$node->safe_psql('postgres', q{INSERT INTO posts VALUES (3, 'A flood before the restart')});
	$node->restart;
	$node->safe_psql('postgres', q{INSERT INTO posts VALUES (4, 'A flood before the update')});
	$node->safe_psql('postgres',
		q{ALTER EXTENSION tornado UPDATE; INSERT INTO posts VALUES (5, 'A flood after it')});
	is($node->safe_psql('postgres', $installed), $version, 'the extension is updated');
	is_deeply(
		[ feed($node, 'floods') ],
		[ map { qq(add {"id": $_}) } 1, 3, 4, 5 ],
		'its query has missed nothing');
	stop_node($node);

	dpkg($root, '--purge', $package);
	return is_deeply([ files_of_tornado($root) ], [],
		'the package had taken over every file of 0.1.0');
}

check_relations();
check_installation();
SKIP:
{
	skip "the upgrade needs version 0.1.0, which make test builds from git's history", 1
	  unless $ENV{TORNADO_RELEASED};
	check_upgrade();
}
ok($lintian->finish, 'lintian has no error and no warning') or diag($tags);
done_testing();
