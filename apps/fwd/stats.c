/* SPDX-License-Identifier: BSD-3-Clause */

#include <stdlib.h>

#include <rte_cycles.h>

#include "fwd.h"

#define MILLION 1e6

static struct counters
read_counters(const struct queue *queue)
{
	const struct frame_counters rx = queue->tunnel.receiver.counters;
	const struct frame_counters tx = queue->tunnel.sender.counters;

	return (struct counters){
		.rx_frames = rx.frames,
		.rx_bytes = rx.bytes,
		.rx_missed = queue->qp == NULL ? 0 : frame_qp_counter(queue->qp, "out_of_buffer"),
		.tx_frames = tx.frames,
		.tx_bytes = tx.bytes,
		.tx_dropped = queue->dropped,
		.errors = rx.errors + tx.errors,
	};
}

static void
add_difference(struct counters *sum, const struct counters *now, const struct counters *before)
{
	sum->rx_frames += now->rx_frames - before->rx_frames;
	sum->rx_bytes += now->rx_bytes - before->rx_bytes;
	sum->rx_missed += now->rx_missed - before->rx_missed;
	sum->tx_frames += now->tx_frames - before->tx_frames;
	sum->tx_bytes += now->tx_bytes - before->tx_bytes;
	sum->tx_dropped += now->tx_dropped - before->tx_dropped;
	sum->errors += now->errors - before->errors;
}

static void
show_row(const struct counters *total, const struct counters *recent, double seconds)
{
	printf(" %12" PRIu64 " %10" PRIu64 " %12" PRIu64 " %10" PRIu64 " %7" PRIu64
	       " %8.3f %8.3f %9.1f %9.1f\n",
	       total->rx_frames, total->rx_missed, total->tx_frames, total->tx_dropped,
	       total->errors, recent->rx_frames / seconds / MILLION,
	       recent->tx_frames / seconds / MILLION, 8 * recent->rx_bytes / seconds / MILLION,
	       8 * recent->tx_bytes / seconds / MILLION);
}

/* Counts are since the last clear; rates are since the last show. */
void
show_stats(struct port *port)
{
	uint64_t time = rte_get_timer_cycles();
	double seconds = (double)(time - port->shown_at + 1) / rte_get_timer_hz();
	struct counters port_total = {0}, port_recent = {0};

	printf("Statistics for port %td (%s)\n", port - ports, port->info.name);
	printf("%5s %12s %10s %12s %10s %7s %8s %8s %9s %9s\n", "Queue", "RX-packets", "RX-missed",
	       "TX-packets", "TX-dropped", "Errors", "RX-Mpps", "TX-Mpps", "RX-Mbit/s",
	       "TX-Mbit/s");
	FOREACH_QUEUE(queue, port)
	{
		struct counters now = read_counters(queue), total = {0}, recent = {0};

		add_difference(&total, &now, &queue->cleared);
		add_difference(&port_total, &now, &queue->cleared);
		add_difference(&recent, &now, &queue->shown);
		add_difference(&port_recent, &now, &queue->shown);
		queue->shown = now;
		printf("%5u", queue->index);
		show_row(&total, &recent, seconds);
	}
	printf("%5s", "all");
	show_row(&port_total, &port_recent, seconds);
	port->shown_at = time;
}

void
clear_stats(struct port *port)
{
	FOREACH_QUEUE(queue, port)
	queue->cleared = queue->shown = read_counters(queue);
	port->shown_at = rte_get_timer_cycles();
}

void
show_xstats(struct port *port)
{
	int room = rte_rdma_xstats_get(port->dev_id, NULL, 0), n = room;
	struct rte_rdma_xstat *xstats = NULL;

	if (room > 0) {
		xstats = calloc(room, sizeof(*xstats));
		n = xstats == NULL ? -ENOMEM : rte_rdma_xstats_get(port->dev_id, xstats, room);
	}
	if (n < 0)
		port_error(port, "read its counters", n);
	else
		printf("Extended statistics for port %td (%s)\n", port - ports, port->info.name);
	for (int i = 0; i < n && i < room; i++)
		printf("%s: %" PRIu64 "\n", xstats[i].name, xstats[i].value);
	free(xstats);
}
