/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef RTE_RDMA_ETHDEV_H
#define RTE_RDMA_ETHDEV_H

/**
 * @file
 * Starting and stopping an ethdev that the application polls itself, as devices do their own.
 *
 * DPDK's memif driver unmaps its rings under running bursts when the peer leaves. A memif port
 * that is started here survives that. For other ports these are ethdev's calls.
 */

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/**
 * In place of rte_eth_dev_start(). It covers every burst that this process makes on the port.
 *
 * @param port
 *   A configured port.
 * @return
 *   0, or a negative errno.
 */
int rte_rdma_eth_start(uint16_t port);

/**
 * In place of rte_eth_dev_stop(), and before the port is closed or the EAL is cleaned up.
 *
 * @param port
 *   A port on which no burst is under way.
 * @return
 *   0, or a negative errno.
 */
int rte_rdma_eth_stop(uint16_t port);

/**
 * In place of rte_rdma_eth_stop(), for a port that was removed while it ran.
 *
 * @param port
 *   The number that it had. A port that has got that number since is left alone.
 */
void rte_rdma_eth_forget(uint16_t port);

#ifdef __cplusplus
}
#endif

#endif /* RTE_RDMA_ETHDEV_H */
