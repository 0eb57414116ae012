/* SPDX-License-Identifier: BSD-3-Clause */

/* The software HCA as a device: probe, start, stop and close. */

#include <errno.h>
#include <stdlib.h>

#include <rte_errno.h>
#include <rte_malloc.h>
#include <rte_memory.h>
#include <rte_string_fns.h>

#include <rdma_bus.h>

#include "soft_pool.h"
#include "soft_raw.h"
#include "soft_tap.h"
#include "transport/keys.h"
#include "verbs/verbs.h"

#define MAX_CQE (UINT32_C(1) << 22)
#define MAX_RSS_TABLE 4096
#define KEY_TAG_BITS 8
#define VLAN_TAG_LEN 4

void *
soft_alloc_rings(const struct soft_dev *dev, size_t size, const char *what)
{
	void *rings =
		rte_zmalloc_socket("rdma_soft", size, RTE_CACHE_LINE_SIZE, dev->link.numa_node);

	if (rings != NULL)
		return rings;
	/* No card reads them, so the EAL's size need not limit the number or the depth of queues.
	 */
	rings = aligned_alloc(RTE_CACHE_LINE_SIZE, RTE_CACHE_LINE_ROUNDUP(size));
	if (rings != NULL)
		return memset(rings, 0, size);
	RTE_RDMA_LOG(ERR, "%s: the process has no %zu bytes left for %s", dev->base.info.name, size,
		     what);
	return NULL;
}

void
soft_free_rings(void *rings)
{
	if (rte_mem_virt2memseg_list(rings) != NULL)
		rte_free(rings);
	else
		free(rings);
}

uint32_t
soft_new_id(const struct soft_dev *dev, const struct soft_table *table, uint32_t mask)
{
	uint32_t id;

	do
		id = rte_rdma_dev_random(dev->base.dev_id) & mask;
	while (id < 2 || soft_table_find(table, id) != NULL);
	return id;
}

static int
configure(struct rte_rdma_dev *rdma, const struct rte_rdma_dev_conf *conf)
{
	struct soft_dev *dev = soft_dev_of(rdma);
	uint32_t room = RTE_PKTMBUF_HEADROOM +
			RTE_MAX(dev->max_frame_len, (uint32_t)dev->link.rx_buffer_len);
	bool fits = conf->rx_pool != NULL && rte_pktmbuf_data_room_size(conf->rx_pool) >= room;

	/* The clock may be another one now. */
	__atomic_store_n(&dev->next_look, 0, __ATOMIC_RELAXED);
	dev->rx_pool = fits ? conf->rx_pool : NULL;
	return 0;
}

static void
set_running(struct soft_dev *dev, bool running)
{
	for (uint16_t i = 0; i < dev->nb_engines; i++) {
		__atomic_store_n(&soft_engine_at(dev, i)->running, running, __ATOMIC_RELAXED);
		/* A stop is meant, and needs no warning. */
		__atomic_store_n(&soft_engine_at(dev, i)->missed_looks, running ? 0 : UINT8_MAX,
				 __ATOMIC_RELAXED);
	}
}

static int
start_device(struct rte_rdma_dev *rdma)
{
	struct soft_dev *dev = soft_dev_of(rdma);
	int error = dev->link.ops->start != NULL ? dev->link.ops->start(dev) : 0;

	if (error != 0)
		return error;
	error = soft_tap_start(dev);
	if (error != 0) {
		if (dev->link.ops->stop != NULL)
			dev->link.ops->stop(dev);
		return error;
	}
	soft_dev_claim(dev);
	set_running(dev, true);
	soft_engine_at(dev, 0)->next_tick = 0;
	soft_engine_follow_link(soft_engine_at(dev, 0), dev->link.up);
	soft_dev_release(dev);
	return 0;
}

/* Every engine is claimed. Engine 0 also sends for those that have no queue of the link. */
static void
take_leave(struct soft_dev *dev)
{
	struct soft_engine *first = soft_engine_at(dev, 0);
	struct soft_entry *entry;

	SOFT_TABLE_FOREACH(entry, &dev->qps)
	{
		soft_qp_take_leave(container_of(entry, struct soft_qp, entry));
		while (first->outbox != NULL && soft_engine_drain(first) != 0)
			;
	}
	while (soft_engine_drain(first) != 0)
		;
}

static int
stop_device(struct rte_rdma_dev *rdma)
{
	struct soft_dev *dev = soft_dev_of(rdma);

	soft_dev_claim(dev);
	take_leave(dev);
	set_running(dev, false);
	soft_engine_follow_link(soft_engine_at(dev, 0), false);
	soft_dev_release(dev);
	if (dev->link.ops->stop != NULL)
		dev->link.ops->stop(dev);
	return 0;
}

/* It also undoes a probe that got part of the way. */
static void
close_device(struct rte_rdma_dev *rdma)
{
	struct soft_dev *dev = soft_dev_of(rdma);
	struct soft_table *tables[] = {&dev->qps, &dev->keys, &dev->ahs,
				       &dev->cqs, &dev->srqs, &dev->groups};

	if (dev->tap != NULL)
		soft_tap_close(dev);
	if (dev->net != NULL)
		soft_net_free(dev);
	if (dev->link.ops != NULL && dev->link.ops->close != NULL)
		dev->link.ops->close(dev);
	for (uint16_t i = 0; i < dev->nb_engines; i++)
		soft_engine_free(soft_engine_at(dev, i));
	if (dev->args->pool == NULL)
		soft_pool_retire(dev->pool);
	if (dev->ahs.count != 0)
		soft_sweep_ahs(dev);
	for (size_t i = 0; i < RTE_DIM(tables); i++)
		soft_table_free(tables[i]);
	soft_qpn_ranges_free(dev);
	soft_args_free(dev->args);
	free(dev);
}

static int
query_port(struct rte_rdma_dev *rdma, uint8_t port __rte_unused, struct rte_rdma_port_attr *attr)
{
	enum {
		WIDTH_1X = 1,
		WIDTH_4X = 2,
		SDR = 1,
		QDR = 4,
		EDR = 32,
		DISABLED = 3,
		LINK_UP = 5,
		CM_SUPPORTED = 1 << 16,
		IP_BASED_GIDS = 1 << 26
	};
	struct soft_dev *dev = soft_dev_of(rdma);
	bool active = __atomic_load_n(&dev->port_active, __ATOMIC_RELAXED);
	uint32_t mbps = dev->link.speed_mbps;

	attr->port_cap_flags = CM_SUPPORTED | IP_BASED_GIDS;
	attr->max_msg_sz = ROCE_MAX_MESSAGE;
	attr->bad_pkey_cntr =
		RTE_MIN(soft_counter_total(dev, SOFT_C_BAD_PKEY), (uint64_t)UINT32_MAX);
	attr->qkey_viol_cntr =
		RTE_MIN(soft_counter_total(dev, SOFT_C_BAD_QKEY), (uint64_t)UINT32_MAX);
	attr->gid_tbl_len = SOFT_GID_TABLE_LEN;
	attr->pkey_tbl_len = SOFT_PKEY_TABLE_LEN;
	attr->speed_mbps = mbps;
	attr->max_frame_len = dev->max_frame_len;
	attr->ethdev_port = dev->link.ethdev_port;
	memcpy(attr->mac, dev->link.mac, sizeof(attr->mac));
	attr->state = active ? RTE_RDMA_PORT_ACTIVE : RTE_RDMA_PORT_DOWN;
	attr->phys_state = active ? LINK_UP : DISABLED;
	attr->max_mtu = RTE_RDMA_MTU_4096;
	attr->active_mtu = dev->active_mtu;
	attr->link_layer = RTE_RDMA_LINK_LAYER_ETHERNET;
	/* The nearest InfiniBand lanes, for programs that know no other measure. */
	attr->active_width = mbps >= 40000 ? WIDTH_4X : WIDTH_1X;
	attr->active_speed = mbps < 10000				       ? SDR :
			     mbps >= 100000 || (mbps >= 25000 && mbps < 40000) ? EDR :
										 QDR;
	return 0;
}

static int
select_gid(struct rte_rdma_dev *rdma, uint8_t port __rte_unused, const union rte_rdma_gid *dgid)
{
	struct soft_dev *dev = soft_dev_of(rdma);

	return dev->link.ops->select_gid != NULL ? dev->link.ops->select_gid(dev, dgid) : -ENOTSUP;
}

static int
claim_service(struct rte_rdma_dev *rdma, uint64_t service_id, bool claim)
{
	struct soft_dev *dev = soft_dev_of(rdma);

	return dev->link.ops->claim_service != NULL ?
		       dev->link.ops->claim_service(dev, service_id, claim) :
		       0;
}

static bool
peer_is_stopped(struct rte_rdma_dev *rdma, const union rte_rdma_gid *dgid, const void *mad,
		uint64_t waited_ns)
{
	struct soft_dev *dev = soft_dev_of(rdma);
	bool stopped;

	if (dev->link.ops->peer_is_stopped == NULL)
		return false;
	soft_dev_claim(dev);
	stopped = dev->link.ops->peer_is_stopped(dev, dgid, 0, mad, waited_ns);
	soft_dev_release(dev);
	return stopped;
}

static struct rte_rdma_dev_ops operations = {
	.object_size =
		{
			.mr = sizeof(struct soft_mr),
			.mw = sizeof(struct soft_mw),
			.ah = sizeof(struct soft_ah),
			.cq = sizeof(struct soft_cq),
			.srq = sizeof(struct soft_srq),
			.qp = sizeof(struct soft_qp),
		},
	.configure = configure,
	.start = start_device,
	.stop = stop_device,
	.close = close_device,
	.query_port = query_port,
	.select_gid = select_gid,
	.claim_service = claim_service,
	.peer_is_stopped = peer_is_stopped,
	.query_gid = soft_op_query_gid,
	.query_pkey = soft_op_query_pkey,
	.add_gid = soft_op_add_gid,
	.del_gid = soft_op_del_gid,
	.set_pkey = soft_op_set_pkey,
	.set_neighbour = soft_op_set_neighbour,
	.resolve_path = soft_op_resolve_path,
	.alloc_xrcd = soft_op_alloc_xrcd,
	.reg_mr = soft_op_reg_mr,
	.rereg_mr = soft_op_rereg_mr,
	.dereg_mr = soft_op_dereg_mr,
	.alloc_mw = soft_op_alloc_mw,
	.dealloc_mw = soft_op_dealloc_mw,
	.create_ah = soft_op_create_ah,
	.modify_ah = soft_op_modify_ah,
	.query_ah = soft_op_query_ah,
	.destroy_ah = soft_op_destroy_ah,
	.create_cq = soft_op_create_cq,
	.resize_cq = soft_op_resize_cq,
	.req_notify_cq = soft_op_req_notify_cq,
	.destroy_cq = soft_op_destroy_cq,
	.create_srq = soft_op_create_srq,
	.modify_srq = soft_op_modify_srq,
	.query_srq = soft_op_query_srq,
	.destroy_srq = soft_op_destroy_srq,
	.create_qp = soft_op_create_qp,
	.modify_qp = soft_op_modify_qp,
	.query_qp = soft_op_query_qp,
	.check_send = soft_op_check_send,
	.destroy_qp = soft_op_destroy_qp,
	.reserve_qpn_range = soft_op_reserve_qpn_range,
	.release_qpn_range = soft_op_release_qpn_range,
	.attach_mcast = soft_op_attach_mcast,
	.detach_mcast = soft_op_detach_mcast,
	.create_flow = soft_op_create_flow,
	.destroy_flow = soft_op_destroy_flow,
	.set_rss = soft_op_set_rss,
	.engine_wait = soft_op_engine_wait,
	.engine_wake = soft_op_engine_wake,
	.engine_deadline = soft_op_engine_deadline,
	.xstats_get = soft_op_xstats_get,
	.xstats_reset = soft_op_xstats_reset,
};

static void
describe(struct soft_dev *dev)
{
	struct rte_rdma_dev_info *info = &dev->base.info;
	const uint8_t *mac = dev->link.mac;
	const uint8_t eui64[] = {mac[0] ^ 2, mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5]};

	rte_strlcpy(info->fw_ver, RDMADEV_VERSION, sizeof(info->fw_ver));
	memcpy(&info->node_guid, eui64, sizeof(eui64));
	info->sys_image_guid = info->node_guid;
	info->numa_node = dev->link.numa_node;
	info->device_cap_flags = RTE_RDMA_DEVICE_BAD_PKEY_CNTR | RTE_RDMA_DEVICE_BAD_QKEY_CNTR |
				 RTE_RDMA_DEVICE_AUTO_PATH_MIG | RTE_RDMA_DEVICE_CURR_QP_STATE_MOD |
				 RTE_RDMA_DEVICE_PORT_ACTIVE_EVENT |
				 RTE_RDMA_DEVICE_SYS_IMAGE_GUID | RTE_RDMA_DEVICE_RC_RNR_NAK_GEN |
				 RTE_RDMA_DEVICE_SRQ_RESIZE | RTE_RDMA_DEVICE_SEND_W_INV |
				 RTE_RDMA_DEVICE_MEM_WINDOW | RTE_RDMA_DEVICE_XRC |
				 RTE_RDMA_DEVICE_MEM_WINDOW_TYPE_2B | RTE_RDMA_DEVICE_RAW_IP_CSUM |
				 RTE_RDMA_DEVICE_MANAGED_FLOW_STEERING;
	info->features = RTE_RDMA_FEATURE_UC | RTE_RDMA_FEATURE_UD | RTE_RDMA_FEATURE_RAW_PACKET |
			 RTE_RDMA_FEATURE_RSS | RTE_RDMA_FEATURE_MBUF |
			 RTE_RDMA_FEATURE_ATOMIC_WRITE | RTE_RDMA_FEATURE_FLUSH |
			 RTE_RDMA_FEATURE_CROSS_CHANNEL | RTE_RDMA_FEATURE_CHOSEN_IDS |
			 RTE_RDMA_FEATURE_LOOPBACK_FLAG | RTE_RDMA_FEATURE_NEEDS_POLL |
			 RTE_RDMA_FEATURE_ON_DEMAND;
	if (dev->link.ops->rx == NULL)
		info->features |= RTE_RDMA_FEATURE_EMBEDDED;
	info->max_mr_size = UINT64_MAX;
	info->page_size_cap = ~UINT64_C(0xfff);
	/* Numbers are drawn at random, which stays quick while most are free. */
	info->max_qp =
		RTE_MIN((ROCE_24_BITS + 1) >> dev->link.id_prefix_bits >> 1, SOFT_MAX_OBJECTS);
	info->max_qp_wr = info->max_srq_wr = WQE_MAX_DEPTH;
	info->max_sge = info->max_sge_rd = info->max_srq_sge = WQE_MAX_SGE;
	info->max_inline_data = WQE_MAX_INLINE;
	info->max_cqe = MAX_CQE;
	info->max_cq = info->max_mr = info->max_mw = info->max_pd = info->max_ah = info->max_srq =
		SOFT_MAX_OBJECTS;
	info->max_qp_rd_atom = info->max_qp_init_rd_atom = SOFT_MAX_RD_ATOMIC;
	info->max_mcast_grp = SOFT_MAX_GROUPS;
	info->max_mcast_qp_attach = SOFT_MAX_GROUP_QPS;
	info->max_rss_table_size = MAX_RSS_TABLE;
	info->max_counters = SOFT_COUNTER_SETS;
	info->nb_engines = dev->nb_engines;
	info->node_type = RTE_RDMA_NODE_IB_CA;
	info->atomic_cap = RTE_RDMA_ATOMIC_GLOBAL;
	info->phys_port_cnt = 1;
	info->local_ca_ack_delay = 15;

	dev->immutable = (struct rte_rdma_port_immutable){
		sizeof(dev->immutable), SOFT_PKEY_TABLE_LEN, SOFT_GID_TABLE_LEN,
		RTE_RDMA_CORE_PORT_ROCE | RTE_RDMA_CORE_CAP_PROT_ROCE_UDP_ENCAP};
	dev->base.immutable = &dev->immutable;
	dev->base.id_prefix = dev->link.id_prefix;
	dev->base.id_prefix_bits = dev->link.id_prefix_bits;
}

static int
open_link(struct soft_dev *dev)
{
	int error;

	dev->link = (struct soft_link){.ops = dev->args->link,
				       .numa_node = SOCKET_ID_ANY,
				       .ethdev_port = RTE_RDMA_NO_ETHDEV,
				       .nb_queues = 1,
				       .max_segs = 1};
	error = dev->link.ops->open(dev, dev->args);
	if (error != 0) {
		dev->link.ops = NULL;
		return error;
	}
	dev->max_frame_len = dev->link.mtu + RTE_ETHER_HDR_LEN + VLAN_TAG_LEN;
	for (enum rte_rdma_mtu mtu = RTE_RDMA_MTU_256; mtu <= RTE_RDMA_MTU_4096; mtu++)
		if (rte_rdma_mtu_bytes(mtu) + ROCE_MAX_OVERHEAD <= dev->link.mtu)
			dev->active_mtu = mtu;
	if (dev->active_mtu == 0)
		return RTE_RDMA_REFUSE(EINVAL, "%s: the port's mtu is %u; RoCE needs at least %u",
				       dev->base.info.name, dev->link.mtu, 256 + ROCE_MAX_OVERHEAD);
	return 0;
}

static int
assemble(struct soft_dev *dev)
{
	int error = open_link(dev);

	error = error != 0 ? error : soft_pool_create(dev);
	if (error != 0)
		return error;
	if (soft_table_init(&dev->qps, 0) != 0 || soft_table_init(&dev->keys, KEY_TAG_BITS) != 0 ||
	    soft_table_init(&dev->ahs, 0) != 0 || soft_table_init(&dev->cqs, 0) != 0 ||
	    soft_table_init(&dev->srqs, 0) != 0 || soft_table_init(&dev->groups, 0) != 0)
		return -ENOMEM;
	for (uint16_t i = 0; i < dev->nb_engines; i++) {
		dev->base.engines[i] = (struct rte_rdma_engine *)soft_engine_create(dev, i);
		if (dev->base.engines[i] == NULL)
			return RTE_RDMA_REFUSE(ENOMEM, "%s: no memory for engine %u",
					       dev->base.info.name, i);
	}
	describe(dev);
	error = soft_net_init(dev, dev->args);
	return error != 0 ? error : soft_tap_open(dev, dev->args);
}

static int
probe(const char *name, const char *text)
{
	struct soft_args *args = soft_args_parse(name, text);
	struct soft_dev *dev;
	int result;

	if (args == NULL)
		return -rte_errno;
	dev = calloc(1, sizeof(*dev));
	if (dev == NULL) {
		soft_args_free(args);
		return -ENOMEM;
	}
	operations.object_size.flow = soft_raw_flow_size;
	dev->base.ops = &operations;
	dev->base.priv = dev;
	rte_strlcpy(dev->base.info.name, name, sizeof(dev->base.info.name));
	dev->args = args;
	dev->nb_engines = args->queues;
	dev->path_generation = 1;
	result = assemble(dev);
	if (result == 0)
		result = rte_rdma_dev_register(&dev->base);
	if (result < 0)
		close_device(&dev->base);
	return result;
}

static struct rte_rdma_driver driver = {.name = "rdma_soft", .probe = probe};

RDMA_BUS_REGISTER_DRIVER(rdma_soft, driver, SOFT_ARGS_SYNOPSIS);
