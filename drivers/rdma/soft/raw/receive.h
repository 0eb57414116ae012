/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_RAW_RECEIVE_H
#define SOFT_RAW_RECEIVE_H

/**
 * @file
 * From the link to raw packet QPs: match the rules, spread by RSS, deliver.
 */

#include "raw/steering.h"

/**
 * Offer frames that are not RoCE or network control for us. They may be chained.
 * @return How many no QP wants; they stand at the start of `frames`, in order.
 */
unsigned int soft_raw_receive(struct soft_transport *transport,
			      const struct soft_steering *steering, struct rte_mbuf **frames,
			      unsigned int n);
/** Deliver those frames from other engines that steering has sent. @return As above. */
unsigned int soft_raw_take_steered(struct soft_transport *transport,
				   const struct soft_steering *steering, struct rte_mbuf **frames,
				   unsigned int n);

#endif /* SOFT_RAW_RECEIVE_H */
