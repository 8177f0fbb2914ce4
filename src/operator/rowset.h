/*
 * rowset.h
 *	  A set of images, each with a count and some bytes of its own, packed tightly.
 *
 * A member has a small, dense id, and does not move.
 */
#ifndef TORNADO_ROWSET_H
#define TORNADO_ROWSET_H

#include "stream/record.h"

/* Followed by its image, and then by its own bytes. */
typedef struct Member
{
	int32 count;
	uint32 units : 28; /* its whole size, in MAXIMUM_ALIGNOF bytes */
	uint32 flags : 4;
} Member;

typedef struct RowSet RowSet;

#define NO_MEMBER (-1)

/* All of its memory is in the context. */
extern RowSet *rowset_create(MemoryContext context);
extern int32 rowset_find(RowSet *set, const Image *image);

/* The image must not be there.  The count is 0, and without bytes to copy the room is zeroed. */
extern int32 rowset_add(RowSet *set, const Image *image, const void *bytes, Size size);
extern void rowset_remove(RowSet *set, int32 id);
extern int32 rowset_count(const RowSet *set);

/* All ids are below the limit.  One that is not in use gives NULL. */
extern int32 rowset_limit(const RowSet *set);
extern Member *rowset_member(const RowSet *set, int32 id);

/* Start fetching where a member is; and, some time later, the member. */
extern void rowset_expect(const RowSet *set, int32 id);
extern void rowset_prefetch(const RowSet *set, int32 id);

static inline const Image *
member_image(const Member *member)
{
	return (const Image *) (member + 1);
}

static inline void *
member_bytes(Member *member)
{
	return (char *) (member + 1) + member_image(member)->size;
}

#endif
