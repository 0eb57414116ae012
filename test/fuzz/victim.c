/* SPDX-License-Identifier: BSD-3-Clause */

#include <sanitizer/asan_interface.h>
#include <rte_mbuf.h>

#include "frames.h"
#include "engine/engine.h"

#define DEPTH 8
#define MAX_INLINE 64
#define MAX_REQUESTS 1024
#define FILLING 0xa5
#define FLUSH_RIGHTS (RTE_RDMA_ACCESS_FLUSH_GLOBAL | RTE_RDMA_ACCESS_FLUSH_PERSISTENT)

/* How a QP begins. */
enum traits {
	TRAIT_SENDING = 1 << 0, /* A WRITE and a SEND of several packets are under way. */
	TRAIT_READING = 1 << 1, /* So are a READ of several packets and an atomic. */
	TRAIT_WINDOW = 1 << 2,	/* It has bound the window. */
	TRAIT_ALTERNATE_PATH = 1 << 3,
	TRAIT_SMALL_CQ = 1 << 4, /* Which has a handler, and soon overruns. */
	TRAIT_LARGE_MTU = 1 << 5,
	TRAIT_IMPATIENT = 1 << 6, /* The ack timeout comes before any probe. */
	TRAIT_ONLY_RTR = 1 << 7,
};

struct victim victim;

static struct test_host *const host = &rig.server;
static struct rte_rdma_pd *other_pd;
static struct rte_rdma_xrcd *xrcd;
static struct rte_rdma_srq *srqs[NB_QPS];
static struct rte_rdma_cq *small_cqs[NB_QPS];
static uint8_t traits[NB_QPS];
static struct rte_rdma_mw *window;
static struct rte_rdma_ah *ah, *group_ah;
static struct rte_rdma_flow *flow;
static bool outstanding[MAX_REQUESTS + 1]; /* By wr_id; 0 is that of a message in an mbuf. */
static uint64_t nb_requests;
static bool starving;

static const uint8_t types[NB_QPS] = {
	[QP_RC] = RTE_RDMA_QPT_RC,
	[QP_RC_SRQ_IPV6] = RTE_RDMA_QPT_RC,
	[QP_RC_MBUF] = RTE_RDMA_QPT_RC,
	[QP_UC] = RTE_RDMA_QPT_UC,
	[QP_UD] = RTE_RDMA_QPT_UD,
	[QP_UD_MBUF] = RTE_RDMA_QPT_UD,
	[QP_UD_SRQ] = RTE_RDMA_QPT_UD,
	[QP_XRC_SEND] = RTE_RDMA_QPT_XRC_SEND,
	[QP_XRC_RECV] = RTE_RDMA_QPT_XRC_RECV,
	[QP_GSI] = RTE_RDMA_QPT_GSI,
	[QP_RAW] = RTE_RDMA_QPT_RAW_PACKET,
};

enum roce_service
victim_service(enum victim_qp which)
{
	if (types[which] == RTE_RDMA_QPT_UD || which == QP_GSI)
		return ROCE_UD;
	if (which == QP_XRC_SEND || which == QP_XRC_RECV)
		return ROCE_XRC;
	return which == QP_UC ? ROCE_UC : ROCE_RC;
}

static void
open_region(enum victim_region which, struct rte_rdma_pd *pd, uint32_t access)
{
	struct region *region = &victim.regions[which];

	REQUIRE(region->bytes = malloc(REGION_SIZE));
	memset(region->bytes, FILLING, REGION_SIZE);
	REQUIRE(region->mr = rte_rdma_reg_mr(pd, region->bytes, REGION_SIZE, access));
	region->address = (uintptr_t)region->bytes;
	region->rkey = rte_rdma_mr_rkey(region->mr);
	region->lkey = rte_rdma_mr_lkey(region->mr);
}

void
victim_open(void)
{
	const uint32_t all = RTE_RDMA_ACCESS_LOCAL_WRITE | TEST_REMOTE_ACCESS | FLUSH_RIGHTS;
	const struct rte_rdma_ah_attr path = test_path_to(test_gid(STRANGER)),
				      group_path = test_path_to(test_gid(GROUP));
	const union rte_rdma_gid stranger = test_gid(STRANGER_IPV6);

	REQUIRE(rte_rdma_cm_close(host->channel) == 0);
	host->channel = NULL;
	REQUIRE(rte_rdma_set_neighbour(host->dev_id, 1, &stranger,
				       (uint8_t[6]){2, 0, 0, 0, 0, 9}) == 0);
	REQUIRE(other_pd = rte_rdma_alloc_pd(host->dev_id));
	REQUIRE(xrcd = rte_rdma_alloc_xrcd(host->dev_id));
	REQUIRE(ah = rte_rdma_create_ah(host->pd, &path));
	REQUIRE(group_ah = rte_rdma_create_ah(host->pd, &group_path));
	open_region(REGION_OPEN, host->pd, all);
	open_region(REGION_READ_ONLY, host->pd, RTE_RDMA_ACCESS_REMOTE_READ);
	open_region(REGION_OTHER_PD, other_pd, all);
	open_region(REGION_TRANSIENT, host->pd, all);
	open_region(REGION_WINDOW, host->pd, RTE_RDMA_ACCESS_LOCAL_WRITE | RTE_RDMA_ACCESS_MW_BIND);
	/* No QP may even read it. */
	ASAN_POISON_MEMORY_REGION(victim.regions[REGION_OTHER_PD].bytes, REGION_SIZE);
}

static void
ignore_completion(struct rte_rdma_cq *cq __rte_unused, void *context __rte_unused)
{
}

static struct rte_rdma_cq *
choose_cq(enum victim_qp which)
{
	struct rte_rdma_cq_attr attr =
		RTE_RDMA_INIT(attr, .cqe = 3, .comp_handler = ignore_completion);

	if (!(traits[which] & TRAIT_SMALL_CQ))
		return host->cq;
	REQUIRE(small_cqs[which] = rte_rdma_create_cq(host->dev_id, &attr));
	REQUIRE(rte_rdma_req_notify_cq(small_cqs[which], which % 2) == 0);
	return small_cqs[which];
}

static void
create_qp(enum victim_qp which)
{
	struct rte_rdma_srq_attr srq_attr = RTE_RDMA_INIT(srq_attr, .max_wr = DEPTH, .max_sge = 2);
	struct rte_rdma_cq *cq = choose_cq(which);
	struct rte_rdma_qp_init_attr attr =
		RTE_RDMA_INIT(attr, .qp_type = types[which], .send_cq = cq, .recv_cq = cq,
			      .cap = {DEPTH, DEPTH, 2, 2, MAX_INLINE});

	if (which == QP_RC_SRQ_IPV6 || which == QP_UD_SRQ) {
		REQUIRE(attr.srq = srqs[which] = rte_rdma_create_srq(host->pd, &srq_attr));
		srq_attr.srq_limit = 1;
		REQUIRE(rte_rdma_modify_srq(attr.srq, &srq_attr, RTE_RDMA_SRQ_LIMIT) == 0);
	}
	if (which == QP_XRC_RECV) {
		srq_attr.xrcd = attr.xrcd = xrcd;
		srq_attr.cq = cq;
		REQUIRE(srqs[which] = rte_rdma_create_srq(host->pd, &srq_attr));
		victim.xrc_srq_number = srq_attr.srq_num;
	}
	if (which == QP_RC_MBUF || which == QP_UD_MBUF)
		attr.flags = RTE_RDMA_QP_RECV_MBUF;
	if (which == QP_RAW)
		attr.flags = RTE_RDMA_QP_RECV_CSUM;
	if (which == QP_RC_MBUF)
		attr.recv_pool = rig.pool;
	victim.qps[which] = test_qp_new(host, &attr);
}

/* The peer has the QP's own number, so that a request that loops back finds a responder. */
static int
advance_qp(enum victim_qp which, enum rte_rdma_qp_state state)
{
	const struct rte_rdma_qp_attr attr = RTE_RDMA_INIT(
		attr, .qp_state = state, .port_num = 1,
		.qkey = which == QP_GSI ? RTE_RDMA_QP1_QKEY : VICTIM_QKEY,
		.qp_access_flags = TEST_REMOTE_ACCESS | FLUSH_RIGHTS,
		.path_mtu = traits[which] & TRAIT_LARGE_MTU ? RTE_RDMA_MTU_1024 : RTE_RDMA_MTU_256,
		.dest_qp_num = rte_rdma_qp_num(victim.qps[which]), .rq_psn = FIRST_PSN,
		.sq_psn = FIRST_PSN, .max_rd_atomic = 3, .max_dest_rd_atomic = 3,
		.min_rnr_timer = 1, .timeout = traits[which] & TRAIT_IMPATIENT ? 8 : 14,
		.retry_cnt = 2, .rnr_retry = 1,
		.ah_attr =
			test_path_to(test_gid(which == QP_RC_SRQ_IPV6 ? STRANGER_IPV6 : STRANGER)));

	return rte_rdma_modify_qp(victim.qps[which], &attr, test_qp_mask(types[which], state));
}

static void
start_qp(enum victim_qp which)
{
	victim.mtus[which] = traits[which] & TRAIT_LARGE_MTU ? 1024 : 256;
	peer_reset(which);
	REQUIRE(advance_qp(which, RTE_RDMA_QPS_INIT) == 0);
	REQUIRE(advance_qp(which, RTE_RDMA_QPS_RTR) == 0);
	if (!(traits[which] & TRAIT_ONLY_RTR))
		REQUIRE(advance_qp(which, RTE_RDMA_QPS_RTS) == 0);
}

/* What take_length() reads as this many whole packets. */
static uint8_t
in_packets(enum victim_qp which, unsigned int packets)
{
	return packets * victim.mtus[which] / 256 - 1;
}

/* From the open region, and long enough for a run of middle packets. */
static void
post_usual(enum victim_qp which, uint8_t choice)
{
	struct input input = {(const uint8_t[]){choice, 0, 0, in_packets(which, 5)}, 4};

	victim_post_send(which, &input);
}

static void
give_traits(enum victim_qp which)
{
	const struct rte_rdma_qp_attr alternate =
		RTE_RDMA_INIT(alternate, .alt_port_num = 1, .alt_timeout = 10,
			      .alt_ah_attr = test_path_to(test_gid(STRANGER)),
			      .path_mig_state = RTE_RDMA_MIG_REARM);

	if (traits[which] & TRAIT_ALTERNATE_PATH)
		rte_rdma_modify_qp(victim.qps[which], &alternate,
				   RTE_RDMA_QP_ALT_PATH | RTE_RDMA_QP_PATH_MIG_STATE);
	if (traits[which] & TRAIT_WINDOW)
		post_usual(which, RTE_RDMA_WR_BIND_MW);
	if (traits[which] & TRAIT_SENDING) {
		post_usual(which, RTE_RDMA_WR_RDMA_WRITE);
		post_usual(which, RTE_RDMA_WR_SEND);
	}
	if (traits[which] & TRAIT_READING) {
		post_usual(which, RTE_RDMA_WR_RDMA_READ);
		post_usual(which, RTE_RDMA_WR_ATOMIC_FETCH_AND_ADD);
	}
	victim_drain();
}

void
victim_use(enum victim_qp which, struct input *input)
{
	if (victim.qps[which] != NULL)
		return;

	const struct rte_rdma_flow_attr everything =
		RTE_RDMA_INIT(everything, .type = RTE_RDMA_FLOW_PROMISCUOUS, .port_num = 1);
	const union rte_rdma_gid group = test_gid(GROUP);

	traits[which] = take8(input) ^ (TRAIT_SENDING | TRAIT_READING);
	create_qp(which);
	start_qp(which);
	/* Two of them, in the open region. */
	victim_post_receive(which,
			    &(struct input){(const uint8_t[]){1, 0, in_packets(which, 8)}, 3});
	give_traits(which);
	if (types[which] == RTE_RDMA_QPT_UD)
		REQUIRE(rte_rdma_attach_mcast(victim.qps[which], &group, 0) == 0);
	if (which != QP_RAW)
		return;

	const uint32_t table[] = {rte_rdma_qp_num(victim.qps[which])};
	const struct rte_rdma_rss_conf rss =
		RTE_RDMA_INIT(rss, .hash_types = 0x3f, .table = table, .table_size = 1);

	REQUIRE(flow = rte_rdma_create_flow(victim.qps[which], &everything));
	REQUIRE(rte_rdma_set_rss(victim.qps[which], &rss) == 0);
}

/* One or two pieces of a region, which may also reach past its end. Returns how many. */
static uint8_t
take_pieces(struct input *input, struct rte_rdma_sge pieces[2])
{
	const struct region *region = take_region(input);
	uint32_t length = take_length(input) % (2 * REGION_SIZE);
	uint8_t shape = take8(input);
	uint32_t first = shape & 0x80 ? RTE_MIN(length, shape % 16 * 20u) : length;
	uint64_t start = region->address + (shape >> 4 & 7) * UINT64_C(40);

	pieces[0] = (struct rte_rdma_sge){start, first, region->lkey};
	pieces[1] = (struct rte_rdma_sge){start + first, length - first, region->lkey};
	return shape & 0x80 ? 2 : length != 0;
}

void
victim_post_receive(enum victim_qp which, struct input *input)
{
	unsigned int count = take8(input) % 4 + 1;
	struct rte_rdma_sge pieces[2];
	struct rte_rdma_recv_wr wr = {.sg_list = pieces, .num_sge = take_pieces(input, pieces)};

	while (count-- != 0 && nb_requests < MAX_REQUESTS) {
		wr.wr_id = nb_requests + 1;
		if ((srqs[which] != NULL ?
			     rte_rdma_post_srq_recv_burst(srqs[which], &wr, 1) :
			     rte_rdma_post_recv_burst(victim.qps[which], &wr, 1)) == 1)
			outstanding[++nb_requests] = true;
	}
}

static void
describe_bind(struct rte_rdma_send_wr *wr)
{
	struct region *region = &victim.regions[REGION_WINDOW];

	if (window == NULL) {
		REQUIRE(window = rte_rdma_alloc_mw(host->pd, RTE_RDMA_MW_TYPE_2));
		region->rkey = rte_rdma_mw_rkey(window);
	}
	region->rkey = rte_rdma_inc_rkey(region->rkey);
	wr->num_sge = 0;
	wr->bind.mw = window;
	wr->bind.mr = region->mr;
	wr->bind.addr = region->address;
	wr->bind.length = REGION_SIZE / 2;
	wr->bind.rkey = region->rkey;
	wr->bind.access = TEST_REMOTE_ACCESS;
}

static void
post_one(enum victim_qp which, struct rte_rdma_send_wr wr)
{
	struct rte_mbuf *mbuf = NULL;

	if (nb_requests == MAX_REQUESTS)
		return;
	if (wr.send_flags & RTE_RDMA_SEND_MBUF) {
		uint16_t length = wr.sg_list[0].length % 4097;

		REQUIRE(mbuf = rte_pktmbuf_alloc(rig.pool));
		memset(rte_pktmbuf_append(mbuf, length), FILLING, length);
		wr.mbufs = &mbuf;
		wr.num_sge = 1;
	}
	wr.wr_id = nb_requests + 1;
	if (rte_rdma_post_send_burst(victim.qps[which], &wr, 1) == 1)
		outstanding[++nb_requests] = true;
	else
		rte_pktmbuf_free(mbuf);
}

void
victim_post_send(enum victim_qp which, struct input *input)
{
	static const uint16_t rare_flags[8] = {
		[3] = RTE_RDMA_SEND_FENCE,    [4] = RTE_RDMA_SEND_SOLICITED,
		[5] = RTE_RDMA_SEND_INLINE,   [6] = RTE_RDMA_SEND_MBUF,
		[7] = RTE_RDMA_SEND_LOOPBACK,
	};
	static const uint8_t inline_bytes[MAX_INLINE];
	const struct region *open = &victim.regions[REGION_OPEN];
	uint8_t choice = take8(input), manner = take8(input);
	struct rte_rdma_sge pieces[2];
	struct rte_rdma_send_wr wr = {
		.opcode = choice % 16,
		.send_flags = rare_flags[manner % 8] | (manner & 8 ? 0 : RTE_RDMA_SEND_SIGNALED),
		.sg_list = pieces,
		.num_sge = take_pieces(input, pieces),
		.invalidate_rkey = victim.regions[REGION_WINDOW].rkey,
		.remote = {open->address, open->rkey, .flush_length = 8,
			   .flush_type = RTE_RDMA_FLUSH_GLOBAL},
	};

	if (wr.opcode == RTE_RDMA_WR_ATOMIC_CMP_AND_SWP ||
	    wr.opcode == RTE_RDMA_WR_ATOMIC_FETCH_AND_ADD) {
		pieces[0].length = sizeof(uint64_t);
		wr.num_sge = 1;
	} else if (wr.opcode == RTE_RDMA_WR_LOCAL_INV || wr.opcode >= RTE_RDMA_WR_FLUSH) {
		wr.num_sge = 0;
	}
	/* No key guards what is copied during the post. */
	if (wr.send_flags & RTE_RDMA_SEND_INLINE)
		for (int i = 0; i < 2; i++)
			pieces[i] = (struct rte_rdma_sge){(uintptr_t)inline_bytes,
							  pieces[i].length % MAX_INLINE, 0};
	if (victim_service(which) == ROCE_UD) {
		wr.ud.ah = manner & 0x10 ? group_ah : ah;
		wr.ud.qpn =
			manner & 0x10 ? RTE_RDMA_MULTICAST_QPN : rte_rdma_qp_num(victim.qps[which]);
		wr.ud.qkey = VICTIM_QKEY;
	} else if (which == QP_RAW) {
		wr.send_flags |= RTE_RDMA_SEND_IP_CSUM | RTE_RDMA_SEND_L4_CSUM;
	} else if (wr.opcode == RTE_RDMA_WR_BIND_MW) {
		describe_bind(&wr);
		wr.send_flags &= ~RTE_RDMA_SEND_MBUF;
	}
	for (int count = choice >> 6; count >= 0; count--)
		post_one(which, wr);
}

static void
destroy_qp(enum victim_qp which)
{
	const union rte_rdma_gid group = test_gid(GROUP);
	struct rte_rdma_qp *qp = victim.qps[which];

	if (qp == NULL)
		return;
	if (types[which] == RTE_RDMA_QPT_UD)
		REQUIRE(rte_rdma_detach_mcast(qp, &group, 0) == 0);
	if (which == QP_RAW)
		REQUIRE(rte_rdma_destroy_flow(flow) == 0 && rte_rdma_set_rss(qp, NULL) == 0);
	REQUIRE(rte_rdma_destroy_qp(qp) == 0);
	victim.qps[which] = NULL;
	if (srqs[which] != NULL)
		REQUIRE(rte_rdma_destroy_srq(srqs[which]) == 0);
	if (small_cqs[which] != NULL)
		REQUIRE(rte_rdma_destroy_cq(small_cqs[which]) == 0);
	srqs[which] = NULL;
	small_cqs[which] = NULL;
}

void
victim_control(enum victim_qp which, struct input *input)
{
	static const uint8_t states[] = {RTE_RDMA_QPS_SQD, RTE_RDMA_QPS_RTS, RTE_RDMA_QPS_ERR,
					 RTE_RDMA_QPS_RESET};
	struct region *transient = &victim.regions[REGION_TRANSIENT];
	uint8_t choice = take8(input) % (RTE_DIM(states) + 3);

	if (choice < RTE_DIM(states)) {
		const struct rte_rdma_qp_attr attr =
			RTE_RDMA_INIT(attr, .qp_state = states[choice]);

		if (rte_rdma_modify_qp(victim.qps[which], &attr, RTE_RDMA_QP_STATE) != 0 &&
		    attr.qp_state == RTE_RDMA_QPS_RTS)
			advance_qp(which, RTE_RDMA_QPS_RTS);
		if (attr.qp_state == RTE_RDMA_QPS_RESET)
			start_qp(which);
	} else if (choice == RTE_DIM(states)) {
		destroy_qp(which);
	} else if (choice == RTE_DIM(states) + 1) {
		starving = !starving;
	} else if (transient->mr != NULL) {
		REQUIRE(rte_rdma_dereg_mr(transient->mr) == 0);
		transient->mr = NULL;
		free(transient->bytes);
	}
}

static void
check_frame(struct rte_mbuf *frame)
{
	uint8_t flat[1500 + 18];
	struct roce_packet packet;

	/* A raw packet QP sends whatever it is given. */
	if (victim.qps[QP_RAW] != NULL)
		return;
	REQUIRE(frame->pkt_len <= sizeof(flat));

	uint8_t *bytes = (uint8_t *)(uintptr_t)rte_pktmbuf_read(frame, 0, frame->pkt_len, flat);
	enum roce_verdict verdict = roce_parse(bytes, frame->pkt_len, &packet);

	REQUIRE(verdict != ROCE_MALFORMED);
	if (verdict != ROCE_PACKET)
		return;

	const struct roce_icrc_job job = {packet.l3, packet.covered_len, packet.net};

	REQUIRE(roce_icrc_check_burst(&job, 1) == 0);
	for (int which = 0; which < NB_QPS; which++)
		if (victim.qps[which] != NULL &&
		    rte_rdma_qp_num(victim.qps[which]) == roce_packet_qpn(&packet))
			peer_hear(which, &packet);
}

static void
check_completions(struct rte_rdma_cq *cq)
{
	struct rte_rdma_wc wc;

	while (rte_rdma_poll_cq_burst(cq, &wc, 1) == 1) {
		if (wc.status == RTE_RDMA_WC_SUCCESS && wc.wc_flags & RTE_RDMA_WC_WITH_MBUF) {
			REQUIRE(wc.mbuf->pkt_len == wc.byte_len);
			rte_pktmbuf_free(wc.mbuf);
		}
		if (wc.wr_id == 0)
			continue;
		REQUIRE(wc.wr_id <= nb_requests && outstanding[wc.wr_id]);
		outstanding[wc.wr_id] = false;
	}
}

static struct soft_io *
engine_io(void)
{
	return &container_of(host->engine, struct soft_engine, base)->transport.io;
}

/* One poll in which the device finds no mbuf. */
static void
starve(void)
{
	static void *hoard[2048];
	const uint32_t cached = engine_io()->nb_cached;
	struct rte_mbuf *frames[32];
	unsigned int count;

	rte_mempool_put_bulk(rig.pool, (void **)soft_io_take(engine_io(), cached) - cached, cached);
	count = rte_mempool_avail_count(rig.pool);
	REQUIRE(count <= RTE_DIM(hoard) && rte_mempool_get_bulk(rig.pool, hoard, count) == 0);
	rte_pktmbuf_free_bulk(frames,
			      rte_rdma_engine_output(host->engine, frames, RTE_DIM(frames)));
	rte_mempool_put_bulk(rig.pool, hoard, count);
}

void
victim_drain(void)
{
	struct rte_mbuf *frames[32];
	unsigned int count, total = 0;

	if (starving)
		starve();
	while ((count = rte_rdma_engine_output(host->engine, frames, RTE_DIM(frames))) != 0) {
		for (unsigned int i = 0; i < count; i++)
			check_frame(frames[i]);
		rte_pktmbuf_free_bulk(frames, count);
		total += count;
		REQUIRE(total < 100000);
	}
	check_completions(host->cq);
	for (int which = 0; which < NB_QPS; which++)
		if (small_cqs[which] != NULL)
			check_completions(small_cqs[which]);
}

static bool
is_untouched(const uint8_t *bytes, size_t size)
{
	return bytes[0] == FILLING && memcmp(bytes, bytes + 1, size - 1) == 0;
}

void
victim_end_input(void)
{
	victim_drain();
	if (window != NULL)
		REQUIRE(rte_rdma_dealloc_mw(window) == 0);
	window = NULL;
	for (int which = 0; which < NB_QPS; which++)
		destroy_qp(which);
	victim_drain();
	nb_requests = 0;
	starving = false;
	REQUIRE(is_untouched(victim.regions[REGION_READ_ONLY].bytes, REGION_SIZE));
	REQUIRE(rte_mempool_in_use_count(rig.pool) == engine_io()->nb_cached);
	/* So that no earlier input shapes what a raw packet QP sends. */
	memset(victim.regions[REGION_OPEN].bytes, FILLING, REGION_SIZE);
	if (victim.regions[REGION_TRANSIENT].mr == NULL)
		open_region(REGION_TRANSIENT, host->pd,
			    RTE_RDMA_ACCESS_LOCAL_WRITE | TEST_REMOTE_ACCESS | FLUSH_RIGHTS);
}
