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
 *   vec_repeat(lane)     that lane in every position
 *   vec_sum_lanes(v)     the sum of the lanes
 *   lane_multiply(a, b)  low word times low word
 */

#include <string.h>

#include "icrc_kernel.h"

#define FOLD_INLINE static inline __attribute__((always_inline)) FOLD_TARGET
#define FOLD_STRIDE (4 * VEC_BYTES)
#define VEC_WORDS (VEC_BYTES / 8)

_Static_assert(2 * FOLD_STRIDE <= ICRC_MAX_DISTANCE, "the weights must cover two strides");

/* One pass over some data. The flags are constants, so each use compiles to its own loop. */
struct pass {
	const uint8_t *src;
	size_t len;
	bool copies;
	uint8_t *dst;
	bool masks;
	const uint8_t *variant;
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

	for (offset = FOLD_STRIDE; offset + FOLD_STRIDE <= pass->len; offset += FOLD_STRIDE) {
		a = vec_multiply(a, step) ^ take(pass, offset);
		b = vec_multiply(b, step) ^ take(pass, offset + VEC_BYTES);
		c = vec_multiply(c, step) ^ take(pass, offset + 2 * VEC_BYTES);
		d = vec_multiply(d, step) ^ take(pass, offset + 3 * VEC_BYTES);
	}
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

/* Barrett reduction: add the multiple of the polynomial that clears the first 64 of 96 bits. */
FOLD_INLINE uint32_t
reduce(lane_t sum)
{
	lane_t quotient = lane_multiply(sum, (lane_t){icrc_tables.barrett[0]});

	return (uint32_t)(sum ^ lane_multiply(quotient, (lane_t){icrc_tables.barrett[1]}))[1];
}

/* For at least one vector of data. */
FOLD_INLINE uint32_t
run_pass(uint32_t state, const struct pass *pass)
{
	vec_t sum = weigh_tail(pass);
	vec_t first = take_masked(pass, 0) ^ (vec_t) { state };

	if (pass->len < 2 * FOLD_STRIDE)
		sum ^= weigh_short(pass, first);
	else
		sum ^= weigh_long(pass, first);
	return reduce(vec_sum_lanes(sum));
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
	return reduce(sum ^ lane_multiply((lane_t){word}, (lane_t){*weights}));
}

FOLD_INLINE uint32_t
run_packet(unsigned int net, const void *l3, size_t len)
{
	const struct pass pass = {
		.src = l3, .len = len, .masks = true, .variant = icrc_tables.variant[net]};

#ifdef FOLD_NARROWER
	if (len < VEC_BYTES)
		return FOLD_NARROWER.begin(net, l3, len);
#endif
	return run_pass(icrc_tables.seed, &pass);
}

static FOLD_TARGET void
fold_seal_burst(const struct roce_icrc_job *jobs, unsigned int n)
{
	for (const struct roce_icrc_job *job = jobs; job != jobs + n; job++)
		roce_icrc_store(run_packet(job->net, job->l3, job->len), job->l3 + job->len);
}

static FOLD_TARGET uint64_t
fold_check_burst(const struct roce_icrc_job *jobs, unsigned int n)
{
	uint64_t bad = 0;

	for (const struct roce_icrc_job *job = jobs; job != jobs + n; job++) {
		uint32_t state = run_packet(job->net, job->l3, job->len);

		if (__builtin_expect(!roce_icrc_matches(state, job->l3 + job->len), 0))
			bad |= UINT64_C(1) << (job - jobs);
	}
	return bad;
}

static FOLD_TARGET uint32_t
fold_begin(enum roce_net net, const void *l3, size_t len)
{
	return run_packet(net, l3, len);
}

static FOLD_TARGET uint32_t
fold_update(uint32_t state, const void *data, size_t len)
{
	const struct pass pass = {.src = data, .len = len};

	return len < VEC_BYTES ? run_words(state, data, len) : run_pass(state, &pass);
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

	return len < VEC_BYTES ? copy_words(state, dst, src, len) : run_pass(state, &pass);
}

#define FOLD_KERNEL(kernel_name, supported)                                                     \
	{                                                                                       \
		.name = (kernel_name), .runs_here = (supported), .seal_burst = fold_seal_burst, \
		.check_burst = fold_check_burst, .begin = fold_begin, .update = fold_update,    \
		.copy = fold_copy,                                                              \
	}
