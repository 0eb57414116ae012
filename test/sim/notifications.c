/* SPDX-License-Identifier: BSD-3-Clause */

/* Congestion notifications, beside one that a ConnectX card sent. */

#include <stdio.h>
#include <stdlib.h>

#include <rte_mbuf.h>

#include <roce_wire.h>

#include "scenarios.h"
#include "stream.h"

#define CNP_LEN 74

static void
read_real_cnp(uint8_t cnp[CNP_LEN])
{
	enum {
		PCAP_HEADERS = 24 + 16
	};
	const char *shared = getenv("RDMADEV_SHARED");
	char path[1024];
	FILE *file;

	snprintf(path, sizeof(path), "%s/data/connectx/frames.pcap",
		 shared != NULL ? shared : "../shared");
	file = fopen(path, "rb");
	if (file == NULL)
		test_skip("needs the captures in ../shared");
	assert_int_equal(fseek(file, PCAP_HEADERS, SEEK_SET), 0);
	assert_int_equal(fread(cnp, CNP_LEN, 1, file), 1);
	fclose(file);
}

static bool
keep_cnp(struct sim_host *from __rte_unused, uint8_t *frame, uint32_t length, void *cnp)
{
	struct roce_packet packet;

	if (roce_parse(frame, length, &packet) == ROCE_PACKET && packet.op.kind == ROCE_KIND_CNP) {
		assert_int_equal(length, CNP_LEN);
		memcpy(cnp, frame, CNP_LEN);
	}
	return true;
}

static void
provoke_cnp(const char *more_args, uint8_t cnp[CNP_LEN], uint32_t *qpn)
{
	struct sim_fabric *fabric = sim_fabric_new(&(struct sim_conf){.nb_hosts = 3,
								      .mbps = 25000,
								      .queue_bytes = 1 << 20,
								      .mark_bytes = 4096,
								      .more_args = more_args});
	const struct stream_conf conf = {RTE_RDMA_WR_RDMA_WRITE, 65536, 4, 4,
					 RTE_RDMA_MTU_4096,	 14};
	struct stream streams[2];

	fabric->filter = keep_cnp;
	fabric->filter_arg = memset(cnp, 0, CNP_LEN);
	for (int i = 0; i < 2; i++)
		stream_open(&streams[i], &fabric->hosts[i + 1], &fabric->hosts[0], &conf);
	stream_finish(&streams[0]);
	*qpn = rte_rdma_qp_num(streams[cnp[5] == 3].qp);
	assert_true(sim_fabric_free(fabric));
	stream_free(&streams[0]);
	stream_free(&streams[1]);
}

void
a_mark_brings_the_cnp_that_a_card_sends(void **state __rte_unused)
{
	enum {
		TOS_AT = 15,
		BTH_AT = 42,
		QPN_AT = BTH_AT + 5,
		PSN_AT = BTH_AT + 8
	};
	uint8_t ours[CNP_LEN], real[CNP_LEN];
	uint32_t qpn;

	provoke_cnp(",cnp_dscp=46", ours, &qpn);
	assert_int_equal(ours[TOS_AT] >> 2, 46);
	provoke_cnp(",tclass=104", ours, &qpn);
	assert_int_equal(roce_load32(ours + QPN_AT - 1) & ROCE_24_BITS, qpn);
	read_real_cnp(real);
	assert_int_equal(ours[TOS_AT], real[TOS_AT]);
	assert_memory_equal(ours + BTH_AT, real + BTH_AT, QPN_AT - BTH_AT);
	assert_memory_equal(ours + PSN_AT, real + PSN_AT, CNP_LEN - PSN_AT - ROCE_ICRC_LEN);
}

static void
inject(struct test_host *host, const uint8_t *frame, uint16_t length)
{
	struct rte_mbuf *mbuf = rte_pktmbuf_alloc(sim_pool);

	assert_non_null(mbuf);
	memcpy(rte_pktmbuf_append(mbuf, length), frame, length);
	assert_int_equal(rte_rdma_engine_input(rte_rdma_engine_get(host->dev_id, 0), &mbuf, 1), 0);
}

static bool
note_class(struct test_host *from, uint8_t *frame, uint32_t length, void *traffic_class)
{
	if (from == &from->net->a && length > 1000)
		*(uint8_t *)traffic_class = frame[15];
	return true;
}

static uint64_t
time_a_write(struct test_end *end)
{
	uint64_t start = end->host->net->now;

	test_post_simple(end, RTE_RDMA_WR_RDMA_WRITE, end->size);
	test_sent(end, SUCCESS);
	return end->host->net->now - start;
}

/* The devices take the addresses, and the QP the number, that the captured frame names. */
void
a_real_cnp_slows_a_qp(void **state __rte_unused)
{
	const struct rte_rdma_qp_init_attr init = {.flags = RTE_RDMA_QP_CHOSEN_QPN,
						   .qp_num = 0x118};
	uint8_t cnp[CNP_LEN], traffic_class = 0;
	struct test_net *net;
	struct test_end *end;
	uint64_t free_ns;

	read_real_cnp(cnp);
	net = test_net_simulated(",ip=10.0.18.1/16,rate=100,tclass=104", ",ip=10.0.17.1/16");
	net->filter = note_class;
	net->filter_arg = &traffic_class;
	test_use_address(&net->a, "10.0.18.1", RTE_RDMA_GID_TYPE_ROCE_V2);
	test_use_address(&net->b, "10.0.17.1", RTE_RDMA_GID_TYPE_ROCE_V2);
	end = test_end_new(&net->a, RTE_RDMA_QPT_RC, 65536, &init);
	test_connect(end, test_end_new(&net->b, RTE_RDMA_QPT_RC, 65536, NULL));
	free_ns = time_a_write(end);
	assert_int_equal(traffic_class, 104 | ROCE_ECN_CAPABLE);
	inject(&net->a, cnp, sizeof(cnp));
	assert_int_equal(test_qp_counter(end->qp, "rp_cnp_handled"), 1);
	/* It halves its 100 Mbit/s, and is free again after some steps of two packets. */
	assert_in_range(free_ns, 0, 100 * TEST_US);
	assert_in_range(time_a_write(end), 500 * TEST_US, 11 * TEST_MS);
	test_net_close(net);
}
