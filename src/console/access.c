/*
 * access.c
 *	  Who is answered.
 *
 * The token is no cookie: a browser would show that to every other server on the same host.
 */
#include <arpa/inet.h>
#include <string.h>
#include <strings.h>

#include "access.h"
#include "options.h"
#include "util.h"

/* Another site can point a name of its own at this machine, but it cannot be an address. */
static bool
is_our_host(const char *host)
{
	bool is_bracketed = host[0] == '[';
	size_t length = strcspn(host + is_bracketed, is_bracketed ? "]" : ":");
	char name[256];
	struct in6_addr address;

	if (length >= sizeof(name))
		return false;
	memcpy(name, host + is_bracketed, length);
	name[length] = '\0';
	for (const char *const *allowed = options.allowed_hosts; *allowed; allowed++)
		if (strcasecmp(name, *allowed) == 0)
			return true;
	return strcasecmp(name, "localhost") == 0 ||
		   inet_pton(is_bracketed ? AF_INET6 : AF_INET, name, &address) == 1;
}

/* It is https behind a proxy. */
static bool
is_origin_of(const char *origin, const char *host)
{
	return (starts_with(origin, "http://") || starts_with(origin, "https://")) &&
		   strcasecmp(strchr(origin, '/') + 2, host) == 0;
}

const char *
access_refusal(struct MHD_Connection *connection)
{
	const char *host = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Host");
	const char *origin = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Origin");

	if (!host || !is_our_host(host))
		return "This console does not answer to that host name. See its option --allow-host.";
	if (origin && !is_origin_of(origin, host))
		return "This console takes no requests from other sites.";
	return NULL;
}

/* It takes as long wherever the two differ. */
static bool
is_token(const char *given)
{
	volatile unsigned char difference = 0;

	if (!given || strlen(given) != strlen(options.token))
		return false;
	for (size_t i = 0; given[i]; i++)
		difference |= given[i] ^ options.token[i];
	return difference == 0;
}

bool
access_has_token(struct MHD_Connection *connection)
{
	const char *header = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Authorization");

	if (header && starts_with(header, "Bearer "))
		return is_token(header + strlen("Bearer "));
	return is_token(MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "token"));
}
