/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef RDMA_MAPPING_H
#define RDMA_MAPPING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Whether a range of this process is readable, and writable if asked: 0, or a logged -EFAULT. */
int rdma_check_mapping(const void *addr, size_t length, bool write);

/* The ways in which that finds out: 0, -EFAULT, or -ENOTSUP if this one cannot tell here. */
int rdma_mapping_by_query(uintptr_t start, uintptr_t end, bool write);
int rdma_mapping_by_populating(uintptr_t start, uintptr_t end, bool write);
int rdma_mapping_by_listing(uintptr_t start, uintptr_t end, bool write);

/* What any part of a mapped range is. Where the kernel does not tell, it may be both. */
struct rdma_backing {
	bool has_file; /* One that a process may truncate. */
	bool is_private;
};

struct rdma_backing rdma_mapping_backing(uintptr_t start, uintptr_t end);
/* How many bytes shmdt() would unmap at this address. */
size_t rdma_mapping_segment_length(uintptr_t start);

#endif /* RDMA_MAPPING_H */
