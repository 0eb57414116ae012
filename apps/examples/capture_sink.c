/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The other end of the capture example, in plain libibverbs and librdmacm: it offers a ring,
 * and saves the packets that arrive in it as a pcap file until the writer disconnects.
 *
 *   capture_sink FILE [RING_BYTES]
 */

#include <endian.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>

#include <rdma/rdma_cma.h>

#include "capture_protocol.h"

#define RECEIVES 256
#define BURST 32
#define MIN_RING (1u << 16)
#define DEFAULT_RING (1u << 22)
#define MAX_RING (1u << 30)

#define MUST(condition)                                      \
	do {                                                 \
		if (!(condition))                            \
			err(EXIT_FAILURE, "%s", #condition); \
	} while (0)

struct sink {
	struct rdma_cm_id *id;
	struct capture_region credit;
	uint8_t *ring;
	uint32_t size, read_up_to, granted;
	bool granting;
	FILE *file;
	unsigned long packets, dropped;
};

static void
post_receive(struct sink *sink)
{
	struct ibv_recv_wr wr = {0}, *bad;

	MUST((errno = ibv_post_recv(sink->id->qp, &wr, &bad)) == 0);
}

static void
accept_writer(struct sink *sink, struct rdma_event_channel *channel)
{
	struct sockaddr_in any = {.sin_family = AF_INET, .sin_port = htobe16(CAPTURE_SERVICE)};
	struct ibv_qp_init_attr qp = {.qp_type = IBV_QPT_RC, .cap = {1, RECEIVES, 1, 1, 4}};
	struct capture_region ring;
	struct rdma_conn_param param = {&ring, sizeof(ring), 1, 1, .rnr_retry_count = 7};
	struct rdma_cm_event *request;
	struct rdma_cm_id *listener;
	struct ibv_mr *mr;

	MUST(rdma_create_id(channel, &listener, NULL, RDMA_PS_TCP) == 0);
	MUST(rdma_bind_addr(listener, (struct sockaddr *)&any) == 0);
	MUST(rdma_listen(listener, 1) == 0);
	fprintf(stderr, "Listening on port %u\n", CAPTURE_SERVICE);
	MUST(rdma_get_cm_event(channel, &request) == 0);
	if (request->event != RDMA_CM_EVENT_CONNECT_REQUEST ||
	    request->param.conn.private_data_len < sizeof(sink->credit))
		errx(EXIT_FAILURE, "%s is not from a writer", rdma_event_str(request->event));
	memcpy(&sink->credit, request->param.conn.private_data, sizeof(sink->credit));
	sink->id = request->id;
	rdma_ack_cm_event(request);
	rdma_destroy_id(listener);

	MUST(rdma_create_qp(sink->id, NULL, &qp) == 0);
	MUST(mr = ibv_reg_mr(sink->id->pd, sink->ring, sink->size,
			     IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE));
	for (unsigned int i = 0; i < RECEIVES; i++)
		post_receive(sink);
	ring = (struct capture_region){htobe64((uintptr_t)sink->ring), htobe32(mr->rkey),
				       htobe32(sink->size)};
	MUST(rdma_accept(sink->id, &param) == 0);
}

static void
save_batch(struct sink *sink, uint32_t position, uint32_t bytes)
{
	uint32_t offset = position & (sink->size - 1), end = offset + bytes;
	struct capture_record record;
	struct timeval now;

	if (bytes > sink->size - offset)
		errx(EXIT_FAILURE, "a batch runs past the end of the ring");
	gettimeofday(&now, NULL);
	while (end - offset >= sizeof(record)) {
		uint32_t pcap[4] = {now.tv_sec, now.tv_usec};

		memcpy(&record, sink->ring + offset, sizeof(record));
		offset += sizeof(record);
		pcap[2] = pcap[3] = be32toh(record.length);
		if (pcap[2] > end - offset)
			errx(EXIT_FAILURE, "a record runs past the end of its batch");
		MUST(fwrite(pcap, sizeof(pcap), 1, sink->file) == 1);
		MUST(fwrite(sink->ring + offset, 1, pcap[2], sink->file) == pcap[2]);
		offset += pcap[2];
		sink->packets++;
		sink->dropped = be32toh(record.dropped);
	}
	sink->read_up_to = position + bytes;
}

/* One grant is under way at a time; the next covers all that was read meanwhile. */
static void
grant_credit(struct sink *sink)
{
	uint32_t position = htobe32(sink->read_up_to);
	struct ibv_sge data = {(uintptr_t)&position, sizeof(position), 0};
	struct ibv_send_wr *bad,
		wr = {
			.opcode = IBV_WR_RDMA_WRITE,
			.send_flags = IBV_SEND_INLINE | IBV_SEND_SIGNALED,
			.sg_list = &data,
			.num_sge = 1,
			.wr.rdma = {be64toh(sink->credit.addr), be32toh(sink->credit.rkey)},
		};
	struct ibv_wc wc;

	if (sink->granting && ibv_poll_cq(sink->id->send_cq, 1, &wc) != 1)
		return;
	sink->granting = sink->granted != sink->read_up_to;
	sink->granted = sink->read_up_to;
	if (sink->granting)
		MUST((errno = ibv_post_send(sink->id->qp, &wr, &bad)) == 0);
}

static bool
read_ring(struct sink *sink)
{
	struct ibv_wc wcs[BURST];
	int n = ibv_poll_cq(sink->id->recv_cq, BURST, wcs);

	for (int i = 0; i < n; i++) {
		if (wcs[i].status != IBV_WC_SUCCESS)
			errx(EXIT_FAILURE, "%s", ibv_wc_status_str(wcs[i].status));
		save_batch(sink, be32toh(wcs[i].imm_data), wcs[i].byte_len);
		post_receive(sink);
	}
	return n > 0;
}

static bool
writer_has_left(struct rdma_event_channel *channel)
{
	struct rdma_cm_event *event;
	bool left;

	if (rdma_get_cm_event(channel, &event) != 0)
		return false;
	left = event->event != RDMA_CM_EVENT_ESTABLISHED;
	rdma_ack_cm_event(event);
	return left;
}

int
main(int argc, char **argv)
{
	static const struct {
		uint32_t magic;
		uint16_t major, minor;
		uint32_t unused[2], snap_length, link_type;
	} pcap_header = {0xa1b2c3d4, 2, 4, {0}, UINT16_MAX, 1};
	char *end = NULL;
	unsigned long size = argc == 3 ? strtoul(argv[2], &end, 0) : DEFAULT_RING;
	struct sink sink = {.size = size};
	struct rdma_event_channel *channel;

	if (argc < 2 || argc > 3 || argv[1][0] == '-' || (end != NULL && *end != '\0') ||
	    size < MIN_RING || size > MAX_RING || (size & (size - 1)))
		errx(EXIT_FAILURE, "usage: capture_sink FILE [RING_BYTES, a power of two from %u]",
		     MIN_RING);
	MUST(sink.ring = calloc(1, sink.size));
	MUST(channel = rdma_create_event_channel());
	accept_writer(&sink, channel);
	MUST(sink.file = fopen(argv[1], "wb"));
	MUST(fwrite(&pcap_header, sizeof(pcap_header), 1, sink.file) == 1);
	MUST(fcntl(channel->fd, F_SETFL, O_NONBLOCK) == 0);

	while (read_ring(&sink) || !writer_has_left(channel))
		grant_credit(&sink);
	while (read_ring(&sink))
		continue;
	rdma_disconnect(sink.id);
	MUST(fclose(sink.file) == 0);
	printf("saved %lu, dropped %lu\n", sink.packets, sink.dropped);
	return EXIT_SUCCESS;
}
