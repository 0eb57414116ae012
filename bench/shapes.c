/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Traffic of many shapes between two software HCAs on one thread, for callgrind to count. Only the
 * functions named counted_* call the data path; this program is the wire, and checks every message.
 *
 *   shapes EAL-OPTION... -- SHAPE...
 *
 * A shape is an operation, a size and any of the traits below, with spaces between: "send 64 srq".
 * For each it prints how many messages went between begin_counting() and end_counting().
 */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rte_eal.h>
#include <rte_eth_ring.h>
#include <rte_ethdev.h>
#include <rte_ip.h>
#include <rte_rdmadev.h>

#define BATCH 32
#define MANY_QPS 8
#define QUEUE_DEPTH 128
#define MAX_SIZE 65536
#define SLOT_SIZE (MAX_SIZE + 64)
#define GRH_SIZE 40
#define QKEY 1
#define MAX_TURNS 1000
#define ALL_ACCESS \
	(RTE_RDMA_ACCESS_REMOTE_WRITE | RTE_RDMA_ACCESS_REMOTE_READ | RTE_RDMA_ACCESS_REMOTE_ATOMIC)

/* Callgrind finds these by name, so they must be neither inlined nor cloned. */
#ifdef __clang__
#define NAMED static __attribute__((noinline))
#else
#define NAMED static __attribute__((noipa))
#endif

#define REQUIRE(condition) \
	((condition) ? (void)0 : rte_exit(EXIT_FAILURE, "%s: not so: %s\n", shape.text, #condition))

enum trait {
	IMM,	/* With immediate data. */
	INLINE, /* Posted inline. */
	SRQ,	/* Received through an SRQ. */
	QPS,	/* Spread over MANY_QPS. */
	MIXED,	/* Of lengths from half the size up. */
	SINGLE, /* Posted one at a time. */
	UD,	/* As datagrams. */
	IP_ID,	/* The IPv4 identification counts up, as that of Linux and of cards does. */
	VLAN,
	IPV6,
	NB_TRAITS
};

static const char *const trait_names[NB_TRAITS] = {"imm",    "inline", "srq", "qps",  "mixed",
						   "single", "ud",     "id",  "vlan", "ipv6"};

static struct shape {
	const char *text;
	uint8_t opcode;
	uint32_t size;
	unsigned int nb_qps;
	bool has[NB_TRAITS];
} shape;

struct host {
	const char *address;
	struct rte_ring *rx, *tx;
	struct rte_rdma_engine *engine;
	struct rte_rdma_pd *pd;
	struct rte_rdma_cq *cq;
	struct rte_rdma_mr *mr;
	struct rte_rdma_srq *srq;
	struct rte_rdma_ah *ah;
	struct rte_rdma_qp *qps[MANY_QPS];
	uint8_t *memory;
};

static struct host *requester, *responder;
static struct rte_rdma_send_wr sends[BATCH];
static struct rte_rdma_recv_wr receives[BATCH];

NAMED void
begin_counting(void)
{
	rte_compiler_barrier();
}

NAMED void
end_counting(unsigned int messages)
{
	printf("%u messages: %s\n", messages, shape.text);
}

NAMED uint16_t
counted_post_send(struct rte_rdma_qp *qp, const struct rte_rdma_send_wr *wrs, uint16_t n)
{
	return rte_rdma_post_send_burst(qp, wrs, n);
}

NAMED uint16_t
counted_post_recv(struct rte_rdma_qp *qp, const struct rte_rdma_recv_wr *wrs, uint16_t n)
{
	return responder->srq != NULL ? rte_rdma_post_srq_recv_burst(responder->srq, wrs, n) :
					rte_rdma_post_recv_burst(qp, wrs, n);
}

NAMED uint16_t
counted_poll(const struct host *host, struct rte_rdma_wc *wcs)
{
	rte_rdma_engine_poll(host->engine);
	return rte_rdma_poll_cq_burst(host->cq, wcs, BATCH);
}

static void
parse_shape(const char *text)
{
	char *copy = strdup(text), *rest = copy;
	const char *op = strsep(&rest, " "), *word = strsep(&rest, " ");

	shape = (struct shape){.text = text, .size = word == NULL ? 0 : strtoul(word, NULL, 10)};
	REQUIRE(shape.size >= sizeof(uint64_t) && shape.size <= MAX_SIZE);
	while ((word = strsep(&rest, " ")) != NULL) {
		unsigned int trait = 0;

		while (trait < NB_TRAITS && strcmp(word, trait_names[trait]) != 0)
			trait++;
		REQUIRE(trait < NB_TRAITS);
		shape.has[trait] = true;
	}
	shape.nb_qps = shape.has[QPS] ? MANY_QPS : 1;
	if (strcmp(op, "write") == 0) {
		shape.opcode =
			shape.has[IMM] ? RTE_RDMA_WR_RDMA_WRITE_WITH_IMM : RTE_RDMA_WR_RDMA_WRITE;
	} else if (strcmp(op, "send") == 0) {
		shape.opcode = shape.has[IMM] ? RTE_RDMA_WR_SEND_WITH_IMM : RTE_RDMA_WR_SEND;
	} else if (strcmp(op, "read") == 0) {
		shape.opcode = RTE_RDMA_WR_RDMA_READ;
	} else {
		REQUIRE(strcmp(op, "fadd") == 0);
		shape.opcode = RTE_RDMA_WR_ATOMIC_FETCH_AND_ADD;
	}
	free(copy);
}

static bool
is_send(void)
{
	return shape.opcode == RTE_RDMA_WR_SEND || shape.opcode == RTE_RDMA_WR_SEND_WITH_IMM;
}

static struct rte_ring *
make_ring(const char *direction, unsigned int number)
{
	char name[RTE_RING_NAMESIZE];
	struct rte_ring *ring;

	snprintf(name, sizeof(name), "%s%u", direction, number);
	ring = rte_ring_create(name, 2048, SOCKET_ID_ANY, 0);
	REQUIRE(ring != NULL);
	return ring;
}

/* A device is made when a shape first needs its kind of network, and then kept. */
static struct host *
host_for_shape(unsigned int side)
{
	static const char *const addresses[2][2] = {{"192.0.2.1", "192.0.2.2"},
						    {"2001:db8::1", "2001:db8::2"}};
	/* It stands still, so that no timer fires however slowly the program runs. */
	static uint64_t clock_ns = 1;
	static struct host hosts[8];
	const unsigned int number = shape.has[VLAN] * 4 + shape.has[IPV6] * 2 + side;
	struct rte_rdma_dev_conf conf = RTE_RDMA_INIT(conf, .clock_ns = &clock_ns);
	struct rte_rdma_cq_attr cq = RTE_RDMA_INIT(cq, .cqe = 2 * QUEUE_DEPTH);
	struct host *host = &hosts[number];
	char text[128];
	int dev;

	if (host->engine != NULL)
		return host;
	host->address = addresses[shape.has[IPV6]][side];
	host->rx = make_ring("rx", number);
	host->tx = make_ring("tx", number);
	snprintf(text, sizeof(text), "%u", number);
	REQUIRE(rte_eth_from_rings(text, &host->rx, 1, &host->tx, 1, rte_socket_id()) >= 0);
	snprintf(text, sizeof(text), "rdma_soft%u,port=net_ring_%u,ip=%s%s", number, number,
		 host->address, shape.has[VLAN] ? ",vlan=7" : "");
	dev = rte_rdma_dev_create(text);
	REQUIRE(dev >= 0 && rte_rdma_dev_configure(dev, &conf) == 0 &&
		rte_rdma_dev_start(dev) == 0);
	host->engine = rte_rdma_engine_get(dev, 0);
	host->pd = rte_rdma_alloc_pd(dev);
	host->cq = rte_rdma_create_cq(dev, &cq);
	host->memory = aligned_alloc(4096, RTE_ALIGN_CEIL(BATCH * SLOT_SIZE, 4096));
	REQUIRE(host->pd != NULL && host->cq != NULL && host->memory != NULL);
	host->mr = rte_rdma_reg_mr(host->pd, host->memory, (size_t)BATCH * SLOT_SIZE,
				   RTE_RDMA_ACCESS_LOCAL_WRITE | ALL_ACCESS);
	REQUIRE(host->mr != NULL);
	return host;
}

static void
create_qps(struct host *host)
{
	struct rte_rdma_srq_attr srq = RTE_RDMA_INIT(srq, .max_wr = QUEUE_DEPTH, .max_sge = 1);
	struct rte_rdma_qp_init_attr init =
		RTE_RDMA_INIT(init, .qp_type = shape.has[UD] ? RTE_RDMA_QPT_UD : RTE_RDMA_QPT_RC,
			      .send_cq = host->cq, .recv_cq = host->cq);

	if (shape.has[SRQ] && host == responder) {
		host->srq = init.srq = rte_rdma_create_srq(host->pd, &srq);
		REQUIRE(host->srq != NULL);
	}
	for (unsigned int i = 0; i < shape.nb_qps; i++) {
		init.cap = (struct rte_rdma_qp_cap){
			.max_send_wr = QUEUE_DEPTH,
			.max_recv_wr = QUEUE_DEPTH,
			.max_send_sge = 1,
			.max_recv_sge = 1,
			.max_inline_data = shape.has[INLINE] ? shape.size : 0,
		};
		host->qps[i] = rte_rdma_create_qp(host->pd, &init);
		REQUIRE(host->qps[i] != NULL);
	}
}

static void
move_qp(struct rte_rdma_qp *qp, struct rte_rdma_qp_attr *attr, enum rte_rdma_qp_state state,
	uint32_t datagram_mask, uint32_t reliable_mask)
{
	const uint32_t mask = shape.has[UD] ? datagram_mask : reliable_mask;

	attr->qp_state = state;
	REQUIRE(rte_rdma_modify_qp(qp, attr, RTE_RDMA_QP_STATE | mask) == 0);
}

static void
connect_qps(struct host *host, const struct host *peer)
{
	const uint32_t port = RTE_RDMA_QP_PKEY_INDEX | RTE_RDMA_QP_PORT;
	struct rte_rdma_qp_attr attr =
		RTE_RDMA_INIT(attr, .port_num = 1, .qkey = QKEY, .qp_access_flags = ALL_ACCESS,
			      .path_mtu = RTE_RDMA_MTU_4096, .max_rd_atomic = 16,
			      .max_dest_rd_atomic = 16, .timeout = 14, .retry_cnt = 7);

	attr.ah_attr = (struct rte_rdma_ah_attr){.ah_flags = RTE_RDMA_AH_GRH, .port_num = 1};
	attr.ah_attr.grh.sgid_index = RTE_RDMA_GID_INDEX_ANY;
	attr.ah_attr.grh.hop_limit = 64;
	REQUIRE(rte_rdma_gid_parse(peer->address, &attr.ah_attr.grh.dgid) == 0);
	if (host->ah == NULL)
		host->ah = rte_rdma_create_ah(host->pd, &attr.ah_attr);
	REQUIRE(host->ah != NULL);
	for (unsigned int i = 0; i < shape.nb_qps; i++) {
		attr.dest_qp_num = rte_rdma_qp_num(peer->qps[i]);
		move_qp(host->qps[i], &attr, RTE_RDMA_QPS_INIT, port | RTE_RDMA_QP_QKEY,
			port | RTE_RDMA_QP_ACCESS_FLAGS);
		move_qp(host->qps[i], &attr, RTE_RDMA_QPS_RTR, 0,
			RTE_RDMA_QP_AV | RTE_RDMA_QP_PATH_MTU | RTE_RDMA_QP_DEST_QPN |
				RTE_RDMA_QP_RQ_PSN | RTE_RDMA_QP_MAX_DEST_RD_ATOMIC |
				RTE_RDMA_QP_MIN_RNR_TIMER);
		move_qp(host->qps[i], &attr, RTE_RDMA_QPS_RTS, RTE_RDMA_QP_SQ_PSN,
			RTE_RDMA_QP_SQ_PSN | RTE_RDMA_QP_TIMEOUT | RTE_RDMA_QP_RETRY_CNT |
				RTE_RDMA_QP_RNR_RETRY | RTE_RDMA_QP_MAX_QP_RD_ATOMIC);
	}
}

static void
destroy_qps(struct host *host)
{
	for (unsigned int i = 0; i < shape.nb_qps; i++)
		REQUIRE(rte_rdma_destroy_qp(host->qps[i]) == 0);
	REQUIRE(host->srq == NULL || rte_rdma_destroy_srq(host->srq) == 0);
	host->srq = NULL;
}

static uint8_t *
slot_of(const struct host *host, size_t index)
{
	return host->memory + index * RTE_ALIGN_CEIL(shape.size + GRH_SIZE, 64);
}

static uint32_t
length_of(unsigned int index)
{
	return shape.size - (shape.has[MIXED] ? index * 11 % (shape.size / 2) : 0);
}

static void
build_requests(void)
{
	static struct rte_rdma_sge local[BATCH], remote[BATCH];
	const unsigned int per_qp = BATCH / shape.nb_qps;

	for (unsigned int i = 0; i < BATCH; i++) {
		struct rte_rdma_send_wr *wr = &sends[i];

		local[i] = (struct rte_rdma_sge){(uintptr_t)slot_of(requester, i), length_of(i),
						 rte_rdma_mr_lkey(requester->mr)};
		remote[i] = (struct rte_rdma_sge){(uintptr_t)slot_of(responder, i),
						  shape.size + GRH_SIZE,
						  rte_rdma_mr_lkey(responder->mr)};
		receives[i] = (struct rte_rdma_recv_wr){i, &remote[i], 1};
		*wr = (struct rte_rdma_send_wr){i, {&local[i]}, 1, shape.opcode, .imm_data = i};
		wr->send_flags = (shape.has[INLINE] ? RTE_RDMA_SEND_INLINE : 0) |
				 ((i + 1) % per_qp == 0 ? RTE_RDMA_SEND_SIGNALED : 0);
		if (shape.has[UD]) {
			wr->ud.ah = requester->ah;
			wr->ud.qpn = rte_rdma_qp_num(responder->qps[i / per_qp]);
			wr->ud.qkey = QKEY;
		} else {
			wr->remote.addr = remote[i].addr;
			wr->remote.rkey = rte_rdma_mr_rkey(responder->mr);
			wr->remote.compare_add = 1;
		}
	}
}

/* A CRC is linear, so a change of two bytes changes it by their CRC with zeros after them. */
static void
count_identification(struct rte_mbuf *frame)
{
	static uint16_t next;
	const size_t offset = RTE_ETHER_HDR_LEN + (shape.has[VLAN] ? RTE_VLAN_HLEN : 0);
	struct rte_ipv4_hdr *ip = rte_pktmbuf_mtod_offset(frame, struct rte_ipv4_hdr *, offset);
	uint32_t change, covered;

	if (((const rte_be16_t *)ip)[-1] != RTE_BE16(RTE_ETHER_TYPE_IPV4))
		return;
	REQUIRE(frame->nb_segs == 1);
	covered = rte_be_to_cpu_16(ip->total_length) - sizeof(change);
	change = ip->packet_id ^ rte_cpu_to_be_16(++next);
	ip->packet_id ^= change;
	ip->hdr_checksum = 0;
	ip->hdr_checksum = rte_ipv4_cksum(ip);
	for (size_t bit = 8 * offsetof(struct rte_ipv4_hdr, packet_id); bit < 8ul * covered; bit++)
		change = change >> 1 ^ (change & 1 ? 0xedb88320 : 0);
	*(unaligned_uint32_t *)RTE_PTR_ADD(ip, covered) ^= change;
}

static void
carry_frames(const struct host *from, const struct host *to)
{
	void *frame;

	while (rte_ring_dequeue(from->tx, &frame) == 0) {
		if (shape.has[IP_ID])
			count_identification(frame);
		REQUIRE(rte_ring_enqueue(to->rx, frame) == 0);
	}
}

/* A message starts with its index, since an SRQ may put it anywhere. */
static void
check_receive(const struct rte_rdma_wc *wc)
{
	const uint32_t skipped = shape.has[UD] ? GRH_SIZE : 0;
	const uint8_t *data = slot_of(responder, wc->wr_id) + skipped;
	const unsigned int index = is_send() ? data[0] : wc->imm_data;

	REQUIRE(index < BATCH && wc->byte_len == skipped + length_of(index));
	REQUIRE(!shape.has[IMM] || wc->imm_data == index);
	REQUIRE(!is_send() || memcmp(data, slot_of(requester, index), length_of(index)) == 0);
}

/* @return The number of completions. */
static unsigned int
take_turn(const struct host *host, const struct host *peer)
{
	struct rte_rdma_wc wcs[BATCH];
	const unsigned int n = counted_poll(host, wcs);

	for (unsigned int i = 0; i < n; i++) {
		REQUIRE(wcs[i].status == RTE_RDMA_WC_SUCCESS);
		if (host == responder)
			check_receive(&wcs[i]);
	}
	carry_frames(host, peer);
	return n;
}

/* Both READs and atomics bring the responder's bytes. Each round has new ones. */
static void
fill_sources(void)
{
	const struct host *source = shape.opcode >= RTE_RDMA_WR_RDMA_READ ? responder : requester;
	static uint64_t word;

	for (unsigned int i = 0; i < BATCH; i++) {
		uint8_t *data = slot_of(source, i);

		for (size_t at = 0; at < shape.size; at += sizeof(word)) {
			word += UINT64_C(0x9e3779b97f4a7c15);
			memcpy(data + at, &word, sizeof(word));
		}
		data[0] = i;
	}
}

static void
run_round(void)
{
	const bool uses_receives = is_send() || shape.has[IMM];
	const unsigned int per_qp = BATCH / shape.nb_qps, per_post = shape.has[SINGLE] ? 1 : per_qp;
	unsigned int awaited = shape.nb_qps + (uses_receives ? BATCH : 0);

	fill_sources();
	for (unsigned int i = 0; uses_receives && i < BATCH; i += per_qp)
		REQUIRE(counted_post_recv(responder->qps[i / per_qp], &receives[i], per_qp) ==
			per_qp);
	for (unsigned int i = 0; i < BATCH; i += per_post)
		REQUIRE(counted_post_send(requester->qps[i / per_qp], &sends[i], per_post) ==
			per_post);
	for (unsigned int turn = 0; awaited != 0; turn++) {
		REQUIRE(turn < MAX_TURNS);
		awaited -= take_turn(requester, responder);
		if (awaited != 0)
			awaited -= take_turn(responder, requester);
	}
	for (unsigned int i = 0; i < BATCH && !is_send(); i++) {
		/* What was fetched is one less than what is there now. */
		*(uint64_t *)slot_of(requester, i) +=
			shape.opcode == RTE_RDMA_WR_ATOMIC_FETCH_AND_ADD;
		REQUIRE(memcmp(slot_of(requester, i), slot_of(responder, i), length_of(i)) == 0);
	}
}

static void
run_shape(const char *text)
{
	unsigned int rounds;

	parse_shape(text);
	requester = host_for_shape(0);
	responder = host_for_shape(1);
	create_qps(requester);
	create_qps(responder);
	connect_qps(requester, responder);
	connect_qps(responder, requester);
	build_requests();
	/* The first rounds find the neighbour, bind symbols and open the window. */
	rounds = shape.size > 4096 ? 2 : 32;
	for (unsigned int i = 0; i < rounds; i++)
		run_round();
	begin_counting();
	for (unsigned int i = 0; i < rounds; i++)
		run_round();
	end_counting(rounds * BATCH);
	destroy_qps(requester);
	destroy_qps(responder);
	/* Whatever a QP says as it goes must not reach the next shape's count. */
	for (unsigned int turn = 0; turn < 2; turn++)
		REQUIRE(take_turn(requester, responder) + take_turn(responder, requester) == 0);
}

int
main(int argc, char **argv)
{
	const int eal_arguments = rte_eal_init(argc, argv);

	if (eal_arguments < 0)
		return EXIT_FAILURE;
	for (int i = eal_arguments + 1; i < argc; i++)
		run_shape(argv[i]);
	return rte_eal_cleanup() == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
