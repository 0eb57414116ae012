/* SPDX-License-Identifier: BSD-3-Clause */

#include <errno.h>
#include <stdlib.h>

#include "soft_table.h"

#define FIRST_SIZE 16

int
soft_table_init(struct soft_table *table, unsigned int shift)
{
	*table = (struct soft_table){.mask = FIRST_SIZE - 1, .shift = shift};
	table->slots = calloc(FIRST_SIZE, sizeof(struct soft_entry *));
	return table->slots == NULL ? -ENOMEM : 0;
}

void
soft_table_free(struct soft_table *table)
{
	free(table->slots);
	table->slots = NULL;
}

static struct soft_entry **
slot_of(const struct soft_table *table, const struct soft_entry *entry)
{
	return &table->slots[entry->id >> table->shift & table->mask];
}

static void
link_entry(struct soft_table *table, struct soft_entry *entry)
{
	entry->next = *slot_of(table, entry);
	*slot_of(table, entry) = entry;
}

static void
grow(struct soft_table *table)
{
	struct soft_table old = *table;
	struct soft_entry **slots = calloc(2 * ((size_t)old.mask + 1), sizeof(struct soft_entry *));

	if (slots == NULL)
		return;
	table->slots = slots;
	table->mask = 2 * old.mask + 1;
	for (uint32_t i = 0; i <= old.mask; i++) {
		for (struct soft_entry *entry = old.slots[i], *next; entry != NULL; entry = next) {
			next = entry->next;
			link_entry(table, entry);
		}
	}
	free(old.slots);
}

void
soft_table_add(struct soft_table *table, struct soft_entry *entry)
{
	/* A sparse table, because each step along a chain is a cache miss on the data path. */
	if (++table->count > table->mask / 4)
		grow(table);
	link_entry(table, entry);
}

void
soft_table_remove(struct soft_table *table, struct soft_entry *entry)
{
	struct soft_entry **link = slot_of(table, entry);

	while (*link != entry)
		link = &(*link)->next;
	*link = entry->next;
	table->count--;
}
