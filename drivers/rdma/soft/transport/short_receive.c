/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The responder's path for a run of one-packet messages whose headers are alike up to the PSN.
 * It makes the checks of responder.c, those of the shared bytes once, and leaves to that file the
 * first packet that is not plainly in order and allowed.
 */

#include "receive.h"
#include "transport.h"

/* The region that the keys of a run name; nothing can change it during a pass. */
struct region {
	uint64_t iova;
	uint64_t length;
	uintptr_t host;
	rte_be32_t key;
};

static __rte_always_inline bool
find_region(const struct soft_qp *qp, rte_be32_t key, uint32_t access, struct region *region)
{
	const struct soft_key *found =
		soft_key_of_region(qp->engine->dev, qp->pd, rte_be_to_cpu_32(key), access);

	if (unlikely(found == NULL))
		return false;
	*region = (struct region){found->iova, found->length, found->host, key};
	return true;
}

/* The address of a range, or NULL unless `key` opens it; `region` follows the key. */
static __rte_always_inline uint8_t *
resolve(const struct soft_qp *qp, struct region *region, rte_be32_t key, rte_be64_t va,
	uint32_t length, uint32_t access)
{
	uint64_t offset;

	if (unlikely(key != region->key) && !find_region(qp, key, access, region))
		return NULL;
	offset = rte_be_to_cpu_64(va) - region->iova;
	return likely(offset <= region->length && length <= region->length - offset) ?
		       (uint8_t *)(region->host + offset) :
		       NULL;
}

/* Account for `n` messages, whose PSN words together make `asks`. */
static __rte_always_inline unsigned int
finish_run(struct soft_qp *qp, unsigned int n, uint32_t asks)
{
	qp->resp.psn += n;
	qp->resp.msn += n;
	if (asks & ROCE_BTH_ACK_REQUEST)
		soft_owe_answer(qp, ROCE_AETH_ACK_NO_CREDITS);
	return n;
}

static __rte_always_inline unsigned int
place_writes(struct soft_qp *qp, const struct roce_icrc_job *packets, unsigned int count,
	     uint32_t length)
{
	const uint32_t access = RTE_RDMA_ACCESS_REMOTE_WRITE, psn = qp->resp.psn;
	const struct roce_reth *reth = (const void *)(soft_run_bth(packets) + 1);
	struct region region;
	uint32_t asks = 0;
	unsigned int n;

	if (!find_region(qp, reth->rkey, access, &region))
		return 0;
	for (n = 0; n < count; n++) {
		const struct roce_bth *bth = soft_run_bth(&packets[n]);
		const uint32_t word = rte_be_to_cpu_32(bth->psn);
		uint8_t *to;

		reth = (const void *)(bth + 1);
		to = resolve(qp, &region, reth->rkey, reth->va, length, access);
		if (unlikely(to == NULL || ((word ^ (psn + n)) & ROCE_24_BITS) != 0 ||
			     reth->length != rte_cpu_to_be_32(length)))
			break;
		soft_place_ordered(NULL, to, (const uint8_t *)(reth + 1), length);
		asks |= word;
	}
	return finish_run(qp, n, asks);
}

/* How many SENDs find a receive and a CQ entry, with neither ring wrapping. */
static __rte_always_inline unsigned int
room_for_sends(struct soft_qp *qp, unsigned int count)
{
	struct soft_responder *resp = &qp->resp;
	struct soft_cq_ring *ring = qp->recv_ring;

	if (resp->known_head - resp->taken < count)
		soft_receive_look(qp);
	count = RTE_MIN(count, resp->known_head - resp->taken);
	count = RTE_MIN(count, qp->rq.mask + 1 - (resp->taken & qp->rq.mask));
	return RTE_MIN(count, soft_cq_room(ring, count));
}

static __rte_always_inline unsigned int
place_sends(struct soft_qp *qp, const struct roce_icrc_job *packets, unsigned int count,
	    uint32_t length)
{
	const uint32_t access = RTE_RDMA_ACCESS_LOCAL_WRITE, psn = qp->resp.psn;
	const uint32_t taken = qp->resp.taken;
	const size_t stride = (size_t)1 << qp->rq.stride_shift;
	const struct wqe_data_seg *seg = wqe_rq_entry(&qp->rq, taken);
	const uint64_t *wr_ids = &qp->rq.wr_ids[taken & qp->rq.mask];
	struct soft_cq_ring *ring = qp->recv_ring;
	struct soft_cqe *entry = &ring->entries[ring->produced & ring->mask];
	const uint8_t last_byte = WQE_CQE_RECV_SEND | wqe_cqe_owner(ring->produced, ring->mask);
	const struct soft_cqe model = {.tail = &qp->rq.tail,
				       .is_plain_receive = true,
				       .cqe = {.vlan_my_qpn = rte_cpu_to_be_32(qp->entry.id),
					       .byte_cnt = rte_cpu_to_be_32(length)}};
	struct region region;
	uint32_t asks = 0;
	unsigned int n;

	if (count == 0 || !find_region(qp, seg->lkey, access, &region))
		return 0;
	for (n = 0; n < count; n++, entry++, seg = RTE_PTR_ADD(seg, stride)) {
		const struct roce_bth *bth = soft_run_bth(&packets[n]);
		const uint32_t word = rte_be_to_cpu_32(bth->psn);
		const uint32_t capacity = rte_be_to_cpu_32(seg->byte_count);
		const uint64_t wr_id = wr_ids[n];
		uint8_t *to = resolve(qp, &region, seg->lkey, seg->addr, capacity, access);

		if (unlikely(to == NULL || ((word ^ (psn + n)) & ROCE_24_BITS) != 0 ||
			     seg[1].lkey != RTE_BE32(WQE_LKEY_END) || capacity < length))
			break;
		soft_copy(to, (const uint8_t *)(bth + 1), length);
		memcpy(entry, &model, offsetof(struct soft_cqe, cqe.reserved));
		entry->wr_id = wr_id;
		entry->cqe.wqe_index = rte_cpu_to_be_16(taken + n);
		/* The poller reads the rest of the entry once it sees this byte. */
		__atomic_store_n(&entry->cqe.owner_sr_opcode, last_byte, __ATOMIC_RELEASE);
		asks |= word;
	}
	if (n != 0) {
		qp->resp.taken += n;
		ring->produced += n;
		soft_cq_note(qp->engine, ring, n,
			     soft_run_bth(packets)->flags & ROCE_BTH_SOLICITED);
	}
	return finish_run(qp, n, asks);
}

unsigned int
soft_receive_short(struct soft_qp *qp, const struct roce_packet *first,
		   const struct roce_icrc_job *packets, unsigned int count)
{
	struct soft_responder *resp = &qp->resp;
	uint32_t length = first->payload_len;
	unsigned int done = 0, n;

	if (resp->message_kind != 0 || resp->gap != SOFT_GAP_NONE || resp->nb_replies != 0 ||
	    length - 1 >= qp->mtu)
		return 0;
	if (first->bth->opcode == ROCE_WRITE_ONLY && (qp->access & RTE_RDMA_ACCESS_REMOTE_WRITE))
		return place_writes(qp, packets, count, length);
	if (first->bth->opcode != ROCE_SEND_ONLY || resp->receive.taken || qp->takes_mbufs ||
	    qp->recv_ring == NULL || qp->recv_ring->count_only)
		return 0;
	/* Again after either ring has wrapped. */
	do {
		n = place_sends(qp, packets + done, room_for_sends(qp, count - done), length);
		done += n;
	} while (n != 0 && done < count);
	return done;
}
