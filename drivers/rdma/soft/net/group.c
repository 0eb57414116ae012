/* SPDX-License-Identifier: BSD-3-Clause */

#include <stdlib.h>

#include <rte_spinlock.h>

#include "net/internal.h"

#define JOIN_REPORTS 2
#define JOIN_REPEAT_NS (500 * NET_MS)
#define OLD_QUERIER_NS (260 * NET_SECOND)
#define REPORTS_PER_TICK 64
#define MAX_GROUPS (SOFT_NET_MAX_GROUPS + SOFT_GID_TABLE_LEN)

struct group {
	union rte_rdma_gid address;
	uint64_t report_at;
	uint32_t users;
	uint8_t joins_to_report;
};

/* The list changes while every engine is claimed; the lock guards the times. */
struct net_groups {
	rte_spinlock_t lock;
	bool link_was_up;
	uint64_t old_querier_until[2]; /* By whether it is IPv4. */
	uint32_t count;
	struct group list[MAX_GROUPS];
};

struct net_groups *
net_groups_create(void)
{
	return calloc(1, sizeof(struct net_groups));
}

static struct group *
find(struct net_groups *groups, const union rte_rdma_gid *address)
{
	for (uint32_t i = 0; i < groups->count; i++)
		if (net_same_address(&groups->list[i].address, address))
			return &groups->list[i];
	return NULL;
}

static bool
is_first_of_its_vlan(const struct soft_net *net, const struct soft_address *address)
{
	for (const struct soft_address *other = net->addresses; other < address; other++)
		if (other->in_use && other->vlan == address->vlan &&
		    rte_rdma_gid_is_ipv4(&other->gid) == rte_rdma_gid_is_ipv4(&address->gid))
			return false;
	return true;
}

/* A group belongs to no VLAN, so it is reported on each that has an address of its IP version. */
static void
report(struct soft_net *net, struct soft_io *io, const union rte_rdma_gid *group,
       enum net_message_kind kind)
{
	bool ipv4 = rte_rdma_gid_is_ipv4(group);
	union rte_rdma_gid all_hosts = net_all_hosts(ipv4);
	struct net_message message = {
		.kind = kind,
		.subject = *group,
		.old_version = io->now < net->groups->old_querier_until[ipv4],
	};

	if (net_same_address(group, &all_hosts))
		return;
	for (unsigned int i = 0; i < net->addresses_end; i++) {
		const struct soft_address *address = &net->addresses[i];

		if (!address->in_use || rte_rdma_gid_is_ipv4(&address->gid) != ipv4 ||
		    !is_first_of_its_vlan(net, address))
			continue;
		message.from = ipv4 ? address->gid : net_link_local(&net->mac);
		message.vlan = address->vlan;
		net_send(net, io, &message);
	}
}

static void
send_due_report(struct soft_net *net, struct soft_io *io, struct group *group)
{
	report(net, io, &group->address, group->joins_to_report > 0 ? NET_JOIN : NET_MEMBER);
	group->joins_to_report -= group->joins_to_report > 0;
	group->report_at = group->joins_to_report > 0 ? io->now + JOIN_REPEAT_NS : SOFT_NEVER;
}

/* Whether a join or a leave is to be reported at once. */
static bool
is_reporting(const struct soft_net *net)
{
	return net->link->rdma->started && net->link->ops->kernel == NULL;
}

static int
listen_mac(struct soft_net *net, const union rte_rdma_gid *group, bool on)
{
	struct rte_ether_addr mac = net_multicast_mac(group);

	return soft_link_filter(net->link, SOFT_FILTER_MAC, &mac, on);
}

/* Queries come to all hosts, and a switch that gets no report cuts the group off. */
static int
listen_to(struct soft_net *net, const union rte_rdma_gid *group, bool on)
{
	union rte_rdma_gid all_hosts = net_all_hosts(rte_rdma_gid_is_ipv4(group));
	int result;

	if (net->link->ops->kernel != NULL)
		return soft_link_filter(net->link, SOFT_FILTER_GROUP, group, on);
	result = listen_mac(net, &all_hosts, on);
	if (result != 0)
		return result;
	result = listen_mac(net, group, on);
	if (result != 0 && on)
		listen_mac(net, &all_hosts, false);
	return result;
}

int
soft_net_join(struct soft_net *net, const union rte_rdma_gid *address)
{
	struct net_groups *groups = net->groups;
	struct group *group = find(groups, address);
	int result;

	if (group != NULL) {
		group->users++;
		return 0;
	}
	if (groups->count == MAX_GROUPS)
		return RTE_RDMA_REFUSE(ENOSPC, "a device joins at most %u groups",
				       SOFT_NET_MAX_GROUPS);
	result = listen_to(net, address, true);
	if (result != 0)
		return result;
	group = &groups->list[groups->count++];
	*group = (struct group){.address = *address, .users = 1, .joins_to_report = JOIN_REPORTS};
	/* The filter is only a shortcut, so a byte may stay in it after its group has gone. */
	net->address_filter[address->raw[15]] = 1;
	net->address_filter[net_all_hosts(true).raw[15]] = 1;
	if (is_reporting(net))
		send_due_report(net, net->control_io, group);
	return 0;
}

void
soft_net_leave(struct soft_net *net, const union rte_rdma_gid *address)
{
	struct net_groups *groups = net->groups;
	struct group *group = find(groups, address);

	if (group == NULL || --group->users > 0)
		return;
	if (is_reporting(net))
		report(net, net->control_io, address, NET_LEAVE);
	listen_to(net, address, false);
	*group = groups->list[--groups->count];
}

void
net_groups_announce(struct net_groups *groups)
{
	for (uint32_t i = 0; i < groups->count; i++) {
		groups->list[i].joins_to_report = JOIN_REPORTS;
		groups->list[i].report_at = 0;
	}
}

void
net_groups_query(struct soft_net *net, const struct soft_io *io, const struct net_message *query)
{
	struct net_groups *groups = net->groups;
	bool ipv4 = rte_rdma_gid_is_ipv4(&query->from);
	bool general = net_is_unspecified(&query->subject);
	/* Hosts spread their reports over the first half of the time allowed, each by its MAC. */
	uint64_t at = io->now + query->max_delay_ms * NET_MS * net->mac.addr_bytes[5] / 512;

	rte_spinlock_lock(&groups->lock);
	if (query->old_version)
		groups->old_querier_until[ipv4] = io->now + OLD_QUERIER_NS;
	for (uint32_t i = 0; i < groups->count; i++) {
		struct group *group = &groups->list[i];

		if (general ? rte_rdma_gid_is_ipv4(&group->address) == ipv4 :
			      net_same_address(&group->address, &query->subject))
			group->report_at = RTE_MIN(group->report_at, at);
	}
	rte_spinlock_unlock(&groups->lock);
}

void
net_groups_tick(struct soft_net *net, struct soft_io *io)
{
	const struct soft_link *link = net->link;
	struct net_groups *groups = net->groups;
	unsigned int reports = 0;

	if (link->ops->kernel != NULL)
		return;
	rte_spinlock_lock(&groups->lock);
	if (link->up && !groups->link_was_up)
		net_groups_announce(groups);
	groups->link_was_up = link->up;
	for (uint32_t i = 0; link->up && i < groups->count && reports < REPORTS_PER_TICK; i++) {
		if (io->now >= groups->list[i].report_at) {
			send_due_report(net, io, &groups->list[i]);
			reports++;
		}
	}
	rte_spinlock_unlock(&groups->lock);
}
