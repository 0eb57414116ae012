/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_LINK_HOST_RING_H
#define SOFT_LINK_HOST_RING_H

/**
 * @file
 * Frames from one member to another. A record starts on a cache line with the frame's length and
 * never wraps; a length of 0 sends the reader back to the start.
 */

#include <string.h>

#include <rte_branch_prediction.h>
#include <rte_common.h>

#include "link/host/inbox.h"

#define HOST_RECORD_ALIGN 64
#define HOST_SHORT_FRAME 512

/** One side's private view. */
struct host_ring {
	struct host_ring_ends *ends;
	uint8_t *data;
	uint32_t size;	/**< 0 until it is open. */
	uint32_t mine;	/**< Bytes that this side has passed, published or not. */
	uint32_t other; /**< The other side's count, when last seen. */
};

/** Short frames span the fewest lines; in long ones, what follows the BTH starts on a line. */
static inline uint32_t
host_frame_offset(uint32_t length)
{
	return length <= HOST_SHORT_FRAME ? sizeof(uint16_t) : 10;
}

static inline uint32_t
host_record_size(uint32_t length)
{
	return RTE_ALIGN_CEIL(host_frame_offset(length) + length, HOST_RECORD_ALIGN);
}

static __rte_always_inline void
host_copy(uint8_t *to, const uint8_t *from, size_t length)
{
	if (length < 32 || length > HOST_SHORT_FRAME) {
		memcpy(to, from, length);
		return;
	}
	for (size_t i = 0; i + 32 < length; i += 32)
		memcpy(to + i, from + i, 32);
	memcpy(to + length - 32, from + length - 32, 32);
}

static __rte_always_inline bool
host_ring_has_room(struct host_ring *ring, uint32_t length)
{
	uint32_t needed = host_record_size(length);
	uint32_t to_end = ring->size - (ring->mine & (ring->size - 1));

	if (needed > to_end)
		needed += to_end;
	if (likely(ring->mine + needed - ring->other <= ring->size))
		return true;
	ring->other = HOST_LOAD(ring->ends->read);
	return ring->mine + needed - ring->other <= ring->size;
}

/** There must be room. The reader sees nothing until host_ring_publish(). */
static __rte_always_inline void
host_ring_put(struct host_ring *ring, const uint8_t *frame, uint16_t length)
{
	uint32_t at = ring->mine & (ring->size - 1), needed = host_record_size(length);

	if (unlikely(needed > ring->size - at)) {
		memset(ring->data + at, 0, sizeof(length));
		ring->mine += ring->size - at;
		at = 0;
	}
	memcpy(ring->data + at, &length, sizeof(length));
	host_copy(ring->data + at + host_frame_offset(length), frame, length);
	ring->mine += needed;
}

/** Ordered before the look at the reader's `sleeping` that follows. */
static inline void
host_ring_publish(struct host_ring *ring)
{
	HOST_ANNOUNCE(ring->ends->written, ring->mine);
}

static inline bool
host_ring_has_frames(struct host_ring *ring)
{
	if (ring->mine == ring->other)
		ring->other = HOST_OBSERVE(ring->ends->written);
	return ring->mine != ring->other;
}

/** Pass the next frame and return it, or NULL. It stays intact until host_ring_release(). */
static __rte_always_inline const uint8_t *
host_ring_take(struct host_ring *ring, uint16_t *length)
{
	while (ring->mine != ring->other) {
		uint32_t at = ring->mine & (ring->size - HOST_RECORD_ALIGN);
		uint32_t waiting = ring->other - ring->mine, size;

		*length = *(const volatile uint16_t *)(const void *)(ring->data + at);
		size = *length != 0 ? host_record_size(*length) : ring->size - at;
		/* A stray write in the sender must not lead us outside the ring. */
		if (unlikely(size > waiting || size > ring->size - at || waiting > ring->size)) {
			ring->mine = ring->other;
			break;
		}
		ring->mine += size;
		if (likely(*length != 0))
			return ring->data + at + host_frame_offset(*length);
	}
	return NULL;
}

static inline void
host_ring_release(struct host_ring *ring)
{
	HOST_STORE(ring->ends->read, ring->mine);
}

#endif /* SOFT_LINK_HOST_RING_H */
