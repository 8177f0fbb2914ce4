/*
 * columns.c
 *	  Finds a table's columns by names that come as data.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "utils/builtins.h"
#include "utils/rel.h"

#include "source/columns.h"

Form_pg_attribute
column_find(TupleDesc desc, const char *name, int length)
{
	Form_pg_attribute similar = NULL;

	for (int i = 0; length < NAMEDATALEN && i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);
		const char *own = NameStr(column->attname);

		if (column->attisdropped || own[length] != '\0' || pg_strncasecmp(own, name, length) != 0)
			continue;
		if (memcmp(own, name, length) == 0)
			return column;
		similar = similar ? similar : column;
	}
	return similar;
}

Form_pg_attribute
column_require(Relation table, const char *name)
{
	Form_pg_attribute column = column_find(RelationGetDescr(table), name, (int) strlen(name));

	if (!column)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("column \"%s\" of relation \"%s\" does not exist", name,
					   RelationGetRelationName(table)));
	return column;
}

const char *
column_quoted(Form_pg_attribute column)
{
	return quote_identifier(pstrdup(NameStr(column->attname)));
}

const char *
column_list(TupleDesc desc, const Bitmapset *columns, const char *prefix)
{
	StringInfoData list;

	initStringInfo(&list);
	for (int i = bms_next_member(columns, -1); i >= 0; i = bms_next_member(columns, i))
		appendStringInfo(&list, "%s%s%s", list.len > 0 ? ", " : "", prefix,
						 column_quoted(TupleDescAttr(desc, i)));
	return list.data;
}
