/* SPDX-License-Identifier: BSD-3-Clause */

/* Asking the kernel about the rights of a range of memory, without reading or writing it. */

#include "rdma_mapping.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>
#include <rte_common.h>

#include "rte_rdmadev_driver.h"

#define MAPS_PATH "/proc/self/maps"

/* Linux 6.11's PROCMAP_QUERY, which older headers lack. */
struct mapping_query {
	uint64_t size;
	uint64_t required_rights;
	uint64_t addr;
	uint64_t start;
	uint64_t end;
	uint64_t unused[8];
};

#define MAPPING_QUERY _IOWR('f', 17, struct mapping_query)
#define MAPPING_READABLE 1
#define MAPPING_WRITABLE 2

/* Linux 5.14's MADV_POPULATE_READ and MADV_POPULATE_WRITE. */
#define POPULATE_READ 22
#define POPULATE_WRITE 23
/* Populating allocates pages, so it is kept to ranges for which it beats reading the list. */
#define POPULATE_LIMIT (1u << 20)

int
rdma_mapping_by_query(uintptr_t start, uintptr_t end, bool write)
{
	/* Opened each time: a kept descriptor would describe the parent after a fork. */
	int fd = open(MAPS_PATH, O_RDONLY | O_CLOEXEC);
	int ret = 0;

	if (fd < 0)
		return -ENOTSUP;
	while (start < end && ret == 0) {
		struct mapping_query query = {
			.size = sizeof(query),
			.required_rights = MAPPING_READABLE | (write ? MAPPING_WRITABLE : 0),
			.addr = start,
		};

		if (ioctl(fd, MAPPING_QUERY, &query) < 0)
			ret = errno == ENOENT ? -EFAULT : -ENOTSUP;
		start = query.end;
	}
	close(fd);
	return ret;
}

static void *
page_of(uintptr_t addr)
{
	return (void *)RTE_ALIGN_FLOOR(addr, (uintptr_t)getpagesize());
}

int
rdma_mapping_by_populating(uintptr_t start, uintptr_t end, bool write)
{
	void *page = page_of(start);

	/* A refusal proves nothing: an old kernel and device memory give the same error. */
	if (end - start > POPULATE_LIMIT ||
	    madvise(page, end - (uintptr_t)page, write ? POPULATE_WRITE : POPULATE_READ) < 0)
		return -ENOTSUP;
	return 0;
}

int
rdma_mapping_by_listing(uintptr_t start, uintptr_t end, bool write)
{
	FILE *maps = fopen(MAPS_PATH, "re");
	char *line = NULL;
	size_t room = 0;

	if (maps == NULL)
		return -ENOTSUP;
	/* Lines are "first-last rwxp ...", in the order of their addresses. */
	while (start < end && getline(&line, &room, maps) > 0) {
		char *rest;
		uintptr_t first = strtoull(line, &rest, 16);
		uintptr_t last = strtoull(rest + 1, &rest, 16);

		if (last <= start)
			continue;
		if (first > start || rest[1] != 'r' || (write && rest[2] != 'w'))
			break;
		start = last;
	}
	free(line);
	fclose(maps);
	return start < end ? -EFAULT : 0;
}

/* Without /proc the rights stay unknown, but holes can still be found. */
static int
mapping_by_syncing(uintptr_t start, uintptr_t end)
{
	void *page = page_of(start);

	return msync(page, end - (uintptr_t)page, MS_ASYNC) < 0 && errno == ENOMEM ? -EFAULT : 0;
}

int
rdma_check_mapping(const void *addr, size_t length, bool write)
{
	uintptr_t start = (uintptr_t)addr, end = start + length;
	int ret;

	if (length == 0)
		return 0;
	ret = rdma_mapping_by_query(start, end, write);
	if (ret == -ENOTSUP)
		ret = rdma_mapping_by_populating(start, end, write);
	if (ret == -ENOTSUP)
		ret = rdma_mapping_by_listing(start, end, write);
	if (ret == -ENOTSUP)
		ret = mapping_by_syncing(start, end);
	if (ret == 0)
		return 0;
	return RTE_RDMA_REFUSE(EFAULT, "the %zu bytes at %p are not all mapped and %s", length,
			       addr, write ? "writable" : "readable");
}
