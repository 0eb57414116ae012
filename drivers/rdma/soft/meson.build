# SPDX-License-Identifier: BSD-3-Clause

deps = ['rdmadev', 'roce', 'wqe', 'bus']
sources = files(
    'soft_device.c', 'soft_pool.c', 'soft_table.c',
    'engine/deliver.c', 'engine/engine.c', 'engine/input.c', 'engine/neglect.c',
    'engine/output.c', 'engine/poll.c', 'engine/schedule.c',
    'transport/admit.c', 'transport/complete.c', 'transport/completer.c', 'transport/congestion.c',
    'transport/datagram.c', 'transport/failure.c', 'transport/frame.c', 'transport/guarded.c',
    'transport/hold.c',
    'transport/keys.c', 'transport/middle_receive.c', 'transport/middle_send.c',
    'transport/receive.c', 'transport/receive_mbufs.c', 'transport/recovery.c',
    'transport/reply.c', 'transport/requester.c', 'transport/responder.c',
    'transport/send_queue.c', 'transport/short_receive.c', 'transport/short_send.c',
    'verbs/address.c', 'verbs/cq.c', 'verbs/memory.c', 'verbs/qp.c', 'verbs/qp_modify.c',
    'verbs/qp_number.c', 'verbs/srq.c', 'verbs/xstats.c',
)
subdir('net')
subdir('raw')
