/*
 * lines.c
 *	  Reads a text file a line at a time.
 */
#include "postgres.h"

#include <sys/stat.h>
#include <unicode/uchar.h>
#include <unicode/utf8.h>

#include "catalog/pg_authid.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/acl.h"
#include "utils/builtins.h"

#include "base/arguments.h"
#include "meaning/vector.h"
#include "model/lines.h"
#include "text/fold.h"

#define MAX_LINE_LENGTH (1024 * 1024)
#define BLANKS " \t"
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

char *
lines_path_argument(FunctionCallInfo fcinfo, int number)
{
	require_argument(fcinfo, number, "path");
	if (!has_privs_of_role(GetUserId(), ROLE_PG_READ_SERVER_FILES))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied to read a file of the server"),
				errhint("That takes the privileges of the role \"pg_read_server_files\"."));
	return text_to_cstring(PG_GETARG_TEXT_PP(number));
}

void
lines_begin(LineReader *reader, FILE *file, const char *path)
{
	*reader = (LineReader){file, path};
	initStringInfo(&reader->line);
}

/* Opening or reading a pipe could wait for ever, and not be cancelled. */
bool
lines_open(LineReader *reader, const char *path, bool optional)
{
	struct stat status;
	FILE *file = NULL;

	if (stat(path, &status) == 0)
	{
		if (!S_ISREG(status.st_mode))
			ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
					errmsg("\"%s\" is not a regular file", path));
		file = AllocateFile(path, PG_BINARY_R);
	}
	if (!file && optional && errno == ENOENT)
		return false;
	if (!file)
		ereport(ERROR, errcode_for_file_access(), errmsg("could not open file \"%s\": %m", path),
				errhint("The file is read by the server, on its machine and as its user."));
	lines_begin(reader, file, path);
	reader->size = (double) status.st_size;
	return true;
}

void
lines_close(LineReader *reader)
{
	FreeFile(reader->file);
	pfree(reader->line.data);
}

void
lines_error(const LineReader *reader, const char *problem, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
			errmsg("line %lld of file \"%s\" %s", reader->number, reader->path, problem),
			errhint("%s", hint));
}

void
lines_report_binary(const LineReader *reader)
{
	lines_error(
		reader, "is not text",
		"The file must be plain text in UTF-8: not compressed, not UTF-16, and not in a binary "
		"format such as that of word2vec's .bin files.");
}

/* False at the end of the file. */
static bool
read_line(LineReader *reader)
{
	StringInfo line = &reader->line;
	int byte;

	resetStringInfo(line);
	reader->number++;
	while ((byte = getc_unlocked(reader->file)) != EOF && byte != '\n' && byte != '\r')
	{
		if (unlikely(byte == '\0'))
			lines_report_binary(reader);
		if (unlikely(line->len == MAX_LINE_LENGTH))
			lines_error(reader, "is longer than a megabyte", "Each entry takes a line of its own.");
		appendStringInfoCharMacro(line, byte);
	}
	if (byte == '\r' && (byte = getc_unlocked(reader->file)) != '\n' && byte != EOF)
		(void) ungetc(byte, reader->file);
	if (ferror(reader->file))
		ereport(ERROR, errcode(ERRCODE_IO_ERROR),
				errmsg("could not read file \"%s\": %m", reader->path));
	reader->position += line->len + 1;
	return byte != EOF || line->len > 0;
}

bool
lines_next(LineReader *reader)
{
	while (read_line(reader))
	{
		CHECK_FOR_INTERRUPTS();
		reader->rest = reader->line.data;
		if (strncmp(reader->rest, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
			reader->rest += strlen(BYTE_ORDER_MARK);
		if (reader->rest[strspn(reader->rest, BLANKS)] != '\0')
			return true;
	}
	return false;
}

char *
lines_field(LineReader *reader)
{
	char *field = reader->rest + strspn(reader->rest, BLANKS);

	reader->rest = field + strcspn(field, BLANKS);
	if (*reader->rest != '\0')
		*reader->rest++ = '\0';
	return *field != '\0' ? field : NULL;
}

/* The tokeniser would find "s" in "</s>", and "flood" in "#flood"; those are other entries. */
bool
lines_field_word(const char *field, Term *word)
{
	int length = (int) strlen(field);
	StringInfoData folded;
	char *start;

	if (length > MAX_WORD_LENGTH || pg_encoding_verifymbstr(PG_UTF8, field, length) != length)
		return false;
	initStringInfo(&folded);
	fold_words(&folded, field, length);
	start = folded.data;

	/* A character that is a word of its own comes between spaces. */
	if (pg_utf_mblen((const unsigned char *) field) == length && folded.len > 2 && *start == ' ')
	{
		start++;
		folded.len -= 2;
	}
	*word = term_make(start, folded.len);
	return folded.len > 0 && folded.len <= MAX_WORD_LENGTH && !memchr(start, ' ', folded.len);
}

bool
lines_field_is_letters(const char *field)
{
	int length = (int) strlen(field);

	for (int at = 0; at < length;)
	{
		UChar32 code;

		U8_NEXT_OR_FFFD(field, at, length, code);
		if (!u_isalpha(code))
			return false;
	}
	return length <= MAX_WORD_LENGTH;
}
