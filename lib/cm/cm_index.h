/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef CM_INDEX_H
#define CM_INDEX_H

/* How the manager finds an endpoint in constant time: by a key, or by when it is due. */

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

/*
 * A hash table whose nodes lie in what they index. Unlike rte_hash it grows, so that an idle
 * manager costs nothing, and an insertion cannot fail.
 */
struct cm_node {
	LIST_ENTRY(cm_node) link;
	uint64_t key;
};

LIST_HEAD(cm_bucket, cm_node);

struct cm_table {
	struct cm_bucket *buckets;
	uint64_t multiplier; /* Secret, so that a peer cannot aim its keys at one bucket. */
	uint32_t count;
	uint8_t log2_size;
};

int cm_table_init(struct cm_table *table, uint64_t secret);
void cm_table_free(struct cm_table *table);
void cm_table_insert(struct cm_table *table, struct cm_node *node, uint64_t key);
/* Does nothing if the node is in no table; a zeroed one is in none. */
void cm_table_remove(struct cm_table *table, struct cm_node *node);
struct cm_node *cm_table_find(const struct cm_table *table, uint64_t key);

/*
 * Every time in the protocol is 4.096 us times a power of two. Timers of one length expire in the
 * order of their start, so a queue for each length keeps them sorted for nothing.
 */
#define CM_NB_EXPONENTS 32

struct cm_timer {
	TAILQ_ENTRY(cm_timer) link;
	uint64_t due_ns;
	uint8_t exponent;
	bool running;
};

struct cm_timers {
	TAILQ_HEAD(, cm_timer) queues[CM_NB_EXPONENTS];
	uint32_t used; /* A bit for each queue that is not empty. */
};

static inline uint64_t
cm_exponent_ns(unsigned int exponent)
{
	return UINT64_C(4096) << exponent;
}

void cm_timers_init(struct cm_timers *timers);
/* A timer that runs is started anew. */
void cm_timer_start(struct cm_timers *timers, struct cm_timer *timer, uint64_t now_ns,
		    unsigned int exponent);
void cm_timer_stop(struct cm_timers *timers, struct cm_timer *timer);
/* The timer that is due first, or NULL. */
struct cm_timer *cm_timers_first(const struct cm_timers *timers);

#endif /* CM_INDEX_H */
