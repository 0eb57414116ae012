/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef ENGINE_H
#define ENGINE_H

/**
 * @file
 * An engine's life, and the steps of its pass.
 */

#include <rte_ether.h>

#include "transport/transport.h"

struct soft_engine *soft_engine_create(struct soft_dev *dev, uint16_t index);
/** Free the engine and every frame that it has. */
void soft_engine_free(struct soft_engine *engine);

/** Whether a frame could be for the device. It takes no lock, and errs only towards yes. */
static __rte_always_inline bool
soft_frame_may_be_ours(const struct soft_dev *dev, const struct rte_mbuf *frame)
{
	enum {
		TYPE_AT = 12,
		TAG_LEN = 4,
		IPV4_LAST = 2 + 19,
		IPV6_LAST = 2 + 39
	};
	const uint8_t *type = rte_pktmbuf_mtod_offset(frame, const uint8_t *, TYPE_AT);
	uint32_t length = frame->data_len;

	if (unlikely(length <= TYPE_AT + TAG_LEN + IPV4_LAST))
		return true;
	if (likely(*(const unaligned_uint16_t *)type == RTE_BE16(RTE_ETHER_TYPE_IPV4)))
		return dev->address_filter[type[IPV4_LAST]];
	if (roce_load16(type) == RTE_ETHER_TYPE_VLAN)
		type += TAG_LEN;
	if (roce_load16(type) == RTE_ETHER_TYPE_IPV4)
		return dev->address_filter[type[IPV4_LAST]];
	if (roce_load16(type) == RTE_ETHER_TYPE_IPV6)
		return length <= TYPE_AT + TAG_LEN + IPV6_LAST ||
		       dev->address_filter[type[IPV6_LAST]];
	return roce_load16(type) == RTE_ETHER_TYPE_ARP || roce_load16(type) == ROCE_V1_ETHER_TYPE;
}

/**
 * Process up to SOFT_BURST frames.
 * @param crossed They come from another engine.
 * @return How many were not the device's; they stand at the start of `frames`.
 */
uint16_t soft_engine_receive(struct soft_engine *engine, struct rte_mbuf **frames, uint16_t n,
			     bool crossed);
/** In engine 0: set the port's state, with an event if that changes it. */
void soft_engine_follow_link(struct soft_engine *engine, bool up);
/** Queue the ACKs that are owed. */
void soft_engine_answer(struct soft_engine *engine);
/** Give the runnable QPs their turns. @return How much of the budget they used. */
unsigned int soft_engine_run_qps(struct soft_engine *engine);
/** Finish the queued frames and offer them to the link. @return How many it took. */
unsigned int soft_engine_transmit(struct soft_engine *engine);
/** Send all that is queued or owed, for as long as the link takes it. @return How many it took. */
unsigned int soft_engine_drain(struct soft_engine *engine);
/** In a control call, before the QP stops answering: see that its peer gets the last ACK. */
void soft_qp_take_leave(struct soft_qp *qp);
/** Forget the first `n` finished frames, which have found an owner. */
void soft_engine_sent(struct soft_engine *engine, uint16_t n);

unsigned int soft_engine_poll(void *engine);
uint16_t soft_engine_input(void *engine, struct rte_mbuf **frames, uint16_t n);
uint16_t soft_engine_output(void *engine, struct rte_mbuf **frames, uint16_t n);

int soft_op_engine_wait(struct rte_rdma_engine *engine, uint64_t timeout_ns);
void soft_op_engine_wake(struct rte_rdma_engine *engine);
uint64_t soft_op_engine_deadline(struct rte_rdma_engine *engine);

static inline bool
soft_engine_try_claim(struct soft_engine *engine)
{
	return !__atomic_load_n(&engine->claimed, __ATOMIC_RELAXED) &&
	       !__atomic_exchange_n(&engine->claimed, true, __ATOMIC_ACQUIRE);
}

static inline void
soft_engine_let_go(struct soft_engine *engine)
{
	__atomic_store_n(&engine->window, NULL, __ATOMIC_RELEASE);
	__atomic_store_n(&engine->claimed, false, __ATOMIC_RELEASE);
}

#endif /* ENGINE_H */
