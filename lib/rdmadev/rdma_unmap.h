/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef RDMA_UNMAP_H
#define RDMA_UNMAP_H

#include <stdbool.h>

/* From now on, announce to the watches what the EAL's heap gives back. */
void rdma_unmap_follow_eal(void);
/* The same for all other memory; and make guards work. @return false if changes may be missed. */
bool rdma_unmap_follow_program(void);

#endif /* RDMA_UNMAP_H */
