/*
 * resolve.h
 *	  Looks a host name up without waiting for the answer.
 */
#ifndef TORNADO_RESOLVE_H
#define TORNADO_RESOLVE_H

#include <netdb.h>

typedef struct Lookup Lookup;

/* NULL if there is no memory, file or thread for it. */
extern Lookup *lookup_start(const char *host);

/* It becomes readable when there is an answer. */
extern pgsocket lookup_socket(const Lookup *lookup);

/* False until there is an answer.  Then the addresses, or none and why not. */
extern bool lookup_answer(Lookup *lookup, const struct addrinfo **addresses, const char **why);

/* At any time. */
extern void lookup_end(Lookup *lookup);

#endif
