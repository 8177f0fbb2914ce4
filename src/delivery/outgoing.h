/*
 * outgoing.h
 *	  A portion of a sink's results, in envelopes, until the receiver has answered for each.
 */
#ifndef TORNADO_OUTGOING_H
#define TORNADO_OUTGOING_H

#include "delivery/sender.h"

typedef struct Strand Strand;

typedef struct Outgoing
{
	MemoryContext context; /* of all this */
	const char *token;
	Flow flow;
	Strand *strands;
	List *queries;	/* the Origins of the results */
	int unanswered; /* envelopes */
	int on_their_way;
	List *answered; /* Deliveries; the caller takes them from here */
} Outgoing;

/* In CurrentMemoryContext, which must hold the deliveries too; and within a guard. */
extern Outgoing *outgoing_create(const Consumer *sink, const Sender *sender, Flow flow,
								 List *deliveries);

/* The next envelope that the strand of this number may send, or NULL. */
extern Envelope *outgoing_next(Outgoing *outgoing, int number);

/* With an error it was rejected; a batch is then halved, until the result at fault is alone. */
extern void outgoing_answer(Outgoing *outgoing, Envelope *envelope, const char *error);

/* The envelopes that are on their way will be sent again. */
extern void outgoing_rewind(Outgoing *outgoing);

#endif
