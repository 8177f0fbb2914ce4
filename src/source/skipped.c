/*
 * skipped.c
 *	  The last messages that a source has skipped, in the table source_skip.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "utils/fmgroids.h"
#include "utils/timestamp.h"

#include "base/catalog.h"
#include "base/version.h"
#include "source/skipped.h"

#define EXCERPT_BYTES 60
#define KEPT_BYTES (64 * 1024)

enum
{
	SKIP_SOURCE,
	SKIP_NUMBER,
	SKIP_AT,
	SKIP_BYTES,
	SKIP_ERROR,
	SKIP_TOPIC,
	SKIP_EVENT,
	SKIP_MESSAGE,
	SKIP_COLUMNS
};

void
skips_add(Skips *skips, const Message *message, const char *reason)
{
	int place = (int) (skips->count++ % SKIPS_KEPT);

	skips->last[place].message = message;
	strlcpy(skips->last[place].reason, reason,
			pg_mbcliplen(reason, (int) strlen(reason), MAX_REASON_BYTES - 1) + 1);
}

/* The bytes may be anything.  What is no character of a database in UTF-8, or no ASCII, is "?". */
static char *
readable(const char *data, int length)
{
	char *text = memcpy(palloc0(length + 1), data, length);
	int encoding = GetDatabaseEncoding();

	for (int i = 0; i < length; i++)
	{
		if (encoding == PG_UTF8)
			i += pg_encoding_verifymbstr(encoding, text + i, length - i);
		if (i < length && (text[i] == '\0' || IS_HIGHBIT_SET(text[i])))
			text[i] = text[i] == '\0' ? ' ' : '?';
	}
	return text;
}

/* In one line of ASCII. */
static char *
name_message(const Message *message)
{
	char *excerpt = readable(message->data, Min(message->length, EXCERPT_BYTES));

	if (message->kind == MESSAGE_FRAME)
		return psprintf("a frame of %d bytes", message->length);
	for (char *c = excerpt; *c; c++)
		*c = *c < ' ' || *c > '~' ? '?' : *c;
	return psprintf("the %s \"%s%s\"", message->kind == MESSAGE_ROW ? "row" : "message", excerpt,
					message->length > EXCERPT_BYTES ? "..." : "");
}

char *
skips_describe(const Skips *skips)
{
	int place = (int) ((skips->count - 1) % SKIPS_KEPT);

	if (skips->count == 0)
		return NULL;
	if (skips->last[place].message->kind == MESSAGE_TOO_LONG)
		return psprintf("skipped %s", skips->last[place].reason);
	return psprintf("skipped %s: %s", name_message(skips->last[place].message),
					skips->last[place].reason);
}

/* Those up to this number. */
static void
remove_skips(int64 source, int64 last)
{
	CatalogScan scan;

	catalog_scan(&scan, "source_skip", "source_skip_pkey", NULL);
	catalog_where(&scan, SKIP_SOURCE, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(source));
	catalog_where(&scan, SKIP_NUMBER, BTLessEqualStrategyNumber, F_INT8LE, Int64GetDatum(last));
	while (catalog_next(&scan))
		catalog_delete(&scan);
	catalog_end(&scan);
}

static void
set_readable(CatalogScan *row, int column, const char *data, Size length)
{
	catalog_set_text(row, column, data ? readable(data, (int) Min(length, KEPT_BYTES)) : NULL);
}

static void
store_skip(int64 source, int64 number, const Message *message, const char *reason)
{
	bool is_text = message->kind == MESSAGE_JSON || message->kind == MESSAGE_ROW;
	CatalogScan row = {.values = {[SKIP_SOURCE] = Int64GetDatum(source),
								  [SKIP_NUMBER] = Int64GetDatum(number),
								  [SKIP_AT] = TimestampTzGetDatum(message->at),
								  [SKIP_BYTES] = Int32GetDatum(message->length)},
					   .nulls = {[SKIP_BYTES] = message->kind == MESSAGE_TOO_LONG}};

	catalog_set_text(&row, SKIP_ERROR, reason);
	set_readable(&row, SKIP_TOPIC, message->topic, message->topic ? strlen(message->topic) : 0);
	set_readable(&row, SKIP_EVENT, message->event, message->event ? strlen(message->event) : 0);
	set_readable(&row, SKIP_MESSAGE, is_text ? message->data : NULL, message->length);
	catalog_insert("source_skip", row.values, row.nulls);
}

void
skips_store(const Skips *skips, int64 source, int64 before)
{
	if (skips->count == 0)
		return;
	remove_skips(source, before + skips->count - SKIPS_KEPT);
	for (int64 i = Max(skips->count - SKIPS_KEPT, 0); i < skips->count; i++)
		store_skip(source, before + i + 1, skips->last[i % SKIPS_KEPT].message,
				   skips->last[i % SKIPS_KEPT].reason);
}

/* A source may go with its target while the extension awaits its update. */
void
skips_forget(int64 source)
{
	if (version_state() == VERSION_CURRENT)
		remove_skips(source, PG_INT64_MAX);
}
