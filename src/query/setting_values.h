/*
 * setting_values.h
 *	  Keeps what current_setting() gave at a query's registration, and puts that in its place.
 */
#ifndef TORNADO_SETTING_VALUES_H
#define TORNADO_SETTING_VALUES_H

#include "query/setting_reads.h"
#include "query/shape.h"

/* The settings of a shape that reads these, as they are in this session. */
extern List *setting_values_record(const SettingReads *reads);

/* Of a shape's settings, the "name=value" that a worker is to set. */
extern List *setting_values_to_apply(List *settings);

/* Replace the calls of current_setting() by the shape's values.  The same node if there is none. */
extern Node *setting_values_fold(const Shape *shape, Node *node);

/* Like rewrite_select(), with the shape's values folded in. */
extern Query *rewrite_for_shape(const Shape *shape, const Query *query);

/* Give a WARNING if this session has other custom settings than the shape keeps. */
extern void setting_values_compare(const char *query, const Shape *shape);

/* Give a NOTICE if the shape reads custom settings, and none of them was set. */
extern void setting_values_advise(const char *query, const Shape *shape);

#endif
