/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_LINK_CAPTURE_H
#define SOFT_LINK_CAPTURE_H

/**
 * @file
 * A pcapng file of Ethernet frames. DPDK's own writer needs an ethdev, which not every link has.
 * Any number of threads, devices and processes may write to one file at once.
 */

#include "core/args.h"
#include "core/io.h"

struct soft_capture;

/** As the format numbers them. */
enum soft_capture_direction {
	SOFT_CAPTURE_IN = 1,
	SOFT_CAPTURE_OUT = 2,
};

/** If `pcap=` is given: see that the file can be written, without making or changing it. */
int soft_capture_open(const struct soft_args *args, const struct rte_rdma_dev *rdma,
		      struct soft_capture **opened);
/** The first time: start the file anew, or join those who write it. */
int soft_capture_start(struct soft_capture *file);
void soft_capture_close(struct soft_capture *file);
/** Append frames, which stay the caller's. The first failure is logged and ends the capture. */
void soft_capture_write(struct soft_capture *file, const struct soft_io *io,
			struct rte_mbuf *const *frames, unsigned int count,
			enum soft_capture_direction direction);

#endif /* SOFT_LINK_CAPTURE_H */
