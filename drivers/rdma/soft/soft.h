/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_H
#define SOFT_H

/**
 * @file
 * The software HCA's device and engines.
 *
 * An engine's state, and that of its QPs, belongs to the thread that has claimed it. What the
 * engines share changes only while a control call has claimed them all.
 */

#include <rte_mbuf.h>
#include <rte_spinlock.h>

#include <wqe_doorbell.h>

#include "soft_args.h"
#include "soft_counters.h"
#include "soft_net.h"
#include "soft_table.h"

#define SOFT_BURST 64	      /**< The most frames that one pass receives, or builds. */
#define SOFT_SHORT_PER_UNIT 2 /**< So many short frames of a run count as one. */
#define SOFT_BUDGET (SOFT_BURST / SOFT_SHORT_PER_UNIT) /**< What the QPs may send in one pass. */
#define SOFT_TX_RING 512   /**< Room for a burst and the two below, if a tap doubles them all. */
#define SOFT_TX_ANSWERS 80 /**< ACKs and the like are queued up to this many. */
#define SOFT_TX_CONTROL 64 /**< Frames of no QP that may come between two turns. */
#define SOFT_RSS_SPREAD \
	64 /**< A QP number modulo this, then modulo the engines, gives its engine. */
#define SOFT_MBUF_STASH (2 * SOFT_BURST)
#define SOFT_COUNTER_SETS 16
#define SOFT_TICK_NS UINT64_C(100000000)
#define SOFT_NEVER UINT64_MAX
/** The `packet_type` of a frame that was forced to loop back, whatever its address. */
#define SOFT_PTYPE_FORCED UINT32_MAX
/** That of a frame which steering has sent to another engine. */
#define SOFT_PTYPE_STEERED (UINT32_MAX - 1)

struct soft_qp;
struct soft_cq_ring;
struct soft_held;
struct soft_mw;
struct soft_ah_path;

TAILQ_HEAD(soft_qp_list, soft_qp);

struct soft_engine {
	struct rte_rdma_engine base;
	struct soft_dev *dev;
	/** The link's, or NULL if this engine has no queue there. */
	uint16_t (*rx)(struct soft_engine *engine, struct rte_mbuf **frames, uint16_t n);
	void *link_queue; /**< The link's own. */
	uint16_t index;

	bool claimed __rte_cache_aligned;
	uint8_t control_waiting; /**< Pollers stand back, or they would starve a control call. */
	bool running;
	bool raised;   /**< An event waits for the engine's release. */
	bool maintain; /**< So does the link's `maintain`. */
	bool tap_holds;
	bool starved;		/**< The pool was empty at the last try. */
	uint8_t timers_put_off; /**< Passes in a row that left frames unread. */
	uint8_t missed_looks;	/**< Atomic: looks of soft_dev_look_for_neglect() since a pass. */
	uint64_t now;		/**< Read once per pass. */
	uint64_t next_tick;
	uint64_t asleep_until;
	uint64_t worked_at; /**< The last pass that had something to do. */
	uint64_t tx_stalled_since;
	const struct soft_mw *window; /**< Atomic: the last that this pass has gone through. */

	struct soft_qp_list runnable; /**< QPs with packets to send, served in turn. */
	struct soft_qp_list parked;   /**< QPs that wait for something that rings no doorbell. */
	STAILQ_HEAD(, soft_qp) answering; /**< QPs that owe an ACK, a NAK or a CNP. */
	struct soft_cq_ring *written;	  /**< Rings written in this pass. */
	struct soft_qp **timers;	  /**< A heap, by time. */
	uint32_t nb_timers;
	uint32_t timer_room;
	uint32_t nb_qps;

	uint16_t nb_stashed;
	uint16_t stash_room; /**< Less than all of `stash` if the pool is small. */
	uint16_t nb_tx;	     /**< Frames in `tx`... */
	uint16_t nb_offered; /**< ...of which these are finished, and wait for the link. */
	uint16_t nb_ahead;   /**< So many of those go before the QPs have their next turn. */
	uint16_t nb_control; /**< Frames of no QP that were queued after those. */
	uint16_t nb_looped;
	uint16_t nb_unsealed;
	bool next_is_good; /**< The verdict on `unchecked`, once that is NULL again. */
	const struct roce_icrc_job *unchecked; /**< The long packet after the one being placed. */
	uint64_t mbuf_rearm;
	struct soft_held *free_held;
	struct soft_held *held_pool;
	struct soft_ah_path *ah_paths; /**< Recent datagram paths. */
	struct rte_ring
		*inbox; /**< Frames that reached another engine; NULL if there is one engine. */
	struct rte_ring *outbox; /**< Engine 0: frames of the engines that have no link queue. */
	uint64_t counters[SOFT_NB_COUNTERS];

	struct rte_mbuf *stash[SOFT_MBUF_STASH];
	struct rte_mbuf *tx[SOFT_TX_RING];
	struct rte_mbuf *looped[SOFT_TX_RING];
	struct roce_icrc_job unsealed[SOFT_TX_RING];

	struct wqe_doorbell_list
		doorbells __rte_cache_aligned; /**< Written by the posting threads. */
	bool woken; /**< Atomic: the next sleep, or this one, is to end at once. */
};

/** The messages that are being received as mbufs; see transport/receive_mbufs.c. */
struct soft_unfinished {
	uint32_t mbufs;	     /**< Atomic. */
	rte_spinlock_t lock; /**< For the rest. */
	const struct soft_qp *leader;
	uint64_t led_until;
	uint64_t awaited_until; /**< A message that has begun waits for the lead. */
};

struct soft_dev {
	struct rte_rdma_dev base;
	struct soft_link link;
	struct soft_args *args;
	struct rte_mempool *pool; /**< Each mbuf holds a whole frame. */
	struct rte_mempool
		*rx_pool;	  /**< The application's, for the link to receive into; or NULL. */
	struct soft_net *net;	  /**< The network layer's own. */
	struct soft_tap *tap;	  /**< NULL unless faults or a capture are on. */
	struct soft_raw *raw;	  /**< NULL unless a frame can be steered to a raw packet QP. */
	uint32_t path_generation; /**< Atomic; never 0. */
	uint32_t max_frame_len;
	uint16_t nb_engines;
	uint8_t active_mtu; /**< enum rte_rdma_mtu. */
	bool port_active;

	struct soft_table qps;
	struct soft_table keys;
	struct soft_table ahs;
	struct soft_table cqs;
	struct soft_table srqs;
	struct soft_table groups;

	/** Non-zero for the last byte of every IP address or group that the device listens to. */
	uint8_t address_filter[256];
	uint16_t pkeys[SOFT_PKEY_TABLE_LEN];

	/* Under the control lock. */
	struct rte_rdma_port_immutable immutable;
	LIST_HEAD(, soft_qpn_range) qpn_ranges;
	uint32_t ahs_destroyed; /**< Since the last sweep. */
	uint64_t ah_versions;
	uint16_t next_engine;
	uint64_t counter_sets[SOFT_COUNTER_SETS][SOFT_NB_QP_COUNTERS];

	/* Far from what the engines only read. */
	struct soft_unfinished unfinished;
	uint64_t next_look; /**< Atomic. */
};

static inline struct soft_dev *
soft_dev_of(const struct rte_rdma_dev *rdma)
{
	return rdma->priv;
}

static inline struct soft_engine *
soft_engine_at(const struct soft_dev *dev, uint16_t index)
{
	return (struct soft_engine *)dev->base.engines[index];
}

/** Wait for the end of the current pass, and keep the engine from starting another. */
void soft_engine_claim(struct soft_engine *engine);
/** Let go after a claim. It wakes a sleeping engine, in case there is new work. */
void soft_engine_release(struct soft_engine *engine);
void soft_dev_claim(struct soft_dev *dev);
void soft_dev_release(struct soft_dev *dev);
/** For any thread that waits on the device: log, once, that it was never started or is not polled.
 */
void soft_dev_look_for_neglect(struct soft_dev *dev);

bool soft_engine_restock(struct soft_engine *engine);

static __rte_always_inline struct rte_mbuf *
soft_engine_alloc_sized(struct soft_engine *engine, uint32_t length)
{
	struct rte_mbuf *frame;

	if (unlikely(engine->nb_stashed == 0) && !soft_engine_restock(engine))
		return NULL;
	frame = engine->stash[--engine->nb_stashed];
	memcpy(&frame->rearm_data, &engine->mbuf_rearm, sizeof(engine->mbuf_rearm));
	frame->ol_flags = 0;
	frame->packet_type = 0;
	frame->pkt_len = length;
	frame->data_len = length;
	return frame;
}

/** Inside an engine: an empty mbuf of the device's pool, or NULL. */
static __rte_always_inline struct rte_mbuf *
soft_engine_alloc(struct soft_engine *engine)
{
	return soft_engine_alloc_sized(engine, 0);
}

static inline bool
soft_frame_is_marked(const struct rte_mbuf *frame)
{
	return frame->packet_type == SOFT_PTYPE_FORCED || frame->packet_type == SOFT_PTYPE_STEERED;
}

/**
 * A port may reuse an mbuf without writing its type, and a mark would let that frame in. So none
 * may reach a pool. An unmarked frame is not written, since it may be shared.
 */
static inline void
soft_frame_unmark(struct rte_mbuf *frame)
{
	if (unlikely(soft_frame_is_marked(frame)))
		frame->packet_type = 0;
}

/** Free frames that may bear a mark. */
static inline void
soft_frames_drop(struct rte_mbuf **frames, unsigned int n)
{
	for (unsigned int i = 0; i < n; i++)
		soft_frame_unmark(frames[i]);
	rte_pktmbuf_free_bulk(frames, n);
}

/** Inside an engine: queue a finished frame that is no QP's, or count and free it in a flood. */
void soft_engine_send(struct soft_engine *engine, struct rte_mbuf *frame);
/** Inside an engine: hand frames to another, which receives them afresh. It takes them all. */
void soft_engine_cross(struct soft_engine *engine, struct soft_engine *to, struct rte_mbuf **frames,
		       uint16_t n);

#endif /* SOFT_H */
