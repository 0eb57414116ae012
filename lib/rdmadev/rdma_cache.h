/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef RDMA_CACHE_H
#define RDMA_CACHE_H

/* The ports' caches. The control lock's holder writes them; readers take no lock. */

#include "rte_rdmadev_driver.h"

#define RDMA_PKEY_FULL_MEMBER 0x8000u

struct rdma_cache;
struct rdma_gid_slot;

struct rdma_port_cache {
	struct rdma_gid_slot *gids;
	uint16_t *pkeys; /* Atomic entries. */
	uint32_t nb_gids;
	uint32_t nb_pkeys;
	/* Atomic. */
	uint32_t gids_end; /* No slot from here on was ever filled. */
	uint8_t state;
	uint8_t lmc;
	uint8_t max_mtu;
};

enum rdma_slot_state {
	RDMA_SLOT_FREE,
	RDMA_SLOT_FILLED,
	RDMA_SLOT_HELD, /* Deleted, and not yet released. */
};

int rdma_cache_create(struct rte_rdma_dev *dev);
/* GID entries that are held stay valid until they are put. */
void rdma_cache_destroy(struct rdma_cache *cache);
int rdma_cache_refresh(struct rte_rdma_dev *dev, uint8_t port);
struct rdma_port_cache *rdma_cached_port(const struct rte_rdma_dev *dev, uint8_t port);
enum rdma_slot_state rdma_gid_slot_state(const struct rdma_port_cache *cache, uint32_t index);
/* The entry at a valid index, held, or NULL. */
const struct rte_rdma_gid_attr *rdma_gid_take(const struct rdma_port_cache *cache, uint32_t index);

/* Among the entries that `filter` accepts, the best source for `dgid`, held; or NULL. */
const struct rte_rdma_gid_attr *rdma_best_source(const struct rte_rdma_dev *dev, uint8_t port,
						 const union rte_rdma_gid *dgid,
						 rte_rdma_gid_filter_t filter, void *arg);
const char *rdma_gid_type_name(enum rte_rdma_gid_type type);

#endif /* RDMA_CACHE_H */
