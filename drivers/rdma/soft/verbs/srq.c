/* SPDX-License-Identifier: BSD-3-Clause */

/* Shared receive queues and XRC domains. */

#include <errno.h>

#include <wqe_post.h>

#include "verbs.h"

uint16_t
soft_post_recv(void *rq, const struct rte_rdma_recv_wr *wrs, uint16_t n)
{
	return wqe_post_recv(rq, wrs, n, WQE_SOFTWARE);
}

/* A domain is only an identity, which the library's object already is. */
int
soft_op_alloc_xrcd(struct rte_rdma_xrcd *xrcd __rte_unused)
{
	return 0;
}

static int
make_ring(const struct soft_dev *dev, struct wqe_rq *rq, struct rte_rdma_srq_attr *attr)
{
	size_t size;

	wqe_rq_fit(rq, &attr->max_wr, &attr->max_sge);
	size = ((size_t)rq->mask + 1) << rq->stride_shift;
	rq->ring = soft_alloc_rings(dev, size + ((size_t)rq->mask + 1) * sizeof(*rq->wr_ids),
				    "an SRQ");
	if (rq->ring == NULL)
		return -ENOMEM;
	rq->wr_ids = (uint64_t *)(rq->ring + size);
	return 0;
}

int
soft_op_create_srq(struct rte_rdma_srq *base)
{
	struct soft_srq *srq = (struct soft_srq *)base;
	struct soft_dev *dev = soft_dev_of(base->obj.dev);

	if (base->attr.xrcd != NULL)
		base->attr.engine = 0;
	srq->engine = soft_engine_at(dev, base->attr.engine);
	if (base->attr.xrcd != NULL) {
		srq->cq_ring = soft_cq_ring_of(base->attr.cq, srq->engine);
		if (srq->cq_ring == NULL)
			return -ENOMEM;
	}
	if (make_ring(dev, &srq->rq, &base->attr) != 0)
		return -ENOMEM;
	base->fp = (struct rte_rdma_srq_fp){soft_post_recv, &srq->rq};
	base->attr.srq_num = srq->rq.number = srq->entry.id =
		soft_new_id(dev, &dev->srqs, ROCE_24_BITS);
	srq->rq.open = true;
	soft_dev_claim(dev);
	soft_table_add(&dev->srqs, &srq->entry);
	soft_dev_release(dev);
	return 0;
}

static int
resize(struct soft_srq *srq, uint32_t max_wr)
{
	struct rte_rdma_srq_attr attr = srq->base.attr;
	struct wqe_rq *rq = &srq->rq, fresh = *rq;

	if (rq->head - rq->tail > max_wr)
		return RTE_RDMA_REFUSE(EINVAL, "max_wr is %u, and the SRQ holds %u requests",
				       max_wr, rq->head - rq->tail);
	attr.max_wr = max_wr;
	if (make_ring(srq->engine->dev, &fresh, &attr) != 0)
		return -ENOMEM;
	for (uint32_t i = rq->tail; i != rq->head; i++) {
		memcpy(wqe_rq_entry(&fresh, i), wqe_rq_entry(rq, i), (size_t)1 << rq->stride_shift);
		fresh.wr_ids[i & fresh.mask] = rq->wr_ids[i & rq->mask];
	}
	soft_free_rings(rq->ring);
	*rq = fresh;
	srq->base.attr.max_wr = attr.max_wr;
	return 0;
}

int
soft_op_modify_srq(struct rte_rdma_srq *base, const struct rte_rdma_srq_attr *attr, uint32_t mask)
{
	struct soft_srq *srq = (struct soft_srq *)base;
	int error = 0;

	soft_engine_claim(srq->engine);
	if (mask & RTE_RDMA_SRQ_MAX_WR)
		error = resize(srq, attr->max_wr);
	if (error == 0 && (mask & RTE_RDMA_SRQ_LIMIT))
		srq->limit = attr->srq_limit;
	soft_engine_release(srq->engine);
	return error;
}

int
soft_op_query_srq(struct rte_rdma_srq *base, struct rte_rdma_srq_attr *attr)
{
	struct soft_srq *srq = (struct soft_srq *)base;

	soft_engine_claim(srq->engine);
	attr->srq_limit = srq->limit;
	soft_engine_release(srq->engine);
	return 0;
}

/* XRC QPs hold no reference to the SRQ of their last request, and one may be amid a message. */
static void
evict_xrc_qps(struct soft_dev *dev, const struct soft_srq *srq)
{
	struct soft_entry *entry;

	SOFT_TABLE_FOREACH(entry, &dev->qps)
	{
		struct soft_qp *qp = container_of(entry, struct soft_qp, entry);

		if (qp->srq != srq)
			continue;
		qp->srq = NULL;
		qp->pd = NULL;
		if (qp->resp.receive.taken) {
			qp->resp.receive.taken = false;
			soft_qp_fail(qp, RTE_RDMA_EVENT_QP_FATAL);
		}
	}
}

int
soft_op_destroy_srq(struct rte_rdma_srq *base)
{
	struct soft_srq *srq = (struct soft_srq *)base;
	struct soft_dev *dev = soft_dev_of(base->obj.dev);

	soft_dev_claim(dev);
	if (base->attr.xrcd != NULL)
		evict_xrc_qps(dev, srq);
	soft_table_remove(&dev->srqs, &srq->entry);
	soft_dev_release(dev);
	soft_free_rings(srq->rq.ring);
	return 0;
}
