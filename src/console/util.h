/*
 * util.h
 *	  Fatal errors, and strings.
 */
#ifndef CONSOLE_UTIL_H
#define CONSOLE_UTIL_H

#include <stdbool.h>
#include <stdio.h>

#define lengthof(array) (sizeof(array) / sizeof((array)[0]))

/* A string that grows.  It starts as all zeros, and its owner frees data. */
typedef struct Buffer
{
	char *data;
	size_t length;
	size_t capacity;
} Buffer;

extern _Noreturn void die(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Returns what an allocation returned, unless that failed. */
extern void *allocated(void *memory) __attribute__((returns_nonnull));

extern bool starts_with(const char *text, const char *prefix);

extern void buffer_add_bytes(Buffer *buffer, const char *bytes, size_t length);
extern void buffer_add(Buffer *buffer, const char *text);

/* As a JSON string, or null. */
extern void buffer_add_json(Buffer *buffer, const char *text);

#endif
