/*
 * parse.h
 *	  Parses the JSON of a message.
 */
#ifndef TORNADO_SOURCE_PARSE_H
#define TORNADO_SOURCE_PARSE_H

#include "nodes/pg_list.h"

#include "source/value.h"

/*
 * Parse JSON that is in UTF-8 and terminated.  \u0000 and half a surrogate pair are valid JSON, but
 * PostgreSQL cannot hold them, so they become the replacement character.
 */
extern Jsonb *json_parse(const char *text, int length);

typedef struct Member
{
	JsonbValue key;
	Value value;
} Member;

/*
 * Likewise for an object, as a list of Members in their order.  Raises an error for anything else.
 */
extern List *json_parse_members(const char *text, int length);

#endif
