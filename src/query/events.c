/*
 * events.c
 *	  The event triggers that keep the catalog in step with DDL.
 */
#include "postgres.h"

#include "catalog/objectaccess.h"
#include "catalog/pg_class.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_trigger.h"
#include "commands/event_trigger.h"
#include "executor/spi.h"

#include "base/deed.h"
#include "fusion/fusion.h"
#include "model/model.h"
#include "query/blockers.h"
#include "query/events.h"
#include "query/rebind.h"
#include "query/register.h"
#include "query/shape.h"
#include "query/suspend.h"
#include "stream/ddl.h"

PG_FUNCTION_INFO_V1(tornado_follow_ddl);

static object_access_hook_type next_access_hook;

/* Only what concerns us: tables, views, their columns, and our triggers and functions. */
static const char *const dropped_objects =
	"SELECT classid, objid, objsubid, address_names[2], address_names[3] "
	"FROM pg_catalog.pg_event_trigger_dropped_objects() "
	"WHERE NOT is_temporary AND (object_type OPERATOR(pg_catalog.=) "
	"  ANY ('{table,view,table column}'::pg_catalog.text[]) OR "
	"  object_type OPERATOR(pg_catalog.=) 'trigger' AND original AND "
	"  pg_catalog.starts_with(address_names[3], 'tornado_') OR "
	"  object_type OPERATOR(pg_catalog.=) 'function' AND "
	"  schema_name OPERATOR(pg_catalog.=) 'tornado')";

/* Returns it if it is a relation; those are dealt with all at once. */
static Oid
object_dropped(HeapTuple row, TupleDesc desc)
{
	bool is_null;
	Oid class = DatumGetObjectId(SPI_getbinval(row, desc, 1, &is_null));
	Oid object = DatumGetObjectId(SPI_getbinval(row, desc, 2, &is_null));
	bool is_column = DatumGetInt32(SPI_getbinval(row, desc, 3, &is_null)) != 0;

	if (class == RelationRelationId && !is_column)
		return object;
	if (class == RelationRelationId)
		ddl_column_dropped(object, SPI_getvalue(row, desc, 5));
	else if (class == TriggerRelationId)
		ddl_trigger_dropped();
	else if (shape_named(SPI_getvalue(row, desc, 4)) != 0)
		unregister_shape(shape_named(SPI_getvalue(row, desc, 4)));
	else if (deed_named(MODEL_DEED, SPI_getvalue(row, desc, 4)) != 0)
		model_deed_dropped(deed_named(MODEL_DEED, SPI_getvalue(row, desc, 4)));
	return InvalidOid;
}

static void
objects_dropped(void)
{
	const SPITupleTable *rows;
	Oid *relations;
	size_t count = 0;

	SPI_connect();
	if (SPI_execute(dropped_objects, true, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not list the dropped objects");
	rows = SPI_tuptable;
	relations = palloc(sizeof(Oid) * rows->numvals);
	for (uint64 i = 0; i < rows->numvals; i++)
	{
		relations[count] = object_dropped(rows->vals[i], rows->tupdesc);
		count += OidIsValid(relations[count]);
	}
	if (count > 0)
	{
		ddl_relations_dropped(relations, count);
		fusion_relations_dropped(relations, count);
	}
	SPI_finish();
}

/* The call at the start of a command also sees to it that the library, and its hook, is loaded. */
Datum
tornado_follow_ddl(PG_FUNCTION_ARGS)
{
	const EventTriggerData *trigger = (const EventTriggerData *) fcinfo->context;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("tornado.follow_ddl() must be fired as an event trigger"));
	if (strcmp(trigger->event, "sql_drop") == 0)
		objects_dropped();
	else if (strcmp(trigger->event, "ddl_command_end") == 0)
	{
		ddl_command_ended(trigger->parsetree);
		rebind_command_ended(trigger->parsetree);
		fusion_command_ended(trigger->parsetree);
	}
	else
	{
		rebind_command_started(trigger->parsetree);
		blockers_command_started(trigger->parsetree);
		ddl_command_started(trigger->parsetree);
		fusion_command_started(trigger->parsetree);
	}
	PG_RETURN_VOID();
}

/* What is about to be dropped is gone by the time that the event trigger hears of it. */
static void
on_object_access(ObjectAccessType access, Oid class, Oid object, int column, void *arg)
{
	if (next_access_hook)
		next_access_hook(access, class, object, column, arg);
	if (access == OAT_DROP && class == TriggerRelationId)
		ddl_trigger_goes(object);
	else if (access == OAT_DROP && class == ProcedureRelationId)
		shape_note_drop(object);
}

void
events_install(void)
{
	next_access_hook = object_access_hook;
	object_access_hook = on_object_access;
	blockers_install();
	suspend_install();
}
