# Active sources carry on through whatever happens to their database, and are in the way of nothing.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use SourceTest qw(becomes workers);
use Test::More;
use TornadoTest qw(start_node stop_node);

my $node = start_node('lifecycle', extension => 0, wal_level => 'replica', max_wal_senders => 4);
my $copied = q{SELECT string_agg(source || n, ' ' ORDER BY source, n) FROM copy};

# Of the three sources one is switched on, one is held, and one is inactive.
sub carries_on
{
	my ($server, $database, $last, $name) = @_;

	$server->safe_psql($database, "INSERT INTO origin VALUES ($last)");
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return becomes($server, $copied, join(' ', map { ("${_}1", "$_$last") } qw(held on)), $name, $database);
}

$node->safe_psql('postgres', 'CREATE ROLE keeper; CREATE DATABASE first');
$node->safe_psql(
	'first', q{CREATE EXTENSION tornado CASCADE;
	CREATE TABLE origin (n integer); CREATE TABLE copy (source text, n integer); CREATE TABLE wanted (name text);
	SELECT tornado.create_stream('copy'), tornado.create_stream('wanted');
	INSERT INTO origin VALUES (1); INSERT INTO wanted VALUES ('held');
	GRANT EXECUTE ON FUNCTION tornado.create_source TO keeper;
	GRANT SELECT, INSERT ON origin, copy, wanted TO keeper;
	SET ROLE keeper;
	SELECT tornado.create_source(name, 'table', 'copy',
		'{"relation": "origin", "cursor": "n", "poll": "20 ms", "source_column": "source"}')
	FROM unnest('{on, held, off}'::text[]) name;
	SELECT tornado.register_query('hold', 'TABLE wanted', emit => 'changes', action => 'activate');
	SELECT tornado.sync()});
becomes($node, $copied, 'held1', 'a hold starts a source', 'first');
$node->safe_psql('first', q{BEGIN; SELECT tornado.activate('on'); PREPARE TRANSACTION 'p'});
$node->safe_psql('first', q{COMMIT PREPARED 'p'});
becomes($node, $copied, 'held1 on1', 'and so does a prepared transaction', 'first');

my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';
$node->command_ok([ qw(pg_dump -Fc -f), $dump, 'first' ], 'pg_dump');
$node->safe_psql('postgres', 'CREATE DATABASE restored');
$node->command_ok([ qw(pg_restore --exit-on-error -j 2 -d restored), $dump ], 'pg_restore');
carries_on($node, 'restored', 2, 'they resume in a restored database');
is($node->safe_psql('restored', 'SELECT DISTINCT owner, last_error FROM tornado.sources'),
	'keeper|', 'with their owner, and without an error');

# Until its grants and its last catalog are back, queries and sources would fail.
my $script = (run_command([ qw(pg_restore -f -), $dump ]))[0];
$node->safe_psql('postgres', 'DROP DATABASE restored; CREATE DATABASE restored TEMPLATE template0');
like(
	$node->safe_psql(
		'restored', "$script\nSELECT (SELECT count(*) FROM tornado.inbox) + count(*) FROM pg_stat_activity
		WHERE datname = current_database() AND backend_type LIKE 'tornado%'"),
	qr/^0\z/m,
	'nothing starts while the restoring session lasts');
carries_on($node, 'restored', 2, 'but after it');

$node->safe_psql('postgres', 'DROP DATABASE restored; CREATE DATABASE cloned TEMPLATE first');
carries_on($node, 'cloned', 3, 'and in a clone');
$node->safe_psql('postgres', 'DROP DATABASE cloned; ALTER DATABASE first RENAME TO renamed');

$node->backup('backup');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'backup', has_streaming => 1);
$standby->start;
is($standby->safe_psql('renamed', q{SELECT count(*) FROM tornado.sources WHERE state = 'connected'; } . workers()),
	"0\n0", 'none runs on a standby');
$standby->promote;
carries_on($standby, 'renamed', 4, 'until it is promoted');
stop_node($standby);

becomes($node, q{SELECT count(pg_terminate_backend(pid)) > 0 FROM pg_stat_activity WHERE backend_type = 'tornado poller'},
	't', 'a worker is ended', 'renamed');
carries_on($node, 'renamed', 5, 'and comes back');

# A session that has set a switch, and stays open, holds up no round that sets it too.
my $session = $node->background_psql('renamed');
$node->safe_psql('renamed',
	q{SELECT tornado.register_query('stop', 'TABLE wanted', action => 'deactivate'), tornado.unregister_query('hold')});
$session->query_safe(q{BEGIN; SELECT tornado.deactivate('on'); SELECT tornado.activate('on')});
$node->safe_psql('renamed', q{INSERT INTO wanted VALUES ('on')});
is($node->safe_psql('renamed', q{SELECT tornado.sync(); SELECT DISTINCT state FROM tornado.sources}),
	"\ninactive", 'a round does not wait for a session');
$session->query_safe('COMMIT');
$session->quit;
is($node->safe_psql('renamed', 'SELECT DISTINCT state FROM tornado.sources'), 'inactive', 'the later call counts');

stop_node($node);
done_testing();
