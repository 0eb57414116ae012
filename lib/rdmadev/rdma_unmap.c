/* SPDX-License-Identifier: BSD-3-Clause */

/* Who takes pages away, and which: each is announced to the watches before it happens. */

#include "rdma_unmap.h"

#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>
#include <rte_memory.h>
#if __has_include(<valgrind/valgrind.h>)
#include <valgrind/valgrind.h>
#else
#define RUNNING_ON_VALGRIND 0
#endif

#include "rdma_guard.h"
#include "rdma_mapping.h"
#include "rdma_watch.h"
#include "rte_rdmadev_driver.h"

/* Of Linux 5.18 and 6.13, which older headers lack. */
#define ADVICE_DONTNEED_LOCKED 24
#define ADVICE_GUARD_INSTALL 102

#define UCX_EVENT_UNMAPPED (1 << 17)
#define UCX_EVENT_NO_INSTALL (1 << 24)

/* The sanitizers' allocators give a block of this size a mapping of its own. */
#define SANITIZER_MAPPED_BLOCK (128u << 10)

static uintptr_t page_mask;
/* A range of the EAL's that only its clean-up unmaps, which devices may outlive. */
static struct {
	uintptr_t start;
	size_t length;
} eal_heap;
static int (*sanitizer_owns)(const volatile void *block);
static size_t (*sanitizer_block_size)(const volatile void *block);

/* The kernel refuses an address inside a page, and then nothing changes. */
static RDMA_IN_HOOK void
announce(uintptr_t start, size_t length, enum rdma_page_change change)
{
	if ((start & page_mask) == 0)
		rdma_watch_announce(start, length, change);
}

static RDMA_IN_HOOK void
announce_tail(uintptr_t new_end, uintptr_t old_end)
{
	uintptr_t start = (new_end + page_mask) & ~page_mask;

	if (start < old_end)
		announce(start, old_end - start, RDMA_PAGES_GO);
}

static RDMA_IN_HOOK uintptr_t
current_break(void)
{
	return rdma_hook_bypass(SYS_brk, 0, 0, 0, 0, 0, 0);
}

/* A region that lies where a new mapping does has lost its pages without our seeing it. */
static RDMA_IN_HOOK long
newly_mapped(long addr, size_t length)
{
	if (addr != -1)
		announce(addr, length, RDMA_PAGES_GO);
	return addr;
}

static RDMA_IN_HOOK long
remap(long old, size_t old_length, size_t length, int flags, long target)
{
	bool must_move = flags & ~MREMAP_MAYMOVE;

	if (!must_move && length != 0 && (old & page_mask) == 0) {
		/* What stays in place keeps its pages, so find out first whether it can. */
		announce_tail(old + length, old + old_length);
		if (rdma_hook_pass(SYS_mremap, old, old_length, length, 0, 0, 0) != -1) {
			announce_tail(old + old_length, old + length);
			return old;
		}
	}
	if ((flags & MREMAP_MAYMOVE) && length != 0) {
		announce(old, old_length, RDMA_PAGES_GO);
		if (flags & MREMAP_FIXED)
			announce(target, length, RDMA_PAGES_GO);
	}
	return newly_mapped(rdma_hook_pass(SYS_mremap, old, old_length, length, flags, target, 0),
			    length);
}

static RDMA_IN_HOOK void
announce_advice(uintptr_t start, size_t length, int advice)
{
	if (advice == MADV_DONTNEED || advice == ADVICE_DONTNEED_LOCKED)
		announce(start, length, RDMA_PRIVATE_PAGES_GO);
	else if (advice == MADV_REMOVE || advice == ADVICE_GUARD_INSTALL)
		announce(start, length, RDMA_PAGES_GO);
}

static RDMA_IN_HOOK size_t
segment_size(int id)
{
	struct shmid_ds segment;

	return rdma_hook_bypass(SYS_shmctl, id, IPC_STAT, (long)&segment, 0, 0, 0) == 0 ?
		       segment.shm_segsz :
		       0;
}

static RDMA_IN_HOOK long
filter(long number, long a, long b, long c, long d, long e, long f)
{
	switch (number) {
	case SYS_munmap:
		if (b != 0 && (uintptr_t)a == eal_heap.start && (size_t)b == eal_heap.length)
			rdma_watch_forget_all();
		announce(a, b, RDMA_PAGES_GO);
		break;
	case SYS_mmap:
		if ((d & MAP_FIXED) && !(d & MAP_FIXED_NOREPLACE))
			announce(a, b, RDMA_PAGES_GO);
		return newly_mapped(rdma_hook_pass(number, a, b, c, d, e, f), b);
	case SYS_mremap:
		return remap(a, b, c, d, e);
	case SYS_madvise:
		announce_advice(a, b, c);
		break;
	case SYS_brk:
		/* One below the heap, such as 0, only asks where the break is. */
		if ((uintptr_t)a > page_mask)
			announce_tail(a, current_break());
		break;
	case SYS_mprotect:
	case SYS_pkey_mprotect:
		if (number == SYS_pkey_mprotect || (~c & (PROT_READ | PROT_WRITE)))
			announce(a, b, RDMA_PAGES_LOSE_RIGHTS);
		break;
	case SYS_shmat:
		if ((c & SHM_REMAP) && b != 0)
			announce(c & SHM_RND ? b & ~page_mask : (uintptr_t)b, segment_size(a),
				 RDMA_PAGES_GO);
		break;
	case SYS_shmdt:
		/* Finding the length allocates, and a forked child may lack a lock for that. */
		if (rdma_watch_is_in_use())
			announce(a, rdma_mapping_segment_length(a), RDMA_PAGES_GO);
		break;
	case SYS_rt_sigprocmask:
		if (b != 0)
			rdma_guard_forget_mask();
		break;
	case SYS_rt_sigaction:
		if (((int)a == SIGSEGV || (int)a == SIGBUS) && d == sizeof(uint64_t))
			return rdma_guard_sigaction(a, (const void *)b, (void *)c);
		break;
	}
	return rdma_hook_pass(number, a, b, c, d, e, f);
}

struct ucx_event {
	uintptr_t start;
	size_t length;
};

static RDMA_IN_HOOK void
on_ucx_unmap(int type __rte_unused, const struct ucx_event *event, void *arg __rte_unused)
{
	if (event->start + event->length == current_break())
		announce_tail(event->start, event->start + event->length);
}

/* The brk() of UCX is the one hook that does not end in syscall(). */
static void
follow_ucx(void)
{
	static int (*subscribe)(int events, int priority, void *handler, void *arg);

	if (subscribe != NULL || !rdma_hook_lost_brk())
		return;
	subscribe = rdma_program_symbol("libucm.so.0", "ucm_set_event_handler");
	if (subscribe != NULL)
		subscribe(UCX_EVENT_UNMAPPED | UCX_EVENT_NO_INSTALL, -1, on_ucx_unmap, NULL);
}

static RDMA_IN_HOOK void
on_sanitizer_malloc(const volatile void *block __rte_unused, size_t size __rte_unused)
{
}

static RDMA_IN_HOOK void
on_sanitizer_free(const volatile void *block)
{
	size_t size = sanitizer_owns(block) ? sanitizer_block_size(block) : 0;

	if (size >= SANITIZER_MAPPED_BLOCK)
		rdma_watch_announce((uintptr_t)block, size, RDMA_PAGES_GO);
}

/* Their allocators call the kernel by themselves. */
static void
follow_sanitizer(void)
{
	int (*subscribe)(void *on_malloc, void *on_free) =
		rdma_program_symbol(NULL, "__sanitizer_install_malloc_and_free_hooks");

	sanitizer_block_size = rdma_program_symbol(NULL, "__sanitizer_get_allocated_size");
	sanitizer_owns = rdma_program_symbol(NULL, "__sanitizer_get_ownership");
	if (subscribe != NULL && sanitizer_block_size != NULL && sanitizer_owns != NULL)
		subscribe(on_sanitizer_malloc, on_sanitizer_free);
}

static int
note_eal_heap(const struct rte_memseg_list *list, void *arg __rte_unused)
{
	if (list->external)
		return 0;
	eal_heap.start = (uintptr_t)list->base_va;
	eal_heap.length = list->len;
	return 1;
}

/* Its checkers bring one, which gives less than glibc's least block; callgrind does not. */
static bool
has_valgrinds_allocator(void)
{
	void *block;
	size_t size;

	if (!RUNNING_ON_VALGRIND)
		return false;
	block = malloc(1);
	size = malloc_usable_size(block);
	free(block);
	return size < 3 * sizeof(size_t);
}

bool
rdma_unmap_follow_program(void)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static bool warned;
	int ret;

	pthread_mutex_lock(&lock);
	if (page_mask == 0) {
		page_mask = getpagesize() - 1;
		rte_memseg_list_walk(note_eal_heap, NULL);
		follow_sanitizer();
	}
	ret = rdma_hook_install(filter);
	rdma_guard_install();
	if (ret == 0) {
		follow_ucx();
	} else if (!warned) {
		RTE_RDMA_LOG(
			WARNING,
			"cannot hook the C library (%s): deregister memory before unmapping it",
			strerror(-ret));
		warned = true;
	}
	pthread_mutex_unlock(&lock);
	/* Valgrind's allocator unmaps where no hook is. */
	return ret == 0 && !has_valgrinds_allocator();
}

static void
on_eal_event(enum rte_mem_event event, const void *addr, size_t length, void *arg __rte_unused)
{
	if (event == RTE_MEM_EVENT_FREE)
		rdma_watch_announce((uintptr_t)addr, length, RDMA_PAGES_GO);
}

static void
subscribe_to_eal(void)
{
	/* It refuses in the legacy mode, in which it gives nothing back. */
	rte_mem_event_callback_register("rdmadev_watch", on_eal_event, NULL);
}

void
rdma_unmap_follow_eal(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, subscribe_to_eal);
}
