/*
 * settings.h
 *	  Tornado's configuration parameters.
 */
#ifndef TORNADO_SETTINGS_H
#define TORNADO_SETTINGS_H

#define MAX_EVALUATORS 64

extern int tornado_evaluators;
extern bool tornado_adaptive;
extern int tornado_query_timeout; /* milliseconds; 0 for none */

extern void settings_define(void);

#endif
