/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef STRICT_NIC_H
#define STRICT_NIC_H

/**
 * @file
 * An ethdev that behaves as a physical NIC does where virtual ports are lenient, and notes every
 * rule that its user breaks. It keeps its receive rings full of the user's mbufs, holds sent mbufs
 * until it needs their descriptors, filters by MAC, pads short frames and takes partial bursts.
 */

#include <stdbool.h>
#include <stdint.h>

#define STRICT_NIC_MAX_QUEUES 4
#define STRICT_NIC_DESC_MIN 64
#define STRICT_NIC_DESC_MAX 1024
#define STRICT_NIC_DESC_ALIGN 32
#define STRICT_NIC_MAX_SEGS 3

struct strict_nic;

/** What the card offers. */
struct strict_nic_model {
	uint16_t queues;
	uint16_t max_mtu;
	uint16_t multicast_filters; /**< 0: only all-multicast mode. */
	uint16_t burst_limit;	    /**< Frames that one transmit call takes; 0 for any number. */
	uint16_t report_batch; /**< Its default `tx_rs_thresh`: it reports so many at a time. */
	bool cleans_up;	       /**< It has rte_eth_tx_done_cleanup(). */
	bool rss;
	bool fast_free;
	bool multi_segs;
	bool flow_control;
	bool rx_interrupt;
	bool fixed_mac; /**< Another address takes promiscuous mode. */
};

/** What it has seen. */
struct strict_nic_state {
	uint64_t sent;
	uint64_t received[STRICT_NIC_MAX_QUEUES];
	uint64_t filtered;
	uint64_t missed;
	uint64_t short_bursts;
	uint64_t interrupts;
	unsigned int multicast_addresses;
	unsigned int violations;
	char first_violation[160];
	uint8_t paused_priorities; /**< A bit for each priority under flow control. */
	bool promiscuous;
	bool all_multicast;
};

/** The state outlives the ethdev, until strict_nic_destroy(). */
struct strict_nic *strict_nic_create(const char *name, const struct strict_nic_model *model);
void strict_nic_destroy(struct strict_nic *nic);
uint16_t strict_nic_port(const struct strict_nic *nic);
const struct strict_nic_state *strict_nic_state(const struct strict_nic *nic);
void strict_nic_connect(struct strict_nic *one, struct strict_nic *other);
void strict_nic_set_carrier(struct strict_nic *nic, bool up);
/** While paused, as by a storm of pause frames, it takes nothing to send. */
void strict_nic_pause(struct strict_nic *nic, bool paused);
/** A frame arrives from the cable. */
void strict_nic_deliver(struct strict_nic *nic, const void *frame, uint32_t length);

#endif /* STRICT_NIC_H */
