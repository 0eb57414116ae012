/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_PCAPNG_H
#define SOFT_PCAPNG_H

/**
 * @file
 * A pcapng file of Ethernet frames. DPDK's own writer needs an ethdev, which not every link has.
 * Any number of threads, devices and processes may write to one file at once.
 */

#include <stdint.h>

struct rte_mbuf;
struct soft_pcapng;

/** As the format numbers them. */
enum soft_pcapng_direction {
	SOFT_PCAPNG_IN = 1,
	SOFT_PCAPNG_OUT = 2,
};

/** See that the file can be written, without making or changing it. @return 0 or -errno. */
int soft_pcapng_open(const char *path, struct soft_pcapng **opened);
/** The first time: start the file anew, or join those who write it. @return 0 or -errno. */
int soft_pcapng_start(struct soft_pcapng *file);
void soft_pcapng_close(struct soft_pcapng *file);
/** Append frames, which stay the caller's. The first failure is logged and ends the capture. */
void soft_pcapng_write(struct soft_pcapng *file, struct rte_mbuf *const *frames, unsigned int count,
		       enum soft_pcapng_direction direction, uint64_t time_ns);

#endif /* SOFT_PCAPNG_H */
