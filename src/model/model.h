/*
 * model.h
 *	  Writing models.
 */
#ifndef TORNADO_MODEL_H
#define TORNADO_MODEL_H

#include "catalog/indexing.h"
#include "datatype/timestamp.h"
#include "fmgr.h"

#include "meaning/vector.h"
#include "text/term.h"

#define MODEL_DEED "model"

/* A new lexicon, which takes the place of a model's when it is complete. */
typedef struct ModelWriter
{
	const text *name;
	int64 lexicon;
	int64 words;
	Relation table;
	CatalogIndexState indexes;
	TimestampTz next_report;
} ModelWriter;

/*
 * The call's first argument names the model, which is locked; the caller must own it, if it exists.
 */
extern void model_write_begin(ModelWriter *writer, FunctionCallInfo fcinfo);
extern void model_write_word(ModelWriter *writer, const Term *word, const Vector *vector);
extern void model_write_end(ModelWriter *writer, const char *kind);

/* Check for interrupts, and tell the client how far a stage has got if it has not heard lately. */
extern void model_progress(ModelWriter *writer, const char *stage, double done, double total);

/* For the event trigger: the model goes with its deed, as by DROP OWNED. */
extern void model_deed_dropped(int64 id);

/* For the coordinator: no later row needs what this change has replaced. */
extern void model_change_passed(int64 change);

#endif
