/* SPDX-License-Identifier: BSD-3-Clause */

/* A window that one engine rebinds while another, on another thread, writes through it. */

#include <pthread.h>
#include <signal.h>
#include <unistd.h>
#include <rte_mbuf.h>

#include "verbs_tests.h"

#define SIZE 65536
#define ROUNDS 100
#define BURST 32
#define NAP_US 50
#define LONGEST_PAUSE_NAPS 100

#define LOAD(variable) __atomic_load_n(&(variable), __ATOMIC_SEQ_CST)
#define STORE(variable, value) __atomic_store_n(&(variable), value, __ATOMIC_SEQ_CST)

static struct {
	struct test_end *end;
	uint32_t rkey;
	unsigned int writes, pauses;
	bool resume, stop;
} writer;

/* Over UC, since a dead key does not end that connection. */
static void *
keep_writing(void *unused __rte_unused)
{
	struct test_end *a = writer.end;
	struct rte_rdma_engine *from = rte_rdma_engine_get(a->host->dev_id, 0);
	struct rte_rdma_engine *to = rte_rdma_engine_get(a->peer->host->dev_id, 1);
	struct rte_rdma_sge sge = test_sge(a, 0, SIZE);
	struct rte_rdma_send_wr wr = test_wr(a, WR(RDMA_WRITE), &sge);
	struct rte_mbuf *frames[BURST];
	struct rte_rdma_wc wc;

	while (!LOAD(writer.stop)) {
		uint16_t n;

		wr.remote.rkey = LOAD(writer.rkey);
		rte_rdma_post_send_burst(a->qp, &wr, 1);
		while ((n = rte_rdma_engine_output(from, frames, BURST)) != 0)
			rte_pktmbuf_free_bulk(frames, rte_rdma_engine_input(to, frames, n));
		rte_rdma_poll_cq_burst(a->send_cq, &wc, 1);
		STORE(writer.writes, writer.writes + 1);
	}
	return NULL;
}

/* As if it had lost its core. Not for ever, since it may hold something that the bind needs. */
static void
pause_writer(int signal __rte_unused)
{
	STORE(writer.pauses, writer.pauses + 1);
	for (int i = 0; i < LONGEST_PAUSE_NAPS && !LOAD(writer.resume); i++)
		usleep(NAP_US);
}

static void
await_a_whole_write(void)
{
	for (unsigned int before = LOAD(writer.writes); LOAD(writer.writes) - before < 2;)
		usleep(NAP_US);
}

static bool
bind_completes(struct test_end *binder)
{
	struct rte_mbuf *frames[BURST];
	struct rte_rdma_wc wc;

	rte_pktmbuf_free_bulk(frames,
			      rte_rdma_engine_output(rte_rdma_engine_get(binder->host->dev_id, 0),
						     frames, BURST));
	return rte_rdma_poll_cq_burst(binder->send_cq, &wc, 1) == 1 &&
	       wc.status == RTE_RDMA_WC_SUCCESS;
}

static void
rebind_under_writes(struct test_net *net)
{
	struct rte_rdma_qp_init_attr on_0 = {.flags = RTE_RDMA_QP_ON_ENGINE, .engine = 0};
	struct rte_rdma_qp_init_attr on_1 = {.flags = RTE_RDMA_QP_ON_ENGINE, .engine = 1};
	struct test_end *a = test_end_new(&net->a, UC, SIZE, NULL);
	struct test_end *b = test_end_new(&net->b, UC, SIZE, &on_1);
	struct test_end *binder = test_end_new(&net->b, RC, 1, &on_0);
	struct rte_rdma_mw *mw = rte_rdma_alloc_mw(net->b.pd, RTE_RDMA_MW_TYPE_1);
	struct rte_rdma_mr *mr = rte_rdma_reg_mr(
		net->b.pd, b->buf, SIZE, RTE_RDMA_ACCESS_LOCAL_WRITE | RTE_RDMA_ACCESS_MW_BIND);
	struct rte_rdma_send_wr bind = {
		.opcode = WR(BIND_MW),
		.send_flags = RTE_RDMA_SEND_SIGNALED,
		.bind = {mw, mr, (uintptr_t)b->buf, SIZE, rte_rdma_mw_rkey(mw),
			 RTE_RDMA_ACCESS_REMOTE_WRITE},
	};
	unsigned int round, used = 0, late = 0;
	pthread_t thread;

	a->attr.path_mtu = b->attr.path_mtu = RTE_RDMA_MTU_4096;
	test_connect(a, b);
	test_connect(binder, test_end_new(&net->a, RC, 1, NULL));
	check_write(a, SIZE - 1);
	test_post(binder, &bind);
	test_sent(binder, SUCCESS);
	writer.end = a;
	signal(SIGUSR1, pause_writer);
	assert_int_equal(pthread_create(&thread, NULL, keep_writing, NULL), 0);
	for (round = 0; round < ROUNDS; round++) {
		struct test_patience patience = test_patience(net);
		bool completed;

		STORE(writer.rkey, bind.bind.rkey);
		await_a_whole_write();
		STORE(writer.resume, false);
		pthread_kill(thread, SIGUSR1);
		while (LOAD(writer.pauses) == round)
			usleep(NAP_US);
		bind.bind.rkey = rte_rdma_inc_rkey(bind.bind.rkey);
		rte_rdma_post_send_burst(binder->qp, &bind, 1);
		while (!(completed = bind_completes(binder)) &&
		       !test_out_of_patience(net, patience))
			STORE(writer.resume, true);
		if (!completed)
			break;
		used += !test_is_zero(b->buf, SIZE);
		memset(b->buf, 0, SIZE);
		STORE(writer.resume, true);
		await_a_whole_write();
		late += !test_is_zero(b->buf, SIZE);
	}
	STORE(writer.stop, true);
	pthread_join(thread, NULL);
	signal(SIGUSR1, SIG_DFL);
	test_net_close(net);
	assert_int_equal(used, ROUNDS);
	assert_int_equal(late, 0);
}

static void
the_old_key_is_dead_when_a_rebind_completes(void **state)
{
	struct test_net *usual = *state;

	need_simulation(usual);
	rebind_under_writes(test_net_simulated("", ",queues=2"));
}

static const struct CMUnitTest tests[] = {
	VERBS_TEST(the_old_key_is_dead_when_a_rebind_completes),
};
VERBS_GROUP(rebind_tests, tests);
