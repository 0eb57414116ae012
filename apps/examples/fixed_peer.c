/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Receives the stream of a sender that negotiates nothing, such as an FPGA. Everything is agreed
 * beforehand: the QP's number, the region's key and address, and the sender's MAC. The sender
 * writes each message into the next slot of a ring with an RDMA WRITE over UC, and gives the
 * message's number as the immediate. The number 0xffffffff ends the stream.
 *
 *   fixed_peer EAL-OPTIONS -- rdma_soft0,port=PORT,ip=ADDRESS/LENGTH SENDER-ADDRESS SENDER-MAC
 */

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_ether.h>

#include <rte_rdmadev.h>

#define AGREED_QPN 0x100
#define AGREED_RKEY 0x4200
#define AGREED_ADDRESS 0x10000000
#define SLOTS 64
#define SLOT_SIZE 8192
#define END_OF_STREAM UINT32_MAX
#define BURST 32
#define MAX_XSTATS 64

static uint8_t ring[SLOTS][SLOT_SIZE];

static void
check(bool good, const char *what)
{
	if (!good)
		rte_exit(EXIT_FAILURE, "cannot %s\n", what);
}

static void
register_ring(struct rte_rdma_pd *pd)
{
	struct rte_rdma_mr_attr attr = {
		.size = sizeof(attr),
		.flags = RTE_RDMA_MR_IOVA | RTE_RDMA_MR_RKEY,
		.addr = ring,
		.length = sizeof(ring),
		.iova = AGREED_ADDRESS,
		.rkey = AGREED_RKEY,
		.access = RTE_RDMA_ACCESS_LOCAL_WRITE | RTE_RDMA_ACCESS_REMOTE_WRITE,
	};

	check(rte_rdma_reg_mr_attr(pd, &attr) != NULL, "register the ring");
}

/* A QP that only receives need not go beyond RTR. */
static struct rte_rdma_qp *
listen_to(struct rte_rdma_pd *pd, struct rte_rdma_cq *cq, const struct rte_rdma_ah_attr *sender)
{
	struct rte_rdma_qp_init_attr init = {
		.size = sizeof(init),
		.flags = RTE_RDMA_QP_CHOSEN_QPN,
		.qp_num = AGREED_QPN,
		.qp_type = RTE_RDMA_QPT_UC,
		.send_cq = cq,
		.recv_cq = cq,
		.cap = {.max_send_wr = 1, .max_recv_wr = SLOTS},
	};
	struct rte_rdma_qp_attr attr = {
		.size = sizeof(attr),
		.qp_state = RTE_RDMA_QPS_INIT,
		.port_num = 1,
		.qp_access_flags = RTE_RDMA_ACCESS_REMOTE_WRITE,
		.ah_attr = *sender,
		.path_mtu = RTE_RDMA_MTU_1024,
		.dest_qp_num = AGREED_QPN,
	};
	uint32_t to_init = RTE_RDMA_QP_PKEY_INDEX | RTE_RDMA_QP_PORT | RTE_RDMA_QP_ACCESS_FLAGS;
	uint32_t to_rtr =
		RTE_RDMA_QP_AV | RTE_RDMA_QP_PATH_MTU | RTE_RDMA_QP_DEST_QPN | RTE_RDMA_QP_RQ_PSN;
	struct rte_rdma_qp *qp = rte_rdma_create_qp(pd, &init);

	check(qp != NULL, "create the QP");
	check(rte_rdma_modify_qp(qp, &attr, RTE_RDMA_QP_STATE | to_init) == 0, "initialise the QP");
	attr.qp_state = RTE_RDMA_QPS_RTR;
	check(rte_rdma_modify_qp(qp, &attr, RTE_RDMA_QP_STATE | to_rtr) == 0, "connect the QP");
	return qp;
}

/* An immediate uses up a receive, which needs no buffer. */
static void
post_receives(struct rte_rdma_qp *qp, uint16_t count)
{
	static const struct rte_rdma_recv_wr empty[SLOTS];

	check(rte_rdma_post_recv_burst(qp, empty, count) == count, "post receives");
}

static void
use_message(uint32_t number, uint32_t length)
{
	uint32_t sum = 0;

	for (uint32_t i = 0; i < length && i < SLOT_SIZE; i++)
		sum += ring[number % SLOTS][i];
	printf("message %" PRIu32 ": %" PRIu32 " bytes, sum %" PRIu32 "\n", number, length, sum);
}

static void
receive_stream(struct rte_rdma_engine *engine, struct rte_rdma_cq *cq, struct rte_rdma_qp *qp)
{
	struct rte_rdma_wc wcs[BURST];

	for (post_receives(qp, SLOTS);;) {
		uint16_t count;

		rte_rdma_engine_poll(engine);
		count = rte_rdma_poll_cq_burst(cq, wcs, BURST);
		for (uint16_t i = 0; i < count; i++) {
			check(wcs[i].status == RTE_RDMA_WC_SUCCESS, "receive");
			if (wcs[i].imm_data == END_OF_STREAM)
				return;
			use_message(rte_be_to_cpu_32(wcs[i].imm_data), wcs[i].byte_len);
		}
		post_receives(qp, count);
	}
}

static void
print_losses(struct rte_rdma_qp *qp)
{
	struct rte_rdma_xstat xstats[MAX_XSTATS];
	int count = rte_rdma_qp_xstats_get(qp, xstats, MAX_XSTATS);

	for (int i = 0; i < count && i < MAX_XSTATS; i++)
		if (strcmp(xstats[i].name, "missing_packets") == 0)
			printf("%" PRIu64 " packets missing\n", xstats[i].value);
}

int
main(int argc, char **argv)
{
	struct rte_rdma_cq_attr cq_attr = RTE_RDMA_INIT(cq_attr, .cqe = SLOTS);
	struct rte_rdma_ah_attr sender = {
		.grh.sgid_index = RTE_RDMA_GID_INDEX_ANY,
		.port_num = 1,
		.ah_flags = RTE_RDMA_AH_GRH | RTE_RDMA_AH_DMAC,
	};
	int used = rte_eal_init(argc, argv), dev;
	struct rte_ether_addr mac;
	struct rte_rdma_pd *pd;
	struct rte_rdma_cq *cq;
	struct rte_rdma_qp *qp;

	check(used >= 0, "start the EAL");
	argv += used;
	if (argc - used != 4 || rte_rdma_gid_parse(argv[2], &sender.grh.dgid) != 0 ||
	    rte_ether_unformat_addr(argv[3], &mac) != 0)
		rte_exit(EXIT_FAILURE,
			 "usage: fixed_peer EAL-OPTIONS -- DEVICE SENDER-ADDRESS SENDER-MAC\n");
	memcpy(sender.dmac, &mac, sizeof(mac));

	dev = rte_rdma_dev_create(argv[1]);
	check(dev >= 0, "create the device");
	pd = rte_rdma_alloc_pd(dev);
	cq = rte_rdma_create_cq(dev, &cq_attr);
	check(pd != NULL && cq != NULL, "create a PD and a CQ");
	register_ring(pd);
	qp = listen_to(pd, cq, &sender);
	check(rte_rdma_dev_start(dev) == 0, "start the device");

	receive_stream(rte_rdma_engine_get(dev, 0), cq, qp);
	print_losses(qp);
	rte_rdma_dev_close(dev);
	return rte_eal_cleanup() != 0;
}
