/* SPDX-License-Identifier: BSD-3-Clause */

/* The cache, the choice of a source address, and address handles. */

#include <endian.h>
#include <pthread.h>

#include "class_tests.h"

#define V1 RTE_RDMA_GID_TYPE_ROCE_V1
#define V2 RTE_RDMA_GID_TYPE_ROCE_V2
#define GID(address) ((const union rte_rdma_gid[]){test_gid(address)})

/* The index of an entry, which is released; or the error of the call that gave NULL. */
static int
index_of(const struct rte_rdma_gid_attr *attr)
{
	int index = attr != NULL ? attr->index : -rte_errno;

	rte_rdma_put_gid_attr(attr);
	return index;
}

static int
add(struct fake *fake, uint16_t index, const char *address)
{
	struct rte_rdma_gid_conf conf =
		RTE_RDMA_INIT(conf, .index = index, .gid = test_gid(address), .gid_type = V2);

	return rte_rdma_add_gid(fake->id, 1, &conf);
}

static struct fake *
roce_with_addresses(void)
{
	struct fake *fake = fake_new("roce");

	fake_set_gid(fake, 1, 0, "fe80::1", V1, 0);
	fake_set_gid(fake, 1, 1, "fe80::1", V2, 0);
	fake_set_gid(fake, 1, 2, "192.0.2.1", V1, 0);
	fake_set_gid(fake, 1, 3, "192.0.2.1", V2, 100);
	fake_set_gid(fake, 1, 4, "192.0.2.1", V2, 0);
	fake_set_gid(fake, 1, 6, "198.51.100.1", V2, 0);
	fake_set_gid(fake, 1, 7, "2001:db8::1", V2, 0);
	fake_set_gid(fake, 2, 9, "2001:db8:2::1", V2, 0);
	fake_announce(fake, 1, RTE_RDMA_EVENT_GID_CHANGE);
	fake_announce(fake, 2, RTE_RDMA_EVENT_GID_CHANGE);
	return fake;
}

static bool
above(const struct rte_rdma_gid_attr *attr, void *index)
{
	return attr->index > *(int *)index;
}

static void
gids_are_found_without_the_driver(void **state __rte_unused)
{
	const struct rte_rdma_netdev untagged = {RTE_RDMA_NO_ETHDEV, RTE_RDMA_NO_VLAN, 0};
	struct fake *fake = roce_with_addresses();
	unsigned int queries = fake->port_queries;
	uint16_t id = fake->id;
	union rte_rdma_gid gid;
	int floor = 2;

	assert_int_equal(index_of(rte_rdma_find_gid(id, GID("192.0.2.1"), V1, NULL)), 2);
	assert_int_equal(index_of(rte_rdma_find_gid(id, GID("192.0.2.1"), V2, NULL)), 3);
	assert_int_equal(index_of(rte_rdma_find_gid(id, GID("192.0.2.1"), V2, &untagged)), 4);
	assert_int_equal(index_of(rte_rdma_find_gid(id, GID("2001:db8:2::1"), V2, NULL)), 9);
	assert_int_equal(index_of(rte_rdma_find_gid(id, GID("2001:db8::1"), V1, NULL)), -ENOENT);
	assert_int_equal(index_of(rte_rdma_find_gid(id, GID("::"), 0, NULL)), -ENOENT);
	assert_int_equal(index_of(rte_rdma_find_gid_by_port(id, 1, GID("2001:db8:2::1"), V2, NULL)),
			 -ENOENT);
	assert_int_equal(index_of(rte_rdma_find_gid_by_port(id, 3, GID("fe80::1"), V2, NULL)),
			 -EINVAL);
	assert_int_equal(
		index_of(rte_rdma_find_gid_by_filter(id, 1, GID("192.0.2.1"), above, &floor)), 3);
	assert_int_equal(rte_rdma_query_gid(id, 1, 7, &gid), 0);
	assert_memory_equal(&gid, GID("2001:db8::1"), sizeof(gid));
	assert_int_equal(rte_rdma_query_gid(id, 1, 5, &gid), -ENOENT);
	assert_true(rte_rdma_is_zero_gid(&gid));
	assert_int_equal(rte_rdma_query_gid(id, 1, FAKE_GIDS, &gid), -EINVAL);
	assert_int_equal(rte_rdma_query_gid(id, 0, 0, &gid), -EINVAL);
	assert_int_equal(index_of(rte_rdma_get_gid_attr(id, 1, FAKE_GIDS)), -EINVAL);
	assert_int_equal(fake->port_queries, queries);
}

static void
sparse_table_keeps_its_indices(void **state __rte_unused)
{
	static const char *const addresses[] = {"192.0.2.6", "192.0.2.7", "192.0.2.8", "192.0.2.9"};
	struct fake *fake = fake_new("roce");

	for (int i = 6; i <= 9; i++)
		assert_int_equal(add(fake, i, addresses[i - 6]), i);
	assert_int_equal(index_of(rte_rdma_find_gid(fake->id, GID("192.0.2.7"), V2, NULL)), 7);
	assert_int_equal(rte_rdma_del_gid(fake->id, 1, 6), 0);
	assert_int_equal(index_of(rte_rdma_find_gid(fake->id, GID("192.0.2.7"), V2, NULL)), 7);
	assert_refused(rte_rdma_del_gid(fake->id, 1, 6), ENOENT, "index 6");
	assert_refused(add(fake, 7, "192.0.2.70"), EEXIST, "index 7");
	assert_refused(add(fake, 0, "192.0.2.7"), EEXIST, "index 7");
	assert_refused(add(fake, FAKE_GIDS, "192.0.2.70"), EINVAL, "0 to 15");
	assert_refused(add(fake, 0, "239.0.0.1"), EINVAL, "unicast");
	assert_refused(add(fake_new("ib"), 0, "192.0.2.1"), ENOTSUP, "RoCE v2");
}

static void
held_entry_outlives_its_deletion(void **state __rte_unused)
{
	struct fake *fake = fake_new("roce");
	const struct rte_rdma_gid_attr *held;

	assert_int_equal(add(fake, RTE_RDMA_GID_INDEX_ANY, "192.0.2.1"), 0);
	held = rte_rdma_get_gid_attr(fake->id, 1, 0);
	rte_rdma_hold_gid_attr(held);
	assert_int_equal(rte_rdma_del_gid(fake->id, 1, 0), 0);
	assert_int_equal(index_of(rte_rdma_get_gid_attr(fake->id, 1, 0)), -ENOENT);
	assert_int_equal(add(fake, RTE_RDMA_GID_INDEX_ANY, "192.0.2.2"), 1);
	rte_rdma_put_gid_attr(held);
	assert_refused(add(fake, 0, "192.0.2.3"), EBUSY, "held");
	assert_memory_equal(&held->gid, GID("192.0.2.1"), sizeof(held->gid));
	rte_rdma_put_gid_attr(held);
	assert_int_equal(add(fake, RTE_RDMA_GID_INDEX_ANY, "192.0.2.3"), 0);

	/* A kernel does not ask before it reuses a slot, nor a program before it closes. */
	held = rte_rdma_get_gid_attr(fake->id, 1, 0);
	fake_set_gid(fake, 1, 0, "192.0.2.4", V2, 0);
	fake_announce(fake, 1, RTE_RDMA_EVENT_GID_CHANGE);
	assert_int_equal(index_of(rte_rdma_find_gid(fake->id, GID("192.0.2.4"), V2, NULL)), 0);
	assert_int_equal(rte_rdma_dev_close(fake->id), 0);
	assert_memory_equal(&held->gid, GID("192.0.2.3"), sizeof(held->gid));
	rte_rdma_put_gid_attr(held);
}

static void
full_member_wins(void **state __rte_unused)
{
	static const uint16_t table[FAKE_PKEYS] = {0xffff, 0x0005, 0, 0x0006, 0x8005, 0x8007};
	struct fake *fake = fake_new("ib");
	uint16_t index, pkey;

	memcpy(fake->ports[2].pkeys, table, sizeof(table));
	fake_announce(fake, 2, RTE_RDMA_EVENT_PKEY_CHANGE);
	assert_true(rte_rdma_find_cached_pkey(fake->id, 2, 0x0005, &index) == 0 && index == 4);
	assert_true(rte_rdma_find_cached_pkey(fake->id, 2, 0x8006, &index) == 0 && index == 3);
	assert_true(rte_rdma_find_exact_cached_pkey(fake->id, 2, 5, &index) == 0 && index == 1);
	assert_int_equal(rte_rdma_find_exact_cached_pkey(fake->id, 2, 7, &index), -ENOENT);
	assert_int_equal(rte_rdma_find_cached_pkey(fake->id, 2, 0, &index), -ENOENT);
	assert_int_equal(rte_rdma_find_cached_pkey(fake->id, 1, 5, &index), -ENOENT);
	assert_int_equal(rte_rdma_find_cached_pkey(fake->id, 3, 5, &index), -EINVAL);
	assert_int_equal(rte_rdma_set_pkey(fake->id, 2, 7, 0x8009), 0);
	assert_true(rte_rdma_get_cached_pkey(fake->id, 2, 7, &pkey) == 0 && pkey == 0x8009);
	assert_int_equal(rte_rdma_get_cached_pkey(fake->id, 2, FAKE_PKEYS, &pkey), -EINVAL);
}

static struct snapshot {
	enum rte_rdma_port_state state;
	union rte_rdma_gid gid;
	uint16_t pkey;
	uint8_t lmc;
} seen;

static void
take_snapshot(const struct rte_rdma_event *event, void *arg __rte_unused)
{
	rte_rdma_get_cached_port_state(event->dev_id, event->port_num, &seen.state);
	rte_rdma_query_gid(event->dev_id, event->port_num, 0, &seen.gid);
	rte_rdma_get_cached_pkey(event->dev_id, event->port_num, 1, &seen.pkey);
	rte_rdma_get_cached_lmc(event->dev_id, event->port_num, &seen.lmc);
}

static void
cache_is_fresh_in_handlers(void **state __rte_unused)
{
	static const uint8_t events[] = {
		RTE_RDMA_EVENT_PORT_ERR,	  RTE_RDMA_EVENT_PORT_ACTIVE,
		RTE_RDMA_EVENT_LID_CHANGE,	  RTE_RDMA_EVENT_PKEY_CHANGE,
		RTE_RDMA_EVENT_SM_CHANGE,	  RTE_RDMA_EVENT_GID_CHANGE,
		RTE_RDMA_EVENT_CLIENT_REREGISTER,
	};

	for (uint8_t port = 0; port <= 2; port += 2) {
		struct fake *fake = fake_new(port == 0 ? "switch" : "ib");
		struct fake_port *real = &fake->ports[port];

		assert_int_equal(rte_rdma_register_event_handler(fake->id, take_snapshot, NULL), 0);
		for (size_t i = 0; i < RTE_DIM(events); i++) {
			real->attr.state = i % 2 ? RTE_RDMA_PORT_ACTIVE : RTE_RDMA_PORT_DOWN;
			real->attr.lmc = i + 1;
			real->pkeys[1] = 0x8001 + i;
			real->gids[0].gid.raw[7] = i + 1;
			fake_announce(fake, port, events[i]);
			assert_int_equal(seen.state, real->attr.state);
			assert_int_equal(seen.lmc, real->attr.lmc);
			assert_int_equal(seen.pkey, real->pkeys[1]);
			assert_int_equal(seen.gid.raw[7], i + 1);
		}
	}
}

struct reader {
	uint16_t id;
	bool stop;		   /* Atomic. */
	unsigned int rounds, torn; /* Atomic. */
};

/* Every GID that the writer makes has two equal halves, and a prefix length to match. */
static void *
read_cache(void *arg)
{
	struct reader *reader = arg;

	while (!__atomic_load_n(&reader->stop, __ATOMIC_RELAXED)) {
		const struct rte_rdma_gid_attr *held;
		union rte_rdma_gid gid;
		bool whole = true;
		uint16_t index;

		if (rte_rdma_query_gid(reader->id, 1, 1, &gid) == 0)
			whole = gid.global.subnet_prefix == gid.global.interface_id;
		held = rte_rdma_find_gid(reader->id, &gid, V2, NULL);
		if (held != NULL)
			whole &= memcmp(&held->gid, &gid, sizeof(gid)) == 0 &&
				 held->prefix_len == gid.raw[7] % 128;
		rte_rdma_put_gid_attr(held);
		/* Slot 1 is replaced and never emptied, and the default P_Key stays. */
		whole &= index_of(rte_rdma_get_gid_attr(reader->id, 1, 1)) == 1;
		whole &= rte_rdma_find_cached_pkey(reader->id, 1, 0x7fff, &index) == 0;
		rte_rdma_put_gid_attr(rte_rdma_select_gid(reader->id, 1, &gid));
		__atomic_fetch_add(&reader->torn, !whole, __ATOMIC_RELAXED);
		__atomic_fetch_add(&reader->rounds, 1, __ATOMIC_RELAXED);
	}
	return NULL;
}

static void
rewrite_tables(struct fake *fake, unsigned int round)
{
	struct rte_rdma_gid_attr *entry = &fake->ports[1].gids[1];
	int index = add(fake, RTE_RDMA_GID_INDEX_ANY, "2001:db8::99");

	entry->gid.global.subnet_prefix = htobe64(UINT64_C(0x20010db800000000) + round);
	entry->gid.global.interface_id = entry->gid.global.subnet_prefix;
	entry->gid_type = V2;
	entry->prefix_len = round % 128;
	fake->ports[1].pkeys[1] = round;
	fake_announce(fake, 1, RTE_RDMA_EVENT_GID_CHANGE);
	assert_int_equal(rte_rdma_del_gid(fake->id, 1, index), 0);
}

static void
readers_against_a_writer(void **state __rte_unused)
{
	struct fake *fake = fake_new("roce");
	struct reader reader = {.id = fake->id};
	pthread_t threads[2];

	rewrite_tables(fake, 0);
	for (size_t i = 0; i < RTE_DIM(threads); i++)
		assert_int_equal(pthread_create(&threads[i], NULL, read_cache, &reader), 0);
	for (unsigned int round = 1;
	     round < 3000 || __atomic_load_n(&reader.rounds, __ATOMIC_RELAXED) < 20000; round++)
		rewrite_tables(fake, round);
	__atomic_store_n(&reader.stop, true, __ATOMIC_RELAXED);
	for (size_t i = 0; i < RTE_DIM(threads); i++)
		pthread_join(threads[i], NULL);
	assert_int_equal(reader.torn, 0);
}

static void
source_suits_the_destination(void **state __rte_unused)
{
	static const struct {
		const char *destination;
		int index;
	} rows[] = {
		{"192.0.2.9", 3}, {"198.51.100.9", 6}, {"2001:db8::9", 7}, {"2001:db8:77::9", 7},
		{"fe80::9", 1},	  {"ff02::1", 1},      {"ff0e::1", 7},
	};
	struct fake *fake = roce_with_addresses();

	for (size_t i = 0; i < RTE_DIM(rows); i++)
		assert_int_equal(
			index_of(rte_rdma_select_gid(fake->id, 1, GID(rows[i].destination))),
			rows[i].index);
	assert_int_equal(index_of(rte_rdma_select_gid(fake->id, 2, GID("192.0.2.9"))), -ENOENT);
	assert_int_equal(rte_rdma_del_gid(fake->id, 1, 7) | rte_rdma_del_gid(fake->id, 1, 1), 0);
	assert_int_equal(index_of(rte_rdma_select_gid(fake->id, 1, GID("2001:db8::9"))), -ENOENT);
	assert_int_equal(index_of(rte_rdma_select_gid(fake->id, 1, GID("fe80::9"))), 0);
}

#define assert_bad_path(change, error, text)                               \
	do {                                                               \
		struct rte_rdma_ah_attr bad = path;                        \
		bad.change;                                                \
		assert_refused(rte_rdma_modify_ah(ah, &bad), error, text); \
	} while (0)

static void
handles_check_their_path_and_hold_their_source(void **state __rte_unused)
{
	struct rte_rdma_ah_attr path =
					{
						.grh = {test_gid("192.0.2.9"), 0xfffff, 3, 17,
							0x68},
						.port_num = 1,
						.ah_flags = RTE_RDMA_AH_GRH,
					},
				got;
	struct fake *fake = roce_with_addresses();
	struct rte_rdma_ah *ah = rte_rdma_create_ah(rte_rdma_alloc_pd(fake->id), &path);

	assert_bad_path(port_num = 3, EINVAL, "port_num is 3; accepted: 1 to 2");
	assert_bad_path(ah_flags = 0, EINVAL, "RTE_RDMA_AH_GRH");
	assert_bad_path(sl = 16, EINVAL, "sl");
	assert_bad_path(static_rate = 1, EINVAL, "static_rate");
	assert_bad_path(reserved[23] = 1, EINVAL, "reserved");
	assert_bad_path(grh.flow_label = 0x100000, EINVAL, "flow_label");
	assert_bad_path(grh.sgid_index = 5, ENOENT, "sgid_index");
	assert_bad_path(grh.sgid_index = 7, EINVAL, "family");
	assert_bad_path(grh.sgid_index = FAKE_GIDS, EINVAL, "0 to 15");
	fake->calls_until_failure = 0;
	assert_bad_path(grh.sgid_index = 4, EIO, "");
	assert_int_equal(rte_rdma_query_ah(ah, &got), 0);
	assert_memory_equal(&got.grh, &path.grh, sizeof(path.grh));
	assert_int_equal(got.vlan_id, 100);

	assert_int_equal(rte_rdma_del_gid(fake->id, 1, 3) | rte_rdma_del_gid(fake->id, 1, 4), 0);
	assert_int_equal(add(fake, 4, "192.0.2.4"), 4);
	assert_int_equal(add(fake, 3, "192.0.2.3"), -EBUSY);
	assert_int_equal(rte_rdma_destroy_ah(ah), 0);
	assert_int_equal(add(fake, 3, "192.0.2.3"), 3);
}

static void
infiniband_paths_follow_the_lmc(void **state __rte_unused)
{
	struct rte_rdma_wc wc = {.slid = 9, .sl = 2, .dlid_path_bits = 3};
	struct rte_rdma_ah_attr path = {.dlid = 9, .port_num = 1};
	struct fake *fake = fake_new("ib");
	struct rte_rdma_pd *pd = rte_rdma_alloc_pd(fake->id);
	struct rte_rdma_ah *ah = rte_rdma_create_ah(pd, &path);

	assert_bad_path(dlid = 0, EINVAL, "dlid");
	assert_bad_path(ah_flags = RTE_RDMA_AH_DMAC, ENOTSUP, "DMAC");
	assert_not_made(rte_rdma_create_ah_from_wc(pd, &wc, NULL, 1), EINVAL, "src_path_bits");
	fake->ports[1].attr.lmc = 2;
	fake_announce(fake, 1, RTE_RDMA_EVENT_LID_CHANGE);
	assert_int_equal(rte_rdma_query_ah(rte_rdma_create_ah_from_wc(pd, &wc, NULL, 1), &path), 0);
	assert_true(path.dlid == 9 && path.sl == 2 && path.src_path_bits == 3 &&
		    path.ah_flags == 0);
}

static void
reply_over_grh(void **state __rte_unused)
{
	struct rte_rdma_grh grh = {htobe32(0x668abcde), 0, 17, 3, test_gid("fe80::9"),
				   test_gid("fe80::1")};
	struct rte_rdma_wc wc = {.wc_flags = RTE_RDMA_WC_GRH};
	struct fake *fake = roce_with_addresses(), *ib = fake_new("ib");
	struct rte_rdma_ah_attr reply;

	assert_int_equal(rte_rdma_init_ah_from_wc(fake->id, 1, &wc, &grh, &reply), 0);
	assert_memory_equal(&reply.grh.dgid, &grh.sgid, sizeof(grh.sgid));
	assert_true(reply.grh.sgid_index == 1 && reply.grh.hop_limit == 255);
	assert_true(reply.grh.traffic_class == 0x68 && reply.grh.flow_label == 0xabcde);
	grh.next_hdr = 0x1b;
	assert_int_equal(rte_rdma_init_ah_from_wc(fake->id, 1, &wc, &grh, &reply), 0);
	assert_int_equal(reply.grh.sgid_index, 0);

	assert_int_equal(rte_rdma_init_ah_from_wc(ib->id, 1, &wc, &grh, &reply), -ENOENT);
	fake_set_gid(ib, 1, 5, "fe80::1", RTE_RDMA_GID_TYPE_IB, 0);
	fake_announce(ib, 1, RTE_RDMA_EVENT_GID_CHANGE);
	grh.dgid = test_gid("ff12::1");
	assert_int_equal(rte_rdma_init_ah_from_wc(ib->id, 1, &wc, &grh, &reply), 0);
	assert_int_equal(reply.grh.sgid_index, 5);
	wc.wc_flags = 0;
	assert_refused(rte_rdma_init_ah_from_wc(fake->id, 1, &wc, NULL, &reply), EINVAL, "GRH");
}

static void
reply_over_ipv4_ignores_undefined_bytes(void **state __rte_unused)
{
	/* 192.0.2.9 to 192.0.2.1 with TOS 0x68 and a right checksum. */
	static const uint8_t header[20] = {0x45, 0x68, 0,   0x54, 0, 0, 0x40, 0, 0x40, 17,
					   0xb6, 0x26, 192, 0,	  2, 9, 192,  0, 2,    1};
	struct fake *fake = roce_with_addresses();
	struct rte_rdma_wc wc = {.network = RTE_RDMA_NETWORK_IPV4, .vlan_id = 100};
	struct rte_rdma_ah_attr reply;
	struct rte_rdma_grh grh;
	uint8_t *bytes = (uint8_t *)&grh;

	memcpy(bytes + 20, header, sizeof(header));
	for (int i = 0; i < 512; i++) {
		wc.wc_flags = RTE_RDMA_WC_GRH | (i % 2 ? RTE_RDMA_WC_WITH_NETWORK : 0);
		memset(bytes, i / 2, 20);
		assert_int_equal(rte_rdma_init_ah_from_wc(fake->id, 1, &wc, &grh, &reply), 0);
		assert_memory_equal(&reply.grh.dgid, GID("192.0.2.9"), sizeof(reply.grh.dgid));
		assert_true(reply.grh.sgid_index == 4 && reply.grh.flow_label == 0);
		assert_int_equal(reply.grh.traffic_class, 0x68);
	}
	wc.wc_flags |= RTE_RDMA_WC_WITH_VLAN;
	assert_int_equal(rte_rdma_init_ah_from_wc(fake->id, 1, &wc, &grh, &reply), 0);
	assert_true(reply.grh.sgid_index == 3 && reply.vlan_id == 100);
	wc.vlan_id = 101;
	assert_int_equal(rte_rdma_init_ah_from_wc(fake->id, 1, &wc, &grh, &reply), -ENOENT);
	wc.vlan_id = 0;
	bytes[36] = 239;
	assert_int_equal(rte_rdma_init_ah_from_wc(fake->id, 1, &wc, &grh, &reply), 0);
	assert_int_equal(reply.grh.sgid_index, 4);
	bytes[36] = 10;
	assert_int_equal(rte_rdma_init_ah_from_wc(fake->id, 1, &wc, &grh, &reply), -ENOENT);
}

static const struct CMUnitTest tests[] = {
	CLASS_TEST(gids_are_found_without_the_driver),
	CLASS_TEST(sparse_table_keeps_its_indices),
	CLASS_TEST(held_entry_outlives_its_deletion),
	CLASS_TEST(full_member_wins),
	CLASS_TEST(cache_is_fresh_in_handlers),
	CLASS_TEST(readers_against_a_writer),
	CLASS_TEST(source_suits_the_destination),
	CLASS_TEST(handles_check_their_path_and_hold_their_source),
	CLASS_TEST(infiniband_paths_follow_the_lmc),
	CLASS_TEST(reply_over_grh),
	CLASS_TEST(reply_over_ipv4_ignores_undefined_bytes),
};
CLASS_GROUP(cache_tests, tests);
