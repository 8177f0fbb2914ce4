/*
 * shards.c
 *	  Streams whose partitions are foreign tables on nodes.
 *
 * On each node the stream is the table of the same name, so that a query means there what it means
 * here.  The feeds agree with a SELECT on the hub only if each partition is just that table.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "commands/defrem.h"
#include "foreign/foreign.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"

#include "base/catalog.h"
#include "stream/follow.h"
#include "stream/shards.h"

/* The relations of a partition tree that are partitioned, or those that are not. */
static List *
tree_members(Oid relation, bool partitioned)
{
	List *members = NIL;
	ListCell *cell;

	foreach(cell, find_all_inheritors(relation, AccessShareLock, NULL))
		if ((get_rel_relkind(lfirst_oid(cell)) == RELKIND_PARTITIONED_TABLE) == partitioned)
			members = lappend_oid(members, lfirst_oid(cell));
	return members;
}

/* NULL unless the table is one of postgres_fdw. */
static ForeignServer *
server_of(Oid table)
{
	ForeignServer *server;
	const char *handler;

	if (get_rel_relkind(table) != RELKIND_FOREIGN_TABLE)
		return NULL;
	server = GetForeignServer(GetForeignTable(table)->serverid);
	handler = get_func_name(GetForeignDataWrapper(server->fdwid)->fdwhandler);
	return handler && strcmp(handler, "postgres_fdw_handler") == 0 ? server : NULL;
}

bool
shards_are_foreign(Oid relation)
{
	List *leaves = tree_members(relation, false);
	ListCell *cell;

	foreach(cell, leaves)
		if (!server_of(lfirst_oid(cell)))
			return false;
	return leaves != NIL;
}

bool
stream_is_sharded(Oid relation)
{
	const Stream *stream = stream_find(relation);

	return stream && stream->sharded;
}

static char *
remote_name(Oid table)
{
	const char *schema = get_namespace_name(get_rel_namespace(table));
	const char *name = get_rel_name(table);
	ListCell *cell;

	foreach(cell, GetForeignTable(table)->options)
	{
		DefElem *option = lfirst(cell);

		if (strcmp(option->defname, "schema_name") == 0)
			schema = defGetString(option);
		else if (strcmp(option->defname, "table_name") == 0)
			name = defGetString(option);
	}
	return quote_qualified_identifier(schema, name);
}

static bool
is_node(const ForeignServer *server)
{
	CatalogScan scan;
	bool found = false;

	catalog_scan(&scan, "node_catalog", NULL, NULL);
	while (!found && catalog_next(&scan))
		found = namestrcmp(DatumGetName(scan.values[NODE_SERVER]), server->servername) == 0 &&
				!DatumGetBool(scan.values[NODE_LEAVING]);
	catalog_end(&scan);
	return found;
}

static void
refuse_partition(const Stream *stream, Oid partition, const char *reason, const char *cure)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
			errmsg("\"%s\" cannot be a partition of the sharded stream \"%s\"",
				   get_rel_name(partition), get_rel_name(stream->relation)),
			errdetail("%s", reason), errhint("%s", cure));
}

static void
check_partition(const Stream *stream, Oid partition, bool on_node, List **servers)
{
	const ForeignServer *server = server_of(partition);
	Oid relation = stream->relation;

	if (!server)
	{
		refuse_partition(stream, partition, "It is not a foreign table of postgres_fdw.",
						 "The hub keeps no rows of its own.");
		return;
	}
	if (strcmp(remote_name(partition), catalog_qualified_name(relation)) != 0)
		refuse_partition(
			stream, partition,
			psprintf("It stands for %s, and not for the table of the stream's name.",
					 remote_name(partition)),
			psprintf("Give it OPTIONS (schema_name %s, table_name %s).",
					 quote_literal_cstr(get_namespace_name(get_rel_namespace(relation))),
					 quote_literal_cstr(get_rel_name(relation))));
	if (list_member_oid(*servers, server->serverid))
		refuse_partition(stream, partition,
						 psprintf("Server \"%s\" has another partition.", server->servername),
						 "Give each node one partition.");
	if (on_node && !is_node(server))
		refuse_partition(
			stream, partition, psprintf("Server \"%s\" is not a node.", server->servername),
			psprintf("Call tornado.add_node(%s) first.", quote_literal_cstr(server->servername)));
	*servers = lappend_oid(*servers, server->serverid);
}

void
shards_check(const Stream *stream, bool on_nodes)
{
	List *servers = NIL;
	CatalogScan fusion;
	ListCell *cell;

	if (catalog_find(&fusion, "fusion_catalog", NULL, ObjectIdGetDatum(stream->relation)))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("sharded stream cannot be deduplicated"),
				errhint("Call tornado.drop_fusion() first."));
	catalog_end(&fusion);
	if (stream->event_clock)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("sharded stream cannot be on the event clock"),
				errdetail("Each node would have a time of its own."),
				errhint("Use clock => 'wall'."));
	foreach(cell, tree_members(stream->relation, false))
		check_partition(stream, lfirst_oid(cell), on_nodes, &servers);
}

static bool
attaches(const AlterTableStmt *command)
{
	return command->cmds &&
		   linitial_node(AlterTableCmd, command->cmds)->subtype == AT_AttachPartition;
}

void
shards_check_command(Node *command)
{
	const RangeVar *name = NULL;
	Oid parent;
	ListCell *cell;

	if ((IsA(command, CreateStmt) || IsA(command, CreateForeignTableStmt)) &&
		((CreateStmt *) command)->partbound)
		name = linitial(((CreateStmt *) command)->inhRelations);
	else if (IsA(command, AlterTableStmt) && attaches((AlterTableStmt *) command))
		name = ((AlterTableStmt *) command)->relation;
	parent = name ? RangeVarGetRelid(name, NoLock, true) : InvalidOid;
	if (!OidIsValid(parent))
		return;
	foreach(cell, lcons_oid(parent, get_partition_ancestors(parent)))
	{
		const Stream *stream = stream_find(lfirst_oid(cell));

		if (stream && stream->sharded)
			shards_check(stream, true);
	}
}

bool
shards_keep_objects(const Stream *stream)
{
	const char *object = get_attname(stream->relation, stream->object.attnum, true);
	bool keeps = object != NULL;
	ListCell *cell;

	foreach(cell, keeps ? tree_members(stream->relation, true) : NIL)
	{
		Relation table = table_open(lfirst_oid(cell), AccessShareLock);
		PartitionKey key = RelationGetPartitionKey(table);

		keeps &= key->partnatts == 1 && key->partattrs[0] == get_attnum(lfirst_oid(cell), object);
		table_close(table, NoLock);
	}
	return keeps;
}

/* New parameters, even none, have a query defined anew.  One that has ended moves when replaced. */
void
shards_move_queries(const Stream *stream)
{
	catalog_execute_as(catalog_owner(),
					   psprintf("SELECT tornado.set_params(q.name, '{}') "
								"FROM tornado.query_catalog q "
								"JOIN tornado.shape_catalog s ON s.id = q.shape "
								"LEFT JOIN tornado.query_status e ON e.query = q.id "
								"WHERE %u::regclass = ANY (s.followed) "
								"AND q.version > coalesce(e.ended_version, 0)",
								stream->relation));
	if (!stream->sharded || !follow_is_active(stream->relation))
		return;
	LockRelationOid(stream->relation, AccessExclusiveLock);
	(void) find_all_inheritors(stream->relation, AccessExclusiveLock, NULL);
	(void) follow_release(stream->relation, false);
}
