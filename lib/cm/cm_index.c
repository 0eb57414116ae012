/* SPDX-License-Identifier: BSD-3-Clause */

#include "cm_index.h"

#include <errno.h>
#include <stdlib.h>

#define FIRST_LOG2_SIZE 4

static struct cm_bucket *
bucket_of(const struct cm_table *table, uint64_t key)
{
	return &table->buckets[key * table->multiplier >> (64 - table->log2_size)];
}

int
cm_table_init(struct cm_table *table, uint64_t secret)
{
	*table = (struct cm_table){
		.buckets = calloc(1u << FIRST_LOG2_SIZE, sizeof(*table->buckets)),
		.multiplier = secret | 1,
		.log2_size = FIRST_LOG2_SIZE,
	};
	return table->buckets != NULL ? 0 : -ENOMEM;
}

void
cm_table_free(struct cm_table *table)
{
	free(table->buckets);
}

/* Without memory the chains just get longer. */
static void
grow(struct cm_table *table)
{
	size_t old_size = (size_t)1 << table->log2_size;
	struct cm_bucket *old = table->buckets;
	struct cm_bucket *buckets = calloc(2 * old_size, sizeof(*buckets));

	if (buckets == NULL)
		return;
	table->buckets = buckets;
	table->log2_size++;
	for (size_t i = 0; i < old_size; i++) {
		struct cm_node *node;

		while ((node = LIST_FIRST(&old[i])) != NULL) {
			LIST_REMOVE(node, link);
			LIST_INSERT_HEAD(bucket_of(table, node->key), node, link);
		}
	}
	free(old);
}

void
cm_table_insert(struct cm_table *table, struct cm_node *node, uint64_t key)
{
	if (table->count++ >> table->log2_size != 0)
		grow(table);
	node->key = key;
	LIST_INSERT_HEAD(bucket_of(table, key), node, link);
}

void
cm_table_remove(struct cm_table *table, struct cm_node *node)
{
	if (node->link.le_prev == NULL)
		return;
	LIST_REMOVE(node, link);
	node->link.le_prev = NULL;
	table->count--;
}

struct cm_node *
cm_table_find(const struct cm_table *table, uint64_t key)
{
	struct cm_node *node;

	LIST_FOREACH(node, bucket_of(table, key), link)
		if (node->key == key)
			break;
	return node;
}

void
cm_timers_init(struct cm_timers *timers)
{
	timers->used = 0;
	for (unsigned int i = 0; i < CM_NB_EXPONENTS; i++)
		TAILQ_INIT(&timers->queues[i]);
}

void
cm_timer_stop(struct cm_timers *timers, struct cm_timer *timer)
{
	if (!timer->running)
		return;
	timer->running = false;
	TAILQ_REMOVE(&timers->queues[timer->exponent], timer, link);
	if (TAILQ_EMPTY(&timers->queues[timer->exponent]))
		timers->used &= ~(1u << timer->exponent);
}

void
cm_timer_start(struct cm_timers *timers, struct cm_timer *timer, uint64_t now_ns,
	       unsigned int exponent)
{
	cm_timer_stop(timers, timer);
	timer->running = true;
	timer->exponent = (uint8_t)exponent;
	timer->due_ns = now_ns + cm_exponent_ns(exponent);
	TAILQ_INSERT_TAIL(&timers->queues[exponent], timer, link);
	timers->used |= 1u << exponent;
}

struct cm_timer *
cm_timers_first(const struct cm_timers *timers)
{
	struct cm_timer *first = NULL;

	for (uint32_t rest = timers->used; rest != 0; rest &= rest - 1) {
		struct cm_timer *head = TAILQ_FIRST(&timers->queues[__builtin_ctz(rest)]);

		if (first == NULL || head->due_ns < first->due_ns)
			first = head;
	}
	return first;
}
