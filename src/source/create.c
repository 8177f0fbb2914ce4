/*
 * create.c
 *	  create_source() and drop_source(), and the DDL that concerns sources.
 */
#include "postgres.h"

#include "access/table.h"
#include "commands/event_trigger.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/arguments.h"
#include "base/identity.h"
#include "source/activation.h"
#include "source/columns.h"
#include "source/roster.h"
#include "source/skipped.h"
#include "stream/create.h"

enum
{
	ARG_NAME,
	ARG_WRAPPER,
	ARG_TARGET,
	ARG_OPTIONS,
	ARG_REPLACE
};

PG_FUNCTION_INFO_V1(tornado_create_source);
PG_FUNCTION_INFO_V1(tornado_drop_source);
PG_FUNCTION_INFO_V1(tornado_follow_source_ddl);

/* The sources that a command has left without their target, their function or their relation. */
static const char *const bereft_sources =
	"WITH d AS (SELECT * FROM pg_event_trigger_dropped_objects() WHERE NOT is_temporary), "
	"  r AS (SELECT objid FROM d WHERE classid = 'pg_class'::regclass AND objsubid = 0), "
	"  f AS (SELECT address_names[2] FROM d "
	"        WHERE object_type = 'function' AND schema_name = 'tornado') "
	"SELECT id, target IN (TABLE r) OR 'source_' || id IN (TABLE f) FROM tornado.source_catalog "
	"WHERE target IN (TABLE r) OR relation IN (TABLE r) OR 'source_' || id IN (TABLE f)";

static bool
same_call(const DataSource *a, const DataSource *b)
{
	return strcmp(a->wrapper, b->wrapper) == 0 && a->target == b->target &&
		   compareJsonbContainers(&a->options->root, &b->options->root) == 0;
}

/* A replacement goes on where the source stopped, if it reads the same thing. */
static void
carry_on(const DataSource *old, const DataSource *new)
{
	SourceStatus status = source_status_read(old->id);

	status.position = strcmp(old->wrapper, new->wrapper) == 0
						  ? wrapper_load(new->wrapper)->carry_on(old, new, status.position)
						  : NULL;
	status.state = SOURCE_CONNECTING;
	source_status_write(&status);
}

/* What ts_join() searches by. */
static void
index_target(const DataSource *source)
{
	const Stream *stream = stream_get(source->target);
	const char *name = option_text(source->options, "source_column", NULL);
	StreamColumn column = {0};

	if (!has_privs_of_role(GetUserId(), relation_owner(source->target)) ||
		!DatumGetBool(DirectFunctionCall2(has_schema_privilege_id,
										  ObjectIdGetDatum(get_rel_namespace(source->target)),
										  CStringGetTextDatum("CREATE"))))
		return;
	if (name)
	{
		Relation target = table_open(source->target, NoLock);

		column.attnum = column_require(target, name)->attnum;
		table_close(target, NoLock);
	}
	stream_create_index(stream, "btree",
						list_make2(&column, unconstify(StreamColumn *, &stream->time)));
}

/* As its owner. */
static void
define_source(DataSource *source)
{
	const Wrapper *wrapper = wrapper_load(source->wrapper);

	LockRelationOid(source->target, AccessShareLock);
	(void) stream_get(source->target);
	if (pg_class_aclcheck(source->target, GetUserId(), ACL_INSERT) != ACLCHECK_OK &&
		pg_attribute_aclcheck_all(source->target, GetUserId(), ACL_INSERT, ACLMASK_ANY) !=
			ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, get_rel_name(source->target));
	wrapper_check_options(wrapper, source);
	source->settings = identity_current_settings();
	index_target(source);
	source_store(source);
}

/*
 * A source that someone else replaces stays its owner's, and must do with the owner's privileges.
 */
static void
create_source(DataSource *source, bool replace)
{
	const DataSource *old;
	Caller caller;

	source_lock_catalog();
	old = source_open(source->name, true);
	if (old && !replace)
	{
		if (!same_call(old, source))
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
					errmsg("source \"%s\" already exists, with other arguments", source->name),
					errhint("Pass replace => true to change it."));
		return;
	}
	if (old)
	{
		source->id = old->id;
		source->version = old->version;
		source->function = old->function;
	}
	caller = act_as(old ? old->owner : GetUserId(), NIL);
	define_source(source);
	stop_acting(&caller);
	blame_forgive((Suspect){SUSPECT_SOURCE, source->id});
	if (old)
		carry_on(old, source);
	roster_note_change();
}

Datum
tornado_create_source(PG_FUNCTION_ARGS)
{
	ErrorContextCallback hiding = {error_context_stack, options_hide_call};
	DataSource source = {0};

	error_context_stack = &hiding;
	require_argument(fcinfo, ARG_NAME, "name");
	require_argument(fcinfo, ARG_WRAPPER, "wrapper");
	require_argument(fcinfo, ARG_TARGET, "target");
	PreventCommandIfReadOnly("create_source()");
	require_name_length(PG_GETARG_TEXT_PP(ARG_NAME), "source name", MAX_SOURCE_NAME_BYTES);
	source.name = text_to_cstring(PG_GETARG_TEXT_PP(ARG_NAME));
	source.wrapper = text_to_cstring(PG_GETARG_TEXT_PP(ARG_WRAPPER));
	source.target = PG_GETARG_OID(ARG_TARGET);
	source.options = PG_ARGISNULL(ARG_OPTIONS)
						 ? DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum("{}")))
						 : PG_GETARG_JSONB_P(ARG_OPTIONS);
	create_source(&source, PG_GETARG_FLAG(ARG_REPLACE));
	error_context_stack = hiding.previous;
	PG_RETURN_VOID();
}

static void
drop_source(const DataSource *source)
{
	source_remove(source);
	skips_forget(source->id);
	activation_forget(source->id);
	roster_note_change();
}

Datum
tornado_drop_source(PG_FUNCTION_ARGS)
{
	const DataSource *source;

	require_argument(fcinfo, 0, "name");
	PreventCommandIfReadOnly("drop_source()");
	source_lock_catalog();
	source = source_open(text_to_cstring(PG_GETARG_TEXT_PP(0)), PG_GETARG_FLAG(1));
	if (source)
		drop_source(source);
	PG_RETURN_VOID();
}

static void
bereave(int64 id, bool goes)
{
	DataSource *source;

	source_lock_catalog();
	source = source_load(id);
	if (source && goes)
		drop_source(source);
	else if (source)
	{
		source->relation = InvalidOid;
		source_store(source);
		roster_note_change();
	}
}

/* A source goes with its target, as a trigger does.  One that has lost its relation fails. */
static void
objects_dropped(void)
{
	Caller caller = act_as(catalog_owner(), list_make1("search_path=pg_catalog, pg_temp"));
	const SPITupleTable *rows;

	SPI_connect();
	if (SPI_execute(bereft_sources, false, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not list the sources of dropped objects");
	rows = SPI_tuptable;
	for (uint64 i = 0; i < rows->numvals; i++)
	{
		bool is_null;

		bereave(DatumGetInt64(SPI_getbinval(rows->vals[i], rows->tupdesc, 1, &is_null)),
				DatumGetBool(SPI_getbinval(rows->vals[i], rows->tupdesc, 2, &is_null)));
	}
	SPI_finish();
	stop_acting(&caller);
}

static bool
has_sources(void)
{
	CatalogScan scan;
	bool found;

	catalog_scan(&scan, "source_catalog", NULL, NULL);
	found = catalog_next(&scan);
	catalog_end(&scan);
	return found;
}

Datum
tornado_follow_source_ddl(PG_FUNCTION_ARGS)
{
	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("tornado.follow_source_ddl() must be fired as an event trigger"));
	if (!has_sources())
		PG_RETURN_VOID();
	if (strcmp(((EventTriggerData *) fcinfo->context)->event, "sql_drop") == 0)
		objects_dropped();
	else if (activation_list())
		roster_announce_at_exit();
	PG_RETURN_VOID();
}
