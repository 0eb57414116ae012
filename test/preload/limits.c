/* SPDX-License-Identifier: BSD-3-Clause */

/* At the device's limits: all up to them is granted, and what is beyond is refused whole. */

#include <netinet/in.h>
#include <rdma/rdma_cma.h>
#include "user.h"

#define UNUSED __attribute__((unused))

/* WRITEs of one byte each to the peer's first bytes; number `bad` is a READ of inline data. */
static int
post_batch(struct end *a, const struct end *b, int count, int bad)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(a->qp);

	ibv_wr_start(qp);
	for (int i = 0; i < count; i++) {
		qp->wr_id = i;
		qp->wr_flags = 0;
		if (i == bad)
			ibv_wr_rdma_read(qp, b->mr->rkey, (uintptr_t)b->buffer);
		else
			ibv_wr_rdma_write(qp, b->mr->rkey, (uintptr_t)b->buffer + i);
		if (i == bad || i % 2 != 0)
			ibv_wr_set_inline_data(qp, a->buffer, 1);
		else
			ibv_wr_set_sge(qp, a->mr->lkey, (uintptr_t)a->buffer, 1);
	}
	return ibv_wr_complete(qp);
}

/* The next completions are those of a fresh batch, so nothing else has run before it. */
static void
assert_nothing_ran(struct end *a, struct end *b)
{
	assert_int_equal(post(a, IBV_WR_RDMA_READ, 0, end_card(b)), 0);
	assert_int_equal(next_completion(a->cq).opcode, IBV_WC_RDMA_READ);
	assert_int_equal(b->buffer[0], 0);
	assert_int_equal(post_batch(a, b, QUEUE_DEPTH, -1), 0);
	for (int i = 0; i < QUEUE_DEPTH; i++) {
		assert_int_equal(next_completion(a->cq).wr_id, i);
		assert_int_equal(b->buffer[i], a->buffer[0]);
	}
	end_close(a);
	end_close(b);
}

static void
a_batch_that_does_not_fit_posts_nothing(void **state UNUSED)
{
	struct end a, b;

	pair_open(&a, &b);
	a.buffer[0] = 1;
	for (int i = 0; i < QUEUE_DEPTH - 2; i++)
		assert_int_equal(post(&a, IBV_WR_RDMA_WRITE, 0, end_card(&b)), 0);
	assert_int_equal(post_batch(&a, &b, QUEUE_DEPTH, -1), ENOMEM);
	assert_int_equal(post_batch(&a, &b, 3, -1), ENOMEM);
	for (int i = 0; i < QUEUE_DEPTH - 2; i++)
		assert_int_equal(next_completion(a.cq).status, IBV_WC_SUCCESS);
	assert_nothing_ran(&a, &b);
}

static void
a_batch_with_a_bad_request_posts_nothing(void **state UNUSED)
{
	struct end a, b;

	pair_open(&a, &b);
	a.buffer[0] = 1;
	for (int bad = 0; bad < 5; bad++)
		assert_int_equal(post_batch(&a, &b, 5, bad), EINVAL);
	assert_nothing_ran(&a, &b);
}

static void
a_depth_above_the_limit_is_refused(void **state UNUSED)
{
	struct ibv_qp_attr attr = {.qp_state = IBV_QPS_SQD};
	struct ibv_qp_init_attr init;
	struct ibv_device_attr device;
	struct end a, b;

	pair_open(&a, &b);
	assert_int_equal(ibv_query_device(a.context, &device), 0);
	assert_int_equal(ibv_modify_qp(a.qp, &attr, IBV_QP_STATE), 0);
	attr.max_rd_atomic = device.max_qp_init_rd_atom + 1;
	attr.max_dest_rd_atomic = device.max_qp_rd_atom + 1;
	assert_int_equal(ibv_modify_qp(a.qp, &attr, IBV_QP_MAX_QP_RD_ATOMIC), EINVAL);
	assert_int_equal(ibv_modify_qp(a.qp, &attr, IBV_QP_MAX_DEST_RD_ATOMIC), EINVAL);
	attr.max_rd_atomic = attr.max_dest_rd_atomic = 128;
	assert_int_equal(
		ibv_modify_qp(a.qp, &attr, IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_MAX_DEST_RD_ATOMIC), 0);
	assert_int_equal(ibv_query_qp(a.qp, &attr, IBV_QP_MAX_QP_RD_ATOMIC, &init), 0);
	assert_int_equal(attr.max_rd_atomic, 128);
	assert_int_equal(attr.max_dest_rd_atomic, 128);
	end_close(&a);
	end_close(&b);
}

/* Closing the context then destroys them. */
#define assert_exactly(limit, before, made)                 \
	do {                                                \
		int count_ = before;                        \
		while (count_ <= (limit) && (made) != NULL) \
			count_++;                           \
		assert_int_equal(count_, limit);            \
		assert_int_equal(errno, ENOMEM);            \
	} while (0)

struct device {
	struct ibv_context *context;
	struct ibv_device_attr attr;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
};

static struct device
open_empty_device(void)
{
	struct device device = {.context = open_device()};

	assert_int_equal(ibv_query_device(device.context, &device.attr), 0);
	assert_non_null(device.pd = ibv_alloc_pd(device.context));
	assert_non_null(device.cq = ibv_create_cq(device.context, 1, NULL, NULL, 0));
	return device;
}

static void
every_advertised_qp_can_be_had(void **state UNUSED)
{
	struct device device = open_empty_device();
	struct ibv_qp_init_attr qp = {.send_cq = device.cq,
				      .recv_cq = device.cq,
				      .cap = {256, 256, 1, 1},
				      .qp_type = IBV_QPT_RC};

	assert_exactly(device.attr.max_qp, 0, ibv_create_qp(device.pd, &qp));
	assert_int_equal(ibv_close_device(device.context), 0);
}

static void
every_advertised_group_can_be_joined(void **state UNUSED)
{
	struct device device = open_empty_device();
	struct ibv_qp_init_attr init = {.send_cq = device.cq,
					.recv_cq = device.cq,
					.cap = {1, 1, 1, 1},
					.qp_type = IBV_QPT_UD};
	union ibv_gid group = {.raw = {[10] = 0xff, 0xff, 239, 1}};
	struct ibv_qp *qp = NULL;

	for (int i = 0; i < device.attr.max_mcast_qp_attach; i++) {
		assert_non_null(qp = ibv_create_qp(device.pd, &init));
		assert_int_equal(ibv_attach_mcast(qp, &group, 0), 0);
	}
	for (int i = 1; i < device.attr.max_mcast_grp; i++) {
		group.raw[14] = i >> 8;
		group.raw[15] = i;
		assert_int_equal(ibv_attach_mcast(qp, &group, 0), 0);
	}
	assert_int_equal(ibv_close_device(device.context), 0);
}

static void
every_other_advertised_object_can_be_had(void **state UNUSED)
{
	struct device device = open_empty_device();
	struct ibv_srq_init_attr srq = {.attr = {.max_wr = 32, .max_sge = 1}};
	struct ibv_ah_attr path = {.is_global = 1, .port_num = 1, .grh.sgid_index = 1};

	assert_int_equal(ibv_query_gid(device.context, 1, 1, &path.grh.dgid), 0);
	assert_exactly(device.attr.max_srq, 0, ibv_create_srq(device.pd, &srq));
	assert_exactly(device.attr.max_cq, 1, ibv_create_cq(device.context, 1, NULL, NULL, 0));
	assert_exactly(device.attr.max_mr, 0, ibv_reg_mr(device.pd, &device, sizeof(device), 0));
	assert_exactly(device.attr.max_mw, 0, ibv_alloc_mw(device.pd, IBV_MW_TYPE_1));
	assert_exactly(device.attr.max_ah, 0, ibv_create_ah(device.pd, &path));
	assert_exactly(device.attr.max_pd, 1, ibv_alloc_pd(device.context));
	assert_int_equal(ibv_close_device(device.context), 0);
}

static void
a_connection_deeper_than_the_limit_is_refused(void **state UNUSED)
{
	struct sockaddr_in to = {AF_INET, htons(7471), {htonl(INADDR_LOOPBACK)}};
	struct rdma_conn_param too_many_reads = {.initiator_depth = 129, .qp_num = 2};
	struct rdma_conn_param too_many_resources = {.responder_resources = 129, .qp_num = 2};
	struct rdma_cm_id *id;

	assert_int_equal(rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP), 0);
	assert_int_equal(rdma_resolve_addr(id, NULL, (struct sockaddr *)&to, PATIENCE_MS), 0);
	assert_int_equal(rdma_resolve_route(id, PATIENCE_MS), 0);
	assert_int_equal(rdma_connect(id, &too_many_reads), -1);
	assert_int_equal(errno, EINVAL);
	assert_int_equal(rdma_connect(id, &too_many_resources), -1);
	assert_int_equal(errno, EINVAL);
	assert_int_equal(rdma_destroy_id(id), 0);
}

int
run_limit_tests(bool slow)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_batch_that_does_not_fit_posts_nothing),
		cmocka_unit_test(a_batch_with_a_bad_request_posts_nothing),
		cmocka_unit_test(a_depth_above_the_limit_is_refused),
		cmocka_unit_test(every_advertised_qp_can_be_had),
		cmocka_unit_test(every_advertised_group_can_be_joined),
		/* Last, since the connection manager keeps a QP. */
		cmocka_unit_test(a_connection_deeper_than_the_limit_is_refused),
	};
	const struct CMUnitTest slow_tests[] = {
		cmocka_unit_test(every_other_advertised_object_can_be_had),
	};

	return slow ? cmocka_run_group_tests(slow_tests, NULL, NULL) :
		      cmocka_run_group_tests(tests, NULL, NULL);
}
