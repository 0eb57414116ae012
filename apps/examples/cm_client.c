/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Connects to cm_server, sends a message and prints the reply.
 *
 *   cm_client EAL-OPTIONS -- rdma_soft0,port=PORT,ip=192.0.2.2/24 192.0.2.1:7471
 */

#include <stdio.h>
#include <stdlib.h>
#include <rte_eal.h>
#include <rte_debug.h>
#include <rte_rdma_cm.h>

#define MUST(condition) ((condition) ? (void)0 : rte_exit(EXIT_FAILURE, "%s failed\n", #condition))

static char text[2][64] = {"Hello by address"};
static struct rte_rdma_engine *engine;
static struct rte_rdma_cm_channel *channel;

static void
await(enum rte_rdma_cm_event_type type)
{
	struct rte_rdma_cm_event event = RTE_RDMA_INIT(event);

	while (rte_rdma_cm_get_event(channel, &event) != 0)
		rte_rdma_engine_poll(engine);
	if (event.type != type)
		rte_exit(EXIT_FAILURE, "%s: %s\n", rte_rdma_cm_event_str(event.type),
			 rte_rdma_cm_status_str(&event));
}

int
main(int argc, char **argv)
{
	struct rte_rdma_cq_attr cq_attr = RTE_RDMA_INIT(cq_attr, .cqe = 4);
	struct rte_rdma_qp_init_attr qp_attr =
		RTE_RDMA_INIT(qp_attr, .qp_type = RTE_RDMA_QPT_RC, .cap = {1, 1, 1, 1, 0});
	struct sockaddr_storage server;
	struct rte_rdma_cm_id *id;
	struct rte_rdma_pd *pd;
	struct rte_rdma_mr *mr;
	struct rte_rdma_cq *cq;
	struct rte_rdma_qp *qp;
	struct rte_rdma_wc wc;
	int dev, used = rte_eal_init(argc, argv);

	if (used < 0 || argc - used != 3)
		rte_exit(EXIT_FAILURE, "usage: cm_client EAL-OPTIONS -- DEVICE ADDRESS\n");
	MUST((dev = rte_rdma_dev_create(argv[used + 1])) >= 0 && rte_rdma_dev_start(dev) == 0);
	engine = rte_rdma_engine_get(dev, 0);
	MUST(pd = rte_rdma_alloc_pd(dev));
	MUST(mr = rte_rdma_reg_mr(pd, text, sizeof(text), RTE_RDMA_ACCESS_LOCAL_WRITE));
	MUST(qp_attr.send_cq = qp_attr.recv_cq = cq = rte_rdma_create_cq(dev, &cq_attr));
	MUST(qp = rte_rdma_create_qp(pd, &qp_attr));

	MUST(rte_rdma_cm_parse_addr(argv[used + 2], 7471, &server) == 0);
	MUST(channel = rte_rdma_cm_open(dev, NULL));
	MUST(id = rte_rdma_cm_create_id(channel, NULL));
	MUST(rte_rdma_cm_resolve_addr(id, NULL, (struct sockaddr *)&server, 5000) == 0);
	await(RTE_RDMA_CM_EVENT_ADDR_RESOLVED);
	MUST(rte_rdma_cm_resolve_route(id, 5000) == 0);
	await(RTE_RDMA_CM_EVENT_ROUTE_RESOLVED);
	MUST(rte_rdma_cm_attach_qp(id, qp) == 0);
	MUST(rte_rdma_cm_set_option(id, RTE_RDMA_CM_OPT_LISTENER_WAIT, 1000) == 0);
	MUST(rte_rdma_cm_connect(id, NULL) == 0);
	await(RTE_RDMA_CM_EVENT_ESTABLISHED);

	struct rte_rdma_sge out = {(uintptr_t)text[0], sizeof(text[0]), rte_rdma_mr_lkey(mr)};
	struct rte_rdma_sge in = {(uintptr_t)text[1], sizeof(text[1]), rte_rdma_mr_lkey(mr)};
	struct rte_rdma_send_wr send = {.opcode = RTE_RDMA_WR_SEND, .sg_list = &out, .num_sge = 1};
	struct rte_rdma_recv_wr receive = {.sg_list = &in, .num_sge = 1};

	MUST(rte_rdma_post_recv_burst(qp, &receive, 1) == 1);
	MUST(rte_rdma_post_send_burst(qp, &send, 1) == 1);
	while (rte_rdma_poll_cq_burst(cq, &wc, 1) == 0) {
		rte_rdma_engine_poll(engine);
		rte_rdma_cm_poll(channel);
	}
	MUST(wc.status == RTE_RDMA_WC_SUCCESS);
	printf("the server answers: %.64s\n", text[1]);

	MUST(rte_rdma_cm_disconnect(id) == 0);
	await(RTE_RDMA_CM_EVENT_DISCONNECTED);
	MUST(rte_rdma_cm_close(channel) == 0 && rte_rdma_dev_close(dev) == 0);
	return rte_eal_cleanup();
}
