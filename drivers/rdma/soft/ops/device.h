/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_OPS_DEVICE_H
#define SOFT_OPS_DEVICE_H

/**
 * @file
 * The software HCA's device, as control calls see it. They hold the class's control lock.
 */

#include "engine/engine.h"

#define SOFT_MAX_OBJECTS (UINT32_C(1) << 20)
#define SOFT_MAX_RD_ATOMIC 128
#define SOFT_MAX_GROUPS 4096
#define SOFT_MAX_GROUP_QPS 4096
#define SOFT_COUNTER_SETS 16
/** A QP number modulo this, then modulo the engines, gives its engine. */
#define SOFT_RSS_SPREAD 64

struct soft_dev {
	struct rte_rdma_dev base;
	struct soft_link link;
	struct soft_args *args;
	uint16_t nb_engines;
	struct soft_steering steering;
	struct soft_tables tables;
	struct soft_net net __rte_cache_aligned;

	LIST_HEAD(, soft_qpn_range) qpn_ranges __rte_cache_aligned;
	uint64_t ah_versions;
	uint32_t ahs_destroyed; /**< Since the last sweep. */
	uint16_t next_engine;
	uint32_t nb_qps[RTE_RDMA_MAX_ENGINES];
	uint64_t counter_sets[SOFT_COUNTER_SETS][SOFT_NB_QP_COUNTERS];

	/* Far from what the engines only read. */
	struct soft_unfinished unfinished;
};

static inline struct soft_dev *
soft_dev_of(const struct rte_rdma_dev *rdma)
{
	return rdma->priv;
}

static inline struct soft_engine *
soft_engine_at(const struct soft_dev *dev, uint16_t index)
{
	return (struct soft_engine *)dev->base.engines[index];
}

/** Under the control lock: the first QP from `*slot` on, which starts as 0; then NULL. */
static inline struct soft_qp *
soft_dev_next_qp(const struct soft_dev *dev, uint32_t *slot)
{
	struct soft_entry *entry = soft_table_next(&dev->tables, SOFT_QPS, slot);

	return entry != NULL ? container_of(entry, struct soft_qp, entry) : NULL;
}

/** Claim or release every engine. */
void soft_dev_claim(struct soft_dev *dev);
void soft_dev_release(struct soft_dev *dev);
/** Zeroed memory: DPDK's, on the device's NUMA node, while that lasts. It logs the failure. */
void *soft_alloc_rings(const struct soft_dev *dev, size_t size, const char *what);
void soft_free_rings(void *rings);
/** An unpredictable number within `mask` that is not in the table, and is at least 2. */
uint32_t soft_new_id(const struct soft_dev *dev, enum soft_table_name table, uint32_t mask);
/** Take an object out of its table, and wait until no engine can be using it. */
void soft_unpublish(struct soft_dev *dev, enum soft_table_name table, struct soft_entry *entry);

#endif /* SOFT_OPS_DEVICE_H */
