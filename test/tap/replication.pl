# Queries on a standby that is promoted, and on a table that logical replication fills.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use Test::More;
use TornadoTest qw(start_node stop_node feed literal rows);

my $primary = start_node('primary', wal_level => 'logical', max_wal_senders => 4, wal_keep_size => '1GB');

$primary->safe_psql(
	'postgres', q{
	CREATE TABLE posts (id int PRIMARY KEY);
	SELECT tornado.create_stream('posts');
	SELECT tornado.register_query('all', 'TABLE posts', emit => 'changes');
	CREATE PUBLICATION posts FOR TABLE posts;
	INSERT INTO posts VALUES (1);
	SELECT tornado.sync()});

$primary->backup('backup');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($primary, 'backup', has_streaming => 1);
$standby->start;

my $subscriber = start_node('subscriber');
$subscriber->safe_psql(
	'postgres', qq{
	CREATE TABLE posts (id int PRIMARY KEY);
	SELECT tornado.create_stream('posts');
	SELECT tornado.register_query('all', 'TABLE posts', emit => 'changes');
	CREATE SUBSCRIPTION posts CONNECTION ${\ literal($primary->connstr('postgres')) } PUBLICATION posts});
$subscriber->wait_for_subscription_sync($primary, 'posts');

$primary->safe_psql('postgres', 'UPDATE posts SET id = 2; TRUNCATE posts; INSERT INTO posts VALUES (3)');
my @expected = ('add {"id": 1}', 'remove {"id": 1}', 'add {"id": 2}', 'remove {"id": 2}', 'add {"id": 3}');
is_deeply([ feed($primary, 'all') ], \@expected, 'the primary has the results');

$primary->wait_for_catchup('posts');
is_deeply([ feed($subscriber, 'all') ], \@expected, 'a subscriber finds the same in the rows that it is sent');
stop_node($subscriber);

$primary->wait_for_catchup($standby);
is_deeply([ rows($standby, "SELECT op || ' ' || data FROM tornado.results('all')") ],
	\@expected, 'a standby serves the feed');
is($standby->safe_psql('postgres', "SELECT data FROM tornado.answer('all')"), '{"id": 3}', 'and the answer');
is($standby->safe_psql('postgres', "SELECT count(*) FROM pg_stat_activity WHERE backend_type LIKE 'tornado%'"),
	0, 'but runs no worker');
like(($standby->psql('postgres', 'SELECT tornado.sync()'))[2], qr/recovery|standby/, 'and sync says so');

# The row may or may not have been evaluated when the primary stops.
$primary->safe_psql('postgres', 'INSERT INTO posts VALUES (4)');
stop_node($primary);
$standby->promote;
$standby->safe_psql('postgres', 'INSERT INTO posts VALUES (5)');
is_deeply([ feed($standby, 'all') ], [ @expected, 'add {"id": 4}', 'add {"id": 5}' ], 'once promoted, it carries on');

stop_node($standby);
done_testing();
