/*
 * resolve.c
 *	  Looks a host name up without waiting for the answer.
 *
 * The thread calls getaddrinfo() and nothing of the server's.  It cannot be stopped, so the lookup
 * belongs to both sides, and the last to finish frees it.
 */
#include "postgres.h"

#include <unistd.h>

#include "port/atomics.h"

#include "source/wrappers/resolve.h"
#include "source/wrappers/threads.h"

struct Lookup
{
	pg_atomic_uint32 users;
	int pipe[2]; /* the thread closes the end for writing */
	int status;
	struct addrinfo *addresses;
	char host[FLEXIBLE_ARRAY_MEMBER];
};

static void
release(Lookup *lookup)
{
	if (pg_atomic_sub_fetch_u32(&lookup->users, 1) > 0)
		return;
	if (lookup->addresses)
		freeaddrinfo(lookup->addresses);
	free(lookup);
}

static void *
look_up(void *arg)
{
	Lookup *lookup = arg;
	struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
	int signal_end = lookup->pipe[1];

	lookup->status = getaddrinfo(lookup->host, NULL, &hints, &lookup->addresses);
	release(lookup);
	close(signal_end);
	return NULL;
}

Lookup *
lookup_start(const char *host)
{
	Lookup *lookup = calloc(1, offsetof(Lookup, host) + strlen(host) + 1);
	pthread_t thread;
	sigset_t signals;
	bool started;

	if (!lookup || pipe(lookup->pipe) != 0)
	{
		free(lookup);
		return NULL;
	}
	memcpy(lookup->host, host, strlen(host) + 1);
	pg_atomic_init_u32(&lookup->users, 2);
	signals = signals_block();
	started = pthread_create(&thread, NULL, look_up, lookup) == 0;
	signals_restore(&signals);
	if (started)
	{
		(void) pthread_detach(thread);
		return lookup;
	}
	close(lookup->pipe[0]);
	close(lookup->pipe[1]);
	free(lookup);
	return NULL;
}

pgsocket
lookup_socket(const Lookup *lookup)
{
	return lookup->pipe[0];
}

bool
lookup_answer(Lookup *lookup, const struct addrinfo **addresses, const char **why)
{
	if (pg_atomic_read_u32(&lookup->users) > 1)
		return false;
	pg_read_barrier();
	*addresses = lookup->status == 0 ? lookup->addresses : NULL;
	*why = gai_strerror(lookup->status);
	return true;
}

void
lookup_end(Lookup *lookup)
{
	close(lookup->pipe[0]);
	release(lookup);
}
