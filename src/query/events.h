/*
 * events.h
 *	  Keeps the catalog in step with DDL.
 */
#ifndef TORNADO_EVENTS_H
#define TORNADO_EVENTS_H

/* Set up the hooks; once, when the library is loaded. */
extern void events_install(void);

#endif
