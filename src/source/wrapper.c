/*
 * wrapper.c
 *	  Finds wrappers, and checks the options that they share.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "fmgr.h"
#include "lib/stringinfo.h"
#include "parser/parse_coerce.h"
#include "utils/rel.h"

#include "source/columns.h"
#include "source/wrapper.h"

typedef struct Module
{
	const char *name;
	const char *library; /* that it needs */
	const Wrapper *wrapper;
} Module;

static Module modules[] = {
	{"table", NULL, &table_wrapper}, {"http", "libcurl"}, {"mqtt", "libmosquitto"}};

bool
wrapper_is_polled(const char *name)
{
	return strcmp(name, modules[0].name) == 0;
}

/* Only the loader knows where it looks; its message for a missing file would not help a user. */
static const Wrapper *
load_module(const Module *module)
{
	const Wrapper *(*volatile entry)(void) = NULL;

	PG_TRY();
	{
		entry = (const Wrapper *(*) (void) ) load_external_function(
			psprintf("tornado_%s", module->name), "tornado_wrapper", true, NULL);
	}
	PG_CATCH();
	{
		if (geterrcode() != ERRCODE_UNDEFINED_FILE)
			PG_RE_THROW();
		FlushErrorState();
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("wrapper \"%s\" is not installed", module->name),
				errhint("Install %s with its development files, and build Tornado again.",
						module->library));
	}
	PG_END_TRY();
	if (entry()->version != WRAPPER_VERSION)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("wrapper \"%s\" is of another version of Tornado", module->name));
	return entry();
}

const Wrapper *
wrapper_load(const char *name)
{
	for (size_t i = 0; i < lengthof(modules); i++)
	{
		if (strcmp(modules[i].name, name) != 0)
			continue;
		if (!modules[i].wrapper)
			modules[i].wrapper = load_module(&modules[i]);
		return modules[i].wrapper;
	}
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("unknown wrapper \"%s\"", name),
			errhint("The wrappers are 'table', 'http' and 'mqtt'."));
}

static void
check_known(const DataSource *source, List *known, const char *name)
{
	StringInfoData names;
	ListCell *cell;

	initStringInfo(&names);
	foreach(cell, known)
	{
		if (strcmp(lfirst(cell), name) == 0)
			return;
		appendStringInfo(&names, "%s%s", names.len ? ", " : "", (char *) lfirst(cell));
	}
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("wrapper \"%s\" has no option \"%s\"", source->wrapper, name),
			errhint("Its options are: %s.", names.data));
}

static void
check_names(const Wrapper *wrapper, const DataSource *source)
{
	JsonbIterator *iterator = JsonbIteratorInit(&source->options->root);
	JsonbIteratorToken token;
	JsonbValue key;
	List *known = NIL;

	for (const char *const *name = wrapper->options; *name; name++)
		known = lappend(known, unconstify(char *, *name));
	if (wrapper->open)
		known = list_concat(known, list_make2("connect_timeout", "idle_timeout"));
	known = lappend(known, "source_column");
	while ((token = JsonbIteratorNext(&iterator, &key, true)) != WJB_DONE)
		if (token == WJB_KEY)
			check_known(source, known, pnstrdup(key.val.string.val, key.val.string.len));
}

void
wrapper_check_options(const Wrapper *wrapper, DataSource *source)
{
	const char *source_column;

	if (!JB_ROOT_IS_OBJECT(source->options))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("options must be a JSON object"));
	check_names(wrapper, source);
	(void) option_duration(source, "connect_timeout", 0);
	(void) option_duration(source, "idle_timeout", 0);
	source_column = option_text(source, "source_column", NULL);
	if (source_column)
	{
		Relation target = table_open(source->target, AccessShareLock);
		Form_pg_attribute column = column_require(target, source_column);

		if (TypeCategory(column->atttypid) != TYPCATEGORY_STRING || column->attgenerated)
			option_refuse("source_column", "Name a column of a string type that is not generated.");
		table_close(target, NoLock);
	}
	wrapper->check(source);
}
