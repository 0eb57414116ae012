/* SPDX-License-Identifier: BSD-3-Clause */

/* DPDK registers a trace point by compiling its body a second time, with other macros. */

#include <rte_trace_point_register.h>

#include "rdma_trace.h"

/* clang-format off */
RTE_TRACE_POINT_REGISTER(rdma_trace_dev, lib.rdmadev.dev)
RTE_TRACE_POINT_REGISTER(rdma_trace_object, lib.rdmadev.object)
RTE_TRACE_POINT_REGISTER(rdma_trace_modify_qp, lib.rdmadev.modify_qp)
RTE_TRACE_POINT_REGISTER(rdma_trace_event, lib.rdmadev.event)
/* clang-format on */
