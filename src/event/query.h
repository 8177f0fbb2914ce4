/*
 * query.h
 *	  The queries that have a Rule: their keys while those are in memory, and their timers.
 */
#ifndef TORNADO_EVENT_QUERY_H
#define TORNADO_EVENT_QUERY_H

#include "lib/pairingheap.h"

#include "event/keys.h"
#include "event/rule.h"
#include "event/timeline.h"
#include "feed/publish.h"

/* All that is kept of a query whose keys are not in memory.  There may be millions. */
typedef struct QueryEntry
{
	int64 id;
	Rule *rule;
	struct EventQuery *loaded; /* never NULL while the query has something due */
	uint32 defined_in;		   /* the last round in which it was registered or given parameters */
	bool was_registered;	   /* in that round */
	bool has_ended;
} QueryEntry;

typedef struct EventQuery
{
	QueryEntry *entry;
	const Rule *rule; /* the entry's */
	QueryRef ref;	  /* without a name until event_query_describe() */
	KeyTable keys;

	TimestampTz due;		   /* by the rule's clock; DT_NOEND if nothing is */
	struct Schedule *schedule; /* in which it waits for that, or NULL */
	pairingheap_node in_schedule;
	dlist_node in_memory;
	dlist_node in_dirty;
	bool is_dirty; /* it is among those whose keys are to be written */

	/*
	 * On a hub, what a node has said of the results that come next; cause is CAUSE_NONE if nothing.
	 */
	Occasion relayed;
} EventQuery;

/* A key that the results of the change at hand have. */
typedef struct Touch
{
	EventKey *key;
	int64 count; /* the key's, before the change */
	Size offset; /* of a row that is kept, in the Group's buffer */
	int length;	 /* 0 if none is */
	bool had_remove;
} Touch;

/* The results of one query for one change and moment. */
typedef struct Group
{
	Publisher *publisher;
	EventQuery *query;
	Occasion occasion;
	Touch *touches; /* in the order of their first rows */
	int ntouches;
	int capacity;
	char *rows; /* the touches', as row_writer_write() gives them */
	Size rows_size;
	Size rows_capacity;
	bool has_rows; /* any has been taken */
} Group;

/* What a kind of Rule does.  All but the first may be NULL. */
typedef struct RuleMethods
{
	/* Take a row of the group, so many times; a negative count is for removes. */
	void (*take)(Group *group, int32 node, const QueryResult *row, int64 count);
	void (*end_group)(Group *group);

	/* When the first timer is due; and act on those that are due at that time. */
	TimestampTz (*next_timer)(EventQuery *query);
	void (*fire)(Publisher *publisher, EventQuery *query, TimestampTz due);

	/* Send what has been held back for a step of every. */
	void (*step)(Publisher *publisher, EventQuery *query);
} RuleMethods;

extern const RuleMethods stays_methods;
extern const RuleMethods matches_methods;
extern const RuleMethods steps_methods;
extern const RuleMethods forward_methods;

extern const RuleMethods *rule_methods(RuleKind kind);

/* NULL if the query has no Rule. */
extern QueryEntry *query_entry_find(int64 id);

/* Make or change an entry, which takes over the reference to the rule. */
extern QueryEntry *query_entry_set(int64 id, Rule *rule);
extern void query_entry_remove(QueryEntry *entry);
extern bool query_entries_exist(void);
extern List *query_entries(void);

/*
 * Bring the keys into memory, as they are stored.  They are not read if there are known to be none.
 */
extern EventQuery *event_query_load(QueryEntry *entry, bool is_empty);

/* Likewise, for a query that has been defined: its keys are of use only under its rule. */
extern EventQuery *event_query_open(QueryEntry *entry);

/* After anything that may have changed the keys: schedule what is due, and have them written. */
extern void event_query_close(EventQuery *query);

/* Write the keys, and free them. */
extern void event_query_unload(QueryEntry *entry);

/* Keep what is needed to publish for the query when none of its results is at hand. */
extern void event_query_describe(EventQuery *query, const QueryRef *ref);

/* Act on the timers that are due by the clock, and on a step that is due by last_step. */
extern void event_query_advance(Publisher *publisher, EventQuery *query, TimestampTz clock,
								TimestampTz last_step);

/* The clock has been set back to this time.  What waits for it begins no later. */
extern void event_query_rewind(EventQuery *query, TimestampTz clock);

/* Keep a key's change from the feed until the next step after the occasion. */
extern void event_query_hold(EventQuery *query, EventKey *key, const Occasion *occasion);

/* Advance each query that has something due by its clock. */
extern void event_queries_advance(Publisher *publisher);

/* The wall clock's time at which that is so without another write; DT_NOEND if there is none. */
extern TimestampTz event_queries_due(void);

/* Write all keys that have changed. */
extern void event_queries_write(void);

/* If much has been loaded, unload queries that have few keys and nothing due. */
extern void event_queries_trim(void);

/* When a wait that began then is over.  A clock that leaves -infinity has run for any delay. */
extern TimestampTz deadline_after(TimestampTz start, int64 delay);

/* When the first key of a queue has waited for the delay; DT_NOEND if there is none. */
extern TimestampTz event_query_first_due(const EventQuery *query, dlist_head *queue, Delay delay);

/* For keys of RULE_STAYS that are about to be dropped: remove all that the feed has. */
extern void stays_end_all(Publisher *publisher, EventQuery *query, TimestampTz clock);

/* The row's key among those of the group.  Good until the next call. */
extern Touch *group_touch(Group *group, const QueryResult *row);
extern void group_keep_row(Group *group, Touch *touch, const QueryResult *row);
extern QueryResult group_row(const Group *group, const Touch *touch);

/* Forget the group's touches, and free the keys of which nothing is known. */
extern void group_clear(Group *group);

#endif
