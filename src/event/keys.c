/*
 * keys.c
 *	  What is known of each key of one query: in memory, and in the table tornado.key_log.
 *
 * The table is a log (feed/log.h), to which a round appends the keys that it has changed.  The last
 * line for a key counts.  In format 1 the lines are
 *
 *		<next step> <identity>
 *		:<count> <phase> <came by> <went by> <held> <began> <since> <came> <went> <shown since>
 *			<texts>
 *
 * Times are as in a TimestampTz.  The texts are the key and its three rows, which may be empty,
 * each ended by a control character that JSON never has.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "base/compat.h"
#include "event/keys.h"
#include "feed/json.h"

#define KEY_LINE ':'
#define END_OF_TEXT '\x1f'

/* Of the lines that are gathered before they are appended. */
#define WRITE_SIZE (256 * 1024)

/* Roughly what a table takes without keys, and a key's share of the hash table. */
#define TABLE_SIZE 512
#define SLOT_SIZE 32

enum
{
	KEY_LOG_QUERY,
	KEY_LOG_RUN,
	KEY_LOG_FORMAT,
	KEY_LOG_LINES
};

const LogTable key_log = {"key_log",	  "key_log_run", KEY_LOG_RUN,
						  KEY_LOG_FORMAT, KEY_LOG_LINES, .format = 1};

int64 key_tables_size;

typedef struct Slot
{
	EventKey *key;
	uint32 hash;
	char status;
} Slot;

/* A lookup passes no EventKey, and has the text that it seeks here. */
static struct
{
	const char *text;
	int length;
} sought;

static inline bool
is_sought(const EventKey *key)
{
	return key->length == sought.length && memcmp(key->text, sought.text, sought.length) == 0;
}

#define SH_PREFIX keys
#define SH_ELEMENT_TYPE Slot
#define SH_KEY_TYPE EventKey *
#define SH_KEY key
#define SH_HASH_KEY(table, key) hash_bytes((const unsigned char *) sought.text, sought.length)
#define SH_EQUAL(table, a, b) is_sought(a)
#define SH_STORE_HASH
#define SH_GET_HASH(table, slot) ((slot)->hash)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

static void
count_memory(KeyTable *table, int64 bytes)
{
	table->size += bytes;
	key_tables_size += bytes;
}

static List *
append_key(const KeyTable *table, List *list, EventKey *key)
{
	MemoryContext caller = MemoryContextSwitchTo(table->context);

	list = lappend(list, key);
	MemoryContextSwitchTo(caller);
	return list;
}

void
key_table_init(KeyTable *table, int64 query, MemoryContext context)
{
	*table =
		(KeyTable){query, context, .keys = keys_create(context, 3, NULL), .next_step = DT_NOEND};
	dlist_init(&table->arriving);
	dlist_init(&table->leaving);
	count_memory(table, TABLE_SIZE);
}

List *
key_table_list(const KeyTable *table)
{
	List *keys = NIL;
	keys_iterator iterator;
	const Slot *slot;

	keys_start_iterate(table->keys, &iterator);
	while ((slot = keys_iterate(table->keys, &iterator)))
		keys = lappend(keys, slot->key);
	return keys;
}

EventKey *
key_enter(KeyTable *table, const char *text, int length)
{
	bool found;
	Slot *slot;

	sought.text = text;
	sought.length = length;
	slot = keys_insert(table->keys, NULL, &found);
	if (!found)
	{
		slot->key = MemoryContextAllocZero(table->context, offsetof(EventKey, text) + length);
		slot->key->length = length;
		memcpy(slot->key->text, text, length);
		count_memory(table, (int64) GetMemoryChunkSpace(slot->key) + SLOT_SIZE);
	}
	return slot->key;
}

void
key_set_row(KeyTable *table, EventKey *key, KeyRow which, const char *data, int length)
{
	text **row = &key->rows[which];

	if (*row)
	{
		count_memory(table, -(int64) GetMemoryChunkSpace(*row));
		pfree(*row);
		*row = NULL;
	}
	if (!data)
		return;
	*row = MemoryContextAlloc(table->context, VARHDRSZ + length);
	SET_VARSIZE(*row, VARHDRSZ + length);
	memcpy(VARDATA(*row), data, length);
	count_memory(table, (int64) GetMemoryChunkSpace(*row));
}

QueryResult
key_row(const EventKey *key, KeyRow which)
{
	QueryResult row = {0};

	if (key->rows[which])
	{
		row.data = VARDATA(key->rows[which]);
		row.length = (int) VARSIZE(key->rows[which]) - VARHDRSZ;
		row_split_exact(row.data, &row.length, &row.exact, &row.exact_length);
	}
	return row;
}

static void
free_key(KeyTable *table, EventKey *key)
{
	for (int i = 0; i < KEY_ROWS; i++)
		key_set_row(table, key, i, NULL, 0);
	count_memory(table, -(int64) GetMemoryChunkSpace(key) - SLOT_SIZE);
	pfree(key);
}

static bool
is_void(const EventKey *key)
{
	return key->phase == PHASE_ABSENT && key->count == 0 && !key->rows[ROW_SHOWN] && key->hold == 0;
}

void
key_unchanged(KeyTable *table, EventKey *key)
{
	if (key->is_dirty || !is_void(key))
		return;
	sought.text = key->text;
	sought.length = key->length;
	(void) keys_delete(table->keys, NULL);
	free_key(table, key);
}

void
key_changed(KeyTable *table, EventKey *key)
{
	if (!key->is_dirty)
		table->dirty = append_key(table, table->dirty, key);
	key->is_dirty = true;
}

void
key_hold(KeyTable *table, EventKey *key)
{
	if (key->hold == 0)
	{
		table->held = append_key(table, table->held, key);
		key->hold = list_length(table->held);
	}
	key_changed(table, key);
}

void
key_release(KeyTable *table, EventKey *key)
{
	if (key->hold > 0)
	{
		EventKey *last = llast(table->held);

		lfirst(list_nth_cell(table->held, key->hold - 1)) = last;
		last->hold = key->hold;
		key->hold = 0;
		table->held = list_delete_last(table->held);
		if (!table->held)
			table->next_step = DT_NOEND;
	}
	key_changed(table, key);
}

static bool
waits(Phase phase)
{
	return phase != PHASE_ABSENT && phase != PHASE_PRESENT;
}

static dlist_head *
queue_of(KeyTable *table, Phase phase)
{
	return phase == PHASE_LEAVING ? &table->leaving : &table->arriving;
}

void
key_set_phase(KeyTable *table, EventKey *key, Phase phase, TimestampTz clock)
{
	dlist_head *queue = queue_of(table, phase);

	if (waits(key->phase))
		dlist_delete(&key->timer);
	key->phase = phase;
	key->began = 0;
	if (waits(phase))
	{
		/* After a start the wall clock may be a little behind where it was. */
		key->began = dlist_is_empty(queue)
						 ? clock
						 : Max(clock, dlist_tail_element(EventKey, timer, queue)->began);
		dlist_push_tail(queue, &key->timer);
	}
	key_changed(table, key);
}

static void
rewind_queue(KeyTable *table, dlist_head *queue, TimestampTz clock)
{
	dlist_iter iterator;

	dlist_reverse_foreach(iterator, queue)
	{
		EventKey *key = dlist_container(EventKey, timer, iterator.cur);

		if (key->began <= clock)
			break;
		key->began = clock;
		key_changed(table, key);
	}
}

void
key_table_rewind(KeyTable *table, TimestampTz clock)
{
	rewind_queue(table, &table->arriving, clock);
	rewind_queue(table, &table->leaving, clock);
}

bool
key_table_is_of(const KeyTable *table, const char *identity)
{
	return table->identity && identity ? strcmp(table->identity, identity) == 0
									   : table->identity == identity;
}

RuleKind
key_table_kind(const KeyTable *table)
{
	return table->identity ? (RuleKind) table->identity[0] : RULE_NONE;
}

int
key_compare_text(const EventKey *a, const EventKey *b)
{
	return a->length != b->length ? a->length - b->length : memcmp(a->text, b->text, a->length);
}

void
key_table_free(KeyTable *table)
{
	keys_iterator iterator;
	const Slot *slot;

	keys_start_iterate(table->keys, &iterator);
	while ((slot = keys_iterate(table->keys, &iterator)))
		free_key(table, slot->key);
	keys_destroy(table->keys);
	list_free(table->held);
	list_free(table->dirty);
	if (table->identity)
		pfree(table->identity);
	count_memory(table, -TABLE_SIZE);
	Assert(table->size == 0);
}

void
key_table_reset(KeyTable *table, const char *identity)
{
	LogExtent extent = table->extent;

	if (extent.size > 0)
		log_delete(&key_log, table->query, &extent);
	key_table_free(table);
	key_table_init(table, table->query, table->context);
	table->extent = extent;
	table->identity = identity ? MemoryContextStrdup(table->context, identity) : NULL;
}

/* Take a text from the front of a line; NULL if it is empty. */
static const char *
read_text(const char **line, int *rest, int *length)
{
	const char *text = *line;
	const char *end = memchr(text, END_OF_TEXT, *rest);

	if (!end)
	{
		log_report_damage();
		pg_unreachable();
	}
	*length = (int) (end - text);
	*line = end + 1;
	*rest -= *length + 1;
	return *length > 0 ? text : NULL;
}

static void
read_key(KeyTable *table, const char *line, int rest)
{
	EventKey read = {.is_stored = true};
	const char *text;
	int length;
	EventKey *key;

	read.count = log_read_number(&line, &rest);
	read.phase = (uint8) log_read_number(&line, &rest);
	read.came_by = (uint8) log_read_number(&line, &rest);
	read.went_by = (uint8) log_read_number(&line, &rest);
	read.hold = (int) log_read_number(&line, &rest);
	read.began = log_read_number(&line, &rest);
	read.since = log_read_number(&line, &rest);
	read.came = log_read_number(&line, &rest);
	read.went = log_read_number(&line, &rest);
	read.shown_since = log_read_number(&line, &rest);
	text = read_text(&line, &rest, &read.length);
	key = key_enter(table, text ? text : "", read.length);
	memcpy(read.rows, key->rows, sizeof(read.rows));
	memcpy(key, &read, offsetof(EventKey, text));
	for (int i = 0; i < KEY_ROWS; i++)
	{
		text = read_text(&line, &rest, &length);
		key_set_row(table, key, i, text, length);
	}
	key_unchanged(table, key);
}

static void
read_line(const char *line, int length, void *arg)
{
	KeyTable *table = arg;

	if (length > 0 && line[0] == KEY_LINE)
	{
		read_key(table, line + 1, length - 1);
		return;
	}
	table->next_step = log_read_number(&line, &length);
	if (table->identity)
		pfree(table->identity);
	table->identity = memcpy(MemoryContextAllocZero(table->context, length + 1), line, length);
}

static int
compare_beginnings(const ListCell *a, const ListCell *b)
{
	TimestampTz left = ((const EventKey *) lfirst(a))->began;
	TimestampTz right = ((const EventKey *) lfirst(b))->began;

	return (left > right) - (left < right);
}

void
key_table_load(KeyTable *table, Snapshot snapshot)
{
	CatalogScan scan;
	List *keys;
	ListCell *cell;

	log_scan(&scan, &key_log, table->query, &table->extent, snapshot);
	while (catalog_next(&scan))
		log_visit_row(&scan, &key_log, &table->extent, read_line, table);
	catalog_end(&scan);

	keys = key_table_list(table);
	list_sort(keys, compare_beginnings);
	foreach(cell, keys)
	{
		EventKey *key = lfirst(cell);

		if (waits(key->phase))
			dlist_push_tail(queue_of(table, key->phase), &key->timer);
		if (key->hold > 0)
		{
			table->held = append_key(table, table->held, key);
			key->hold = list_length(table->held);
		}
	}
	if (!table->held)
		table->next_step = DT_NOEND;
	list_free(keys);
}

static void
append_number(StringInfo out, int64 number)
{
	enlargeStringInfo(out, MAXINT8LEN + 1);
	out->len += pg_lltoa(number, out->data + out->len);
	out->data[out->len++] = ' ';
}

static void
append_line(StringInfo out, const EventKey *key)
{
	const int64 numbers[] = {key->count, key->phase, key->came_by, key->went_by, key->hold > 0,
							 key->began, key->since, key->came,	   key->went,	 key->shown_since};

	appendStringInfoCharMacro(out, KEY_LINE);
	for (size_t i = 0; i < lengthof(numbers); i++)
		append_number(out, is_void(key) ? 0 : numbers[i]);
	appendBinaryStringInfo(out, key->text, key->length);
	appendStringInfoCharMacro(out, END_OF_TEXT);
	for (int i = 0; i < KEY_ROWS; i++)
	{
		if (key->rows[i])
			appendBinaryStringInfo(out, VARDATA(key->rows[i]),
								   (int) VARSIZE(key->rows[i]) - VARHDRSZ);
		appendStringInfoCharMacro(out, END_OF_TEXT);
	}
	appendStringInfoCharMacro(out, '\n');
}

/* A key of which nothing is left needs a line only to cancel an earlier one. */
static void
write_keys(KeyTable *table, LogWriter *writer, List *keys, bool has_earlier_lines)
{
	StringInfoData lines;
	int head_length;
	ListCell *cell;

	initStringInfo(&lines);
	append_number(&lines, table->next_step);
	appendStringInfo(&lines, "%s\n", table->identity);
	head_length = lines.len;
	foreach(cell, keys)
	{
		EventKey *key = lfirst(cell);

		if (lines.len > WRITE_SIZE)
		{
			log_append(writer, table->query, &table->extent, lines.data, lines.len);
			lines.len = head_length = 0;
		}
		if (!is_void(key) || (key->is_stored && has_earlier_lines))
			append_line(&lines, key);
		key->is_stored = true;
		key->is_dirty = false;
		key_unchanged(table, key);
	}
	if (lines.len > head_length)
		log_append(writer, table->query, &table->extent, lines.data, lines.len);
	pfree(lines.data);
}

/* A key takes about as much memory as its line takes room. */
void
key_table_write(KeyTable *table, LogWriter *writer)
{
	if (!table->dirty)
		return;
	Assert(table->identity);
	if (log_is_bloated(&table->extent, 0, table->size))
	{
		List *all = key_table_list(table);

		log_restart(writer, table->query, &table->extent);
		write_keys(table, writer, all, false);
		list_free(all);
	}
	else
		write_keys(table, writer, table->dirty, true);
	list_free(table->dirty);
	table->dirty = NIL;
}
