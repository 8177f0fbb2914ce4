/*
 * meaning.h
 *	  Semantic matching, as the index and the operators use it.
 */
#ifndef TORNADO_MEANING_H
#define TORNADO_MEANING_H

#include "text/text.h"

/* As text_pattern_clauses(), for a value of the type tornado.topic. */
extern TermClauses meaning_topic_clauses(Datum value);

/* Does this function read a model, and nothing else that can change? */
extern bool meaning_owns_function(Oid function);

/* Does the expression call such a function? */
extern bool meaning_is_consulted(Node *expr);

/*
 * For an evaluator.  From meaning_rewind() on, models are as they were before the changes that wait
 * in the active snapshot's inbox, until meaning_pass() has been called for those.
 */
extern void meaning_rewind(void);
extern void meaning_pass(int64 change);

/* Has any model been asked for since meaning_rewind()? */
extern bool meaning_was_consulted(void);

#endif
