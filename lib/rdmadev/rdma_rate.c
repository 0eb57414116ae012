/* SPDX-License-Identifier: BSD-3-Clause */

#include "rte_rdma_types.h"
