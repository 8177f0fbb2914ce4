/*
 * wrong_clock.c
 *	  Preloaded into a server: while $CLOCK_AHEAD exists, the clock is an hour ahead.
 */
#include <stdlib.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

int
gettimeofday(struct timeval *restrict tv, void *restrict tz)
{
	const char *flag = getenv("CLOCK_AHEAD");
	struct timespec now;

	(void) clock_gettime(CLOCK_REALTIME, &now);
	tv->tv_sec = now.tv_sec + (flag && access(flag, F_OK) == 0 ? 3600 : 0);
	tv->tv_usec = now.tv_nsec / 1000;
	return 0;
}
