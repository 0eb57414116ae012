/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef RDMA_WATCH_H
#define RDMA_WATCH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum rdma_page_change {
	RDMA_PAGES_GO,
	RDMA_PRIVATE_PAGES_GO, /* Those of a shared mapping come back the same. */
	RDMA_PAGES_LOSE_RIGHTS,
};

/* Tell the watches, and wait for their drivers. Safe inside malloc() and in a signal handler. */
void rdma_watch_announce(uintptr_t start, size_t length, enum rdma_page_change change);
/* The drivers' memory is going: call none of them again. */
void rdma_watch_forget_all(void);
/* False in a forked child, until it registers memory of its own. */
bool rdma_watch_is_in_use(void);

#endif /* RDMA_WATCH_H */
