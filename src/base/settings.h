/*
 * settings.h
 *	  Tornado's configuration parameters.
 */
#ifndef TORNADO_SETTINGS_H
#define TORNADO_SETTINGS_H

#define MAX_EVALUATORS 64

typedef enum CacheMode
{
	CACHE_NEVER,
	CACHE_AUTO,
	CACHE_ALWAYS
} CacheMode;

extern int tornado_evaluators;
extern bool tornado_adaptive;
extern bool tornado_enable_latest_store;
extern int tornado_cache_streams; /* a CacheMode */
extern int tornado_round_delay;	  /* milliseconds */
extern int tornado_lock_patience; /* milliseconds; 0 for no end */
extern int tornado_query_timeout; /* milliseconds; 0 for none */

/* Limits, likewise 0 for none. */
extern int tornado_worker_memory; /* megabytes */
extern int tornado_max_results_per_change;
extern int tornado_max_queries_per_role;
extern int tornado_max_query_length;
extern int tornado_max_query_depth;
extern int tornado_max_keywords;
extern int tornado_max_lag;		/* seconds */
extern int tornado_max_backlog; /* megabytes */

extern double tornado_notify_queue_share;

#define WORKER_MEMORY_MESSAGE "query needed more than tornado.worker_memory"

static inline int64
worker_memory_bytes(void)
{
	return (int64) tornado_worker_memory * 1024 * 1024;
}

extern void settings_define(void);

#endif
