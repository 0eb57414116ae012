/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TRANSPORT_H
#define TRANSPORT_H

/**
 * @file
 * The parts of the transport, as they call each other. All of it runs inside an engine, is handed
 * the time and frames, and hands frames back.
 *
 * A `run` function gives a QP a turn to send. It returns how much of the budget it used, which
 * is mostly one for a frame; if that is all, the QP gets another turn.
 */

#include <rte_ip.h>
#include <rte_udp.h>

#include "engine/schedule.h"

/** Packets that may overtake one before it counts as lost, and how long that may take. */
#define SOFT_REORDER_PACKETS 16
#define SOFT_REORDER_NS 15000
#define SOFT_SLOW_ROUND_TRIP_NS 2000000
/** A longer READ is asked for in parts, so that the window governs its responses too. */
#define SOFT_READ_PART 64
#define SOFT_NO_EVENT (-1)

/** A received packet. Whoever keeps the frame sets `frame` to NULL. */
struct soft_rx {
	struct roce_packet packet;
	struct rte_mbuf *frame;
};

static inline bool
soft_psn_before(uint32_t a, uint32_t b)
{
	return (int32_t)(a - b) < 0;
}

/** The free-running PSN nearest to `near` that has the packet's 24 bits. */
static inline uint32_t
soft_rx_psn(const struct soft_rx *rx, uint32_t near)
{
	return near + roce_psn_distance(roce_packet_psn(&rx->packet), near);
}

/** When a gap seen now counts as a loss. Longer packets take longer to come. */
static inline uint64_t
soft_reorder_deadline(const struct soft_qp *qp, uint32_t packet_len)
{
	return qp->engine->now + (uint64_t)SOFT_REORDER_NS * RTE_MAX(packet_len / 1024, 1u);
}

/** Whether the round trip is that of a slow link, a long one, or hosts that wait for a core. */
static inline bool
soft_path_is_slow(const struct soft_qp *qp)
{
	return qp->req.srtt_ns > SOFT_SLOW_ROUND_TRIP_NS;
}

/** Whether an early request may be held. It will be executed, so a guess at a PSN must be close. */
static inline bool
soft_request_is_in_reach(const struct soft_qp *qp, uint32_t psn)
{
	return psn - qp->resp.psn <= qp->engine->dev->args->hold;
}

/** Have this ACK or NAK sent after the burst. */
static inline void
soft_owe_answer(struct soft_qp *qp, uint8_t syndrome)
{
	qp->resp.answer = syndrome;
	soft_qp_answer_later(qp);
}

static inline uint32_t
soft_atomics_kept(const struct soft_replies *replies)
{
	return RTE_MIN(replies->nb_atomics, (uint64_t)replies->depth);
}

/** The BTH of a packet in a run, which is always over IPv4. */
static inline const struct roce_bth *
soft_run_bth(const struct roce_icrc_job *packet)
{
	return (const void *)(packet->l3 + sizeof(struct rte_ipv4_hdr) +
			      sizeof(struct rte_udp_hdr));
}

/** Packets in a message of this length; an empty one has one. */
static inline uint32_t
soft_packets_for(const struct soft_qp *qp, uint32_t length)
{
	return length == 0 ? 1 : ((length - 1) >> qp->mtu_shift) + 1;
}

/* admit.c: whether a connected QP takes a packet at all. */
bool soft_admit_rare(struct soft_qp *qp, const struct soft_rx *rx);
bool soft_pkey_admits(struct soft_qp *qp, const struct roce_packet *packet);
/** Bring `settled` and the MigReq bit in line with the QP's state and path. */
void soft_qp_settle(struct soft_qp *qp);
void soft_qp_use_route(struct soft_qp *qp, const struct soft_route *route);
void soft_qp_migrate(struct soft_qp *qp);

/* requester.c: request packets. */
unsigned int soft_requester_run(struct soft_qp *qp, unsigned int budget);

/* short_send.c and short_receive.c: runs of small messages. Each takes what it can, maybe none. */
/** Every WQE that has been fetched has been sent, and the window has room for `budget`. */
unsigned int soft_send_short(struct soft_qp *qp, unsigned int budget);
/** The packets are verified and admitted, and have the headers of `first` up to the PSN. */
unsigned int soft_receive_short(struct soft_qp *qp, const struct roce_packet *first,
				const struct roce_icrc_job *packets, unsigned int count);

/* middle_send.c and middle_receive.c: the same for the middle packets of a long message. */
/** Send up to `count` packets of a whole MTU, which ask for no ACK. @return How many. */
unsigned int soft_send_middles(struct soft_qp *qp, uint8_t opcode, uint32_t psn,
			       const uint8_t *payload, unsigned int count);

/** Admitted packets with the same headers up to the PSN, of which only the first is verified. */
struct soft_middles {
	const struct roce_icrc_job *packets;
	unsigned int count;
	const struct roce_icrc_job *burst_end; /**< Those up to here await their check too. */
};

/** @return How many it took; if any, the engine has the verdict on the packet after them. */
unsigned int soft_receive_middles(struct soft_qp *qp, const struct roce_packet *first,
				  const struct soft_middles *run);

/** One READ request of several: its PSNs, and the bytes that the first of them stands for. */
struct soft_read_part {
	uint32_t end_psn;
	uint32_t offset;
	uint32_t length; /**< From `offset` to the end of the part. */
	bool discarded;	 /**< It only proves that the range's end is readable. */
};

struct soft_read_part soft_read_part_at(const struct soft_qp *qp, const struct soft_send *send,
					uint32_t psn);
/** The WQE that an unacknowledged PSN belongs to. */
uint32_t soft_send_index_of(const struct soft_qp *qp, uint32_t psn);

/* completer.c: ACKs, NAKs and responses. */
void soft_completer_input(struct soft_qp *qp, struct soft_rx *rx);
/** Where the next `count` responses go, if they are middle ones for one buffer; else NULL. */
uint8_t *soft_completer_expects(struct soft_qp *qp, unsigned int count);
/** Everything before `psn` has been acknowledged or answered. */
void soft_completer_advance(struct soft_qp *qp, uint32_t psn);

/* recovery.c: what the requester sends again, and when. */
void soft_recovery_progress(struct soft_qp *qp);
void soft_recovery_arm(struct soft_qp *qp);
void soft_recovery_acknowledged(struct soft_qp *qp);
void soft_recovery_sequence_nak(struct soft_qp *qp, uint32_t psn);
void soft_recovery_rnr_nak(struct soft_qp *qp, uint32_t psn, uint8_t code);
void soft_recovery_read_gap(struct soft_qp *qp);
void soft_recovery_reread(struct soft_qp *qp);
void soft_recovery_expire(struct soft_qp *qp);

/* responder.c: requests in order. */
void soft_responder_input(struct soft_qp *qp, struct soft_rx *rx);
void soft_responder_expire(struct soft_qp *qp);

/* reply.c: what the responder sends. */
/** In a control call: set the responder's depth, and keep what it holds. It never shrinks. */
int soft_replies_reserve(struct soft_qp *qp, uint8_t max_dest_rd_atomic);
void soft_reply_queue(struct soft_qp *qp, const struct soft_reply *reply);
bool soft_replies_have_room(const struct soft_qp *qp);
unsigned int soft_replies_run(struct soft_qp *qp, unsigned int budget);
/** Send the next response if it alone has been asked for again. @return Whether it was sent. */
bool soft_replies_repair(struct soft_qp *qp);
/** Send the ACK, NAK and CNP that are owed. @return false if it must be tried again. */
bool soft_answer(struct soft_qp *qp);
/** The QP will answer no retry: send what is owed, and repeat the last ACK in case it was lost. */
void soft_answer_for_good(struct soft_qp *qp);

/* datagram.c: UD and QP1. */
unsigned int soft_datagram_run(struct soft_qp *qp, unsigned int budget);
void soft_datagram_input(struct soft_qp *qp, struct soft_rx *rx, bool may_keep);
/** Answer a packet for a QP1 that nobody has opened. */
void soft_datagram_refuse(struct soft_engine *engine, const struct soft_rx *rx);
struct soft_group *soft_group_find(const struct soft_dev *dev, const union rte_rdma_gid *gid);
uint32_t soft_group_id(const union rte_rdma_gid *gid);
void soft_packet_gids(const struct roce_packet *packet, union rte_rdma_gid *source,
		      union rte_rdma_gid *destination);

/* hold.c: packets that arrived past a gap. */
int soft_holds_init(struct soft_engine *engine, uint32_t count);
enum soft_hold_result {
	SOFT_HELD,
	SOFT_HELD_ALREADY,
	SOFT_NOT_HELD
};
enum soft_hold_result soft_hold_add(struct soft_engine *engine, struct soft_hold *hold,
				    uint32_t psn, struct soft_rx *rx);
/** Hold an admitted packet before its check, if it directly follows those that are held. */
bool soft_hold_unchecked(struct soft_qp *qp, struct soft_rx *rx, const struct roce_icrc_job *check);
/** Drop the packets before `psn`. @return What `take` says of that one; false if it is not held. */
bool soft_hold_release(struct soft_qp *qp, struct soft_hold *hold, uint32_t psn,
		       bool (*take)(struct soft_qp *qp, struct soft_rx *rx));
void soft_hold_clear(struct soft_qp *qp, struct soft_hold *hold);

/* congestion.c: the window and the rate. */
void soft_congestion_reset(struct soft_qp *qp);
void soft_congestion_delivered(struct soft_qp *qp, uint32_t packets);
/** @param with_the_rest The peer has discarded all that followed. */
void soft_congestion_lost(struct soft_qp *qp, uint32_t psn, bool with_the_rest);
void soft_congestion_timed_out(struct soft_qp *qp);
void soft_congestion_marked(struct soft_qp *qp);
void soft_congestion_notified(struct soft_qp *qp);
void soft_congestion_expire(struct soft_qp *qp);
/** Pace by this static rate, or 0, and by DCQCN's if that is lower. */
void soft_pace_set(struct soft_qp *qp, uint32_t static_mbps);
/** For a paced QP: whether it must wait, for which a timer is then set. */
bool soft_pace_holds(struct soft_qp *qp);
void soft_pace_charge(struct soft_qp *qp, uint32_t frame_len);

/* failure.c: the error states. */
/** Move to ERR, flush both queues, and raise `event` unless it is SOFT_NO_EVENT. */
void soft_qp_fail(struct soft_qp *qp, int event);
/** A send has completed in error: a reliable QP fails, another moves to SQE. */
void soft_qp_fail_sending(struct soft_qp *qp);
/** In ERR or SQE: flush what has been posted since. */
void soft_qp_flush(struct soft_qp *qp);
/** Log what is known about a peer that does not answer. */
void soft_qp_explain_silence(const struct soft_qp *qp);

#endif /* TRANSPORT_H */
