/* SPDX-License-Identifier: BSD-3-Clause */

/* Faults injected into the frames that an engine sends, and the capture of what then passes. */

#include "soft_tap.h"

#include <stdlib.h>
#include <time.h>

#include "pcapng.h"
#include "soft.h"

#define MAX_HELD 8
#define MAX_OVERTAKERS 3
#define BTH_UNCHECKED_BYTE 4
#define CERTAIN (UINT64_C(1) << 32)

_Static_assert(MAX_HELD <= SOFT_TAP_SLACK, "held frames must fit when they are let go");

/* An engine's own. */
struct fault_queue {
	uint64_t random;
	unsigned int nb_held;
	struct {
		struct rte_mbuf *frame;
		unsigned int overtakers; /* How many more frames go first. */
	} held[MAX_HELD];
} __rte_cache_aligned;

struct soft_tap {
	struct soft_pcapng *file;
	uint64_t loss, reorder, duplicate, corrupt; /* Out of CERTAIN. */
	uint16_t nb_queues;
	struct fault_queue queues[];
};

/* SplitMix64: rte_rand() has one sequence per lcore, so no seed could replay a run. */
static uint64_t
next_random(uint64_t *state)
{
	uint64_t bits = *state += UINT64_C(0x9e3779b97f4a7c15);

	bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
	return bits ^ bits >> 31;
}

static bool
happens(struct fault_queue *queue, uint64_t chance)
{
	return chance != 0 && next_random(&queue->random) >> 32 < chance;
}

/* Two devices that are given one seed must not lose the same frames, so the name counts too. */
static uint64_t
first_state(const struct soft_args *args, uint16_t queue)
{
	uint64_t state = args->seed;

	for (const char *letter = args->name; *letter != '\0'; letter++)
		state = next_random(&state) + (uint8_t)*letter;
	return next_random(&state) + queue;
}

static int
refuse_capture(const struct soft_args *args, int error)
{
	return RTE_RDMA_REFUSE(error, "%s: pcap=%s cannot be written: %s", args->name, args->pcap,
			       error == ENXIO ? "nobody reads the pipe" : strerror(error));
}

int
soft_tap_open(struct soft_dev *dev, const struct soft_args *args)
{
	size_t size = sizeof(struct soft_tap) + args->queues * sizeof(struct fault_queue);
	struct soft_tap *tap;
	int result;

	if (args->pcap == NULL && args->loss + args->reorder + args->duplicate + args->corrupt == 0)
		return 0;
	tap = aligned_alloc(RTE_CACHE_LINE_SIZE, size);
	if (tap == NULL)
		return -ENOMEM;
	memset(tap, 0, size);
	tap->loss = (uint64_t)(args->loss * (double)CERTAIN);
	tap->reorder = (uint64_t)(args->reorder * (double)CERTAIN);
	tap->duplicate = (uint64_t)(args->duplicate * (double)CERTAIN);
	tap->corrupt = (uint64_t)(args->corrupt * (double)CERTAIN);
	tap->nb_queues = args->queues;
	for (uint16_t i = 0; i < tap->nb_queues; i++)
		tap->queues[i].random = first_state(args, i);
	result = args->pcap != NULL ? soft_pcapng_open(args->pcap, &tap->file) : 0;
	if (result != 0) {
		free(tap);
		return refuse_capture(args, -result);
	}
	dev->tap = tap;
	return 0;
}

int
soft_tap_start(struct soft_dev *dev)
{
	int result =
		dev->tap != NULL && dev->tap->file != NULL ? soft_pcapng_start(dev->tap->file) : 0;

	return result != 0 ? refuse_capture(dev->args, -result) : 0;
}

void
soft_tap_close(struct soft_dev *dev)
{
	struct soft_tap *tap = dev->tap;

	if (tap == NULL)
		return;
	for (uint16_t i = 0; i < tap->nb_queues; i++)
		for (unsigned int j = 0; j < tap->queues[i].nb_held; j++)
			rte_pktmbuf_free(tap->queues[i].held[j].frame);
	soft_pcapng_close(tap->file);
	free(tap);
	dev->tap = NULL;
}

static void
capture(const struct soft_engine *engine, struct rte_mbuf *const *frames, uint16_t n,
	enum soft_pcapng_direction direction)
{
	struct soft_pcapng *file = engine->dev->tap->file;
	uint64_t time_ns = engine->now;
	struct timespec date;

	if (file == NULL || n == 0)
		return;
	if (engine->dev->base.clock_ns == NULL && clock_gettime(CLOCK_REALTIME, &date) == 0)
		time_ns = date.tv_sec * UINT64_C(1000000000) + date.tv_nsec;
	soft_pcapng_write(file, frames, n, direction, time_ns);
}

void
soft_tap_input(struct soft_engine *engine, struct rte_mbuf *const *frames, uint16_t n)
{
	capture(engine, frames, n, SOFT_PCAPNG_IN);
}

/* A contiguous copy, or NULL. */
static struct rte_mbuf *
copy_of(struct soft_engine *engine, const struct rte_mbuf *frame)
{
	struct rte_mbuf *copy = soft_engine_alloc(engine);
	void *to = copy != NULL ? rte_pktmbuf_append(copy, frame->pkt_len) : NULL;
	const void *from = to != NULL ? rte_pktmbuf_read(frame, 0, frame->pkt_len, to) : NULL;

	if (from == NULL) {
		rte_pktmbuf_free(copy);
		return NULL;
	}
	memmove(to, from, frame->pkt_len);
	return copy;
}

/*
 * Flips a bit that the ICRC covers: on a wire, Ethernet's own checksum guards the others. It works
 * on a copy, because the payload may be the application's mbuf.
 */
static struct rte_mbuf *
corrupt(struct soft_engine *engine, struct fault_queue *queue, struct rte_mbuf *frame)
{
	struct rte_mbuf *copy = copy_of(engine, frame);
	uint64_t random = next_random(&queue->random);
	struct roce_packet packet;
	uint8_t *first;
	size_t at;

	if (copy == NULL ||
	    roce_parse(rte_pktmbuf_mtod(copy, uint8_t *), copy->data_len, &packet) != ROCE_PACKET) {
		rte_pktmbuf_free(copy);
		return frame;
	}
	first = (uint8_t *)packet.bth;
	at = (random >> 3) % (size_t)(packet.l3 + packet.covered_len + ROCE_ICRC_LEN - first - 1);
	first[at + (at >= BTH_UNCHECKED_BYTE)] ^= 1u << (random & 7);
	engine->counters[SOFT_C_FAULT_CORRUPTED]++;
	rte_pktmbuf_free(frame);
	return copy;
}

/* Lets go of the held frames that one more frame has overtaken for the last time, or of all. */
static uint16_t
release(struct fault_queue *queue, bool all, struct rte_mbuf **out)
{
	unsigned int kept = 0;
	uint16_t count = 0;

	for (unsigned int i = 0; i < queue->nb_held; i++) {
		if (all || --queue->held[i].overtakers == 0)
			out[count++] = queue->held[i].frame;
		else
			queue->held[kept++] = queue->held[i];
	}
	queue->nb_held = kept;
	return count;
}

static uint16_t
disturb(struct soft_engine *engine, struct fault_queue *queue, struct rte_mbuf *frame,
	struct rte_mbuf **out)
{
	const struct soft_tap *tap = engine->dev->tap;
	uint16_t count = 0;

	if (happens(queue, tap->loss)) {
		engine->counters[SOFT_C_FAULT_LOST]++;
		rte_pktmbuf_free(frame);
		return 0;
	}
	if (happens(queue, tap->corrupt))
		frame = corrupt(engine, queue, frame);
	if (happens(queue, tap->duplicate) && (out[count] = copy_of(engine, frame)) != NULL) {
		engine->counters[SOFT_C_FAULT_DUPLICATED]++;
		count++;
	}
	if (happens(queue, tap->reorder) && queue->nb_held < MAX_HELD) {
		engine->counters[SOFT_C_FAULT_REORDERED]++;
		queue->held[queue->nb_held].frame = frame;
		queue->held[queue->nb_held++].overtakers =
			1 + next_random(&queue->random) % MAX_OVERTAKERS;
		return count;
	}
	out[count++] = frame;
	return count + release(queue, false, out + count);
}

uint16_t
soft_tap_output(struct soft_engine *engine, struct rte_mbuf **frames, uint16_t n)
{
	struct fault_queue *queue = &engine->dev->tap->queues[engine->index];
	struct rte_mbuf *given[SOFT_TX_RING];
	uint16_t count = n == 0 ? release(queue, true, frames) : 0;

	memcpy(given, frames, n * sizeof(*given));
	for (uint16_t i = 0; i < n; i++)
		count += disturb(engine, queue, given[i], frames + count);
	engine->tap_holds = queue->nb_held > 0;
	capture(engine, frames, count, SOFT_PCAPNG_OUT);
	return count;
}
