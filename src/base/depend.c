/*
 * depend.c
 *	  Reads pg_depend.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "utils/fmgroids.h"

#include "base/depend.h"

/* In either index, the column of the object follows that of its class. */
static List *
read_dependencies(Oid index, AttrNumber class_column, Oid class, Oid object)
{
	Relation catalog = table_open(DependRelationId, AccessShareLock);
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;
	List *found = NIL;

	ScanKeyInit(&keys[0], class_column, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(class));
	ScanKeyInit(&keys[1], (AttrNumber) (class_column + 1), BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(object));
	scan = systable_beginscan(catalog, index, true, NULL, 2, keys);
	while ((tuple = systable_getnext(scan)))
		found = lappend(found, GETSTRUCT(heap_copytuple(tuple)));
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return found;
}

List *
dependencies_of(Oid class, Oid object)
{
	return read_dependencies(DependDependerIndexId, Anum_pg_depend_classid, class, object);
}

List *
dependencies_on(Oid class, Oid object)
{
	return read_dependencies(DependReferenceIndexId, Anum_pg_depend_refclassid, class, object);
}
