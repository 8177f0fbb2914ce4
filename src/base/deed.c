/*
 * deed.c
 *	  Gives a row of Tornado's catalog an owner.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/syscache.h"

#include "base/catalog.h"
#include "base/deed.h"
#include "base/extension.h"

static char *
function_name(const char *kind, int64 id)
{
	return psprintf("%s_" INT64_FORMAT, kind, id);
}

/*
 * ALTER FUNCTION ... DEPENDS ON would lock the extension, and so stop all workers until the commit.
 */
void
deed_create(const char *kind, int64 id)
{
	const char *function = psprintf(TORNADO_SCHEMA ".%s()", function_name(kind, id));
	ObjectAddress deed;
	ObjectAddress extension;

	/* A dump of the schema alone has the functions, but starts the ids afresh. */
	deed_drop(deed_find(kind, id));
	CommandCounterIncrement();
	catalog_execute_as(catalog_owner(),
					   psprintf("CREATE FUNCTION %s RETURNS void LANGUAGE sql AS '';"
								"ALTER FUNCTION %s OWNER TO %s",
								function, function,
								quote_identifier(GetUserNameFromId(GetUserId(), false))));
	ObjectAddressSet(deed, ProcedureRelationId, deed_find(kind, id));
	ObjectAddressSet(extension, ExtensionRelationId, catalog_extension());
	recordDependencyOn(&deed, &extension, DEPENDENCY_AUTO_EXTENSION);
}

Oid
deed_find(const char *kind, int64 id)
{
	return schema_function(catalog_namespace(), function_name(kind, id), 0, NULL);
}

Oid
deed_owner(Oid deed)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(deed));
	Oid owner;

	if (!HeapTupleIsValid(tuple))
		return InvalidOid;
	owner = ((Form_pg_proc) GETSTRUCT(tuple))->proowner;
	ReleaseSysCache(tuple);
	return owner;
}

void
deed_drop(Oid deed)
{
	ObjectAddress function;

	ObjectAddressSet(function, ProcedureRelationId, deed);
	if (OidIsValid(deed))
		performDeletion(&function, DROP_CASCADE, PERFORM_DELETION_INTERNAL);
}

int64
deed_named(const char *kind, const char *name)
{
	size_t length = strlen(kind);

	if (strncmp(name, kind, length) != 0 || name[length] != '_')
		return 0;
	return strtoll(name + length + 1, NULL, 10);
}
