/* SPDX-License-Identifier: BSD-3-Clause */

/* Unreliable datagrams, those of QP1 included. */

#include <rte_ether.h>
#include <rte_jhash.h>

#include <roce_mad.h>

#include "frame.h"
#include "receive.h"

/* One dead peer may not hold up everyone's connections for longer. */
#define QP1_NEIGHBOUR_WAIT_NS 200000000
#define IPV4_IN_GID 12

uint32_t
soft_group_id(const union rte_rdma_gid *gid)
{
	uint32_t words[4];

	memcpy(words, gid, sizeof(words));
	return rte_jhash_32b(words, RTE_DIM(words), 0);
}

struct soft_group *
soft_group_find(const struct soft_dev *dev, const union rte_rdma_gid *gid)
{
	for (struct soft_entry *entry = soft_table_chain(&dev->groups, soft_group_id(gid));
	     entry != NULL; entry = entry->next) {
		struct soft_group *group = container_of(entry, struct soft_group, entry);

		if (memcmp(&group->gid, gid, sizeof(*gid)) == 0)
			return group;
	}
	return NULL;
}

void
soft_packet_gids(const struct roce_packet *packet, union rte_rdma_gid *source,
		 union rte_rdma_gid *destination)
{
	if (packet->net == ROCE_NET_IPV4) {
		*source = *destination = (union rte_rdma_gid){.raw = {[10] = 0xff, [11] = 0xff}};
		memcpy(source->raw + IPV4_IN_GID,
		       packet->l3 + offsetof(struct rte_ipv4_hdr, src_addr), sizeof(rte_be32_t));
		memcpy(destination->raw + IPV4_IN_GID,
		       packet->l3 + offsetof(struct rte_ipv4_hdr, dst_addr), sizeof(rte_be32_t));
	} else {
		memcpy(source, packet->l3 + offsetof(struct rte_rdma_grh, sgid), sizeof(*source));
		memcpy(destination, packet->l3 + offsetof(struct rte_rdma_grh, dgid),
		       sizeof(*destination));
	}
}

static const struct soft_path *
path_of(struct soft_qp *qp, const struct soft_ah *ah)
{
	struct soft_engine *engine = qp->engine;
	struct soft_ah_path *cached = &engine->ah_paths[ah->version % SOFT_AH_PATHS];

	if (unlikely(qp->route.tagged)) {
		/* The QP forces a priority, so it cannot share the handle's headers. */
		struct soft_route route = ah->route;

		route.tagged = true;
		route.priority = qp->route.priority;
		soft_net_build_path(engine, &route, &qp->path);
		return &qp->path;
	}
	if (unlikely(cached->version != ah->version || cached->path.reach >= SOFT_REACH_PENDING ||
		     cached->path.generation !=
			     __atomic_load_n(&engine->dev->path_generation, __ATOMIC_RELAXED))) {
		soft_net_build_path(engine, &ah->route, &cached->path);
		cached->version = ah->version;
	}
	return &cached->path;
}

static bool
waits_for_neighbour(struct soft_qp *qp)
{
	uint64_t now = qp->engine->now;

	if (qp->blocked_since == 0)
		qp->blocked_since = now;
	if (qp->type == RTE_RDMA_QPT_GSI && now - qp->blocked_since > QP1_NEIGHBOUR_WAIT_NS)
		return false;
	soft_qp_park(qp);
	return true;
}

/* A port does not echo, so the device's own members of a group need a copy. */
static void
copy_to_members(struct soft_engine *engine, const struct soft_ah *ah, const struct rte_mbuf *frame)
{
	struct rte_mbuf *copy;

	if (engine->dev->link.shared_addresses ||
	    soft_group_find(engine->dev, &ah->route.dgid) == NULL)
		return;
	soft_frames_seal(engine);
	copy = rte_pktmbuf_copy(frame, engine->dev->pool, 0, UINT32_MAX);
	if (copy == NULL)
		engine->counters[SOFT_C_NO_MBUF]++;
	else
		engine->looped[engine->nb_looped++] = copy;
}

/* It fails if it must wait, or with the WQE's syndrome set. */
static bool
send_datagram(struct soft_qp *qp, struct soft_send *send, const struct wqe_ctrl_seg *ctrl)
{
	struct soft_engine *engine = qp->engine;
	const struct soft_dev *dev = engine->dev;
	const struct wqe_datagram_seg *seg = (const void *)(ctrl + 1);
	const struct soft_ah *ah = SOFT_TABLE_GET(&dev->ahs, seg->av.port_pd, struct soft_ah);
	uint8_t opcode =
		ROCE_UD | (send->opcode == WQE_OP_SEND_IMM ? ROCE_SEND_ONLY_IMM : ROCE_SEND_ONLY);
	uint16_t pkey_index =
		qp->type == RTE_RDMA_QPT_GSI ? rte_be_to_cpu_16(seg->vlan) : qp->pkey_index;
	uint32_t pad = roce_pad_len(send->length), qkey = rte_be_to_cpu_32(seg->qkey);
	uint8_t flags =
		(ctrl->srcrb_flags & RTE_BE32(WQE_CTRL_SOLICITED) ? ROCE_BTH_SOLICITED : 0) |
		pad << ROCE_BTH_PAD_SHIFT;
	const struct soft_path *path;
	struct soft_frame frame;

	if (unlikely(ah == NULL || ah->wqe.base.pd != qp->pd || pkey_index >= SOFT_PKEY_TABLE_LEN))
		send->syndrome = WQE_ERR_LOCAL_QP_OP;
	else if (unlikely(send->length > qp->mtu))
		send->syndrome = WQE_ERR_LOCAL_LENGTH;
	if (unlikely(send->syndrome != WQE_OK) || ah == NULL || soft_qp_must_wait(qp))
		return false;
	path = path_of(qp, ah);
	if (unlikely(path->reach == SOFT_REACH_PENDING) && !qp->req.looping &&
	    waits_for_neighbour(qp))
		return false;
	if (!soft_frame_begin(engine, path, roce_opcodes[opcode].header_len + send->length + pad,
			      &frame))
		return false;
	soft_frame_put_bth(&frame, opcode, flags, dev->pkeys[pkey_index], seg->dqpn,
			   send->psn & ROCE_24_BITS);
	soft_frame_put32(&frame, qp->type == RTE_RDMA_QPT_GSI ? RTE_RDMA_QP1_QKEY :
				 qkey & RTE_RDMA_QKEY_OF_QP   ? qp->qkey :
								qkey);
	soft_frame_put32(&frame, qp->entry.id);
	if (send->opcode == WQE_OP_SEND_IMM)
		soft_frame_put(&frame, &ctrl->imm, sizeof(ctrl->imm));
	if (unlikely(!soft_frame_gather(qp, &frame, send, soft_wqe_data(qp, ctrl, send->opcode), 0,
					send->length))) {
		send->syndrome = WQE_ERR_LOCAL_PROTECTION;
		return false;
	}
	if (unlikely(ah->route.rate_mbps != 0 || qp->rate.ps_per_byte != 0))
		soft_pace_set(qp, ah->route.rate_mbps);
	qp->blocked_since = 0;
	soft_count(qp, SOFT_C_SENT_BYTES, send->length);
	soft_frame_finish(qp, &frame, path->reach, qp->req.looping);
	if (unlikely(seg->dqpn == RTE_BE32(RTE_RDMA_MULTICAST_QPN)) &&
	    path->reach == SOFT_REACH_LINK && !qp->req.looping)
		copy_to_members(engine, ah, frame.mbuf);
	return true;
}

unsigned int
soft_datagram_run(struct soft_qp *qp, unsigned int budget)
{
	struct soft_requester *req = &qp->req;
	unsigned int sent = 0;

	while (sent < budget && (req->sending != req->fetched || soft_sq_fetch(qp))) {
		struct soft_send *send = soft_send_at(qp, req->sending);

		if (send->syndrome != WQE_OK ||
		    (send->packets != 0 && !send_datagram(qp, send, soft_wqe_at(qp, req->sending))))
			break;
		sent += send->packets;
		req->psn_next += send->packets;
		req->sending++;
	}
	req->psn_done = req->psn_high = req->psn_next;
	soft_sq_retire(qp);
	return sent;
}

/* QP1 serves every partition of the port. @return The index, or -1. */
static int
pkey_index_of(struct soft_qp *qp, const struct roce_packet *packet)
{
	if (qp->type != RTE_RDMA_QPT_GSI)
		return soft_pkey_admits(qp, packet) ? qp->pkey_index : -1;
	for (int i = 0; i < SOFT_PKEY_TABLE_LEN; i++)
		if (roce_pkeys_match(rte_be_to_cpu_16(packet->bth->pkey),
				     qp->engine->dev->pkeys[i]))
			return i;
	soft_count(qp, SOFT_C_BAD_PKEY, 1);
	return -1;
}

static bool
admits(struct soft_qp *qp, const struct roce_packet *packet)
{
	const struct roce_deth *deth = (const void *)(packet->bth + 1);
	enum soft_counter refusal;

	if (!soft_qp_receives(qp))
		refusal = SOFT_C_WRONG_STATE;
	else if ((packet->bth->opcode & ROCE_SERVICE_MASK) != ROCE_UD ||
		 qp->type == RTE_RDMA_QPT_RAW_PACKET)
		refusal = SOFT_C_WRONG_OPCODE;
	else if (rte_be_to_cpu_32(deth->qkey) !=
		 (qp->type == RTE_RDMA_QPT_GSI ? RTE_RDMA_QP1_QKEY : qp->qkey))
		refusal = SOFT_C_BAD_QKEY;
	else
		return true;
	soft_count(qp, refusal, 1);
	return false;
}

/* Place the route header and the payload. Where the frame can be kept they are made adjacent in it.
 */
static uint8_t
place(struct soft_qp *qp, struct soft_rx *rx, bool may_keep)
{
	const struct roce_packet *packet = &rx->packet;
	size_t l3_len = packet->net == ROCE_NET_IPV4 ? sizeof(struct rte_ipv4_hdr) : ROCE_GRH_LEN;
	uint8_t *payload = roce_packet_payload(packet);
	uint8_t grh[ROCE_GRH_LEN] = {0};
	uint8_t syndrome;

	if (qp->srq != NULL &&
	    __atomic_load_n(&qp->srq->rq.head, __ATOMIC_ACQUIRE) == qp->srq->rq.tail)
		return SOFT_RECEIVE_NO_MBUF;
	if (ROCE_GRH_LEN + (uint32_t)packet->payload_len > soft_receive_capacity(qp))
		return WQE_ERR_LOCAL_LENGTH;
	if (!soft_receive_take(qp))
		return SOFT_RECEIVE_NO_MBUF;
	memcpy(grh + ROCE_GRH_LEN - l3_len, packet->l3, l3_len);
	if (qp->takes_mbufs && may_keep && RTE_MBUF_DIRECT(rx->frame) &&
	    rte_mbuf_refcnt_read(rx->frame) == 1) {
		memcpy(payload - ROCE_GRH_LEN, grh, ROCE_GRH_LEN);
		return soft_receive_place(qp, &rx->frame, payload - ROCE_GRH_LEN,
					  ROCE_GRH_LEN + packet->payload_len);
	}
	syndrome = soft_receive_place(qp, NULL, grh, ROCE_GRH_LEN);
	return syndrome != WQE_OK ? syndrome :
				    soft_receive_place(qp, NULL, payload, packet->payload_len);
}

void
soft_datagram_input(struct soft_qp *qp, struct soft_rx *rx, bool may_keep)
{
	static const uint8_t networks[] = {
		[ROCE_NET_V1] = RTE_RDMA_NETWORK_ROCE_V1,
		[ROCE_NET_IPV4] = RTE_RDMA_NETWORK_IPV4,
		[ROCE_NET_IPV6] = RTE_RDMA_NETWORK_IPV6,
	};
	const struct roce_packet *packet = &rx->packet;
	bool has_imm = packet->op.flags & ROCE_HAS_IMM,
	     solicited = packet->bth->flags & ROCE_BTH_SOLICITED;
	int pkey_index = admits(qp, packet) ? pkey_index_of(qp, packet) : -1;
	rte_be32_t source_qpn, imm;
	struct soft_cqe *entry;
	uint8_t syndrome;

	if (pkey_index < 0)
		return;
	soft_count(qp, SOFT_C_RCVD_PKTS, 1);
	soft_count(qp, SOFT_C_RCVD_BYTES, packet->payload_len);
	if (qp->type == RTE_RDMA_QPT_GSI && rx->frame->packet_type != SOFT_PTYPE_FORCED)
		soft_net_hint(qp->engine, packet, rte_pktmbuf_mtod(rx->frame, const uint8_t *));
	source_qpn =
		((const struct roce_deth *)(packet->bth + 1))->src_qpn & RTE_BE32(ROCE_24_BITS);
	memcpy(&imm, roce_packet_payload(packet) - sizeof(imm), sizeof(imm));

	/* An SRQ's receive is taken only once the datagram fits, since it cannot be given back. */
	syndrome = qp->srq != NULL || soft_receive_take(qp) ? place(qp, rx, may_keep) :
							      SOFT_RECEIVE_NO_MBUF;
	if (unlikely(syndrome == WQE_ERR_LOCAL_PROTECTION)) {
		soft_receive_fail(qp, syndrome);
		soft_qp_fail(qp, SOFT_NO_EVENT);
		return;
	}
	if (unlikely(syndrome != WQE_OK)) {
		/* Anyone can send a datagram, so it must not cost the QP even a receive. */
		soft_count(qp,
			   syndrome == WQE_ERR_LOCAL_LENGTH ? SOFT_C_LENGTH_ERRORS :
							      SOFT_C_OUT_OF_BUFFER,
			   1);
		soft_receive_restart(qp);
		return;
	}
	entry = soft_receive_completion(qp);
	if (unlikely(entry == NULL)) {
		soft_qp_fail(qp, RTE_RDMA_EVENT_QP_FATAL);
		return;
	}
	entry->wc_flags |= RTE_RDMA_WC_WITH_NETWORK;
	entry->network = networks[packet->net];
	entry->pkey_index = pkey_index;
	entry->cqe.g_mlpath_rqpn = RTE_BE32(WQE_CQE_GRH) | source_qpn;
	entry->cqe.immed_rss_invalid = has_imm ? imm : 0;
	entry->cqe.sl_vid = rte_cpu_to_be_16(packet->vlan_tci);
	if (packet->vlan_tci & SOFT_VLAN_ID_MASK)
		entry->cqe.vlan_my_qpn |= RTE_BE32(WQE_CQE_VLAN_PRESENT);
	soft_receive_publish(qp, entry, has_imm ? WQE_CQE_RECV_SEND_IMM : WQE_CQE_RECV_SEND,
			     solicited);
}

void
soft_datagram_refuse(struct soft_engine *engine, const struct soft_rx *rx)
{
	const struct roce_packet *packet = &rx->packet;
	const uint8_t opcode = ROCE_UD | ROCE_SEND_ONLY;
	const uint8_t *ether = rte_pktmbuf_mtod(rx->frame, const uint8_t *);
	struct soft_route route = {
		.vlan_id = packet->vlan_tci & SOFT_VLAN_ID_MASK,
		.tagged = packet->vlan_tci != 0,
		.udp_source_port = UINT16_MAX,
		.fixed_dmac = true,
		.net = packet->net,
		.hop_limit = UINT8_MAX,
	};
	uint8_t reply[ROCE_MAD_SIZE];
	struct soft_frame frame;
	struct soft_path path;

	/* Half of the room stays for ARP and neighbour discovery. */
	if (packet->bth->opcode != opcode || packet->payload_len != ROCE_MAD_SIZE ||
	    roce_load32(packet->bth + 1) != RTE_RDMA_QP1_QKEY ||
	    engine->nb_control >= SOFT_TX_CONTROL / 2 ||
	    !roce_mad_refuse(roce_packet_payload(packet), reply))
		return;
	soft_packet_gids(packet, &route.dgid, &route.sgid);
	memcpy(route.dmac, ether + RTE_ETHER_ADDR_LEN, RTE_ETHER_ADDR_LEN);
	soft_net_build_path(engine, &route, &path);
	if (path.reach != SOFT_REACH_LINK ||
	    !soft_frame_begin(engine, &path, roce_opcodes[opcode].header_len + sizeof(reply),
			      &frame))
		return;
	soft_frame_put_bth(&frame, opcode, 0, rte_be_to_cpu_16(packet->bth->pkey), RTE_BE32(1), 0);
	soft_frame_put32(&frame, RTE_RDMA_QP1_QKEY);
	soft_frame_put32(&frame, 1);
	RTE_BUILD_BUG_ON(sizeof(reply) < SOFT_FUSED_MIN);
	soft_frame_put_payload(&frame, reply, sizeof(reply));
	soft_engine_send(engine, frame.mbuf);
}
