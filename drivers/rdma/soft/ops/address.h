/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_OPS_ADDRESS_H
#define SOFT_OPS_ADDRESS_H

/**
 * @file
 * Routes, address handles and multicast groups.
 */

#include "ops/device.h"

void soft_route_make(const struct soft_dev *dev, const struct rte_rdma_ah_attr *attr,
		     const struct rte_rdma_gid_attr *sgid, struct soft_route *route);
/** Choose the one UDP source port of a connected QP. */
void soft_route_choose_port(struct soft_route *route, uint32_t qpn, uint32_t dest_qpn);
/** Add the next hop's MAC, if it is known, to the result of a query. The engine is claimed. */
void soft_route_describe(struct soft_transport *transport, const struct soft_route *route,
			 struct rte_rdma_ah_attr *attr);
/** Free the destroyed handles that no posted datagram names. No engine may be running. */
void soft_sweep_ahs(struct soft_dev *dev);

int soft_op_create_ah(struct rte_rdma_ah *ah);
int soft_op_modify_ah(struct rte_rdma_ah *ah, const struct rte_rdma_ah_attr *attr,
		      const struct rte_rdma_gid_attr *sgid);
int soft_op_query_ah(struct rte_rdma_ah *ah, struct rte_rdma_ah_attr *attr);
int soft_op_destroy_ah(struct rte_rdma_ah *ah);
int soft_op_attach_mcast(struct rte_rdma_qp *qp, const union rte_rdma_gid *gid, uint16_t lid);
int soft_op_detach_mcast(struct rte_rdma_qp *qp, const union rte_rdma_gid *gid, uint16_t lid);

#endif /* SOFT_OPS_ADDRESS_H */
