/*
 * full_disk.c
 *	  Preloaded into a server: while $FULL_DISK exists, no table or temporary file can grow.
 *
 * The WAL can, as if it had a disk of its own.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define REAL(function) ((__typeof__(function) *) dlsym(RTLD_NEXT, #function))

static bool
is_refused(int file, off_t offset)
{
	const char *flag = getenv("FULL_DISK");
	char link[64];
	char path[4096] = {0};
	struct stat status;

	(void) snprintf(link, sizeof(link), "/proc/self/fd/%d", file);
	if (!flag || access(flag, F_OK) != 0 || fstat(file, &status) != 0 || offset < status.st_size ||
		readlink(link, path, sizeof(path) - 1) < 0 || !strstr(path, "/base/"))
		return false;
	errno = ENOSPC;
	return true;
}

ssize_t
pwrite(int fd, const void *buf, size_t n, off_t offset)
{
	return is_refused(fd, offset) ? -1 : REAL(pwrite)(fd, buf, n, offset);
}

ssize_t
pwritev(int fd, const struct iovec *iovec, int count, off_t offset)
{
	return is_refused(fd, offset) ? -1 : REAL(pwritev)(fd, iovec, count, offset);
}

int
posix_fallocate(int fd, off_t offset, off_t len)
{
	return is_refused(fd, offset) ? ENOSPC : REAL(posix_fallocate)(fd, offset, len);
}
