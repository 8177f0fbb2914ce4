/*
 * setting_reads.h
 *	  Finds the settings that a query reads with current_setting().
 */
#ifndef TORNADO_SETTING_READS_H
#define TORNADO_SETTING_READS_H

#include "nodes/parsenodes.h"

/* Names are C strings, in lower case. */
typedef struct SettingReads
{
	List *names;
	List *required;		/* those that the query, a view or a policy reads without missing_ok */
	bool computes_name; /* so it may read any other as well */
} SettingReads;

/* In the query, its views, the policies that bind the current role, and the functions of those. */
extern SettingReads setting_reads_find(const Query *query);

extern bool is_setting_call(const Node *node);

/* Of a call of current_setting(); NULL unless the name is a constant. */
extern char *setting_call_name(const FuncExpr *call);

#endif
