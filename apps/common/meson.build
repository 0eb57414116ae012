# SPDX-License-Identifier: BSD-3-Clause

sources = files('app_eal.c', 'app_text.c')
deps = ['rdmadev']
