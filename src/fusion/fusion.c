/*
 * fusion.c
 *	  What the catalog says of deduplicated streams.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "base/catalog.h"
#include "fusion/fusion.h"

List *
fusion_list(void)
{
	List *fusions = NIL;
	CatalogScan scan;

	catalog_scan(&scan, "fusion_catalog", NULL, NULL);
	while (catalog_next(&scan))
	{
		Fusion *fusion = palloc(sizeof(Fusion));

		*fusion = (Fusion){
			.stream = DatumGetObjectId(scan.values[FUSION_STREAM]),
			.copy = DatumGetObjectId(scan.values[FUSION_COPY]),
			.view =
				scan.nulls[FUSION_VIEW] ? InvalidOid : DatumGetObjectId(scan.values[FUSION_VIEW]),
			.distance = DatumGetFloat8(scan.values[FUSION_DISTANCE]),
			.within = *DatumGetIntervalP(scan.values[FUSION_WITHIN]),
			.similarity = DatumGetFloat4(scan.values[FUSION_SIMILARITY]),
		};
		fusions = lappend(fusions, fusion);
	}
	catalog_end(&scan);
	return fusions;
}

Fusion *
fusion_find(Oid relation)
{
	ListCell *cell;

	foreach(cell, OidIsValid(relation) ? fusion_list() : NIL)
	{
		Fusion *fusion = lfirst(cell);

		if (relation == fusion->stream || relation == fusion->copy || relation == fusion->view)
			return fusion;
	}
	return NULL;
}

bool
fusion_is_copy(Oid relation)
{
	const Fusion *fusion = fusion_find(relation);

	return fusion && fusion->copy == relation;
}

bool
fusion_is_view(Oid relation)
{
	const Fusion *fusion = fusion_find(relation);

	return fusion && fusion->view == relation;
}

void
fusion_store(const Fusion *fusion)
{
	CatalogScan row;

	(void) catalog_find(&row, "fusion_catalog", NULL, ObjectIdGetDatum(fusion->stream));
	memset(row.nulls, false, sizeof(row.nulls));
	row.values[FUSION_STREAM] = ObjectIdGetDatum(fusion->stream);
	row.values[FUSION_COPY] = ObjectIdGetDatum(fusion->copy);
	row.values[FUSION_VIEW] = ObjectIdGetDatum(fusion->view);
	row.nulls[FUSION_VIEW] = !OidIsValid(fusion->view);
	row.values[FUSION_DISTANCE] = Float8GetDatum(fusion->distance);
	row.values[FUSION_WITHIN] = IntervalPGetDatum(&fusion->within);
	row.values[FUSION_SIMILARITY] = Float4GetDatum(fusion->similarity);
	catalog_store(&row);
	catalog_end(&row);
}
