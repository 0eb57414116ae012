/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef PRELOAD_SETTINGS_H
#define PRELOAD_SETTINGS_H

/* The environment variables by which rdmadev-run's options reach every process below it. */
#define SETTING_EAL "RDMADEV_RUN_EAL"
#define SETTING_FABRIC "RDMADEV_RUN_FABRIC"
#define SETTING_IFACE "RDMADEV_RUN_IFACE"
#define SETTING_DEVICE_ARGS "RDMADEV_RUN_DEVICE_ARGS"
#define SETTING_PCAP "RDMADEV_RUN_PCAP"
#define SETTING_TELEMETRY "RDMADEV_RUN_TELEMETRY"
#define SETTING_MEMORY "RDMADEV_RUN_MEMORY"
#define SETTING_LOG_LEVEL "RDMADEV_RUN_LOG_LEVEL"

#define PRELOAD_LIBRARY "librdmadev-preload.so"
#define ENGINE_LIBRARY "librdmadev-engine.so"

#endif /* PRELOAD_SETTINGS_H */
