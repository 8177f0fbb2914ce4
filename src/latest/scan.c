/*
 * scan.c
 *	  The plan node that reads <stream>_latest from its store.
 *
 * To sort by distance it searches ever wider circles.  The rows that it has found wait in a heap,
 * and one is the next as soon as it lies within the circle.
 */
#include "postgres.h"

#include "commands/explain.h"
#include "executor/executor.h"
#include "lib/pairingheap.h"
#include "miscadmin.h"
#include "utils/float.h"
#include "utils/memutils.h"

#include "base/compat.h"
#include "latest/reader.h"
#include "latest/scan.h"

/*
 * The first circle, in degrees and in metres; and how the radius grows, until a row is found and
 * after.
 */
#define FIRST_RADIUS 0.01
#define FIRST_METRES 1000
#define FAST_GROWTH 4
#define GROWTH 2
#define MAX_CIRCLES 32

typedef struct Neighbour
{
	pairingheap_node node;
	NullableDatum distance;
	const Image *image; /* from the store, */
	MinimalTuple tuple; /* or else from the child */
} Neighbour;

typedef struct LatestScan
{
	CustomScanState css;
	List *private;
	List *object;
	List *places;
	List *nearest;
	FmgrInfo compare;
	bool is_opened;
	LatestReader *reader; /* NULL if the child gives the rows */

	/* of this pass, in its memory context */
	MemoryContext context;
	bool has_started;
	LatestSearch search;
	List *images;
	int next;
	pairingheap *neighbours;
	NullableDatum focus;
	double radius; /* all rows within this are in the heap, or have left it */
	int circles;
} LatestScan;

static PlanState *
child_of(const LatestScan *scan)
{
	return linitial(scan->css.custom_ps);
}

static void
begin_scan(CustomScanState *node, EState *estate, int flags)
{
	LatestScan *scan = (LatestScan *) node;
	const CustomScan *plan = (CustomScan *) node->ss.ps.plan;

	node->custom_ps = list_make1(ExecInitNode(linitial(plan->custom_plans), estate, flags));
	scan->private = plan->custom_private;
	scan->object = ExecInitExprList(list_nth(plan->custom_exprs, LATEST_OBJECT), &node->ss.ps);
	scan->places = ExecInitExprList(list_nth(plan->custom_exprs, LATEST_PLACES), &node->ss.ps);
	scan->nearest = ExecInitExprList(list_nth(plan->custom_exprs, LATEST_NEAREST), &node->ss.ps);
	if (scan->object)
		fmgr_info(linitial_oid(list_nth(scan->private, LATEST_COMPARE)), &scan->compare);
	scan->context =
		AllocSetContextCreate(CurrentMemoryContext, "tornado latest scan", ALLOCSET_DEFAULT_SIZES);
}

static void
open_reader(LatestScan *scan)
{
	const EState *estate = scan->css.ss.ps.state;
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	List *relations = list_nth(scan->private, LATEST_RELATIONS);
	Stream stream = {linitial_oid(relations), .latest_view = lsecond_oid(relations),
					 .valid_view = lthird_oid(relations)};

	stream.location = stream_column(stream.relation,
									(AttrNumber) intVal(list_nth(scan->private, LATEST_LOCATION)));
	scan->reader = latest_reader_open(&stream, estate->es_snapshot);
	scan->is_opened = true;
	MemoryContextSwitchTo(caller);
}

/* In the current memory context. */
static NullableDatum
evaluate(LatestScan *scan, ExprState *expr)
{
	NullableDatum result;

	result.value = ExecEvalExpr(expr, scan->css.ss.ps.ps_ExprContext, &result.isnull);
	return result;
}

static LatestRegion *
make_region(const LatestScan *scan, int number, Datum value, double distance)
{
	LatestRegion *region = palloc(sizeof(LatestRegion));

	region->frame = list_nth_int(list_nth(scan->private, LATEST_FRAMES), number);
	region->nrects = geo_reach(value, region->frame, distance, region->rects);
	return region;
}

/* A value that is NULL narrows nothing down; the conditions themselves see to it. */
static void
describe_search(LatestScan *scan)
{
	NullableDatum object =
		scan->object ? evaluate(scan, linitial(scan->object)) : (NullableDatum){.isnull = true};

	scan->search = (LatestSearch){object.isnull ? NULL : &scan->compare, object.value};
	for (int i = 0; i < list_length(scan->places) / 2; i++)
	{
		NullableDatum value = evaluate(scan, list_nth(scan->places, 2 * i));
		NullableDatum distance = evaluate(scan, list_nth(scan->places, 2 * i + 1));

		if (!value.isnull && !distance.isnull)
			scan->search.regions =
				lappend(scan->search.regions,
						make_region(scan, i, value.value, DatumGetFloat8(distance.value)));
	}
}

static TupleTableSlot *
store_image(LatestScan *scan, const Image *image)
{
	TupleTableSlot *slot = ExecClearTuple(scan->css.ss.ss_ScanTupleSlot);
	const LatestForm *form = scan->reader->form;

	if (form->ncolumns < slot->tts_tupleDescriptor->natts)
		memset(slot->tts_isnull, true, slot->tts_tupleDescriptor->natts);
	image_unpack(image, form->columns, form->ncolumns, slot->tts_values, slot->tts_isnull);
	return ExecStoreVirtualTuple(slot);
}

static TupleTableSlot *
next_of_child(LatestScan *scan)
{
	MemoryContext caller = MemoryContextSwitchTo(scan->css.ss.ps.state->es_query_cxt);
	TupleTableSlot *row = ExecProcNode(child_of(scan));
	TupleTableSlot *slot = ExecClearTuple(scan->css.ss.ss_ScanTupleSlot);
	ListCell *cell;

	MemoryContextSwitchTo(caller);
	if (TupIsNull(row))
		return NULL;
	slot_getallattrs(row);
	memset(slot->tts_isnull, true, slot->tts_tupleDescriptor->natts);
	foreach(cell, (List *) list_nth(scan->private, LATEST_COLUMNS))
	{
		if (lfirst_int(cell) == 0)
			continue;
		slot->tts_values[lfirst_int(cell) - 1] = row->tts_values[foreach_current_index(cell)];
		slot->tts_isnull[lfirst_int(cell) - 1] = row->tts_isnull[foreach_current_index(cell)];
	}
	return ExecStoreVirtualTuple(slot);
}

/* The heap has the greatest on top. */
static int
compare_neighbours(const pairingheap_node *a, const pairingheap_node *b, void *arg)
{
	NullableDatum left = ((const Neighbour *) a)->distance;
	NullableDatum right = ((const Neighbour *) b)->distance;

	if (left.isnull || right.isnull)
		return right.isnull - left.isnull;
	return float8_cmp_internal(DatumGetFloat8(right.value), DatumGetFloat8(left.value));
}

/* The row is in the scan slot.  The child has applied the qual already. */
static void
add_neighbour(LatestScan *scan, const Image *image)
{
	ExprContext *context = scan->css.ss.ps.ps_ExprContext;
	Neighbour *neighbour;

	CHECK_FOR_INTERRUPTS();
	if (image && !ExecQualAndReset(scan->css.ss.ps.qual, context))
		return;
	neighbour = palloc(sizeof(Neighbour));
	neighbour->image = image;
	neighbour->tuple = image ? NULL : ExecCopySlotMinimalTuple(context->ecxt_scantuple);
	neighbour->distance.value =
		ExecEvalExprSwitchContext(lsecond(scan->nearest), context, &neighbour->distance.isnull);
	if (!neighbour->distance.isnull)
		neighbour->distance.value = Float8GetDatum(DatumGetFloat8(neighbour->distance.value));
	ResetExprContext(context);
	pairingheap_add(scan->neighbours, &neighbour->node);
}

static void
add_found(LatestScan *scan, const LatestSearch *search)
{
	ListCell *cell;

	foreach(cell, latest_reader_search(scan->reader, search))
	{
		(void) store_image(scan, lfirst(cell));
		add_neighbour(scan, lfirst(cell));
	}
}

/* Add the rows of the next circle.  The last has all that are left. */
static void
widen(LatestScan *scan)
{
	int number = list_length(scan->places) / 2;
	LatestSearch search = scan->search;

	if (scan->circles++ > 0)
		scan->radius *= pairingheap_is_empty(scan->neighbours) ? FAST_GROWTH : GROWTH;
	else if (list_nth_int(list_nth(scan->private, LATEST_FRAMES), number) == GEO_PLANAR)
		scan->radius = FIRST_RADIUS;
	else
		scan->radius = FIRST_METRES;
	if (scan->focus.isnull)
		scan->circles = MAX_CIRCLES;
	if (scan->circles < MAX_CIRCLES)
		search.regions = lcons(make_region(scan, number, scan->focus.value, scan->radius),
							   list_copy(search.regions));
	add_found(scan, &search);
}

static void
start_nearest(LatestScan *scan)
{
	scan->neighbours = pairingheap_allocate(compare_neighbours, NULL);
	scan->circles = scan->reader ? 0 : MAX_CIRCLES;
	if (scan->reader)
	{
		scan->focus = evaluate(scan, linitial(scan->nearest));
		scan->search.found = latest_reader_make_marks(scan->reader);
		widen(scan);
	}
	while (!scan->reader && next_of_child(scan))
		add_neighbour(scan, NULL);
}

static bool
has_next_neighbour(const LatestScan *scan)
{
	const Neighbour *first = pairingheap_is_empty(scan->neighbours)
								 ? NULL
								 : (Neighbour *) pairingheap_first(scan->neighbours);

	return first && !first->distance.isnull &&
		   DatumGetFloat8(first->distance.value) <= scan->radius;
}

static TupleTableSlot *
next_nearest(LatestScan *scan)
{
	MemoryContext caller = MemoryContextSwitchTo(scan->context);
	const Neighbour *next;

	while (scan->circles < MAX_CIRCLES && !has_next_neighbour(scan))
		widen(scan);
	MemoryContextSwitchTo(caller);
	if (pairingheap_is_empty(scan->neighbours))
		return NULL;
	next = (Neighbour *) pairingheap_remove_first(scan->neighbours);
	if (next->image)
		return store_image(scan, next->image);
	ExecForceStoreMinimalTuple(next->tuple, scan->css.ss.ss_ScanTupleSlot, false);
	return scan->css.ss.ss_ScanTupleSlot;
}

static TupleTableSlot *
next_of_store(LatestScan *scan)
{
	while (scan->next < list_length(scan->images))
	{
		TupleTableSlot *slot = store_image(scan, list_nth(scan->images, scan->next++));

		CHECK_FOR_INTERRUPTS();
		if (ExecQualAndReset(scan->css.ss.ps.qual, scan->css.ss.ps.ps_ExprContext))
			return slot;
		InstrCountFiltered1(scan, 1);
	}
	return NULL;
}

static void
start(LatestScan *scan)
{
	MemoryContext caller;

	if (!scan->is_opened)
		open_reader(scan);
	caller = MemoryContextSwitchTo(scan->context);
	if (scan->reader)
		describe_search(scan);
	if (scan->nearest)
		start_nearest(scan);
	else if (scan->reader)
		scan->images = latest_reader_search(scan->reader, &scan->search);
	scan->next = 0;
	scan->has_started = true;
	MemoryContextSwitchTo(caller);
}

/* Not by ExecScan(), which in a recheck of an updated row would take this node for a join. */
static TupleTableSlot *
next_row(CustomScanState *node)
{
	LatestScan *scan = (LatestScan *) node;
	TupleTableSlot *slot;

	ResetExprContext(node->ss.ps.ps_ExprContext);
	node->ss.ps.ps_ExprContext->ecxt_scantuple = node->ss.ss_ScanTupleSlot;
	if (!scan->has_started)
		start(scan);
	if (scan->nearest)
		slot = next_nearest(scan);
	else
		slot = scan->reader ? next_of_store(scan) : next_of_child(scan);
	return slot && node->ss.ps.ps_ProjInfo ? ExecProject(node->ss.ps.ps_ProjInfo) : slot;
}

static void
rescan(CustomScanState *node)
{
	LatestScan *scan = (LatestScan *) node;

	ExecClearTuple(node->ss.ss_ScanTupleSlot);
	MemoryContextReset(scan->context);
	scan->has_started = false;
	if (scan->reader)
		return;
	if (node->ss.ps.chgParam)
		UpdateChangedParamSet(child_of(scan), node->ss.ps.chgParam);
	if (!child_of(scan)->chgParam)
		ExecReScan(child_of(scan));
}

static void
end_scan(CustomScanState *node)
{
	ExecEndNode(child_of((LatestScan *) node));
}

static void
explain_scan(CustomScanState *node, List *ancestors, ExplainState *explain)
{
	const LatestScan *scan = (LatestScan *) node;
	List *searches = NIL;

	if (scan->object)
		searches = lappend(searches, "object");
	if (scan->places)
		searches = lappend(searches, "place");
	if (scan->nearest)
		searches = lappend(searches, "distance");
	if (searches)
		ExplainPropertyList("Searched By", searches, explain);
	if (scan->is_opened)
		ExplainPropertyText("Read From", scan->reader ? "last rows" : "history", explain);
}

static const CustomExecMethods exec_methods = {
	.CustomName = "TornadoLatest",
	.BeginCustomScan = begin_scan,
	.ExecCustomScan = next_row,
	.EndCustomScan = end_scan,
	.ReScanCustomScan = rescan,
	.ExplainCustomScan = explain_scan,
};

static Node *
create_state(CustomScan *plan)
{
	LatestScan *scan = (LatestScan *) newNode(sizeof(LatestScan), T_CustomScanState);

	scan->css.methods = &exec_methods;
	return (Node *) scan;
}

const CustomScanMethods latest_scan_methods = {"TornadoLatest", create_state};
