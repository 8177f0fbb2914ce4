/*
 * members.h
 *	  Walks over the members of a row's JSON, as feed/json.c has written it.
 *
 * That is valid, and has no white space around its members.  So the walk needs no parser, which
 * would be slower, would recurse, and could fail.
 */
#ifndef TORNADO_MEMBERS_H
#define TORNADO_MEMBERS_H

/* Neither text is terminated. */
typedef struct JsonMember
{
	const char *name; /* as JSON, with its quotes */
	int name_length;
	const char *value;
	int length;
	const char *end; /* of the object */
} JsonMember;

/* Before the first member of an object; one of no length has none. */
static inline JsonMember
json_members(const char *object, int length)
{
	return (JsonMember){.value = object, .end = length > 0 ? object + length : object};
}

/* Step to the next member; false if there is none. */
extern bool json_next_member(JsonMember *member);

/* Step on to the member whose name is this JSON string; false if there is none. */
extern bool json_find_member(JsonMember *member, const char *name);

/* A name as the JSON string that json_find_member() takes. */
extern char *json_member_name(const char *name);

/* The text of a string, or the JSON of any other value; NULL for null. */
extern char *json_value_text(const char *value, int length);

#endif
