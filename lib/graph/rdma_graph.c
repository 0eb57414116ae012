/* SPDX-License-Identifier: BSD-3-Clause */

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include <rte_graph.h>
#include <rte_graph_worker.h>

#include <rte_rdma_graph.h>
#include <rte_rdmadev_driver.h>

#define NEXT_EDGE 0
#define MAX_NAME_LEN (RTE_NODE_NAMESIZE - sizeof("rdma_output-"))

/* A node learns only its id when a graph is made, so the engines wait here. */
struct binding {
	SLIST_ENTRY(binding) link;
	rte_node_t node;
	struct rte_rdma_engine *engine;
};

static SLIST_HEAD(, binding) bindings;

static struct binding *
find_binding(rte_node_t node)
{
	struct binding *binding;

	SLIST_FOREACH(binding, &bindings, link)
		if (binding->node == node)
			break;
	return binding;
}

static struct rte_rdma_engine **
engine_of(struct rte_node *node)
{
	return (struct rte_rdma_engine **)(void *)node->ctx;
}

static int
init_node(const struct rte_graph *graph __rte_unused, struct rte_node *node)
{
	const struct binding *binding = find_binding(node->id);

	if (binding == NULL)
		return RTE_RDMA_REFUSE(EINVAL,
				       "node %s has no engine: use the nodes that "
				       "rte_rdma_graph_add_nodes() makes",
				       node->name);
	*engine_of(node) = binding->engine;
	return 0;
}

static uint16_t
input(struct rte_graph *graph, struct rte_node *node, void **frames, uint16_t n)
{
	uint16_t others = rte_rdma_engine_input(*engine_of(node), (struct rte_mbuf **)frames, n);

	if (others == n)
		rte_node_next_stream_move(graph, node, NEXT_EDGE);
	else if (others > 0)
		rte_node_enqueue(graph, node, NEXT_EDGE, frames, others);
	return n;
}

static uint16_t
output(struct rte_graph *graph, struct rte_node *node, void **unused __rte_unused,
       uint16_t none __rte_unused)
{
	uint16_t n = rte_rdma_engine_output(*engine_of(node), (struct rte_mbuf **)node->objs,
					    RTE_GRAPH_BURST_SIZE);

	if (n > 0) {
		node->idx = n;
		rte_node_next_stream_move(graph, node, NEXT_EDGE);
	}
	return n;
}

static struct rte_node_register input_node = {
	.name = "rdma_input",
	.process = input,
	.init = init_node,
};
RTE_NODE_REGISTER(input_node)

static struct rte_node_register output_node = {
	.name = "rdma_output",
	.flags = RTE_NODE_SOURCE_F,
	.process = output,
	.init = init_node,
};
RTE_NODE_REGISTER(output_node)

static int
add_node(const struct rte_node_register *parent, const struct rte_rdma_graph_conf *conf,
	 const char *next)
{
	char name[2 * RTE_NODE_NAMESIZE];
	struct binding *binding;
	rte_node_t node;

	snprintf(name, sizeof(name), "%s-%s", parent->name, conf->name);
	node = rte_node_from_name(name);
	if (node == RTE_NODE_ID_INVALID)
		node = rte_node_clone(parent->id, conf->name);
	if (node == RTE_NODE_ID_INVALID || rte_node_edge_update(node, NEXT_EDGE, &next, 1) != 1)
		return RTE_RDMA_REFUSE(ENOMEM, "cannot make node %s", name);

	binding = find_binding(node);
	if (binding == NULL) {
		binding = calloc(1, sizeof(*binding));
		if (binding == NULL)
			return RTE_RDMA_REFUSE(ENOMEM, "no memory for node %s", name);
		binding->node = node;
		SLIST_INSERT_HEAD(&bindings, binding, link);
	}
	binding->engine = conf->engine;
	return 0;
}

static int
check_next(const char *member, const char *next)
{
	if (next == NULL)
		return RTE_RDMA_REFUSE(EINVAL, "%s is NULL; it must name a node", member);
	if (rte_node_from_name(next) == RTE_NODE_ID_INVALID)
		return RTE_RDMA_REFUSE(ENOENT, "%s: there is no node %s", member, next);
	return 0;
}

int
rte_rdma_graph_add_nodes(const struct rte_rdma_graph_conf *conf)
{
	int rc;

	if (conf == NULL || conf->size < sizeof(*conf) || conf->flags != 0)
		return RTE_RDMA_REFUSE(EINVAL,
				       "graph conf: set it up with RTE_RDMA_INIT(), flags 0");
	if (conf->engine == NULL || !(conf->engine->dev->info.features & RTE_RDMA_FEATURE_EMBEDDED))
		return RTE_RDMA_REFUSE(EINVAL, "engine must belong to an embedded device");
	if (conf->name == NULL || conf->name[0] == '\0' || strlen(conf->name) > MAX_NAME_LEN)
		return RTE_RDMA_REFUSE(EINVAL, "name must have 1 to %zu characters", MAX_NAME_LEN);
	rc = check_next("pass_next", conf->pass_next);
	if (rc == 0)
		rc = check_next("output_next", conf->output_next);
	if (rc == 0)
		rc = add_node(&input_node, conf, conf->pass_next);
	return rc != 0 ? rc : add_node(&output_node, conf, conf->output_next);
}
