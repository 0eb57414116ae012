/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_CORE_TABLE_H
#define SOFT_CORE_TABLE_H

/**
 * @file
 * Objects by number. Engines look them up with no lock while a control call adds or removes one;
 * an object that was removed may be in use until soft_tables_synchronize() returns.
 */

#include <stddef.h>
#include <stdint.h>

#include <rte_branch_prediction.h>
#include <rte_rcu_qsbr.h>

struct soft_entry {
	uint64_t id; /**< Of 32 bits; what stands in for a removed entry has more. */
};

struct soft_slots {
	uint32_t mask;
	uint32_t hashed; /**< The bits of a number that pick its slot. */
	struct soft_entry *at[];
};

enum soft_table_name {
	SOFT_QPS,
	SOFT_KEYS,
	SOFT_AHS,
	SOFT_CQS,
	SOFT_SRQS,
	SOFT_GROUPS,
	SOFT_NB_TABLES
};

/** The low byte of a key is a tag, which a window's binds vary. */
#define SOFT_KEY_TAG UINT8_MAX

struct soft_tables {
	struct soft_slots *slots[SOFT_NB_TABLES];
	struct rte_rcu_qsbr *readers; /**< One for each engine, online during its pass. */

	/* Under the control lock, and apart from what the engines read. */
	uint32_t entries[SOFT_NB_TABLES] __rte_cache_aligned;
	uint32_t used_slots[SOFT_NB_TABLES];
};

int soft_tables_init(struct soft_tables *tables, uint16_t nb_readers);
void soft_tables_fini(struct soft_tables *tables);
/** Wait until the passes that are under way have ended. */
void soft_tables_synchronize(const struct soft_tables *tables);
/** The same in steps, for a caller that may not block. @return A token. */
uint64_t soft_tables_begin_wait(const struct soft_tables *tables);
bool soft_tables_wait_is_over(const struct soft_tables *tables, uint64_t token);
/** Publish an object that is complete. @return 0 or -ENOMEM. */
int soft_table_add(struct soft_tables *tables, enum soft_table_name name, struct soft_entry *entry);
void soft_table_remove(struct soft_tables *tables, enum soft_table_name name,
		       struct soft_entry *entry);

/** A walk over the entries that may have some number, which ends with NULL. */
struct soft_probe {
	struct soft_slots *slots;
	uint32_t next;
};

static inline struct soft_probe
soft_probe_at(struct soft_slots *slots, uint32_t id)
{
	/* Numbers that a caller chooses come in ranges, which must not make one long walk. */
	return (struct soft_probe){slots,
				   (id & slots->hashed) * UINT64_C(0x9e3779b97f4a7c15) >> 32};
}

static inline struct soft_probe
soft_table_probe(const struct soft_tables *tables, enum soft_table_name name, uint32_t id)
{
	return soft_probe_at(__atomic_load_n(&tables->slots[name], __ATOMIC_ACQUIRE), id);
}

static inline struct soft_entry *
soft_probe_next(struct soft_probe *probe)
{
	return __atomic_load_n(&probe->slots->at[probe->next++ & probe->slots->mask],
			       __ATOMIC_ACQUIRE);
}

static inline struct soft_entry *
soft_table_find(const struct soft_tables *tables, enum soft_table_name name, uint32_t id)
{
	struct soft_probe probe = soft_table_probe(tables, name, id);
	struct soft_entry *entry;

	do
		entry = soft_probe_next(&probe);
	while (likely(entry != NULL) && unlikely(entry->id != id));
	return entry;
}

/** The object of `type` whose member `entry` has this number, or NULL. */
#define SOFT_TABLE_GET(tables, name, number, type)                                                \
	__extension__({                                                                           \
		struct soft_entry *found_ = soft_table_find(tables, name, number);                \
		found_ == NULL ? NULL : (type *)(void *)((char *)found_ - offsetof(type, entry)); \
	})

/** Under the control lock: the first entry from `*slot` on, which starts as 0; then NULL. */
struct soft_entry *soft_table_next(const struct soft_tables *tables, enum soft_table_name name,
				   uint32_t *slot);

#endif /* SOFT_CORE_TABLE_H */
