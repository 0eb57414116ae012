/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The EAL expects to own its process, and here it is a guest. These functions stand in front of
 * the C library for the backend's namespace alone; the program never sees them.
 */

#undef _FORTIFY_SOURCE

#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <syslog.h>
#include <unistd.h>
#include <rte_config.h>
#include "backend/libc.h"

struct backend_libc backend_libc;

struct thread_start {
	void *(*routine)(void *);
	void *arg;
};

static void *
run_thread(void *arg)
{
	struct thread_start start = *(struct thread_start *)arg;

	free(arg);
	uselocale(LC_GLOBAL_LOCALE);
	return start.routine(start.arg);
}

/* A second C library that made threads would take over the signal that setuid() relies on. */
int
pthread_create(pthread_t *thread, const pthread_attr_t *attr, void *(*routine)(void *), void *arg)
{
	struct thread_start *start = malloc(sizeof(*start));
	int ret;

	if (start == NULL)
		return EAGAIN;
	*start = (struct thread_start){routine, arg};
	ret = backend_libc.create_thread(thread, attr, run_thread, start);
	if (ret != 0)
		free(start);
	return ret;
}

/* Loading every driver plug-in would take most of the start-up time and memory. */
static bool
is_hidden(const char *path)
{
	if (!backend_libc.without_ports || strcmp(path, RTE_EAL_PMD_PATH) != 0)
		return false;
	errno = ENOENT;
	return true;
}

int
stat(const char *path, struct stat *status)
{
	return is_hidden(path) ? -1 : fstatat(AT_FDCWD, path, status, 0);
}

int
stat64(const char *path, struct stat64 *status)
{
	return is_hidden(path) ? -1 : fstatat64(AT_FDCWD, path, status, 0);
}

int
mkdir(const char *path, mode_t mode)
{
	if (strncmp(path, NO_RUNTIME_FOLDER "/", sizeof(NO_RUNTIME_FOLDER)) == 0)
		return 0;
	return mkdirat(AT_FDCWD, path, mode);
}

/* No descriptor of the EAL's may outlive an exec. */
int
memfd_create(const char *name, unsigned int flags)
{
	return syscall(SYS_memfd_create, name, flags | MFD_CLOEXEC);
}

int
pipe(int fds[2])
{
	return pipe2(fds, O_CLOEXEC);
}

int
socket(int domain, int type, int protocol)
{
	return syscall(SYS_socket, domain, type | SOCK_CLOEXEC, protocol);
}

int
accept(int fd, __SOCKADDR_ARG address, socklen_t *length)
{
	return accept4(fd, address, length, SOCK_CLOEXEC);
}

int
epoll_create(int size __attribute__((unused)))
{
	return epoll_create1(EPOLL_CLOEXEC);
}

int
timerfd_create(clockid_t clock, int flags)
{
	return syscall(SYS_timerfd_create, clock, flags | TFD_CLOEXEC);
}

void
openlog(const char *ident __attribute__((unused)), int option __attribute__((unused)),
	int facility __attribute__((unused)))
{
}
