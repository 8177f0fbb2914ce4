/*
 * backlog.c
 *	  The messages of a link that are not written yet.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "source/backlog.h"

void
backlog_init(Backlog *backlog, MemoryContext parent)
{
	*backlog = (Backlog){GenerationContextCreate(parent, "tornado messages", 0, 1024, 1024 * 1024)};
}

void
backlog_clear(Backlog *backlog)
{
	MemoryContextReset(backlog->context);
	backlog->messages = NIL;
	backlog->bytes = 0;
}

/* A topic or an event's name is mostly that of the message before, and is then shared. */
static const char *
copy_name(Backlog *backlog, const char *name, const char *previous)
{
	if (!name)
		return NULL;
	if (previous && strcmp(name, previous) == 0)
		return previous;
	backlog->bytes += strlen(name);
	return pstrdup(name);
}

void
backlog_add(Backlog *backlog, const Message *message, TimestampTz at)
{
	MemoryContext caller = MemoryContextSwitchTo(backlog->context);
	const Message *previous = backlog->messages ? llast(backlog->messages) : &(Message){0};
	Message *copy = palloc(sizeof(Message) + message->length + 1);
	char *data = (char *) (copy + 1);

	if (message->length > 0)
		memcpy(data, message->data, message->length);
	data[message->length] = '\0';
	*copy = *message;
	copy->data = data;
	copy->topic = copy_name(backlog, message->topic, previous->topic);
	copy->event = copy_name(backlog, message->event, previous->event);
	copy->at = backlog->last_arrival = Max(backlog->last_arrival + 1, at);
	backlog->messages = lappend(backlog->messages, copy);
	backlog->bytes += sizeof(Message) + message->length;
	MemoryContextSwitchTo(caller);
}

void
backlog_take(Backlog *backlog, Backlog *other)
{
	ListCell *cell;

	foreach(cell, other->messages)
		backlog_add(backlog, lfirst(cell), ((Message *) lfirst(cell))->at);
	backlog_clear(other);
}

bool
backlog_drop_repeatable(Backlog *backlog)
{
	int count = list_length(backlog->messages);
	int kept = 0;

	for (int i = 0; i < count; i++)
	{
		Message *message = list_nth(backlog->messages, i);

		if (!message->is_repeatable)
			lfirst(list_nth_cell(backlog->messages, kept++)) = message;
	}
	backlog->messages = list_truncate(backlog->messages, kept);
	if (kept == 0)
		backlog_clear(backlog);
	return kept < count;
}
