/* SPDX-License-Identifier: BSD-3-Clause */

/* Connecting a test's QPs on iWARP: the server end listens on a free port, and the client calls. */

#include <endian.h>
#include <errno.h>
#include <ifaddrs.h>
#include <netinet/in.h>
#include <netpacket/packet.h>
#include <string.h>

#include <rte_errno.h>
#include <rte_ether.h>
#include <rte_rdma_cm.h>

#include "iwarp.h"

#define CALLS_AT_ONCE 16
#define RESOLVE_MS 10000

/* The private data of a request, big-endian. */
struct call {
	uint32_t token; /* The server's PSN, which is random and has no other use here. */
	uint32_t flow;
};

static bool
has_mac(const struct ifaddrs *list, const char *interface, const uint8_t *mac)
{
	for (; list != NULL; list = list->ifa_next) {
		const struct sockaddr_ll *link = (const void *)list->ifa_addr;

		if (link != NULL && link->sll_family == AF_PACKET &&
		    strcmp(list->ifa_name, interface) == 0)
			return memcmp(link->sll_addr, mac, RTE_ETHER_ADDR_LEN) == 0;
	}
	return false;
}

static int
rank_of(const struct sockaddr *address)
{
	const struct sockaddr_in6 *ipv6 = (const void *)address;

	if (address == NULL || (address->sa_family != AF_INET && address->sa_family != AF_INET6))
		return 0;
	if (address->sa_family == AF_INET)
		return 3;
	return IN6_IS_ADDR_LINKLOCAL(&ipv6->sin6_addr) ? 1 : 2;
}

int
perf_iwarp_choose_server(struct perf_device *client, struct perf_device *server)
{
	struct ifaddrs *list = NULL;
	union rte_rdma_gid gid;
	int best = 0;

	/* The GID of an iWARP port starts with its MAC. */
	if (rte_rdma_query_gid(server->id, server->port, 0, &gid) != 0 || getifaddrs(&list) != 0)
		list = NULL;
	for (const struct ifaddrs *entry = list; entry != NULL; entry = entry->ifa_next) {
		if (rank_of(entry->ifa_addr) <= best || !has_mac(list, entry->ifa_name, gid.raw))
			continue;
		best = rank_of(entry->ifa_addr);
		memcpy(&server->server, entry->ifa_addr,
		       entry->ifa_addr->sa_family == AF_INET ? sizeof(struct sockaddr_in) :
							       sizeof(struct sockaddr_in6));
	}
	freeifaddrs(list);
	client->server = server->server;
	if (best != 0)
		return 0;
	app_error("the interface of %s has no IP address, which iWARP needs", server->info.name);
	return -EADDRNOTAVAIL;
}

static in_port_t *
port_in(struct sockaddr_storage *address)
{
	return address->ss_family == AF_INET ? &((struct sockaddr_in *)address)->sin_port :
					       &((struct sockaddr_in6 *)address)->sin6_port;
}

static int
listen_on_free_port(struct perf_end *end)
{
	struct rte_rdma_cm_id *id = rte_rdma_cm_create_id(end->iwarp->channel, NULL);
	struct rte_rdma_cm_id_info info = RTE_RDMA_INIT(info, .local = end->device->server);
	int error;

	if (id == NULL)
		return -rte_errno;
	*port_in(&info.local) = 0;
	error = rte_rdma_cm_bind(id, (struct sockaddr *)&info.local);
	if (error == 0)
		error = rte_rdma_cm_listen(id, 2 * CALLS_AT_ONCE);
	if (error == 0)
		error = rte_rdma_cm_query_id(id, &info);
	end->local.cm_port = be16toh(*port_in(&info.local));
	return error;
}

static int
explain(const struct perf_end *end, int error)
{
	if (error != 0)
		app_error("%s cannot connect a QP: %s", end->device->info.name,
			  rte_strerror(-error));
	return error;
}

int
perf_iwarp_open(struct perf_end *end)
{
	end->iwarp->channel = rte_rdma_cm_open(end->device->id, NULL);
	if (end->iwarp->channel == NULL)
		return explain(end, -rte_errno);
	return end->client ? 0 : explain(end, listen_on_free_port(end));
}

/* Both ends offer the same depths, so each can grant what the other asks. */
static struct rte_rdma_cm_conn_param
parameters_of(const struct perf_end *end)
{
	uint8_t reads = RTE_MIN(end->local.read_depth, end->peer.read_depth);
	struct rte_rdma_cm_conn_param parameters =
		RTE_RDMA_INIT(parameters, .responder_resources = reads, .initiator_depth = reads,
			      .flags = RTE_RDMA_CM_CONN_EXACT);

	return parameters;
}

static int
begin_call(struct perf_end *end, struct perf_flow *flow)
{
	struct rte_rdma_cm_id_attr attr = RTE_RDMA_INIT(attr, .context = flow);
	struct rte_rdma_cm_id *id = rte_rdma_cm_create_id(end->iwarp->channel, &attr);
	struct sockaddr_storage server = end->device->server;

	if (id == NULL)
		return -rte_errno;
	*port_in(&server) = htobe16(end->peer.cm_port);
	return rte_rdma_cm_resolve_addr(id, NULL, (struct sockaddr *)&server, RESOLVE_MS);
}

static int
place_call(struct perf_end *end, struct rte_rdma_cm_id *id, const struct perf_flow *flow)
{
	struct call call = {htobe32(end->peer.psn), htobe32(flow - end->flows)};
	struct rte_rdma_cm_conn_param parameters = parameters_of(end);
	int error = rte_rdma_cm_attach_qp(id, flow->qp);

	parameters.private_data = &call;
	parameters.private_data_len = sizeof(call);
	return error != 0 ? error : rte_rdma_cm_connect(id, &parameters);
}

static int
accept_request(struct perf_end *end, const struct rte_rdma_cm_event *event)
{
	struct rte_rdma_cm_conn_param parameters = parameters_of(end);
	struct call call;
	int error;

	memcpy(&call, event->private_data, sizeof(call));
	if (event->private_data_len < sizeof(call) || be32toh(call.token) != end->local.psn ||
	    be32toh(call.flow) >= perf_all_qps(&end->test))
		return rte_rdma_cm_destroy_id(event->id);
	error = rte_rdma_cm_attach_qp(event->id, end->flows[be32toh(call.flow)].qp);
	return error != 0 ? error : rte_rdma_cm_accept(event->id, &parameters);
}

static int
take_event(struct perf_end *end, const struct rte_rdma_cm_event *event)
{
	switch (event->type) {
	case RTE_RDMA_CM_EVENT_ADDR_RESOLVED:
		return explain(end, rte_rdma_cm_resolve_route(event->id, RESOLVE_MS));
	case RTE_RDMA_CM_EVENT_ROUTE_RESOLVED:
		return explain(end, place_call(end, event->id, event->context));
	case RTE_RDMA_CM_EVENT_CONNECT_REQUEST:
		return explain(end, accept_request(end, event));
	case RTE_RDMA_CM_EVENT_ESTABLISHED:
		end->iwarp->established++;
		return 0;
	default:
		app_error("%s cannot connect a QP: %s, %s", end->device->info.name,
			  rte_rdma_cm_event_str(event->type), rte_rdma_cm_status_str(event));
		return -ECONNABORTED;
	}
}

int
perf_iwarp_join(struct perf_end *end)
{
	struct rte_rdma_cm_event event = RTE_RDMA_INIT(event);
	struct perf_iwarp *iwarp = end->iwarp;
	uint64_t count = perf_all_qps(&end->test);
	int error = 0;

	if (iwarp == NULL)
		return 0;
	while (error == 0 && rte_rdma_cm_get_event(iwarp->channel, &event) == 0)
		error = take_event(end, &event);
	while (error == 0 && end->client && iwarp->begun < count &&
	       iwarp->begun - iwarp->established < CALLS_AT_ONCE)
		error = explain(end, begin_call(end, &end->flows[iwarp->begun++]));
	if (error != 0)
		return error == -EAGAIN ? -EBUSY : error;
	if (iwarp->established == count)
		return 0;
	return app_interrupted() ? -EINTR : -EAGAIN;
}
