/*
 * scarce_memory.c
 *	  Preloaded into a server: a coordinator gets no block of memory of more than 20 MB.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LARGEST ((size_t) 20 * 1024 * 1024)

static bool
is_coordinator(void)
{
	char title[256] = {0};
	int file = open("/proc/self/cmdline", O_RDONLY);

	(void) !read(file, title, sizeof(title) - 1);
	close(file);
	return strstr(title, "tornado coordinator") != NULL;
}

void *
malloc(size_t size)
{
	static __typeof__(malloc) *real;

	if (!real)
		real = (__typeof__(malloc) *) dlsym(RTLD_NEXT, "malloc");
	if (size <= LARGEST || !is_coordinator())
		return real(size);
	errno = ENOMEM;
	return NULL;
}
