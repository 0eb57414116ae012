/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef RDMA_BUS_H
#define RDMA_BUS_H

/**
 * @file
 * Registration of an RDMA driver: with the library, so that rte_rdma_dev_create() finds it, and,
 * where the driver SDK headers are at hand, with DPDK's vdev bus, so that `--vdev` does.
 *
 * As with an ethdev, rte_rdma_dev_close() frees the device and leaves its name on the bus until
 * rte_vdev_uninit() or rte_eal_cleanup(), and either of those closes a device that is still open.
 */

#include <rte_common.h>
#include <rte_rdmadev_driver.h>

#ifdef RDMADEV_HAVE_SDK

#include <bus_vdev_driver.h>

int rdma_bus_probe(struct rte_vdev_device *vdev);
int rdma_bus_remove(struct rte_vdev_device *vdev);

#define RDMA_BUS_REGISTER_VDEV(name, param_string)           \
	static struct rte_vdev_driver name##_vdev_driver = { \
		.probe = rdma_bus_probe,                     \
		.remove = rdma_bus_remove,                   \
	};                                                   \
	RTE_PMD_REGISTER_VDEV(name, name##_vdev_driver);     \
	RTE_PMD_REGISTER_PARAM_STRING(name, param_string)

#else

#define RDMA_BUS_REGISTER_VDEV(name, param_string) \
	_Static_assert(sizeof(param_string) > 0, "the parameters are a string literal")

#endif

/**
 * Register a driver when its object is loaded.
 *
 * @param name
 *   What the names of its devices start with, without quotes; the same as `driver.name`.
 * @param driver
 *   A `struct rte_rdma_driver` variable.
 * @param param_string
 *   A string literal that lists its arguments, for dpdk-pmdinfo.
 */
#define RDMA_BUS_REGISTER_DRIVER(name, driver, param_string) \
	RTE_INIT(name##_register)                            \
	{                                                    \
		rte_rdma_driver_register(&(driver));         \
	}                                                    \
	RDMA_BUS_REGISTER_VDEV(name, param_string)

#endif /* RDMA_BUS_H */
