/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A run of middle packets of a SEND, a WRITE or a READ's response. The checks of responder.c and
 * completer.c are made once for the run's whole range; what fails any is left to those files.
 */

#include "receive.h"
#include "transport.h"

/* Place packets while they are in order and good. @return How many; `asks` gets their PSN words. */
static unsigned int
place_run(struct soft_qp *qp, const struct soft_middles *run, uint8_t *to, uint32_t psn,
	  uint32_t *asks)
{
	struct soft_engine *engine = qp->engine;
	const uint32_t mtu = qp->mtu;
	unsigned int n = 0;

	do {
		const struct roce_icrc_job *packet = &run->packets[n];
		const struct roce_bth *bth = soft_run_bth(packet);
		const uint32_t word = rte_be_to_cpu_32(bth->psn);

		if (unlikely(((word ^ (psn + n)) & ROCE_24_BITS) != 0))
			break;
		*asks |= word;
		engine->unchecked = packet + 1 != run->burst_end ? packet + 1 : NULL;
		soft_place(engine, to + (size_t)n * mtu, (const uint8_t *)(bth + 1), mtu);
	} while (++n < run->count && likely(engine->next_is_good));
	return n;
}

static unsigned int
place_requests(struct soft_qp *qp, const struct soft_middles *run, uint8_t *to)
{
	uint32_t asks = 0;
	unsigned int n = to != NULL ? place_run(qp, run, to, qp->resp.psn, &asks) : 0;

	qp->resp.psn += n;
	if (asks & ROCE_BTH_ACK_REQUEST)
		soft_owe_answer(qp, ROCE_AETH_ACK_NO_CREDITS);
	return n;
}

static unsigned int
receive_writes(struct soft_qp *qp, const struct soft_middles *run, uint32_t length)
{
	struct soft_responder *resp = &qp->resp;
	unsigned int n;

	if (resp->message_kind != ROCE_KIND_WRITE || length > resp->write_left ||
	    !(qp->access & RTE_RDMA_ACCESS_REMOTE_WRITE))
		return 0;
	n = place_requests(qp, run,
			   soft_region_resolve(qp, qp->pd, resp->write_rkey, resp->write_va, length,
					       RTE_RDMA_ACCESS_REMOTE_WRITE));
	resp->write_va += (uint64_t)n * qp->mtu;
	resp->write_left -= n * qp->mtu;
	return n;
}

static unsigned int
receive_sends(struct soft_qp *qp, const struct soft_middles *run, uint32_t length)
{
	struct soft_receive *receive = &qp->resp.receive;
	const struct wqe_data_seg *seg = receive->segs;
	uint32_t capacity;
	uint8_t *buffer;
	unsigned int n;

	if (qp->resp.message_kind != ROCE_KIND_SEND || !receive->taken ||
	    !soft_receive_is_one_buffer(receive))
		return 0;
	capacity = rte_be_to_cpu_32(seg->byte_count);
	buffer = soft_region_resolve(qp, receive->pd, rte_be_to_cpu_32(seg->lkey),
				     rte_be_to_cpu_64(seg->addr), capacity,
				     RTE_RDMA_ACCESS_LOCAL_WRITE);
	if (buffer == NULL || length > capacity - receive->placed)
		return 0;
	n = place_requests(qp, run, buffer + receive->placed);
	receive->placed += n * qp->mtu;
	return n;
}

static unsigned int
receive_responses(struct soft_qp *qp, const struct soft_middles *run)
{
	uint8_t *to = soft_completer_expects(qp, run->count);
	uint32_t asks = 0;
	unsigned int n = to != NULL ? place_run(qp, run, to, qp->req.psn_done, &asks) : 0;

	if (n != 0)
		soft_completer_advance(qp, qp->req.psn_done + n);
	return n;
}

unsigned int
soft_receive_middles(struct soft_qp *qp, const struct roce_packet *first,
		     const struct soft_middles *run)
{
	const uint8_t opcode = first->bth->opcode;

	if (first->payload_len != qp->mtu)
		return 0;
	if (opcode == ROCE_READ_RESPONSE_MIDDLE)
		return receive_responses(qp, run);
	if (qp->resp.gap != SOFT_GAP_NONE || qp->resp.nb_replies != 0)
		return 0;
	if (opcode == ROCE_WRITE_MIDDLE)
		return receive_writes(qp, run, run->count * qp->mtu);
	return opcode == ROCE_SEND_MIDDLE ? receive_sends(qp, run, run->count * qp->mtu) : 0;
}
