/*
 * rule.h
 *	  A query's event options as the coordinator uses them.  Queries with equal ones share a Rule.
 */
#ifndef TORNADO_RULE_H
#define TORNADO_RULE_H

#include "query/event_options.h"
#include "stream/record.h"

/* What is done with a query's rows.  Stored as these letters. */
typedef enum RuleKind
{
	RULE_NONE = 0,
	RULE_STAYS = 's',	/* 'changes' with a key: stays.c */
	RULE_MATCHES = 'm', /* 'matches' with a key: matches.c */
	RULE_STEPS = 'e',	/* 'changes' with every and no key: steps.c */
	RULE_FORWARD = 'f'	/* on a node, for a hub that has one of those: forward.c */
} RuleKind;

/* Without padding, to be hashed whole. */
typedef struct RuleKey
{
	int64 shape;
	int64 delays[DELAYS]; /* microseconds; 0 if not given */
	uint64 identity_hash;
} RuleKey;

typedef struct Rule
{
	RuleKey of;
	int64 references;
	RuleKind kind;
	Oid clock;		/* the stream whose clock counts, or WALL_CLOCK */
	List *followed; /* the shape's tables */
	Action action;

	/*
	 * The kind's letter and the key's columns.  Keys that were made under another one do not count.
	 */
	char *identity;
	List *columns; /* of the key, as JSON strings; NIL if the whole row is the key */
} Rule;

/* For a row of the query catalog, which may be NULL.  NULL if its results need nothing done. */
extern Rule *rule_acquire(const Row *query);
extern void rule_release(Rule *rule);

/* Is anything kept of a key from one change to the next? */
extern bool rule_keeps_keys(const Rule *rule);

/* Do both tell results apart in the same way?  Either may be NULL. */
extern bool rule_same_key(const Rule *a, const Rule *b);

/* The text of a row's key.  It is in the row, or in a buffer that the next call reuses. */
extern const char *rule_key_of(const Rule *rule, const char *row, int row_length, int *length);

#endif
