/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef RDMA_GUARD_H
#define RDMA_GUARD_H

#include "rdma_hook.h"

/* Put our handler in front of the program's actions for SIGSEGV and SIGBUS, if it is not yet. */
void rdma_guard_install(void);
/* rt_sigaction for one of those two, as if our handler were not there. */
long rdma_guard_sigaction(int number, const struct rdma_kernel_action *action,
			  struct rdma_kernel_action *old);
/* The calling thread is changing its signal mask. */
void rdma_guard_forget_mask(void);

#endif /* RDMA_GUARD_H */
