/* SPDX-License-Identifier: BSD-3-Clause */

/* Ring bytes and doorbells. What libmlx4 writes for rdma_verbs is the model for rdma_mlx4. */

#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>

#include <hca.h>

#include "hw_tests.h"

#define BURST 8
#define MAX_SGE 16

static uint8_t payload[1024];
static unsigned int seed;

static uint32_t
below(uint32_t limit)
{
	return rand_r(&seed) % limit;
}

static uint64_t
any64(void)
{
	return (uint64_t)rand_r(&seed) << 33 ^ rand_r(&seed);
}

/* In ERR the card frees each WQE without looking at its keys. */
static struct test_end *
flushing_end(struct test_net *net, enum rte_rdma_qp_type type, uint32_t sges, uint32_t inline_bytes)
{
	struct rte_rdma_qp_init_attr init = {
		.cap = {2 * BURST, 2 * BURST, sges, sges, inline_bytes}};
	struct test_end *end = test_end_new(&net->a, type, 64, &init);

	test_ready(end, RTE_RDMA_QPS_INIT);
	test_set_state(end, RTE_RDMA_QPS_ERR);
	return end;
}

static uint8_t
any_opcode(enum rte_rdma_qp_type type)
{
	uint8_t opcode = below(RTE_RDMA_WR_SEND_WITH_INV + 1);

	if (type == RTE_RDMA_QPT_RAW_PACKET || opcode == RTE_RDMA_WR_BIND_MW)
		return RTE_RDMA_WR_SEND;
	if (type == RTE_RDMA_QPT_UD)
		return RTE_RDMA_WR_SEND + opcode % 2;
	return type == RTE_RDMA_QPT_UC ? opcode % RTE_RDMA_WR_RDMA_READ : opcode;
}

static void
any_send(const struct rte_rdma_qp_init_attr *init, struct rte_rdma_send_wr *wr,
	 struct rte_rdma_sge *sges)
{
	bool is_raw = init->qp_type == RTE_RDMA_QPT_RAW_PACKET;
	uint32_t room = init->cap.max_inline_data;

	*wr = (struct rte_rdma_send_wr){any64(), {sges}, 1, any_opcode(init->qp_type), below(16)};
	wr->imm_data = any64();
	wr->remote.addr = any64();
	wr->remote.rkey = any64() & 0xffffff;
	wr->remote.srqn = any64();
	wr->remote.compare_add = any64();
	wr->remote.swap = any64();
	if (is_raw && below(2))
		wr->send_flags |= RTE_RDMA_SEND_IP_CSUM | RTE_RDMA_SEND_L4_CSUM;
	if (wr->opcode >= RTE_RDMA_WR_RDMA_READ && wr->opcode != RTE_RDMA_WR_SEND_WITH_INV)
		wr->send_flags &= ~RTE_RDMA_SEND_INLINE;
	if (wr->opcode == RTE_RDMA_WR_LOCAL_INV)
		wr->num_sge = 0;
	else if (wr->opcode <= RTE_RDMA_WR_RDMA_READ && below(2))
		wr->num_sge = RTE_MAX(below(RTE_MIN(init->cap.max_send_sge, (uint32_t)MAX_SGE) + 1),
				      (uint32_t)is_raw);
	for (unsigned int i = 0; i < wr->num_sge; i++) {
		uint32_t length = wr->opcode > RTE_RDMA_WR_RDMA_READ ? 8 : 6 + below(1 << 20);

		if (wr->send_flags & RTE_RDMA_SEND_INLINE) {
			length = i == 0 ? 6 + below(room - 5) : below(room + 1);
			room -= length;
		}
		sges[i] = (struct rte_rdma_sge){(uintptr_t)payload + below(64), length,
						0x1000 + below(1 << 30)};
	}
}

/* A WQE without what must differ between two QPs, and without the padding behind inline data. */
static uint32_t
comparable(const struct test_end *end, uint32_t index, const struct rte_rdma_send_wr *wr,
	   uint8_t *bytes)
{
	const struct card_object *qp = hw_card_qp(end);
	struct mlx4_wqe_ctrl_seg *ctrl = (void *)bytes;
	uint32_t size, at = sizeof(*ctrl), qpn;

	memcpy(bytes, card_wqe(&qp->send, index), 1u << qp->send.shift);
	size = (ctrl->fence_size & 0x3f) * 16;
	qpn = be32toh(ctrl->bf_qpn) >> 8;
	assert_true(qpn == 0 || qpn == qp->number);
	memset(ctrl->reserved, 0, sizeof(ctrl->reserved));
	if (qp->type == IBV_QPT_UD) {
		((struct mlx4_av *)(ctrl + 1))->port_pd ^= htobe32(qp->pd->number);
		/* Without a VLAN, libmlx4 copies whatever malloc() left in its address handle. */
		((struct mlx4_wqe_datagram_seg *)(ctrl + 1))->vlan = 0;
		at += sizeof(struct mlx4_wqe_datagram_seg);
	} else if (wr->opcode <= RTE_RDMA_WR_RDMA_WRITE_WITH_IMM) {
		at += sizeof(struct mlx4_wqe_raddr_seg);
	}
	if (!(wr->send_flags & RTE_RDMA_SEND_INLINE) || at == size)
		return size;
	while (RTE_ALIGN_CEIL(at, 16) < size)
		at += sizeof(__be32) + (be32toh(*(__be32 *)(bytes + at)) & ~MLX4_INLINE_SEG);
	return at;
}

static bool
used_blueflame(const struct test_end *end, uint32_t index)
{
	const struct card_object *qp = hw_card_qp(end);
	const struct mlx4_wqe_ctrl_seg *ctrl = (void *)card_wqe(&qp->send, index);
	uint8_t *page = qp->user->pages + CARD_PAGE;
	size_t size = RTE_ALIGN_CEIL((size_t)(ctrl->fence_size & 0x3f) * 16, 64);
	uint32_t doorbell = card_take_doorbell(qp);

	if (doorbell != 0) {
		assert_int_equal(doorbell, qp->number);
		assert_true(test_is_zero(page, CARD_PAGE));
		return false;
	}
	assert_int_equal(be32toh(ctrl->bf_qpn) >> 8, qp->number);
	assert_int_equal(be32toh(ctrl->owner_opcode) >> 8 & 0xffff, index & 0xffff);
	if (test_is_zero(page, CARD_BLUEFLAME))
		page += CARD_BLUEFLAME;
	assert_memory_equal(page, ctrl, size);
	memset(page, 0, size);
	assert_true(test_is_zero(qp->user->pages + CARD_PAGE, CARD_PAGE));
	return true;
}

static void
compare_sends(struct test_end *ends[2], struct rte_rdma_ah *ahs[2], unsigned int *flames)
{
	uint32_t first = hw_card_qp(ends[0])->send.next;
	uint16_t n = below(2) ? 1 : 1 + below(BURST);
	struct rte_rdma_sge sges[BURST][MAX_SGE];
	struct rte_rdma_send_wr wrs[BURST];
	bool flamed[2];

	for (uint16_t i = 0; i < n; i++)
		any_send(&ends[1]->init, &wrs[i], sges[i]);
	for (int side = 0; side < 2; side++) {
		for (uint16_t i = 0; i < n && ahs[side] != NULL; i++)
			wrs[i].ud.ah = ahs[side];
		if (rte_rdma_post_send_burst(ends[side]->qp, wrs, n) != n)
			fail_msg("%s", test_log());
		flamed[side] = used_blueflame(ends[side], first);
		/* libmlx4 leaves a fresh ring of 1,024-byte WQEs unstamped. */
		if (side == 1 || hw_card_qp(ends[side])->send.shift < 10)
			card_check_stamps(hw_card_qp(ends[side]));
	}
	assert_int_equal(flamed[0], flamed[1]);
	*flames += flamed[1];
	for (uint16_t i = 0; i < n; i++) {
		uint8_t model[1024], ours[1024];
		uint32_t size = comparable(ends[0], first + i, &wrs[i], model);

		assert_int_equal(comparable(ends[1], first + i, &wrs[i], ours), size);
		assert_memory_equal(model, ours, size);
	}
	for (int side = 0; side < 2; side++)
		for (uint16_t i = 0; i < n; i++)
			assert_int_equal(hw_wc(ends[side]->send_cq, WR_FLUSH_ERR).wr_id,
					 wrs[i].wr_id);
}

static struct card_ring *
receive_ring(const struct test_end *end)
{
	struct ibv_wq *wq = ((struct hca_qp *)end->qp)->wq;

	return &(wq != NULL ? card_find(CARD_WQ, wq->wq_num) : hw_card_qp(end))->receive;
}

static void
compare_receives(struct test_end *ends[2])
{
	const struct card_ring *model = receive_ring(ends[0]), *ours = receive_ring(ends[1]);
	uint16_t n = 1 + below(BURST);
	struct rte_rdma_sge sges[BURST][MAX_SGE];
	struct rte_rdma_recv_wr wrs[BURST];

	for (uint16_t i = 0; i < n; i++) {
		wrs[i] = (struct rte_rdma_recv_wr){any64(), sges[i],
						   below(ends[1]->init.cap.max_recv_sge + 1)};
		for (unsigned int j = 0; j < wrs[i].num_sge; j++)
			sges[i][j] = (struct rte_rdma_sge){any64(), 1 + below(1 << 20),
							   0x1000 + below(1 << 30)};
	}
	for (int side = 0; side < 2; side++)
		assert_int_equal(rte_rdma_post_recv_burst(ends[side]->qp, wrs, n), n);
	assert_memory_equal(model->entries, ours->entries, (size_t)model->count << model->shift);
	assert_int_equal(*model->record, *ours->record);
	for (int side = 0; side < 2; side++) {
		for (uint16_t i = 0; i < n; i++) {
			struct rte_rdma_wc wc = hw_wc(ends[side]->recv_cq, WR_FLUSH_ERR);

			assert_int_equal(wc.wr_id, wrs[i].wr_id);
			assert_int_equal(wc.qp_num, ends[side]->init.qp_num);
		}
	}
}

static void
our_rings_are_those_of_libmlx4(void **state __rte_unused)
{
	static const uint8_t types[] = {RTE_RDMA_QPT_RC, RTE_RDMA_QPT_UC, RTE_RDMA_QPT_UD,
					RTE_RDMA_QPT_RAW_PACKET};
	static const uint32_t shapes[][2] = {{1, 8}, {4, 64}, {8, 200}, {MAX_SGE, 400}, {2, 800}};
	struct test_net *nets[] = {hw_open(HW_VERBS, CARD_ETH_PORT),
				   hw_open(HW_MLX4, CARD_ETH_PORT)};
	unsigned int flames = 0;

	seed = 7;
	test_fill(payload, sizeof(payload), 1);
	for (size_t i = 0; i < RTE_DIM(types) * RTE_DIM(shapes); i++) {
		const uint32_t *shape = shapes[i / RTE_DIM(types)];
		uint8_t type = types[i % RTE_DIM(types)];
		struct rte_rdma_ah *ahs[2] = {0};
		struct test_end *ends[2];

		for (int side = 0; side < 2; side++) {
			struct rte_rdma_ah_attr path = test_path(&nets[side]->a, &nets[side]->b);

			path.sl = 3;
			path.grh.flow_label = 0x12345;
			ends[side] = flushing_end(nets[side], type, shape[0], shape[1]);
			if (type == RTE_RDMA_QPT_UD)
				ahs[side] = rte_rdma_create_ah(nets[side]->a.pd, &path);
		}
		for (int round = 0; round < 100; round++) {
			compare_sends(ends, ahs, &flames);
			compare_receives(ends);
		}
	}
	assert_true(flames > 100);
}

static struct {
	const struct card_object *qp;
	void *page;
	uint32_t last_word;
	unsigned int traps;
} trap;

static void
on_doorbell(int signal __rte_unused)
{
	trap.traps++;
	trap.last_word = *(uint32_t *)card_wqe(&trap.qp->send, 31);
	mprotect(trap.page, CARD_PAGE, PROT_WRITE);
}

/* The first write to the doorbell's page is caught: the whole burst must stand by then. */
static void
a_burst_rings_once_at_its_end(void **state)
{
	struct test_end *end = test_pair(hw_open(*state, CARD_IB_PORT), RTE_RDMA_QPT_RC, 64);
	struct sigaction catching = {.sa_handler = on_doorbell}, before;
	struct mlx4dv_qp rings = {0};
	struct mlx4dv_obj objects = {.qp = {((struct hca_qp *)end->qp)->ibv, &rings}};
	struct rte_rdma_sge sge = test_sge(end, 0, 8);
	struct rte_rdma_send_wr wrs[32];

	for (size_t i = 0; i < RTE_DIM(wrs); i++)
		wrs[i] = test_wr(end, RTE_RDMA_WR_RDMA_WRITE, &sge);
	assert_int_equal(mlx4dv_init_obj(&objects, MLX4DV_OBJ_QP), 0);
	trap.qp = hw_card_qp(end);
	trap.page = RTE_PTR_ALIGN_FLOOR(rings.sdb, CARD_PAGE);
	trap.traps = 0;
	sigaction(SIGSEGV, &catching, &before);
	mprotect(trap.page, CARD_PAGE, PROT_NONE);
	assert_int_equal(rte_rdma_post_send_burst(end->qp, wrs, 0), 0);
	assert_int_equal(rte_rdma_post_send_burst(end->qp, wrs, RTE_DIM(wrs)), RTE_DIM(wrs));
	sigaction(SIGSEGV, &before, NULL);
	assert_int_equal(trap.traps, 1);
	assert_int_equal(be32toh(trap.last_word), MLX4_OPCODE_RDMA_WRITE);
	assert_int_equal(card_take_doorbell(trap.qp), end->init.qp_num);
}

static void
blueflame_alternates_and_can_be_turned_off(void **state __rte_unused)
{
	struct test_end *on = test_pair(hw_open(HW_MLX4, CARD_IB_PORT), RTE_RDMA_QPT_RC, 64);
	struct test_end *off =
		test_pair(hw_open("rdma_mlx4_1,ibdev=" CARD_NAME ",BlueFlame=off", CARD_IB_PORT),
			  RTE_RDMA_QPT_RC, 64);
	const uint8_t *page = hw_card_qp(on)->user->pages + CARD_PAGE;

	for (uint32_t i = 0; i < 4; i++) {
		test_post_simple(on, RTE_RDMA_WR_RDMA_READ, 8);
		assert_false(test_is_zero(page + i % 2 * CARD_BLUEFLAME, CARD_BLUEFLAME));
		assert_true(used_blueflame(on, i));
		test_post_simple(off, RTE_RDMA_WR_RDMA_READ, 8);
		assert_false(used_blueflame(off, i));
		hw_wc(on->send_cq, SUCCESS);
	}
}

static void
count_call(struct rte_rdma_cq *cq __rte_unused, void *calls)
{
	__atomic_fetch_add((unsigned int *)calls, 1, __ATOMIC_RELEASE);
}

static void
each_arm_has_the_next_sequence_number(void **state)
{
	struct test_net *net = hw_open(*state, CARD_IB_PORT);
	static unsigned int calls;
	struct rte_rdma_cq_attr attr =
		RTE_RDMA_INIT(attr, .cqe = 4, .comp_handler = count_call, .context = &calls);
	struct rte_rdma_qp_init_attr init = {.send_cq = rte_rdma_create_cq(net->a.dev_id, &attr)};
	struct test_end *end = test_end_new(&net->a, RTE_RDMA_QPT_RC, 64, &init);
	const struct card_object *cq = hw_card_qp(end)->send_cq;
	const __be64 *doorbell = (const void *)(cq->user->pages + MLX4_CQ_DOORBELL);

	calls = 0;
	test_connect(end, test_end_new(&net->b, RTE_RDMA_QPT_RC, 64, NULL));
	for (uint64_t round = 0; round < 10; round++) {
		uint64_t sequence = ((round + 1) & 3) << 28;

		assert_int_equal(rte_rdma_req_notify_cq(end->send_cq, RTE_RDMA_NOTIFY_SOLICITED),
				 0);
		assert_int_equal(be64toh(*doorbell),
				 (sequence | MLX4_CQ_DB_REQ_NOT_SOL | cq->number) << 32 | round);
		assert_int_equal(rte_rdma_req_notify_cq(end->send_cq, RTE_RDMA_NOTIFY_NEXT), 0);
		assert_int_equal(be32toh(cq->receive.record[1]),
				 sequence | MLX4_CQ_DB_REQ_NOT | round);
		test_post_simple(end, RTE_RDMA_WR_RDMA_WRITE, 8);
		hw_wc(end->send_cq, SUCCESS);
		assert_int_equal(be32toh(cq->receive.record[0]), round + 1);
		test_until(net, __atomic_load_n(&calls, __ATOMIC_ACQUIRE) == round + 1);
	}
}

int
hw_ring_tests(void)
{
	static const struct CMUnitTest tests[] = {
		HW_ON_MLX4(our_rings_are_those_of_libmlx4),
		HW_ON_BOTH(a_burst_rings_once_at_its_end),
		HW_ON_MLX4(blueflame_alternates_and_can_be_turned_off),
		HW_ON_BOTH(each_arm_has_the_next_sequence_number),
	};

	return cmocka_run_group_tests_name("rings", tests, NULL, NULL);
}
