# The archive of "make dist" holds the sources and nothing else, and its META.json is one that PGXN takes.
# That it builds and installs is shown by debian.pl, whose packages are made from it.
use strict;
use warnings FATAL => 'all';

use JSON::PP;
use PostgreSQL::Test::Utils;
use Test::More;

my ($archive) = glob 'tornado-*.zip';
my ($version) = $archive =~ /^tornado-(.*)\.zip$/;
my $folder = PostgreSQL::Test::Utils::tempdir();
my $top = "$folder/tornado-$version";

sub listing
{
	my ($zip) = @_;
	my @names = sort split /\n/, (run_command([ qw(unzip -Z1), $zip ]))[0];

	return @names;
}

# Check that an object has the required keys, and no others but the optional ones.
sub has_keys
{
	my ($object, $name, $required, $optional) = @_;
	my %known = map { $_ => 1 } @$required, @$optional;

	is_deeply([ grep { !length $object->{$_} } @$required ], [], "$name lacks no key");
	return is_deeply([ grep { !$known{$_} && !/^x_./i } keys %$object ], [],
		"$name has no unknown key");
}

# The rules of the PGXN Meta Spec 1.0, for the keys that are used here.  A further key needs its rule.
sub check_meta
{
	my ($meta) = @_;
	my $term = qr{\A[^/\\\s[:cntrl:]]{2,}\z};
	my $semver = qr/(?:0|[1-9]\d*)(?:\.(?:0|[1-9]\d*)){2}(?:-[\dA-Za-z.-]+)?/;
	my $bound = qr/(?:(?:[=!]=|[<>]=?)\s*)?$semver/;
	my %tags;

	has_keys(
		$meta, 'META.json',
		[qw(name version abstract maintainer license provides meta-spec)],
		[qw(description release_status prereqs tags)]);
	like($meta->{name}, $term, 'the name is a term');
	like($meta->{version}, qr/\A$semver\z/, 'the version is a semantic one');
	is($meta->{license}, 'postgresql', 'the licence has its name in the specification');
	like($meta->{release_status}, qr/\A(?:stable|testing|unstable)\z/, 'the status is known');
	is_deeply($meta->{'meta-spec'}, { version => '1.0.0' }, 'the specification is named');
	is_deeply([ grep { !m{\A[^/\\[:cntrl:]]{2,255}\z} || $tags{$_}++ } @{ $meta->{tags} } ],
		[], 'the tags are valid');

	has_keys($meta->{prereqs}, 'prereqs', ['runtime'], []);
	has_keys($meta->{prereqs}{runtime}, 'runtime', ['requires'], []);
	my $requires = $meta->{prereqs}{runtime}{requires};
	ok(/$term/ && $requires->{$_} =~ /\A(?:0|$bound(?:,\s*$bound)*)\z/,
		"$_ is required with a valid range")
	  for sort keys %$requires;

	is_deeply([ keys %{ $meta->{provides} } ], ['tornado'], 'it provides the extension');
	my $extension = $meta->{provides}{tornado};
	has_keys($extension, 'the extension', [qw(file version)], [qw(abstract docfile)]);
	ok(-f "$top/$extension->{$_}", "its $_ is in the archive") for qw(file docfile);
	return;
}

my @files = listing($archive);
is_deeply([ grep { !m{^tornado-\Q$version\E/} } @files ], [], 'all is in one folder');
is_deeply([ grep { m{/(?:\.git|\.build|node_modules)(?:/|$)|\.(?:o|so|d|zip|deb)$} } @files ],
	[], 'nothing is built');
system_or_bail(qw(unzip -q -d), $folder, $archive);

my $meta = decode_json(slurp_file("$top/META.json"));
check_meta($meta);

my $control = slurp_file("$top/tornado.control");
like(
	$control,
	qr/^default_version = '\Q$version\E'$/m,
	"the archive is named for the extension's version");
is($_->{version}, $version, 'META.json has that version') for $meta, $meta->{provides}{tornado};
like(
	slurp_file("$top/src/package/debian/changelog"),
	qr/\Atornado \(\Q$version\E-/,
	'so have the packages');
like(slurp_file("$top/docs/changelog.md"), qr/\A# .*\s+## \Q$version\E$/m, 'and the changelog');
is_deeply(
	[ sort grep { $_ ne 'PostgreSQL' } keys %{ $meta->{prereqs}{runtime}{requires} } ],
	[ sort split /, /, ($control =~ /^requires = '(.*)'$/m)[0] ],
	'META.json requires the extensions that the control file does');

append_to_file("$top/src/tornado.o", '');
command_ok([ 'make', -C => $top, 'dist' ], 'make dist works outside a checkout');
is_deeply([ listing("$top/$archive") ], \@files, 'and takes the same files');

done_testing();
