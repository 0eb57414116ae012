# SPDX-License-Identifier: BSD-3-Clause

sources = files('test_end.c', 'test_net.c', 'test_process.c', 'test_rings.c')
deps = ['rdmadev']
