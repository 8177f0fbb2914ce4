/*
 * extension.c
 *	  Finding what another extension has made, whichever schema it is in.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/dependency.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "base/extension.h"

static uint64 generation = 0;

/* Get a column of an extension's row in pg_extension; 0 if there is none. */
static Datum
extension_column(const char *extension, AttrNumber column)
{
	Relation catalog = table_open(ExtensionRelationId, AccessShareLock);
	TupleDesc desc = RelationGetDescr(catalog);
	Datum value = (Datum) 0;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_extension_extname, BTEqualStrategyNumber, F_NAMEEQ,
				CStringGetDatum(extension));
	scan = systable_beginscan(catalog, ExtensionNameIndexId, true, NULL, 1, &key);
	tuple = systable_getnext(scan);
	if (HeapTupleIsValid(tuple))
		value = datumCopy(heap_getattr(tuple, column, desc, &(bool){false}),
						  TupleDescAttr(desc, column - 1)->attbyval,
						  TupleDescAttr(desc, column - 1)->attlen);
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return value;
}

Oid
extension_schema(const char *extension)
{
	return DatumGetObjectId(extension_column(extension, Anum_pg_extension_extnamespace));
}

bool
extension_has_function(const char *extension, Oid function)
{
	Oid owner = getExtensionOfObject(ProcedureRelationId, function);

	return OidIsValid(owner) &&
		   owner == DatumGetObjectId(extension_column(extension, Anum_pg_extension_oid));
}

char *
extension_version(const char *extension)
{
	Datum version = extension_column(extension, Anum_pg_extension_extversion);

	return version ? TextDatumGetCString(version) : NULL;
}

Oid
schema_type(Oid schema, const char *name)
{
	return GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid, CStringGetDatum(name),
						   ObjectIdGetDatum(schema));
}

Oid
schema_function(Oid schema, const char *name, int nargs, const Oid *argtypes)
{
	oidvector *signature = buildoidvector(argtypes, nargs);
	Oid function = GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(name),
								   PointerGetDatum(signature), ObjectIdGetDatum(schema));

	pfree(signature);
	return function;
}

/* Called for every change to pg_proc, and when one is rolled back. */
static void
advance_generation(Datum argument, int cache, uint32 hash)
{
	generation++;
}

uint64
extension_generation(void)
{
	if (unlikely(generation == 0))
	{
		CacheRegisterSyscacheCallback(PROCOID, advance_generation, (Datum) 0);
		generation = 1;
	}
	return generation;
}
