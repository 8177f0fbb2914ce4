/*
 * origin.c
 *	  The query that a result comes from, be it registered or no longer.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/acl.h"

#include "base/catalog.h"
#include "delivery/origin.h"
#include "query/event_options.h"
#include "query/shape.h"

static bool
read_registered(int64 id, Origin *origin)
{
	CatalogScan row;
	bool found = catalog_find(&row, "query_catalog", NULL, Int64GetDatum(id));

	if (found)
	{
		EventOptions options = event_options_of_row(row.values, row.nulls);

		origin->id = id;
		origin->owner_is_guessed = false;
		origin->name = catalog_get_text(&row, QUERY_NAME);
		origin->channel = catalog_get_text(&row, QUERY_CHANNEL);
		origin->shape = DatumGetInt64(row.values[QUERY_SHAPE]);
		origin->changes = DatumGetBool(row.values[QUERY_CHANGES]);
		origin->has_key = event_options_have_key(&options);
		origin->key = options.key;
	}
	catalog_end(&row);
	return found;
}

/*
 * After a dump or a rename the owner is guessed.  That is good enough to let a consumer have the
 * results that it was allowed when they came, but not to give it any others.
 */
static bool
read_retired(int64 id, Origin *origin)
{
	CatalogScan row;
	bool found = catalog_find(&row, "retired_query", NULL, Int64GetDatum(id));

	*origin = (Origin){0};
	if (found)
	{
		origin->id = id;
		origin->name = catalog_get_text(&row, RETIRED_NAME);
		if (!row.nulls[RETIRED_KEY])
			origin->key = catalog_text_list(row.values[RETIRED_KEY]);
		origin->owner = get_role_oid(catalog_get_text(&row, RETIRED_OWNER_NAME), true);
		origin->owner_is_guessed = origin->owner != DatumGetObjectId(row.values[RETIRED_OWNER]);
		if (!OidIsValid(origin->owner))
			origin->owner = DatumGetObjectId(row.values[RETIRED_OWNER]);
	}
	catalog_end(&row);
	return found;
}

/*
 * If another session changes the query meanwhile, its shape may be gone and look like nobody's.  So
 * a shape's owner counts only if the query still has that shape afterwards.
 */
bool
origin_find(int64 id, Origin *origin)
{
	if (origin->id == id)
		return true;
	for (;;)
	{
		int64 known_shape = origin->shape;

		if (!read_registered(id, origin))
			return read_retired(id, origin);
		if (origin->shape == known_shape)
			return true;
		origin->owner = shape_owner(origin->shape);
	}
}
