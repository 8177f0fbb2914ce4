/*
 * set.h
 *	  The last rows of some objects, in memory, and what a change does to them.
 */
#ifndef TORNADO_LATEST_SET_H
#define TORNADO_LATEST_SET_H

#include "latest/form.h"

/* Stored: add at the end. */
typedef enum LastState
{
	LAST_KNOWN,
	LAST_NONE,	 /* the object has no row that counts */
	LAST_UNKNOWN /* its last row has gone, and only the table can tell the one before */
} LastState;

typedef struct LastRow
{
	NullableDatum object;
	Image *image; /* if it is known */

	/*
	 * These spare a later row the wait for the image: its size, and its first key if that is a
	 * Datum.
	 */
	Datum first_key;
	uint32 size;
	bool has_first_key;

	uint32 hash;
	char status;
	uint8 state;
	bool is_changed;
	bool is_sought; /* by the lookup at hand */
} LastRow;

typedef struct LatestSet
{
	MemoryContext context;
	LatestForm *form;
	struct last_hash *table;
	Row *row;		/* free for any call */
	Size bytes;		/* of the images */
	int64 nunknown; /* objects */
	int64 nchanged; /* objects with is_changed, which is set only if it tracks_changes */
	List *changed;	/* pointers to those objects, while they are few */
	bool tracks_changes;

	/* Gives the last row of an object that the set does not have yet, or NULL.  Optional. */
	const Image *(*find_earlier)(NullableDatum object, void *arg);
	void *arg;
} LatestSet;

/* In a memory context of its own, below the current one. */
extern LatestSet *latest_set_create(LatestForm *form);

/* For a form that was made anew, and has the same signature. */
extern void latest_set_change_form(LatestSet *set, LatestForm *form);

/* A LastRow is good until the next object is added. */
extern LastRow *latest_set_find(LatestSet *set, NullableDatum object);
extern LastRow *latest_set_enter(LatestSet *set, NullableDatum object);
extern int64 latest_set_count(const LatestSet *set);

/* All of them, and then NULL; or only the changed ones, which then count as unchanged. */
extern LastRow **latest_set_all(LatestSet *set);
extern List *latest_set_take_changed(LatestSet *set);

/* Forget the objects that have no row.  None may be changed. */
extern void latest_set_prune(LatestSet *set);

/* By their objects. */
extern void latest_set_sort(LatestSet *set, LastRow **rows, int64 count);

/* The image is copied, and is for LAST_KNOWN only. */
extern void latest_set_put(LatestSet *set, LastRow *last, LastState state, const Image *image);

/* Take the row as its object's last, unless that is later or unknown.  The image may be NULL. */
extern void latest_set_offer(LatestSet *set, LastRow *last, const Row *row, const Image *image);

/* Follow a record of the stream.  False if that cannot be done, and the set is of no more use. */
extern bool latest_set_apply(LatestSet *set, const Record *record, const LayoutSet *layouts);

#endif
