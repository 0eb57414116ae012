/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef PRELOAD_SYSFS_H
#define PRELOAD_SYSFS_H

#include <stdbool.h>

#define SYSFS_TEXT_MAX 1024

enum sysfs_kind {
	SYSFS_ABSENT,
	SYSFS_FILE,
	SYSFS_FOLDER,
	SYSFS_DEVICE,
};

/** Whether a path, which may be NULL, belongs to the device. It costs two comparisons. */
bool sysfs_owns(const char *path);
/** Look one up. `text` gets a file's content, or a folder's names with spaces between. */
enum sysfs_kind sysfs_find(const char *path, char text[SYSFS_TEXT_MAX]);

#endif /* PRELOAD_SYSFS_H */
