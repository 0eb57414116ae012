# SPDX-License-Identifier: BSD-3-Clause

deps = ['rdmadev', 'cm']
programs += {'name': 'first_write', 'sources': files('first_write.c')}
programs += {'name': 'capture', 'sources': files('capture.c', 'capture_ring.c')}

# A plain libibverbs program: it is linked with nothing of ours or DPDK's.
if ibverbs_dep.found() and rdmacm_dep.found()
    executable('capture_sink', 'capture_sink.c', dependencies: [ibverbs_dep, rdmacm_dep])
endif
