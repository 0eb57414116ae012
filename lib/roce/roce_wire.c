/* SPDX-License-Identifier: BSD-3-Clause */

#include "roce_wire.h"

#define BTH_LEN 12
#define RETH_LEN 16
#define ONLY ROCE_WHOLE

#define EXTENDED_LEN(flags)                                                                     \
	(((flags)&ROCE_HAS_RETH ? RETH_LEN : 0) + ((flags)&ROCE_HAS_AETH ? ROCE_WORD_LEN : 0) + \
	 ((flags) & (ROCE_HAS_IMM | ROCE_HAS_IETH) ? ROCE_WORD_LEN : 0))

/* `before` and `after` are header bytes around those that the flags imply. */
#define OPCODE(opcode, kind, flags, before, after)                                               \
	[opcode] = {ROCE_KIND_##kind, flags, BTH_LEN + (before) + EXTENDED_LEN(flags) + (after), \
		    BTH_LEN + (before)}

#define DATA(opcode, kind, flags, before) \
	OPCODE(opcode, kind, (flags) | ROCE_HAS_PAYLOAD, before, 0)

#define CONNECTED(service, before)                                                                \
	DATA((service) | ROCE_SEND_FIRST, SEND, ROCE_STARTS, before),                             \
		DATA((service) | ROCE_SEND_MIDDLE, SEND, 0, before),                              \
		DATA((service) | ROCE_SEND_LAST, SEND, ROCE_ENDS, before),                        \
		DATA((service) | ROCE_SEND_LAST_IMM, SEND, ROCE_ENDS | ROCE_HAS_IMM, before),     \
		DATA((service) | ROCE_SEND_ONLY, SEND, ONLY, before),                             \
		DATA((service) | ROCE_SEND_ONLY_IMM, SEND, ONLY | ROCE_HAS_IMM, before),          \
		DATA((service) | ROCE_WRITE_FIRST, WRITE, ROCE_STARTS | ROCE_HAS_RETH, before),   \
		DATA((service) | ROCE_WRITE_MIDDLE, WRITE, 0, before),                            \
		DATA((service) | ROCE_WRITE_LAST, WRITE, ROCE_ENDS, before),                      \
		DATA((service) | ROCE_WRITE_LAST_IMM, WRITE, ROCE_ENDS | ROCE_HAS_IMM, before),   \
		DATA((service) | ROCE_WRITE_ONLY, WRITE, ONLY | ROCE_HAS_RETH, before),           \
		DATA((service) | ROCE_WRITE_ONLY_IMM, WRITE, ONLY | ROCE_HAS_RETH | ROCE_HAS_IMM, \
		     before)

#define RELIABLE(service, before)                                                                  \
	CONNECTED(service, before),                                                                \
		DATA((service) | ROCE_SEND_LAST_INV, SEND, ROCE_ENDS | ROCE_HAS_IETH, before),     \
		DATA((service) | ROCE_SEND_ONLY_INV, SEND, ONLY | ROCE_HAS_IETH, before),          \
		DATA((service) | ROCE_ATOMIC_WRITE, ATOMIC_WRITE, ONLY | ROCE_HAS_RETH, before),   \
		OPCODE((service) | ROCE_READ_REQUEST, READ, ONLY | ROCE_HAS_RETH, before, 0),      \
		OPCODE((service) | ROCE_FLUSH, FLUSH, ONLY | ROCE_HAS_RETH,                        \
		       (before) + ROCE_WORD_LEN, 0),                                               \
		OPCODE((service) | ROCE_COMPARE_SWAP, ATOMIC, ONLY | ROCE_HAS_ATOMIC_ETH, before,  \
		       sizeof(struct roce_atomic_eth)),                                            \
		OPCODE((service) | ROCE_FETCH_ADD, ATOMIC, ONLY | ROCE_HAS_ATOMIC_ETH, before,     \
		       sizeof(struct roce_atomic_eth)),                                            \
		DATA((service) | ROCE_READ_RESPONSE_FIRST, READ_RESPONSE,                          \
		     ROCE_STARTS | ROCE_HAS_AETH, 0),                                              \
		DATA((service) | ROCE_READ_RESPONSE_MIDDLE, READ_RESPONSE, 0, 0),                  \
		DATA((service) | ROCE_READ_RESPONSE_LAST, READ_RESPONSE,                           \
		     ROCE_ENDS | ROCE_HAS_AETH, 0),                                                \
		DATA((service) | ROCE_READ_RESPONSE_ONLY, READ_RESPONSE, ONLY | ROCE_HAS_AETH, 0), \
		OPCODE((service) | ROCE_ACK, ACK, ONLY | ROCE_HAS_AETH, 0, 0),                     \
		OPCODE((service) | ROCE_ATOMIC_ACK, ATOMIC_ACK, ONLY | ROCE_HAS_AETH, 0,           \
		       sizeof(uint64_t))

const struct roce_opcode roce_opcodes[256] = {
	RELIABLE(ROCE_RC, 0),
	RELIABLE(ROCE_XRC, ROCE_WORD_LEN),
	CONNECTED(ROCE_UC, 0),
	DATA(ROCE_UD | ROCE_SEND_ONLY, SEND, ONLY, sizeof(struct roce_deth)),
	DATA(ROCE_UD | ROCE_SEND_ONLY_IMM, SEND, ONLY | ROCE_HAS_IMM, sizeof(struct roce_deth)),
	OPCODE(ROCE_CNP, CNP, ONLY, 0, ROCE_CNP_RESERVED_LEN),
};

uint64_t
roce_rnr_delay_ns(uint8_t code)
{
	const uint64_t unit = 10000;
	unsigned int step = code == 0 ? 32 : code;

	/* In units of 0.01 ms: 1, then 2, 3, 4, 6, 8, 12 and so on, with 0 as the longest. */
	return step == 1 ? unit : unit * ((uint64_t)(2 + step % 2) << (step / 2 - 1));
}
