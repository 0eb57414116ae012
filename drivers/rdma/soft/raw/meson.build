# SPDX-License-Identifier: BSD-3-Clause

sources += files('raw_checksum.c', 'raw_delay.c', 'raw_receive.c', 'raw_send.c', 'raw_steering.c')
