/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef FRAMES_H
#define FRAMES_H

/*
 * The victim is a device with live QPs of every type, all connected to STRANGER. That peer follows
 * the protocol as long as the input is zeros, and the wire builds its frames.
 */

#include <roce_wire.h>

#include "fuzz.h"

#define FIRST_PSN 0xfffff8u /* Of both directions; it soon wraps. */
#define REGION_SIZE 8192u
#define STRANGER_IPV6 "2001:db8::9"
#define GROUP "234.192.0.2"
#define VICTIM_QKEY 0x1234u

enum victim_qp {
	QP_RC,
	QP_RC_SRQ_IPV6,
	QP_RC_MBUF,
	QP_UC,
	QP_UD,
	QP_UD_MBUF,
	QP_UD_SRQ,
	QP_XRC_SEND,
	QP_XRC_RECV,
	QP_GSI,
	QP_RAW,
	NB_QPS,
};

enum victim_region {
	REGION_OPEN,
	REGION_READ_ONLY,
	REGION_OTHER_PD,
	REGION_TRANSIENT, /* May be deregistered and freed under traffic. */
	REGION_WINDOW,	  /* Only bound windows give remote access. */
	NB_REGIONS,
};

struct region {
	uint8_t *bytes; /* From malloc(), so that the sanitizer guards its ends. */
	uintptr_t address;
	struct rte_rdma_mr *mr;
	uint32_t rkey;
	uint32_t lkey;
};

struct victim {
	struct rte_rdma_qp *qps[NB_QPS];
	uint32_t mtus[NB_QPS];
	struct region regions[NB_REGIONS];
	uint32_t xrc_srq_number;
};

extern struct victim victim;

enum packet_flags {
	PACKET_QUIET = 1 << 0, /* It asks for no ACK. */
	PACKET_MARKED = 1 << 1,
	PACKET_ARMED = 1 << 2, /* Its MigReq bit is clear. */
	PACKET_ALTERNATE_PATH = 1 << 3,
	PACKET_SOLICITED = 1 << 4,
	PACKET_TO_GROUP = 1 << 5,
	PACKET_LOST_TO_ICRC = 1 << 6, /* If it is lost, it still arrives, with a wrong ICRC. */
};

struct packet {
	uint8_t opcode;
	uint8_t flags;
	uint8_t detail; /* A syndrome, or what a flush asks for. */
	uint16_t payload;
	uint32_t psn;
	uint32_t rkey;
	uint32_t length;
	uint64_t address;
};

/* Mostly whole packets or a few words; at times anything. */
static inline uint32_t
take_length(struct input *input)
{
	uint8_t choice = take8(input);

	if (choice >= 240)
		return (uint32_t)take16(input) << (choice % 4 * 5);
	return choice < 128 ? (choice % 32 + 1) * 256u : choice - 128u;
}

/* Mostly the one that allows everything. */
static inline const struct region *
take_region(struct input *input)
{
	uint8_t choice = take8(input);

	return &victim.regions[choice < 128 ? REGION_OPEN : choice % NB_REGIONS];
}

void wire_send_corrupt(enum victim_qp which, const struct packet *packet);
void wire_send(enum victim_qp which, const struct packet *packet, struct input *damage);
/* ARP, ICMP, neighbour discovery, IGMP, or anything at all. */
void wire_send_other(struct input *input);
/* Hand the frames that wait to the device, as one burst. */
void wire_flush(void);

void peer_reset(enum victim_qp which);
/* Note what a packet of the victim's asks for. */
void peer_hear(enum victim_qp which, const struct roce_packet *packet);
/* Respond to the victim's next requests; some responses are lost. */
void peer_respond(enum victim_qp which, struct input *input);
/* Send whole messages; some packets are lost. */
void peer_request(enum victim_qp which, struct input *input);
/* Send earlier packets, lost or not, again. */
void peer_repeat(enum victim_qp which, struct input *input);
/* Send any packet, near the PSN that is expected. */
void peer_improvise(enum victim_qp which, struct input *input);

void victim_open(void);
enum roce_service victim_service(enum victim_qp which);
/* Bring a QP to life, unless this input has done so before. */
void victim_use(enum victim_qp which, struct input *input);
void victim_post_send(enum victim_qp which, struct input *input);
void victim_post_receive(enum victim_qp which, struct input *input);
void victim_control(enum victim_qp which, struct input *input);
/* Take and check the device's frames and completions. */
void victim_drain(void);
/* Check what must not have changed, and undo the rest. */
void victim_end_input(void);

#endif /* FRAMES_H */
