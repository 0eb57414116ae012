/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef RDMA_HOOK_H
#define RDMA_HOOK_H

/* Seeing the system calls by which the program's C library changes mappings and signal actions. */

#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>

#include "rte_rdma_watch_driver.h"

/* For what runs inside those calls: a thread makes some where a sanitizer has no state for it. */
#define RDMA_IN_HOOK RTE_RDMA_UNSANITIZED

/* As syscall(): it gives -1 and sets the program's errno. */
typedef long (*rdma_syscall_t)(long number, long a, long b, long c, long d, long e, long f);

/* What rt_sigaction takes. */
struct rdma_kernel_action {
	void *handler;
	unsigned long flags;
	void (*restorer)(void);
	uint64_t mask;
};

/*
 * Send the calls to `filter`, which is the same each time. A later call repairs what another
 * library has undone. One thread at a time. @return 0 or a negative errno.
 */
int rdma_hook_install(rdma_syscall_t filter);
/* Make a call that the filter has seen. Other copies of this library see it next. */
long rdma_hook_pass(long number, long a, long b, long c, long d, long e, long f);
/* Make a call that nobody sees. It leaves errno alone, and gives its negative. */
long rdma_hook_bypass(long number, long a, long b, long c, long d, long e, long f);
/* Whether another library has taken brk() since this was last asked. */
bool rdma_hook_lost_brk(void);
/* Look in a library that the program has loaded, or with NULL in all. This one may lie apart. */
void *rdma_program_symbol(const char *library, const char *name);

#endif /* RDMA_HOOK_H */
