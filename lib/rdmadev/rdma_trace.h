/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef RDMA_TRACE_H
#define RDMA_TRACE_H

/* Trace points of the control path; `--trace=lib.rdmadev` turns them on. */

#include <rte_trace_point.h>

/* clang-format off */
RTE_TRACE_POINT(
	rdma_trace_dev,
	RTE_TRACE_POINT_ARGS(uint16_t dev_id, const char *step, int result),
	rte_trace_point_emit_u16(dev_id);
	rte_trace_point_emit_string(step);
	rte_trace_point_emit_int(result);
)

RTE_TRACE_POINT(
	rdma_trace_object,
	RTE_TRACE_POINT_ARGS(uint16_t dev_id, const char *kind, const char *step,
			     const void *object),
	rte_trace_point_emit_u16(dev_id);
	rte_trace_point_emit_string(kind);
	rte_trace_point_emit_string(step);
	rte_trace_point_emit_ptr(object);
)

RTE_TRACE_POINT(
	rdma_trace_modify_qp,
	RTE_TRACE_POINT_ARGS(uint16_t dev_id, uint32_t qp_num, uint8_t from, uint8_t to,
			     uint32_t mask, int result),
	rte_trace_point_emit_u16(dev_id);
	rte_trace_point_emit_u32(qp_num);
	rte_trace_point_emit_u8(from);
	rte_trace_point_emit_u8(to);
	rte_trace_point_emit_u32(mask);
	rte_trace_point_emit_int(result);
)

RTE_TRACE_POINT(
	rdma_trace_event,
	RTE_TRACE_POINT_ARGS(uint16_t dev_id, const char *type, uint8_t port, const void *element),
	rte_trace_point_emit_u16(dev_id);
	rte_trace_point_emit_string(type);
	rte_trace_point_emit_u8(port);
	rte_trace_point_emit_ptr(element);
)
/* clang-format on */

#endif /* RDMA_TRACE_H */
