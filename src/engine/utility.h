/*
 * utility.h
 *	  Gets the workers out of the way of commands on whole databases.
 */
#ifndef TORNADO_UTILITY_H
#define TORNADO_UTILITY_H

/* While shared_preload_libraries is processed. */
extern void utility_install(void);

#endif
