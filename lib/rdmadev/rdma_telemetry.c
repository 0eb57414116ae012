/* SPDX-License-Identifier: BSD-3-Clause */

/* The /rdmadev commands of DPDK's telemetry socket. */

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <rte_string_fns.h>
#include <telemetry_compat.h>

#include "rdma_cache.h"
#include "rdma_check.h"
#include "rdma_core.h"
#include "rdma_qp_state.h"
#include "rdma_xstats.h"

#define MAX_WORDS 3

/* A command's work, on a locked device; `words` are the parameters after the device. */
typedef int (*command_t)(struct rte_rdma_dev *dev, char **words, int count,
			 struct rte_tel_data *reply);

static int
read_number(const char *text, uint64_t max, uint64_t *value)
{
	return rte_rdma_parse_uint(text, value) == 0 && *value <= max ? 0 : -EINVAL;
}

static int
run_on_device(command_t command, const char *params, struct rte_tel_data *reply)
{
	char line[2 * RTE_RDMA_NAME_MAX], *words[MAX_WORDS];
	struct rte_rdma_dev *dev;
	uint64_t number;
	int count, id;

	if (params == NULL || rte_strlcpy(line, params, sizeof(line)) >= sizeof(line))
		return -EINVAL;
	count = rte_strsplit(line, sizeof(line), words, MAX_WORDS, ',');
	if (count < 1)
		return -EINVAL;
	id = rte_rdma_dev_get_by_name(words[0]);
	if (id < 0 && read_number(words[0], UINT16_MAX, &number) == 0)
		id = (int)number;
	if (id < 0 || rte_rdma_dev_get(id) == NULL)
		return -ENODEV;
	dev = rdma_dev_lock_id(id);
	return dev != NULL ? rdma_unlock(dev, command(dev, words + 1, count - 1, reply)) : -ENODEV;
}

static int
add_xstats(struct rte_rdma_dev *dev, const struct rte_rdma_xstats_scope *scope,
	   struct rte_tel_data *reply)
{
	struct rte_rdma_xstat *xstats;
	int count;

	if (dev->ops->xstats_get == NULL)
		return 0;
	count = rdma_xstats_collect(dev, scope, &xstats);
	for (int i = 0; i < count; i++)
		rte_tel_data_add_dict_uint(reply, xstats[i].name, xstats[i].value);
	free(xstats);
	return count < 0 ? count : 0;
}

static int
device_info(struct rte_rdma_dev *dev, char **words __rte_unused, int count,
	    struct rte_tel_data *reply)
{
	const struct rte_rdma_dev_info *info = &dev->info;
	const uint32_t *objects = dev->core->nb_objects;
	unsigned int active_ports = 0;

	if (count != 0)
		return -EINVAL;
	for (unsigned int port = rdma_first_port(dev); port <= rdma_last_port(dev); port++)
		active_ports += rdma_cached_port(dev, port)->state == RTE_RDMA_PORT_ACTIVE;
	rte_tel_data_start_dict(reply);
	rte_tel_data_add_dict_string(reply, "name", info->name);
	rte_tel_data_add_dict_string(reply, "driver", info->driver);
	rte_tel_data_add_dict_int(reply, "numa_node", info->numa_node);
	rte_tel_data_add_dict_uint(reply, "dev_id", dev->dev_id);
	rte_tel_data_add_dict_uint(reply, "started", dev->started);
	rte_tel_data_add_dict_uint(reply, "node_type", info->node_type);
	rte_tel_data_add_dict_uint(reply, "device_cap_flags", info->device_cap_flags);
	rte_tel_data_add_dict_uint(reply, "features", info->features);
	rte_tel_data_add_dict_uint(reply, "ports", info->phys_port_cnt);
	rte_tel_data_add_dict_uint(reply, "active_ports", active_ports);
	rte_tel_data_add_dict_uint(reply, "engines", info->nb_engines);
	rte_tel_data_add_dict_uint(reply, "pds", objects[RDMA_PD]);
	rte_tel_data_add_dict_uint(reply, "mrs", objects[RDMA_MR]);
	rte_tel_data_add_dict_uint(reply, "mws", objects[RDMA_MW]);
	rte_tel_data_add_dict_uint(reply, "cqs", objects[RDMA_CQ]);
	rte_tel_data_add_dict_uint(reply, "srqs", objects[RDMA_SRQ]);
	rte_tel_data_add_dict_uint(reply, "qps", objects[RDMA_QP]);
	rte_tel_data_add_dict_uint(reply, "ahs", objects[RDMA_AH]);
	return 0;
}

static int
device_stats(struct rte_rdma_dev *dev, char **words, int count, struct rte_tel_data *reply)
{
	struct rte_rdma_xstats_scope scope = {.kind = RTE_RDMA_XSTATS_DEVICE};
	uint64_t index;

	if (count != 0) {
		if (count != 2 || read_number(words[1], UINT16_MAX, &index) < 0)
			return -EINVAL;
		if (strcasecmp(words[0], "port") == 0)
			scope.kind = RTE_RDMA_XSTATS_PORT;
		else if (strcasecmp(words[0], "engine") == 0)
			scope.kind = RTE_RDMA_XSTATS_ENGINE;
		else if (strcasecmp(words[0], "counter") == 0)
			scope.kind = RTE_RDMA_XSTATS_COUNTER;
		else
			return -EINVAL;
		scope.index = index;
	}
	rte_tel_data_start_dict(reply);
	return add_xstats(dev, &scope, reply);
}

static int
describe_qp(struct rte_rdma_qp *qp, struct rte_tel_data *reply)
{
	struct rte_rdma_xstats_scope scope = {.kind = RTE_RDMA_XSTATS_QP, .qp = qp};
	struct rte_rdma_qp_attr attr = RTE_RDMA_INIT(attr);
	char text[RTE_RDMA_GID_STRLEN];

	RDMA_TRY(rte_rdma_query_qp(qp, &attr, NULL));
	rte_tel_data_start_dict(reply);
	rte_tel_data_add_dict_uint(reply, "qp_num", qp->init.qp_num);
	rte_tel_data_add_dict_string(reply, "type", rdma_qp_type_name(qp->init.qp_type));
	rte_tel_data_add_dict_string(reply, "state", rdma_qp_state_name(attr.qp_state));
	rte_tel_data_add_dict_uint(reply, "engine", qp->init.engine);
	rte_tel_data_add_dict_uint(reply, "port", attr.port_num);
	rte_tel_data_add_dict_uint(reply, "sq_psn", attr.sq_psn);
	rte_tel_data_add_dict_uint(reply, "rq_psn", attr.rq_psn);
	if (attr.path_mtu != 0) {
		rte_tel_data_add_dict_uint(reply, "path_mtu", rte_rdma_mtu_bytes(attr.path_mtu));
		rte_tel_data_add_dict_uint(reply, "dest_qp_num", attr.dest_qp_num);
		rte_tel_data_add_dict_string(reply, "dgid",
					     rte_rdma_gid_format(&attr.ah_attr.grh.dgid, text));
	}
	/* A device need not count per QP. */
	add_xstats(qp->obj.dev, &scope, reply);
	return 0;
}

/* A reply holds 512 numbers, so the lists take the position to start from. */
static int
device_qps(struct rte_rdma_dev *dev, char **words, int count, struct rte_tel_data *reply)
{
	bool paged = count == 2 && strcasecmp(words[0], "from") == 0;
	struct rte_rdma_object *object;
	uint64_t number = 0;

	if (count == 2 && !paged)
		return -EINVAL;
	if (count > 0)
		RDMA_TRY(read_number(words[count - 1], UINT32_MAX, &number));
	if (count != 1)
		rte_tel_data_start_array(reply, RTE_TEL_INT_VAL);
	TAILQ_FOREACH(object, &dev->core->objects[RDMA_QP], link) {
		struct rte_rdma_qp *qp = rdma_object_handle(object);

		if (count == 1) {
			if (qp->init.qp_num == number)
				return describe_qp(qp, reply);
		} else if (number > 0) {
			number--;
		} else if (rte_tel_data_add_array_int(reply, (int)qp->init.qp_num) < 0) {
			break;
		}
	}
	return count == 1 ? -ENOENT : 0;
}

static int
on_list(const char *command __rte_unused, const char *params, struct rte_tel_data *reply)
{
	uint64_t from = 0;

	if (params != NULL && params[0] != '\0')
		RDMA_TRY(read_number(params, UINT16_MAX, &from));
	rte_tel_data_start_array(reply, RTE_TEL_INT_VAL);
	for (int id = rte_rdma_dev_next((int)from); id >= 0; id = rte_rdma_dev_next(id + 1))
		rte_tel_data_add_array_int(reply, id);
	return 0;
}

static int
on_info(const char *command __rte_unused, const char *params, struct rte_tel_data *reply)
{
	return run_on_device(device_info, params, reply);
}

static int
on_stats(const char *command __rte_unused, const char *params, struct rte_tel_data *reply)
{
	return run_on_device(device_stats, params, reply);
}

static int
on_qp(const char *command __rte_unused, const char *params, struct rte_tel_data *reply)
{
	return run_on_device(device_qps, params, reply);
}

RTE_INIT(register_commands)
{
	rte_telemetry_register_cmd("/rdmadev/list", on_list,
				   "Returns the ids of RDMA devices. Parameters: [FIRST_ID]");
	rte_telemetry_register_cmd("/rdmadev/info", on_info,
				   "Describes an RDMA device. Parameters: ID|NAME");
	rte_telemetry_register_cmd(
		"/rdmadev/stats", on_stats,
		"Returns an RDMA device's counters. Parameters: ID|NAME[,port|engine|counter,N]");
	rte_telemetry_register_cmd(
		"/rdmadev/qp", on_qp,
		"Lists QP numbers or describes one QP. Parameters: ID|NAME[,QPN|,from,POSITION]");
}
