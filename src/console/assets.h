/*
 * assets.h
 *	  The page's files, which build.js compiles into the program.
 */
#ifndef CONSOLE_ASSETS_H
#define CONSOLE_ASSETS_H

#include <stddef.h>

typedef struct Asset
{
	const char *path;
	const char *type;
	const char *data;
	size_t size;
} Asset;

/* The last has no path. */
extern const Asset assets[];

#endif
