# Servers that begin with Tornado 0.1.0, which test/run builds, and are then given this version.
package Released;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use File::Basename qw(dirname);
use IPC::Cmd qw(can_run);
use PostgreSQL::Test::Utils;
use Test::More;

our @EXPORT_OK = qw(require_released released_installation install_new_version);

my $folder = PostgreSQL::Test::Utils::tempdir();

sub require_released
{
	plan skip_all => "needs version 0.1.0, which make test builds from git's history" unless $ENV{TORNADO_RELEASED};
	return;
}

# The argument of start_node() for the server of this name.  It is a link, so that it can be changed.
sub released_installation
{
	my ($name) = @_;

	symlink $ENV{TORNADO_RELEASED}, "$folder/$name" or die "could not link to version 0.1.0: $!";
	return (install_path => "$folder/$name");
}

# Restart a server with this version's files, and leave its databases as they are.
sub install_new_version
{
	my ($node) = @_;
	my $link = "$folder/" . $node->name;

	$node->stop;
	unlink $link;
	symlink dirname(dirname(can_run('pg_ctl'))), $link or die "could not link to this version: $!";
	$node->start;
	return;
}

1;
