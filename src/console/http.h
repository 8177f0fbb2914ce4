/*
 * http.h
 *	  The HTTP server: a thread for each connection.
 */
#ifndef CONSOLE_HTTP_H
#define CONSOLE_HTTP_H

/* Takes over a listening socket. */
extern void http_start(int listener);

/* Cancels what runs, and waits for it. */
extern void http_stop(void);

#endif
