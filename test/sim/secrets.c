/* SPDX-License-Identifier: BSD-3-Clause */

/* What a device must not give away: what its memory held before, and its next numbers. */

#include <malloc.h>
#include <stdio.h>

#include <rte_ether.h>
#include <rte_jhash.h>
#include <rte_mbuf.h>

#include <roce_mad.h>
#include <roce_wire.h>
#include <rte_rdma_cm.h>

#include <test_harness.h>

#include "scenarios.h"

/* The pool is first in, first out, and so large that no mbuf is used twice. */
#define SOILED_MBUFS 2047
#define SOILED_ROOM 4352
#define MAX_FRAMES 512
#define RAW_TYPE 0x88b5
#define FIRST_PORT 7000
#define SAMPLES 2048
#define NUMBER_BITS (32 + 24)

enum frame_kind {
	ARP,
	DISCOVERY,
	RAW,
	CNP,
	MANAGEMENT,
	PADDED,
	OTHER,
	NB_KINDS
};

/* One run with memory full of `dirt`. Two runs must send the very same frames. */
struct run {
	uint8_t dirt;
	struct rte_mempool *pool;
	struct test_net *net;
	unsigned int nb_frames;
	uint32_t digests[MAX_FRAMES];
	uint8_t kinds[MAX_FRAMES];
	unsigned int counts[NB_KINDS];
	uint32_t cm_kinds; /* A bit for each, from ROCE_CM_REQ. */
};

static const uint16_t lengths[] = {1, 2, 3, 61, 1022, 2049, 4095};

static enum frame_kind
kind_of(struct run *run, uint8_t *frame, uint32_t length)
{
	uint16_t type = roce_load16(frame + 12);
	struct roce_cm_message message;
	struct roce_packet packet;

	if (type == RTE_ETHER_TYPE_ARP || type == RAW_TYPE)
		return type == RAW_TYPE ? RAW : ARP;
	if (roce_parse(frame, length, &packet) != ROCE_PACKET)
		return type == RTE_ETHER_TYPE_IPV6 && (frame[54] == 135 || frame[54] == 136) ?
			       DISCOVERY :
			       OTHER;
	if (packet.op.kind == ROCE_KIND_CNP)
		return CNP;
	if (roce_packet_qpn(&packet) != 1)
		return packet.payload_len % 4 != 0 ? PADDED : OTHER;
	assert_true(roce_cm_decode(roce_packet_payload(&packet), &message));
	run->cm_kinds |= 1u << (message.kind - ROCE_CM_REQ);
	return MANAGEMENT;
}

static bool
record_and_mark(struct test_host *from __rte_unused, uint8_t *frame, uint32_t length, void *arg)
{
	struct run *run = arg;
	enum frame_kind kind = kind_of(run, frame, length);

	assert_in_range(run->nb_frames, 0, MAX_FRAMES - 1);
	run->counts[kind]++;
	run->kinds[run->nb_frames] = kind;
	run->digests[run->nb_frames++] = rte_jhash(frame, length, 0);
	if (kind == PADDED && roce_load16(frame + 12) == RTE_ETHER_TYPE_IPV6)
		frame[RTE_ETHER_HDR_LEN + 1] |= ROCE_ECN_CONGESTED << 4;
	return true;
}

static void
write_payload(uint8_t *bytes, uint16_t length)
{
	test_fill(bytes, length, length);
	if (length >= RTE_ETHER_HDR_LEN)
		roce_store16(bytes + 12, RAW_TYPE);
}

/* From an mbuf and from a region, with dirt behind the payload in both. */
static void
send_both_ways(struct run *run, struct test_end *end, uint16_t length, struct rte_rdma_ah *ah)
{
	struct rte_mbuf *mbuf = rte_pktmbuf_alloc(run->pool);
	const struct rte_rdma_sge sge = test_sge(end, 0, length);
	struct rte_rdma_send_wr wrs[] = {
		{.mbufs = &mbuf, .send_flags = RTE_RDMA_SEND_MBUF},
		{.sg_list = &sge},
	};

	assert_non_null(mbuf);
	write_payload((uint8_t *)rte_pktmbuf_append(mbuf, length), length);
	write_payload(memset(end->buf, run->dirt, end->size), length);
	for (struct rte_rdma_send_wr *wr = wrs; wr < wrs + RTE_DIM(wrs); wr++) {
		wr->opcode = RTE_RDMA_WR_SEND;
		wr->num_sge = 1;
		wr->send_flags |= RTE_RDMA_SEND_SIGNALED;
		if (end->peer != NULL) {
			wr->ud.ah = ah;
			wr->ud.qpn = rte_rdma_qp_num(end->peer->qp);
			wr->ud.qkey = TEST_QKEY;
			test_post_recv(end->peer, 0, 0, end->peer->size);
		}
		test_post(end, wr);
		test_sent(end, SUCCESS);
	}
}

static void
send_messages(struct run *run, enum rte_rdma_qp_type type)
{
	struct test_end *end = test_pair(run->net, type, 8192);
	struct rte_rdma_ah_attr path = test_path(end->host, end->peer->host);
	struct rte_rdma_ah *ah =
		type == RTE_RDMA_QPT_UD ? rte_rdma_create_ah(end->host->pd, &path) : NULL;

	for (size_t i = 0; i < RTE_DIM(lengths); i++)
		send_both_ways(run, end, lengths[i], ah);
}

static void
send_raw_frames(struct run *run)
{
	struct test_end *end = test_end_new(&run->net->a, RTE_RDMA_QPT_RAW_PACKET, 8192, NULL);
	struct rte_rdma_qp_attr attr =
		RTE_RDMA_INIT(attr, .qp_state = RTE_RDMA_QPS_INIT, .port_num = 1);

	assert_int_equal(rte_rdma_modify_qp(end->qp, &attr, RTE_RDMA_QP_STATE | RTE_RDMA_QP_PORT),
			 0);
	test_set_state(end, RTE_RDMA_QPS_RTR);
	test_set_state(end, RTE_RDMA_QPS_RTS);
	for (size_t i = 0; i < RTE_DIM(lengths); i++)
		send_both_ways(run, end, RTE_ETHER_HDR_LEN + lengths[i], NULL);
}

/* `other` is the peer's channel, or NULL. */
static struct rte_rdma_cm_event
next_event(struct test_net *net, struct rte_rdma_cm_channel *own, struct rte_rdma_cm_channel *other)
{
	struct rte_rdma_cm_event event = RTE_RDMA_INIT(event);

	test_until(net, (other == NULL || rte_rdma_cm_poll(other) >= 0) &&
				rte_rdma_cm_get_event(own, &event) == 0);
	return event;
}

static struct sockaddr *
server_address(uint16_t port)
{
	static struct sockaddr_storage address;

	assert_int_equal(rte_rdma_cm_parse_addr("192.0.2.2", port, &address), 0);
	return (struct sockaddr *)&address;
}

static void
listen_at(struct rte_rdma_cm_channel *server, const struct rte_rdma_cm_id_attr *attr, uint16_t port)
{
	struct rte_rdma_cm_id *id = rte_rdma_cm_create_id(server, attr);

	assert_int_equal(rte_rdma_cm_bind(id, server_address(port)), 0);
	assert_int_equal(rte_rdma_cm_listen(id, 1), 0);
}

static struct rte_rdma_cm_id *
route_to(struct test_net *net, struct rte_rdma_cm_channel *client,
	 const struct rte_rdma_cm_id_attr *attr, uint16_t port)
{
	struct rte_rdma_cm_id *id = rte_rdma_cm_create_id(client, attr);

	assert_int_equal(rte_rdma_cm_resolve_addr(id, NULL, server_address(port), 0), 0);
	next_event(net, client, NULL);
	assert_int_equal(rte_rdma_cm_resolve_route(id, 0), 0);
	next_event(net, client, NULL);
	return id;
}

enum response {
	NO_MANAGER,
	REJECT,
	ACCEPT
};

/* Three bytes of private data leave most of each message unused. */
static void
call(struct run *run, enum rte_rdma_cm_port_space space, enum response response, uint16_t port)
{
	const uint8_t private_data[8] = {1, 2, 3, run->dirt, run->dirt, run->dirt};
	const struct rte_rdma_cm_conn_param param = RTE_RDMA_INIT(
		param, .qp_num = port, .private_data = private_data, .private_data_len = 3);
	const struct rte_rdma_cm_id_attr attr = RTE_RDMA_INIT(attr, .port_space = space);
	struct rte_rdma_cm_channel *client = rte_rdma_cm_open(run->net->a.dev_id, NULL);
	struct rte_rdma_cm_channel *server =
		response == NO_MANAGER ? NULL : rte_rdma_cm_open(run->net->b.dev_id, NULL);
	struct rte_rdma_cm_id *id = route_to(run->net, client, &attr, port);

	assert_int_equal(rte_rdma_cm_connect(id, &param), 0);
	if (server != NULL) {
		listen_at(server, &attr, port);

		struct rte_rdma_cm_id *passive = next_event(run->net, server, client).id;

		assert_int_equal(response == ACCEPT ? rte_rdma_cm_accept(passive, &param) :
						      rte_rdma_cm_reject(passive, private_data, 3),
				 0);
	}
	if (next_event(run->net, client, server).type == RTE_RDMA_CM_EVENT_CONNECT_RESPONSE) {
		assert_int_equal(rte_rdma_cm_establish(id), 0);
		next_event(run->net, server, client);
		assert_int_equal(rte_rdma_cm_disconnect(id), 0);
		next_event(run->net, client, server);
	}
	assert_int_equal(rte_rdma_cm_close(client), 0);
	if (server != NULL)
		assert_int_equal(rte_rdma_cm_close(server), 0);
}

static void
soil(struct rte_mempool *pool __rte_unused, void *run, void *object,
     unsigned int index __rte_unused)
{
	struct rte_mbuf *mbuf = object;

	memset(mbuf->buf_addr, ((struct run *)run)->dirt, mbuf->buf_len);
}

static void
send_every_kind(struct run *run, const char *zerocopy)
{
	uint16_t port = FIRST_PORT;
	char arguments[64];

	snprintf(arguments, sizeof(arguments), ",pool=%s,zerocopy=%s", run->pool->name, zerocopy);
	rte_mempool_obj_iter(run->pool, soil, run);
	mallopt(M_PERTURB, run->dirt);
	run->net = test_net_simulated(arguments, arguments);
	run->net->filter = record_and_mark;
	run->net->filter_arg = run;
	for (int response = NO_MANAGER; response <= ACCEPT; response++) {
		call(run, RTE_RDMA_CM_PS_TCP, response, port++);
		call(run, RTE_RDMA_CM_PS_UDP, response, port++);
	}
	send_raw_frames(run);
	send_messages(run, RTE_RDMA_QPT_UD);
	send_messages(run, RTE_RDMA_QPT_RC);
	test_use_address(&run->net->a, "2001:db8::1", RTE_RDMA_GID_TYPE_ROCE_V2);
	test_use_address(&run->net->b, "2001:db8::2", RTE_RDMA_GID_TYPE_ROCE_V2);
	send_messages(run, RTE_RDMA_QPT_RC);
	test_net_close(run->net);
	mallopt(M_PERTURB, 0);
}

void
frames_show_nothing_of_earlier_memory(void **state __rte_unused)
{
	static const uint16_t cm_kinds[] = {ROCE_CM_REQ,      ROCE_CM_REJ,     ROCE_CM_REP,
					    ROCE_CM_RTU,      ROCE_CM_DREQ,    ROCE_CM_DREP,
					    ROCE_CM_SIDR_REQ, ROCE_CM_SIDR_REP};
	struct rte_mempool *pool = rte_pktmbuf_pool_create(
		"soiled", SOILED_MBUFS, 0, 0, RTE_PKTMBUF_HEADROOM + SOILED_ROOM, SOCKET_ID_ANY);

	assert_non_null(pool);
	for (int zerocopy = 0; zerocopy < 2; zerocopy++) {
		struct run runs[2] = {{.dirt = 0x5a, .pool = pool}, {.dirt = 0xa5, .pool = pool}};

		for (int i = 0; i < 2; i++)
			send_every_kind(&runs[i], zerocopy ? "on" : "off");
		assert_int_equal(runs[0].nb_frames, runs[1].nb_frames);
		for (unsigned int i = 0; i < runs[0].nb_frames; i++)
			if (runs[0].digests[i] != runs[1].digests[i])
				fail_msg("frame %u, of kind %u, shows dirt", i, runs[0].kinds[i]);
		for (int kind = 0; kind < NB_KINDS; kind++)
			assert_in_range(runs[0].counts[kind], 1, MAX_FRAMES);
		for (size_t i = 0; i < RTE_DIM(cm_kinds); i++)
			assert_true(runs[0].cm_kinds >> (cm_kinds[i] - ROCE_CM_REQ) & 1);
	}
	rte_mempool_free(pool);
}

/* In a sequence that a formula makes, some bit of the values or of their steps is lopsided. */
struct tally {
	unsigned int count;
	uint64_t last;
	unsigned int ones[2][NUMBER_BITS];
};

/* A number of 32 bits and one of 24 that were made together. */
static void
add_numbers(struct tally *tally, uint32_t wide, uint32_t narrow)
{
	uint64_t numbers = (uint64_t)wide << 24 | narrow;

	for (unsigned int bit = 0; bit < NUMBER_BITS; bit++) {
		tally->ones[0][bit] += numbers >> bit & 1;
		tally->ones[1][bit] += (numbers - tally->last) >> bit & 1;
	}
	tally->last = numbers;
	tally->count++;
}

/* To eleven standard deviations. */
static void
assert_balanced(const struct tally *tally)
{
	assert_int_equal(tally->count, SAMPLES);
	for (unsigned int i = 0; i < 2 * NUMBER_BITS; i++)
		assert_in_range(tally->ones[i / NUMBER_BITS][i % NUMBER_BITS],
				SAMPLES / 2 - SAMPLES / 8, SAMPLES / 2 + SAMPLES / 8);
}

/* With no seed given. */
void
keys_and_qp_numbers_follow_no_pattern(void **state __rte_unused)
{
	int dev_id = rte_rdma_dev_create(
		"rdma_soft_numbers,link=embedded,pool=sim,mac=02:00:00:00:00:01,ip=192.0.2.1/24");
	struct rte_rdma_cq_attr cq_attr = RTE_RDMA_INIT(cq_attr, .cqe = 1);
	struct rte_rdma_cq *cq = rte_rdma_create_cq(dev_id, &cq_attr);
	struct rte_rdma_pd *pd = rte_rdma_alloc_pd(dev_id);
	struct tally tally = {0};

	for (unsigned int i = 0; i < SAMPLES; i++) {
		struct rte_rdma_qp_init_attr init = RTE_RDMA_INIT(init, .qp_type = RTE_RDMA_QPT_RC,
								  .send_cq = cq, .recv_cq = cq);
		struct rte_rdma_qp *qp = rte_rdma_create_qp(pd, &init);
		struct rte_rdma_mr *mr = rte_rdma_reg_mr(pd, &tally, sizeof(tally), TEST_ACCESS);

		add_numbers(&tally, rte_rdma_mr_rkey(mr), rte_rdma_qp_num(qp));
		/* A freed number must not simply come back either. */
		assert_int_equal(rte_rdma_destroy_qp(qp) | rte_rdma_dereg_mr(mr), 0);
	}
	assert_balanced(&tally);
	assert_int_equal(rte_rdma_dev_close(dev_id), 0);
}

/* Of requests, and of responses. */
static bool
tally_handshakes(struct test_host *from __rte_unused, uint8_t *frame, uint32_t length,
		 void *tallies)
{
	struct roce_cm_message message;
	struct roce_packet packet;

	if (roce_parse(frame, length, &packet) == ROCE_PACKET &&
	    roce_cm_decode(roce_packet_payload(&packet), &message) &&
	    (message.kind == ROCE_CM_REQ || message.kind == ROCE_CM_REP))
		add_numbers((struct tally *)tallies + (message.kind == ROCE_CM_REP),
			    message.local_id, message.psn);
	return true;
}

void
first_psns_and_connection_ids_follow_no_pattern(void **state __rte_unused)
{
	struct test_net *net = test_net_simulated("", "");
	struct rte_rdma_cm_channel *client = rte_rdma_cm_open(net->a.dev_id, NULL);
	struct rte_rdma_cm_channel *server = rte_rdma_cm_open(net->b.dev_id, NULL);
	struct tally tallies[2] = {{0}};

	net->filter = tally_handshakes;
	net->filter_arg = tallies;
	listen_at(server, NULL, FIRST_PORT);
	for (unsigned int i = 0; i < SAMPLES; i++) {
		const struct rte_rdma_cm_conn_param param = RTE_RDMA_INIT(param, .qp_num = 2 + i);
		struct rte_rdma_cm_id *id = route_to(net, client, NULL, FIRST_PORT);

		assert_int_equal(rte_rdma_cm_connect(id, &param), 0);
		assert_int_equal(rte_rdma_cm_accept(next_event(net, server, client).id, &param), 0);
		assert_int_equal(next_event(net, client, server).type,
				 RTE_RDMA_CM_EVENT_CONNECT_RESPONSE);
		assert_int_equal(rte_rdma_cm_establish(id), 0);
		assert_int_equal(next_event(net, server, client).type,
				 RTE_RDMA_CM_EVENT_ESTABLISHED);
	}
	assert_balanced(&tallies[0]);
	assert_balanced(&tallies[1]);
	assert_int_equal(rte_rdma_cm_close(client) | rte_rdma_cm_close(server), 0);
	test_net_close(net);
}
