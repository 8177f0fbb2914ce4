# The values of current_setting() that queries keep outlast a crash and a dump, and no default replaces them.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use Test::More;
use TornadoTest qw(start_node crash_and_restart stop_node);

my $node = start_node('original');

$node->safe_psql('postgres', <<'SQL');
CREATE ROLE app;
CREATE TABLE posts (id int, tenant text);
SELECT tornado.create_stream('posts');
GRANT SELECT ON posts TO app;
ALTER TABLE posts ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON posts USING (tenant = coalesce(current_setting('app.tenant', true), 'nobody'));
CREATE FUNCTION tenant() RETURNS text STABLE LANGUAGE plpgsql
    AS $$ BEGIN RETURN current_setting('app.tenant', true); END $$;

SET ROLE app;
SELECT tornado.register_query('unset', 'SELECT tenant FROM posts', emit => 'changes');
SELECT tornado.register_query('old', 'SELECT tenant FROM posts WHERE id > 0', emit => 'changes');
SELECT tornado.register_query('unset in a function', $$SELECT coalesce(tenant(), '') || '!' AS tenant FROM posts$$, emit => 'changes');
SET app.tenant = 'a=1, "b"';
SELECT tornado.register_query('set', 'SELECT tenant FROM posts', emit => 'changes');
SELECT tornado.register_query('set in a function', 'SELECT tenant() FROM posts', emit => 'changes');
RESET ROLE;

-- Leave one query with the settings that 0.1.0 stored.
UPDATE tornado.shape_catalog SET settings = settings[:array_position(settings, 'keeps values=1') - 1]
WHERE id = (SELECT shape FROM tornado.query_catalog WHERE name = 'old');
SQL

# Writes a row for each tenant, and checks whose rows each query has.
sub check
{
	my ($server, $copies, $old, $what) = @_;

	$server->safe_psql('postgres',
		q{INSERT INTO posts VALUES (1, 'a=1, "b"'), (2, 'c'), (3, ''), (4, 'nobody'); SELECT tornado.sync()});
	is( $server->safe_psql('postgres', <<'SQL'), <<"EXPECTED" =~ s/\n$//r, $what);
SELECT name, data->>'tenant', count(*) FROM tornado.queries, tornado.answer(name)
GROUP BY 1, 2 ORDER BY name COLLATE "C"
SQL
old|$old|$copies
set|a=1, "b"|$copies
set in a function|a=1, "b"|$copies
unset|nobody|$copies
unset in a function|!|$copies
EXPECTED
	return;
}

crash_and_restart($node);
check($node, 1, 'nobody', 'after a crash');

my $copy = start_node('copy', extension => 0, 'app.tenant' => 'c');
my $file = $copy->basedir . '/dump.sql';

$node->command_ok([ 'pg_dump', '-f', $file, 'postgres' ], 'dumped');
$copy->safe_psql('postgres', 'CREATE ROLE app');
$copy->command_ok([ qw(psql -Xq -v ON_ERROR_STOP=1 -f), $file, 'postgres' ], 'restored');
check($copy, 2, 'c', 'restored on a server with a default, which only the query of 0.1.0 reads');

# Until PL/pgSQL is loaded, anyone can set this setting of superusers, as a custom one.
$node->safe_psql('postgres', <<'SQL');
CREATE FUNCTION conflict() RETURNS text STABLE LANGUAGE plpgsql
    AS $$ BEGIN RETURN current_setting('plpgsql.variable_conflict'); END $$;
SQL
$node->safe_psql('postgres', <<'SQL');
SET ROLE app;
SET plpgsql.variable_conflict = use_column;
SELECT tornado.register_query('privileged', 'SELECT conflict() FROM posts');
SQL
is( $node->safe_psql('postgres', <<'SQL'), "1\n\nerror", 'a value that the owner may not set is kept, and not set');
SELECT count(*) FROM tornado.shape_catalog WHERE 'plpgsql.variable_conflict=use_column' = ANY (settings);
INSERT INTO posts VALUES (5, 'nobody');
SELECT tornado.sync();
SELECT data->>'conflict' FROM tornado.results('privileged');
SQL

stop_node($_) for $node, $copy;
done_testing();
