/* SPDX-License-Identifier: BSD-3-Clause */

#include "ib_gsi.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <rte_common.h>
#include <rte_errno.h>
#include <rte_rdmadev_driver.h>
#include <roce_mad.h>

#define RECV_DEPTH 1024
#define SEND_DEPTH 256
#define POLL_BURST 64
#define MAX_WAITING 65536	    /* For room in the send queue. */
#define MAX_WAITING_EXPENDABLE 1024 /* Likewise. */
#define MAX_UNRESOLVED 1024	    /* For their next hop; half of them may be expendable. */
#define RESOLVE_INTERVAL_NS 1000000
#define RESOLVE_LIMIT_NS 4000000000
#define CLOSING_POLLS 64

struct datagram {
	STAILQ_ENTRY(datagram) link;
	struct rte_rdma_ah_attr path;
	uint64_t give_up_ns;
	uint16_t pkey_index;
	bool expendable;
	uint8_t mad[ROCE_MAD_SIZE];
};

struct datagram_queue {
	STAILQ_HEAD(, datagram) list;
	unsigned int count;
};

struct recv_buffer {
	struct rte_rdma_grh grh;
	uint8_t mad[ROCE_MAD_SIZE];
};

struct ib_gsi {
	struct ib_gsi_user user;
	struct rte_rdma_pd *pd;
	struct rte_rdma_mr *mr;
	struct rte_rdma_cq *cq;
	struct rte_rdma_qp *qp;
	uint16_t dev_id;
	uint8_t port;
	bool more_completions;

	struct datagram_queue waiting;
	/* Kept out of the send queue, where one absent host would hold up the responses to all. */
	struct datagram_queue unresolved;
	uint64_t resolve_due_ns;

	uint32_t nb_posted;
	uint32_t nb_completed;
	struct rte_rdma_ah *send_ahs[SEND_DEPTH];
	struct {
		struct recv_buffer recv[RECV_DEPTH];
		uint8_t send[SEND_DEPTH][ROCE_MAD_SIZE];
	} buffers;
};

#define SEND_WR_ID RECV_DEPTH /* Those of receives are the indices below it. */

static void
push(struct datagram_queue *queue, struct datagram *datagram)
{
	STAILQ_INSERT_TAIL(&queue->list, datagram, link);
	queue->count++;
}

static struct datagram *
pop(struct datagram_queue *queue)
{
	struct datagram *datagram = STAILQ_FIRST(&queue->list);

	STAILQ_REMOVE_HEAD(&queue->list, link);
	queue->count--;
	return datagram;
}

static int
post_receive(struct ib_gsi *gsi, uint32_t index)
{
	const struct rte_rdma_sge sge = {
		.addr = (uintptr_t)&gsi->buffers.recv[index],
		.length = sizeof(gsi->buffers.recv[index]),
		.lkey = rte_rdma_mr_lkey(gsi->mr),
	};
	const struct rte_rdma_recv_wr wr = {.wr_id = index, .sg_list = &sge, .num_sge = 1};

	return rte_rdma_post_recv_burst(gsi->qp, &wr, 1) == 1 ? 0 : -rte_errno;
}

static int
move(struct ib_gsi *gsi, enum rte_rdma_qp_state state, uint32_t mask)
{
	const struct rte_rdma_qp_attr attr = RTE_RDMA_INIT(
		attr, .qp_state = state, .qkey = RTE_RDMA_QP1_QKEY, .port_num = gsi->port);

	return rte_rdma_modify_qp(gsi->qp, &attr, RTE_RDMA_QP_STATE | mask);
}

static int
start_qp(struct ib_gsi *gsi)
{
	int error = move(gsi, RTE_RDMA_QPS_INIT, RTE_RDMA_QP_PKEY_INDEX | RTE_RDMA_QP_QKEY);

	for (uint32_t i = 0; i < RECV_DEPTH && error == 0; i++)
		error = post_receive(gsi, i);
	if (error == 0)
		error = move(gsi, RTE_RDMA_QPS_RTR, 0);
	if (error == 0)
		error = move(gsi, RTE_RDMA_QPS_RTS, RTE_RDMA_QP_SQ_PSN);
	return error;
}

static void
complete_send(struct ib_gsi *gsi)
{
	rte_rdma_destroy_ah(gsi->send_ahs[gsi->nb_completed++ % SEND_DEPTH]);
}

static void
restart_qp(struct ib_gsi *gsi, enum rte_rdma_wc_status status)
{
	RTE_RDMA_LOG(WARNING, "QP1 of device %u failed with %s and is restarted", gsi->dev_id,
		     rte_rdma_wc_status_str(status));
	if (move(gsi, RTE_RDMA_QPS_RESET, 0) != 0)
		return;
	while (gsi->nb_completed != gsi->nb_posted)
		complete_send(gsi);
	start_qp(gsi);
}

static void
on_completion(struct rte_rdma_cq *cq __rte_unused, void *context)
{
	struct ib_gsi *gsi = context;

	gsi->user.wake(gsi->user.arg);
}

static int
create_objects(struct ib_gsi *gsi)
{
	struct rte_rdma_cq_attr cq_attr =
		RTE_RDMA_INIT(cq_attr, .cqe = RECV_DEPTH + SEND_DEPTH, .context = gsi,
			      .comp_handler = on_completion);

	gsi->pd = rte_rdma_alloc_pd(gsi->dev_id);
	if (gsi->pd == NULL)
		return -rte_errno;
	gsi->mr = rte_rdma_reg_mr(gsi->pd, &gsi->buffers, sizeof(gsi->buffers),
				  RTE_RDMA_ACCESS_LOCAL_WRITE);
	if (gsi->mr == NULL)
		return -rte_errno;
	gsi->cq = rte_rdma_create_cq(gsi->dev_id, &cq_attr);
	if (gsi->cq == NULL)
		return -rte_errno;

	struct rte_rdma_qp_init_attr qp_attr =
		RTE_RDMA_INIT(qp_attr, .qp_type = RTE_RDMA_QPT_GSI, .flags = RTE_RDMA_QP_SIGNAL_ALL,
			      .send_cq = gsi->cq, .recv_cq = gsi->cq,
			      .cap = {.max_send_wr = SEND_DEPTH,
				      .max_recv_wr = RECV_DEPTH,
				      .max_send_sge = 1,
				      .max_recv_sge = 1});

	gsi->qp = rte_rdma_create_qp(gsi->pd, &qp_attr);
	return gsi->qp != NULL ? start_qp(gsi) : -rte_errno;
}

int
ib_gsi_open(uint16_t dev_id, uint8_t port, const struct ib_gsi_user *user, struct ib_gsi **result)
{
	struct ib_gsi *gsi = calloc(1, sizeof(*gsi));

	if (gsi == NULL)
		return RTE_RDMA_REFUSE(ENOMEM, "no memory for the buffers of QP1");
	gsi->user = *user;
	gsi->dev_id = dev_id;
	gsi->port = port;
	STAILQ_INIT(&gsi->waiting.list);
	STAILQ_INIT(&gsi->unresolved.list);

	int error = create_objects(gsi);

	if (error != 0)
		ib_gsi_close(gsi);
	else
		*result = gsi;
	return error;
}

static bool
has_room(const struct ib_gsi *gsi)
{
	return gsi->nb_posted - gsi->nb_completed < SEND_DEPTH;
}

static bool
post_send(struct ib_gsi *gsi, const struct datagram *datagram)
{
	uint32_t slot = gsi->nb_posted % SEND_DEPTH;
	struct rte_rdma_ah *ah = rte_rdma_create_ah(gsi->pd, &datagram->path);
	const struct rte_rdma_sge sge = {
		.addr = (uintptr_t)gsi->buffers.send[slot],
		.length = ROCE_MAD_SIZE,
		.lkey = rte_rdma_mr_lkey(gsi->mr),
	};
	const struct rte_rdma_send_wr wr = {
		.wr_id = SEND_WR_ID,
		.opcode = RTE_RDMA_WR_SEND,
		.sg_list = &sge,
		.num_sge = 1,
		.ud = {.ah = ah,
		       .qpn = 1,
		       .qkey = RTE_RDMA_QP1_QKEY,
		       .pkey_index = datagram->pkey_index},
	};

	if (ah == NULL)
		return false;
	memcpy(gsi->buffers.send[slot], datagram->mad, ROCE_MAD_SIZE);
	if (rte_rdma_post_send_burst(gsi->qp, &wr, 1) != 1) {
		rte_rdma_destroy_ah(ah);
		return false;
	}
	gsi->send_ahs[slot] = ah;
	gsi->nb_posted++;
	return true;
}

/* Post a datagram, set it aside or drop it. The send queue must have room. */
static void
transmit(struct ib_gsi *gsi, struct datagram *datagram)
{
	struct rte_rdma_ah_attr path = datagram->path;
	int error = rte_rdma_resolve_path(gsi->dev_id, &path);

	if (error == -EINPROGRESS &&
	    gsi->unresolved.count < (datagram->expendable ? MAX_UNRESOLVED / 2 : MAX_UNRESOLVED)) {
		uint64_t now = rte_rdma_dev_time_ns(gsi->dev_id);

		if (datagram->give_up_ns == 0)
			datagram->give_up_ns = now + RESOLVE_LIMIT_NS;
		if (now < datagram->give_up_ns) {
			if (gsi->unresolved.count == 0)
				gsi->resolve_due_ns = now + RESOLVE_INTERVAL_NS;
			push(&gsi->unresolved, datagram);
			return;
		}
	}
	if (error == 0 && post_send(gsi, datagram))
		++*gsi->user.sent;
	else
		++*gsi->user.dropped;
	free(datagram);
}

static void
transmit_waiting(struct ib_gsi *gsi)
{
	while (gsi->waiting.count != 0 && has_room(gsi))
		transmit(gsi, pop(&gsi->waiting));
}

void
ib_gsi_send(struct ib_gsi *gsi, const void *mad, const struct rte_rdma_ah_attr *path,
	    uint16_t pkey_index, bool expendable)
{
	unsigned int limit = expendable ? MAX_WAITING_EXPENDABLE : MAX_WAITING;
	struct datagram *datagram = gsi->waiting.count < limit ? malloc(sizeof(*datagram)) : NULL;

	if (datagram == NULL) {
		++*gsi->user.dropped;
		return;
	}
	datagram->path = *path;
	datagram->give_up_ns = 0;
	datagram->pkey_index = pkey_index;
	datagram->expendable = expendable;
	memcpy(datagram->mad, mad, ROCE_MAD_SIZE);
	push(&gsi->waiting, datagram);
	transmit_waiting(gsi);
}

/* They go to the front, being older than all that wait. */
static void
retry_unresolved(struct ib_gsi *gsi)
{
	STAILQ_CONCAT(&gsi->unresolved.list, &gsi->waiting.list);
	STAILQ_CONCAT(&gsi->waiting.list, &gsi->unresolved.list);
	gsi->waiting.count += gsi->unresolved.count;
	gsi->unresolved.count = 0;
}

static bool
receive(struct ib_gsi *gsi, const struct rte_rdma_wc *wc)
{
	const struct recv_buffer *buffer = &gsi->buffers.recv[wc->wr_id];
	struct rte_rdma_ah_attr path;

	if (wc->status == RTE_RDMA_WC_SUCCESS && wc->byte_len == sizeof(*buffer) &&
	    rte_rdma_init_ah_from_wc(gsi->dev_id, gsi->port, wc, &buffer->grh, &path) == 0)
		return gsi->user.receive(gsi->user.arg, buffer->mad, &path, wc->pkey_index);
	++*gsi->user.dropped;
	return true;
}

static void
take_completions(struct ib_gsi *gsi, bool closing)
{
	struct rte_rdma_wc wc;
	bool go_on = true;

	for (unsigned int i = 0; i < POLL_BURST && go_on; i++) {
		gsi->more_completions = rte_rdma_poll_cq_burst(gsi->cq, &wc, 1) != 0;
		if (!gsi->more_completions)
			return;

		bool is_send = wc.wr_id == SEND_WR_ID;

		if (is_send ? wc.status != RTE_RDMA_WC_SUCCESS :
			      wc.status == RTE_RDMA_WC_WR_FLUSH_ERR) {
			restart_qp(gsi, wc.status);
			return;
		}
		if (is_send) {
			complete_send(gsi);
		} else if (!closing) {
			go_on = receive(gsi, &wc);
			post_receive(gsi, (uint32_t)wc.wr_id);
		}
	}
}

void
ib_gsi_poll(struct ib_gsi *gsi)
{
	if (gsi->unresolved.count != 0 && rte_rdma_dev_time_ns(gsi->dev_id) >= gsi->resolve_due_ns)
		retry_unresolved(gsi);
	take_completions(gsi, false);
	transmit_waiting(gsi);
}

uint64_t
ib_gsi_deadline(const struct ib_gsi *gsi)
{
	if (gsi->more_completions)
		return 0;
	return gsi->unresolved.count != 0 ? gsi->resolve_due_ns : UINT64_MAX;
}

int
ib_gsi_arm(struct ib_gsi *gsi)
{
	return rte_rdma_req_notify_cq(gsi->cq, RTE_RDMA_NOTIFY_NEXT);
}

/* Peers should learn that their connections ended. This stops when the device makes no headway. */
static void
flush(struct ib_gsi *gsi)
{
	struct rte_rdma_qp_init_attr attr = RTE_RDMA_INIT(attr);

	if (rte_rdma_query_qp(gsi->qp, NULL, &attr) != 0)
		return;

	struct rte_rdma_engine *engine = rte_rdma_engine_get(gsi->dev_id, attr.engine);

	for (int idle = 0; gsi->nb_completed != gsi->nb_posted && idle < CLOSING_POLLS; idle++) {
		uint32_t before = gsi->nb_completed;

		rte_rdma_engine_poll(engine);
		take_completions(gsi, true);
		transmit_waiting(gsi);
		if (gsi->nb_completed != before)
			idle = 0;
	}
}

void
ib_gsi_close(struct ib_gsi *gsi)
{
	if (gsi->qp != NULL) {
		flush(gsi);
		rte_rdma_destroy_qp(gsi->qp);
	}
	while (gsi->nb_completed != gsi->nb_posted)
		complete_send(gsi);
	retry_unresolved(gsi);
	while (gsi->waiting.count != 0)
		free(pop(&gsi->waiting));
	if (gsi->cq != NULL)
		rte_rdma_destroy_cq(gsi->cq);
	if (gsi->mr != NULL)
		rte_rdma_dereg_mr(gsi->mr);
	if (gsi->pd != NULL)
		rte_rdma_dealloc_pd(gsi->pd);
	free(gsi);
}
