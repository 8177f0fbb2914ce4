/*
 * deed.h
 *	  Gives a row of Tornado's catalog an owner.
 *
 * A deed is an empty function, tornado.<kind>_<id>.  PostgreSQL keeps its owner through REASSIGN
 * OWNED, DROP OWNED and DROP ROLE, and through a restore with or without owners.
 */
#ifndef TORNADO_DEED_H
#define TORNADO_DEED_H

/* For the current role. */
extern void deed_create(const char *kind, int64 id);

/* InvalidOid while the function is being dropped, or its creation has not been announced. */
extern Oid deed_find(const char *kind, int64 id);

/* These take InvalidOid too. */
extern Oid deed_owner(Oid deed);
extern void deed_drop(Oid deed);

/* The id in a function's name; 0 if it is not of this kind. */
extern int64 deed_named(const char *kind, const char *name);

#endif
