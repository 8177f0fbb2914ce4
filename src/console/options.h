/*
 * options.h
 *	  The command line.
 */
#ifndef CONSOLE_OPTIONS_H
#define CONSOLE_OPTIONS_H

#include <stdbool.h>

#define MAX_ALLOWED_HOSTS 16

/* A string that was not given is NULL. */
typedef struct Options
{
	const char *host;
	const char *port;
	const char *user;
	const char *database;
	const char *password;
	bool never_prompt;

	const char *listen;
	const char *http_port;
	const char *allowed_hosts[MAX_ALLOWED_HOSTS + 1];
	const char *token;
	const char *timeout;

	const char *tiles;
	const char *attribution;
	const char *backdrop;
} Options;

/* Constant once the first request can arrive. */
extern Options options;

extern void options_parse(int argc, char **argv);

#endif
