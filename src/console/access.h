/*
 * access.h
 *	  Who is answered.
 */
#ifndef CONSOLE_ACCESS_H
#define CONSOLE_ACCESS_H

#include <stdbool.h>

#include <microhttpd.h>

/* Why the request's Host or Origin is refused; NULL if they are fine. */
extern const char *access_refusal(struct MHD_Connection *connection);

/* As "Authorization: Bearer ...", or as the parameter "token" of the address. */
extern bool access_has_token(struct MHD_Connection *connection);

#endif
