/* SPDX-License-Identifier: BSD-3-Clause */

/* Whether a connected QP takes a packet at all: its state, its partition, and who sent it. */

#include "transport.h"

void
soft_qp_settle(struct soft_qp *qp)
{
	bool migrated = qp->mig_state == RTE_RDMA_MIG_MIGRATED;

	qp->bth_flags = migrated ? ROCE_BTH_MIGRATED : 0;
	qp->settled = soft_qp_receives(qp) && (qp->established || qp->state != RTE_RDMA_QPS_RTR) &&
		      migrated && !qp->resp.looping && qp->route.net == ROCE_NET_IPV4 &&
		      (qp->type == RTE_RDMA_QPT_RC || qp->type == RTE_RDMA_QPT_UC);
}

void
soft_qp_use_route(struct soft_qp *qp, const struct soft_route *route)
{
	const size_t ipv4_at = sizeof(route->dgid) - sizeof(uint32_t);
	uint32_t ends[2];

	qp->route = *route;
	qp->vlan_id = route->vlan_id;
	qp->path.generation = 0;
	memcpy(&ends[0], route->dgid.raw + ipv4_at, sizeof(ends[0]));
	memcpy(&ends[1], route->sgid.raw + ipv4_at, sizeof(ends[1]));
	memcpy(&qp->ipv4_ends, ends, sizeof(ends));
	soft_congestion_reset(qp);
	soft_qp_settle(qp);
}

void
soft_qp_migrate(struct soft_qp *qp)
{
	qp->mig_state = RTE_RDMA_MIG_MIGRATED;
	qp->pkey_index = qp->alt_pkey_index;
	qp->req.ack_timeout_ns = qp->alt_ack_timeout_ns;
	qp->req.retries_left = qp->req.retries;
	qp->req.srtt_ns = 0;
	soft_qp_use_route(qp, &qp->alt_route);
}

bool
soft_pkey_admits(struct soft_qp *qp, const struct roce_packet *packet)
{
	if (!qp->checks_pkey || roce_pkeys_match(rte_be_to_cpu_16(packet->bth->pkey),
						 qp->engine->dev->pkeys[qp->pkey_index]))
		return true;
	soft_count(qp, SOFT_C_BAD_PKEY, 1);
	return false;
}

static bool
came_along(const struct roce_packet *packet, const struct soft_route *route)
{
	union rte_rdma_gid source, destination;

	soft_packet_gids(packet, &source, &destination);
	return packet->net == route->net &&
	       (packet->vlan_tci & SOFT_VLAN_ID_MASK) == route->vlan_id &&
	       memcmp(&source, &route->dgid, sizeof(source)) == 0 &&
	       memcmp(&destination, &route->sgid, sizeof(destination)) == 0;
}

/* The MigReq bit: clear while the peer has an alternate path loaded, set once it has moved there.
 */
static bool
follows_migration(struct soft_qp *qp, const struct roce_packet *packet)
{
	bool on_primary = came_along(packet, &qp->route);

	if (qp->mig_state == RTE_RDMA_MIG_MIGRATED || packet->op.kind == ROCE_KIND_CNP)
		return on_primary;
	if (!(packet->bth->flags & ROCE_BTH_MIGRATED)) {
		if (on_primary)
			qp->mig_state = RTE_RDMA_MIG_ARMED;
		return on_primary;
	}
	if (came_along(packet, &qp->alt_route) &&
	    (!on_primary || qp->mig_state == RTE_RDMA_MIG_ARMED)) {
		soft_qp_migrate(qp);
		soft_raise(qp->engine, &qp->base.obj, RTE_RDMA_EVENT_PATH_MIG);
		return true;
	}
	if (!on_primary && qp->mig_state == RTE_RDMA_MIG_ARMED)
		soft_raise(qp->engine, &qp->base.obj, RTE_RDMA_EVENT_PATH_MIG_ERR);
	return on_primary;
}

static bool
suits_type(const struct soft_qp *qp, const struct roce_packet *packet)
{
	bool request = packet->op.kind < ROCE_KIND_READ_RESPONSE;

	if (packet->op.kind == ROCE_KIND_CNP)
		return true;
	return (packet->bth->opcode & ROCE_SERVICE_MASK) == qp->service &&
	       qp->type != (request ? RTE_RDMA_QPT_XRC_SEND : RTE_RDMA_QPT_XRC_RECV);
}

bool
soft_admit_rare(struct soft_qp *qp, const struct soft_rx *rx)
{
	const struct roce_packet *packet = &rx->packet;
	bool forced = rx->frame->packet_type == SOFT_PTYPE_FORCED;

	if (!soft_qp_receives(qp)) {
		soft_count(qp, SOFT_C_WRONG_STATE, 1);
		return false;
	}
	if (!suits_type(qp, packet)) {
		soft_count(qp, SOFT_C_WRONG_OPCODE, 1);
		return false;
	}
	if (!forced && !follows_migration(qp, packet)) {
		soft_count(qp, SOFT_C_WRONG_PEER, 1);
		return false;
	}
	if (!soft_pkey_admits(qp, packet))
		return false;
	if (packet->op.kind < ROCE_KIND_READ_RESPONSE) {
		if (!qp->established && qp->state == RTE_RDMA_QPS_RTR)
			soft_raise(qp->engine, &qp->base.obj, RTE_RDMA_EVENT_COMM_EST);
		qp->established = true;
		qp->resp.looping = forced;
		soft_qp_settle(qp);
	}
	return true;
}
