/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef CLASS_TESTS_H
#define CLASS_TESTS_H

/* The device class alone, over a driver that moves no data and whose ports a test can change. */

#include <rte_rdmadev_driver.h>
#include <test_harness.h>

#define FAKE_PORTS 2
#define FAKE_GIDS 16
#define FAKE_PKEYS 8

struct fake_port {
	struct rte_rdma_port_attr attr;
	struct rte_rdma_gid_attr gids[FAKE_GIDS];
	uint16_t pkeys[FAKE_PKEYS];
};

struct fake {
	struct rte_rdma_dev dev;
	struct rte_rdma_engine engine;
	struct rte_rdma_port_immutable immutable[FAKE_PORTS];
	struct fake_port ports[FAKE_PORTS + 1]; /* By port number. */
	uint16_t id;
	uint32_t next_number;
	unsigned int port_queries;
	unsigned int polls; /* Atomic. */
	/* The call that follows this many fails with -EIO; negative for none. */
	int calls_until_failure;
	struct rte_rdma_qp_change last_change;
	/* What the device did to this QP by itself, for the next query. */
	struct rte_rdma_qp *changed_qp;
	uint8_t changed_state, changed_mig_state;
};

/* A letter for each object that the driver was told to destroy, and for stop and close. */
extern char fake_history[64];

/* "ib" and "roce" have two ports, "iwarp" one and "switch" port 0. */
struct fake *fake_new(const char *profile);
/* Change the driver's table, without an event; a NULL address empties the slot. */
void fake_set_gid(struct fake *fake, uint8_t port, uint16_t index, const char *address,
		  enum rte_rdma_gid_type type, uint16_t vlan_id);
/* Raise a port's event and dispatch it. */
void fake_announce(struct fake *fake, uint8_t port, enum rte_rdma_event_type type);
struct rte_rdma_cq *fake_cq(struct fake *fake);
/* With a PD and a CQ of its own. */
struct rte_rdma_qp *fake_qp(struct fake *fake, enum rte_rdma_qp_type type);

struct class_group {
	const struct CMUnitTest *tests;
	size_t count;
};

int close_all_devices(void **state);

#define CLASS_TEST(name) cmocka_unit_test_teardown(name, close_all_devices)
#define CLASS_GROUP(name, tests) const struct class_group name = {tests, RTE_DIM(tests)}

extern const struct class_group device_tests, cache_tests, event_tests, object_tests, qp_tests,
	libibverbs_tests;

#endif /* CLASS_TESTS_H */
