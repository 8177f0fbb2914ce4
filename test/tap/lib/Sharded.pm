# A hub and its nodes, each a server of its own on a private socket.
package Sharded;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use TornadoTest qw(start_node literal);

our @EXPORT_OK = qw(start_member define_server partition_sql);

# start_member(NAME, SETTING => VALUE, ...): a server that can be a hub or a node.
sub start_member
{
	my ($name, %settings) = @_;

	return start_node(
		$name,
		wal_level => 'logical',
		max_wal_senders => 12,
		max_replication_slots => 12,
		max_logical_replication_workers => 8,
		wal_retrieve_retry_interval => '100ms',
		max_wal_size => '1GB',
		shared_buffers => '32MB',
		'tornado.evaluators' => 1,
		%settings);
}

# Make a server known to the hub under its own name.
sub define_server
{
	my ($hub, $server) = @_;
	my $name = $server->name;

	$hub->safe_psql(
		'postgres', qq{
		CREATE EXTENSION IF NOT EXISTS postgres_fdw;
		CREATE SERVER $name FOREIGN DATA WRAPPER postgres_fdw
			OPTIONS (host ${\ literal($server->host) }, port '${\ $server->port }', dbname 'postgres', batch_size '100');
		CREATE USER MAPPING FOR CURRENT_USER SERVER $name});
	return;
}

# The statement that gives a stream a partition on a server.
sub partition_sql
{
	my ($stream, $server, $bounds) = @_;

	return "CREATE FOREIGN TABLE ${stream}_$server PARTITION OF $stream FOR VALUES $bounds
		SERVER $server OPTIONS (table_name '$stream');";
}

1;
