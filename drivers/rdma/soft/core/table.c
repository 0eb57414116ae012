/* SPDX-License-Identifier: BSD-3-Clause */

/* Open addressing, since chains could not be moved to a larger table under a reader. */

#include <errno.h>
#include <sched.h>
#include <stdlib.h>

#include <rte_pause.h>

#include "core/table.h"

#define FIRST_SIZE 16u
/* At most one slot in so many is used: each further step is a cache miss on the data path. */
#define SPARSENESS 4
#define SPINS_BEFORE_YIELD 256

static struct soft_entry removed = {UINT64_MAX};

static struct soft_slots *
new_slots(enum soft_table_name name, uint32_t size)
{
	struct soft_slots *slots = calloc(1, sizeof(*slots) + size * sizeof(struct soft_entry *));

	if (slots != NULL) {
		slots->mask = size - 1;
		slots->hashed = name == SOFT_KEYS ? ~(uint32_t)SOFT_KEY_TAG : UINT32_MAX;
	}
	return slots;
}

int
soft_tables_init(struct soft_tables *tables, uint16_t nb_readers)
{
	tables->readers = aligned_alloc(
		RTE_CACHE_LINE_SIZE, RTE_CACHE_LINE_ROUNDUP(rte_rcu_qsbr_get_memsize(nb_readers)));
	if (tables->readers == NULL)
		return -ENOMEM;
	rte_rcu_qsbr_init(tables->readers, nb_readers);
	for (uint16_t i = 0; i < nb_readers; i++)
		rte_rcu_qsbr_thread_register(tables->readers, i);
	for (enum soft_table_name name = 0; name < SOFT_NB_TABLES; name++) {
		tables->slots[name] = new_slots(name, FIRST_SIZE);
		if (tables->slots[name] == NULL)
			return -ENOMEM;
	}
	return 0;
}

void
soft_tables_fini(struct soft_tables *tables)
{
	for (enum soft_table_name name = 0; name < SOFT_NB_TABLES; name++)
		free(tables->slots[name]);
	free(tables->readers);
}

uint64_t
soft_tables_begin_wait(const struct soft_tables *tables)
{
	const uint64_t token = rte_rcu_qsbr_start(tables->readers);

	/* A reader that is about to go online must either be seen, or see the change. */
	rte_smp_mb();
	return token;
}

bool
soft_tables_wait_is_over(const struct soft_tables *tables, uint64_t token)
{
	return rte_rcu_qsbr_check(tables->readers, token, false);
}

void
soft_tables_synchronize(const struct soft_tables *tables)
{
	const uint64_t token = soft_tables_begin_wait(tables);

	for (unsigned int spins = 0; !soft_tables_wait_is_over(tables, token); spins++) {
		/* The engine's thread may share our core. */
		if (spins < SPINS_BEFORE_YIELD)
			rte_pause();
		else
			sched_yield();
	}
}

/* The first slot, on the walk for a number, that holds `this` or `that`. */
static uint32_t
slot_holding(struct soft_slots *slots, uint32_t id, const struct soft_entry *this,
	     const struct soft_entry *that)
{
	uint32_t slot = soft_probe_at(slots, id).next & slots->mask;

	while (slots->at[slot] != this && slots->at[slot] != that)
		slot = (slot + 1) & slots->mask;
	return slot;
}

static int
rebuild(struct soft_tables *tables, enum soft_table_name name)
{
	/* With room for half as many again, so that adding and removing in turn rebuilds rarely. */
	const uint32_t size = rte_align32pow2((tables->entries[name] + 1) * SPARSENESS * 3 / 2);
	struct soft_slots *old = tables->slots[name];
	struct soft_slots *slots = new_slots(name, RTE_MAX(size, FIRST_SIZE));
	struct soft_entry *entry;

	if (slots == NULL)
		return -ENOMEM;
	for (uint32_t i = 0; (entry = soft_table_next(tables, name, &i)) != NULL;)
		slots->at[slot_holding(slots, entry->id, NULL, NULL)] = entry;
	tables->used_slots[name] = tables->entries[name];
	__atomic_store_n(&tables->slots[name], slots, __ATOMIC_RELEASE);
	soft_tables_synchronize(tables);
	free(old);
	return 0;
}

int
soft_table_add(struct soft_tables *tables, enum soft_table_name name, struct soft_entry *entry)
{
	struct soft_slots *slots;
	uint32_t slot;

	if (tables->used_slots[name] > tables->slots[name]->mask / SPARSENESS &&
	    rebuild(tables, name) != 0)
		return -ENOMEM;
	slots = tables->slots[name];
	slot = slot_holding(slots, entry->id, NULL, &removed);
	tables->used_slots[name] += slots->at[slot] == NULL;
	tables->entries[name]++;
	__atomic_store_n(&slots->at[slot], entry, __ATOMIC_RELEASE);
	return 0;
}

void
soft_table_remove(struct soft_tables *tables, enum soft_table_name name, struct soft_entry *entry)
{
	struct soft_slots *slots = tables->slots[name];
	const uint32_t slot = slot_holding(slots, entry->id, entry, entry);
	const bool ends_a_walk = slots->at[(slot + 1) & slots->mask] == NULL;

	__atomic_store_n(&slots->at[slot], ends_a_walk ? NULL : &removed, __ATOMIC_RELEASE);
	tables->used_slots[name] -= ends_a_walk;
	tables->entries[name]--;
}

struct soft_entry *
soft_table_next(const struct soft_tables *tables, enum soft_table_name name, uint32_t *slot)
{
	const struct soft_slots *slots = tables->slots[name];

	while (*slot <= slots->mask) {
		struct soft_entry *entry = slots->at[(*slot)++];

		if (entry != NULL && entry != &removed)
			return entry;
	}
	return NULL;
}
