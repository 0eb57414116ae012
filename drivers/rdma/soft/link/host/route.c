/* SPDX-License-Identifier: BSD-3-Clause */

/* The data path: which member a frame is for, and moving frames through the rings. */

#include <sched.h>

#include <rte_ether.h>
#include <rte_ip.h>

#include <roce_mad.h>

#include "link/host/host.h"

#define SHORTEST_FRAME (RTE_ETHER_HDR_LEN + 20 + 8 + 12)
#define CM_QPN 1
/* A member that reads nothing for this long is stopped, and loses frames so that others need not
 * wait for it. */
#define PATIENCE_NS UINT64_C(100000000)
/* Before that, it may only lack our CPU. */
#define YIELD_NS 30000
/* Between looks at how far a member has read, or at whether it lives. */
#define LOOK_NS 500000
#define REPORT_NS UINT64_C(1000000000)

/* Who should get a frame. */
enum recipients {
	NOBODY,
	ONE_MEMBER,
	GROUP_MEMBERS,
	ALL_MEMBERS,
};

static struct host_member *
ourselves(struct host_fabric *fabric)
{
	return &fabric->members[fabric->slot];
}

static bool
is_on_our_host(const struct host_fabric *fabric, const struct host_member *member)
{
	return member->inbox->host == fabric->inbox->host;
}

/* Whether it hears the same frames from other hosts as we do. */
static bool
is_on_our_wire(const struct host_fabric *fabric, const struct host_member *member)
{
	return is_on_our_host(fabric, member) && member->inbox->ifindex == fabric->inbox->ifindex;
}

#define FOREACH_MEMBER(member, fabric)                                                            \
	for (unsigned int i_ = 0;                                                                 \
	     i_ < (fabric)->nb_present && ((member) = &(fabric)->members[(fabric)->present[i_]]); \
	     i_++)

struct host_member *
host_owner_of(struct host_fabric *fabric, const union rte_rdma_gid *gid)
{
	struct host_member *member;

	if (host_inbox_has_address(fabric->inbox, gid))
		return ourselves(fabric);
	FOREACH_MEMBER(member, fabric)
		if (host_inbox_has_address(member->inbox, gid) && host_fabric_check(fabric, member))
			return member;
	return NULL;
}

/* Joined hosts may have the same loopback address and port; our own then comes first. */
static struct host_member *
listener_of(struct host_fabric *fabric, uint64_t service_id, const union rte_rdma_gid *to)
{
	struct host_member *member, *found = NULL;

	FOREACH_MEMBER(member, fabric)
		if (host_inbox_has_claim(member->inbox, host_claim_of_service(service_id)) &&
		    host_inbox_has_address(member->inbox, to) &&
		    (found == NULL || is_on_our_host(fabric, member)) &&
		    host_fabric_check(fabric, member))
			found = member;
	return found;
}

/* Every process on the interface hears a message from outside, and only one should refuse it. */
static struct host_member *
first_on_wire(struct host_fabric *fabric)
{
	struct host_member *member;

	FOREACH_MEMBER(member, fabric)
		if (is_on_our_wire(fabric, member) && host_fabric_check(fabric, member))
			return member;
	return NULL;
}

/* The member that waits for a CM message, or NULL. */
static struct host_member *
recipient_of(struct host_fabric *fabric, const uint8_t *mad, const union rte_rdma_gid *to)
{
	struct host_member *member;
	uint64_t key = 0;

	switch (roce_mad_route(mad, &key)) {
	case ROCE_MAD_FOR_SERVICE:
		return listener_of(fabric, key, to);
	case ROCE_MAD_FOR_ID:
		member = &fabric->members[(uint32_t)key >> (32 - HOST_SLOT_BITS)];
		return member->inbox != NULL && host_fabric_check(fabric, member) ? member : NULL;
	default:
		return NULL;
	}
}

static struct host_member *
holder_of(struct host_fabric *fabric, uint32_t qpn)
{
	struct host_member *member;

	/* A claim comes first, since the slot's holder may have died unnoticed. */
	FOREACH_MEMBER(member, fabric)
		if (host_inbox_has_claim(member->inbox, qpn))
			return member;
	member = &fabric->members[qpn >> HOST_CLAIM_GROUP_BITS];
	return member->inbox != NULL ? member : NULL;
}

static void
look_at_reader(struct host_member *member, uint64_t now)
{
	uint32_t read = HOST_LOAD(member->ring.ends->read);

	if (read != member->read_to || read == HOST_LOAD(member->ring.ends->written) ||
	    member->looked_at == 0) {
		member->reading_at = now;
		member->reported = false;
	}
	member->read_to = read;
	member->looked_at = now;
}

/*
 * Unread frames tell this whatever holds the process: a signal, a debugger, a frozen container or
 * want of a CPU. One that runs reads them, so a QP that has gone still fails its peer.
 */
bool
host_peer_is_stopped(struct soft_link *link, const union rte_rdma_gid *dgid, uint32_t qpn,
		     const void *mad, uint64_t waited_ns)
{
	struct host_fabric *fabric = &host_link_of(link)->fabric;
	uint64_t now = rte_rdma_dev_now(link->rdma) | 1;
	struct host_member *member;

	host_fabric_refresh(fabric);
	member = mad != NULL ? recipient_of(fabric, mad, dgid) : holder_of(fabric, qpn);
	if (member == NULL || member == ourselves(fabric) || member->ring.size == 0 ||
	    !HOST_LOAD(member->inbox->started) || !host_inbox_has_address(member->inbox, dgid))
		return false;
	look_at_reader(member, now);
	/* If it has just resumed, what we sent last may not have fitted into its ring. */
	if (now - member->reading_at <= waited_ns / 2 &&
	    (member->dropped_at == 0 || now - member->dropped_at > 3 * waited_ns))
		return false;
	if (!host_fabric_check(fabric, member))
		return false;
	if (!member->reported && now - member->reading_at > REPORT_NS) {
		HOST_LOG(
			WARNING,
			"waiting for the process with the QP numbers %#x to %#x: it is stopped, or "
			"nobody polls its engine",
			member->inbox->slot << HOST_CLAIM_GROUP_BITS,
			member->inbox->slot << HOST_CLAIM_GROUP_BITS | UINT16_MAX);
		member->reported = true;
	}
	return true;
}

static enum recipients
route_management(struct host_fabric *fabric, const struct roce_packet *packet, bool from_wire,
		 struct host_member **member)
{
	union rte_rdma_gid to =
		host_gid_of_ipv4(packet->l3 + offsetof(struct rte_ipv4_hdr, dst_addr));
	uint64_t key = 0;

	if (packet->payload_len < ROCE_MAD_SIZE)
		return NOBODY;
	if (roce_mad_route(roce_packet_payload(packet), &key) == ROCE_MAD_FOR_ALL)
		return ALL_MEMBERS;
	if (packet->net != ROCE_NET_IPV4)
		memcpy(&to, packet->l3 + offsetof(struct rte_rdma_grh, dgid), sizeof(to));
	*member = recipient_of(fabric, roce_packet_payload(packet), &to);
	/* What nobody waits for goes to some manager at that address, which refuses it. */
	if (from_wire && (*member == NULL || !is_on_our_wire(fabric, *member)))
		*member = first_on_wire(fabric);
	else if (*member == NULL)
		*member = host_owner_of(fabric, &to);
	return *member != NULL ? ONE_MEMBER : NOBODY;
}

static __rte_noinline enum recipients
route_slowly(struct host_fabric *fabric, const uint8_t *frame, uint16_t length, bool from_wire,
	     struct host_member **member)
{
	struct roce_packet packet;
	uint32_t qpn;

	if (roce_parse((uint8_t *)(uintptr_t)frame, length, &packet) != ROCE_PACKET)
		return NOBODY;
	if (frame[0] & 1)
		return GROUP_MEMBERS;
	qpn = roce_packet_qpn(&packet);
	if (qpn == CM_QPN)
		return route_management(fabric, &packet, from_wire, member);
	*member = holder_of(fabric, qpn);
	return *member != NULL ? ONE_MEMBER : NOBODY;
}

/* The slot in a plain frame's destination QP number, or one that is never in use. */
static __rte_always_inline uint8_t
slot_named_in(const uint8_t *frame, uint16_t length)
{
	enum {
		QPN_IN_IPV4 = RTE_ETHER_HDR_LEN + 20 + 8 + 5,
		QPN_IN_IPV6 = RTE_ETHER_HDR_LEN + 40 + 8 + 5,
	};

	if (unlikely(length < SHORTEST_FRAME || (frame[0] & 1)))
		return 0;
	if (likely(roce_load16(frame + 12) == RTE_ETHER_TYPE_IPV4))
		return frame[QPN_IN_IPV4];
	return roce_load16(frame + 12) == RTE_ETHER_TYPE_IPV6 && length > QPN_IN_IPV6 ?
		       frame[QPN_IN_IPV6] :
		       0;
}

/* The members and the mbufs that one call of host_transmit() has dealt with. */
struct burst {
	struct host_fabric *fabric;
	uint64_t now;
	bool yield;
	unsigned int count, nb_sent;
	struct host_member *members[HOST_SLOTS];
	struct rte_mbuf *sent[SOFT_TX_RING];
};

enum room {
	ROOM,
	HOLD,
	DROP,
};

static __rte_noinline enum room
judge_full_ring(struct burst *burst, struct host_member *member)
{
	if (member->full_since == 0 || member->full_at != member->ring.other) {
		member->full_since = burst->now;
		member->full_at = member->ring.other;
	}
	if (burst->now - member->full_since > PATIENCE_NS) {
		member->dropped_at = burst->now;
		return DROP;
	}
	/* The next burst finds a dead member gone, and waits for it no longer. */
	if (burst->now - member->full_since > YIELD_NS &&
	    burst->now - member->checked_at > LOOK_NS) {
		member->checked_at = burst->now;
		host_fabric_check(burst->fabric, member);
	}
	burst->yield |= burst->now - member->full_since > YIELD_NS;
	member->refused = true;
	return HOLD;
}

static __rte_always_inline enum room
room_at(struct burst *burst, struct host_member *member, uint16_t length)
{
	if (unlikely(!member->written)) {
		if (unlikely(member->ring.size == 0) &&
		    !host_fabric_open_ring(burst->fabric, member))
			return DROP;
		member->written = true;
		burst->members[burst->count++] = member;
	}
	if (unlikely(member->refused))
		return HOLD;
	return likely(host_ring_has_room(&member->ring, length)) ? ROOM :
								   judge_full_ring(burst, member);
}

static __rte_always_inline bool
send_to(struct burst *burst, struct host_member *member, const uint8_t *frame, uint16_t length)
{
	enum room room = room_at(burst, member, length);

	if (likely(room == ROOM))
		host_ring_put(&member->ring, frame, length);
	return room != HOLD;
}

static bool
is_recipient(const struct host_fabric *fabric, const struct host_member *member,
	     enum recipients recipients)
{
	if (recipients == ALL_MEMBERS)
		return true;
	/* Another host that is on a wire, as we are, gets its copy from there. */
	if (fabric->inbox->ifindex != 0 && member->inbox->ifindex != 0 &&
	    !is_on_our_host(fabric, member))
		return false;
	return HOST_LOAD(member->inbox->groups) != 0;
}

/* To all or, for now, to none. */
static bool
send_to_many(struct burst *burst, enum recipients recipients, const uint8_t *frame, uint16_t length)
{
	struct host_member *member;

	FOREACH_MEMBER(member, burst->fabric)
		if (is_recipient(burst->fabric, member, recipients) &&
		    room_at(burst, member, length) == HOLD)
			return false;
	FOREACH_MEMBER(member, burst->fabric)
		if (is_recipient(burst->fabric, member, recipients))
			send_to(burst, member, frame, length);
	return true;
}

static __rte_noinline bool
send_slowly(struct burst *burst, const uint8_t *frame, uint16_t length)
{
	struct host_member *member;
	enum recipients recipients = route_slowly(burst->fabric, frame, length, false, &member);

	if (recipients == ONE_MEMBER)
		return send_to(burst, member, frame, length);
	return recipients == NOBODY || send_to_many(burst, recipients, frame, length);
}

static void
finish_burst(struct burst *burst)
{
	const struct host_fabric *fabric = burst->fabric;

	for (unsigned int i = 0; i < burst->count; i++) {
		struct host_member *member = burst->members[i];
		uint32_t *sleeping = &member->inbox->sleeping;

		member->written = member->refused = false;
		if (unlikely(burst->now - member->looked_at > LOOK_NS))
			look_at_reader(member, burst->now);
		host_ring_publish(&member->ring);
		if (unlikely(HOST_OBSERVE(*sleeping)) &&
		    __atomic_exchange_n(sleeping, 0, __ATOMIC_SEQ_CST))
			host_inbox_wake(&fabric->place, fabric->socket, member->inbox);
	}
	if (unlikely(burst->yield))
		sched_yield();
}

/* The next frame is then built in memory that is still in the cache. */
static __rte_always_inline void
recycle(struct burst *burst, const struct soft_io *io, struct rte_mbuf *frame)
{
	if (likely(frame->pool == io->pool && RTE_MBUF_DIRECT(frame) &&
		   rte_mbuf_refcnt_read(frame) == 1 && frame->nb_segs == 1))
		burst->sent[burst->nb_sent++] = frame;
	else
		rte_pktmbuf_free(frame);
}

/* Frames that are not taken move to the end, in order, so that one member holds up no other. */
uint16_t
host_transmit(struct soft_link *link, struct soft_io *io, struct rte_mbuf **frames, uint16_t n)
{
	struct host_link *host = host_link_of(link);
	struct host_fabric *fabric = &host->fabric;
	struct rte_mbuf *outward[SOFT_TX_RING];
	unsigned int kept = 0, nb_outward = 0, sent = 0;
	struct burst burst;

	burst.fabric = fabric;
	burst.now = io->now | 1;
	burst.yield = false;
	burst.count = burst.nb_sent = 0;
	host_fabric_refresh(fabric);
	for (unsigned int i = 0; i < n; i++) {
		struct rte_mbuf *frame = frames[i];
		const uint8_t *data = rte_pktmbuf_mtod(frame, const uint8_t *);
		uint16_t length = frame->data_len;
		struct host_member *member = &fabric->members[slot_named_in(data, length)];
		bool done;

		if (host->ifindex != 0 && memcmp(data, link->mac, HOST_MAC_LEN) != 0) {
			done = !(data[0] & 1) || send_slowly(&burst, data, length);
			/* The members have their copy, so a group's frame gets one try only. */
			if (done && (data[0] & 1)) {
				host_wire_send(&host->wire, &frame, 1);
			} else if (done) {
				outward[nb_outward++] = frame;
				continue;
			}
		} else if (likely(member->inbox != NULL)) {
			done = send_to(&burst, member, data, length);
		} else {
			done = send_slowly(&burst, data, length);
		}
		if (likely(done))
			recycle(&burst, io, frame);
		else
			frames[kept++] = frame;
	}
	finish_burst(&burst);
	if (nb_outward != 0)
		sent = host_wire_send(&host->wire, outward, nb_outward);
	for (unsigned int i = 0; i < nb_outward; i++) {
		if (i < sent)
			recycle(&burst, io, outward[i]);
		else
			frames[kept++] = outward[i];
	}
	if (likely(burst.nb_sent != 0))
		soft_io_recycle(io, burst.sent, burst.nb_sent);
	if (unlikely(kept != 0))
		memmove(frames + n - kept, frames, kept * sizeof(struct rte_mbuf *));
	return n - kept;
}

/* After soft_io_reserve(). */
static __rte_always_inline struct rte_mbuf *
copy_in(struct soft_io *io, const uint8_t *data, uint16_t length)
{
	struct rte_mbuf *frame = soft_io_alloc(io, 0);

	/* The same alignment as in the ring makes for the fastest copy. */
	frame->data_off = RTE_PKTMBUF_HEADROOM - HOST_RECORD_ALIGN + host_frame_offset(length);
	if (unlikely(length > frame->buf_len - frame->data_off))
		length = frame->buf_len - frame->data_off;
	host_copy(rte_pktmbuf_mtod(frame, uint8_t *), data, length);
	frame->pkt_len = frame->data_len = length;
	return frame;
}

static __rte_always_inline unsigned int
read_ring(struct soft_io *io, struct host_ring *ring, struct rte_mbuf **frames, unsigned int n)
{
	uint32_t ahead = RTE_MIN(ring->other - ring->mine, n * 2 * HOST_RECORD_ALIGN);
	unsigned int count = 0;
	const uint8_t *data;
	uint16_t length;

	/* Each length tells where the next is, so the lines would otherwise come one at a time. */
	for (uint32_t offset = 0; offset < ahead; offset += HOST_RECORD_ALIGN)
		rte_prefetch0(ring->data + ((ring->mine + offset) & (ring->size - 1)));
	while (count < n && soft_io_reserve(io, 1) != 0 &&
	       (data = host_ring_take(ring, &length)) != NULL)
		frames[count++] = copy_in(io, data, length);
	host_ring_release(ring);
	return count;
}

static bool
is_for_us(struct host_fabric *fabric, const uint8_t *frame, uint16_t length)
{
	struct host_member *member;
	enum recipients recipients;

	if (likely(slot_named_in(frame, length) == fabric->slot))
		return true;
	recipients = route_slowly(fabric, frame, length, true, &member);
	return recipients == ONE_MEMBER ? member == ourselves(fabric) : recipients != NOBODY;
}

static unsigned int
read_wire(struct soft_link *link, struct soft_io *io, struct rte_mbuf **frames, unsigned int n)
{
	struct host_link *host = host_link_of(link);
	unsigned int count = 0;
	const uint8_t *data;
	uint16_t length;

	for (unsigned int seen = 0; count < n && seen < 4 * n; seen++) {
		data = host_wire_peek(&host->wire, &length);
		if (data == NULL || soft_io_reserve(io, 1) == 0)
			break;
		if (is_for_us(&host->fabric, data, length))
			frames[count++] = copy_in(io, data, length);
		host_wire_next(&host->wire);
	}
	return count;
}

/* The senders take turns at being first. */
uint16_t
host_receive(struct soft_link *link, struct soft_io *io, struct rte_mbuf **frames, uint16_t n)
{
	struct host_link *host = host_link_of(link);
	struct host_fabric *fabric = &host->fabric;
	unsigned int count = 0;

	host_fabric_refresh(fabric);
	host->wire_first = host->ifindex != 0 && !host->wire_first;
	if (host->wire_first)
		count = read_wire(link, io, frames, n);
	for (unsigned int i = 0; i < fabric->nb_incoming && count < n; i++) {
		struct host_ring *ring;

		if (++host->next_incoming >= fabric->nb_incoming)
			host->next_incoming = 0;
		ring = &fabric->incoming[host->next_incoming];
		if (host_ring_has_frames(ring))
			count += read_ring(io, ring, frames + count, n - count);
	}
	if (host->ifindex != 0 && !host->wire_first)
		count += read_wire(link, io, frames + count, n - count);
	return count;
}
