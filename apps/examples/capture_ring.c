/* SPDX-License-Identifier: BSD-3-Clause */

#include <rte_errno.h>
#include <rte_mbuf.h>

#include "capture_protocol.h"
#include "capture_ring.h"

#define DEPTH 64
#define BATCH 16
#define TIMEOUT_MS 10000

int
capture_ring_open(struct capture_ring *ring, uint16_t dev, const char *sink)
{
	struct rte_rdma_cq_attr cq = RTE_RDMA_INIT(cq, .cqe = DEPTH);
	struct rte_rdma_qp_init_attr qp =
		RTE_RDMA_INIT(qp, .qp_type = RTE_RDMA_QPT_RC, .flags = RTE_RDMA_QP_SIGNAL_ALL,
			      .cap = {.max_send_wr = DEPTH, .max_send_sge = BATCH});
	struct sockaddr_storage address;
	struct rte_rdma_cm_id *id;
	struct rte_rdma_pd *pd;

	*ring = (struct capture_ring){0};
	if (rte_rdma_cm_parse_addr(sink, CAPTURE_SERVICE, &address) != 0)
		return -EINVAL;
	if (!(pd = rte_rdma_alloc_pd(dev)) ||
	    !(ring->credit_mr = rte_rdma_reg_mr(pd, &ring->credit, sizeof(ring->credit),
						RTE_RDMA_ACCESS_LOCAL_WRITE |
							RTE_RDMA_ACCESS_REMOTE_WRITE)) ||
	    !(ring->cq = qp.send_cq = qp.recv_cq = rte_rdma_create_cq(dev, &cq)) ||
	    !(ring->qp = rte_rdma_create_qp(pd, &qp)) ||
	    !(ring->channel = rte_rdma_cm_open(dev, NULL)) ||
	    !(id = rte_rdma_cm_create_id(ring->channel, NULL)))
		return -rte_errno;
	return rte_rdma_cm_resolve_addr(id, NULL, (struct sockaddr *)&address, TIMEOUT_MS);
}

static int
request_ring(struct capture_ring *ring, struct rte_rdma_cm_id *id)
{
	const struct capture_region credit = {rte_cpu_to_be_64((uintptr_t)&ring->credit),
					      rte_cpu_to_be_32(rte_rdma_mr_rkey(ring->credit_mr)),
					      RTE_BE32(sizeof(ring->credit))};
	const struct rte_rdma_cm_conn_param param =
		RTE_RDMA_INIT(param, .private_data = &credit, .private_data_len = sizeof(credit),
			      .responder_resources = 1, .initiator_depth = 1, .retry_count = 7,
			      .rnr_retry_count = 7);
	int rc = rte_rdma_cm_attach_qp(id, ring->qp);

	return rc != 0 ? rc : rte_rdma_cm_connect(id, &param);
}

static void
handle_event(struct capture_ring *ring, const struct rte_rdma_cm_event *event)
{
	struct capture_region region;
	int rc = 0;

	if (event->type == RTE_RDMA_CM_EVENT_ADDR_RESOLVED) {
		rc = rte_rdma_cm_resolve_route(event->id, TIMEOUT_MS);
	} else if (event->type == RTE_RDMA_CM_EVENT_ROUTE_RESOLVED) {
		rc = request_ring(ring, event->id);
	} else if (event->type == RTE_RDMA_CM_EVENT_ESTABLISHED) {
		memcpy(&region, event->private_data, sizeof(region));
		ring->addr = rte_be_to_cpu_64(region.addr);
		ring->rkey = rte_be_to_cpu_32(region.rkey);
		ring->size = rte_be_to_cpu_32(region.size);
		rc = rte_is_power_of_2(ring->size) ? 0 : -EPROTO;
	} else if (event->type == RTE_RDMA_CM_EVENT_DISCONNECTED) {
		ring->failure = "the sink has disconnected";
	} else {
		ring->failure = rte_rdma_cm_status_str(event);
	}
	if (rc != 0)
		ring->failure = strerror(-rc);
}

static void
take_completions(struct capture_ring *ring)
{
	struct rte_rdma_wc wcs[DEPTH];
	uint16_t n = rte_rdma_poll_cq_burst(ring->cq, wcs, DEPTH);

	for (uint16_t i = 0; i < n; i++) {
		if (wcs[i].status == RTE_RDMA_WC_SUCCESS) {
			ring->captured += wcs[i].wr_id;
		} else {
			ring->dropped += wcs[i].wr_id;
			if (ring->failure == NULL)
				ring->failure = rte_rdma_wc_status_str(wcs[i].status);
		}
	}
	ring->outstanding -= n;
}

bool
capture_ring_poll(struct capture_ring *ring)
{
	struct rte_rdma_cm_event event;

	event.size = sizeof(event);
	while (ring->failure == NULL && rte_rdma_cm_get_event(ring->channel, &event) == 0)
		handle_event(ring, &event);
	take_completions(ring);
	return ring->failure == NULL;
}

/* One WRITE of many mbufs, each with its record in its headroom. The device frees them. */
static bool
write_batch(struct capture_ring *ring, struct rte_mbuf **packets, uint16_t n)
{
	uint32_t bytes = 0, start = ring->head, to_end = ring->size - (start & (ring->size - 1));
	struct rte_rdma_send_wr wr = {.opcode = RTE_RDMA_WR_RDMA_WRITE_WITH_IMM,
				      .send_flags = RTE_RDMA_SEND_MBUF,
				      .mbufs = packets,
				      .num_sge = n,
				      .wr_id = n};

	for (uint16_t i = 0; i < n; i++) {
		const struct capture_record record = {rte_cpu_to_be_32(packets[i]->pkt_len),
						      rte_cpu_to_be_32(ring->dropped)};
		char *headroom = rte_pktmbuf_prepend(packets[i], sizeof(record));

		if (headroom == NULL)
			return false;
		memcpy(headroom, &record, sizeof(record));
		bytes += packets[i]->pkt_len;
	}
	if (bytes > to_end)
		start += to_end;
	if (start + bytes - rte_be_to_cpu_32(ring->credit) > ring->size)
		return false;

	wr.remote.addr = ring->addr + (start & (ring->size - 1));
	wr.remote.rkey = ring->rkey;
	wr.imm_data = rte_cpu_to_be_32(start);
	if (rte_rdma_post_send_burst(ring->qp, &wr, 1) == 0)
		return false;
	ring->head = start + bytes;
	ring->outstanding++;
	return true;
}

void
capture_ring_write(struct capture_ring *ring, struct rte_mbuf **packets, uint16_t n)
{
	take_completions(ring);
	for (uint16_t part; n > 0; packets += part, n -= part) {
		part = RTE_MIN(n, BATCH);
		if (ring->size == 0 || ring->outstanding == DEPTH ||
		    !write_batch(ring, packets, part)) {
			rte_pktmbuf_free_bulk(packets, part);
			ring->dropped += part;
		}
	}
}

void
capture_ring_close(struct capture_ring *ring)
{
	rte_rdma_cm_close(ring->channel);
}
