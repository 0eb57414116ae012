/* SPDX-License-Identifier: BSD-3-Clause */

/* The C library's file calls, which show the device's files and pass every other path on. */

/* Either would rename or redefine the functions below. */
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include "runtime/preload.h"
#include "verbs/sysfs.h"

int __open_2(const char *path, int flags);
int __open64_2(const char *path, int flags);

/* clang-format off */
#define WRAPPED(X) \
	X(open) X(open64) X(__open_2) X(__open64_2) X(openat) X(openat64) X(fopen) X(fopen64) \
	X(stat) X(stat64) X(lstat) X(lstat64) X(fstatat) X(fstatat64) X(statx) X(access) \
	X(opendir) X(readdir) X(readdir64) X(closedir)
/* clang-format on */

#define DECLARE_NEXT(name) static void *_Atomic next_##name;
WRAPPED(DECLARE_NEXT)

/* Another library's constructor may call one before ours has run. */
#define NEXT(name) ((__typeof__(&(name)))(LOAD(next_##name) ?: dlsym(RTLD_NEXT, #name)))

/* Looked up early, because signal handlers call them and dlsym() is not safe there. */
__attribute__((constructor)) static void
find_next(void)
{
#define FIND_NEXT(name) next_##name = dlsym(RTLD_NEXT, #name);
	WRAPPED(FIND_NEXT)
}

/* Something real of the same type, to ask in its place. */
static const char *
stand_in(const char *path)
{
	static const char *const by_kind[] = {[SYSFS_FILE] = "/proc/self/stat",
					      [SYSFS_FOLDER] = "/",
					      [SYSFS_DEVICE] = "/dev/null"};
	char text[SYSFS_TEXT_MAX];

	return sysfs_owns(path) ? by_kind[sysfs_find(path, text)] ?: path : path;
}

static int
open_ours(const char *path, int flags)
{
	char text[SYSFS_TEXT_MAX];
	enum sysfs_kind kind = sysfs_find(path, text);
	int fd;

	if (kind != SYSFS_FILE)
		return fail_minus_one(kind == SYSFS_ABSENT ? ENOENT : EOPNOTSUPP);
	if ((flags & O_ACCMODE) != O_RDONLY)
		return fail_minus_one(EACCES);
	fd = memfd_create(DEVICE_NAME, flags & O_CLOEXEC ? MFD_CLOEXEC : 0);
	if (fd >= 0 && pwrite(fd, text, strlen(text), 0) < 0) {
		close(fd);
		return -1;
	}
	return fd;
}

static FILE *
fopen_ours(const char *path, const char *mode)
{
	int fd = open_ours(path, O_CLOEXEC | (mode[0] == 'r' ? O_RDONLY : O_WRONLY));
	FILE *file = fd >= 0 ? fdopen(fd, "r") : NULL;

	if (file == NULL && fd >= 0)
		close(fd);
	return file;
}

/* The argument after `flags`, if they call for one. */
#define MODE(flags)                                                        \
	({                                                                 \
		va_list rest_;                                             \
		mode_t mode_ = 0;                                          \
		va_start(rest_, flags);                                    \
		if (((flags)&O_CREAT) || ((flags)&O_TMPFILE) == O_TMPFILE) \
			mode_ = va_arg(rest_, mode_t);                     \
		va_end(rest_);                                             \
		mode_;                                                     \
	})

/* A folder that is being read. The real stream only serves as its handle. */
struct listing {
	DIR *_Atomic stream;
	char names[SYSFS_TEXT_MAX];
	const char *next;
	struct dirent64 entry;
};

#define MAX_LISTINGS 16

_Static_assert(sizeof(struct dirent) == sizeof(struct dirent64), "one entry serves both calls");

static struct listing listings[MAX_LISTINGS];
static atomic_uint open_listings;

static struct listing *
listing_of(DIR *stream)
{
	for (int i = 0; open_listings > 0 && i < MAX_LISTINGS; i++)
		if (listings[i].stream == stream)
			return &listings[i];
	return NULL;
}

static void *
next_entry(struct listing *listing)
{
	size_t length = strcspn(listing->next, " ");

	if (length == 0)
		return NULL;
	listing->entry = (struct dirent64){.d_ino = 1, .d_reclen = sizeof(listing->entry)};
	memcpy(listing->entry.d_name, listing->next, length);
	listing->next += length + (listing->next[length] == ' ');
	return &listing->entry;
}

DIR *
opendir(const char *name)
{
	char text[SYSFS_TEXT_MAX];
	DIR *stream = NEXT(opendir)(stand_in(name));

	if (stream == NULL || !sysfs_owns(name) || sysfs_find(name, text) != SYSFS_FOLDER)
		return stream;
	for (struct listing *listing = listings; listing < listings + MAX_LISTINGS; listing++) {
		DIR *none = NULL;

		if (atomic_compare_exchange_strong(&listing->stream, &none, stream)) {
			listing->next = strcpy(listing->names, text);
			open_listings++;
			return stream;
		}
	}
	NEXT(closedir)(stream);
	return fail_null(EMFILE);
}

int
closedir(DIR *dirp)
{
	struct listing *listing = listing_of(dirp);

	if (listing != NULL && listing->stream != NULL) {
		listing->stream = NULL;
		open_listings--;
	}
	return NEXT(closedir)(dirp);
}

/* Most calls exist twice, with and without 64 in their names. */
#define WRAP_BOTH(n)                                                                           \
	int open##n(const char *path, int flags, ...)                                          \
	{                                                                                      \
		return sysfs_owns(path) ? open_ours(path, flags) :                             \
					  NEXT(open##n)(path, flags, MODE(flags));             \
	}                                                                                      \
	int __open##n##_2(const char *path, int flags)                                         \
	{                                                                                      \
		return sysfs_owns(path) ? open_ours(path, flags) :                             \
					  NEXT(__open##n##_2)(path, flags);                    \
	}                                                                                      \
	int openat##n(int folder, const char *path, int flags, ...)                            \
	{                                                                                      \
		return sysfs_owns(path) ? open_ours(path, flags) :                             \
					  NEXT(openat##n)(folder, path, flags, MODE(flags));   \
	}                                                                                      \
	FILE *fopen##n(const char *path, const char *mode)                                     \
	{                                                                                      \
		return sysfs_owns(path) ? fopen_ours(path, mode) : NEXT(fopen##n)(path, mode); \
	}                                                                                      \
	int stat##n(const char *path, struct stat##n *status)                                  \
	{                                                                                      \
		return NEXT(stat##n)(stand_in(path), status);                                  \
	}                                                                                      \
	int lstat##n(const char *path, struct stat##n *status)                                 \
	{                                                                                      \
		return NEXT(lstat##n)(stand_in(path), status);                                 \
	}                                                                                      \
	int fstatat##n(int folder, const char *path, struct stat##n *status, int flags)        \
	{                                                                                      \
		return NEXT(fstatat##n)(folder, stand_in(path), status, flags);                \
	}                                                                                      \
	struct dirent##n *readdir##n(DIR *stream)                                              \
	{                                                                                      \
		struct listing *listing = listing_of(stream);                                  \
                                                                                               \
		return listing != NULL ? next_entry(listing) : NEXT(readdir##n)(stream);       \
	}

WRAP_BOTH()
WRAP_BOTH(64)

int
statx(int dirfd, const char *path, int flags, unsigned int mask, struct statx *buf)
{
	return NEXT(statx)(dirfd, stand_in(path), flags, mask, buf);
}

int
access(const char *name, int type)
{
	return NEXT(access)(stand_in(name), type);
}
