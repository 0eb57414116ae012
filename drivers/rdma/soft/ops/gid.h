/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_OPS_GID_H
#define SOFT_OPS_GID_H

/**
 * @file
 * The operations of struct rte_rdma_dev_ops on GIDs, P_Keys, neighbours and services.
 */

#include <rte_rdmadev_driver.h>

int soft_op_query_gid(struct rte_rdma_dev *rdma, uint8_t port, uint16_t index,
		      struct rte_rdma_gid_attr *attr);
int soft_op_add_gid(struct rte_rdma_dev *rdma, uint8_t port, const struct rte_rdma_gid_conf *conf);
int soft_op_del_gid(struct rte_rdma_dev *rdma, uint8_t port, uint16_t index);
int soft_op_select_gid(struct rte_rdma_dev *rdma, uint8_t port, const union rte_rdma_gid *dgid);
int soft_op_query_pkey(struct rte_rdma_dev *rdma, uint8_t port, uint16_t index, uint16_t *pkey);
int soft_op_set_pkey(struct rte_rdma_dev *rdma, uint8_t port, uint16_t index, uint16_t pkey);
int soft_op_set_neighbour(struct rte_rdma_dev *rdma, uint8_t port, const union rte_rdma_gid *gid,
			  const uint8_t *mac);
int soft_op_resolve_path(struct rte_rdma_dev *rdma, const struct rte_rdma_gid_attr *sgid,
			 struct rte_rdma_ah_attr *attr);
int soft_op_claim_service(struct rte_rdma_dev *rdma, uint64_t service_id, bool claim);
bool soft_op_peer_is_stopped(struct rte_rdma_dev *rdma, const union rte_rdma_gid *dgid,
			     const void *mad, uint64_t waited_ns);

#endif /* SOFT_OPS_GID_H */
