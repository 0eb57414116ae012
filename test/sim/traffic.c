/* SPDX-License-Identifier: BSD-3-Clause */

#include <stdlib.h>

#include <rte_mbuf.h>

#include "traffic.h"

#define GUARD_BYTE 0xa5
#define MAX_INLINE 200
#define MAX_SGE 4
#define MAX_MBUF_PIECE 1500

static void
fill_randomly(struct sim_fabric *fabric, uint8_t *bytes, size_t length)
{
	uint64_t word = sim_random(fabric);
	size_t at;

	for (at = 0; at + sizeof(word) <= length;
	     at += sizeof(word), word = word * 6364136223846793005u + 1)
		memcpy(bytes + at, &word, sizeof(word));
	memcpy(bytes + at, &word, length - at);
}

static void *
allocate(size_t size)
{
	void *bytes = malloc(size + 1);

	assert_non_null(bytes);
	return bytes;
}

static void
open_memory(struct traffic_memory *memory, struct sim_host *host, size_t size, uint32_t access)
{
	uint8_t *block = allocate(size + 2 * (size_t)TRAFFIC_GUARD);

	memset(block, GUARD_BYTE, size + 2 * (size_t)TRAFFIC_GUARD);
	*memory = (struct traffic_memory){.bytes = block + TRAFFIC_GUARD, .size = size};
	memory->mr = rte_rdma_reg_mr(host->hca.pd, memory->bytes, size, access);
	assert_non_null(memory->mr);
	memory->key = rte_rdma_mr_lkey(memory->mr);
}

void
traffic_deregister(struct traffic_memory *memory)
{
	if (memory->mr == NULL)
		return;
	assert_int_equal(rte_rdma_dereg_mr(memory->mr), 0);
	memory->mr = NULL;
	/* New bytes: a packet that still read the region would deliver the wrong ones. */
	memset(memory->bytes, GUARD_BYTE, memory->size);
}

static bool
untouched(const uint8_t *bytes, size_t length)
{
	return length == 0 || (bytes[0] == GUARD_BYTE && memcmp(bytes, bytes + 1, length - 1) == 0);
}

static void
audit_memory(const struct traffic_end *end, const struct traffic_memory *memory)
{
	traffic_require(end, untouched(memory->bytes - TRAFFIC_GUARD, TRAFFIC_GUARD));
	traffic_require(end, untouched(memory->bytes + memory->size, TRAFFIC_GUARD));
	traffic_require(end, memory->mr != NULL || untouched(memory->bytes, memory->size));
}

void
traffic_open(struct traffic_end *end, struct sim_host *host, struct traffic_end *peer)
{
	struct sim_fabric *fabric = host->fabric;
	struct rte_rdma_qp_init_attr init = RTE_RDMA_INIT(
		init, .qp_type = RTE_RDMA_QPT_RC,
		.cap = {TRAFFIC_DEPTH, TRAFFIC_DEPTH,
			MAX_SGE + TRAFFIC_MAX_MESSAGE / MAX_MBUF_PIECE, MAX_SGE, MAX_INLINE});

	*end = (struct traffic_end){.host = host,
				    .peer = peer,
				    .quota = sim_below(fabric, TRAFFIC_MAX_REQUESTS),
				    .takes_mbufs = sim_chance(fabric, 0.15)};
	end->cq = init.send_cq = init.recv_cq = test_cq_new(&host->hca, 2 * TRAFFIC_DEPTH);
	init.flags = end->takes_mbufs ? RTE_RDMA_QP_RECV_MBUF : 0;
	end->qp = test_qp_new(&host->hca, &init);
	open_memory(&end->target, host, TRAFFIC_REGION, TEST_ACCESS);
	open_memory(&end->local, host, (size_t)TRAFFIC_DEPTH * TRAFFIC_MAX_MESSAGE,
		    RTE_RDMA_ACCESS_LOCAL_WRITE);
	open_memory(&end->inbox, host, (size_t)TRAFFIC_DEPTH * TRAFFIC_MAX_MESSAGE,
		    RTE_RDMA_ACCESS_LOCAL_WRITE);
	end->model = memset(allocate(TRAFFIC_REGION), GUARD_BYTE, TRAFFIC_REGION);
}

static uint8_t *
slot_of(const struct traffic_memory *memory, uint32_t number)
{
	return memory->bytes + (size_t)(number % TRAFFIC_DEPTH) * TRAFFIC_MAX_MESSAGE;
}

static uint8_t
split(struct sim_fabric *fabric, struct rte_rdma_sge *sges, const uint8_t *bytes, uint32_t length,
      uint32_t key)
{
	uint8_t n = sim_chance(fabric, 0.6) ? 1 : 1 + sim_below(fabric, MAX_SGE);

	for (uint8_t i = 0; i < n; i++) {
		uint32_t part = i + 1 == n ? length : sim_below(fabric, length + 1);

		sges[i] = (struct rte_rdma_sge){(uintptr_t)bytes, part, key};
		bytes += part;
		length -= part;
	}
	return n;
}

static uint8_t
wrap_in_mbufs(struct sim_fabric *fabric, struct rte_mbuf **mbufs, const uint8_t *bytes,
	      uint32_t length)
{
	uint8_t n = 0;

	while (length != 0) {
		struct rte_mbuf *mbuf = rte_pktmbuf_alloc(sim_pool);
		uint32_t part = RTE_MIN(length, MAX_MBUF_PIECE + sim_below(fabric, MAX_MBUF_PIECE));

		assert_non_null(mbuf);
		memcpy(rte_pktmbuf_append(mbuf, part), bytes, part);
		if (n != 0 && sim_chance(fabric, 0.5))
			assert_int_equal(rte_pktmbuf_chain(mbufs[n - 1], mbuf), 0);
		else
			mbufs[n++] = mbuf;
		bytes += part;
		length -= part;
	}
	return n;
}

static uint32_t
random_length(struct sim_fabric *fabric)
{
	switch (sim_below(fabric, 8)) {
	case 0:
		return sim_below(fabric, TRAFFIC_MAX_MESSAGE + 1);
	case 1:
		return (256u << sim_below(fabric, 5)) * (1 + sim_below(fabric, 3)) - 1 +
		       sim_below(fabric, 3);
	case 2:
		return sim_below(fabric, 6);
	case 3:
		return sim_below(fabric, 3000);
	default:
		return sim_below(fabric, 300);
	}
}

/* Only a fence keeps a later request from changing what an earlier READ returns. */
static bool
overtakes_a_read(const struct traffic_end *end, const struct traffic_request *request)
{
	for (uint32_t i = end->completed; i < end->posted; i++) {
		const struct traffic_request *read = &end->requests[i];

		if (read->opcode == RTE_RDMA_WR_RDMA_READ &&
		    read->offset < request->offset + request->length &&
		    request->offset < read->offset + read->length)
			return true;
	}
	return false;
}

static bool
is_atomic(uint8_t opcode)
{
	return opcode == RTE_RDMA_WR_ATOMIC_CMP_AND_SWP ||
	       opcode == RTE_RDMA_WR_ATOMIC_FETCH_AND_ADD;
}

static bool
returns_data(uint8_t opcode)
{
	return opcode == RTE_RDMA_WR_RDMA_READ || is_atomic(opcode);
}

static bool
uses_a_receive(uint8_t opcode)
{
	return opcode == RTE_RDMA_WR_SEND || opcode == RTE_RDMA_WR_SEND_WITH_IMM ||
	       opcode == RTE_RDMA_WR_RDMA_WRITE_WITH_IMM;
}

static bool
touches_the_target(const struct traffic_request *request)
{
	return request->length != 0 && request->opcode != RTE_RDMA_WR_SEND &&
	       request->opcode != RTE_RDMA_WR_SEND_WITH_IMM;
}

static void
apply_to_model(struct traffic_end *end, struct traffic_request *request,
	       struct rte_rdma_send_wr *wr)
{
	struct sim_fabric *fabric = end->host->fabric;
	uint8_t *at = end->model + request->offset;
	uint64_t word;

	if (returns_data(request->opcode))
		memcpy(request->data, at, request->length);
	else
		fill_randomly(fabric, request->data, request->length);
	if (request->opcode <= RTE_RDMA_WR_RDMA_WRITE_WITH_IMM)
		memcpy(at, request->data, request->length);
	if (!is_atomic(request->opcode))
		return;
	memcpy(&word, at, sizeof(word));
	wr->remote.swap = sim_random(fabric);
	wr->remote.compare_add = sim_chance(fabric, 0.5) ? word : sim_random(fabric);
	if (request->opcode == RTE_RDMA_WR_ATOMIC_FETCH_AND_ADD)
		word += wr->remote.compare_add;
	else if (word == wr->remote.compare_add)
		word = wr->remote.swap;
	memcpy(at, &word, sizeof(word));
}

/* Into the guard, where a byte that got through would show. */
static void
overreach(struct traffic_end *end, struct traffic_request *request)
{
	request->offset = TRAFFIC_REGION - request->length +
			  (is_atomic(request->opcode)	      ? sizeof(uint64_t) :
			   sim_chance(end->host->fabric, 0.5) ? 1 :
								1 + sim_below(end->host->fabric,
									      TRAFFIC_GUARD));
	request->forbidden = end->doomed = end->peer->doomed = true;
	fill_randomly(end->host->fabric, request->data, request->length);
}

static void
post_request(struct traffic_end *end)
{
	struct sim_fabric *fabric = end->host->fabric;
	struct traffic_request *request = &end->requests[end->posted];
	struct rte_rdma_send_wr wr = {.wr_id = end->posted, .imm_data = ~end->posted};
	uint8_t *slot = slot_of(&end->local, end->posted);
	struct rte_mbuf *mbufs[TRAFFIC_MAX_MESSAGE / MAX_MBUF_PIECE + 1];
	struct rte_rdma_sge sges[MAX_SGE];
	bool atomic;

	wr.opcode = request->opcode = sim_below(fabric, RTE_RDMA_WR_ATOMIC_FETCH_AND_ADD + 1);
	atomic = is_atomic(wr.opcode);
	request->length = atomic ? sizeof(uint64_t) : random_length(fabric);
	request->offset = atomic ? 8 * sim_below(fabric, 4) :
				   sim_below(fabric, TRAFFIC_REGION - request->length + 1);
	request->signaled =
		sim_chance(fabric, 0.6) || end->posted % 8 == 7 || end->posted + 1 == end->quota;
	request->data = allocate(request->length);
	if (touches_the_target(request) && sim_chance(fabric, 0.002))
		overreach(end, request);
	else
		apply_to_model(end, request, &wr);

	wr.remote.addr = (uintptr_t)end->peer->target.bytes + request->offset;
	wr.remote.rkey = end->peer->target.key;
	wr.send_flags = request->signaled ? RTE_RDMA_SEND_SIGNALED : 0;
	if (sim_chance(fabric, 0.05) ||
	    (wr.opcode != RTE_RDMA_WR_RDMA_READ && overtakes_a_read(end, request)))
		wr.send_flags |= RTE_RDMA_SEND_FENCE;
	wr.sg_list = sges;
	if (atomic) {
		sges[wr.num_sge++] =
			(struct rte_rdma_sge){(uintptr_t)slot, request->length, end->local.key};
	} else if (!returns_data(wr.opcode) && sim_chance(fabric, 0.15)) {
		wr.send_flags |= RTE_RDMA_SEND_MBUF;
		wr.mbufs = mbufs;
		wr.num_sge = wrap_in_mbufs(fabric, mbufs, request->data, request->length);
	} else if (!returns_data(wr.opcode) && request->length <= MAX_INLINE &&
		   sim_chance(fabric, 0.5)) {
		wr.send_flags |= RTE_RDMA_SEND_INLINE;
		wr.num_sge = split(fabric, sges, request->data, request->length, 0);
	} else {
		if (!returns_data(wr.opcode) && end->local.mr != NULL)
			memcpy(slot, request->data, request->length);
		wr.num_sge = split(fabric, sges, slot, request->length, end->local.key);
	}
	traffic_require(end, rte_rdma_post_send_burst(end->qp, &wr, 1) == 1);
	end->posted++;
}

static void
post_receive(struct traffic_end *end)
{
	struct rte_rdma_sge sges[MAX_SGE];
	struct rte_rdma_recv_wr wr = {.wr_id = end->receives_posted, .sg_list = sges};

	wr.num_sge = split(end->host->fabric, sges, slot_of(&end->inbox, end->receives_posted),
			   TRAFFIC_MAX_MESSAGE, end->inbox.key);
	traffic_require(end, rte_rdma_post_recv_burst(end->qp, &wr, 1) == 1);
	end->receives_posted++;
}

static void
check_sent(struct traffic_end *end, const struct rte_rdma_wc *wc)
{
	bool succeeded = wc->status == RTE_RDMA_WC_SUCCESS;

	traffic_require(end, wc->wr_id >= end->completed && wc->wr_id < end->posted);
	traffic_require(end, succeeded ? end->requests[wc->wr_id].signaled : end->doomed);
	traffic_require(end, !end->send_failed || (wc->status == RTE_RDMA_WC_WR_FLUSH_ERR &&
						   wc->wr_id == end->completed));
	for (; end->completed <= wc->wr_id; end->completed++) {
		const struct traffic_request *request = &end->requests[end->completed];
		bool named = end->completed == wc->wr_id;

		traffic_require(end, named || !request->signaled);
		if (named && !succeeded)
			continue;
		traffic_require(end, !request->forbidden);
		end->succeeded++;
		if (returns_data(request->opcode) && end->local.mr != NULL)
			traffic_require(end, memcmp(slot_of(&end->local, end->completed),
						    request->data, request->length) == 0);
	}
	end->send_failed = !succeeded;
}

static void
check_message(struct traffic_end *end, const struct rte_rdma_wc *wc,
	      const struct traffic_request *request)
{
	uint8_t *slot = slot_of(&end->inbox, end->receives_completed);
	uint8_t flat[TRAFFIC_MAX_MESSAGE];

	traffic_require(end, wc->byte_len == request->length && !request->forbidden);
	traffic_require(end, ((wc->wc_flags & RTE_RDMA_WC_WITH_IMM) != 0) ==
				     (request->opcode != RTE_RDMA_WR_SEND));
	traffic_require(end, request->opcode == RTE_RDMA_WR_SEND || wc->imm_data == ~end->arrived);
	traffic_require(end, (wc->opcode == RTE_RDMA_WC_RECV) ==
				     (request->opcode != RTE_RDMA_WR_RDMA_WRITE_WITH_IMM));
	if (wc->opcode != RTE_RDMA_WC_RECV)
		return;
	if (end->takes_mbufs) {
		traffic_require(end, wc->mbuf != NULL && wc->mbuf->pkt_len == request->length);
		traffic_require(end, memcmp(rte_pktmbuf_read(wc->mbuf, 0, request->length, flat),
					    request->data, request->length) == 0);
		rte_pktmbuf_free(wc->mbuf);
	} else if (end->inbox.mr != NULL) {
		traffic_require(end, memcmp(slot, request->data, request->length) == 0);
		traffic_require(end,
				untouched(slot + request->length,
					  RTE_MIN(TRAFFIC_MAX_MESSAGE - request->length, 64u)));
		memset(slot, GUARD_BYTE, request->length);
	}
}

static uint32_t
next_message(const struct traffic_end *end)
{
	uint32_t next = end->arrived;

	while (next < end->peer->posted && !uses_a_receive(end->peer->requests[next].opcode))
		next++;
	return next;
}

static void
check_received(struct traffic_end *end, const struct rte_rdma_wc *wc)
{
	traffic_require(end, end->takes_mbufs || (wc->wr_id == end->receives_completed &&
						  wc->wr_id < end->receives_posted));
	if (wc->status != RTE_RDMA_WC_SUCCESS) {
		traffic_require(end, end->doomed);
		end->recv_failed = true;
	} else {
		end->arrived = next_message(end);
		traffic_require(end, !end->recv_failed && end->arrived < end->peer->posted);
		check_message(end, wc, &end->peer->requests[end->arrived]);
		end->arrived++;
	}
	end->receives_completed++;
}

void
traffic_run(struct traffic_end *end)
{
	struct sim_fabric *fabric = end->host->fabric;
	struct rte_rdma_wc wc;

	while (rte_rdma_poll_cq_burst(end->cq, &wc, 1) == 1) {
		traffic_require(end, end->qp != NULL && wc.qp_num == rte_rdma_qp_num(end->qp));
		if (wc.opcode & RTE_RDMA_WC_RECV)
			check_received(end, &wc);
		else
			check_sent(end, &wc);
	}
	if (!end->ready)
		return;
	for (uint32_t n = 1 + sim_below(fabric, 8);
	     n != 0 && end->posted < end->quota && end->posted - end->completed < TRAFFIC_DEPTH;
	     n--)
		post_request(end);
	if (end->takes_mbufs || end->recv_failed)
		return;
	/* Now and then the receiver is slow. */
	if (fabric->now >= end->receive_at && end->receives_posted == end->receives_completed) {
		for (uint32_t n = 1 + sim_below(fabric, TRAFFIC_DEPTH); n != 0; n--)
			post_receive(end);
		end->receive_at = sim_chance(fabric, 0.3) ?
					  fabric->now + sim_below(fabric, 500 * TEST_US) :
					  0;
	}
	if (fabric->now < end->receive_at)
		sim_wake(end->host, end->receive_at);
}

bool
traffic_is_done(const struct traffic_end *end)
{
	if (end->doomed)
		return !end->ready || end->completed == end->quota;
	return end->ready && end->completed == end->quota && next_message(end) == end->peer->posted;
}

/* A request that did not succeed may have been executed in part, unless it was forbidden. */
static void
audit_target(const struct traffic_end *end)
{
	const uint8_t *target = end->peer->target.bytes;

	for (uint32_t i = end->succeeded; i < end->posted; i++) {
		const struct traffic_request *request = &end->requests[i];

		if (touches_the_target(request) && request->opcode != RTE_RDMA_WR_RDMA_READ &&
		    !request->forbidden)
			memcpy(end->model + request->offset, target + request->offset,
			       request->length);
	}
	traffic_require(end, memcmp(end->model, target, TRAFFIC_REGION) == 0);
}

void
traffic_audit(const struct traffic_end *end)
{
	audit_memory(end, &end->target);
	audit_memory(end, &end->local);
	audit_memory(end, &end->inbox);
	if (end->peer->target.mr != NULL)
		audit_target(end);
}

void
traffic_close(struct traffic_end *end)
{
	struct traffic_memory *memories[] = {&end->target, &end->local, &end->inbox};

	if (end->qp != NULL)
		assert_int_equal(rte_rdma_destroy_qp(end->qp), 0);
	assert_int_equal(rte_rdma_destroy_cq(end->cq), 0);
	for (size_t i = 0; i < RTE_DIM(memories); i++) {
		if (memories[i]->mr != NULL)
			assert_int_equal(rte_rdma_dereg_mr(memories[i]->mr), 0);
		free(memories[i]->bytes - TRAFFIC_GUARD);
	}
	for (uint32_t i = 0; i < end->posted; i++)
		free(end->requests[i].data);
	free(end->model);
}
