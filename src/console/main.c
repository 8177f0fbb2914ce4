/*
 * main.c
 *	  tornado-console: Tornado's queries, results and partitions on a map.
 */
#include <errno.h>
#include <netdb.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>

#include "http.h"
#include "options.h"
#include "session.h"

static int
open_listener(void)
{
	const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
	struct addrinfo *address;
	int error = getaddrinfo(options.listen, options.http_port, &hints, &address);
	int listener;

	if (error != 0)
		die("could not resolve \"%s\": %s", options.listen, gai_strerror(error));
	listener = socket(address->ai_family, SOCK_STREAM, 0);
	if (listener < 0 ||
		setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
		bind(listener, address->ai_addr, address->ai_addrlen) != 0 ||
		listen(listener, SOMAXCONN) != 0)
		die("could not listen on %s, port %s: %s\nChoose another with --listen or --http-port.",
			options.listen, options.http_port, strerror(errno));
	freeaddrinfo(address);
	return listener;
}

static void
print_address(int listener)
{
	struct sockaddr_storage address;
	socklen_t length = sizeof(address);
	char host[NI_MAXHOST];
	char port[NI_MAXSERV];

	if (getsockname(listener, (struct sockaddr *) &address, &length) != 0 ||
		getnameinfo((struct sockaddr *) &address, length, host, sizeof(host), port, sizeof(port),
					NI_NUMERICHOST | NI_NUMERICSERV) != 0)
		die("could not find out the address that it listens on");
	if (!starts_with(host, "127.") && strcmp(host, "::1") != 0)
		(void) fputs("tornado-console: warning: other machines can connect, and the token and "
					 "all data travel unencrypted\n",
					 stderr);
	printf(strchr(host, ':') ? "http://[%s]:%s/?token=%s\n" : "http://%s:%s/?token=%s\n", host,
		   port, options.token);
	(void) fflush(stdout);
}

int
main(int argc, char **argv)
{
	sigset_t signals;
	int listener;
	int received;

	options_parse(argc, argv);
	sessions_check();
	listener = open_listener();

	/* The server's threads inherit the mask, so these signals come to sigwait() alone. */
	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	(void) signal(SIGPIPE, SIG_IGN);

	http_start(listener);
	print_address(listener);
	sigwait(&signals, &received);

	/* A second one need not wait for a database that does not answer. */
	sigprocmask(SIG_UNBLOCK, &signals, NULL);
	http_stop();
	sessions_close();
	return 0;
}
