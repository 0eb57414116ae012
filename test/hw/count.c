/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Loops for callgrind, on the device of $RDMADEV_TEST_DEVICE: the burst calls and, on rdma_verbs,
 * the bare libibverbs calls on the same queues. Count with
 *   --collect-atstart=no '--toggle-collect=counted_*' --dump-after=end_of_loop
 * Each dump belongs to one line of the output: the loop's name and its number of messages.
 * The requests are built beforehand, and no counted poll has to wait.
 */

#include <stdio.h>
#include <unistd.h>

#include <hca.h>
#include <test_harness.h>

#define BURST 32
#define ROUNDS 32
#define SIZE 64

#define COUNTED __attribute__((noinline, used))

struct loop {
	struct test_end *end;
	bool bare;
	bool receives;
	unsigned int completions;
	struct rte_rdma_send_wr sends[BURST];
	struct rte_rdma_recv_wr buffers[BURST];
	struct ibv_send_wr bare_sends[BURST];
	struct ibv_recv_wr bare_buffers[BURST];
	struct ibv_qp *qp, *peer_qp;
	struct ibv_cq *send_cq, *recv_cq;
};

static COUNTED bool
counted_bare_post(struct loop *loop)
{
	struct ibv_recv_wr *bad_buffer;
	struct ibv_send_wr *bad;

	return (!loop->receives ||
		ibv_post_recv(loop->peer_qp, loop->bare_buffers, &bad_buffer) == 0) &&
	       ibv_post_send(loop->qp, loop->bare_sends, &bad) == 0;
}

static COUNTED bool
counted_burst_post(struct loop *loop)
{
	return (!loop->receives ||
		rte_rdma_post_recv_burst(loop->end->peer->qp, loop->buffers, BURST) == BURST) &&
	       rte_rdma_post_send_burst(loop->end->qp, loop->sends, BURST) == BURST;
}

static COUNTED unsigned int
counted_bare_poll(struct ibv_cq *cq)
{
	struct ibv_wc wcs[BURST];
	int count = ibv_poll_cq(cq, BURST, wcs), good = 0;

	while (good < count && wcs[good].status == IBV_WC_SUCCESS)
		good++;
	return good;
}

static COUNTED unsigned int
counted_burst_poll(struct rte_rdma_cq *cq)
{
	struct rte_rdma_wc wcs[BURST];
	int count = rte_rdma_poll_cq_burst(cq, wcs, BURST), good = 0;

	while (good < count && wcs[good].status == RTE_RDMA_WC_SUCCESS)
		good++;
	return good;
}

static COUNTED void
end_of_loop(void)
{
	fflush(stdout);
}

static void
run(struct loop *loop, const char *name)
{
	struct test_end *end = loop->end;
	volatile uint8_t *landed = end->peer->buf + BURST * SIZE - 1;

	for (int round = 1; round <= ROUNDS; round++) {
		unsigned int sent = 0, received = loop->receives ? 0 : BURST;

		end->buf[SIZE - 1] = round;
		assert_true(loop->bare ? counted_bare_post(loop) : counted_burst_post(loop));
		test_until(end->host->net, *landed == round);
		/* A completion that is later still costs another poll, which counts against it. */
		while (sent < loop->completions || received < BURST) {
			usleep(10000);
			if (sent < loop->completions)
				sent += loop->bare ? counted_bare_poll(loop->send_cq) :
						     counted_burst_poll(end->send_cq);
			if (received < BURST)
				received += loop->bare ? counted_bare_poll(loop->recv_cq) :
							 counted_burst_poll(end->peer->recv_cq);
		}
	}
	printf("%s %s %d\n", name, loop->bare ? "bare" : "burst", ROUNDS * BURST);
	end_of_loop();
}

static struct test_end *
smallest_pair(struct test_net *net)
{
	const struct rte_rdma_qp_init_attr init = {.cap = {4 * BURST, 4 * BURST, 1, 1}};
	struct test_end *end = test_end_new(&net->a, RTE_RDMA_QPT_RC, BURST * SIZE, &init);

	test_connect(end, test_end_new(&net->b, RTE_RDMA_QPT_RC, BURST * SIZE, &init));
	return end;
}

static void
measure(struct test_net *net, const char *name, uint8_t opcode, unsigned int signal_every)
{
	struct test_end *end = smallest_pair(net);
	struct rte_rdma_sge from = test_sge(end, 0, SIZE), to[BURST];
	struct loop loop = {
		.end = end,
		.receives = opcode == RTE_RDMA_WR_SEND,
		.completions = BURST / signal_every,
		.qp = ((struct hca_qp *)end->qp)->ibv,
		.peer_qp = ((struct hca_qp *)end->peer->qp)->ibv,
		.send_cq = ((struct hca_cq *)end->send_cq)->ibv,
		.recv_cq = ((struct hca_cq *)end->peer->recv_cq)->ibv,
	};

	for (unsigned int i = 0; i < BURST; i++) {
		struct rte_rdma_send_wr *wr = &loop.sends[i];

		to[i] = test_sge(end->peer, (size_t)i * SIZE, SIZE);
		*wr = test_wr(end, opcode, &from);
		wr->remote.addr = to[i].addr;
		wr->send_flags = (i + 1) % signal_every == 0 ? RTE_RDMA_SEND_SIGNALED : 0;
		loop.buffers[i] = (struct rte_rdma_recv_wr){i, &to[i], 1};
		loop.bare_sends[i] =
			(struct ibv_send_wr){i,
					     i + 1 < BURST ? &loop.bare_sends[i + 1] : NULL,
					     (void *)&from,
					     1,
					     opcode,
					     wr->send_flags,
					     .wr.rdma = {wr->remote.addr, wr->remote.rkey}};
		loop.bare_buffers[i] = (struct ibv_recv_wr){
			i, i + 1 < BURST ? &loop.bare_buffers[i + 1] : NULL, (void *)&to[i], 1};
	}
	/* The first pass binds symbols. */
	for (int pass = 0; pass < 2; pass++) {
		loop.bare = false;
		run(&loop, name);
		loop.bare = strcmp(net->a.info.driver, "rdma_verbs") == 0;
		if (loop.bare)
			run(&loop, name);
	}
}

static void
count(void **state __rte_unused)
{
	struct test_net *net = test_net_from_environment();

	measure(net, "write", RTE_RDMA_WR_RDMA_WRITE, 1);
	measure(net, "write-unsignalled", RTE_RDMA_WR_RDMA_WRITE, BURST);
	measure(net, "send-receive", RTE_RDMA_WR_SEND, 1);
	test_net_close(net);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(count)};

	test_eal_start(64);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
