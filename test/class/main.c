/* SPDX-License-Identifier: BSD-3-Clause */

/* The test driver, and the program that runs the class's tests over it. */

#include <stdio.h>
#include <stdlib.h>
#include <rte_eal.h>
#include <rte_string_fns.h>

#include "class_tests.h"

#define ROCE_BOTH (RTE_RDMA_CORE_PORT_ROCE | RTE_RDMA_CORE_PORT_ROCE_UDP_ENCAP)

char fake_history[64];

static struct fake *
fake_of(struct rte_rdma_dev *dev)
{
	return dev->priv;
}

static int
outcome(struct rte_rdma_dev *dev)
{
	return fake_of(dev)->calls_until_failure-- == 0 ? -EIO : 0;
}

static int
note(struct rte_rdma_dev *dev, const char *letter)
{
	if (outcome(dev) < 0)
		return -EIO;
	rte_strlcat(fake_history, letter, sizeof(fake_history));
	return 0;
}

#define CREATE(name, type)                              \
	static int name(struct rte_rdma_##type *object) \
	{                                               \
		return outcome(object->obj.dev);        \
	}
#define DESTROY(name, type, letter)                     \
	static int name(struct rte_rdma_##type *object) \
	{                                               \
		return note(object->obj.dev, letter);   \
	}

CREATE(alloc_pd, pd)
CREATE(alloc_xrcd, xrcd)
CREATE(alloc_mw, mw)
CREATE(create_ah, ah)
CREATE(create_srq, srq)
CREATE(create_flow, flow)
DESTROY(dealloc_pd, pd, "P")
DESTROY(dealloc_xrcd, xrcd, "X")
DESTROY(dereg_mr, mr, "M")
DESTROY(dealloc_mw, mw, "W")
DESTROY(destroy_ah, ah, "A")
DESTROY(destroy_cq, cq, "C")
DESTROY(destroy_srq, srq, "S")
DESTROY(destroy_qp, qp, "Q")
DESTROY(destroy_flow, flow, "F")

static int
stop(struct rte_rdma_dev *dev)
{
	return note(dev, "s");
}

static void
close_device(struct rte_rdma_dev *dev)
{
	note(dev, "c");
	free(fake_of(dev));
}

static int
query_port(struct rte_rdma_dev *dev, uint8_t port, struct rte_rdma_port_attr *attr)
{
	fake_of(dev)->port_queries++;
	*attr = fake_of(dev)->ports[port].attr;
	return 0;
}

static int
query_gid(struct rte_rdma_dev *dev, uint8_t port, uint16_t index, struct rte_rdma_gid_attr *attr)
{
	fake_of(dev)->port_queries++;
	*attr = fake_of(dev)->ports[port].gids[index];
	return rte_rdma_is_zero_gid(&attr->gid) ? -ENOENT : 0;
}

static int
query_pkey(struct rte_rdma_dev *dev, uint8_t port, uint16_t index, uint16_t *pkey)
{
	fake_of(dev)->port_queries++;
	*pkey = fake_of(dev)->ports[port].pkeys[index];
	return 0;
}

static int
add_gid(struct rte_rdma_dev *dev, uint8_t port, const struct rte_rdma_gid_conf *conf)
{
	fake_of(dev)->ports[port].gids[conf->index] = (struct rte_rdma_gid_attr){
		.gid = conf->gid,
		.netdev = {RTE_RDMA_NO_ETHDEV, conf->vlan_id, conf->ifindex},
		.gid_type = conf->gid_type,
		.prefix_len = conf->prefix_len,
	};
	return 0;
}

static int
del_gid(struct rte_rdma_dev *dev, uint8_t port, uint16_t index)
{
	fake_of(dev)->ports[port].gids[index] = (struct rte_rdma_gid_attr){0};
	return 0;
}

static int
set_pkey(struct rte_rdma_dev *dev, uint8_t port, uint16_t index, uint16_t pkey)
{
	fake_of(dev)->ports[port].pkeys[index] = pkey;
	return 0;
}

static int
reg_mr(struct rte_rdma_mr *mr)
{
	mr->attr.lkey = ++fake_of(mr->obj.dev)->next_number;
	mr->attr.rkey = ~mr->attr.lkey;
	return outcome(mr->obj.dev);
}

static int
modify_ah(struct rte_rdma_ah *ah, const struct rte_rdma_ah_attr *attr __rte_unused,
	  const struct rte_rdma_gid_attr *sgid __rte_unused)
{
	return outcome(ah->obj.dev);
}

static int
create_cq(struct rte_rdma_cq *cq)
{
	cq->attr.cqe = rte_align32pow2(cq->attr.cqe);
	return outcome(cq->obj.dev);
}

static int
create_qp(struct rte_rdma_qp *qp)
{
	qp->init.qp_num = ++fake_of(qp->obj.dev)->next_number;
	qp->init.cap.max_send_wr = rte_align32pow2(qp->init.cap.max_send_wr);
	return outcome(qp->obj.dev);
}

static int
modify_qp(struct rte_rdma_qp *qp, const struct rte_rdma_qp_change *change)
{
	fake_of(qp->obj.dev)->last_change = *change;
	return outcome(qp->obj.dev);
}

static int
query_qp(struct rte_rdma_qp *qp, struct rte_rdma_qp_attr *attr)
{
	struct fake *fake = fake_of(qp->obj.dev);

	if (fake->changed_qp == qp) {
		attr->qp_state = fake->changed_state;
		attr->path_mig_state = fake->changed_mig_state;
		fake->changed_qp = NULL;
	}
	return 0;
}

static int
attach_mcast(struct rte_rdma_qp *qp, const union rte_rdma_gid *gid __rte_unused,
	     uint16_t lid __rte_unused)
{
	return note(qp->obj.dev, "+");
}

static int
detach_mcast(struct rte_rdma_qp *qp, const union rte_rdma_gid *gid __rte_unused,
	     uint16_t lid __rte_unused)
{
	return note(qp->obj.dev, "-");
}

static int
set_rss(struct rte_rdma_qp *qp, const struct rte_rdma_rss_plan *plan)
{
	if (plan == NULL)
		return note(qp->obj.dev, "r");
	for (uint32_t i = 0; i < plan->conf->table_size; i++)
		assert_int_equal(plan->table[i]->init.qp_num, plan->conf->table[i]);
	return outcome(qp->obj.dev);
}

static int
xstats_get(struct rte_rdma_dev *dev __rte_unused, const struct rte_rdma_xstats_scope *scope,
	   struct rte_rdma_xstat *xstats, unsigned int n)
{
	const struct rte_rdma_xstat all[] = {{"kind", scope->kind}, {"index", scope->index}};

	for (unsigned int i = 0; i < n && i < RTE_DIM(all); i++)
		xstats[i] = all[i];
	return RTE_DIM(all);
}

static const struct rte_rdma_dev_ops ops = {
	.stop = stop,
	.close = close_device,
	.query_port = query_port,
	.query_gid = query_gid,
	.query_pkey = query_pkey,
	.add_gid = add_gid,
	.del_gid = del_gid,
	.set_pkey = set_pkey,
	.alloc_pd = alloc_pd,
	.dealloc_pd = dealloc_pd,
	.alloc_xrcd = alloc_xrcd,
	.dealloc_xrcd = dealloc_xrcd,
	.reg_mr = reg_mr,
	.dereg_mr = dereg_mr,
	.alloc_mw = alloc_mw,
	.dealloc_mw = dealloc_mw,
	.create_ah = create_ah,
	.modify_ah = modify_ah,
	.destroy_ah = destroy_ah,
	.create_cq = create_cq,
	.destroy_cq = destroy_cq,
	.create_srq = create_srq,
	.destroy_srq = destroy_srq,
	.create_qp = create_qp,
	.modify_qp = modify_qp,
	.query_qp = query_qp,
	.destroy_qp = destroy_qp,
	.attach_mcast = attach_mcast,
	.detach_mcast = detach_mcast,
	.create_flow = create_flow,
	.destroy_flow = destroy_flow,
	.set_rss = set_rss,
	.xstats_get = xstats_get,
};

static unsigned int
poll_engine(void *arg)
{
	struct fake *fake = arg;

	__atomic_fetch_add(&fake->polls, 1, __ATOMIC_RELAXED);
	rte_rdma_dispatch_events(&fake->dev);
	return 1;
}

static const struct rte_rdma_dev_info full_info = {
	.device_cap_flags =
		RTE_RDMA_DEVICE_XRC | RTE_RDMA_DEVICE_MEM_WINDOW | RTE_RDMA_DEVICE_AUTO_PATH_MIG,
	.features = RTE_RDMA_FEATURE_UC | RTE_RDMA_FEATURE_UD | RTE_RDMA_FEATURE_RAW_PACKET |
		    RTE_RDMA_FEATURE_RSS,
	.max_mr_size = UINT64_C(1) << 40,
	.max_qp = 16384,
	.max_qp_wr = 1024,
	.max_sge = 4,
	.max_inline_data = 64,
	.max_cq = 64,
	.max_cqe = 4096,
	.max_mr = 64,
	.max_mw = 4,
	.max_pd = 64,
	.max_ah = 4,
	.max_srq = 4,
	.max_srq_wr = 128,
	.max_srq_sge = 2,
	.max_qp_rd_atom = 8,
	.max_qp_init_rd_atom = 4,
	.max_mcast_grp = 2,
	.max_mcast_qp_attach = 2,
	.max_rss_table_size = 8,
	.max_counters = 4,
	.nb_engines = 1,
};

static const struct profile {
	const char *name;
	uint8_t node_type, nb_ports;
	uint32_t core_caps;
} profiles[] = {
	{"ib", RTE_RDMA_NODE_IB_CA, 2, RTE_RDMA_CORE_PORT_IB},
	{"roce", RTE_RDMA_NODE_IB_CA, 2, ROCE_BOTH},
	{"iwarp", RTE_RDMA_NODE_RNIC, 1, RTE_RDMA_CORE_PORT_IWARP},
	{"switch", RTE_RDMA_NODE_IB_SWITCH, 1, RTE_RDMA_CORE_PORT_IB},
};

static void
describe(struct fake *fake, const struct profile *profile)
{
	struct rte_rdma_dev_info *info = &fake->dev.info;
	bool iwarp = profile->node_type == RTE_RDMA_NODE_RNIC;

	*info = full_info;
	info->node_type = profile->node_type;
	info->phys_port_cnt = profile->nb_ports;
	if (iwarp) {
		info->device_cap_flags = info->features = 0;
		info->max_srq = info->max_counters = 0;
	}
	for (int i = 0; i < FAKE_PORTS; i++)
		fake->immutable[i] = (struct rte_rdma_port_immutable){
			.pkey_tbl_len = iwarp ? 0 : FAKE_PKEYS,
			.gid_tbl_len = FAKE_GIDS,
			.core_cap_flags = profile->core_caps,
		};
	for (int port = 0; port <= FAKE_PORTS; port++) {
		fake->ports[port].attr.state = RTE_RDMA_PORT_ACTIVE;
		fake->ports[port].attr.max_mtu = RTE_RDMA_MTU_2048;
		fake->ports[port].pkeys[0] = RTE_RDMA_DEFAULT_PKEY;
	}
}

static int
probe(const char *name, const char *args)
{
	for (size_t i = 0; i < RTE_DIM(profiles); i++) {
		struct fake *fake;
		int ret;

		if (strcmp(args, profiles[i].name) != 0)
			continue;
		fake = calloc(1, sizeof(*fake));
		assert_non_null(fake);
		describe(fake, &profiles[i]);
		rte_strlcpy(fake->dev.info.name, name, sizeof(fake->dev.info.name));
		fake->calls_until_failure = -1;
		fake->next_number = 0x1000;
		fake->engine.fp = (struct rte_rdma_engine_fp){.poll = poll_engine, .engine = fake};
		fake->dev.ops = &ops;
		fake->dev.priv = fake;
		fake->dev.immutable = fake->immutable;
		fake->dev.engines[0] = &fake->engine;
		ret = rte_rdma_dev_register(&fake->dev);
		if (ret < 0)
			free(fake);
		else
			fake->id = ret;
		return ret;
	}
	return -EINVAL;
}

struct fake *
fake_new(const char *profile)
{
	static unsigned int serial;
	char devargs[64];
	int id;

	snprintf(devargs, sizeof(devargs), "rdma_fake%u,%s", serial++, profile);
	id = rte_rdma_dev_create(devargs);
	assert_true(id >= 0);
	fake_history[0] = '\0';
	return fake_of(rte_rdma_dev_get(id));
}

void
fake_set_gid(struct fake *fake, uint8_t port, uint16_t index, const char *address,
	     enum rte_rdma_gid_type type, uint16_t vlan_id)
{
	struct rte_rdma_gid_conf conf = {
		.index = index,
		.vlan_id = vlan_id != 0 ? vlan_id : RTE_RDMA_NO_VLAN,
		.gid = test_gid(address),
		.gid_type = type,
	};

	conf.prefix_len = rte_rdma_gid_is_ipv4(&conf.gid) ? 120 : 64;
	add_gid(&fake->dev, port, &conf);
}

void
fake_announce(struct fake *fake, uint8_t port, enum rte_rdma_event_type type)
{
	rte_rdma_raise_port_event(&fake->dev, port, type);
	rte_rdma_dispatch_events(&fake->dev);
}

struct rte_rdma_cq *
fake_cq(struct fake *fake)
{
	struct rte_rdma_cq_attr attr = RTE_RDMA_INIT(attr, .cqe = 16);
	struct rte_rdma_cq *cq = rte_rdma_create_cq(fake->id, &attr);

	assert_non_null(cq);
	return cq;
}

struct rte_rdma_qp *
fake_qp(struct fake *fake, enum rte_rdma_qp_type type)
{
	struct rte_rdma_qp_init_attr init =
		RTE_RDMA_INIT(init, .send_cq = fake_cq(fake), .qp_type = type, .context = fake);
	struct rte_rdma_qp *qp;

	init.recv_cq = init.send_cq;
	qp = rte_rdma_create_qp(rte_rdma_alloc_pd(fake->id), &init);
	assert_non_null(qp);
	return qp;
}

int
close_all_devices(void **state __rte_unused)
{
	int id;

	RTE_RDMA_FOREACH_DEV(id)
	rte_rdma_dev_close(id);
	return rte_rdma_dev_count();
}

int
main(int argc, char **argv)
{
	static const struct class_group *const groups[] = {
		&device_tests, &cache_tests, &event_tests,
		&object_tests, &qp_tests,    &libibverbs_tests,
	};
	static struct rte_rdma_driver driver = {.name = "rdma_fake", .probe = probe};
	static struct CMUnitTest tests[128];
	size_t count = 0;
	int failed;

	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	for (size_t group = 0; group < RTE_DIM(groups); group++)
		for (size_t i = 0; i < groups[group]->count; i++)
			tests[count++] = groups[group]->tests[i];
	test_eal_start(64);
	rte_rdma_driver_register(&driver);
	failed = _cmocka_run_group_tests("class", tests, count, NULL, NULL);
	rte_eal_cleanup();
	return failed != 0;
}
