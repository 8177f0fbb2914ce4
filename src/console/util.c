/*
 * util.c
 *	  Fatal errors, and strings.
 */
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "util.h"

void
die(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	(void) fputs("tornado-console: ", stderr);
	(void) vfprintf(stderr, format, arguments);
	(void) fputc('\n', stderr);
	va_end(arguments);
	exit(EXIT_FAILURE);
}

void *
allocated(void *memory)
{
	if (!memory)
		die("out of memory");
	return memory;
}

bool
starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

void
buffer_add_bytes(Buffer *buffer, const char *bytes, size_t length)
{
	if (!buffer->data || buffer->length + length >= buffer->capacity)
	{
		buffer->capacity = 2 * (buffer->length + length) + 64;
		buffer->data = allocated(realloc(buffer->data, buffer->capacity));
	}
	memcpy(buffer->data + buffer->length, bytes, length);
	buffer->length += length;
	buffer->data[buffer->length] = '\0';
}

void
buffer_add(Buffer *buffer, const char *text)
{
	buffer_add_bytes(buffer, text, strlen(text));
}

void
buffer_add_json(Buffer *buffer, const char *text)
{
	if (!text)
	{
		buffer_add(buffer, "null");
		return;
	}
	buffer_add(buffer, "\"");
	for (; *text; text++)
	{
		char escape[8];

		if ((unsigned char) *text >= ' ' && *text != '"' && *text != '\\')
			buffer_add_bytes(buffer, text, 1);
		else if (snprintf(escape, sizeof(escape), "\\u%04x", *text) > 0)
			buffer_add(buffer, escape);
	}
	buffer_add(buffer, "\"");
}
