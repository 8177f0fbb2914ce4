# What the tests of sinks share.
package SinkTest;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use JSON::PP;
use SourceTest qw(becomes);
use Test::More;
use TornadoTest qw(literal);

our @EXPORT_OK = qw(sink sink_shows refuses_options);

# Create or replace a sink.  "queries" is its argument, and the rest are its options.
sub sink
{
	my ($node, $name, $wrapper, %options) = @_;
	my $queries = literal(delete $options{queries});
	my $json = literal(JSON::PP->new->encode(\%options));

	$node->safe_psql('postgres', "SELECT tornado.create_sink('$name', '$wrapper', $json, $queries, replace => true)");
	return;
}

# Check that some columns of a sink's row in the view come to be some text, or to match a pattern.
sub sink_shows
{
	my ($node, $sink, $columns, $expected, $name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return becomes($node, "SELECT $columns FROM tornado.sinks WHERE name = '$sink'", $expected, $name);
}

# Check that each of these JSON texts is refused, by an error that does not quote "hunter2".
sub refuses_options
{
	my ($node, $wrapper, @refused) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	for my $options (@refused)
	{
		my (undef, undef, $error) =
		  $node->psql('postgres', "SELECT tornado.create_sink('refused', '$wrapper', '$options')");

		like($error, qr/ERROR: (?!.*hunter2).*(?:option|topic)/s, "$options is refused");
	}
	return;
}

1;
