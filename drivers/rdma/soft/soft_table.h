/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_TABLE_H
#define SOFT_TABLE_H

/**
 * @file
 * Objects by number. The low bits of a number pick a slot and all of them are compared, so a
 * number may be random or of the caller's choice. A table changes only while every engine is
 * claimed; lookups take no lock.
 */

#include <stddef.h>
#include <stdint.h>

#include <rte_branch_prediction.h>

struct soft_entry {
	struct soft_entry *next;
	uint32_t id;
};

struct soft_table {
	struct soft_entry **slots;
	uint32_t mask;
	uint32_t count;
	unsigned int shift; /**< Low bits of a number that do not pick its slot. */
};

int soft_table_init(struct soft_table *table, unsigned int shift);
void soft_table_free(struct soft_table *table);
/** It cannot fail: a table that cannot grow gets longer chains. */
void soft_table_add(struct soft_table *table, struct soft_entry *entry);
void soft_table_remove(struct soft_table *table, struct soft_entry *entry);

/** The chain in which a number would be. */
static inline struct soft_entry *
soft_table_chain(const struct soft_table *table, uint32_t id)
{
	return table->slots[id >> table->shift & table->mask];
}

static inline struct soft_entry *
soft_table_find(const struct soft_table *table, uint32_t id)
{
	struct soft_entry *entry = soft_table_chain(table, id);

	while (likely(entry != NULL) && unlikely(entry->id != id))
		entry = entry->next;
	return entry;
}

#define SOFT_TABLE_FOREACH(entry, table)                          \
	for (uint32_t slot_ = 0; slot_ <= (table)->mask; slot_++) \
		for ((entry) = (table)->slots[slot_]; (entry) != NULL; (entry) = (entry)->next)

/** The object of `type` whose member `entry` has this number, or NULL. */
#define SOFT_TABLE_GET(table, number, type)                                                       \
	__extension__({                                                                           \
		struct soft_entry *found_ = soft_table_find(table, number);                       \
		found_ == NULL ? NULL : (type *)(void *)((char *)found_ - offsetof(type, entry)); \
	})

#endif /* SOFT_TABLE_H */
