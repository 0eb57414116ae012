/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A first RDMA WRITE, between two software HCAs in one process, joined by a pair of rings.
 *
 *   first_write --no-huge -m 256 --no-pci --no-shconf
 */

#include <stdio.h>
#include <stdlib.h>

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_eth_ring.h>

#include <rte_rdmadev.h>

#define MUST(condition)                                                                       \
	do {                                                                                  \
		if (!(condition))                                                             \
			rte_exit(EXIT_FAILURE, "line %d: %s failed\n", __LINE__, #condition); \
	} while (0)

struct host {
	int dev;
	struct rte_rdma_engine *engine;
	struct rte_rdma_cq *cq;
	struct rte_rdma_qp *qp;
	struct rte_rdma_mr *mr;
	char memory[64];
};

static void
make_link(void)
{
	struct rte_ring *east = rte_ring_create("east", 1024, SOCKET_ID_ANY, 0);
	struct rte_ring *west = rte_ring_create("west", 1024, SOCKET_ID_ANY, 0);

	MUST(east != NULL && west != NULL);
	MUST(rte_eth_from_rings("a", &west, 1, &east, 1, rte_socket_id()) >= 0);
	MUST(rte_eth_from_rings("b", &east, 1, &west, 1, rte_socket_id()) >= 0);
}

static void
open_host(struct host *host, const char *devargs)
{
	struct rte_rdma_cq_attr cq = RTE_RDMA_INIT(cq, .cqe = 16);
	struct rte_rdma_qp_init_attr qp = RTE_RDMA_INIT(
		qp, .qp_type = RTE_RDMA_QPT_RC, .cap = {.max_send_wr = 16, .max_send_sge = 1});
	struct rte_rdma_pd *pd;

	MUST((host->dev = rte_rdma_dev_create(devargs)) >= 0);
	MUST(rte_rdma_dev_start(host->dev) == 0);
	host->engine = rte_rdma_engine_get(host->dev, 0);
	MUST(pd = rte_rdma_alloc_pd(host->dev));
	MUST(host->mr =
		     rte_rdma_reg_mr(pd, host->memory, sizeof(host->memory),
				     RTE_RDMA_ACCESS_LOCAL_WRITE | RTE_RDMA_ACCESS_REMOTE_WRITE));
	MUST(host->cq = rte_rdma_create_cq(host->dev, &cq));
	qp.send_cq = qp.recv_cq = host->cq;
	MUST(host->qp = rte_rdma_create_qp(pd, &qp));
}

/* Between machines the connection manager does this; see capture_ring.c. */
static void
connect_qp(struct rte_rdma_qp *qp, const char *peer_ip, uint32_t peer_qpn)
{
	struct rte_rdma_qp_attr attr =
		RTE_RDMA_INIT(attr, .port_num = 1, .qp_access_flags = RTE_RDMA_ACCESS_REMOTE_WRITE,
			      .path_mtu = RTE_RDMA_MTU_1024, .dest_qp_num = peer_qpn, .timeout = 14,
			      .retry_cnt = 7, .rnr_retry = 7,
			      .ah_attr = {.grh.sgid_index = RTE_RDMA_GID_INDEX_ANY,
					  .ah_flags = RTE_RDMA_AH_GRH,
					  .port_num = 1});
	static const uint32_t masks[] = {
		[RTE_RDMA_QPS_INIT] =
			RTE_RDMA_QP_PKEY_INDEX | RTE_RDMA_QP_PORT | RTE_RDMA_QP_ACCESS_FLAGS,
		[RTE_RDMA_QPS_RTR] = RTE_RDMA_QP_AV | RTE_RDMA_QP_PATH_MTU | RTE_RDMA_QP_DEST_QPN |
				     RTE_RDMA_QP_RQ_PSN | RTE_RDMA_QP_MAX_DEST_RD_ATOMIC |
				     RTE_RDMA_QP_MIN_RNR_TIMER,
		[RTE_RDMA_QPS_RTS] = RTE_RDMA_QP_SQ_PSN | RTE_RDMA_QP_TIMEOUT |
				     RTE_RDMA_QP_RETRY_CNT | RTE_RDMA_QP_RNR_RETRY |
				     RTE_RDMA_QP_MAX_QP_RD_ATOMIC,
	};

	MUST(rte_rdma_gid_parse(peer_ip, &attr.ah_attr.grh.dgid) == 0);
	for (attr.qp_state = RTE_RDMA_QPS_INIT; attr.qp_state <= RTE_RDMA_QPS_RTS; attr.qp_state++)
		MUST(rte_rdma_modify_qp(qp, &attr, RTE_RDMA_QP_STATE | masks[attr.qp_state]) == 0);
}

static void
write_memory(struct host *from, struct host *to)
{
	const struct rte_rdma_sge data = {(uintptr_t)from->memory, sizeof(from->memory),
					  rte_rdma_mr_lkey(from->mr)};
	const struct rte_rdma_send_wr request = {
		.opcode = RTE_RDMA_WR_RDMA_WRITE,
		.send_flags = RTE_RDMA_SEND_SIGNALED,
		.sg_list = &data,
		.num_sge = 1,
		.remote = {(uintptr_t)to->memory, rte_rdma_mr_rkey(to->mr)},
	};
	struct rte_rdma_wc completion;

	MUST(rte_rdma_post_send_burst(from->qp, &request, 1) == 1);
	while (rte_rdma_poll_cq_burst(from->cq, &completion, 1) == 0) {
		rte_rdma_engine_poll(from->engine);
		rte_rdma_engine_poll(to->engine);
	}
	MUST(completion.status == RTE_RDMA_WC_SUCCESS);
}

int
main(int argc, char **argv)
{
	struct host a = {.memory = "Hello over RoCE"}, b = {0};

	MUST(rte_eal_init(argc, argv) >= 0);
	make_link();
	open_host(&a, "rdma_soft0,port=net_ring_a,ip=192.0.2.1/24");
	open_host(&b, "rdma_soft1,port=net_ring_b,ip=192.0.2.2/24");
	connect_qp(a.qp, "192.0.2.2", rte_rdma_qp_num(b.qp));
	connect_qp(b.qp, "192.0.2.1", rte_rdma_qp_num(a.qp));

	write_memory(&a, &b);
	printf("192.0.2.2 now holds: %s\n", b.memory);

	/* Closing a device frees all that is left on it. */
	MUST(rte_rdma_dev_close(a.dev) == 0 && rte_rdma_dev_close(b.dev) == 0);
	return rte_eal_cleanup();
}
