/* SPDX-License-Identifier: BSD-3-Clause */

#include "core/io.h"

static struct rte_mbuf **
cached(struct soft_io *io)
{
	return io->cache + SOFT_PREFETCH_AHEAD;
}

void
soft_io_init(struct soft_io *io, struct rte_mempool *pool, uint16_t queue, uint16_t nb_queues)
{
	const struct rte_mbuf fresh = {.data_off = RTE_PKTMBUF_HEADROOM,
				       .refcnt = 1,
				       .nb_segs = 1,
				       .port = RTE_MBUF_PORT_INVALID};

	io->pool = pool;
	io->queue = queue;
	io->data_at = sizeof(fresh) + rte_pktmbuf_priv_size(pool) + RTE_PKTMBUF_HEADROOM;
	io->rearm =
		*(const soft_vector *)RTE_PTR_ADD(&fresh, offsetof(struct rte_mbuf, rearm_data));
	/* Only sending empties a cache, so together they must leave the link most of the pool. */
	io->cache_size = RTE_MIN(pool->size / (4 * nb_queues) + 1, (uint32_t)SOFT_MBUF_CACHE);
	for (unsigned int i = 0; i < SOFT_PREFETCH_AHEAD; i++)
		io->cache[i] = (struct rte_mbuf *)io->tx;
}

void
soft_io_fini(struct soft_io *io)
{
	rte_pktmbuf_free_bulk(io->tx, io->nb_tx);
	if (io->nb_cached != 0)
		rte_mempool_put_bulk(io->pool, (void **)cached(io), io->nb_cached);
}

bool
soft_io_refill(struct soft_io *io)
{
	unsigned int n = RTE_MIN(io->cache_size, (uint32_t)SOFT_BURST);

	while (n != 0 && rte_mempool_get_bulk(io->pool, (void **)cached(io), n) != 0)
		n /= 2;
	for (unsigned int i = 1; i <= RTE_MIN(n, (unsigned int)SOFT_PREFETCH_AHEAD); i++)
		soft_prefetch_to_fill(cached(io)[n - i]);
	io->nb_cached = n;
	io->starved = n == 0;
	io->counters[SOFT_C_NO_MBUF] += io->starved;
	return n != 0;
}

void
soft_io_recycle(struct soft_io *io, struct rte_mbuf **mbufs, unsigned int n)
{
	if (mbufs[0]->pool == io->pool && io->nb_cached + n <= io->cache_size) {
		memcpy(cached(io) + io->nb_cached, mbufs, n * sizeof(struct rte_mbuf *));
		io->nb_cached += n;
	} else {
		rte_mempool_put_bulk(mbufs[0]->pool, (void **)mbufs, n);
	}
}

void
soft_io_send(struct soft_io *io, struct rte_mbuf *frame)
{
	if (likely(io->nb_control < SOFT_TX_CONTROL &&
		   io->nb_tx < SOFT_TX_CONTROL + SOFT_TX_ACKS)) {
		io->nb_control++;
		io->tx[io->nb_tx++] = frame;
		return;
	}
	io->counters[SOFT_C_CONTROL_DROPS]++;
	rte_pktmbuf_free(frame);
}
