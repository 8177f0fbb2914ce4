/*
 * http.c
 *	  The sink's wrapper "http": a POST for each envelope, as the Standard Webhooks specification
 *	  describes it.
 */
#include "postgres.h"

#include <time.h>

#include "common/base64.h"
#include "common/hmac.h"
#include "common/sha2.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "delivery/sender.h"
#include "net/clients/transfer.h"

#define MAX_BATCH 10000
#define MAX_CONCURRENCY 64

#define SECRET_PREFIX "whsec_"

typedef struct Secret
{
	int length;
	uint8 bytes[FLEXIBLE_ARRAY_MEMBER];
} Secret;

/* One for each strand. */
typedef struct Request
{
	Transfer transfer;
	Outlet *outlet;
	Envelope *envelope;
} Request;

typedef struct Endpoint
{
	List *headers; /* that all requests have */
	List *secrets;
	MemoryContext scratch;
	int nrequests;
	Request requests[FLEXIBLE_ARRAY_MEMBER];
} Endpoint;

static bool
starts_with(const char *text, const char *prefix)
{
	return pg_strncasecmp(text, prefix, strlen(prefix)) == 0;
}

/* While a secret is being replaced there are two, and a request is signed with each. */
static List *
secrets_option(Jsonb *options)
{
	const char *hint = "Give \"" SECRET_PREFIX "\" and the key in base64, or an array of such.";
	List *secrets = NIL;
	ListCell *cell;

	foreach(cell, option_list(options, "secret", hint))
	{
		const char *text = lfirst(cell);
		const char *key = starts_with(text, SECRET_PREFIX) ? text + strlen(SECRET_PREFIX) : text;
		int padding = (int) (-strlen(key) % 4);
		const char *encoded = psprintf("%s%.*s", key, padding, "==");
		int length = (int) strlen(encoded);
		Secret *secret = palloc(sizeof(Secret) + length);

		secret->length = pg_b64_decode(encoded, length, (void *) secret->bytes, length);
		if (secret->length <= 0)
			option_refuse("secret", hint);
		secrets = lappend(secrets, secret);
	}
	return secrets;
}

/* Without "Expect:" libcurl would ask leave to send a large body, and wait a second for it. */
static List *
fixed_headers(List *given)
{
	List *headers = lappend(list_copy(given), "Expect:");
	bool has_type = false;
	ListCell *cell;

	foreach(cell, given)
	{
		if (starts_with(lfirst(cell), "webhook-") || starts_with(lfirst(cell), "content-length:") ||
			starts_with(lfirst(cell), "transfer-encoding:"))
			option_refuse("headers", "Leave out Content-Length, Transfer-Encoding and the headers "
									 "that begin with \"webhook-\".");
		has_type |= starts_with(lfirst(cell), "content-type:");
	}
	return has_type ? headers : lappend(headers, "Content-Type: application/json");
}

static Flow
check(Jsonb *options)
{
	(void) fixed_headers(http_settings(options).headers);
	(void) secrets_option(options);
	return (Flow){.strands = option_integer(options, "concurrency", 1, 1, MAX_CONCURRENCY),
				  .window = 1,
				  .batch = option_integer(options, "batch", 0, 1, MAX_BATCH)};
}

/* The server's HMAC wants a resource owner, which there is none of outside a transaction. */
static bool
compute_hmac(const Secret *secret, const char *opening, const Envelope *envelope, uint8 *digest)
{
	static ResourceOwner owner;
	ResourceOwner caller = CurrentResourceOwner;
	pg_hmac_ctx *hmac;
	bool succeeded;

	if (!owner)
		owner = ResourceOwnerCreate(NULL, "tornado signatures");
	CurrentResourceOwner = owner;
	hmac = pg_hmac_create(PG_SHA256);
	succeeded = pg_hmac_init(hmac, secret->bytes, secret->length) == 0 &&
				pg_hmac_update(hmac, (const uint8 *) opening, strlen(opening)) == 0 &&
				pg_hmac_update(hmac, (const uint8 *) envelope->body, envelope->length) == 0 &&
				pg_hmac_final(hmac, digest, PG_SHA256_DIGEST_LENGTH) == 0;
	pg_hmac_free(hmac);
	CurrentResourceOwner = caller;
	return succeeded;
}

/*
 * NIL if it could not be signed.  Each try has its own time, so that receivers can refuse replays.
 */
static List *
headers_for(const Endpoint *endpoint, const Envelope *envelope)
{
	char *now = psprintf(INT64_FORMAT, (int64) time(NULL));
	const char *opening = psprintf("%s.%s.", envelope->id, now);
	List *headers =
		list_concat_copy(endpoint->headers, list_make2(psprintf("webhook-id: %s", envelope->id),
													   psprintf("webhook-timestamp: %s", now)));
	char *signatures = "webhook-signature:";
	ListCell *cell;

	foreach(cell, endpoint->secrets)
	{
		uint8 digest[PG_SHA256_DIGEST_LENGTH];
		char encoded[2 * PG_SHA256_DIGEST_LENGTH] = {0};

		if (!compute_hmac(lfirst(cell), opening, envelope, digest) ||
			pg_b64_encode((void *) digest, sizeof(digest), encoded, sizeof(encoded)) < 0)
			return NIL;
		signatures = psprintf("%s v1,%s", signatures, encoded);
	}
	return endpoint->secrets ? lappend(headers, signatures) : headers;
}

/* A receiver may answer, and hang up, before it has read a body that is too large. */
static void
on_done(Transfer *transfer, CURLcode result)
{
	Request *request = (Request *) transfer;
	long status = transfer_status(transfer);

	if (status / 100 == 2)
		outlet_delivered(request->outlet, request->envelope);
	else if (status == 400 || status == 413 || status == 422)
		outlet_rejected(request->outlet, request->envelope, transfer_failure(transfer, CURLE_OK));
	else if (status == 410)
		outlet_stop(request->outlet, transfer_failure(transfer, CURLE_OK));
	else
		outlet_fail(request->outlet, transfer_failure(transfer, result),
					transfer_retry_after_ms(transfer));
}

static void *
open_endpoint(Outlet *outlet, Jsonb *options)
{
	HttpSettings settings = http_settings(options);
	int count = check(options).strands;
	Endpoint *endpoint = palloc0(sizeof(Endpoint) + count * sizeof(Request));

	endpoint->headers = fixed_headers(settings.headers);
	endpoint->secrets = secrets_option(options);
	endpoint->scratch =
		AllocSetContextCreate(CurrentMemoryContext, "tornado request", ALLOCSET_DEFAULT_SIZES);
	endpoint->nrequests = count;
	for (Request *request = endpoint->requests; request < endpoint->requests + count; request++)
	{
		request->outlet = outlet;
		if (!transfer_init(&request->transfer, &settings, on_done))
			outlet_fail(outlet, "libcurl could not set up the request", 0);
	}
	outlet_connected(outlet);
	return endpoint;
}

static void
post(void *connection, Envelope *envelope)
{
	Endpoint *endpoint = connection;
	Request *request = &endpoint->requests[envelope->strand];
	MemoryContext caller = MemoryContextSwitchTo(endpoint->scratch);
	List *headers = headers_for(endpoint, envelope);

	request->envelope = envelope;
	(void) curl_easy_setopt(request->transfer.easy, CURLOPT_POSTFIELDSIZE, (long) envelope->length);
	(void) curl_easy_setopt(request->transfer.easy, CURLOPT_POSTFIELDS, envelope->body);
	if (!headers)
		outlet_fail(request->outlet, "could not sign the request", 0);
	else if (!transfer_set_headers(&request->transfer, headers) ||
			 !transfer_start(&request->transfer))
		outlet_fail(request->outlet, "libcurl could not set up the request", 0);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(endpoint->scratch);
}

static void
close_endpoint(void *connection)
{
	Endpoint *endpoint = connection;

	for (int i = 0; i < endpoint->nrequests; i++)
		transfer_close(&endpoint->requests[i].transfer);
}

const Sender *
tornado_sender(void)
{
	static const char *const options[] = {HTTP_OPTIONS, "secret", "batch", "concurrency", NULL};
	static const Sender sender = {
		.version = SENDER_VERSION,
		.options = options,
		.files = 2, /* the socket, and one for looking the host up */
		.check = check,
		.open = open_endpoint,
		.send = post,
		.close = close_endpoint,
	};

	return &sender;
}
