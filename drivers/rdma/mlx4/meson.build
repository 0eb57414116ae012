# SPDX-License-Identifier: BSD-3-Clause

build = is_variable('rdma_verbs_dep') and libmlx4_dep.found()
sources = files('mlx4_driver.c', 'mlx4_rings.c')
deps = ['rdmadev', 'bus', 'wqe', 'rdma_verbs']
ext_deps = [libmlx4_dep]
