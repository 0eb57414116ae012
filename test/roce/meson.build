# SPDX-License-Identifier: BSD-3-Clause

sources = files('main.c', 'icrc.c')
deps = ['roce']
link_drivers = false
