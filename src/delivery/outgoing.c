/*
 * outgoing.c
 *	  A portion of a sink's results, in envelopes, until the receiver has answered for each.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"

#include "base/guard.h"
#include "base/members.h"
#include "delivery/outgoing.h"
#include "feed/notify.h"

/* A result as it is sent. */
typedef struct Letter
{
	Delivery *delivery;
	const char *address;
	const char *json;
	int length;
} Letter;

/* An envelope, with what wrappers need not know. */
typedef struct Packet
{
	Envelope envelope;
	List *letters;
	bool is_answered;
} Packet;

struct Strand
{
	List *packets;
	int next; /* to send */
	int on_their_way;
};

typedef struct Writing
{
	const Consumer *sink;
	const Sender *sender;
	Letter *letter;
} Writing;

static bool
find_column(const Delivery *delivery, const char *name, JsonMember *member)
{
	const FeedEntry *entry = &delivery->entry;

	*member = json_members(entry->data, entry->length);
	return (entry->op == FEED_ADD || entry->op == FEED_REMOVE) &&
		   json_find_member(member, json_member_name(name));
}

char *
delivery_column_json(const Delivery *delivery, const char *name)
{
	JsonMember member;

	return find_column(delivery, name, &member) ? pnstrdup(member.value, member.length) : NULL;
}

char *
delivery_column_text(const Delivery *delivery, const char *name)
{
	JsonMember member;

	return find_column(delivery, name, &member) ? json_value_text(member.value, member.length)
												: NULL;
}

/* Text that has no form in UTF-8 raises an error. */
static void
write_letter(void *arg)
{
	const Writing *writing = arg;
	Letter *letter = writing->letter;
	const char *query = letter->delivery->query->name;
	int size = feed_line_size(&letter->delivery->entry) + NOTIFICATION_OVERHEAD;
	StringInfoData json = {palloc(size), 0, size};

	notification_write(&json, query, (int) strlen(query), &letter->delivery->entry, PG_INT32_MAX);
	letter->json = pg_server_to_any(json.data, json.len, PG_UTF8);
	letter->length = letter->json == json.data ? json.len : (int) strlen(letter->json);
	if (writing->sender->address)
		letter->address = writing->sender->address(writing->sink->options, letter->delivery);
}

/*
 * After a failover to a standby that was behind, a seq may come again for another result.  So the
 * id has the result's time too.
 */
static Packet *
make_packet(Outgoing *outgoing, int strand, List *letters)
{
	const Letter *first = linitial(letters);
	Packet *packet = palloc(sizeof(Packet));
	char *id = psprintf("msg_%s_" INT64_FORMAT "_" INT64_FORMAT, outgoing->token,
						first->delivery->entry.at, first->delivery->entry.seq);
	StringInfoData array;
	ListCell *cell;

	*packet = (Packet){{id, first->address, first->json, first->length, strand}, letters};
	outgoing->unanswered++;
	if (outgoing->flow.batch == 0)
		return packet;
	initStringInfo(&array);
	foreach(cell, letters)
	{
		appendStringInfoChar(&array, foreach_current_index(cell) == 0 ? '[' : ',');
		appendBinaryStringInfo(&array, ((Letter *) lfirst(cell))->json,
							   ((Letter *) lfirst(cell))->length);
	}
	appendStringInfoChar(&array, ']');
	packet->envelope.id = psprintf("%s_%d", id, list_length(letters));
	packet->envelope.body = array.data;
	packet->envelope.length = array.len;
	return packet;
}

static void
seal(Outgoing *outgoing, int strand, List **letters)
{
	if (*letters)
		outgoing->strands[strand].packets =
			lappend(outgoing->strands[strand].packets, make_packet(outgoing, strand, *letters));
	*letters = NIL;
}

Outgoing *
outgoing_create(const Consumer *sink, const Sender *sender, Flow flow, List *deliveries)
{
	Outgoing *outgoing = palloc(sizeof(Outgoing));
	List **unsealed = palloc0(sizeof(List *) * flow.strands);
	ListCell *cell;

	Assert(flow.batch == 0 || flow.window == 1);
	*outgoing =
		(Outgoing){CurrentMemoryContext, sink->token, flow, palloc0(sizeof(Strand) * flow.strands)};
	foreach(cell, deliveries)
	{
		Delivery *delivery = lfirst(cell);
		Writing writing = {sink, sender, palloc0(sizeof(Letter))};
		int strand;

		CHECK_FOR_INTERRUPTS();
		writing.letter->delivery = delivery;
		if (delivery->query && !guard_run(write_letter, &writing))
			delivery->error = pstrdup(guard_error.message);
		if (!delivery->query || delivery->error)
		{
			outgoing->answered = lappend(outgoing->answered, delivery);
			continue;
		}
		if (!outgoing->queries || llast(outgoing->queries) != delivery->query)
			outgoing->queries = lappend(outgoing->queries, unconstify(Origin *, delivery->query));
		strand = (int) (hash_bytes((const unsigned char *) delivery->query->name,
								   (int) strlen(delivery->query->name)) %
						flow.strands);
		unsealed[strand] = lappend(unsealed[strand], writing.letter);
		if (list_length(unsealed[strand]) >= flow.batch)
			seal(outgoing, strand, &unsealed[strand]);
	}
	for (int strand = 0; strand < flow.strands; strand++)
		seal(outgoing, strand, &unsealed[strand]);
	return outgoing;
}

Envelope *
outgoing_next(Outgoing *outgoing, int number)
{
	Strand *strand = &outgoing->strands[number];

	while (strand->on_their_way < outgoing->flow.window &&
		   strand->next < list_length(strand->packets))
	{
		Packet *packet = list_nth(strand->packets, strand->next++);

		if (packet->is_answered)
			continue;
		strand->on_their_way++;
		outgoing->on_their_way++;
		return &packet->envelope;
	}
	return NULL;
}

static void
send_halves_next(Outgoing *outgoing, const Packet *packet)
{
	int number = packet->envelope.strand;
	Strand *strand = &outgoing->strands[number];
	int half = list_length(packet->letters) / 2;

	strand->packets =
		list_insert_nth(strand->packets, strand->next,
						make_packet(outgoing, number, list_copy_tail(packet->letters, half)));
	strand->packets = list_insert_nth(
		strand->packets, strand->next,
		make_packet(outgoing, number, list_truncate(list_copy(packet->letters), half)));
}

void
outgoing_answer(Outgoing *outgoing, Envelope *envelope, const char *error)
{
	MemoryContext caller = MemoryContextSwitchTo(outgoing->context);
	Packet *packet = (Packet *) envelope;
	ListCell *cell;

	Assert(!packet->is_answered);
	packet->is_answered = true;
	outgoing->strands[envelope->strand].on_their_way--;
	outgoing->on_their_way--;
	outgoing->unanswered--;
	if (error && list_length(packet->letters) > 1)
		send_halves_next(outgoing, packet);
	else
		foreach(cell, packet->letters)
		{
			Delivery *delivery = ((Letter *) lfirst(cell))->delivery;

			delivery->error = error ? pstrdup(error) : NULL;
			outgoing->answered = lappend(outgoing->answered, delivery);
		}
	MemoryContextSwitchTo(caller);
}

void
outgoing_rewind(Outgoing *outgoing)
{
	for (int i = 0; i < outgoing->flow.strands; i++)
		outgoing->strands[i].next = outgoing->strands[i].on_their_way = 0;
	outgoing->on_their_way = 0;
}
