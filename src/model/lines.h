/*
 * lines.h
 *	  Reads a text file a line at a time.  Only opening and closing need a server.
 */
#ifndef TORNADO_LINES_H
#define TORNADO_LINES_H

#include "fmgr.h"
#include "lib/stringinfo.h"

#include "text/term.h"

typedef struct LineReader
{
	FILE *file;
	const char *path;
	double size;	 /* of the file */
	double position; /* in it */
	long long number;
	StringInfoData line;
	char *rest; /* of the line, after the fields that were taken */
} LineReader;

/* The path in a call's argument, if the caller may read the server's files. */
extern char *lines_path_argument(FunctionCallInfo fcinfo, int number);

/* False if the file is missing and optional. */
extern bool lines_open(LineReader *reader, const char *path, bool optional);
extern void lines_close(LineReader *reader);

/* For a file that is open already. */
extern void lines_begin(LineReader *reader, FILE *file, const char *path);

/* The next that is not blank; it may end in LF, CRLF or CR.  A byte-order mark is left out. */
extern bool lines_next(LineReader *reader);

/* The line's next field, with a zero byte put after it; NULL at the end.  Blanks part fields. */
extern char *lines_field(LineReader *reader);

/* Raise an error about the line, whose message goes on from "line 7 of file x". */
extern void lines_error(const LineReader *reader, const char *problem, const char *hint)
	__attribute__((noreturn));

extern void lines_report_binary(const LineReader *reader) __attribute__((noreturn));

/* The word that a field in UTF-8 is; false if it is none, or more than that. */
extern bool lines_field_word(const char *field, Term *word);

/* Is it nothing but letters, and no longer than a word may be? */
extern bool lines_field_is_letters(const char *field);

#endif
