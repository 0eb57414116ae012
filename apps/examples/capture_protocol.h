/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef CAPTURE_PROTOCOL_H
#define CAPTURE_PROTOCOL_H

/*
 * What capture and capture_sink agree on. All numbers are big-endian.
 *
 * The sink owns a ring of bytes. Positions in it are 32-bit counts that run freely. Each WRITE is
 * a batch of records, and its immediate value is its position. A batch never straddles the ring's
 * end: the writer skips to the start. The sink grants credit by writing back the position up to
 * which it has read.
 */

#include <stdint.h>

#define CAPTURE_SERVICE 18700

/* Private data. The request names the writer's credit word, and the reply the ring. */
struct capture_region {
	uint64_t addr;
	uint32_t rkey;
	uint32_t size; /* a power of two */
};

/* The packet follows, and then at once the next record, so records are not aligned. */
struct capture_record {
	uint32_t length;
	uint32_t dropped; /* how many packets the writer has dropped so far */
};

#endif /* CAPTURE_PROTOCOL_H */
