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
 *   lane_multiply(a, b)  low word times low word
 * If a vector is one lane:
 *   lane_shuffle(v, at)  the bytes of v at these indexes, and zero for an index of 0xff
 * If it is more:
 *   vec_repeat(lane)     that lane in every position
 *   vec_sum_lanes(v)     the sum of the lanes
 */

#include <string.h>

#include "icrc_kernel.h"

#define FOLD_INLINE static inline __attribute__((always_inline)) FOLD_TARGET
/* Makes the compiler forget what it knows of a variable. */
#define OPAQUE(constraint, variable) __asm__("" : "+" constraint(variable))
#define FOLD_STRIDE (4 * VEC_BYTES)
#define VEC_WORDS (VEC_BYTES / 8)
#define VEC_LANES (VEC_BYTES / 16)

#if VEC_LANES == 1
#define vec_repeat(lane) (lane)
#define vec_sum_lanes(v) (v)
#endif

_Static_assert(2 * FOLD_STRIDE <= ICRC_MAX_SHORT, "the weights must cover two strides");

typedef uint32_t lane32_t __attribute__((vector_size(16)));
typedef uint32_t icrc_field_t __attribute__((aligned(1), may_alias));

/* Other bytes, at least a stride of them, that a pass copies on its way. */
struct side_copy {
	uint8_t *dst;
	const uint8_t *src;
	size_t len;
};

/* One pass over some data. The flags are constants, so each use compiles to its own loop. */
struct pass {
	const uint8_t *src;
	size_t len;
	size_t zeros; /* At most 8 bytes that count as following the data. */
	bool copies;
	uint8_t *dst;
	bool masks;
	const uint8_t *variant;
	bool copies_aside;
	struct side_copy side;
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
vec_from_lane(lane_t lane)
{
#if VEC_LANES == 1
	return lane;
#else
	return (vec_t){lane[0], lane[1]};
#endif
}

FOLD_INLINE const uint64_t *
weights_at(size_t distance)
{
	return __builtin_constant_p(distance) ? icrc_weights(distance) :
						icrc_tables.weights_at[distance];
}

FOLD_INLINE vec_t
take(const struct pass *pass, size_t offset)
{
	vec_t v = vec_load(pass->src + offset);

	if (pass->copies) {
		/* Stops the compiler from loading once for the copy and again for the CRC. */
		OPAQUE(VEC_REGISTER, v);
		memcpy(pass->dst + offset, &v, sizeof(v));
	}
	return v;
}

FOLD_INLINE vec_t
take_masked(const struct pass *pass, size_t offset)
{
	vec_t v = take(pass, offset);

	return pass->masks && offset < ICRC_VARIANT_SPAN ? v | vec_load(pass->variant + offset) : v;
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
	v = take_masked(pass, offset);
	v &= vec_load(&icrc_tables.keep_last[ICRC_MAX_VECTOR - VEC_BYTES + fresh]);
	return vec_multiply(v, vec_load(weights_at(VEC_BYTES + pass->zeros)));
}

/* The share of all whole vectors, for data of less than two strides. */
FOLD_INLINE vec_t
weigh_short(const struct pass *pass, vec_t first)
{
	const uint64_t *weights = weights_at(pass->len + pass->zeros);
	vec_t sum = vec_multiply(first, vec_load(weights));

#pragma GCC unroll 8
	for (size_t i = 1; i < 2 * FOLD_STRIDE / VEC_BYTES - 1; i++) {
		if (pass->len < (i + 1) * VEC_BYTES)
			break;
		sum ^= vec_multiply(take_masked(pass, i * VEC_BYTES),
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
copy_stride(const struct side_copy *side, size_t offset)
{
	const uint8_t *from = side->src + offset;
	const vec_t a = vec_load(from), b = vec_load(from + VEC_BYTES);
	const vec_t c = vec_load(from + 2 * VEC_BYTES), d = vec_load(from + 3 * VEC_BYTES);
	uint8_t *to = side->dst + offset;

	memcpy(to, &a, VEC_BYTES);
	memcpy(to + VEC_BYTES, &b, VEC_BYTES);
	memcpy(to + 2 * VEC_BYTES, &c, VEC_BYTES);
	memcpy(to + 3 * VEC_BYTES, &d, VEC_BYTES);
}

FOLD_INLINE void
copy_rest(const struct side_copy *side, size_t offset)
{
	for (; offset + FOLD_STRIDE < side->len; offset += FOLD_STRIDE)
		copy_stride(side, offset);
	copy_stride(side, side->len - FOLD_STRIDE);
}

FOLD_INLINE void
fold_stride(const struct pass *pass, size_t offset, vec_t sums[4])
{
	/* A product fills 12 bytes, where a weight expects the 4 of a CRC: hence 8 more. */
	const vec_t step = vec_repeat(lane_load(icrc_weights(FOLD_STRIDE + 8)));

#pragma GCC unroll 4
	for (size_t i = 0; i < 4; i++)
		sums[i] = vec_multiply(sums[i], step) ^ take(pass, offset + i * VEC_BYTES);
	if (pass->copies_aside && offset < pass->side.len)
		copy_stride(&pass->side, offset - FOLD_STRIDE);
}

/* The share of all whole vectors, for data of a stride or more. */
FOLD_INLINE vec_t
weigh_long(const struct pass *pass, vec_t first)
{
	const size_t end = pass->len - pass->len % FOLD_STRIDE;
	vec_t sums[4] = {first, take_masked(pass, VEC_BYTES), take_masked(pass, 2 * VEC_BYTES),
			 take_masked(pass, 3 * VEC_BYTES)};
	const uint64_t *weights = weights_at(pass->len % FOLD_STRIDE + FOLD_STRIDE + pass->zeros);
	size_t offset = FOLD_STRIDE;
	vec_t sum = {0};

	if (FOLD_STRIDE + PREFETCH_AHEAD <= end) {
		prefetch_frame(pass, FOLD_STRIDE, PREFETCH_AHEAD);
		for (; offset != end - PREFETCH_AHEAD; offset += FOLD_STRIDE) {
			prefetch_frame(pass, offset + PREFETCH_AHEAD, FOLD_STRIDE);
			fold_stride(pass, offset, sums);
		}
	}
	for (; offset != end; offset += FOLD_STRIDE)
		fold_stride(pass, offset, sums);
	if (pass->copies_aside)
		copy_rest(&pass->side, end - FOLD_STRIDE);
#pragma GCC unroll 4
	for (size_t i = 0; i < 4; i++)
		sum ^= vec_multiply(sums[i], vec_load(weights + i * VEC_WORDS));
#pragma GCC unroll 3
	for (size_t i = 0; i < 3; i++) {
		if (pass->len % FOLD_STRIDE < (i + 1) * VEC_BYTES)
			break;
		sum ^= vec_multiply(take(pass, end + i * VEC_BYTES),
				    vec_load(weights + (4 + i) * VEC_WORDS));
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
	lane_t quotient = lane_multiply(sum, (lane_t){ICRC_POLY_INVERSE});

	return sum ^ lane_multiply(quotient, (lane_t){(uint64_t)ICRC_POLY << 1 | 1});
}

/* For at least one vector of data. The state is what earlier data adds to the first bytes. */
FOLD_INLINE lane_t
weigh(lane_t state, const struct pass *pass)
{
	vec_t sum = weigh_tail(pass);
	vec_t first = take_masked(pass, 0) ^ vec_from_lane(state);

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

static __attribute__((noinline)) FOLD_TARGET uint32_t
fold_begin(enum roce_net net, const void *l3, size_t len)
{
	const struct pass pass = {
		.src = l3, .len = len, .masks = true, .variant = icrc_tables.variant[net]};

#ifdef FOLD_NARROWER
	if (len < VEC_BYTES)
		return FOLD_NARROWER.begin(net, l3, len);
#endif
	return reduce(weigh((lane_t){icrc_tables.seed}, &pass))[1];
}

/* An ACK's length. With less, the bytes after the last whole lane could include a variant one. */
#define MIN_SHORT (VEC_BYTES < 48 ? 44 : VEC_BYTES - ICRC_LEN)
#define MIN_VECTORS ((MIN_SHORT + ICRC_LEN) / VEC_BYTES)
/* The extra_words() from which a packet and its ICRC fill this many vectors. */
#define WORDS_FOR(vectors) (((vectors)*VEC_BYTES - ICRC_LEN - MIN_SHORT) / 4)

/* The 32-bit words beyond MIN_SHORT. Rotating makes a length that is not whole words very long. */
FOLD_INLINE uint64_t
extra_words(size_t len)
{
	const uint64_t extra = len - MIN_SHORT;

	return extra >> 2 | extra << 62;
}

FOLD_INLINE bool
is_short(size_t len)
{
	return __builtin_expect(extra_words(len) <= (ICRC_MAX_SHORT - MIN_SHORT) / 4, 1);
}

FOLD_INLINE vec_t
add_vector(vec_t sum, const struct pass *pass, const uint64_t *weights, size_t i)
{
	/* Stops the compiler from regrouping the sum, at a cost in moves. */
	OPAQUE(VEC_REGISTER, sum);
	return sum ^
	       vec_multiply(take_masked(pass, i * VEC_BYTES), vec_load(weights + i * VEC_WORDS));
}

#define ADD_VECTOR(i)                                      \
	case WORDS_FOR((i) + 1)... WORDS_FOR((i) + 2) - 1: \
		sum = add_vector(sum, pass, weights, i);   \
		__attribute__((fallthrough))
#define ADD_4_VECTORS(i)                   \
	ADD_VECTOR(MIN_VECTORS + (i) + 3); \
	ADD_VECTOR(MIN_VECTORS + (i) + 2); \
	ADD_VECTOR(MIN_VECTORS + (i) + 1); \
	ADD_VECTOR(MIN_VECTORS + (i))

/* Add the shares of a short packet's whole vectors. One jump takes the place of a test for each. */
FOLD_INLINE vec_t
add_vectors(vec_t sum, const struct pass *pass, const uint64_t *weights, uint64_t words)
{
	_Static_assert(ICRC_MAX_SHORT <= 640, "there must be a case for each vector");

	/* A compiler that knows the range replaces the default, and then tests for it. */
	OPAQUE("r", words);
	switch (words) {
#if VEC_LANES == 1
		ADD_4_VECTORS(36);
		ADD_4_VECTORS(32);
		ADD_4_VECTORS(28);
		ADD_4_VECTORS(24);
		ADD_4_VECTORS(20);
#endif
#if VEC_LANES <= 2
		ADD_4_VECTORS(16);
		ADD_4_VECTORS(12);
#endif
		ADD_4_VECTORS(8);
		ADD_4_VECTORS(4);
		ADD_4_VECTORS(0);
	case 0 ... WORDS_FOR(MIN_VECTORS + 1) - 1:
#pragma GCC unroll 3
		for (size_t i = 0; i < MIN_VECTORS; i++)
			sum = add_vector(sum, pass, weights, i);
		return sum;
	default:
		__builtin_unreachable();
	}
}

/* The share of what follows the last whole vector of a packet that ends in its ICRC. */
FOLD_INLINE vec_t
weigh_packet_tail(const struct pass *pass, const struct icrc_length *length __attribute__((unused)))
{
	const size_t offset = pass->len - VEC_BYTES;
	vec_t v = vec_load(pass->src + offset);

#if VEC_LANES == 1
	/* At most 12 bytes, which is the size of a product: they need no multiplication. */
	return lane_shuffle(v, lane_load(length->tail_order));
#else
	v |= vec_load(pass->variant + offset);
	v &= vec_load(&icrc_tables.keep_last[ICRC_MAX_VECTOR - VEC_BYTES + pass->len % VEC_BYTES]);
	return vec_multiply(v, vec_load(icrc_weights(VEC_BYTES - ICRC_LEN)));
#endif
}

/* The bits in which the four bytes after a short packet differ from its ICRC. */
FOLD_INLINE uint32_t
syndrome(const struct roce_icrc_job *job, size_t len)
{
	/* That is lengths[len / 4], without the division. */
	const struct icrc_length *length =
		(const void *)((const char *)icrc_tables.lengths + len * (sizeof(*length) / 4));
	const struct pass pass = {.src = job->l3,
				  .len = len + ICRC_LEN,
				  .masks = true,
				  .variant = icrc_tables.variant[job->net]};
	const vec_t sum = add_vectors(weigh_packet_tail(&pass, length), &pass, length->weights,
				      extra_words(len));

	return ((lane32_t)reduce(vec_sum_lanes(sum)))[2] ^ length->icrc_of_zeros;
}

FOLD_INLINE size_t
length_of(const struct roce_icrc_job *job)
{
	size_t len = job->len;

	/* Or the compiler keeps it in several widths. */
	OPAQUE("r", len);
	return len;
}

/*
 * A burst calls nothing while its packets are short, and so has few registers to save. At another
 * packet it hands over to a function that hands back at the next short one.
 */

static FOLD_TARGET void fold_store_burst(const struct roce_icrc_job *jobs, unsigned int n);
static FOLD_TARGET uint64_t fold_check_burst(const struct roce_icrc_job *jobs, unsigned int n);

static __attribute__((noinline)) FOLD_TARGET void
store_from(const struct roce_icrc_job *job, const struct roce_icrc_job *end)
{
	do {
		roce_icrc_store(fold_begin(job->net, job->l3, job->len), job->l3 + job->len);
		if (++job == end)
			return;
	} while (!is_short(job->len));
	fold_store_burst(job, end - job);
}

static __attribute__((noinline)) FOLD_TARGET void
fold_store_burst(const struct roce_icrc_job *jobs, unsigned int n)
{
	for (const struct roce_icrc_job *job = jobs; job != jobs + n; job++) {
		const size_t len = length_of(job);

		if (!is_short(len)) {
			store_from(job, jobs + n);
			return;
		}
		*(icrc_field_t *)(job->l3 + len) ^= syndrome(job, len);
	}
}

static __attribute__((noinline)) FOLD_TARGET uint64_t
check_from(const struct roce_icrc_job *jobs, const struct roce_icrc_job *job,
	   const struct roce_icrc_job *end)
{
	uint64_t bad = 0;

	do {
		if (!roce_icrc_matches(fold_begin(job->net, job->l3, job->len), job->l3 + job->len))
			bad |= UINT64_C(1) << (job - jobs);
		if (++job == end)
			return bad;
	} while (!is_short(job->len));
	return bad | fold_check_burst(job, end - job) << (job - jobs);
}

static __attribute__((noinline)) FOLD_TARGET uint64_t
fold_check_burst(const struct roce_icrc_job *jobs, unsigned int n)
{
	for (const struct roce_icrc_job *job = jobs; job != jobs + n; job++) {
		const size_t len = length_of(job);

		if (!is_short(len) || __builtin_expect(syndrome(job, len) != 0, 0))
			return check_from(jobs, job, jobs + n);
	}
	return 0;
}

static FOLD_TARGET bool
fold_check_during_copy(const struct roce_icrc_job *job, void *dst, const void *src, size_t len)
{
	const struct pass pass = {.src = job->l3,
				  .len = job->len,
				  .masks = true,
				  .variant = icrc_tables.variant[job->net],
				  .copies_aside = true,
				  .side = {dst, src, len}};

	if (pass.len < 2 * FOLD_STRIDE || len < FOLD_STRIDE) {
		memcpy(dst, src, len);
		return fold_check_burst(job, 1) == 0;
	}
	return roce_icrc_matches(reduce(weigh((lane_t){icrc_tables.seed}, &pass))[1],
				 pass.src + pass.len);
}

static FOLD_TARGET uint32_t
fold_update(uint32_t state, const void *data, size_t len)
{
	const struct pass pass = {.src = data, .len = len};

	return len < VEC_BYTES ? run_words(state, data, len) :
				 reduce(weigh((lane_t){state}, &pass))[1];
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

	return len < VEC_BYTES ? copy_words(state, dst, src, len) :
				 reduce(weigh((lane_t){state}, &pass))[1];
}

static __attribute__((noinline)) FOLD_TARGET void
copy_then_store(enum roce_net net, uint8_t *l3, size_t header_len, const void *src, size_t len)
{
	const size_t covered = header_len + len + -len % 4;

	icrc_copy_and_pad(l3 + header_len, src, len);
	roce_icrc_store(fold_begin(net, l3, covered), l3 + covered);
}

/* What the headers add to the first 12 bytes after them. */
FOLD_INLINE lane_t
weigh_headers(enum roce_net net, const uint8_t *l3, size_t len)
{
	const struct pass pass = {.src = l3,
				  .len = len,
				  .zeros = 8,
				  .masks = true,
				  .variant = icrc_tables.variant[net]};

#ifdef FOLD_NARROWER
	if (len < VEC_BYTES)
		return (lane_t){FOLD_NARROWER.begin(net, l3, len)};
#endif
	return weigh((lane_t){icrc_tables.seed}, &pass);
}

static FOLD_TARGET void
fold_copy_and_store(enum roce_net net, uint8_t *l3, size_t header_len, const void *src, size_t len)
{
	const struct pass pass = {
		.src = src, .len = len, .zeros = -len % 4, .copies = true, .dst = l3 + header_len};
	lane_t sum;

	if (len < 2 * FOLD_STRIDE || header_len >= 2 * FOLD_STRIDE) {
		copy_then_store(net, l3, header_len, src, len);
		return;
	}
	sum = weigh_headers(net, l3, header_len);
	/* The ICRC overwrites what the pad does not need. */
	memset(pass.dst + len, 0, ICRC_LEN);
	roce_icrc_store(reduce(weigh(sum, &pass))[1], pass.dst + len + pass.zeros);
}

#define FOLD_KERNEL(kernel_name, supported)                                                       \
	{                                                                                         \
		.name = (kernel_name), .runs_here = (supported), .store_burst = fold_store_burst, \
		.check_burst = fold_check_burst, .begin = fold_begin, .update = fold_update,      \
		.copy = fold_copy, .check_during_copy = fold_check_during_copy,                   \
		.copy_and_store = fold_copy_and_store,                                            \
	}
