/*
 * accounts.h
 *	  What each shape has cost an evaluator, for the view "shapes".
 */
#ifndef TORNADO_ACCOUNTS_H
#define TORNADO_ACCOUNTS_H

#include "operator/pipeline.h"

/* Show other sessions the Accounts of these Pipelines, in place of the last ones. */
extern void accounts_publish(List *pipelines);

#endif
