/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef RTE_RDMA_WATCH_DRIVER_H
#define RTE_RDMA_WATCH_DRIVER_H

/**
 * @file
 * For drivers that reach registered memory with the processor; not part of the stable API.
 *
 * They cannot pin pages, so they watch them. While a watch's state is 0 its memory may be accessed
 * freely. Before that ends, the driver is called and must let the accesses under way finish.
 */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/** For a guarded function with atomic operations, which TSan would make while it holds a lock. */
#if __has_attribute(disable_sanitizer_instrumentation)
#define RTE_RDMA_UNSANITIZED \
	__attribute__((disable_sanitizer_instrumentation, no_sanitize("address", "thread")))
#else
#define RTE_RDMA_UNSANITIZED __attribute__((no_sanitize("address", "thread")))
#endif

struct rte_rdma_watch;

/** The bits of a watch's state. Once set, they stay. */
enum {
	/** Some pages are gone for good: ask rte_rdma_watch_covers() before an access. */
	RTE_RDMA_WATCH_HOLES = 1 << 0,
	/** An access may fault: make it through rte_rdma_guard(). */
	RTE_RDMA_WATCH_MAY_FAULT = 1 << 1,
};

/**
 * The state has changed, and the memory will when this returns. It runs in whichever thread
 * changes the memory, perhaps inside malloc() or a signal handler, so it must not allocate, log or
 * wait without a limit.
 */
typedef void (*rte_rdma_watch_cb_t)(void *arg);

/**
 * Start to watch a range. Not while holding what `changed` waits for.
 *
 * With `on_demand` the range stands for whatever is mapped there: it may fault, and has no holes.
 *
 * @return NULL if there is no memory for the watch.
 */
struct rte_rdma_watch *rte_rdma_watch_create(const void *addr, size_t length, bool on_demand,
					     rte_rdma_watch_cb_t changed, void *arg);

/** Free a watch once its callback has returned. Not while holding what that waits for. */
void rte_rdma_watch_free(struct rte_rdma_watch *watch);

/** @return RTE_RDMA_WATCH_* bits. */
uint32_t rte_rdma_watch_state(const struct rte_rdma_watch *watch);

/** @return Whether a part of the watched range has no hole. */
bool rte_rdma_watch_covers(const struct rte_rdma_watch *watch, const void *addr, size_t length);

/**
 * Call a function, and abandon it if it faults within a range. Faults elsewhere are the program's.
 * One call may serve a whole batch: NULL and SIZE_MAX stand for every address.
 *
 * @return Whether the function ran to its end.
 */
bool rte_rdma_guard(const void *addr, size_t length, void (*access)(void *arg), void *arg);

#ifdef __cplusplus
}
#endif

#endif /* RTE_RDMA_WATCH_DRIVER_H */
