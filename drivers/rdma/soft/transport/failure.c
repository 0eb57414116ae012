/* SPDX-License-Identifier: BSD-3-Clause */

/* The error states of a QP. */

#include <inttypes.h>

#include <rte_ether.h>

#include "receive.h"
#include "send_queue.h"
#include "transport.h"

void
soft_qp_flush(struct soft_qp *qp)
{
	soft_sq_flush(qp);
	if (qp->state == RTE_RDMA_QPS_ERR)
		soft_receive_flush(qp);
}

void
soft_qp_fail(struct soft_qp *qp, int event)
{
	struct soft_engine *engine = qp->engine;
	struct soft_requester *req = &qp->req;

	if (qp->state == RTE_RDMA_QPS_ERR)
		return;
	qp->state = RTE_RDMA_QPS_ERR;
	soft_qp_settle(qp);
	/* Pacing stays, since the responses and the NAK that are owed still leave. */
	soft_timer_clear(qp, SOFT_TIMER_RESEND);
	soft_timer_clear(qp, SOFT_TIMER_READ_GAP);
	soft_timer_clear(qp, SOFT_TIMER_REQUEST_GAP);
	soft_hold_clear(qp, &req->responses);
	soft_hold_clear(qp, &qp->resp.requests);
	__atomic_store_n(&qp->sq.open, qp->send_ring != NULL, __ATOMIC_RELAXED);
	__atomic_store_n(&qp->rq.flushing, true, __ATOMIC_SEQ_CST);
	if (event != SOFT_NO_EVENT)
		soft_raise(engine, &qp->base.obj, event);
	soft_qp_flush(qp);
	if (qp->base.init.srq != NULL)
		soft_raise(engine, &qp->base.obj, RTE_RDMA_EVENT_QP_LAST_WQE_REACHED);
}

void
soft_qp_fail_sending(struct soft_qp *qp)
{
	if (soft_qp_is_reliable(qp)) {
		soft_qp_fail(qp, SOFT_NO_EVENT);
		return;
	}
	qp->state = RTE_RDMA_QPS_SQE;
	soft_qp_flush(qp);
}

static const char *
likely_cause(const struct soft_qp *qp)
{
	const struct soft_dev *dev = qp->engine->dev;
	const uint64_t *of_engine = qp->engine->counters;
	const struct soft_send *send = soft_send_at(qp, qp->req.completed);

	if (!dev->link.up)
		return "the link is down";
	if (qp->path.reach >= SOFT_REACH_PENDING)
		return "the neighbour is unresolved: no route, or no answer to ARP or discovery, as from a device that is not started or not polled";
	if (of_engine[SOFT_C_TX_STALLED] != 0)
		return "the port refuses frames: they are too large for it, or nobody reads it";
	if (of_engine[SOFT_C_ICRC_ERRORS] != 0)
		return "frames arrive with ICRC errors";
	if (qp->counters[SOFT_C_WRONG_PEER] != 0 || qp->counters[SOFT_C_BAD_PKEY] != 0)
		return "packets arrive from another address or partition than the QP's peer";
	if (send->length > RTE_ETHER_MTU - ROCE_MAX_OVERHEAD && qp->mtu > RTE_ETHER_MTU)
		return qp->counters[SOFT_C_RCVD_PKTS] == 0 ?
			       "nothing was ever received; the frames may be too large for a port on the way" :
			       "the peer has gone silent; the frames may be too large for a port on the way";
	if (qp->counters[SOFT_C_RCVD_PKTS] == 0)
		return "nothing was ever received: check the peer's QP number, address and state, and that its device is started and polled";
	return "the peer has gone silent";
}

void
soft_qp_explain_silence(const struct soft_qp *qp)
{
	char peer[RTE_RDMA_GID_STRLEN];

	RTE_RDMA_LOG(ERR,
		     "%s: QP %#x to QP %#x at %s: retries exceeded: %s (path MTU %u, %" PRIu64
		     " packets sent, %" PRIu64 " received)",
		     qp->engine->dev->base.info.name, qp->entry.id, rte_be_to_cpu_32(qp->dest_qpn),
		     rte_rdma_gid_format(&qp->route.dgid, peer), likely_cause(qp), qp->mtu,
		     qp->counters[SOFT_C_SENT_PKTS], qp->counters[SOFT_C_RCVD_PKTS]);
}
