# A damaged page gives an error that says to REINDEX, and never a wrong answer or a crash.
use strict;
use warnings FATAL => 'all';

use IndexTest qw(create_posts);
use PostgreSQL::Test::Utils;
use Test::More;
use TornadoTest qw(start_node stop_node);

my $node = start_node('main', autovacuum => 'off', ignore_checksum_failure => 'on');
my $page = $node->safe_psql('postgres', 'SHOW block_size');

# Each kind of damage changes the bytes of an index whose pages are the metapage, those of one
# segment, and a pending page.  All are met by verify_index(), and these by the scans too.
my %damages = (
	zeroed_metapage => sub { substr $_, 0, $page, "\0" x $page },
	metapage_contents => sub { substr $_, 60, 1, 'x' },
	page_header => sub { substr $_, $page + 10, 12, "\xFF" x 12 },
	zeroed_page => sub { substr $_, $page, $page, "\0" x $page },
	misplaced_page => sub { substr $_, $page, $page, substr $_, 2 * $page, $page },
	one_bit_of_a_tid => sub { vec($_, ($page + 500) * 8, 1) ^= 1 },
	pending_row => sub { vec($_, (length() - $page + 70) * 8, 1) ^= 1 },
	pending_key => sub { vec($_, (length() - 3) * 8, 1) ^= 1 },
	truncated_file => sub { $_ = substr $_, 0, 2 * $page },
	other_version => sub { substr $_, 44, 4, pack 'L', 99 });
my @met_by_scans = sort keys %damages;

# Whether a scan meets these depends on what it asks.
srand 1;
for my $number (1 .. 20)
{
	$damages{"random_$number"} = sub {
		my $at = $page * int rand length() / $page;

		substr $_, $at + 40 + int rand($page - 48), 8, pack 'C*', map { 1 + int rand 255 } 1 .. 8;
	};
}

create_posts($node);
$node->safe_psql('postgres', 'SELECT setseed(0.5); SELECT add_posts(600)');
my %files = map {
	$_ => $node->data_dir . '/' . $node->safe_psql(
		'postgres', "CREATE TABLE $_ AS TABLE posts;
		CREATE INDEX ${_}_index ON $_ USING tornado (geom, body, t);
		INSERT INTO $_ SELECT * FROM posts WHERE id <= 30;
		SELECT pg_relation_filepath('${_}_index')")
} sort keys %damages;

$node->stop;
for my $name (sort keys %damages)
{
	local $_ = slurp_file($files{$name});

	$damages{$name}->();
	open my $file, '>:raw', $files{$name} or die "$files{$name}: $!";
	print {$file} $_;
	close $file or die "$files{$name}: $!";
}
$node->start;

# What some SQL prints, or "REINDEX" for an error with that hint.
sub outcome
{
	my ($sql) = @_;
	my (undef, $output, $errors) = $node->psql('postgres', "SET enable_seqscan = off; $sql");

	return $errors =~ /ERROR:.*HINT:  Please REINDEX it/s ? 'REINDEX' : $output;
}

for my $name (sort keys %damages)
{
	my $scan = "SELECT count(*) FROM $name WHERE tornado.contains(body, 'all')
		AND geom && ST_MakeEnvelope(0, 0, 10, 10, 4326)";
	my $verify = "SELECT tornado.verify_index('${name}_index')";
	my $allowed = (grep { $_ eq $name } @met_by_scans) ? 'REINDEX' : '(REINDEX|630)';

	like(
		join(' ', map { outcome($_) } $scan, $verify, "REINDEX TABLE $name; $scan"),
		qr/^$allowed REINDEX 630$/, $name =~ tr/_/ /r);
}

stop_node($node);
done_testing();
