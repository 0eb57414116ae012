/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef RDMA_PATH_H
#define RDMA_PATH_H

#include "rte_rdmadev_driver.h"

/*
 * Check the path that a caller gave as `field`, and complete it with its source index and VLAN.
 * On success `*sgid` is the source entry, held, or NULL for a path without a GRH.
 */
int rdma_path_prepare(struct rte_rdma_dev *dev, const char *field, struct rte_rdma_ah_attr *path,
		      const struct rte_rdma_gid_attr **sgid);

#endif /* RDMA_PATH_H */
