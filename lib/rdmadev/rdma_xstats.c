/* SPDX-License-Identifier: BSD-3-Clause */

/* Named counters. */

#include "rdma_xstats.h"

#include <stdlib.h>
#include <strings.h>

#include "rdma_check.h"
#include "rdma_core.h"

static int
read_scope(struct rte_rdma_dev *dev, const struct rte_rdma_xstats_scope *scope,
	   struct rte_rdma_xstat *xstats, unsigned int n)
{
	RDMA_TRY(RDMA_CHECK_OP(dev, xstats_get));
	if (n > 0)
		RDMA_TRY(rdma_check_given("xstats", xstats));
	if (scope->kind == RTE_RDMA_XSTATS_PORT)
		RDMA_TRY(rdma_check_port(dev, "port", scope->index));
	if (scope->kind == RTE_RDMA_XSTATS_ENGINE)
		RDMA_TRY(rdma_check_range("engine", scope->index, 0, dev->info.nb_engines - 1));
	if (scope->kind == RTE_RDMA_XSTATS_COUNTER) {
		RDMA_TRY(rdma_check_supported(dev, dev->info.max_counters > 0, "counter sets"));
		RDMA_TRY(rdma_check_range("the counter index", scope->index, 0,
					  dev->info.max_counters - 1));
	}
	return dev->ops->xstats_get(dev, scope, xstats, n);
}

static int
get(uint16_t dev_id, struct rte_rdma_xstats_scope scope, struct rte_rdma_xstat *xstats,
    unsigned int n)
{
	struct rte_rdma_dev *dev = rdma_dev_lock_id(dev_id);

	return dev != NULL ? rdma_unlock(dev, read_scope(dev, &scope, xstats, n)) : -ENODEV;
}

#define SCOPE(what, ...) ((struct rte_rdma_xstats_scope){RTE_RDMA_XSTATS_##what, __VA_ARGS__})

int
rte_rdma_xstats_get(uint16_t dev_id, struct rte_rdma_xstat *xstats, unsigned int n)
{
	return get(dev_id, SCOPE(DEVICE, 0), xstats, n);
}

int
rte_rdma_port_xstats_get(uint16_t dev_id, uint8_t port, struct rte_rdma_xstat *xstats,
			 unsigned int n)
{
	return get(dev_id, SCOPE(PORT, port), xstats, n);
}

int
rte_rdma_engine_xstats_get(struct rte_rdma_engine *engine, struct rte_rdma_xstat *xstats,
			   unsigned int n)
{
	RDMA_TRY(rdma_check_given("engine", engine));
	return get(engine->dev->dev_id, SCOPE(ENGINE, engine->index), xstats, n);
}

int
rte_rdma_qp_xstats_get(struct rte_rdma_qp *qp, struct rte_rdma_xstat *xstats, unsigned int n)
{
	RDMA_TRY(rdma_check_given("qp", qp));
	return get(qp->obj.dev->dev_id, SCOPE(QP, 0, qp), xstats, n);
}

int
rte_rdma_counter_xstats_get(uint16_t dev_id, uint8_t index, struct rte_rdma_xstat *xstats,
			    unsigned int n)
{
	return get(dev_id, SCOPE(COUNTER, index), xstats, n);
}

int
rdma_xstats_collect(struct rte_rdma_dev *dev, const struct rte_rdma_xstats_scope *scope,
		    struct rte_rdma_xstat **xstats)
{
	int room = read_scope(dev, scope, NULL, 0), count;

	*xstats = NULL;
	if (room <= 0)
		return room;
	*xstats = calloc(room, sizeof(**xstats));
	if (*xstats == NULL)
		return RTE_RDMA_REFUSE(ENOMEM, "no memory for %d counters", room);
	count = read_scope(dev, scope, *xstats, room);
	return count < room ? count : room;
}

static int
get_by_name(struct rte_rdma_dev *dev, const char *name, uint64_t *value)
{
	struct rte_rdma_xstat *xstats;
	int count, ret;

	RDMA_TRY(rdma_check_given("name", name));
	RDMA_TRY(rdma_check_given("value", value));
	count = rdma_xstats_collect(dev, &SCOPE(DEVICE, 0), &xstats);
	ret = count < 0 ? count : -ENOENT;
	for (int i = 0; i < count && ret < 0; i++) {
		if (strcasecmp(xstats[i].name, name) == 0) {
			*value = xstats[i].value;
			ret = 0;
		}
	}
	free(xstats);
	return ret;
}

int
rte_rdma_xstats_get_by_name(uint16_t dev_id, const char *name, uint64_t *value)
{
	struct rte_rdma_dev *dev = rdma_dev_lock_id(dev_id);

	return dev != NULL ? rdma_unlock(dev, get_by_name(dev, name, value)) : -ENODEV;
}

int
rte_rdma_xstats_reset(uint16_t dev_id)
{
	struct rte_rdma_dev *dev = rdma_dev_lock_id(dev_id);
	int ret;

	if (dev == NULL)
		return -ENODEV;
	ret = RDMA_CHECK_OP(dev, xstats_reset);
	return rdma_unlock(dev, ret < 0 ? ret : dev->ops->xstats_reset(dev));
}
