/* SPDX-License-Identifier: BSD-3-Clause */

/* What was found for one packet or request is used for the next only where it still applies. */

#include <rte_arp.h>
#include <rte_ether.h>
#include <rte_ip.h>
#include <rte_jhash.h>
#include <rte_mbuf.h>

#include <roce_icrc.h>
#include <roce_wire.h>

#include "fabric.h"
#include "scenarios.h"

#define RUN 6
#define ODD 3 /* The one of a run that differs. */
#define SLOT ((size_t)1024)
#define REGION (RUN * SLOT)

struct frame {
	uint16_t length;
	uint8_t bytes[SLOT + 128];
};

struct capture {
	unsigned int count;
	struct frame frames[RUN];
};

/* Requests for consecutive slots of both buffers, of which the last is signalled. */
struct requests {
	struct rte_rdma_sge sges[RUN];
	struct rte_rdma_send_wr wrs[RUN];
};

static void
prepare(struct requests *run, struct test_end *end, enum rte_rdma_wr_opcode opcode, uint32_t length)
{
	for (unsigned int i = 0; i < RUN; i++) {
		run->sges[i] = test_sge(end, i * SLOT, length);
		run->wrs[i] = test_wr(end, opcode, &run->sges[i]);
		run->wrs[i].wr_id = i;
		run->wrs[i].remote.addr += i * SLOT;
		run->wrs[i].send_flags = i == RUN - 1 ? RTE_RDMA_SEND_SIGNALED : 0;
	}
}

static void
post(const struct requests *run, struct test_end *end)
{
	for (unsigned int i = 0; i < RUN; i++)
		test_post(end, &run->wrs[i]);
}

static bool
keep_packets(struct test_host *from __rte_unused, uint8_t *frame, uint32_t length, void *arg)
{
	struct capture *capture = arg;
	struct roce_packet packet = {0};

	if (roce_parse(frame, length, &packet) != ROCE_PACKET)
		return true;
	if (capture->count < RUN && packet.op.kind == ROCE_KIND_WRITE) {
		capture->frames[capture->count].length = length;
		memcpy(capture->frames[capture->count++].bytes, frame, length);
	}
	return false;
}

static void
renew(struct test_end *end)
{
	test_set_state(end, RTE_RDMA_QPS_RESET);
	test_ready(end, RTE_RDMA_QPS_RTS);
	memset(end->buf, 0, end->size);
}

/* The frames of a run of WRITEs on a fresh connection, which the peer does not get. */
static void
capture_writes(struct capture *capture, struct test_end *end, uint32_t length)
{
	struct test_net *net = end->host->net;
	struct requests run;

	renew(end);
	renew(end->peer);
	test_fill(end->buf, end->size, length);
	capture->count = 0;
	net->filter = keep_packets;
	net->filter_arg = capture;
	prepare(&run, end, RTE_RDMA_WR_RDMA_WRITE, length);
	post(&run, end);
	test_until(net, capture->count == RUN);
	test_set_state(end, RTE_RDMA_QPS_RESET);
}

static void
deliver(struct test_end *to, const struct frame *frames, uint16_t n)
{
	struct rte_rdma_engine *engine = rte_rdma_engine_get(to->host->dev_id, 0);
	struct rte_mbuf *mbufs[SIM_MAX_BURST];

	assert_int_equal(rte_pktmbuf_alloc_bulk(sim_pool, mbufs, n), 0);
	for (uint16_t i = 0; i < n; i++)
		memcpy(rte_pktmbuf_append(mbufs[i], frames[i].length), frames[i].bytes,
		       frames[i].length);
	rte_pktmbuf_free_bulk(mbufs, rte_rdma_engine_input(engine, mbufs, n));
	rte_pktmbuf_free_bulk(mbufs, rte_rdma_engine_output(engine, mbufs, SIM_MAX_BURST));
}

static void
use_ipv6(struct test_end *end)
{
	test_use_address(end->host, "2001:db8::1", RTE_RDMA_GID_TYPE_ROCE_V2);
	test_use_address(end->peer->host, "2001:db8::2", RTE_RDMA_GID_TYPE_ROCE_V2);
	test_introduce(end, end->peer);
}

/* Flip a bit as a sender would: the ICRC follows, and if asked IPv4's checksum. */
static void
change(struct frame *frame, size_t bit, bool with_checksum)
{
	struct roce_packet packet = {0};
	struct rte_ipv4_hdr ip;

	assert_int_equal(roce_parse(frame->bytes, frame->length, &packet), ROCE_PACKET);
	frame->bytes[bit / CHAR_BIT] ^= 1 << bit % CHAR_BIT;
	if (packet.net == ROCE_NET_IPV4 && with_checksum) {
		memcpy(&ip, packet.l3, sizeof(ip));
		ip.hdr_checksum = 0;
		ip.hdr_checksum = ~rte_raw_cksum(&ip, sizeof(ip));
		memcpy(packet.l3, &ip, sizeof(ip));
	}
	roce_icrc_store_burst(&(struct roce_icrc_job){packet.l3, packet.covered_len, packet.net},
			      1);
}

static uint32_t
outcome(struct test_end *end)
{
	return rte_jhash(end->buf, end->size, test_state(end));
}

static void
change_each_header_bit(struct test_end *end, bool with_checksum)
{
	struct test_end *to = end->peer;
	struct roce_packet packet = {0};
	struct capture capture;
	unsigned int refused = 0, placed = 0;
	size_t bits;

	capture_writes(&capture, end, 64);
	roce_parse(capture.frames[0].bytes, capture.frames[0].length, &packet);
	bits = (roce_packet_payload(&packet) - capture.frames[0].bytes) * CHAR_BIT;
	for (size_t bit = 2 * RTE_ETHER_ADDR_LEN * CHAR_BIT; bit < bits; bit++) {
		struct frame frames[] = {capture.frames[0], capture.frames[1], capture.frames[2]};
		uint32_t alone;

		change(&frames[2], bit, with_checksum);
		renew(to);
		deliver(to, frames, 2);
		/* Any change makes the QP forget. */
		test_set_state(to, RTE_RDMA_QPS_RTS);
		deliver(to, frames + 2, 1);
		alone = outcome(to);
		refused += test_is_zero(to->buf + 2 * SLOT, SLOT);
		placed += !test_is_zero(to->buf + 2 * SLOT, SLOT);
		renew(to);
		deliver(to, frames, 1);
		deliver(to, frames + 1, 2);
		if (outcome(to) != alone)
			fail_msg("bit %zu of byte %zu is judged otherwise in a run", bit % CHAR_BIT,
				 bit / CHAR_BIT);
	}
	assert_true(refused != 0 && placed != 0);
}

void
a_frame_in_a_run_is_judged_as_it_is_alone(void **state __rte_unused)
{
	struct test_net *net = test_net_simulated("", "");
	struct test_end *end = test_pair(net, RTE_RDMA_QPT_RC, REGION);

	change_each_header_bit(end, true);
	change_each_header_bit(end, false);
	use_ipv6(end);
	change_each_header_bit(end, false);
	test_net_close(net);
}

void
a_former_peer_is_refused_behind_the_new_one(void **state __rte_unused)
{
	struct test_net *net = test_net_simulated("", "");
	struct test_end *end = test_pair(net, RTE_RDMA_QPT_RC, REGION), *to = end->peer;
	struct capture former, present;

	capture_writes(&former, end, 64);
	deliver(to, former.frames, 1);
	assert_false(test_is_zero(to->buf, SLOT));
	use_ipv6(end);
	capture_writes(&present, end, 64);
	present.frames[1] = former.frames[1];
	deliver(to, present.frames, 2);
	assert_false(test_is_zero(to->buf, SLOT));
	assert_true(test_is_zero(to->buf + SLOT, SLOT));
	test_net_close(net);
}

void
a_uc_message_ends_an_unfinished_one_in_its_batch(void **state __rte_unused)
{
	const size_t opcode_bit =
		(size_t)(RTE_ETHER_HDR_LEN + ROCE_IPV4_LEN + ROCE_UDP_LEN) * CHAR_BIT;
	struct test_net *net = test_net_simulated("", "");
	struct test_end *end = test_pair(net, RTE_RDMA_QPT_UC, REGION), *to = end->peer;
	struct capture capture;

	end->attr.path_mtu = to->attr.path_mtu = RTE_RDMA_MTU_256;
	capture_writes(&capture, end, 256);
	/* From WRITE ONLY to WRITE FIRST. */
	change(&capture.frames[1], opcode_bit + 2, false);
	change(&capture.frames[1], opcode_bit + 3, false);
	deliver(to, capture.frames, 1);
	deliver(to, capture.frames + 1, RUN - 1);
	for (unsigned int i = 0; i < RUN; i++)
		assert_memory_equal(to->buf + i * SLOT, end->buf + i * SLOT, 256);
	test_net_close(net);
}

void
a_write_behind_more_reads_than_a_burst_has_them_sent(void **state __rte_unused)
{
	enum {
		REQUESTS = 128
	};
	const size_t bth_at = RTE_ETHER_HDR_LEN + ROCE_IPV4_LEN + ROCE_UDP_LEN;
	/* So that the requests' mbufs serve the responses, and are more than a burst too. */
	struct test_net *net = test_net_simulated("", ",pool=sim");
	struct test_end *end = test_pair(net, RTE_RDMA_QPT_RC, REGION), *to = end->peer;
	struct rte_rdma_engine *engine = rte_rdma_engine_get(to->host->dev_id, 0);
	struct rte_mbuf *mbufs[REQUESTS];
	struct capture capture;
	uint32_t psn, n;

	to->attr.max_dest_rd_atomic = REQUESTS;
	capture_writes(&capture, end, 0);
	psn = roce_load32(capture.frames[0].bytes + bth_at + offsetof(struct roce_bth, psn));
	assert_int_equal(rte_pktmbuf_alloc_bulk(sim_pool, mbufs, REQUESTS), 0);
	for (uint32_t i = 0; i < REQUESTS; i++) {
		struct frame frame = capture.frames[0];

		frame.bytes[bth_at] = i + 1 < REQUESTS ? ROCE_READ_REQUEST : ROCE_WRITE_ONLY;
		roce_store32(frame.bytes + bth_at + offsetof(struct roce_bth, psn),
			     (psn + i) & ROCE_24_BITS);
		/* AckReq, and with it the ICRC. */
		change(&frame, (bth_at + offsetof(struct roce_bth, psn)) * CHAR_BIT + 7, false);
		memcpy(rte_pktmbuf_append(mbufs[i], frame.length), frame.bytes, frame.length);
	}
	assert_int_equal(rte_rdma_engine_input(engine, mbufs, REQUESTS), 0);
	for (uint32_t i = 0; i < REQUESTS; i += n) {
		n = rte_rdma_engine_output(engine, mbufs, REQUESTS - i);
		assert_int_not_equal(n, 0);
		for (uint32_t j = 0; j < n; j++) {
			const uint8_t *bth = rte_pktmbuf_mtod_offset(mbufs[j], uint8_t *, bth_at);

			assert_int_equal(bth[0],
					 i + j + 1 < REQUESTS ? ROCE_READ_RESPONSE_ONLY : ROCE_ACK);
			assert_int_equal(roce_load32(bth + offsetof(struct roce_bth, psn)),
					 (psn + i + j) & ROCE_24_BITS);
		}
		rte_pktmbuf_free_bulk(mbufs, n);
	}
	test_net_close(net);
}

void
a_failed_qp_takes_no_more_of_its_batch(void **state __rte_unused)
{
	struct test_net *net = test_net_simulated("", "");
	struct test_end *end = test_pair(net, RTE_RDMA_QPT_RC, REGION), *to = end->peer;
	struct roce_packet packet = {0};
	struct capture capture;
	struct frame frames[2];

	capture_writes(&capture, end, 64);
	deliver(to, capture.frames, 1);
	frames[0] = frames[1] = capture.frames[1];
	roce_parse(frames[0].bytes, frames[0].length, &packet);
	change(&frames[0], ((const uint8_t *)roce_packet_eth(&packet) - frames[0].bytes) * CHAR_BIT,
	       false);
	deliver(to, frames, 2);
	assert_int_equal(test_state(to), RTE_RDMA_QPS_ERR);
	assert_true(test_is_zero(to->buf + SLOT, SLOT));
	test_net_close(net);
}

/* In order, and with the second frame so late that those behind it are held. */
void
a_corrupt_frame_in_a_run_is_not_placed(void **state __rte_unused)
{
	struct test_net *net = test_net_simulated("", "");
	struct test_end *end = test_pair(net, RTE_RDMA_QPT_RC, REGION), *to = end->peer;
	struct capture good;

	for (uint32_t length = 64; length <= SLOT; length *= 16) {
		capture_writes(&good, end, length);
		for (unsigned int trial = 0; trial < 2 * RUN; trial++) {
			const unsigned int bad = trial / 2;
			struct capture capture = good;
			struct frame *frames = capture.frames;

			frames[bad].bytes[frames[bad].length - 16] ^= 1;
			renew(to);
			if (trial % 2 == 0) {
				deliver(to, frames, 1);
				deliver(to, frames + 1, RUN - 1);
			} else {
				/* Behind another bad one, it is not checked during a copy. */
				const unsigned int other = bad > ODD ? bad - 1 : 0;

				frames[other].bytes[frames[other].length - 16] ^= other != 0;
				deliver(to, frames, 1);
				deliver(to, frames + 2, RUN - 2);
				deliver(to, frames + 1, 1);
				if (other != 0)
					deliver(to, good.frames + other, 1);
			}
			for (unsigned int i = 0; i < bad; i++)
				assert_memory_equal(to->buf + i * SLOT, end->buf + i * SLOT,
						    length);
			assert_true(test_is_zero(to->buf + bad * SLOT, REGION - bad * SLOT));
		}
	}
	test_net_close(net);
}

/* A connection that has carried a message, so that a run leaves in one burst. */
static void
warm_up(struct test_end *end)
{
	renew(end);
	renew(end->peer);
	test_post_simple(end, RTE_RDMA_WR_RDMA_WRITE, 1);
	test_sent(end, SUCCESS);
	test_fill(end->buf, end->size, 1);
}

void
each_request_of_a_run_needs_its_own_keys(void **state __rte_unused)
{
	enum {
		LOCAL_KEY,
		LOCAL_RANGE,
		REMOTE_KEY,
		REMOTE_RANGE,
		NB_FAULTS
	};
	struct test_net *net = test_net_simulated("", "");
	struct test_end *end = test_pair(net, RTE_RDMA_QPT_RC, REGION);
	struct requests run;

	for (int fault = 0; fault < NB_FAULTS; fault++) {
		warm_up(end);
		prepare(&run, end, RTE_RDMA_WR_RDMA_WRITE, 64);
		run.sges[ODD].lkey += fault == LOCAL_KEY;
		run.sges[ODD].addr += fault == LOCAL_RANGE ? REGION - ODD * SLOT - 63 : 0;
		run.wrs[ODD].remote.rkey += fault == REMOTE_KEY;
		run.wrs[ODD].remote.addr += fault == REMOTE_RANGE ? REGION - ODD * SLOT - 63 : 0;
		post(&run, end);
		assert_int_equal(fault < REMOTE_KEY ? test_sent(end, LOC_PROT_ERR).wr_id :
						      test_sent(end, REM_ACCESS_ERR).wr_id,
				 ODD);
		assert_true(test_is_zero(end->peer->buf + ODD * SLOT, REGION - ODD * SLOT));
	}
	test_net_close(net);
}

void
a_key_opens_nothing_to_the_next_qp_of_a_batch(void **state __rte_unused)
{
	struct test_net *net = test_net_simulated("", "");
	struct test_end *end = test_pair(net, RTE_RDMA_QPT_RC, REGION), *stranger;
	struct rte_rdma_send_wr wr;
	struct rte_rdma_sge sge;

	net->b.pd = rte_rdma_alloc_pd(net->b.dev_id);
	stranger = test_pair(net, RTE_RDMA_QPT_RC, REGION);
	warm_up(end);
	warm_up(stranger);
	sge = test_sge(stranger, 0, 64);
	wr = test_wr(end, RTE_RDMA_WR_RDMA_WRITE, &sge);
	wr.remote.addr += SLOT;
	test_post_simple(end, RTE_RDMA_WR_RDMA_WRITE, 64);
	test_post(stranger, &wr);
	test_sent(end, SUCCESS);
	test_sent(stranger, REM_ACCESS_ERR);
	assert_true(test_is_zero(end->peer->buf + SLOT, SLOT));
	test_net_close(net);
}

void
each_request_of_a_run_keeps_what_sets_it_apart(void **state __rte_unused)
{
	enum {
		NOTHING,
		LENGTH,
		OPCODE,
		SIGNAL,
		SECOND_BUFFER,
		NB_DIFFERENCES
	};
	struct test_net *net = test_net_simulated("", "");
	struct test_end *end = test_pair(net, RTE_RDMA_QPT_RC, REGION);
	struct requests run;

	for (int odd = 0; odd < NB_DIFFERENCES; odd++) {
		const struct rte_rdma_sge two[] = {test_sge(end, ODD * SLOT, 64),
						   test_sge(end, ODD * SLOT + 64, 1)};
		uint64_t frames;

		warm_up(end);
		prepare(&run, end, RTE_RDMA_WR_RDMA_WRITE, 64);
		run.sges[ODD].length += odd == LENGTH;
		if (odd == OPCODE)
			run.wrs[ODD].opcode = RTE_RDMA_WR_RDMA_WRITE_WITH_IMM;
		if (odd == SIGNAL)
			run.wrs[ODD].send_flags = RTE_RDMA_SEND_SIGNALED;
		if (odd == SECOND_BUFFER) {
			run.wrs[ODD].sg_list = two;
			run.wrs[ODD].num_sge = RTE_DIM(two);
		}
		test_post_recv(end->peer, 0, 0, 1);
		frames = net->frames;
		post(&run, end);
		if (odd == SIGNAL)
			assert_int_equal(test_sent(end, SUCCESS).wr_id, ODD);
		assert_int_equal(test_sent(end, SUCCESS).wr_id, RUN - 1);
		/* With the ACK, and none sent again. */
		assert_int_equal(net->frames - frames, RUN + 1);
		if (odd == OPCODE)
			assert_int_equal(test_received(end->peer, SUCCESS).byte_len, 64);
		for (unsigned int i = 0; i < RUN; i++) {
			const size_t length =
				64 + (i == ODD && (odd == LENGTH || odd == SECOND_BUFFER));
			const uint8_t *slot = end->peer->buf + i * SLOT;

			assert_memory_equal(slot, end->buf + i * SLOT, length);
			assert_true(test_is_zero(slot + length, SLOT - length));
		}
	}
	test_net_close(net);
}

static bool
count_and_drop(struct test_host *from, uint8_t *frame, uint32_t length __rte_unused, void *count)
{
	const struct rte_arp_hdr *arp = (const void *)(frame + RTE_ETHER_HDR_LEN);

	/* Not the announcements. */
	*(unsigned int *)count +=
		from == &from->net->a &&
		roce_load16(frame + 2 * RTE_ETHER_ADDR_LEN) == RTE_ETHER_TYPE_ARP &&
		arp->arp_data.arp_tip != arp->arp_data.arp_sip;
	return false;
}

/* The datagrams are dropped, but not the solicitations that are queued with them. */
void
datagrams_keep_asking_for_a_silent_neighbour(void **state __rte_unused)
{
	struct test_net *net = test_net_simulated("", "");
	struct test_end *end = test_pair(net, RTE_RDMA_QPT_UD, REGION);
	struct rte_rdma_ah_attr path = test_path(end->host, end->peer->host);
	struct rte_rdma_send_wr wr = test_wr(end, RTE_RDMA_WR_SEND, NULL);
	unsigned int solicitations = 0;

	net->filter = count_and_drop;
	net->filter_arg = &solicitations;
	wr.ud.ah = rte_rdma_create_ah(end->host->pd, &path);
	wr.ud.qpn = rte_rdma_qp_num(end->peer->qp);
	wr.ud.qkey = TEST_QKEY;
	/* The first completes when the neighbour has been given up. */
	test_post(end, &wr);
	test_sent(end, SUCCESS);
	for (int i = 0; i < 30; i++) {
		test_post(end, &wr);
		test_sent(end, SUCCESS);
		test_run_for(net, 100 * TEST_MS);
	}
	assert_int_equal(solicitations, test_counter(end->host, "neighbour_solicits"));
	test_net_close(net);
}
