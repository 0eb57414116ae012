/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_ARGS_H
#define SOFT_ARGS_H

/**
 * @file
 * The software HCA's device arguments, checked and with their defaults filled in.
 */

#include "soft_link.h"

struct soft_args {
	const struct soft_link_ops *link; /**< "ethdev" unless `link=` says otherwise. */
	uint64_t seed;			  /**< Of the faults. */
	uint32_t mbufs;			  /**< Size of the mempool; 0 to derive it. */
	uint32_t line_rate_mbps; /**< `rate=`: where congestion control starts; 0 for the link's
				    speed. */
	uint16_t mtu;		 /**< Above Ethernet; 0 for the link's own. */
	uint16_t queues;	 /**< Engines: 1 to RTE_RDMA_MAX_ENGINES. */
	uint16_t window;	 /**< Packets in flight per QP: 1 to 4096; 256 by default. */
	uint8_t mac[6];		 /**< Zero if not given. */
	uint8_t traffic_class;	 /**< `tclass=`: for paths that name none. */
	uint8_t cnp_dscp;	 /**< 48 by default. */
	bool ecn;		 /**< Mark reliable traffic as ECN-capable; on by default. */
};

/** @return The arguments, or NULL with rte_errno set after logging which is wrong. */
struct soft_args *soft_args_parse(const char *name, const char *text);
void soft_args_free(struct soft_args *args);
/** The value given for one of the link's own keys, or NULL. */
const char *soft_args_extra(const struct soft_args *args, const char *key);

#endif /* SOFT_ARGS_H */
