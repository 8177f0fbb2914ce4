/*
 * keys.h
 *	  What is known of each key of one query: in memory, and in the table tornado.key_log.
 */
#ifndef TORNADO_KEYS_H
#define TORNADO_KEYS_H

#include "lib/ilist.h"

#include "event/rule.h"
#include "feed/entry.h"
#include "feed/log.h"
#include "feed/result.h"

/* Stored as these numbers. */
typedef enum Phase
{
	PHASE_ABSENT = 0,
	PHASE_ARRIVING = 1, /* in the answer, but not yet for add_after */
	PHASE_PRESENT = 2,
	PHASE_LEAVING = 3, /* gone from the answer, but not yet for remove_after */
	PHASE_COOLING = 4  /* has matched, less than cooldown ago */
} Phase;

/* Indexes of a key's rows. */
typedef enum KeyRow
{
	ROW_FIRST, /* that brought the key, until the add is sent */
	ROW_LAST,  /* that the key had when it went, until the remove is sent */
	ROW_SHOWN, /* that was sent with the add, until the remove is sent */
	KEY_ROWS
} KeyRow;

typedef struct EventKey
{
	/*
	 * In the three phases that wait: the key's place in its queue, and the clock when that began.
	 */
	dlist_node timer;
	TimestampTz began;

	/* The rows of the answer that have the key.  For RULE_STEPS, those less what the feed has. */
	int64 count;

	TimestampTz since;
	TimestampTz came; /* the event_time of the add */
	TimestampTz went; /* and of the remove */
	TimestampTz shown_since;
	text *rows[KEY_ROWS]; /* as row_writer_write() gives them, or NULL */
	int touch;			  /* from 1, its place among the keys of the change at hand; else 0 */
	int hold; /* likewise among the held keys, which the feed catches up with at the next step */
	int length;
	uint8 phase;
	uint8 came_by; /* EventCauses */
	uint8 went_by;
	bool is_dirty;	/* it has changed since it was written */
	bool is_stored; /* the log has a line for it */
	char text[FLEXIBLE_ARRAY_MEMBER];
} EventKey;

typedef struct KeyTable
{
	int64 query;
	MemoryContext context; /* which it shares with others */
	char *identity;		   /* of the Rule that the keys were made under; NULL if there are none */
	struct keys_hash *keys;
	int64 size; /* bytes of memory */

	/* A delay is the same for all keys, so those that wait are due in the order that they began. */
	dlist_head arriving; /* or cooling */
	dlist_head leaving;

	List *held;
	TimestampTz next_step; /* when the held keys are due; DT_NOEND if there are none */

	List *dirty;
	LogExtent extent;
} KeyTable;

/* Of all tables of this process. */
extern int64 key_tables_size;

extern const LogTable key_log;

/* An empty table.  Loading fills it from the log; the snapshot may be NULL. */
extern void key_table_init(KeyTable *table, int64 query, MemoryContext context);
extern void key_table_load(KeyTable *table, Snapshot snapshot);
extern void key_table_free(KeyTable *table);

/* Were the keys made under this identity?  With NULL: have none been made?  And under what kind? */
extern bool key_table_is_of(const KeyTable *table, const char *identity);
extern RuleKind key_table_kind(const KeyTable *table);

/* Let no wait have begun later than this. */
extern void key_table_rewind(KeyTable *table, TimestampTz clock);

/* Delete all keys, also from the log.  Those that come now are made under this identity. */
extern void key_table_reset(KeyTable *table, const char *identity);

/* Write the dirty keys, and free those of which nothing is left to know. */
extern void key_table_write(KeyTable *table, LogWriter *writer);

/* All Keys, in no order. */
extern List *key_table_list(const KeyTable *table);

/* A key that is new is absent.  Afterwards call key_changed(), or else key_unchanged(). */
extern EventKey *key_enter(KeyTable *table, const char *text, int length);
extern void key_changed(KeyTable *table, EventKey *key);
extern void key_unchanged(KeyTable *table, EventKey *key);

/* Put a key among the held ones, or take it out if it is there.  Both mark it changed. */
extern void key_hold(KeyTable *table, EventKey *key);
extern void key_release(KeyTable *table, EventKey *key);

/* Change the phase, and with it the queue that the key waits in.  That marks it changed. */
extern void key_set_phase(KeyTable *table, EventKey *key, Phase phase, TimestampTz clock);

/* Keep a copy of a row; or with NULL drop the one that is kept. */
extern void key_set_row(KeyTable *table, EventKey *key, KeyRow which, const char *data, int length);

/* A row that is kept, as a result without a query.  Its data is NULL if there is none. */
extern QueryResult key_row(const EventKey *key, KeyRow which);

/* The first key of a queue, or NULL. */
static inline EventKey *
key_first(dlist_head *queue)
{
	return dlist_is_empty(queue) ? NULL : dlist_head_element(EventKey, timer, queue);
}

extern int key_compare_text(const EventKey *a, const EventKey *b);

#endif
