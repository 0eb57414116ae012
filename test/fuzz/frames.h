/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef FRAMES_H
#define FRAMES_H

/* The device that frames.c feeds: live QPs of every type, all connected to STRANGER. */

#include "fuzz.h"

#define FIRST_PSN 0xfffff8u /* Of both directions; it soon wraps. */
#define REGION_SIZE 4096u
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
	QP_XRC_SEND,
	QP_XRC_RECV,
	QP_GSI,
	QP_RAW,
	NB_QPS,
};

/* How a QP begins. */
enum victim_traits {
	TRAIT_SENDING = 1 << 0, /* A WRITE and a SEND of several packets are under way. */
	TRAIT_READING = 1 << 1, /* So are a READ of several packets and an atomic. */
	TRAIT_ALTERNATE_PATH = 1 << 2,
	TRAIT_NOTIFY = 1 << 3,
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
	struct region regions[NB_REGIONS];
	uint32_t xrc_srq_number;
};

extern struct victim victim;

void victim_open(void);
/* Bring a QP to life, unless this input has done so before. */
void victim_use(enum victim_qp which, unsigned int traits);
void victim_post_send(enum victim_qp which, struct input *input);
void victim_post_receive(enum victim_qp which, struct input *input);
void victim_control(enum victim_qp which, struct input *input);
/* Take and check the device's frames and completions. */
void victim_drain(void);
/* Check what must not have changed, and undo the rest. */
void victim_end_input(void);

#endif /* FRAMES_H */
