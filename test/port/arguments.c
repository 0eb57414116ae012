/* SPDX-License-Identifier: BSD-3-Clause */

#include <stdio.h>
#include <stdlib.h>

#include <link/link.h>
#include <ops/ops.h>

#include "port_tests.h"

static int
create(const char *arguments)
{
	char *devargs;
	int id;

	assert_true(asprintf(&devargs, "rdma_soft_args,%s", arguments) > 0);
	id = rte_rdma_dev_create(devargs);
	free(devargs);
	return id;
}

static void
wrong_values_are_refused_with_what_is_accepted(void **state __rte_unused)
{
	static const char *const cases[][2] = {
		{"ip=192.0.2.256", "ADDRESS[/LENGTH]"},
		{"ip=192.0.2.1/33", "ADDRESS[/LENGTH]"},
		{"ip=2001:db8::1/129", "ADDRESS[/LENGTH]"},
		{"ip=192.0.2.1/", "ADDRESS[/LENGTH]"},
		{"ip=192.0.2.1@4095", "[@VLAN]"},
		{"ip=224.0.0.1", "unicast"},
		{"ip=0.0.0.0", "unicast"},
		{"ip=", "unicast"},
		{"mac=01:00:00:00:00:01", "unicast MAC"},
		{"mac=02:00:00:00:00", "unicast MAC"},
		{"mtu=343", "344 to 16000"},
		{"mtu=-1", "344 to 16000"},
		{"mtu=1500x", "344 to 16000"},
		{"queues=0", "1 to 64"},
		{"queues=65", "1 to 64"},
		{"rxd=65536", "1 to 32768"},
		{"window=4097", "1 to 4096"},
		{"hold=4097", "0 to 4096"},
		{"vlan=4095", "0 to 4094"},
		{"priority=8", "0 to 7"},
		{"pfc=8", "0 to 7"},
		{"tclass=256", "0 to 255"},
		{"cnp_dscp=64", "0 to 63"},
		{"ecn=maybe", "on or off"},
		{"embedded=2", "on or off"},
		{"gateway=ff02::1", "unicast"},
		{"route=198.51.100.0/24", "@GATEWAY"},
		{"route=198.51.100.0/24@2001:db8::1", "one IP version"},
		{"neigh=192.0.2.2", "ADDRESS@MAC"},
		{"neigh=192.0.2.2@00:00:00:00:00:00", "ADDRESS@MAC"},
		{"roce=3", "v2, v1 or both"},
		{"pkey=0x8000", "except 0x8000"},
		{"rate=0", "25G"},
		{"rate=25T", "25G"},
		{"loss=1.5", "0 to 1"},
		{"loss=-0.1", "0 to 1"},
		{"reorder=nan", "0 to 1"},
		{"corrupt=101%", "0 to 1"},
		{"seed=18446744073709551616", "0 to 18446744073709551615"},
		{"link=pigeon", "ethdev"},
	};

	for (size_t i = 0; i < RTE_DIM(cases); i++) {
		assert_refused(create(cases[i][0]), EINVAL, cases[i][0]);
		assert_refused(create(cases[i][0]), EINVAL, cases[i][1]);
	}
}

static void
wrong_combinations_are_refused(void **state __rte_unused)
{
	char many[64 * 32] = "embedded=1";

	assert_refused(create("colour=red"), EINVAL,
		       "\"colour\"; accepted: link, embedded, port, ip");
	assert_refused(create("=5"), EINVAL, "unknown argument");
	assert_refused(create("ip=192.0.2.1"), EINVAL, "port= is missing");
	assert_refused(create("port=net_absent"), ENODEV, "port=net_absent");
	assert_refused(create("embedded=1,link=ethdev"), EINVAL, "link=ethdev");
	assert_refused(create("embedded=1,pool=mine,mbufs=1k"), EINVAL, "either");
	assert_refused(create("embedded=1,pfc=3"), EINVAL, "pfc");
	assert_refused(create("embedded=1,ip=192.0.2.1,ip=192.0.2.1/25"), EINVAL, "once");
	assert_refused(create("embedded=1,pcap=/absent/folder/x"), ENOENT, "pcap=/absent/folder/x");
	for (int i = 1; i <= 32; i++)
		sprintf(many + strlen(many), ",ip=192.0.2.%d", i);
	assert_refused(create(many), EINVAL, "up to 31");
	assert_int_equal(rte_rdma_dev_count(), 0);
}

static void
ordinary_spellings_work(void **state __rte_unused)
{
	struct soft_args *args = soft_args_parse(
		"x", " Link = Embedded , MTU=4k,,mac=02-AB-00-00-00-01, mbufs=0x1000,ecn=Off, "
		     "loss=1%,reorder=2.5e-1,rate=2.5Gbit/s,pfc=3,pfc=5,queues=2,queues=3,"
		     "ip= [2001:DB8::1] / 48 @ 7,pcap=a b=c.pcapng,");

	assert_non_null(args);
	assert_string_equal(args->link->name, "embedded");
	assert_int_equal(args->mtu, 4096);
	assert_memory_equal(args->mac, "\x02\xab\0\0\0\x01", 6);
	assert_int_equal(args->mbufs, 4096);
	assert_false(args->ecn);
	assert_true(args->loss == 0.01 && args->reorder == 0.25);
	assert_int_equal(args->line_rate_mbps, 2500);
	assert_int_equal(args->pfc, 1 << 3 | 1 << 5);
	assert_int_equal(args->queues, 3);
	assert_int_equal(args->addresses.items[0].prefix_len, 48);
	assert_int_equal(args->addresses.items[0].vlan_id, 7);
	assert_string_equal(args->pcap, "a b=c.pcapng");
	soft_args_free(args);
}

static void
expect_gids(const char *arguments, const char *expected)
{
	char table[512] = "", text[RTE_RDMA_GID_STRLEN];
	const struct rte_rdma_gid_attr *entry;
	int id = create(arguments);

	assert_true(id >= 0);
	for (uint16_t i = 0; (entry = rte_rdma_get_gid_attr(id, 1, i)) != NULL; i++) {
		sprintf(table + strlen(table), "%s/%u@%d,v%d ",
			rte_rdma_gid_format(&entry->gid, text), entry->prefix_len,
			(int16_t)entry->netdev.vlan_id, entry->gid_type);
		rte_rdma_put_gid_attr(entry);
	}
	rte_rdma_dev_close(id);
	assert_string_equal(table, expected);
}

static void
addresses_fill_the_gid_table_in_order(void **state __rte_unused)
{
	expect_gids("embedded=1,ip=192.0.2.1", "192.0.2.1/120@-1,v2 ");
	expect_gids("embedded=1,mac=02:00:00:00:00:07", "fe80::ff:fe00:7/64@-1,v2 ");
	expect_gids("embedded=1,ip=192.0.2.1/30@0,ip=2001:db8::1,vlan=5",
		    "192.0.2.1/126@-1,v2 2001:db8::1/64@5,v2 fe80::c0ff:fe00:201/64@5,v2 ");
	expect_gids("embedded=1,ip=192.0.2.1,roce=both",
		    "192.0.2.1/120@-1,v2 192.0.2.1/120@-1,v1 fe80::c0ff:fe00:201/64@-1,v1 ");
}

static void
partitions_follow_the_default_one(void **state __rte_unused)
{
	static const uint16_t expected[] = {0xffff, 0x8001, 0x0002, 0};
	int id = create("embedded=1,pkey=0x8001,pkey=2");

	for (size_t i = 0; i < RTE_DIM(expected); i++) {
		uint16_t pkey;

		assert_int_equal(rte_rdma_get_cached_pkey(id, 1, i, &pkey), 0);
		assert_int_equal(pkey, expected[i]);
	}
	rte_rdma_dev_close(id);
}

int
run_argument_tests(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(wrong_values_are_refused_with_what_is_accepted),
		cmocka_unit_test(wrong_combinations_are_refused),
		cmocka_unit_test(ordinary_spellings_work),
		cmocka_unit_test(addresses_fill_the_gid_table_in_order),
		cmocka_unit_test(partitions_follow_the_default_one),
	};

	return cmocka_run_group_tests_name("arguments", tests, NULL, NULL);
}
