/* SPDX-License-Identifier: BSD-3-Clause */

/* Connection ends: making them, connecting them, posting and completing. */

#include <stdlib.h>

#include "test_harness.h"

#define PAGE 4096
#define A(attribute) RTE_RDMA_QP_##attribute

static uint32_t
at_most(uint32_t value, uint32_t limit)
{
	return value < limit ? value : limit;
}

struct rte_rdma_cq *
test_cq_new(struct test_host *host, uint32_t cqe)
{
	struct rte_rdma_cq_attr attr = RTE_RDMA_INIT(attr, .cqe = cqe);
	struct rte_rdma_cq *cq = rte_rdma_create_cq(host->dev_id, &attr);

	if (cq == NULL)
		fail_msg("no CQ: %s", test_log());
	return cq;
}

struct rte_rdma_mr *
test_mr_new(struct test_host *host, void *bytes, size_t size, uint32_t access)
{
	struct rte_rdma_mr *mr = rte_rdma_reg_mr(host->pd, bytes, size, access);

	if (mr == NULL)
		fail_msg("no region: %s", test_log());
	return mr;
}

struct rte_rdma_qp *
test_qp_new(struct test_host *host, struct rte_rdma_qp_init_attr *init)
{
	struct rte_rdma_qp_cap *cap = &init->cap;
	struct rte_rdma_qp *qp;

	init->size = sizeof(*init);
	if (cap->max_send_wr == 0 && cap->max_recv_wr == 0)
		cap->max_send_wr = cap->max_recv_wr = TEST_DEPTH;
	if (cap->max_send_sge == 0 && cap->max_recv_sge == 0)
		cap->max_send_sge = cap->max_recv_sge = at_most(4, host->info.max_sge);
	if (init->send_cq == NULL)
		init->send_cq = test_cq_new(host, 4 * TEST_DEPTH + cap->max_send_wr);
	if (init->recv_cq == NULL)
		init->recv_cq = test_cq_new(host, 4 * TEST_DEPTH + cap->max_recv_wr);
	qp = rte_rdma_create_qp(host->pd, init);
	if (qp == NULL)
		fail_msg("no QP: %s", test_log());
	return qp;
}

static uint32_t
full_access(const struct test_host *host)
{
	if (host->info.atomic_cap == RTE_RDMA_ATOMIC_NONE)
		return TEST_ACCESS & ~RTE_RDMA_ACCESS_REMOTE_ATOMIC;
	return TEST_ACCESS;
}

static uint8_t *
new_buffer(struct test_host *host, size_t size, struct rte_rdma_mr **mr)
{
	size_t room = RTE_ALIGN_CEIL(size + 1, PAGE);
	uint8_t *bytes = aligned_alloc(PAGE, room);

	assert_non_null(bytes);
	memset(bytes, 0, room);
	*mr = test_mr_new(host, bytes, size, full_access(host));
	return bytes;
}

void
test_host_share_memory(struct test_host *host, size_t size)
{
	host->memory = new_buffer(host, size, &host->mr);
}

void
test_host_free(struct test_host *host)
{
	while (host->ends != NULL) {
		struct test_end *end = host->ends;

		host->ends = end->next;
		if (end->buf != host->memory)
			free(end->buf);
		free(end);
	}
	free(host->memory);
}

struct test_end *
test_end_new(struct test_host *host, enum rte_rdma_qp_type type, size_t size,
	     const struct rte_rdma_qp_init_attr *init)
{
	struct test_end *end = calloc(1, sizeof(*end));

	assert_non_null(end);
	end->host = host;
	end->next = host->ends;
	host->ends = end;
	end->size = size;
	end->mr = host->mr;
	end->buf = host->memory != NULL ? host->memory : new_buffer(host, size, &end->mr);
	if (init != NULL)
		end->init = *init;
	end->init.qp_type = type;
	end->qp = test_qp_new(host, &end->init);
	end->send_cq = end->init.send_cq;
	end->recv_cq = end->init.recv_cq;
	end->attr = (struct rte_rdma_qp_attr){
		.size = sizeof(end->attr),
		.qkey = TEST_QKEY,
		/* Any longer test crosses the wrap. */
		.sq_psn = 0xffffff - end->init.qp_num % 16,
		.qp_access_flags = full_access(host) & TEST_REMOTE_ACCESS,
		.path_mtu = at_most(RTE_RDMA_MTU_1024, host->port_attr.active_mtu),
		.max_rd_atomic = at_most(16, host->info.max_qp_init_rd_atom),
		.max_dest_rd_atomic = at_most(16, host->info.max_qp_rd_atom),
		.min_rnr_timer = 12,
		.port_num = host->port,
		.timeout = host->net->simulated ? 14 : 18,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};
	return end;
}

struct rte_rdma_ah_attr
test_path(const struct test_host *from, const struct test_host *to)
{
	return (struct rte_rdma_ah_attr){
		.grh = {.dgid = to->gid, .sgid_index = from->gid_index, .hop_limit = 64},
		.dlid = to->port_attr.lid,
		.port_num = from->port,
		.ah_flags = RTE_RDMA_AH_GRH,
	};
}

struct rte_rdma_ah_attr
test_path_to(union rte_rdma_gid gid)
{
	return (struct rte_rdma_ah_attr){.grh = {.dgid = gid, .sgid_index = RTE_RDMA_GID_INDEX_ANY},
					 .port_num = 1,
					 .ah_flags = RTE_RDMA_AH_GRH};
}

enum rte_rdma_qp_state
test_state(struct test_end *end)
{
	struct rte_rdma_qp_attr attr = RTE_RDMA_INIT(attr);

	assert_int_equal(rte_rdma_query_qp(end->qp, &attr, NULL), 0);
	return attr.qp_state;
}

static void
modify(struct test_end *end, enum rte_rdma_qp_state state, uint32_t mask)
{
	end->attr.qp_state = state;
	if (rte_rdma_modify_qp(end->qp, &end->attr, A(STATE) | mask) < 0)
		fail_msg("the QP does not go to state %d: %s", state, test_log());
}

void
test_set_state(struct test_end *end, enum rte_rdma_qp_state state)
{
	modify(end, state, 0);
}

uint32_t
test_qp_mask(enum rte_rdma_qp_type type, enum rte_rdma_qp_state state)
{
	uint32_t path = A(AV) | A(PATH_MTU) | A(DEST_QPN) | A(RQ_PSN);
	uint32_t responder = A(MAX_DEST_RD_ATOMIC) | A(MIN_RNR_TIMER);
	uint32_t requester = A(TIMEOUT) | A(RETRY_CNT) | A(RNR_RETRY) | A(MAX_QP_RD_ATOMIC);
	uint32_t place = A(PORT) | A(PKEY_INDEX), connected = place | A(ACCESS_FLAGS);
	const uint32_t masks[][3] = {
		[RTE_RDMA_QPT_GSI] = {place | A(QKEY), 0, A(SQ_PSN)},
		[RTE_RDMA_QPT_UD] = {place | A(QKEY), 0, A(SQ_PSN)},
		[RTE_RDMA_QPT_UC] = {connected, path, A(SQ_PSN)},
		[RTE_RDMA_QPT_RC] = {connected, path | responder, A(SQ_PSN) | requester},
		[RTE_RDMA_QPT_XRC_SEND] = {connected, path, A(SQ_PSN) | requester},
		[RTE_RDMA_QPT_XRC_RECV] = {connected, path | responder, A(SQ_PSN) | A(TIMEOUT)},
		[RTE_RDMA_QPT_RAW_PACKET] = {A(PORT), 0, 0},
	};

	return A(STATE) | masks[type][state - RTE_RDMA_QPS_INIT];
}

int
test_qp_to_rts(struct rte_rdma_qp *qp, enum rte_rdma_qp_type type, struct rte_rdma_qp_attr attr)
{
	int result = 0;

	attr.size = sizeof(attr);
	for (attr.qp_state = RTE_RDMA_QPS_INIT; attr.qp_state <= RTE_RDMA_QPS_RTS && result == 0;
	     attr.qp_state++)
		result = rte_rdma_modify_qp(qp, &attr, test_qp_mask(type, attr.qp_state));
	return result;
}

void
test_ready(struct test_end *end, enum rte_rdma_qp_state state)
{
	for (unsigned int next = test_state(end) + 1; next <= state; next++)
		modify(end, next,
		       test_qp_mask(end->init.qp_type, next) |
			       (next == RTE_RDMA_QPS_INIT ? end->more_mask : 0));
}

static void
point_at(struct test_end *end, struct test_end *peer)
{
	end->peer = peer;
	end->attr.dest_qp_num = peer->init.qp_num;
	end->attr.rq_psn = peer->attr.sq_psn;
	end->attr.ah_attr = test_path(end->host, peer->host);
}

void
test_introduce(struct test_end *a, struct test_end *b)
{
	point_at(a, b);
	point_at(b, a);
}

void
test_connect(struct test_end *a, struct test_end *b)
{
	test_introduce(a, b);
	if (a->host->net->connect != NULL) {
		a->host->net->connect(a, b);
		return;
	}
	test_ready(a, RTE_RDMA_QPS_RTS);
	test_ready(b, RTE_RDMA_QPS_RTS);
}

struct test_end *
test_pair(struct test_net *net, enum rte_rdma_qp_type type, size_t size)
{
	struct test_end *a = test_end_new(&net->a, type, size, NULL);

	test_connect(a, test_end_new(&net->b, type, size, NULL));
	return a;
}

struct rte_rdma_sge
test_sge(const struct test_end *end, size_t offset, uint32_t length)
{
	return (struct rte_rdma_sge){(uintptr_t)end->buf + offset, length,
				     rte_rdma_mr_lkey(end->mr)};
}

struct rte_rdma_send_wr
test_wr(const struct test_end *end, enum rte_rdma_wr_opcode opcode, const struct rte_rdma_sge *sge)
{
	struct rte_rdma_send_wr wr = {
		.sg_list = sge,
		.num_sge = sge != NULL,
		.opcode = opcode,
		.send_flags = RTE_RDMA_SEND_SIGNALED,
	};

	if (end->peer != NULL && end->init.qp_type != RTE_RDMA_QPT_UD) {
		wr.remote.addr = (uintptr_t)end->peer->buf;
		wr.remote.rkey = rte_rdma_mr_rkey(end->peer->mr);
	}
	return wr;
}

void
test_qp_post(struct rte_rdma_qp *qp, const struct rte_rdma_send_wr *wr)
{
	if (rte_rdma_post_send_burst(qp, wr, 1) != 1)
		fail_msg("opcode %u is not posted: %s; %s", wr->opcode, rte_strerror(rte_errno),
			 test_log());
}

void
test_post_simple(struct test_end *end, enum rte_rdma_wr_opcode opcode, uint32_t length)
{
	struct rte_rdma_sge sge = test_sge(end, 0, length);
	struct rte_rdma_send_wr wr = test_wr(end, opcode, &sge);

	test_post(end, &wr);
}

void
test_qp_post_recv(struct rte_rdma_qp *qp, uint64_t wr_id, struct rte_rdma_sge sge)
{
	if (rte_rdma_post_recv_burst(qp, &(struct rte_rdma_recv_wr){wr_id, &sge, 1}, 1) != 1)
		fail_msg("a receive is not posted: %s; %s", rte_strerror(rte_errno), test_log());
}

void
test_post_recv(struct test_end *end, uint64_t wr_id, size_t offset, uint32_t length)
{
	struct rte_rdma_sge sge = test_sge(end, offset, length);
	struct rte_rdma_recv_wr wr = {.wr_id = wr_id, .sg_list = &sge, .num_sge = 1};

	if (end->init.srq == NULL)
		test_qp_post_recv(end->qp, wr_id, sge);
	else
		assert_int_equal(rte_rdma_post_srq_recv_burst(end->init.srq, &wr, 1), 1);
}

struct rte_rdma_wc
test_wc_at(struct test_net *net, struct rte_rdma_cq *cq, enum rte_rdma_wc_status status,
	   const char *file, int line)
{
	struct test_patience patience = test_patience(net);
	struct rte_rdma_wc wc;

	while (rte_rdma_poll_cq_burst(cq, &wc, 1) == 0) {
		if (test_out_of_patience(net, patience))
			fail_msg("%s:%d: no completion; %s", file, line, test_log());
		test_step(net);
	}
	if (wc.status != status)
		fail_msg("%s:%d: status %s, not %s; %s", file, line,
			 rte_rdma_wc_status_str(wc.status), rte_rdma_wc_status_str(status),
			 test_log());
	return wc;
}

bool
test_stays_empty(struct test_net *net, struct rte_rdma_cq *cq)
{
	struct rte_rdma_wc wc;

	test_settle(net);
	return rte_rdma_poll_cq_burst(cq, &wc, 1) == 0;
}

void
test_fill(void *bytes, size_t length, uint32_t seed)
{
	uint64_t state = seed;

	for (size_t at = 0; at < length; at += sizeof(state)) {
		uint64_t word;

		state = state * 6364136223846793005u + 1442695040888963407u;
		word = (state ^ state >> 32) | 0x0101010101010101;
		if (length - at >= sizeof(word))
			memcpy((uint8_t *)bytes + at, &word, sizeof(word));
		else
			memcpy((uint8_t *)bytes + at, &word, length - at);
	}
}

bool
test_is_zero(const void *bytes, size_t length)
{
	const uint8_t *first = bytes;

	return length == 0 || (first[0] == 0 && memcmp(first, first + 1, length - 1) == 0);
}
