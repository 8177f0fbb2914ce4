/*
 * wrapper.c
 *	  Finds wrappers, and checks the options that they share.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "parser/parse_coerce.h"
#include "utils/rel.h"

#include "net/module.h"
#include "source/columns.h"
#include "source/conflict.h"
#include "source/mapping.h"
#include "source/wrapper.h"

bool
wrapper_is_polled(const char *name)
{
	return strcmp(name, "table") == 0;
}

const Wrapper *
wrapper_load(const char *name)
{
	if (wrapper_is_polled(name))
		return &table_wrapper;
	return module_methods(name, "tornado_wrapper", WRAPPER_VERSION);
}

const char *
wrapper_position(const char *position, const char *format)
{
	if (!position)
		return "";
	if (strncmp(position, format, strlen(format)) != 0 || position[strlen(position) - 1] != '\n')
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the source's position was stored by a newer version of Tornado"));
	return position + strlen(format);
}

static List *
known_options(const Wrapper *wrapper)
{
	List *known = option_names(wrapper->options);

	if (wrapper->open)
		known = list_concat(known, list_make3("select", "connect_timeout", "idle_timeout"));
	return list_concat(known, list_make2("on_conflict", "source_column"));
}

void
wrapper_check_options(const Wrapper *wrapper, DataSource *source)
{
	const char *source_column;

	options_check_names(source->options, source->wrapper, known_options(wrapper));
	(void) option_duration(source->options, "connect_timeout", 0);
	(void) option_duration(source->options, "idle_timeout", 0);
	source_column = option_text(source->options, "source_column", NULL);
	if (source_column)
	{
		Relation target = table_open(source->target, AccessShareLock);
		Form_pg_attribute column = column_require(target, source_column);

		if (TypeCategory(column->atttypid) != TYPCATEGORY_STRING || column->attgenerated)
			option_refuse("source_column", "Name a column of a string type that is not generated.");
		table_close(target, NoLock);
	}
	wrapper->check(source);
	conflict_check(source);
	mapping_check(source);
}
