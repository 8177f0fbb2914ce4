# Clients behind PgBouncer in transaction mode, where no session lasts and LISTEN is of no use.
use strict;
use warnings FATAL => 'all';

use IPC::Run ();
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(usleep);
use TornadoTest qw(start_node stop_node rows);

local $ENV{PATH} = "$ENV{PATH}:/usr/sbin";
plan skip_all => 'needs pgbouncer' unless grep { -x "$_/pgbouncer" } split /:/, $ENV{PATH};

my $node = start_node('pooled');
my ($host, $port, $folder) = ($node->host, $node->port, $node->basedir);

$node->safe_psql(
	'postgres', q{
	CREATE ROLE app LOGIN;
	CREATE TABLE posts (id serial, client int);
	ALTER TABLE posts OWNER TO app});
append_to_file("$folder/pgbouncer.ini", <<"END");
[databases]
postgres = host=$host port=$port user=app
[pgbouncer]
unix_socket_dir = $host
listen_port = 1
auth_type = any
pool_mode = transaction
default_pool_size = 2
END
my $bouncer = IPC::Run::start([ 'pgbouncer', '-q', "$folder/pgbouncer.ini" ]);
END { local $? = $?; $bouncer->kill_kill if $bouncer }
usleep(10_000) while !-S "$host/.s.PGSQL.1" && $bouncer->pumpable && $bouncer->pump_nb;

my $pooled = "host=$host port=1 dbname=postgres user=app";
sub through_pool { return $node->safe_psql('postgres', shift, connstr => $pooled) }

through_pool(q{SELECT tornado.create_stream('posts'); SELECT tornado.register_query('all', 'SELECT id FROM posts')});

# Six clients share two backends.  Each has a query of its own, and moves it to its newest row.
append_to_file("$folder/client.sql", <<'END');
SELECT tornado.register_query('own' || :client_id, 'SELECT id FROM posts WHERE id = @id', '{"id": 0}', emit => 'changes');
BEGIN;
INSERT INTO posts (client) VALUES (:client_id) RETURNING id \gset
SELECT tornado.set_params('own' || :client_id, jsonb_build_object('id', :id));
COMMIT;
BEGIN;
INSERT INTO posts (client) VALUES (-1);
ROLLBACK;
SELECT tornado.sync();
SELECT 1 / ((data->>'id')::int = :id)::int AS checked FROM tornado.answer('own' || :client_id) \gset
END
my $clients = IPC::Run::start([ qw(pgbench -n -c6 -t25 -f), "$folder/client.sql", $pooled ], '>&', \my $output);

my ($after, @read) = (0);
while (@read < 150)
{
	my @results = split /\n/, through_pool("SELECT seq, data->>'id' FROM tornado.results('all', $after, wait => '1 min')");

	last unless @results;
	for (@results)
	{
		($after, my $id) = split /\|/;
		push @read, $id;
	}
}
ok($clients->finish, 'each client finds its own answer, whichever backend it gets') or diag $output;
is_deeply([ sort { $a <=> $b } @read ], [ rows($node, 'SELECT id FROM posts ORDER BY id') ], 'one that polls has each row once');

stop_node($node);
done_testing();
