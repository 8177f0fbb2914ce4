/*
 * inspect.c
 *	  The view "sources".
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"

#include "source/activation.h"
#include "source/roster.h"
#include "source/wrapper.h"

enum
{
	SHOWN_NAME,
	SHOWN_OWNER,
	SHOWN_WRAPPER,
	SHOWN_TARGET,
	SHOWN_OPTIONS,
	SHOWN_STATE,
	SHOWN_SWITCHED_ON,
	SHOWN_HOLDERS,
	SHOWN_ROWS,
	SHOWN_BYTES,
	SHOWN_ERRORS,
	SHOWN_LAST_ERROR,
	SHOWN_COLUMNS
};

PG_FUNCTION_INFO_V1(tornado_source_states);

/* The stored state is that of the last worker, which may be gone. */
static const char *
state_name(const DataSource *source, SourceState state)
{
	if (state == SOURCE_CONNECTING ||
		!roster_has(wrapper_is_polled(source->wrapper) ? SEAT_POLLER : SEAT_RECEIVER))
		return "connecting";
	return state == SOURCE_CONNECTED ? "connected" : "failed";
}

/* An error may quote a message, and so is as private as the options. */
static void
put_source(const ReturnSetInfo *result, const DataSource *source, const ActiveSource *active)
{
	SourceStatus status = source_status_read(source->id);
	bool may_see = has_privs_of_role(GetUserId(), source->owner) ||
				   has_privs_of_role(GetUserId(), ROLE_PG_MONITOR);
	Datum values[SHOWN_COLUMNS] = {
		[SHOWN_NAME] = CStringGetTextDatum(source->name),
		[SHOWN_OWNER] = ObjectIdGetDatum(source->owner),
		[SHOWN_WRAPPER] = CStringGetTextDatum(source->wrapper),
		[SHOWN_TARGET] = ObjectIdGetDatum(source->target),
		[SHOWN_OPTIONS] = JsonbPGetDatum(source->options),
		[SHOWN_STATE] = CStringGetTextDatum(active ? state_name(source, status.state) : "inactive"),
		[SHOWN_SWITCHED_ON] = BoolGetDatum(active && active->switched_on),
		[SHOWN_HOLDERS] = Int32GetDatum(active ? active->holders : 0),
		[SHOWN_ROWS] = Int64GetDatum(status.rows),
		[SHOWN_BYTES] = Int64GetDatum(status.bytes),
		[SHOWN_ERRORS] = Int64GetDatum(status.errors),
		[SHOWN_LAST_ERROR] = CStringGetTextDatum(status.last_error ? status.last_error : ""),
	};
	bool nulls[SHOWN_COLUMNS] = {
		[SHOWN_OPTIONS] = !may_see,
		[SHOWN_LAST_ERROR] = !may_see || !status.last_error,
	};

	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

Datum
tornado_source_states(PG_FUNCTION_ARGS)
{
	List *active = activation_list();
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, source_list())
	{
		const DataSource *source = lfirst(cell);
		int index = activation_find(active, source->id, source->version);

		put_source((ReturnSetInfo *) fcinfo->resultinfo, source,
				   index < 0 ? NULL : list_nth(active, index));
	}
	return (Datum) 0;
}
