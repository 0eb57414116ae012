/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_OBJECTS_H
#define SOFT_OBJECTS_H

/**
 * @file
 * The software HCA's verbs objects. Unless a member says otherwise, it belongs to the engine that
 * runs the QP.
 */

#include <rte_spinlock.h>

#include <wqe_queue.h>

#include "soft.h"

#define SOFT_MAX_RD_ATOMIC 128
#define SOFT_RETRY_FOREVER 7
#define SOFT_VLAN_ID_MASK 0xfff

/** What a key opens: a region, or a window while it is bound. */
struct soft_key {
	struct soft_entry entry;
	const struct rte_rdma_pd *pd;
	uint64_t iova;
	uint64_t length;
	uintptr_t host;	 /**< The address of `iova` in this process. */
	uint32_t access; /**< enum rte_rdma_access, and SOFT_KEY_*. */
};

/* Two rights that every plain region has. Asking for both keeps other keys off the common path. */
#define SOFT_KEY_REGION (UINT32_C(1) << 30)
#define SOFT_KEY_RESIDENT (UINT32_C(1) << 31) /* The state of its watch is 0. */

struct soft_mr {
	struct rte_rdma_mr base;
	struct soft_key key;
	uint32_t windows; /**< Atomic: how many are bound to it. */
	struct rte_rdma_watch *watch;
};

/** Any engine may bind a window, so its table entry has the allocated key, and a lock guards the
 * rest. */
struct soft_mw {
	struct rte_rdma_mw base;
	struct soft_key key;
	rte_spinlock_t lock;
	uint32_t rkey;
	struct soft_key view; /**< What it opens while `mr` is set. */
	struct soft_mr *mr;   /**< NULL if unbound or of length 0. */
	struct soft_qp *qp;   /**< Type 2: the one QP that may use it. */
	LIST_ENTRY(soft_mw) of_qp;
};

struct soft_ah {
	struct wqe_ah wqe;
	struct soft_entry entry;
	uint64_t version; /**< Unique in the device, and new after a modify. */
	struct soft_route route;
	bool destroyed; /**< This is a copy, for the datagrams that were posted before. */
	bool named;	/**< By a posted datagram; only during a sweep. */
};

/** An engine's path for one version of an address handle. */
struct soft_ah_path {
	struct soft_path path;
	uint64_t version;
};

#define SOFT_AH_PATHS 64

/** A 64-byte CQE. The card leaves the first half unused; ours spares the poller a QP lookup. */
struct soft_cqe {
	uint64_t wr_id;	   /**< Or the mbuf. */
	uint32_t *tail;	   /**< The counter that frees the WQE; NULL for an SRQ's. */
	uint16_t wc_flags; /**< Those that the card's format has no room for. */
	uint16_t pkey_index;
	uint8_t network;
	bool is_plain_receive; /**< It says nothing but the id, the length and the QP, and has a
				  tail. */
	uint8_t reserved[10];
	struct wqe_cqe cqe;
};

/** One engine's way into a CQ. */
struct soft_cq_ring {
	struct soft_cqe *entries;
	struct soft_cq *cq;
	struct soft_cq_ring *next;
	uint32_t mask;
	uint16_t engine;

	uint32_t produced __rte_cache_aligned;
	uint32_t known_consumed;
	uint32_t total; /**< Completions ever, for CQ waits; other engines read it. */
	bool listed;	/**< It is on the engine's list of written rings. */
	bool has_handler;
	bool solicited;
	bool overrun;
	bool count_only;
	struct soft_cq_ring *next_written;

	uint32_t consumed __rte_cache_aligned; /**< The poller's. */
	/** The poller stops here. It moves after a pass's ACKs have left, since the poller may
	 * exit. */
	uint32_t announced;
};

enum soft_cq_arming {
	SOFT_CQ_QUIET,
	SOFT_CQ_ARMED_SOLICITED,
	SOFT_CQ_ARMED
};

struct soft_cq {
	struct wqe_cq wqe;
	struct soft_entry entry;
	struct soft_cq_ring *rings; /**< Only grows. */
	struct soft_cq_ring *turn;  /**< The poller's: where its next poll starts. */
	bool reading;		    /**< Keeps a purge and the poller apart. */
	uint8_t empty_polls;	    /**< The poller's; it wraps. */
	uint8_t arming;		    /**< Atomic; enum soft_cq_arming. */
};

struct soft_srq {
	struct rte_rdma_srq base;
	struct soft_entry entry;
	struct soft_engine *engine;
	struct soft_cq_ring *cq_ring; /**< XRC only. */
	uint32_t limit;
	uint32_t known_head;
	struct wqe_rq rq; /**< The engine copies each WQE out and moves `tail` itself. */
};

/** What the requester has worked out about a send WQE. */
struct soft_send {
	uint32_t psn;	  /**< Of its first packet. */
	uint32_t packets; /**< PSNs that it takes; 0 for a local operation. */
	uint32_t length;
	uint8_t opcode;	  /**< enum wqe_opcode. */
	uint8_t syndrome; /**< Not WQE_OK once it is known to fail. */
	uint8_t flags;
	uint8_t part_packets; /**< A READ is asked for in parts of this many. */
};

#define SOFT_SEND_ANSWERED 0x1 /**< Only a response of its own completes it, never an ACK. */
#define SOFT_SEND_MBUFS 0x2
#define SOFT_SEND_SIGNALED 0x4

/** A packet that arrived past a gap. */
struct soft_held {
	struct soft_held *next;
	struct rte_mbuf *frame;
	struct roce_icrc_job check; /**< Its `l3` is NULL once the packet is known to be good. */
	uint32_t psn;
	uint16_t payload_len;
};

/** Held packets in PSN order. The first is always known to be good. */
struct soft_hold {
	struct soft_held *first;
	struct soft_held *last;
	uint32_t count;
};

/** A QP's timers; the engine's heap has only the earliest. */
enum soft_timer {
	SOFT_TIMER_RESEND,	/**< The next probe, the ack timeout, or the end of an RNR wait. */
	SOFT_TIMER_READ_GAP,	/**< A gap in the responses is no longer mere reordering. */
	SOFT_TIMER_REQUEST_GAP, /**< Likewise for requests. */
	SOFT_TIMER_PACE,
	SOFT_TIMER_RATE, /**< DCQCN's next step. */
	SOFT_NB_TIMERS
};

/** A range of PSNs that is sent again while the rest of the queue stays where it is. */
struct soft_resend {
	uint32_t start;
	uint32_t next;
	uint32_t end;
};

/** PSNs here run freely over 32 bits; the wire has the low 24. */
struct soft_requester {
	struct soft_send *sends; /**< Beside the ring. */
	uint32_t fetched;	 /**< WQEs below this have a struct soft_send. */
	uint32_t sending;	 /**< The WQE that `psn_next` belongs to. */
	uint32_t completed;
	uint32_t enabled;      /**< Atomic: WQEs that a cross-channel master has released. */
	uint32_t psn_fetch;    /**< For the next WQE fetched. */
	uint32_t psn_next;     /**< To send; it moves back for a retry. */
	uint32_t psn_high;     /**< One past the highest ever sent. */
	uint32_t psn_done;     /**< Everything before it is acknowledged or answered. */
	uint32_t psn_executed; /**< The responder is known to have executed everything before it. */
	uint32_t psn_timed;    /**< One past the packet whose round trip is being measured. */
	uint32_t psn_recovered; /**< Losses before it belong to the last congestion event. */
	uint32_t window;	/**< Packets allowed in flight. */
	uint32_t window_credit;
	uint32_t window_threshold; /**< Below it the window doubles in a round trip. */
	uint32_t psn_lost;	   /**< The latest loss. */
	uint64_t timed_at;	   /**< 0 if none is. */
	uint64_t progress_at;	   /**< The ack timeout counts from here. */
	uint64_t ack_timeout_ns;   /**< 0 for none. */
	uint64_t loss_at;
	uint32_t srtt_ns; /**< 0 until measured. */
	uint32_t rttvar_ns;
	uint32_t min_rtt_ns;
	uint8_t requests_out; /**< READs and atomics sent and not fully answered. */
	uint8_t max_requests;
	uint8_t retries;
	uint8_t rnr_retries;
	uint8_t retries_left;
	uint8_t rnr_retries_left;
	uint8_t probes;	      /**< Since the last progress. */
	uint8_t loss_spacing; /**< Packets between recent losses, on average. */
	uint8_t read_gap;     /**< enum soft_gap. */
	bool repairing;	      /**< `repair` was lost, and is not acknowledged yet. */
	bool probing;	      /**< The resends that are due are a guess. */
	bool rnr_waiting;
	bool rnr_trying; /**< Send one packet only, until the receiver takes it. */
	bool draining;
	bool notify_drained;
	bool synchronised;
	bool looping;		   /**< The requests in flight are forced to loop back. */
	struct soft_resend repair; /**< Requests to send again. */
	struct soft_resend reread; /**< Responses to ask for again. */
	uint32_t psn_high_at_repair;
	uint32_t psn_refused; /**< By the last RNR NAK. */
	uint64_t repair_at;
	struct soft_hold responses;
};

/** A READ, atomic or flush that has been executed and awaits its response packets. */
struct soft_reply {
	uint64_t va; /**< Of the next byte to read, or an atomic's original value. */
	const struct rte_rdma_pd *pd;
	uint32_t psn;
	uint32_t length;
	uint32_t rkey;
	uint32_t msn;
	bool atomic;
	bool started;
	bool repeated;
};

struct soft_atomic_result {
	uint64_t original;
	uint32_t psn;
};

/** The responder resources; only a QP that has been sent a READ or an atomic touches the arrays. */
struct soft_replies {
	struct soft_reply *queue;	    /**< In PSN order; it slides along `room`. */
	struct soft_atomic_result *atomics; /**< A ring of `depth`. */
	uint64_t nb_atomics;
	uint32_t depth;		  /**< A power of two. */
	struct soft_reply room[]; /**< For `depth` new replies, and as many repeated ones. */
};

/** The receive that a message is being placed in. */
struct soft_receive {
	const struct wqe_data_seg *segs; /**< NULL if it takes mbufs. */
	const struct rte_rdma_pd *pd;
	struct soft_cq_ring *cq_ring;
	uint64_t wr_id;
	struct rte_mbuf *mbuf;
	struct rte_mbuf *last_mbuf;
	uint32_t placed;
	uint8_t nb_segs;
	bool taken;
	bool shared; /**< It came from an SRQ. */
};

enum soft_gap {
	SOFT_GAP_NONE,
	SOFT_GAP_SEEN,	   /**< It may yet be reordering. */
	SOFT_GAP_REPORTED, /**< A sequence NAK is out. */
	SOFT_GAP_RNR,	   /**< An RNR NAK is out, and the peer will send everything again. */
};

struct soft_responder {
	uint32_t psn; /**< Expected next. */
	uint32_t msn;
	uint32_t taken; /**< Receive WQEs taken from the QP's own ring. */
	uint32_t known_head;
	uint32_t enabled;     /**< Atomic: receives that a cross-channel master has released. */
	uint8_t message_kind; /**< enum roce_kind of the message under way, or 0. */
	uint8_t answer;	      /**< The syndrome of the ACK or NAK owed, or 0. */
	uint8_t gap;	      /**< enum soft_gap. */
	uint8_t max_requests;
	uint16_t nb_replies;
	uint8_t rnr_timer;
	bool cnp_due;
	bool acknowledged; /**< An ACK has been sent, which nothing confirms. */
	bool repaired;	   /**< The last turn was for one repeated response. */
	bool synchronised;
	bool looping; /**< The last request was forced to loop back, so its answer is too. */
	uint32_t write_rkey;
	uint32_t write_left;
	uint32_t write_length;
	uint32_t mbufs_charged; /**< Its part of the device's `unfinished`. */
	uint64_t write_va;
	struct soft_receive receive;
	struct soft_replies *replies; /**< NULL until `max_requests` is set. */
	struct wqe_data_seg *srq_copy;
	uint64_t cnp_at;
	struct soft_hold requests;
};

/** Pacing, by a static rate and by DCQCN. */
struct soft_rate {
	uint32_t ps_per_byte;  /**< 0 while the QP is not paced. */
	uint32_t current_mbps; /**< 0 while there is no congestion. */
	uint32_t target_mbps;
	uint16_t alpha;	  /**< In 1024ths. */
	uint32_t owed_ps; /**< What `next_send` has been rounded down by. */
	uint64_t next_send;
	uint64_t next_cut;
};

enum soft_qp_place {
	SOFT_QP_IDLE,
	SOFT_QP_RUNNABLE,
	SOFT_QP_PARKED
};

struct soft_qp {
	struct rte_rdma_qp base;

	struct soft_entry entry;
	struct soft_engine *engine;
	struct soft_cq_ring *send_ring;
	struct soft_cq_ring *recv_ring;
	struct soft_srq *srq;
	const struct rte_rdma_pd *pd;
	uint64_t ipv4_ends; /**< Source and destination of an incoming packet, as they lie in it. */
	rte_be32_t dest_qpn;
	uint32_t access;
	uint32_t qkey;
	uint16_t mtu;
	uint16_t pkey_index;
	uint16_t vlan_id;
	uint8_t mtu_shift;
	uint8_t type;	 /**< enum rte_rdma_qp_type. */
	uint8_t service; /**< enum roce_service. */
	uint8_t state;	 /**< enum rte_rdma_qp_state. */
	uint8_t mig_state;
	uint8_t bth_flags;
	uint8_t place; /**< enum soft_qp_place. */
	bool answering;
	bool settled; /**< Established on an IPv4 path with no migration armed: few checks admit a
			 packet. */
	bool established;
	bool takes_mbufs;
	bool checks_pkey;
	bool guarded; /**< It has resolved a key whose memory may fault. */
	TAILQ_ENTRY(soft_qp) turn;
	STAILQ_ENTRY(soft_qp) next_answering;
	uint64_t timer_at;
	uint32_t timer_slot; /**< In the engine's heap, from 1; 0 if not there. */

	struct soft_requester req;
	struct soft_responder resp;
	struct soft_rate rate;
	uint64_t deadlines[SOFT_NB_TIMERS];
	struct soft_path path;
	uint64_t counters[SOFT_NB_QP_COUNTERS];

	struct soft_route route;
	struct soft_route alt_route;
	uint64_t alt_ack_timeout_ns;
	uint16_t alt_pkey_index;
	int16_t counter_set;	/**< Or -1. */
	uint64_t blocked_since; /**< QP1: when its next datagram began to wait for a neighbour. */
	LIST_HEAD(, soft_mw) windows;
	struct soft_raw_qp *raw; /**< The steering code's own. */

	struct wqe_doorbell doorbell; /**< Posters write it, so it lies among members that the
				 engine rarely reads. */
	struct wqe_sq sq;
	struct wqe_rq rq;
};

/** A multicast group and the QPs attached to it. */
struct soft_group {
	struct soft_entry entry;
	union rte_rdma_gid gid;
	uint32_t nb_qps;
	struct soft_qp **qps;
};

static inline void
soft_count(struct soft_qp *qp, enum soft_counter counter, uint64_t n)
{
	qp->counters[counter] += n;
	qp->engine->counters[counter] += n;
}

static inline void
soft_raise(struct soft_engine *engine, struct rte_rdma_object *object,
	   enum rte_rdma_event_type type)
{
	rte_rdma_raise_event(object, type);
	engine->raised = true;
}

static inline bool
soft_qp_is_reliable(const struct soft_qp *qp)
{
	return qp->service == ROCE_RC || qp->service == ROCE_XRC;
}

/** Whether packets may arrive. */
static inline bool
soft_qp_receives(const struct soft_qp *qp)
{
	return qp->state >= RTE_RDMA_QPS_RTR && qp->state != RTE_RDMA_QPS_ERR;
}

#endif /* SOFT_OBJECTS_H */
