/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WQE_BELL_H
#define WQE_BELL_H

/**
 * @file
 * The software HCA's doorbell. One register in plain memory would lose writes, so each queue has
 * a bell, which joins its reader's board when rung. Any number of threads may ring.
 */

#include <stdbool.h>
#include <stddef.h>

struct wqe_bell;

struct wqe_bell_board {
	struct wqe_bell *rung;
	bool asleep; /**< The reader waits for `wake_fd`. */
	int wake_fd; /**< An eventfd. */
};

struct wqe_bell {
	struct wqe_bell_board *board;
	struct wqe_bell *next;
	bool rung;
};

void wqe_bell_board_wake(struct wqe_bell_board *board);

/** Wake the reader if it sleeps. The work must have been published with a full barrier. */
static inline void
wqe_bell_board_nudge(struct wqe_bell_board *board)
{
	if (__atomic_load_n(&board->asleep, __ATOMIC_SEQ_CST) &&
	    __atomic_exchange_n(&board->asleep, false, __ATOMIC_SEQ_CST))
		wqe_bell_board_wake(board);
}

static inline void
wqe_bell_ring(struct wqe_bell *bell)
{
	struct wqe_bell_board *board = bell->board;

	/* An exchange, not a load: the reader that rearms the bell must then see our WQEs. */
	if (__atomic_exchange_n(&bell->rung, true, __ATOMIC_ACQ_REL))
		return;
	bell->next = __atomic_load_n(&board->rung, __ATOMIC_RELAXED);
	while (!__atomic_compare_exchange_n(&board->rung, &bell->next, bell, true, __ATOMIC_SEQ_CST,
					    __ATOMIC_RELAXED))
		;
	wqe_bell_board_nudge(board);
}

/** Take the list of rung bells, the latest first. */
static inline struct wqe_bell *
wqe_bell_board_take(struct wqe_bell_board *board)
{
	if (__atomic_load_n(&board->rung, __ATOMIC_RELAXED) == NULL)
		return NULL;
	return __atomic_exchange_n(&board->rung, NULL, __ATOMIC_ACQUIRE);
}

/** Let a taken bell ring again, before its queue is read. @return The next of the list. */
static inline struct wqe_bell *
wqe_bell_rearm(struct wqe_bell *bell)
{
	struct wqe_bell *next = bell->next;

	(void)__atomic_exchange_n(&bell->rung, false, __ATOMIC_ACQ_REL);
	return next;
}

#endif /* WQE_BELL_H */
