/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Messages that are received as mbufs. Unfinished ones may not use up the port's own pool, or
 * nothing more could arrive to finish them: together they get a share of it. Past that, one at a
 * time goes on, up to a share of its own, and the others wait.
 */

#include "receive.h"

#define POOL_SHARE 4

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

uint8_t
soft_receive_place_in_mbufs(struct soft_qp *qp, struct rte_mbuf **frame, const uint8_t *data,
			    uint32_t length)
{
	struct soft_receive *receive = &qp->resp.receive;
	struct rte_mempool *wanted = qp->base.init.recv_pool, *own = qp->engine->dev->pool;
	struct rte_mempool *pool = wanted != NULL ? wanted : own;
	struct rte_mbuf *chain = frame != NULL ? *frame : NULL;
	uint32_t most = RTE_MIN(pool->size / (pool == own ? POOL_SHARE : 1), (uint32_t)INT16_MAX);

	if (receive->mbuf != NULL && length == 0)
		return WQE_OK;
	if (receive->mbuf != NULL && receive->mbuf->nb_segs >= most)
		return WQE_ERR_LOCAL_LENGTH;
	if (chain != NULL && (wanted == NULL || chain->pool == wanted) && RTE_MBUF_DIRECT(chain) &&
	    rte_mbuf_refcnt_read(chain) == 1) {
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

static bool
takes_the_lead(struct soft_qp *qp)
{
	struct soft_qp *leader = NULL;

	return __atomic_compare_exchange_n(&qp->engine->dev->unfinished_leader, &leader, qp, false,
					   __ATOMIC_RELAXED, __ATOMIC_RELAXED) ||
	       leader == qp;
}

bool
soft_receive_charge(struct soft_qp *qp, bool ends)
{
	struct soft_dev *dev = qp->engine->dev;
	const struct rte_mbuf *chain = qp->resp.receive.mbuf;
	const struct rte_mempool *wanted = qp->base.init.recv_pool;

	if (ends) {
		soft_receive_refund(qp);
		return true;
	}
	/* The second: a packet for which there was no mbuf has come again. */
	if ((wanted != NULL && wanted != dev->pool) ||
	    qp->resp.mbufs_charged > (chain != NULL ? chain->nb_segs : 0u))
		return true;
	if (__atomic_load_n(&dev->unfinished_mbufs, __ATOMIC_RELAXED) >=
		    dev->pool->size / POOL_SHARE &&
	    (qp->resp.mbufs_charged == 0 || !takes_the_lead(qp)))
		return false;
	__atomic_add_fetch(&dev->unfinished_mbufs, 1, __ATOMIC_RELAXED);
	qp->resp.mbufs_charged++;
	return true;
}

void
soft_receive_refund(struct soft_qp *qp)
{
	struct soft_dev *dev = qp->engine->dev;

	if (qp->resp.mbufs_charged == 0)
		return;
	__atomic_sub_fetch(&dev->unfinished_mbufs, qp->resp.mbufs_charged, __ATOMIC_RELAXED);
	qp->resp.mbufs_charged = 0;
	if (__atomic_load_n(&dev->unfinished_leader, __ATOMIC_RELAXED) == qp)
		__atomic_store_n(&dev->unfinished_leader, NULL, __ATOMIC_RELAXED);
}
