# serve.pl PATTERN COUNT: prints a port of the loopback address, and answers each request there with the
# files that the pattern names for 1 to COUNT, as NDJSON.  The response stays open.
use strict;
use warnings FATAL => 'all';

use File::Copy qw(copy);
use IO::Socket::INET;

my ($pattern, $count) = @ARGV;
my $listener = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 5) // die "could not listen: $!";

local $SIG{PIPE} = 'IGNORE';
STDOUT->printflush($listener->sockport, "\n");
while (my $client = $listener->accept)
{
	print {$client} "HTTP/1.1 200 OK\r\nContent-Type: application/x-ndjson\r\n\r\n";
	copy(sprintf($pattern, $_), $client) for 1 .. $count;
	1 while sysread($client, my $request, 4096);
}
