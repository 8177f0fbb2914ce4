/*
 * framing_target.c
 *	  Fuzzes the framing of HTTP responses.
 *
 * An input is a byte each for the format, the limit and the size of the pieces; a Content-Type up
 * to a zero; and a body.  It must give the same messages whole and in pieces, all within the limit.
 */
#include <assert.h>

/* NOLINTBEGIN(bugprone-suspicious-include) */
#include "source/wrappers/framing.c"
#include "source/wrappers/framing_events.c"
#include "source/wrappers/framing_json.c"
#include "source/wrappers/framing_parts.c"
/* NOLINTEND(bugprone-suspicious-include) */

#define PREFIX 3

typedef struct Digest
{
	uint64_t hash;
	size_t limit;
} Digest;

extern int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size);

static void
digest_bytes(Digest *digest, char kind, const char *data, size_t length)
{
	digest->hash = digest->hash * 31 + kind + length;
	for (size_t i = 0; i < length; i++)
		digest->hash = digest->hash * 1099511628211 + (unsigned char) data[i];
}

static void
on_message(void *digest, const char *data, size_t length, const char *event)
{
	assert(length > 0 && length <= ((Digest *) digest)->limit);
	digest_bytes(digest, 'm', data, length);
	digest_bytes(digest, 'e', event, strlen(event));
}

static void
on_too_long(void *digest)
{
	digest_bytes(digest, 'l', "", 0);
}

/* An id goes into a header of the next request. */
static void
on_event_id(void *digest, const char *id)
{
	assert(!strpbrk(id, "\r\n"));
	digest_bytes(digest, 'i', id, strlen(id));
}

static void
on_retry(void *digest, int milliseconds)
{
	assert(milliseconds >= 0);
	digest_bytes(digest, 'r', (const char *) &milliseconds, sizeof(milliseconds));
}

static uint64_t
digest_of(const uint8_t *settings, const char *type, Span body, size_t piece)
{
	Digest digest = {0, settings[1]};
	FrameSink sink = {on_message, on_too_long, on_event_id, on_retry, &digest};
	Framer *framer = framer_create((Framing) (settings[0] % (FRAMING_JSON_VALUES + 1)), type,
								   digest.limit, &sink);
	FramerStatus status = FRAMER_OK;

	for (size_t at = 0; at < body.length && status == FRAMER_OK; at += piece)
	{
		status = framer_feed(framer, body.data + at,
							 body.length - at < piece ? body.length - at : piece);
		assert(framer->line.size <= DOCUMENT_FACTOR * digest.limit + SLACK + 1);
		assert(framer->message.size <= digest.limit + SLACK + 1);
	}
	if (status == FRAMER_OK)
		framer_finish(framer);
	framer_destroy(framer);
	return digest.hash;
}

int
LLVMFuzzerTestOneInput(const uint8_t *input, size_t size)
{
	const char *type = (const char *) input + (size > PREFIX ? PREFIX : 0);
	const char *end = size > PREFIX ? memchr(type, '\0', size - PREFIX) : NULL;
	Span body;

	if (!end)
		return 0;
	body = (Span){end + 1, size - PREFIX - (end + 1 - type)};
	if (digest_of(input, type, body, size) != digest_of(input, type, body, input[2] + 1))
		abort();
	return 0;
}
