/*
 * store.h
 *	  Rows of one input, held in memory, with a matcher for each way in which steps look for them.
 */
#ifndef TORNADO_STORE_H
#define TORNADO_STORE_H

#include "operator/join/clauses.h"
#include "operator/rowset.h"

/* A visitor of a store's rows; the step's key has proved its proven conditions, or not. */
typedef void (*StoreVisitor)(Side *side, int64 count, bool proved, void *arg);

extern Store *store_create(Side *side);
extern void store_destroy(Store *store);
extern const RowSet *store_rows(const Store *store);
extern int64 store_memory(const Store *store);

/* By the image of the base columns, which for one store is always compacted or never. */
extern int32 store_find(Store *store, const Image *image);
extern void store_bind(Store *store, int32 id);

/* Add the bound row, which has been admitted and is not there yet, with the count 0. */
extern int32 store_add(Store *store, const Image *image);

/* A row whose count comes to 0 is removed, and nothing of it may be used afterwards. */
extern void store_count(Store *store, int32 id, int64 change);

/* Have the matcher for a step ready; otherwise the first search builds it. */
extern void store_index(Store *store, const Step *step);

/* Forget how the rows are filed, if their clauses may no longer be the same. */
extern void store_unindex(Store *store);

/* Search now, with up to MATCH_BATCH offers, for what these changes will each search for once. */
extern void store_forecast(Store *store, const Step *step, const Change **changes,
						   const Offer *offers, int count);
extern bool store_wants_forecast(Store *store, const Step *step);

/* Count a row that may search the store.  Returns how many searches a recent one has made. */
extern double store_note_row(Store *store);

/* How many rows the last search came upon; before the first, as many as can be. */
extern int store_last_found(const Store *store);

/* Bind each row that the step's key finds; all rows if there is no step or no key. */
extern void store_search(Store *store, const Step *step, StoreVisitor visitor, void *arg);

#endif
