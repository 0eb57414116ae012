/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TELEMETRY_COMPAT_H
#define TELEMETRY_COMPAT_H

#include <rte_telemetry.h>
#include <rte_version.h>

#if RTE_VERSION < RTE_VERSION_NUM(23, 3, 0, 0)
#define rte_tel_data_add_dict_uint rte_tel_data_add_dict_u64
#endif

#endif /* TELEMETRY_COMPAT_H */
