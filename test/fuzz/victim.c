/* SPDX-License-Identifier: BSD-3-Clause */

#include <rte_mbuf.h>
#include <roce_wire.h>

#include "frames.h"

#define DEPTH 8
#define MAX_REQUESTS 1024
#define ONE_WORD 0x80 /* In the choice of a request: the 8 bytes that atomics need. */
#define FILLING 0xa5
#define REMOTE_RIGHTS \
	(RTE_RDMA_ACCESS_REMOTE_WRITE | RTE_RDMA_ACCESS_REMOTE_READ | RTE_RDMA_ACCESS_REMOTE_ATOMIC)
#define FLUSH_RIGHTS (RTE_RDMA_ACCESS_FLUSH_GLOBAL | RTE_RDMA_ACCESS_FLUSH_PERSISTENT)

struct victim victim;

static struct host *const host = &rig.server;
static struct rte_rdma_pd *other_pd;
static struct rte_rdma_xrcd *xrcd;
static struct rte_rdma_srq *srq, *xrc_srq;
static struct rte_rdma_mw *window;
static struct rte_rdma_ah *ah;
static struct rte_rdma_flow *flow;
static bool outstanding[MAX_REQUESTS + 1]; /* By wr_id; 0 is that of a message in an mbuf. */
static uint64_t nb_requests;

static const uint8_t types[NB_QPS] = {
	[QP_RC] = RTE_RDMA_QPT_RC,
	[QP_RC_SRQ_IPV6] = RTE_RDMA_QPT_RC,
	[QP_RC_MBUF] = RTE_RDMA_QPT_RC,
	[QP_UC] = RTE_RDMA_QPT_UC,
	[QP_UD] = RTE_RDMA_QPT_UD,
	[QP_UD_MBUF] = RTE_RDMA_QPT_UD,
	[QP_XRC_SEND] = RTE_RDMA_QPT_XRC_SEND,
	[QP_XRC_RECV] = RTE_RDMA_QPT_XRC_RECV,
	[QP_GSI] = RTE_RDMA_QPT_GSI,
	[QP_RAW] = RTE_RDMA_QPT_RAW_PACKET,
};

static struct rte_rdma_ah_attr
path_to(const char *ip)
{
	return (struct rte_rdma_ah_attr){
		.grh = {.dgid = gid_of(ip), .sgid_index = RTE_RDMA_GID_INDEX_ANY},
		.port_num = 1,
		.ah_flags = RTE_RDMA_AH_GRH,
	};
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
	const uint32_t all = RTE_RDMA_ACCESS_LOCAL_WRITE | REMOTE_RIGHTS | FLUSH_RIGHTS;
	const struct rte_rdma_ah_attr path = path_to(STRANGER);
	const union rte_rdma_gid stranger = gid_of(STRANGER_IPV6);

	REQUIRE(rte_rdma_cm_close(host->channel) == 0);
	host->channel = NULL;
	REQUIRE(rte_rdma_set_neighbour(host->dev, 1, &stranger, (uint8_t[6]){2, 0, 0, 0, 0, 9}) ==
		0);
	REQUIRE(other_pd = rte_rdma_alloc_pd(host->dev));
	REQUIRE(xrcd = rte_rdma_alloc_xrcd(host->dev));
	REQUIRE(ah = rte_rdma_create_ah(host->pd, &path));
	open_region(REGION_OPEN, host->pd, all);
	open_region(REGION_READ_ONLY, host->pd, RTE_RDMA_ACCESS_REMOTE_READ);
	open_region(REGION_OTHER_PD, other_pd, all);
	open_region(REGION_TRANSIENT, host->pd, all);
	open_region(REGION_WINDOW, host->pd, RTE_RDMA_ACCESS_LOCAL_WRITE | RTE_RDMA_ACCESS_MW_BIND);
}

static void
create_qp(enum victim_qp which)
{
	struct rte_rdma_srq_attr srq_attr = RTE_RDMA_INIT(srq_attr, .max_wr = DEPTH, .max_sge = 2);
	struct rte_rdma_qp_init_attr attr =
		RTE_RDMA_INIT(attr, .qp_type = types[which], .send_cq = host->cq,
			      .recv_cq = host->cq, .cap = {DEPTH, DEPTH, 2, 2, 64});

	if (which == QP_RC_SRQ_IPV6)
		REQUIRE(attr.srq = srq = rte_rdma_create_srq(host->pd, &srq_attr));
	if (which == QP_XRC_RECV) {
		srq_attr.xrcd = attr.xrcd = xrcd;
		srq_attr.cq = host->cq;
		REQUIRE(xrc_srq = rte_rdma_create_srq(host->pd, &srq_attr));
		victim.xrc_srq_number = srq_attr.srq_num;
	}
	if (which == QP_RC_MBUF || which == QP_UD_MBUF)
		attr.flags = RTE_RDMA_QP_RECV_MBUF;
	if (which == QP_RAW)
		attr.flags = RTE_RDMA_QP_RECV_CSUM;
	if (which == QP_RC_MBUF)
		attr.recv_pool = rig.pool;
	REQUIRE(victim.qps[which] = rte_rdma_create_qp(host->pd, &attr));
}

/* Each attribute that the QP's type takes in this move. */
static uint32_t
mask_for(enum rte_rdma_qp_type type, enum rte_rdma_qp_state state)
{
	const uint32_t place = RTE_RDMA_QP_STATE | RTE_RDMA_QP_PKEY_INDEX | RTE_RDMA_QP_PORT;
	const uint32_t path = RTE_RDMA_QP_STATE | RTE_RDMA_QP_AV | RTE_RDMA_QP_PATH_MTU |
			      RTE_RDMA_QP_DEST_QPN | RTE_RDMA_QP_RQ_PSN;
	const uint32_t sending = RTE_RDMA_QP_STATE | RTE_RDMA_QP_SQ_PSN;
	const uint32_t candidates[] = {
		place | RTE_RDMA_QP_ACCESS_FLAGS,
		place | RTE_RDMA_QP_QKEY,
		path | RTE_RDMA_QP_MAX_DEST_RD_ATOMIC | RTE_RDMA_QP_MIN_RNR_TIMER,
		path,
		sending | RTE_RDMA_QP_TIMEOUT | RTE_RDMA_QP_RETRY_CNT | RTE_RDMA_QP_RNR_RETRY |
			RTE_RDMA_QP_MAX_QP_RD_ATOMIC,
		sending | RTE_RDMA_QP_TIMEOUT,
		sending,
		RTE_RDMA_QP_STATE | RTE_RDMA_QP_PORT,
	};

	for (size_t i = 0; i < RTE_DIM(candidates); i++)
		if (rte_rdma_modify_qp_is_ok(state - 1, state, type, candidates[i]))
			return candidates[i];
	return RTE_RDMA_QP_STATE;
}

static void
start_qp(enum victim_qp which)
{
	struct rte_rdma_qp_attr attr = RTE_RDMA_INIT(
		attr, .port_num = 1, .qkey = which == QP_GSI ? RTE_RDMA_QP1_QKEY : VICTIM_QKEY,
		.qp_access_flags = REMOTE_RIGHTS | FLUSH_RIGHTS, .path_mtu = RTE_RDMA_MTU_256,
		.dest_qp_num = 77, .rq_psn = FIRST_PSN, .sq_psn = FIRST_PSN, .max_rd_atomic = 2,
		.max_dest_rd_atomic = 2, .min_rnr_timer = 1, .timeout = 10, .retry_cnt = 2,
		.rnr_retry = 2,
		.ah_attr = path_to(which == QP_RC_SRQ_IPV6 ? STRANGER_IPV6 : STRANGER));

	for (attr.qp_state = RTE_RDMA_QPS_INIT; attr.qp_state <= RTE_RDMA_QPS_RTS; attr.qp_state++)
		REQUIRE(rte_rdma_modify_qp(victim.qps[which], &attr,
					   mask_for(types[which], attr.qp_state)) == 0);
}

static void
post_usual(enum victim_qp which, uint8_t choice)
{
	struct input input = {(const uint8_t[]){choice, REGION_OPEN, 0, 8, 0, 4}, 6};

	victim_post_send(which, &input);
}

static void
give_traits(enum victim_qp which, unsigned int traits)
{
	const struct rte_rdma_qp_attr alternate = RTE_RDMA_INIT(
		alternate, .alt_port_num = 1, .alt_timeout = 10, .alt_ah_attr = path_to(STRANGER),
		.path_mig_state = RTE_RDMA_MIG_REARM);

	if (traits & TRAIT_ALTERNATE_PATH)
		rte_rdma_modify_qp(victim.qps[which], &alternate,
				   RTE_RDMA_QP_ALT_PATH | RTE_RDMA_QP_PATH_MIG_STATE);
	if (traits & TRAIT_NOTIFY)
		REQUIRE(rte_rdma_req_notify_cq(host->cq, RTE_RDMA_NOTIFY_NEXT) == 0);
	if (traits & TRAIT_SENDING) {
		post_usual(which, RTE_RDMA_WR_RDMA_WRITE);
		post_usual(which, RTE_RDMA_WR_SEND);
	}
	if (traits & TRAIT_READING) {
		post_usual(which, RTE_RDMA_WR_RDMA_READ);
		post_usual(which, RTE_RDMA_WR_ATOMIC_FETCH_AND_ADD | ONE_WORD);
	}
	victim_drain();
}

void
victim_use(enum victim_qp which, unsigned int traits)
{
	const struct rte_rdma_flow_attr everything =
		RTE_RDMA_INIT(everything, .type = RTE_RDMA_FLOW_PROMISCUOUS, .port_num = 1);
	const union rte_rdma_gid group = gid_of(GROUP);
	struct input usual = {(const uint8_t[]){0, 0, 0, 0, 4}, 5};

	if (victim.qps[which] != NULL)
		return;
	create_qp(which);
	start_qp(which);
	victim_post_receive(which, &usual);
	give_traits(which, traits);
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

/* Two pieces of a region, which may also reach past its end. */
static void
take_pieces(struct input *input, struct rte_rdma_sge pieces[2])
{
	const struct region *region = &victim.regions[take8(input) % NB_REGIONS];
	uint64_t start = region->address + take8(input) * UINT64_C(16);
	uint32_t first = take8(input);

	pieces[0] = (struct rte_rdma_sge){start, first, region->lkey};
	pieces[1] = (struct rte_rdma_sge){start + first, take16(input) % 2048, region->lkey};
}

void
victim_post_receive(enum victim_qp which, struct input *input)
{
	struct rte_rdma_sge pieces[2];
	const struct rte_rdma_recv_wr wr = {
		.wr_id = nb_requests + 1, .sg_list = pieces, .num_sge = 2};
	struct rte_rdma_srq *shared = which == QP_RC_SRQ_IPV6 ? srq :
				      which == QP_XRC_RECV    ? xrc_srq :
								NULL;

	take_pieces(input, pieces);
	if (nb_requests < MAX_REQUESTS &&
	    (shared != NULL ? rte_rdma_post_srq_recv_burst(shared, &wr, 1) :
			      rte_rdma_post_recv_burst(victim.qps[which], &wr, 1)) == 1)
		outstanding[++nb_requests] = true;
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
	wr->bind.access = REMOTE_RIGHTS;
}

void
victim_post_send(enum victim_qp which, struct input *input)
{
	struct rte_rdma_sge pieces[2];
	uint8_t choice = take8(input);
	struct rte_rdma_send_wr wr = {
		.wr_id = nb_requests + 1,
		.opcode = choice % 16,
		.send_flags = choice >> 4 & (RTE_RDMA_SEND_FENCE | RTE_RDMA_SEND_SIGNALED),
		.sg_list = pieces,
		.num_sge = 2,
		.invalidate_rkey = victim.regions[REGION_WINDOW].rkey,
		.remote = {.flush_length = 8, .flush_type = RTE_RDMA_FLUSH_GLOBAL},
	};

	take_pieces(input, pieces);
	if (choice & ONE_WORD) {
		pieces[0].length = 8;
		wr.num_sge = choice & 0x40 ? 0 : 1;
	}
	if (types[which] == RTE_RDMA_QPT_UD || which == QP_GSI) {
		wr.ud.ah = ah;
		wr.ud.qpn = 77;
	} else if (which == QP_RAW) {
		wr.send_flags |= RTE_RDMA_SEND_IP_CSUM | RTE_RDMA_SEND_L4_CSUM;
	} else if (wr.opcode == RTE_RDMA_WR_BIND_MW) {
		describe_bind(&wr);
	}
	if (nb_requests < MAX_REQUESTS && rte_rdma_post_send_burst(victim.qps[which], &wr, 1) == 1)
		outstanding[++nb_requests] = true;
}

static void
destroy_qp(enum victim_qp which)
{
	const union rte_rdma_gid group = gid_of(GROUP);
	struct rte_rdma_qp *qp = victim.qps[which];

	if (qp == NULL)
		return;
	if (types[which] == RTE_RDMA_QPT_UD)
		REQUIRE(rte_rdma_detach_mcast(qp, &group, 0) == 0);
	if (which == QP_RAW)
		REQUIRE(rte_rdma_destroy_flow(flow) == 0 && rte_rdma_set_rss(qp, NULL) == 0);
	REQUIRE(rte_rdma_destroy_qp(qp) == 0);
	victim.qps[which] = NULL;
	if (which == QP_RC_SRQ_IPV6)
		REQUIRE(rte_rdma_destroy_srq(srq) == 0);
	if (which == QP_XRC_RECV)
		REQUIRE(rte_rdma_destroy_srq(xrc_srq) == 0);
}

void
victim_control(enum victim_qp which, struct input *input)
{
	static const uint8_t states[] = {RTE_RDMA_QPS_SQD, RTE_RDMA_QPS_RTS, RTE_RDMA_QPS_ERR,
					 RTE_RDMA_QPS_RESET};
	struct region *transient = &victim.regions[REGION_TRANSIENT];
	uint8_t choice = take8(input) % (RTE_DIM(states) + 2);

	if (choice < RTE_DIM(states)) {
		const struct rte_rdma_qp_attr attr =
			RTE_RDMA_INIT(attr, .qp_state = states[choice]);

		rte_rdma_modify_qp(victim.qps[which], &attr, RTE_RDMA_QP_STATE);
		if (attr.qp_state == RTE_RDMA_QPS_RESET)
			start_qp(which);
	} else if (choice == RTE_DIM(states)) {
		destroy_qp(which);
	} else if (transient->mr != NULL) {
		REQUIRE(rte_rdma_dereg_mr(transient->mr) == 0);
		transient->mr = NULL;
		free(transient->bytes);
	}
}

static void
check_frame(struct rte_mbuf *frame)
{
	struct roce_packet packet;

	/* A raw packet QP sends whatever it is given. */
	if (victim.qps[QP_RAW] != NULL)
		return;

	enum roce_verdict verdict =
		roce_parse_any(rte_pktmbuf_mtod(frame, uint8_t *), frame->data_len, &packet);

	REQUIRE(verdict != ROCE_MALFORMED && frame->pkt_len <= 1500 + 18);
	if (verdict == ROCE_PACKET) {
		const struct roce_icrc_job job = {packet.l3, packet.covered_len, packet.net};

		REQUIRE(roce_icrc_check_burst(&job, 1) == 0);
	}
}

void
victim_drain(void)
{
	struct rte_mbuf *frames[32];
	struct rte_rdma_wc wc;
	unsigned int count, total = 0;

	while ((count = rte_rdma_engine_output(host->engine, frames, RTE_DIM(frames))) != 0) {
		for (unsigned int i = 0; i < count; i++)
			check_frame(frames[i]);
		rte_pktmbuf_free_bulk(frames, count);
		total += count;
		REQUIRE(total < 100000);
	}
	while (rte_rdma_poll_cq_burst(host->cq, &wc, 1) == 1) {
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
	REQUIRE(is_untouched(victim.regions[REGION_READ_ONLY].bytes, REGION_SIZE));
	REQUIRE(is_untouched(victim.regions[REGION_OTHER_PD].bytes, REGION_SIZE));
	REQUIRE(rte_mempool_in_use_count(rig.pool) == 0);
	/* So that no earlier input shapes what a raw packet QP sends. */
	memset(victim.regions[REGION_OPEN].bytes, FILLING, REGION_SIZE);
	if (victim.regions[REGION_TRANSIENT].mr == NULL)
		open_region(REGION_TRANSIENT, host->pd,
			    RTE_RDMA_ACCESS_LOCAL_WRITE | REMOTE_RIGHTS);
}
