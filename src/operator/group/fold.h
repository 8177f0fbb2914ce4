/*
 * fold.h
 *	  Keeps the transition states of aggregates, for a group whose rows only come.
 */
#ifndef TORNADO_FOLD_H
#define TORNADO_FOLD_H

#include "operator/node.h"

typedef struct Folder Folder;
typedef struct Fold Fold;

/* For Aggrefs over columns, in CurrentMemoryContext.  NULL if one needs all of its rows at once. */
extern Folder *folder_create(List *aggregates);

/* The states for no rows, in CurrentMemoryContext, which must last and be theirs alone. */
extern Fold *fold_create(Folder *folder);

/* These run users' code.  After an error the fold is of no more use. */
extern void fold_add(Fold *fold, const RowBuffer *row);
extern void fold_results(const Fold *fold, Datum *values, bool *nulls);

#endif
