/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Messages that are received as mbufs. Unfinished ones may not use up a pool that the port needs,
 * or nothing more could arrive to finish them. So when they hold a share of it and it runs low, one
 * at a time has the lead and goes on, and the others wait.
 */

#include "receive.h"

#define POOL_SHARE 4
/* Not even the leader takes these, so that the port works on whatever becomes of the messages. */
#define LAST_MBUFS 64
/* Longer than any RNR delay. A QP that is silent for so long has no claim to the lead. */
#define CLAIM_NS 1000000000

static void
append_chain(struct soft_receive *receive, struct rte_mbuf *chain)
{
	receive->placed += chain->pkt_len;
	if (receive->mbuf == NULL) {
		receive->mbuf = chain;
	} else {
		receive->last_mbuf->next = chain;
		receive->mbuf->nb_segs += chain->nb_segs;
		receive->mbuf->pkt_len += chain->pkt_len;
		chain->nb_segs = 1;
	}
	receive->last_mbuf = rte_pktmbuf_lastseg(chain);
}

static struct rte_mbuf *
copy_to_chain(struct rte_mempool *pool, const uint8_t *data, uint32_t length)
{
	struct rte_mbuf *head = rte_pktmbuf_alloc(pool);

	for (struct rte_mbuf *last = head; last != NULL; last = last->next) {
		uint32_t part = RTE_MIN(length, (uint32_t)rte_pktmbuf_tailroom(last));

		soft_copy(rte_pktmbuf_mtod(last, uint8_t *), data, part);
		last->data_len = part;
		head->pkt_len += part;
		data += part;
		length -= part;
		if (length == 0)
			return head;
		last->next = rte_pktmbuf_alloc(pool);
		head->nb_segs += last->next != NULL;
	}
	rte_pktmbuf_free(head);
	return NULL;
}

static bool
may_keep(const struct soft_qp *qp, const struct rte_mbuf *frame)
{
	const struct rte_mempool *wanted = qp->base.init.recv_pool;

	return (wanted == NULL || frame->pool == wanted) && RTE_MBUF_DIRECT(frame) &&
	       rte_mbuf_refcnt_read(frame) == 1;
}

static struct rte_mempool *
pool_of_copies(const struct soft_qp *qp)
{
	return qp->base.init.recv_pool != NULL ? qp->base.init.recv_pool : qp->engine->dev->pool;
}

uint8_t
soft_receive_place_in_mbufs(struct soft_qp *qp, struct rte_mbuf **frame, const uint8_t *data,
			    uint32_t length)
{
	struct soft_receive *receive = &qp->resp.receive;
	struct rte_mempool *pool = pool_of_copies(qp), *own = qp->engine->dev->pool;
	struct rte_mbuf *chain = frame != NULL ? *frame : NULL;
	uint32_t most = RTE_MIN(pool->size / (pool == own ? POOL_SHARE : 1), (uint32_t)INT16_MAX);

	if (receive->mbuf != NULL && length == 0)
		return WQE_OK;
	if (receive->mbuf != NULL && receive->mbuf->nb_segs >= most)
		return WQE_ERR_LOCAL_LENGTH;
	if (chain != NULL && may_keep(qp, chain)) {
		*frame = NULL;
		chain->data_off = data - (const uint8_t *)chain->buf_addr;
		chain->data_len = length;
		chain->pkt_len = length;
		chain->ol_flags = 0;
		chain->packet_type = 0;
	} else {
		chain = copy_to_chain(pool, data, length);
		if (chain == NULL)
			return SOFT_RECEIVE_NO_MBUF;
	}
	append_chain(receive, chain);
	return WQE_OK;
}

/* Messages that have begun come first, since their end frees mbufs. */
static bool
takes_the_lead(struct soft_unfinished *unfinished, const struct soft_qp *qp)
{
	const uint64_t now = qp->engine->now;
	const bool begun = qp->resp.mbufs_charged != 0;
	bool leads;

	rte_spinlock_lock(&unfinished->lock);
	leads = unfinished->leader == qp ||
		(now >= unfinished->led_until && (begun || now >= unfinished->awaited_until));
	if (leads) {
		/* If others still wait, they will say so again. */
		if (unfinished->leader != qp)
			unfinished->awaited_until = 0;
		__atomic_store_n(&unfinished->leader, qp, __ATOMIC_RELAXED);
		unfinished->led_until = now + CLAIM_NS;
	} else if (begun) {
		unfinished->awaited_until = now + CLAIM_NS;
	}
	rte_spinlock_unlock(&unfinished->lock);
	return leads;
}

static bool
may_grow(struct soft_unfinished *unfinished, const struct soft_qp *qp,
	 const struct rte_mempool *pool)
{
	const uint32_t share = pool->size / POOL_SHARE;
	unsigned int left;

	/* Counting a pool is slow. */
	if (likely(__atomic_load_n(&unfinished->mbufs, __ATOMIC_RELAXED) < share))
		return true;
	left = rte_mempool_avail_count(pool);
	return left >= share + share / 2 || (left >= LAST_MBUFS && takes_the_lead(unfinished, qp));
}

bool
soft_receive_charge(struct soft_qp *qp, const struct rte_mbuf *frame, bool ends)
{
	struct soft_dev *dev = qp->engine->dev;
	const struct rte_mbuf *chain = qp->resp.receive.mbuf;
	const struct rte_mempool *pool = may_keep(qp, frame) ? frame->pool : pool_of_copies(qp);

	if (ends) {
		soft_receive_refund(qp);
		return true;
	}
	if (pool != dev->pool && pool != frame->pool)
		return true;
	/* A packet for which there was no mbuf has come again. */
	if (qp->resp.mbufs_charged > (chain != NULL ? chain->nb_segs : 0u))
		return true;
	if (!may_grow(&dev->unfinished, qp, pool))
		return false;
	__atomic_add_fetch(&dev->unfinished.mbufs, 1, __ATOMIC_RELAXED);
	qp->resp.mbufs_charged++;
	return true;
}

void
soft_receive_refund(struct soft_qp *qp)
{
	struct soft_unfinished *unfinished = &qp->engine->dev->unfinished;

	if (qp->resp.mbufs_charged == 0)
		return;
	__atomic_sub_fetch(&unfinished->mbufs, qp->resp.mbufs_charged, __ATOMIC_RELAXED);
	qp->resp.mbufs_charged = 0;
	if (__atomic_load_n(&unfinished->leader, __ATOMIC_RELAXED) != qp)
		return;
	rte_spinlock_lock(&unfinished->lock);
	if (unfinished->leader == qp) {
		__atomic_store_n(&unfinished->leader, NULL, __ATOMIC_RELAXED);
		unfinished->led_until = 0;
	}
	rte_spinlock_unlock(&unfinished->lock);
}
