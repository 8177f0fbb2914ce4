/*
 * columns.c
 *	  Which column of something in FROM is its location, and which its text.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "dialect/columns.h"
#include "geo/geo.h"
#include "stream/stream.h"

bool
type_fits_role(Oid type, ColumnRole role)
{
	Oid base = getBaseType(type);

	return role == ROLE_LOCATION ? base == geo_geometry_type() || base == geo_geography_type()
								 : base == TEXTOID || base == VARCHAROID;
}

/* A stream's views have its columns under the same names. */
static bool
has_role_in_table(Oid relation, AttrNumber attnum, ColumnRole role)
{
	const Stream *stream = stream_find(relation);
	AttrNumber wanted;

	stream = stream ? stream : stream_of_view(relation);
	if (!stream || attnum <= 0)
		return false;
	wanted = role == ROLE_LOCATION ? stream->location.attnum : stream->text.attnum;
	return wanted != 0 && strcmp(get_attname(stream->relation, wanted, false),
								 get_attname(relation, attnum, false)) == 0;
}

static bool
has_role(const RangeTblEntry *rte, AttrNumber attnum, ColumnRole role)
{
	const TargetEntry *target;

	if (rte->rtekind == RTE_RELATION)
		return has_role_in_table(rte->relid, attnum, role);
	if (rte->rtekind != RTE_SUBQUERY)
		return false;
	target = get_tle_by_resno(rte->subquery->targetList, attnum);
	return OidIsValid(target->resorigtbl) &&
		   has_role_in_table(target->resorigtbl, target->resorigcol, role);
}

const char *
column_with_role(const ParseNamespaceItem *item, ColumnRole role)
{
	List *fitting = NIL;
	List *named = NIL;
	ListCell *cell;

	foreach(cell, item->p_names->colnames)
	{
		int index = foreach_current_index(cell);
		char *name = strVal(lfirst(cell));

		/* A dropped column has no name. */
		if (!name[0])
			continue;
		if (type_fits_role(item->p_nscolumns[index].p_vartype, role))
			fitting = lappend(fitting, name);
		if (has_role(item->p_rte, (AttrNumber) (index + 1), role))
			named = lappend(named, name);
	}
	named = named ? named : fitting;
	return list_length(named) == 1 ? linitial(named) : NULL;
}
