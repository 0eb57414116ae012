/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Serves one connection: it prints the client's message and sends it back.
 *
 *   cm_server EAL-OPTIONS -- rdma_soft0,port=PORT,ip=192.0.2.1/24 0.0.0.0:7471
 */

#include <stdio.h>
#include <stdlib.h>
#include <rte_eal.h>
#include <rte_debug.h>
#include <rte_rdma_cm.h>

#define MUST(condition) ((condition) ? (void)0 : rte_exit(EXIT_FAILURE, "%s failed\n", #condition))

static char text[256];

int
main(int argc, char **argv)
{
	struct rte_rdma_cq_attr cq_attr = RTE_RDMA_INIT(cq_attr, .cqe = 4);
	struct rte_rdma_qp_init_attr qp_attr =
		RTE_RDMA_INIT(qp_attr, .qp_type = RTE_RDMA_QPT_RC, .cap = {1, 1, 1, 1, 0});
	struct rte_rdma_cm_event event = RTE_RDMA_INIT(event);
	struct rte_rdma_cm_channel *channel;
	struct rte_rdma_cm_id *listener;
	struct sockaddr_storage address;
	struct rte_rdma_pd *pd;
	struct rte_rdma_mr *mr;
	struct rte_rdma_cq *cq;
	struct rte_rdma_qp *qp;
	struct rte_rdma_wc wc;
	int dev, used = rte_eal_init(argc, argv);

	if (used < 0 || argc - used != 3)
		rte_exit(EXIT_FAILURE, "usage: cm_server EAL-OPTIONS -- DEVICE ADDRESS\n");
	MUST((dev = rte_rdma_dev_create(argv[used + 1])) >= 0 && rte_rdma_dev_start(dev) == 0);
	MUST(pd = rte_rdma_alloc_pd(dev));
	MUST(mr = rte_rdma_reg_mr(pd, text, sizeof(text), RTE_RDMA_ACCESS_LOCAL_WRITE));
	MUST(qp_attr.send_cq = qp_attr.recv_cq = cq = rte_rdma_create_cq(dev, &cq_attr));
	MUST(qp = rte_rdma_create_qp(pd, &qp_attr));

	MUST(rte_rdma_cm_parse_addr(argv[used + 2], 7471, &address) == 0);
	MUST(channel = rte_rdma_cm_open(dev, NULL));
	MUST(listener = rte_rdma_cm_create_id(channel, NULL));
	MUST(rte_rdma_cm_bind(listener, (struct sockaddr *)&address) == 0);
	MUST(rte_rdma_cm_listen(listener, 0) == 0);
	fprintf(stderr, "listening\n");

	struct rte_rdma_engine *engine = rte_rdma_engine_get(dev, 0);
	struct rte_rdma_sge sge = {(uintptr_t)text, sizeof(text) - 1, rte_rdma_mr_lkey(mr)};
	struct rte_rdma_recv_wr receive = {.sg_list = &sge, .num_sge = 1};
	struct rte_rdma_send_wr echo = {.opcode = RTE_RDMA_WR_SEND, .sg_list = &sge, .num_sge = 1};

	while (event.type != RTE_RDMA_CM_EVENT_DISCONNECTED) {
		rte_rdma_engine_poll(engine);
		if (rte_rdma_poll_cq_burst(cq, &wc, 1) == 1) {
			MUST(wc.status == RTE_RDMA_WC_SUCCESS);
			printf("the client says: %s\n", text);
			sge.length = wc.byte_len;
			MUST(rte_rdma_post_send_burst(qp, &echo, 1) == 1);
		}
		if (rte_rdma_cm_get_event(channel, &event) != 0)
			continue;
		if (event.status != 0)
			rte_exit(EXIT_FAILURE, "%s\n", rte_rdma_cm_status_str(&event));
		if (event.type == RTE_RDMA_CM_EVENT_CONNECT_REQUEST) {
			MUST(rte_rdma_cm_attach_qp(event.id, qp) == 0);
			MUST(rte_rdma_post_recv_burst(qp, &receive, 1) == 1);
			MUST(rte_rdma_cm_accept(event.id, NULL) == 0);
			MUST(rte_rdma_cm_destroy_id(listener) == 0);
		}
	}
	MUST(rte_rdma_cm_close(channel) == 0 && rte_rdma_dev_close(dev) == 0);
	return rte_eal_cleanup();
}
