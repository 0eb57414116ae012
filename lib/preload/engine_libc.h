/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef PRELOAD_ENGINE_LIBC_H
#define PRELOAD_ENGINE_LIBC_H

#include "engine.h"

/** As the EAL's runtime directory: nothing is made there, so nothing is left behind. */
#define NO_RUNTIME_FOLDER "/dev/null"

extern struct engine_libc {
	thread_creator_t create_thread; /**< The program's pthread_create(). */
	bool without_ports;		/**< No DPDK port will be used. */
} engine_libc;

#endif /* PRELOAD_ENGINE_LIBC_H */
