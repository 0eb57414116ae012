/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Turning a fault into a failure. Our handler has the flags and the mask of the program's action,
 * so the kernel prepares for the program's own faults just as it would without us.
 */

#include "rdma_guard.h"

#include <setjmp.h>
#include <signal.h>
#include <ucontext.h>
#include <rte_branch_prediction.h>
#include <rte_common.h>

#include "rte_rdma_watch_driver.h"

/* The kernel reports an address without arm64's tag. */
#define UNTAGGED (UINTPTR_MAX >> 8)
#define RED_ZONE 128
#define FLAGS_WE_CHANGE ((unsigned long)SA_SIGINFO | SA_RESETHAND)

struct guard {
	uintptr_t start;
	size_t length;
	jmp_buf escape;
};

/* Any other model may allocate, which a handler must not. */
static __thread struct {
	struct guard *guard;
	bool takes_faults;
} this_thread __attribute__((tls_model("initial-exec")));

/* What the program has asked for. Atomic. */
static struct program_action {
	void *handler;
	unsigned long flags;
} program_actions[2];

static long owner; /* A child's actions are its own, and after vfork() its memory is not. */

static RDMA_IN_HOOK struct program_action *
program_action_for(int number)
{
	return &program_actions[number == SIGBUS];
}

static RDMA_IN_HOOK long
process_id(void)
{
	return rdma_hook_bypass(SYS_getpid, 0, 0, 0, 0, 0, 0);
}

static RDMA_IN_HOOK long
set_action(int number, const struct rdma_kernel_action *action, struct rdma_kernel_action *old)
{
	return rdma_hook_pass(SYS_rt_sigaction, number, (long)action, (long)old, sizeof(old->mask),
			      0, 0);
}

static __rte_noreturn void
escape(void)
{
	_longjmp(this_thread.guard->escape, 1);
}

/* Returning from the handler restores what a jump out of it would not, such as the mask. */
static RDMA_IN_HOOK void
resume_at_escape(mcontext_t *context)
{
#ifdef RTE_ARCH_X86_64
	context->gregs[REG_RSP] = ((context->gregs[REG_RSP] - RED_ZONE) & -16) - sizeof(void *);
	context->gregs[REG_RIP] = (uintptr_t)escape;
#else
	context->pc = (uintptr_t)escape;
#endif
}

static RDMA_IN_HOOK bool
is_guarded(const siginfo_t *info)
{
	const struct guard *guard = this_thread.guard;

	if (guard == NULL || info->si_code <= 0)
		return false;
	/* An address that no mapping could have is not reported. */
	return info->si_code == SI_KERNEL ||
	       (((uintptr_t)info->si_addr - guard->start) & UNTAGGED) < guard->length;
}

static RDMA_IN_HOOK void
take_default_action(int number, siginfo_t *info)
{
	static const struct rdma_kernel_action by_default = {.handler = SIG_DFL};

	rdma_hook_bypass(SYS_rt_sigaction, number, (long)&by_default, 0, sizeof(by_default.mask), 0,
			 0);
	/* A fault comes again by itself. */
	if (info->si_code <= 0 || info->si_code == SI_KERNEL ||
	    (number == SIGBUS && info->si_code == BUS_MCEERR_AO))
		rdma_hook_bypass(SYS_tgkill, process_id(),
				 rdma_hook_bypass(SYS_gettid, 0, 0, 0, 0, 0, 0), number, 0, 0, 0);
}

static RDMA_IN_HOOK void
on_fault(int number, siginfo_t *info, void *context)
{
	struct program_action *wanted = program_action_for(number);
	void (*handler)(int, siginfo_t *, void *);

	if (is_guarded(info)) {
		resume_at_escape(&((ucontext_t *)context)->uc_mcontext);
		return;
	}
	handler = __atomic_load_n(&wanted->handler, __ATOMIC_ACQUIRE);
	if ((void *)handler == SIG_IGN && info->si_code <= 0)
		return;
	if ((void *)handler == SIG_IGN || (void *)handler == SIG_DFL) {
		take_default_action(number, info);
		return;
	}
	if (__atomic_load_n(&wanted->flags, __ATOMIC_RELAXED) & SA_RESETHAND)
		__atomic_store_n(&wanted->handler, SIG_DFL, __ATOMIC_RELAXED);
	handler(number, info, context);
}

RDMA_IN_HOOK long
rdma_guard_sigaction(int number, const struct rdma_kernel_action *action,
		     struct rdma_kernel_action *old)
{
	struct program_action *wanted = program_action_for(number);
	void *old_handler = __atomic_load_n(&wanted->handler, __ATOMIC_RELAXED);
	unsigned long old_flags = __atomic_load_n(&wanted->flags, __ATOMIC_RELAXED);
	struct rdma_kernel_action ours;

	if (action != NULL && action->handler != on_fault &&
	    __atomic_load_n(&owner, __ATOMIC_RELAXED) == process_id()) {
		__atomic_store_n(&wanted->flags, action->flags, __ATOMIC_RELAXED);
		__atomic_store_n(&wanted->handler, action->handler, __ATOMIC_RELEASE);
		ours.handler = on_fault;
		ours.flags = (action->flags & ~FLAGS_WE_CHANGE) | SA_SIGINFO;
		ours.restorer = action->restorer;
		ours.mask = action->mask;
		action = &ours;
	}
	if (set_action(number, action, old) < 0)
		return -1;
	if (old != NULL && old->handler == on_fault) {
		old->handler = old_handler;
		old->flags = (old->flags & ~FLAGS_WE_CHANGE) | (old_flags & FLAGS_WE_CHANGE);
	}
	return 0;
}

static void
take_over(int number)
{
	struct rdma_kernel_action action;
	struct sigaction same;

	/* An action that was never set lacks the restorer that a handler needs. */
	if (set_action(number, NULL, &action) == 0 && action.restorer == NULL &&
	    sigaction(number, NULL, &same) == 0)
		sigaction(number, &same, NULL);
	if (set_action(number, NULL, &action) == 0)
		rdma_guard_sigaction(number, &action, NULL);
}

void
rdma_guard_install(void)
{
	long self = process_id();

	if (__atomic_exchange_n(&owner, self, __ATOMIC_RELAXED) == self)
		return;
	take_over(SIGSEGV);
	take_over(SIGBUS);
}

RDMA_IN_HOOK void
rdma_guard_forget_mask(void)
{
	this_thread.takes_faults = false;
}

/* A fault whose signal is blocked is fatal, whatever the handler. */
static __rte_noinline void
unblock_faults(void)
{
	const uint64_t faults = UINT64_C(1) << (SIGSEGV - 1) | UINT64_C(1) << (SIGBUS - 1);

	rdma_hook_bypass(SYS_rt_sigprocmask, SIG_UNBLOCK, (long)&faults, 0, sizeof(faults), 0, 0);
	this_thread.takes_faults = true;
}

bool
rte_rdma_guard(const void *addr, size_t length, void (*access)(void *arg), void *arg)
{
	struct guard guard, *const outer = this_thread.guard;

	if (unlikely(!this_thread.takes_faults))
		unblock_faults();
	guard.start = (uintptr_t)addr;
	guard.length = length;
	if (_setjmp(guard.escape) != 0) {
		this_thread.guard = outer;
		return false;
	}
	this_thread.guard = &guard;
	access(arg);
	this_thread.guard = outer;
	return true;
}
