/* SPDX-License-Identifier: BSD-3-Clause */

/* Many QPs on one link or one device. */

#include <malloc.h>
#include <stdlib.h>

#include <rte_lcore.h>
#include <rte_malloc.h>

#include "scenarios.h"
#include "stream.h"

#define LINK_MBPS 25000

struct incast {
	unsigned int senders;
	unsigned int mark_bytes;
	enum rte_rdma_wr_opcode opcode;
	uint32_t size;
	uint64_t warm_up_ns, measure_ns;
};

/* Everyone sends to host 0, whose switch port queues 512 KiB. */
static void
share_a_link(const struct incast *incast)
{
	struct sim_fabric *fabric =
		sim_fabric_new(&(struct sim_conf){.seed = 2,
						  .nb_hosts = incast->senders + 1,
						  .mbps = LINK_MBPS,
						  .delay_ns = 2000,
						  .queue_bytes = 512 << 10,
						  .mark_bytes = incast->mark_bytes});
	struct stream *streams = calloc(incast->senders, sizeof(*streams));
	uint64_t *before = calloc(incast->senders, sizeof(*before));
	bool reads = incast->opcode == RTE_RDMA_WR_RDMA_READ;
	double sum = 0, squares = 0, share, fairness;

	assert_true(streams != NULL && before != NULL);
	for (unsigned int i = 0; i < incast->senders; i++)
		stream_open(&streams[i], &fabric->hosts[reads ? 0 : i + 1],
			    &fabric->hosts[reads ? i + 1 : 0],
			    &(struct stream_conf){incast->opcode, incast->size, 32, UINT64_MAX,
						  RTE_RDMA_MTU_4096, 14});
	sim_run_for(fabric, incast->warm_up_ns);
	for (unsigned int i = 0; i < incast->senders; i++)
		before[i] = streams[i].completed;
	fabric->frames = fabric->overflows = fabric->marks = 0;
	sim_run_for(fabric, incast->measure_ns);
	for (unsigned int i = 0; i < incast->senders; i++) {
		double bytes = (double)(streams[i].completed - before[i]) * incast->size;

		sum += bytes;
		squares += bytes * bytes;
	}
	share = sum * 8000 / (double)incast->measure_ns / LINK_MBPS;
	fairness = sum * sum / squares / incast->senders;
	print_message(
		"%u hosts, %s: %.1f%% of the link, fairness %.3f; of %llu frames %llu marked, %llu dropped\n",
		incast->senders, reads ? "READ" : "WRITE", 100 * share, fairness,
		(unsigned long long)fabric->frames, (unsigned long long)fabric->marks,
		(unsigned long long)fabric->overflows);
	assert_true(sim_fabric_free(fabric));
	for (unsigned int i = 0; i < incast->senders; i++)
		stream_free(&streams[i]);
	free(streams);
	free(before);
	assert_true(share >= 0.85 && fairness >= 0.9);
}

void
marks_share_a_link_among_32(void **state __rte_unused)
{
	share_a_link(&(struct incast){32, 32 << 10, RTE_RDMA_WR_RDMA_WRITE, 65536, 20 * TEST_MS,
				      100 * TEST_MS});
	share_a_link(&(struct incast){32, 32 << 10, RTE_RDMA_WR_RDMA_READ, 65536, 20 * TEST_MS,
				      100 * TEST_MS});
}

void
losses_share_a_link_among_32(void **state __rte_unused)
{
	share_a_link(&(struct incast){32, 0, RTE_RDMA_WR_RDMA_WRITE, 65536, 20 * TEST_MS,
				      100 * TEST_MS});
	share_a_link(
		&(struct incast){32, 0, RTE_RDMA_WR_RDMA_READ, 65536, 20 * TEST_MS, 100 * TEST_MS});
}

void
a_thousand_hosts_share_a_link(void **state __rte_unused)
{
	share_a_link(&(struct incast){1000, 32 << 10, RTE_RDMA_WR_RDMA_WRITE, 16384, 300 * TEST_MS,
				      400 * TEST_MS});
}

void
bulk_does_not_starve_a_small_qp(void **state __rte_unused)
{
	static const enum rte_rdma_wr_opcode opcodes[] = {RTE_RDMA_WR_RDMA_WRITE,
							  RTE_RDMA_WR_RDMA_READ};

	for (size_t i = 0; i < RTE_DIM(opcodes); i++) {
		struct sim_fabric *fabric =
			sim_fabric_new(&(struct sim_conf){.seed = 3,
							  .nb_hosts = 2,
							  .mbps = LINK_MBPS,
							  .delay_ns = 2000,
							  .queue_bytes = 1 << 22});
		struct stream bulk, small;

		stream_open(
			&bulk, &fabric->hosts[0], &fabric->hosts[1],
			&(struct stream_conf){opcodes[i], 32 << 20, 1, 1, RTE_RDMA_MTU_4096, 14});
		stream_open(&small, &fabric->hosts[0], &fabric->hosts[1],
			    &(struct stream_conf){opcodes[i], 64, 1, UINT64_MAX, RTE_RDMA_MTU_4096,
						  14});
		/* The bulk message takes 11 ms. The small ones wait for the port's queue and one
		 * turn. */
		assert_true(stream_finish(&bulk) > 10 * TEST_MS);
		assert_true(small.completed > 50);
		assert_in_range(small.slowest_ns, 0, 150 * TEST_US);
		assert_true(sim_fabric_free(fabric));
		stream_free(&bulk);
		stream_free(&small);
	}
}

static size_t
bytes_in_use(void)
{
	struct rte_malloc_socket_stats stats;
	struct mallinfo2 heap = mallinfo2();

	assert_int_equal(rte_malloc_get_socket_stats(rte_socket_id(), &stats), 0);
	return stats.heap_allocsz_bytes + heap.uordblks + heap.hblkhd;
}

void
an_idle_qp_is_small(void **state __rte_unused)
{
	/* One send and one receive WQE with their ids and the requester's notes, and the
	 * responder's ring. */
	enum {
		PAIRS = 8192,
		RINGS = 5 * 64 + 1600
	};
	struct sim_fabric *fabric = sim_fabric_new(
		&(struct sim_conf){.nb_hosts = 2, .mbps = LINK_MBPS, .queue_bytes = 1 << 20});
	struct sim_host *hosts[2] = {&fabric->hosts[0], &fabric->hosts[1]};
	struct rte_rdma_cq_attr cq_attr = RTE_RDMA_INIT(cq_attr, .cqe = 1);
	struct rte_rdma_cq *cqs[2] = {rte_rdma_create_cq(hosts[0]->dev_id, &cq_attr),
				      rte_rdma_create_cq(hosts[1]->dev_id, &cq_attr)};
	size_t before = bytes_in_use(), each;
	uint64_t events;

	for (unsigned int pair = 0; pair < PAIRS; pair++) {
		struct rte_rdma_qp *qps[2];

		for (int i = 0; i < 2; i++) {
			struct rte_rdma_qp_init_attr init =
				RTE_RDMA_INIT(init, .qp_type = RTE_RDMA_QPT_RC, .send_cq = cqs[i],
					      .recv_cq = cqs[i], .cap = {1, 1, 1, 1, 0});

			qps[i] = rte_rdma_create_qp(hosts[i]->pd, &init);
			assert_non_null(qps[i]);
		}
		sim_connect(hosts, qps,
			    &(struct sim_path){
				    .mtu = RTE_RDMA_MTU_4096, .timeout = 14, .rd_atomic = 16});
	}
	each = (bytes_in_use() - before) / PAIRS / 2 - RINGS;
	sim_run_for(fabric, TEST_MS);
	events = fabric->events_made;
	sim_run_for(fabric, 1000 * TEST_MS);
	/* Nothing wakes the engines but their ten ticks a second. */
	assert_in_range(fabric->events_made - events, 0, 22);
	assert_true(sim_fabric_free(fabric));
	if (!SIM_SANITIZED) {
		print_message("an idle QP takes %zu bytes beyond its rings\n", each);
		assert_in_range(each, 0, 2048);
	}
}

/* On the real clock. In a sequence that a formula makes, some bit of the values or of their steps
 * is lopsided. */
void
numbers_do_not_follow_from_earlier_ones(void **state __rte_unused)
{
	enum {
		COUNT = 2048,
		QPN_BITS = 24,
		BITS = 32 + QPN_BITS
	};
	int dev_id = rte_rdma_dev_create(
		"rdma_soft_numbers,link=embedded,pool=sim,mac=02:00:00:00:00:01,ip=192.0.2.1/24");
	struct rte_rdma_cq_attr cq_attr = RTE_RDMA_INIT(cq_attr, .cqe = 1);
	struct rte_rdma_cq *cq = rte_rdma_create_cq(dev_id, &cq_attr);
	struct rte_rdma_pd *pd = rte_rdma_alloc_pd(dev_id);
	unsigned int ones[2][BITS] = {{0}};
	uint64_t last = 0;

	for (unsigned int i = 0; i < COUNT; i++) {
		struct rte_rdma_qp_init_attr init = RTE_RDMA_INIT(init, .qp_type = RTE_RDMA_QPT_RC,
								  .send_cq = cq, .recv_cq = cq);
		struct rte_rdma_qp *qp = rte_rdma_create_qp(pd, &init);
		struct rte_rdma_mr *mr = rte_rdma_reg_mr(pd, &last, sizeof(last), TEST_ACCESS);
		uint64_t numbers = (uint64_t)rte_rdma_mr_rkey(mr) << QPN_BITS | rte_rdma_qp_num(qp);

		for (unsigned int bit = 0; bit < BITS; bit++) {
			ones[0][bit] += numbers >> bit & 1;
			ones[1][bit] += (numbers - last) >> bit & 1;
		}
		last = numbers;
		/* A freed number must not simply come back either. */
		assert_int_equal(rte_rdma_destroy_qp(qp) | rte_rdma_dereg_mr(mr), 0);
	}
	/* Eleven standard deviations. */
	for (unsigned int i = 0; i < 2 * BITS; i++)
		assert_in_range(ones[i / BITS][i % BITS], COUNT / 2 - COUNT / 8,
				COUNT / 2 + COUNT / 8);
	assert_int_equal(rte_rdma_dev_close(dev_id), 0);
}
