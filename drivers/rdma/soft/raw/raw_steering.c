/* SPDX-License-Identifier: BSD-3-Clause */

/* The control calls for steering rules and RSS contexts. */

#include <rte_malloc.h>

#include "raw.h"

_Static_assert((int)RTE_RDMA_RSS_UDP_IPV6 == ROCE_FLOW_UDP_IPV6 &&
		       (int)RTE_RDMA_RSS_UDP_IPV4 == ROCE_FLOW_UDP_IPV4 &&
		       (int)RTE_RDMA_RSS_TCP_IPV6 == ROCE_FLOW_TCP_IPV6 &&
		       (int)RTE_RDMA_RSS_TCP_IPV4 == ROCE_FLOW_TCP_IPV4 &&
		       (int)RTE_RDMA_RSS_IPV6 == ROCE_FLOW_IPV6 &&
		       (int)RTE_RDMA_RSS_IPV4 == ROCE_FLOW_IPV4,
	       "hash types are used as they come");

const size_t soft_raw_flow_size = sizeof(struct raw_rule);

static struct raw_rules *
list_for(struct soft_raw *raw, const struct raw_rule *rule)
{
	switch (rule->base.attr.type) {
	case RTE_RDMA_FLOW_MAC:
		return raw_bucket(raw, rule->mac);
	case RTE_RDMA_FLOW_ALL_MULTICAST:
		return &raw->all_multicast;
	default:
		return &raw->promiscuous;
	}
}

/* Have the link let the rule's frames in, or no longer. */
static int
listen_for(struct soft_dev *dev, const struct rte_rdma_flow_attr *attr, bool on)
{
	const struct soft_link_ops *link = dev->link.ops;

	if (attr->type == RTE_RDMA_FLOW_MAC)
		return link->listen_mac == NULL ? 0 : link->listen_mac(dev, attr->dst_mac, on);
	if (link->listen_all == NULL)
		return 0;
	return link->listen_all(dev, attr->type == RTE_RDMA_FLOW_ALL_MULTICAST, on);
}

int
soft_op_create_flow(struct rte_rdma_flow *flow)
{
	struct soft_dev *dev = soft_dev_of(flow->obj.dev);
	struct raw_rule *rule = (struct raw_rule *)flow;
	struct soft_raw *raw = dev->raw;
	int rc;

	if (raw == NULL)
		raw = rte_zmalloc_socket("steering", sizeof(*raw), 0, dev->link.numa_node);
	if (raw == NULL)
		return RTE_RDMA_REFUSE(ENOMEM, "no memory for the steering table");
	rule->qp = (struct soft_qp *)flow->qp;
	rule->mac = flow->attr.type == RTE_RDMA_FLOW_MAC ? raw_mac_key(flow->attr.dst_mac) : 0;
	rule->by_vlan = flow->attr.flags & RTE_RDMA_FLOW_MATCH_VLAN;
	/* VLAN 0 gives a priority alone, and counts as untagged. */
	rule->vlan_id = flow->attr.vlan_id == RTE_RDMA_NO_VLAN ? 0 : flow->attr.vlan_id;

	soft_dev_claim(dev);
	rc = listen_for(dev, &flow->attr, true);
	if (rc == 0) {
		LIST_INSERT_HEAD(list_for(raw, rule), rule, link);
		raw->nb_rules++;
		raw->has_delays |= (flow->qp->init.flags & RTE_RDMA_QP_DELAY_DROP) != 0;
		dev->raw = raw;
	}
	soft_dev_release(dev);
	if (raw->nb_rules == 0)
		rte_free(raw);
	return rc;
}

int
soft_op_destroy_flow(struct rte_rdma_flow *flow)
{
	struct soft_dev *dev = soft_dev_of(flow->obj.dev);
	struct soft_raw *raw = dev->raw;

	soft_dev_claim(dev);
	LIST_REMOVE((struct raw_rule *)flow, link);
	listen_for(dev, &flow->attr, false);
	if (--raw->nb_rules == 0)
		dev->raw = NULL;
	soft_dev_release(dev);
	if (raw->nb_rules == 0)
		rte_free(raw);
	return 0;
}

static struct soft_raw_qp *
make_context(const struct rte_rdma_rss_plan *plan, int numa_node)
{
	const struct rte_rdma_rss_conf *conf = plan->conf;
	struct rte_rdma_qp *const *udp = plan->udp_table != NULL ? plan->udp_table : plan->table;
	size_t size = conf->table_size;
	struct soft_raw_qp *rss = rte_zmalloc_socket(
		"rss", sizeof(*rss) + 2 * size * sizeof(rss->table[0]), 0, numa_node);

	if (rss == NULL)
		return NULL;
	if (conf->hash_fn == RTE_RDMA_RSS_XOR)
		roce_flow_use_xor(&rss->hasher);
	else
		roce_flow_use_toeplitz(&rss->hasher, conf->key);
	rss->types = conf->hash_types;
	rss->mask = size - 1;
	rss->default_qp = (struct soft_qp *)plan->default_qp;
	for (size_t i = 0; i < size; i++) {
		rss->table[i] = (struct soft_qp *)plan->table[i];
		rss->table[size + i] = (struct soft_qp *)udp[i];
	}
	return rss;
}

/* The engines pause between two bursts, so each frame meets one whole context. */
int
soft_op_set_rss(struct rte_rdma_qp *base, const struct rte_rdma_rss_plan *plan)
{
	struct soft_dev *dev = soft_dev_of(base->obj.dev);
	struct soft_qp *qp = (struct soft_qp *)base;
	struct soft_raw_qp *old = qp->raw, *rss = NULL;

	if (plan != NULL) {
		rss = make_context(plan, dev->link.numa_node);
		if (rss == NULL)
			return RTE_RDMA_REFUSE(ENOMEM, "no memory for an RSS table of %u entries",
					       plan->conf->table_size);
	}
	soft_dev_claim(dev);
	qp->raw = rss;
	soft_dev_release(dev);
	rte_free(old);
	return 0;
}

void
soft_raw_qp_destroy(struct soft_qp *qp)
{
	rte_free(qp->raw);
	qp->raw = NULL;
}
