/* SPDX-License-Identifier: BSD-3-Clause */

/* A QP's creation, reset and destruction. */

#include <errno.h>
#include <stdlib.h>

#include <wqe_post.h>

#include "soft_raw.h"
#include "transport/receive.h"
#include "transport/send_queue.h"
#include "verbs.h"

static uint16_t
post_send(void *sq, const struct rte_rdma_send_wr *wrs, uint16_t n)
{
	return wqe_post_send(sq, wrs, n, WQE_SOFTWARE);
}

int
soft_op_check_send(struct rte_rdma_qp *base, const struct rte_rdma_send_wr *wrs, uint16_t n)
{
	return wqe_check_sends(&((struct soft_qp *)base)->sq, wrs, n);
}

static uint8_t
service_of(enum rte_rdma_qp_type type)
{
	switch (type) {
	case RTE_RDMA_QPT_RC:
		return ROCE_RC;
	case RTE_RDMA_QPT_UC:
		return ROCE_UC;
	case RTE_RDMA_QPT_XRC_SEND:
	case RTE_RDMA_QPT_XRC_RECV:
		return ROCE_XRC;
	default:
		return ROCE_UD;
	}
}

static int
choose_engine(struct soft_dev *dev, const struct rte_rdma_qp_init_attr *init)
{
	bool bound = init->srq != NULL || init->qp_type == RTE_RDMA_QPT_XRC_RECV;
	uint16_t needed = init->srq != NULL ? init->srq->attr.engine : 0;

	if (init->flags & RTE_RDMA_QP_ON_ENGINE) {
		if (bound && init->engine != needed)
			return RTE_RDMA_REFUSE(
				EINVAL,
				"engine is %u; the QP's SRQ or XRC domain runs on engine %u",
				init->engine, needed);
		return init->engine;
	}
	if (bound || init->qp_type == RTE_RDMA_QPT_GSI)
		return needed;
	if (init->flags & RTE_RDMA_QP_CHOSEN_QPN)
		return (int)(init->qp_num % SOFT_RSS_SPREAD % dev->nb_engines);
	return dev->next_engine++ % dev->nb_engines;
}

static size_t
reserve(size_t *total, size_t size)
{
	size_t at = *total;

	*total += RTE_CACHE_LINE_ROUNDUP(size);
	return at;
}

static int
make_rings(struct soft_qp *qp)
{
	struct rte_rdma_qp_cap *cap = &qp->base.init.cap;
	bool has_rq = qp->srq == NULL && qp->service != ROCE_XRC;
	size_t total = 0, sq_size, rq_size, shared_segs;
	size_t rq_at, sq_ids_at, rq_ids_at, sends_at, copy_at;
	uint8_t *rings;

	if (!has_rq)
		cap->max_recv_wr = 0;
	wqe_sq_set_type(&qp->sq, qp->type, WQE_SOFTWARE);
	wqe_sq_fit(&qp->sq, cap);
	wqe_rq_fit(&qp->rq, &cap->max_recv_wr, &cap->max_recv_sge);
	if (!has_rq)
		cap->max_recv_sge = 0;
	sq_size = (size_t)qp->sq.mask + 1;
	rq_size = qp->takes_mbufs ? 0 : (size_t)qp->rq.mask + 1;
	shared_segs = qp->srq != NULL			? qp->srq->rq.max_sge :
		      qp->type == RTE_RDMA_QPT_XRC_RECV ? WQE_MAX_SGE :
							  0;

	/* One allocation, which starts with the send ring. */
	reserve(&total, sq_size << qp->sq.stride_shift);
	sends_at = reserve(&total, sq_size * sizeof(struct soft_send));
	sq_ids_at = reserve(&total, sq_size * sizeof(uint64_t));
	rq_at = reserve(&total, rq_size << qp->rq.stride_shift);
	rq_ids_at = reserve(&total, rq_size * sizeof(uint64_t));
	copy_at = reserve(&total, shared_segs * sizeof(struct wqe_data_seg));
	rings = soft_alloc_rings(qp->engine->dev, total, "a QP");
	if (rings == NULL)
		return -ENOMEM;
	qp->sq.ring = rings;
	qp->sq.wr_ids = (void *)(rings + sq_ids_at);
	qp->req.sends = (void *)(rings + sends_at);
	qp->rq.ring = rings + rq_at;
	qp->rq.wr_ids = (void *)(rings + rq_ids_at);
	qp->resp.srq_copy = (void *)(rings + copy_at);
	return 0;
}

static int
join_cq(struct soft_qp *qp, struct rte_rdma_cq *cq, struct soft_cq_ring **ring)
{
	*ring = cq != NULL ? soft_cq_ring_of(cq, qp->engine) : NULL;
	return cq != NULL && *ring == NULL ? -ENOMEM : 0;
}

/* The state of a QP in RESET. */
static void
initialise(struct soft_qp *qp)
{
	const struct soft_dev *dev = qp->engine->dev;

	qp->req = (struct soft_requester){.sends = qp->req.sends};
	free(qp->resp.replies);
	qp->resp = (struct soft_responder){
		.srq_copy = qp->resp.srq_copy,
		.receive = {.pd = qp->base.pd, .cq_ring = qp->recv_ring, .nb_segs = qp->rq.max_sge},
	};
	wqe_sq_clear(&qp->sq, WQE_SOFTWARE);
	qp->sq.open = false;
	qp->sq.opcodes &= ~SOFT_CROSS_CHANNEL_OPCODES;
	qp->rq.head = qp->rq.tail = 0;
	qp->rq.open = qp->rq.flushing = false;
	qp->state = RTE_RDMA_QPS_RESET;
	qp->mig_state = RTE_RDMA_MIG_MIGRATED;
	qp->established = false;
	qp->checks_pkey = true;
	qp->blocked_since = 0;
	qp->mtu = rte_rdma_mtu_bytes(dev->active_mtu);
	qp->mtu_shift = rte_log2_u32(qp->mtu);
	soft_qp_unschedule(qp);
	soft_qp_use_route(qp, &(struct soft_route){0});
}

int
soft_op_create_qp(struct rte_rdma_qp *base)
{
	struct soft_qp *qp = (struct soft_qp *)base;
	struct soft_dev *dev = soft_dev_of(base->obj.dev);
	struct rte_rdma_qp_init_attr *init = &base->init;
	int engine = choose_engine(dev, init);
	int error = engine < 0 ? engine : soft_qpn_take(dev, init, engine, &qp->entry.id);

	if (error != 0)
		return error;
	qp->engine = soft_engine_at(dev, engine);
	qp->type = init->qp_type;
	qp->service = service_of(qp->type);
	qp->pd = base->pd;
	qp->srq = (struct soft_srq *)init->srq;
	qp->takes_mbufs = init->flags & RTE_RDMA_QP_RECV_MBUF;
	qp->counter_set = -1;
	qp->doorbell.list = &qp->engine->doorbells;
	qp->sq.doorbell = qp->rq.doorbell = &qp->doorbell;
	qp->sq.signal_all = init->flags & RTE_RDMA_QP_SIGNAL_ALL ? WQE_CTRL_SIGNALED : 0;
	qp->sq.qp_num = qp->rq.number = qp->entry.id;
	base->fp = (struct rte_rdma_qp_fp){post_send, &qp->sq, soft_post_recv, &qp->rq};

	error = join_cq(qp, init->send_cq, &qp->send_ring);
	error = error != 0 ? error : join_cq(qp, init->recv_cq, &qp->recv_ring);
	error = error != 0 ? error : make_rings(qp);
	if (error == 0) {
		initialise(qp);
		soft_dev_claim(dev);
		error = soft_timers_reserve(qp->engine);
		if (error == 0) {
			qp->engine->nb_qps++;
			soft_table_add(&dev->qps, &qp->entry);
		}
		soft_dev_release(dev);
	}
	if (error != 0) {
		soft_free_rings(qp->sq.ring);
		soft_qpn_give_back(dev, init, qp->entry.id);
		return error;
	}
	init->qp_num = qp->entry.id;
	init->engine = engine;
	return 0;
}

static void
drop_work(struct soft_qp *qp)
{
	struct soft_engine *engine = qp->engine;

	soft_qp_take_leave(qp);
	/* That takes the QP's doorbell off the list. */
	soft_engine_take_doorbells(engine);
	soft_qp_unschedule(qp);
	soft_sq_abandon(qp);
	soft_receive_restart(qp);
	soft_hold_clear(qp, &qp->req.responses);
	soft_hold_clear(qp, &qp->resp.requests);
	soft_cq_purge(qp->send_ring, qp->entry.id);
	if (qp->recv_ring != qp->send_ring)
		soft_cq_purge(qp->recv_ring, qp->entry.id);
	soft_counter_set_join(qp, -1);
	while (!LIST_EMPTY(&qp->windows))
		soft_window_unbind(LIST_FIRST(&qp->windows));
}

void
soft_qp_reset(struct soft_qp *qp)
{
	drop_work(qp);
	initialise(qp);
}

int
soft_op_destroy_qp(struct rte_rdma_qp *base)
{
	struct soft_qp *qp = (struct soft_qp *)base;
	struct soft_dev *dev = qp->engine->dev;

	soft_dev_claim(dev);
	drop_work(qp);
	if (qp->type == RTE_RDMA_QPT_RAW_PACKET)
		soft_raw_qp_destroy(qp);
	soft_table_remove(&dev->qps, &qp->entry);
	qp->engine->nb_qps--;
	soft_dev_release(dev);
	soft_qpn_give_back(dev, &base->init, qp->entry.id);
	free(qp->resp.replies);
	soft_free_rings(qp->sq.ring);
	return 0;
}
