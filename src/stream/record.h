/*
 * record.h
 *	  The format of captured changes.
 *
 * A batch is a BatchHeader and then records, all maximally aligned and in the machine's byte
 * order.  It describes its own rows, with a layout record ahead of the first image that needs it,
 * so that it can be read whatever has happened to the table since.  Batches are stored: add kinds
 * at the end, and add a format for any other change.
 */
#ifndef TORNADO_RECORD_H
#define TORNADO_RECORD_H

#include "access/htup.h"
#include "nodes/pg_list.h"
#include "utils/relcache.h"

#include "base/spool.h"
#include "text/term.h"

#define BATCH_PLAIN 1
#define BATCH_PACKED 2 /* the records are a run of base/delta.h; since version 0.2.0 */

typedef struct BatchHeader
{
	int32 vl_len_;
	uint32 format;
} BatchHeader;

typedef enum RecordKind
{
	RECORD_LAYOUT = 1,	/* a LayoutRecord */
	RECORD_INSERT,		/* followed by the new image */
	RECORD_DELETE,		/* the old image */
	RECORD_UPDATE,		/* the old image and the new; from a fusion, then earlier ones */
	RECORD_WIPED,		/* the image of a row that the next RECORD_RELOAD takes away */
	RECORD_RELOAD,		/* rows came or went in a way that no row trigger sees */
	RECORD_CLOCK,		/* a ValueRecord: the event clock moves forward to the value */
	RECORD_CLOCK_RESET, /* likewise, but in either direction */
	RECORD_STREAM,		/* the stream was created, changed or dropped */
	RECORD_RETIRED,		/* a ValueRecord: no later change needs this shape */
	RECORD_MODEL,		/* a ValueRecord: a model has changed, as this row of model_past tells */
	RECORD_NODES, /* a ValueRecord: the hub or its nodes have changed; true if those need set-up */
	RECORD_MESSAGE, /* a MessageRecord, of cluster/relay.h */

	/* Of lanes.  The first is also in the inbox, the others only in the backlog. */
	RECORD_CANCEL = 500, /* the image of a query that is to fail */
	RECORD_LOAD,		 /* pipelines that have only been told of their queries read their tables */
	RECORD_STORED,		 /* the snapshot now shows the last round's changes of a fusion's copy */

	/* never stored: from the coordinator to evaluators */
	RECORD_PART = 1000, /* a PartRecord: where the records that follow come from */
	RECORD_KNOWN, /* the image of a query that was registered before this process came to run it */
	RECORD_DROPPED, /* a ValueRecord: this shape has gone to a lane */
	RECORD_ENDED,	/* an EndedRecord: a query has expired or failed */
	RECORD_MOVED	/* from here on another partition map holds */
} RecordKind;

/* Registrations travel as rows of this relation; reloading it reloads everything. */
#define QUERY_RELATION InvalidOid

typedef struct Record
{
	uint32 size;
	uint32 order; /* a command id in the writer, the change's number in a round */
	uint32 kind;
	Oid relation; /* the followed table, also for a row of one of its partitions */
} Record;

/* In the inbox, the order of the records of a transaction that retention has run. */
#define ORDER_OF_RETENTION InvalidCommandId

typedef struct ValueRecord
{
	Record header;
	int64 value;
} ValueRecord;

typedef struct EndedRecord
{
	Record header;
	int64 query;
	int32 version;
} EndedRecord;

typedef struct LayoutColumn
{
	Oid type;
	int16 place; /* where the value is unpacked to, from 0; -1 for a dropped column */
	int16 length;
	char align;
	bool by_value;
	bool packable; /* may have a short header */
} LayoutColumn;

typedef struct LayoutRecord
{
	Record header;
	uint32 number;
	int32 ncolumns;
	LayoutColumn columns[FLEXIBLE_ARRAY_MEMBER];
} LayoutRecord;

/* Followed by a null bitmap if flagged, and then by the values, laid out as in a heap tuple. */
typedef struct Image
{
	uint32 size;
	uint32 layout; /* the layout's number, with these flags */
} Image;

#define IMAGE_HAS_NULLS 0x80000000

/* What the writer has found of a stream's new row. */
#define IMAGE_IS_INVALID 0x40000000	  /* it fails the condition "valid" */
#define IMAGE_IS_OFF_GLOBE 0x20000000 /* see geo_is_off_globe() */

static inline int
image_layout_number(const Image *image)
{
	return (int) (image->layout & ~(IMAGE_HAS_NULLS | IMAGE_IS_INVALID | IMAGE_IS_OFF_GLOBE));
}

/* A row by the followed table's column numbers, from 0.  Values point into the image. */
typedef struct Row
{
	int width;
	const Oid *types;
	Datum *values;
	bool *nulls;
	bool is_invalid; /* known of new rows only */
} Row;

/* The layouts that a reader has met.  Start with zeroes. */
typedef struct LayoutSet
{
	List *layouts;
} LayoutSet;

extern void layout_column_init(LayoutColumn *column, Oid type, int place);

/* Describe a table, placing its columns as those of the same name in the followed one. */
extern LayoutRecord *layout_describe(Relation relation, Oid followed);

/* Flatten a tuple so that it stands alone; then measure its image and write it to zeroed memory. */
extern HeapTuple image_prepare_tuple(HeapTuple tuple, TupleDesc desc);
extern Size image_tuple_size(HeapTuple tuple);
extern void image_write_tuple(Image *image, HeapTuple tuple, uint32 layout);

/* Equal values give equal bytes.  The image is palloc'd. */
extern Image *image_pack(const LayoutColumn *columns, int ncolumns, const Datum *values,
						 const bool *nulls);
extern void image_unpack(const Image *image, const LayoutColumn *columns, int ncolumns,
						 Datum *values, bool *nulls);

static inline const Image *
image_after(const Image *image)
{
	return (const Image *) ((const char *) image + image->size);
}

static inline bool
image_equal(const Image *a, const Image *b)
{
	return a->size == b->size && memcmp(a, b, a->size) == 0;
}

static inline uint32
image_hash(const Image *image)
{
	return term_hash((const char *) image, image->size);
}

/* In CurrentMemoryContext; NULL for NULL. */
static inline Image *
image_copy(const Image *image)
{
	return image ? memcpy(palloc(image->size), image, image->size) : NULL;
}

static inline bool
record_is_write(const Record *record)
{
	return record->kind == RECORD_INSERT || record->kind == RECORD_UPDATE ||
		   record->kind == RECORD_DELETE;
}

/* NULL if the record has no such image. */
extern const Image *record_old_image(const Record *record);
extern const Image *record_new_image(const Record *record);

/* Either tuple may be NULL, as the kind requires.  Both must have been prepared. */
extern void record_write_rows(Spool *spool, const Record *header, HeapTuple old_tuple,
							  uint32 old_layout, HeapTuple new_tuple, uint32 new_layout);

/* These allocate in CurrentMemoryContext.  A NULL image gives a NULL row. */
extern void layout_set_add(LayoutSet *set, const LayoutRecord *record);
extern Row *layout_set_read(const LayoutSet *set, const Image *image);

/* From varchar to text, integer to bigint and the like; false for other pairs of types. */
extern bool widen_value(Datum old, Oid from, Oid to, Datum *value);

/* False for NULL, and for a column that the row did not have, or had with an unrelated type. */
static inline bool
row_value(const Row *row, AttrNumber attnum, Oid type, Datum *value)
{
	int place = attnum - 1;

	if (place < 0 || place >= row->width || row->nulls[place])
		return false;
	if (unlikely(row->types[place] != type))
		return widen_value(row->values[place], row->types[place], type, value);
	*value = row->values[place];
	return true;
}

#endif
