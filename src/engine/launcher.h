/*
 * launcher.h
 *	  The worker that starts a coordinator for each database that wants one.
 */
#ifndef TORNADO_LAUNCHER_H
#define TORNADO_LAUNCHER_H

/* While shared_preload_libraries is processed. */
extern void launcher_install(void);

#endif
