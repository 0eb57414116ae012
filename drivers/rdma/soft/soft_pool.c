/* SPDX-License-Identifier: BSD-3-Clause */

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include <rte_errno.h>

#include "soft_pool.h"

/* Beyond what the link keeps: a window or two in flight, and packets held past gaps. */
#define MBUFS_PER_ENGINE 1536u
#define LCORE_CACHE 128u

struct retired_pool {
	LIST_ENTRY(retired_pool) link;
	struct rte_mempool *pool;
};

static LIST_HEAD(, retired_pool) retired_pools;
static pthread_mutex_t retired_lock = PTHREAD_MUTEX_INITIALIZER;

static void
free_complete_pools(void)
{
	pthread_mutex_lock(&retired_lock);
	for (struct retired_pool *retired = LIST_FIRST(&retired_pools), *next; retired != NULL;
	     retired = next) {
		next = LIST_NEXT(retired, link);
		if (rte_mempool_full(retired->pool)) {
			rte_mempool_free(retired->pool);
			LIST_REMOVE(retired, link);
			free(retired);
		}
	}
	pthread_mutex_unlock(&retired_lock);
}

int
soft_pool_create(struct soft_dev *dev)
{
	static uint32_t serial;
	uint32_t count = dev->args->mbufs != 0 ?
				 dev->args->mbufs :
				 dev->link.mbufs + MBUFS_PER_ENGINE * dev->nb_engines;
	uint32_t room = RTE_CACHE_LINE_ROUNDUP(
		RTE_MAX(dev->max_frame_len, (uint32_t)dev->link.rx_buffer_len));
	char name[RTE_MEMPOOL_NAMESIZE];

	free_complete_pools();
	snprintf(name, sizeof(name), "rdma_soft_%u",
		 __atomic_fetch_add(&serial, 1, __ATOMIC_RELAXED));
	dev->pool = rte_pktmbuf_pool_create(name, count, RTE_MIN(count / 16, LCORE_CACHE), 0,
					    RTE_PKTMBUF_HEADROOM + room, dev->link.numa_node);
	if (dev->pool != NULL)
		return 0;
	return RTE_RDMA_REFUSE(
		rte_errno,
		"%s: cannot make %u mbufs of %u bytes: %s; give the EAL more memory or lower mbufs=",
		dev->base.info.name, count, room, rte_strerror(rte_errno));
}

void
soft_pool_retire(struct rte_mempool *pool)
{
	struct retired_pool *retired = pool != NULL ? malloc(sizeof(*retired)) : NULL;

	if (retired == NULL)
		return;
	retired->pool = pool;
	pthread_mutex_lock(&retired_lock);
	LIST_INSERT_HEAD(&retired_pools, retired, link);
	pthread_mutex_unlock(&retired_lock);
	free_complete_pools();
}
