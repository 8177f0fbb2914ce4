/*
 * create_sink.c
 *	  create_sink() and drop_sink().
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/varlena.h"

#include "base/arguments.h"
#include "base/identity.h"
#include "delivery/cycle.h"
#include "delivery/define.h"
#include "delivery/materialize.h"
#include "delivery/sender.h"
#include "delivery/sink.h"
#include "net/options.h"

enum
{
	ARG_NAME,
	ARG_WRAPPER,
	ARG_OPTIONS,
	ARG_QUERIES,
	ARG_CHANNEL,
	ARG_FROM_START,
	ARG_REPLACE
};

PG_FUNCTION_INFO_V1(tornado_create_sink);
PG_FUNCTION_INFO_V1(tornado_drop_sink);

/* What commits elsewhere, or is gone with a session, could not get each result once. */
static Oid
find_table(Jsonb *options)
{
	text *name = cstring_to_text(option_required(options, "table", "relation"));
	Oid relation = RangeVarGetRelid(makeRangeVarFromNameList(textToQualifiedNameList(name)),
									AccessShareLock, false);
	char kind = get_rel_relkind(relation);

	if ((kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE) ||
		get_rel_persistence(relation) == RELPERSISTENCE_TEMP)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("a sink cannot write to \"%s\"", get_rel_name(relation)),
				errhint("Name a table that is neither temporary nor foreign."));
	if (pg_class_aclcheck(relation, GetUserId(), ACL_INSERT) != ACLCHECK_OK &&
		pg_attribute_aclcheck_all(relation, GetUserId(), ACL_INSERT, ACLMASK_ANY) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, get_rel_name(relation));
	return relation;
}

static void
check_options(Consumer *sink)
{
	if (strcmp(sink->wrapper, "table") == 0)
	{
		options_check_names(sink->options, sink->wrapper, list_make2("relation", "ops"));
		sink->relation = find_table(sink->options);
	}
	else
		sender_check_options(sink);
	(void) sink_ops(sink->options);
}

static char *
random_token(void)
{
	char random[8];
	char *hex = palloc0(2 * sizeof(random) + 1);

	if (!pg_strong_random(random, sizeof(random)))
		ereport(ERROR, errcode(ERRCODE_INTERNAL_ERROR),
				errmsg("could not generate a sink's token"));
	(void) hex_encode(random, sizeof(random), hex);
	return hex;
}

/* As its owner.  A replacement has another chance, and keeps the counts and the ids of messages. */
static void
define_sink(Consumer *sink, const Consumer *old)
{
	SinkStatus status;

	check_options(sink);
	sink->settings = identity_current_settings();
	sink->token = old && old->token ? old->token : random_token();
	define_store(sink, old);
	if (OidIsValid(sink->relation))
		cycle_check_sink(sink);
	if (!old)
		return;
	materialize_undo(old);
	blame_forgive((Suspect){SUSPECT_SINK, sink->id});
	status = sink_status_read(sink->id);
	status.state = SINK_RUNNING;
	sink_status_write(&status);
}

/* A sink that someone else replaces stays its owner's, and must do with the owner's privileges. */
Datum
tornado_create_sink(PG_FUNCTION_ARGS)
{
	ErrorContextCallback hiding = {error_context_stack, options_hide_call};
	Consumer sink = {.ordered = true, .from_start = PG_GETARG_FLAG(ARG_FROM_START)};
	const Consumer *old;

	error_context_stack = &hiding;
	sink.name = define_name_argument(fcinfo, "create_sink()");
	require_argument(fcinfo, ARG_WRAPPER, "wrapper");
	require_argument(fcinfo, ARG_OPTIONS, "options");
	sink.wrapper = text_to_cstring(PG_GETARG_TEXT_PP(ARG_WRAPPER));
	sink.options = PG_GETARG_JSONB_P(ARG_OPTIONS);
	define_selection(&sink, fcinfo, ARG_QUERIES);
	old = define_begin(&sink, PG_GETARG_FLAG(ARG_REPLACE));
	if (!old || PG_GETARG_FLAG(ARG_REPLACE))
	{
		Caller caller = act_as(old ? old->owner : GetUserId(), NIL);

		define_sink(&sink, old);
		stop_acting(&caller);
	}
	error_context_stack = hiding.previous;
	PG_RETURN_VOID();
}

Datum
tornado_drop_sink(PG_FUNCTION_ARGS)
{
	const char *name = define_name_argument(fcinfo, "drop_sink()");
	const Consumer *sink;

	consumer_lock_name(name);
	sink = consumer_open(name, true, PG_GETARG_FLAG(1));
	if (sink)
	{
		define_drop(sink);
		materialize_undo(sink);
	}
	PG_RETURN_VOID();
}
