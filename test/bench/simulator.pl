# Cameras and moving objects for the benchmark "cameras", served over HTTP on the loopback address.
#
#   perl simulator.pl SEED     prints its port, and serves until it is ended
#
#   /camera/N     MJPEG.  A frame's first bytes say which it is: the time in tenths of a second.
#   /positions    NDJSON, a line for each object each second.  Every request sees the same walks.
#   /totals       the seconds for which cameras have been connected, and the bytes that they sent
use strict;
use warnings FATAL => 'all';

use IO::Select;
use IO::Socket::INET;
use Time::HiRes qw(time);

my $FRAMES_A_SECOND = 10;
my $FRAME_BYTES = 20_000;
my $OBJECTS = 1000;
my $SIDE = 1000;    # metres
my $TOP_SPEED = 4;  # metres a second

my $seed = shift // 1;
my $listener = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 256) // die "could not listen: $!";
my $sockets = IO::Select->new($listener);
my $noise = pack 'C*', map { int rand 255 } 1 .. $FRAME_BYTES;
my (%clients, $seconds, $bytes);

# It has a JPEG's markers, and cannot be compressed any more than one; but it is no picture.
sub frame
{
	my ($number) = @_;
	my $frame = sprintf("\xFF\xD8%012d", $number) . $noise . "\xFF\xD9";

	return "--frame\r\nContent-Type: image/jpeg\r\nContent-Length: ${\ length $frame }\r\n\r\n$frame\r\n";
}

sub new_goal
{
	my ($object) = @_;

	@$object{qw(to_x to_y speed)} = (rand $SIDE, rand $SIDE, 1 + rand $TOP_SPEED - 1);
	return $object;
}

# Each object goes straight to a random place, and then to another.
sub positions
{
	my ($objects, $time) = @_;
	my $lines = '';

	for my $object (@$objects)
	{
		my ($dx, $dy) = ($object->{to_x} - $object->{x}, $object->{to_y} - $object->{y});
		my $share = $object->{speed} / (sqrt($dx**2 + $dy**2) + 1e-9);

		new_goal($object) if $share >= 1;
		$object->{x} += $dx * ($share < 1 ? $share : 1);
		$object->{y} += $dy * ($share < 1 ? $share : 1);
		$lines .= sprintf qq({"id":%d,"geom":"POINT(%.2f %.2f)","t":%.1f}\n), @$object{qw(id x y)}, $time;
	}
	return $lines;
}

sub respond
{
	my ($client, $path) = @_;
	my $type = 'text/plain';

	if ($path =~ m{^/camera/})
	{
		$client->{is_camera} = 1;
		$type = 'multipart/x-mixed-replace; boundary=frame';
	}
	elsif ($path eq '/positions')
	{
		srand $seed;
		$client->{objects} = [ map { new_goal({ id => $_, x => rand $SIDE, y => rand $SIDE }) } 1 .. $OBJECTS ];
	}
	$client->{output} = "HTTP/1.1 200 OK\r\nContent-Type: $type\r\n\r\n";
	$client->{output} .= "$seconds $bytes\n" if $path eq '/totals';
	return;
}

sub serve
{
	my ($socket) = @_;
	my $client = $clients{$socket};

	if ($socket == $listener)
	{
		my $accepted = $listener->accept or return;

		$accepted->blocking(0);
		$sockets->add($accepted);
		$clients{$accepted} = { socket => $accepted, input => '', output => '' };
	}
	elsif (!sysread $socket, $client->{input}, 4096, length $client->{input})
	{
		$sockets->remove($socket);
		delete $clients{$socket};
	}
	elsif ($client->{input} =~ s/\AGET (\S+) .*\r\n\r\n//s)
	{
		respond($client, $1);
	}
	return;
}

sub tick
{
	my ($number) = @_;
	my $frame = frame($number);

	for my $client (values %clients)
	{
		if ($client->{is_camera})
		{
			$client->{output} .= $frame;
			$seconds += 1 / $FRAMES_A_SECOND;
			$bytes += length $frame;
		}
		$client->{output} .= positions($client->{objects}, $number / $FRAMES_A_SECOND)
		  if $client->{objects} && $number % $FRAMES_A_SECOND == 0;
	}
	return;
}

local $SIG{PIPE} = 'IGNORE';
($seconds, $bytes) = (0, 0);
STDOUT->autoflush(1);
print $listener->sockport, "\n";
for (my $number = int(time * $FRAMES_A_SECOND) + 1;;)
{
	my $wait = $number / $FRAMES_A_SECOND - time;
	my $waiting = IO::Select->new(map { $_->{socket} } grep { length $_->{output} } values %clients);
	my ($readable, $writable) = IO::Select->select($sockets, $waiting, undef, $wait > 0 ? $wait : 0);

	for my $client (map { $clients{$_} } @{ $writable // [] })
	{
		substr $client->{output}, 0, syswrite($client->{socket}, $client->{output}) // 0, '';
	}
	serve($_) for @{ $readable // [] };
	tick($number++) if $wait <= 0;
}
