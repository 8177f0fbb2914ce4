/*
 * events.h
 *	  The feeds of some queries, as server-sent events.
 */
#ifndef CONSOLE_EVENTS_H
#define CONSOLE_EVENTS_H

#include <microhttpd.h>

#include "session.h"

/*
 * positions is a JSON object: for each query the last seq that the browser has, or null.  The
 * response takes over the session.  If there is none, error has the reason as api_call() gives it.
 */
extern struct MHD_Response *events_respond(Session *session, const char *positions, Buffer *error);

#endif
