/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The ICRC by carry-less multiplication, for any vector width on a little-endian processor.
 *
 * A CRC is linear, so each word can be multiplied by a weight for its distance from the end and
 * the products summed. Nothing then waits for anything else, and successive small packets overlap
 * in the processor. Long data is first folded onto four vectors, which keeps the table small.
 *
 * A kernel defines these and then includes this file:
 *   VEC_BYTES, vec_t     a vector of 64-bit words; lane_t, a vector of two
 *   VEC_REGISTER         the asm constraint of a vector register
 *   FOLD_TARGET          the attribute that enables its instructions
 *   FOLD_NARROWER        for vectors longer than the shortest packet, a kernel to take those
 *   vec_multiply(a, b)   in each lane, low word times low word plus high word times high word
 *   vec_multiply_low(a, b)  in each lane, low word times low word; not for a single lane
 *   vec_repeat(lane)     that lane in every position
 *   vec_sum_lanes(v)     the sum of the lanes
 *   lane_multiply(a, b)  low word times low word
 */

#include <string.h>

#include "icrc_kernel.h"

#define FOLD_INLINE static inline __attribute__((always_inline)) FOLD_TARGET
#define FOLD_STRIDE (4 * VEC_BYTES)
#define VEC_WORDS (VEC_BYTES / 8)
#define VEC_LANES (VEC_BYTES / 16)
#define RUN_VECTORS 4
#define MAX_BURST 64

#if VEC_LANES == 1
#define vec_multiply_low lane_multiply
#endif

_Static_assert(2 * FOLD_STRIDE <= ICRC_MAX_DISTANCE, "the weights must cover two strides");

/* Other bytes, at least a stride of them, that a pass copies on its way. */
struct cargo {
	uint8_t *dst;
	const uint8_t *src;
	size_t len;
};

/* One pass over some data. The flags are constants, so each use compiles to its own loop. */
struct pass {
	const uint8_t *src;
	size_t len;
	bool copies;
	uint8_t *dst;
	bool masks;
	const uint8_t *variant;
	bool carries;
	struct cargo cargo;
};

FOLD_INLINE vec_t
vec_load(const void *from)
{
	vec_t v;

	memcpy(&v, from, sizeof(v));
	return v;
}

FOLD_INLINE lane_t
lane_load(const uint64_t *from)
{
	lane_t lane;

	memcpy(&lane, from, sizeof(lane));
	return lane;
}

FOLD_INLINE vec_t
take(const struct pass *pass, size_t offset)
{
	vec_t v = vec_load(pass->src + offset);

	if (pass->copies) {
		/* Stops the compiler from loading once for the copy and again for the CRC. */
		__asm__("" : "+" VEC_REGISTER(v));
		memcpy(pass->dst + offset, &v, sizeof(v));
	}
	return v;
}

FOLD_INLINE vec_t
take_masked(const struct pass *pass, size_t offset)
{
	vec_t v = take(pass, offset);

	return pass->masks ? v | vec_load(pass->variant + offset) : v;
}

/*
 * The share of the bytes after the last whole vector, by a load that ends where the data ends.
 * A copy does this first: the overlap is then stored again by the reading that the CRC covers.
 */
FOLD_INLINE vec_t
weigh_tail(const struct pass *pass)
{
	size_t fresh = pass->len % VEC_BYTES, offset = pass->len - VEC_BYTES;
	vec_t v;

	if (fresh == 0)
		return (vec_t){0};
	v = take(pass, offset);
	if (pass->masks && offset < ICRC_VARIANT_SPAN)
		v |= vec_load(pass->variant + offset);
	v &= vec_load(&icrc_tables.keep_last[ICRC_MAX_VECTOR - VEC_BYTES + fresh]);
	return vec_multiply(v, vec_load(icrc_weights(VEC_BYTES)));
}

/* The share of all whole vectors, for data of less than two strides. */
FOLD_INLINE vec_t
weigh_short(const struct pass *pass, vec_t first)
{
	const uint64_t *weights = icrc_weights(pass->len);
	vec_t sum = vec_multiply(first, vec_load(weights));

#pragma GCC unroll 8
	for (size_t i = 1; i < 2 * FOLD_STRIDE / VEC_BYTES; i++) {
		if (pass->len < (i + 1) * VEC_BYTES)
			break;
		sum ^= vec_multiply(i * VEC_BYTES < ICRC_VARIANT_SPAN ?
					    take_masked(pass, i * VEC_BYTES) :
					    take(pass, i * VEC_BYTES),
				    vec_load(weights + i * VEC_WORDS));
	}
	return sum;
}

#define PREFETCH_AHEAD 768

/* The frame, a copy's destination or else the source, was last in another core's cache or a NIC. */
FOLD_INLINE void
prefetch_frame(const struct pass *pass, size_t offset, size_t len)
{
	for (size_t line = 0; line < len; line += 64) {
		if (pass->copies)
			__builtin_prefetch(pass->dst + offset + line, 1);
		else
			__builtin_prefetch(pass->src + offset + line);
	}
}

FOLD_INLINE void
carry_stride(const struct cargo *cargo, size_t offset)
{
	const uint8_t *from = cargo->src + offset;
	const vec_t a = vec_load(from), b = vec_load(from + VEC_BYTES);
	const vec_t c = vec_load(from + 2 * VEC_BYTES), d = vec_load(from + 3 * VEC_BYTES);
	uint8_t *to = cargo->dst + offset;

	memcpy(to, &a, VEC_BYTES);
	memcpy(to + VEC_BYTES, &b, VEC_BYTES);
	memcpy(to + 2 * VEC_BYTES, &c, VEC_BYTES);
	memcpy(to + 3 * VEC_BYTES, &d, VEC_BYTES);
}

FOLD_INLINE void
carry_rest(const struct cargo *cargo, size_t offset)
{
	for (; offset + FOLD_STRIDE < cargo->len; offset += FOLD_STRIDE)
		carry_stride(cargo, offset);
	carry_stride(cargo, cargo->len - FOLD_STRIDE);
}

/* The share of all whole vectors, for data of a stride or more. */
FOLD_INLINE vec_t
weigh_long(const struct pass *pass, vec_t first)
{
	/* A product fills 12 bytes, where a weight expects the 4 of a CRC: hence 8 more. */
	const vec_t step = vec_repeat(lane_load(icrc_weights(FOLD_STRIDE + 8)));
	vec_t a = first, b = take_masked(pass, VEC_BYTES);
	vec_t c = take_masked(pass, 2 * VEC_BYTES), d = take_masked(pass, 3 * VEC_BYTES);
	const uint64_t *weights;
	size_t offset;
	vec_t sum;

	if (FOLD_STRIDE + PREFETCH_AHEAD <= pass->len)
		prefetch_frame(pass, FOLD_STRIDE, PREFETCH_AHEAD);
	for (offset = FOLD_STRIDE; offset + FOLD_STRIDE <= pass->len; offset += FOLD_STRIDE) {
		if (offset + PREFETCH_AHEAD + FOLD_STRIDE <= pass->len)
			prefetch_frame(pass, offset + PREFETCH_AHEAD, FOLD_STRIDE);
		a = vec_multiply(a, step) ^ take(pass, offset);
		b = vec_multiply(b, step) ^ take(pass, offset + VEC_BYTES);
		c = vec_multiply(c, step) ^ take(pass, offset + 2 * VEC_BYTES);
		d = vec_multiply(d, step) ^ take(pass, offset + 3 * VEC_BYTES);
		if (pass->carries && offset < pass->cargo.len)
			carry_stride(&pass->cargo, offset - FOLD_STRIDE);
	}
	if (pass->carries)
		carry_rest(&pass->cargo, offset - FOLD_STRIDE);
	weights = icrc_weights(pass->len - offset + FOLD_STRIDE);
	sum = vec_multiply(a, vec_load(weights)) ^ vec_multiply(b, vec_load(weights + VEC_WORDS)) ^
	      vec_multiply(c, vec_load(weights + 2 * VEC_WORDS)) ^
	      vec_multiply(d, vec_load(weights + 3 * VEC_WORDS));
	for (weights += 4 * VEC_WORDS; offset + VEC_BYTES <= pass->len; offset += VEC_BYTES) {
		sum ^= vec_multiply(take(pass, offset), vec_load(weights));
		weights += VEC_WORDS;
	}
	return sum;
}

/*
 * Barrett reduction: adding the multiple of the polynomial that clears the first 64 of 96 bits
 * leaves the CRC in the second word.
 */
FOLD_INLINE lane_t
reduce(lane_t sum)
{
	lane_t quotient = lane_multiply(sum, (lane_t){icrc_tables.barrett[0]});

	return sum ^ lane_multiply(quotient, (lane_t){icrc_tables.barrett[1]});
}

/* For at least one vector of data. */
FOLD_INLINE lane_t
weigh(uint32_t state, const struct pass *pass)
{
	vec_t sum = weigh_tail(pass);
	vec_t first = take_masked(pass, 0) ^ (vec_t) { state };

	if (pass->len < 2 * FOLD_STRIDE)
		sum ^= weigh_short(pass, first);
	else
		sum ^= weigh_long(pass, first);
	return vec_sum_lanes(sum);
}

/* For less than one vector of data. */
static FOLD_TARGET uint32_t
run_words(uint32_t state, const uint8_t *data, size_t len)
{
	const uint64_t *weights = icrc_weights(len);
	uint64_t word = state, next;
	lane_t sum = {0};

	for (; len >= sizeof(next); len -= sizeof(next), data += sizeof(next)) {
		memcpy(&next, data, sizeof(next));
		sum ^= lane_multiply((lane_t){word ^ next}, (lane_t){*weights++});
		word = 0;
	}
	for (size_t i = 0; i < len; i++)
		word ^= (uint64_t)data[i] << (8 * i);
	return reduce(sum ^ lane_multiply((lane_t){word}, (lane_t){*weights}))[1];
}

FOLD_INLINE lane_t
weigh_packet(unsigned int net, const void *l3, size_t len)
{
	const struct pass pass = {
		.src = l3, .len = len, .masks = true, .variant = icrc_tables.variant[net]};

#ifdef FOLD_NARROWER
	if (len < VEC_BYTES)
		return (lane_t){0, FOLD_NARROWER.begin(net, l3, len)};
#endif
	return weigh(icrc_tables.seed, &pass);
}

static FOLD_TARGET uint32_t
fold_begin(enum roce_net net, const void *l3, size_t len)
{
	return reduce(weigh_packet(net, l3, len))[1];
}

FOLD_INLINE bool
same_shape(const struct roce_icrc_job *a, const struct roce_icrc_job *b)
{
	return a->len == b->len && a->net == b->net;
}

/*
 * Weigh a run of packets of one shape, which have this many whole vectors. Their masks and
 * weights stay in registers, so that little but the multiplications is left for each.
 */
FOLD_INLINE unsigned int
weigh_run(const struct roce_icrc_job *jobs, unsigned int n, lane_t *sums, size_t vectors)
{
	const struct roce_icrc_job shape = jobs[0];
	const size_t last = shape.len - VEC_BYTES, fresh = shape.len % VEC_BYTES;
	const uint8_t *variant = icrc_tables.variant[shape.net];
	const vec_t keep = vec_load(&icrc_tables.keep_last[ICRC_MAX_VECTOR - VEC_BYTES + fresh]);
	const vec_t tail_mask = vec_load(variant + last), seed = {icrc_tables.seed};
	const vec_t tail_weight = vec_load(icrc_weights(VEC_BYTES));
	vec_t mask[RUN_VECTORS], weight[RUN_VECTORS];
	unsigned int done = 0;

#pragma GCC unroll 4
	for (size_t i = 0; i < vectors; i++) {
		mask[i] = i * VEC_BYTES < ICRC_VARIANT_SPAN ? vec_load(variant + i * VEC_BYTES) :
							      (vec_t){0};
		weight[i] = vec_load(icrc_weights(shape.len) + i * VEC_WORDS);
	}
	do {
		const uint8_t *l3 = jobs[done].l3;
		vec_t sum = vec_multiply((vec_load(l3) | mask[0]) ^ seed, weight[0]);

#pragma GCC unroll 4
		for (size_t i = 1; i < vectors; i++)
			sum ^= vec_multiply(vec_load(l3 + i * VEC_BYTES) | mask[i], weight[i]);
		sum ^= vec_multiply((vec_load(l3 + last) | tail_mask) & keep, tail_weight);
		sums[done++] = vec_sum_lanes(sum);
	} while (done < n && same_shape(&jobs[done], &shape));
	return done;
}

/* Weigh the first packet and any that it is cheaper to take with it; returns how many. */
FOLD_INLINE unsigned int
weigh_some(const struct roce_icrc_job *jobs, unsigned int n, lane_t *sums)
{
	switch (jobs->len / VEC_BYTES) {
	case 1:
		return weigh_run(jobs, n, sums, 1);
	case 2:
		return weigh_run(jobs, n, sums, 2);
	case 3:
		return weigh_run(jobs, n, sums, 3);
	case RUN_VECTORS:
		return weigh_run(jobs, n, sums, RUN_VECTORS);
	default:
		sums[0] = weigh_packet(jobs->net, jobs->l3, jobs->len);
		return 1;
	}
}

/*
 * Leave the state after each packet in the second word of its lane. Reducing in a loop of its own
 * keeps the chains of dependent instructions short, and fills whole vectors.
 */
static FOLD_TARGET void
run_burst(const struct roce_icrc_job *jobs, unsigned int n, lane_t *lanes)
{
	const vec_t inverse = vec_repeat((lane_t){icrc_tables.barrett[0]});
	const vec_t poly = vec_repeat((lane_t){icrc_tables.barrett[1]});
	unsigned int i;

	for (i = 0; i < n;)
		i += weigh_some(jobs + i, n - i, lanes + i);
	/* The last few are still on their way to the cache, where a wide load would stall. */
	for (i = 0; i + VEC_LANES + 2 <= n; i += VEC_LANES) {
		vec_t v = vec_load(lanes + i);

		v ^= vec_multiply_low(vec_multiply_low(v, inverse), poly);
		memcpy(lanes + i, &v, sizeof(v));
	}
	for (; i < n; i++)
		lanes[i] = reduce(lanes[i]);
}

static FOLD_TARGET void
fold_seal_burst(const struct roce_icrc_job *jobs, unsigned int n)
{
	lane_t lanes[MAX_BURST] __attribute__((aligned(VEC_BYTES)));

	/* A lone packet is what latency is measured with. */
	if (n == 1) {
		roce_icrc_store(fold_begin(jobs->net, jobs->l3, jobs->len), jobs->l3 + jobs->len);
		return;
	}
	for (unsigned int part; n > 0; n -= part, jobs += part) {
		part = n < MAX_BURST ? n : MAX_BURST;
		run_burst(jobs, part, lanes);
		for (unsigned int i = 0; i < part; i++)
			roce_icrc_store(lanes[i][1], jobs[i].l3 + jobs[i].len);
	}
}

static FOLD_TARGET uint64_t
fold_check_burst(const struct roce_icrc_job *jobs, unsigned int n)
{
	lane_t lanes[MAX_BURST] __attribute__((aligned(VEC_BYTES)));
	uint64_t bad = 0;

	if (n == 1)
		return !roce_icrc_matches(fold_begin(jobs->net, jobs->l3, jobs->len),
					  jobs->l3 + jobs->len);
	run_burst(jobs, n, lanes);
	for (unsigned int i = 0; i < n; i++)
		if (__builtin_expect(!roce_icrc_matches(lanes[i][1], jobs[i].l3 + jobs[i].len), 0))
			bad |= UINT64_C(1) << i;
	return bad;
}

static FOLD_TARGET bool
fold_check_during_copy(const struct roce_icrc_job *job, void *dst, const void *src, size_t len)
{
	const struct pass pass = {.src = job->l3,
				  .len = job->len,
				  .masks = true,
				  .variant = icrc_tables.variant[job->net],
				  .carries = true,
				  .cargo = {dst, src, len}};

	if (pass.len < 2 * FOLD_STRIDE || len < FOLD_STRIDE) {
		memcpy(dst, src, len);
		return fold_check_burst(job, 1) == 0;
	}
	return roce_icrc_matches(reduce(weigh(icrc_tables.seed, &pass))[1], pass.src + pass.len);
}

static FOLD_TARGET uint32_t
fold_update(uint32_t state, const void *data, size_t len)
{
	const struct pass pass = {.src = data, .len = len};

	return len < VEC_BYTES ? run_words(state, data, len) : reduce(weigh(state, &pass))[1];
}

static __attribute__((noinline)) FOLD_TARGET uint32_t
copy_words(uint32_t state, void *dst, const void *src, size_t len)
{
	if (len == 0)
		return state;
	memcpy(dst, src, len);
	/* Stops the compiler from reading src in place of its copy. */
	__asm__("" : "+r"(dst) : : "memory");
	return run_words(state, dst, len);
}

static FOLD_TARGET uint32_t
fold_copy(uint32_t state, void *dst, const void *src, size_t len)
{
	const struct pass pass = {.src = src, .len = len, .copies = true, .dst = dst};

	return len < VEC_BYTES ? copy_words(state, dst, src, len) : reduce(weigh(state, &pass))[1];
}

#define FOLD_KERNEL(kernel_name, supported)                                                     \
	{                                                                                       \
		.name = (kernel_name), .runs_here = (supported), .seal_burst = fold_seal_burst, \
		.check_burst = fold_check_burst, .begin = fold_begin, .update = fold_update,    \
		.copy = fold_copy, .check_during_copy = fold_check_during_copy,                 \
	}
