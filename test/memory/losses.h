/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_LOSSES_H
#define TEST_LOSSES_H

/* The ways in which a program loses memory that it has registered. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define AREA_SIZE ((size_t)256 << 10)

struct loss {
	const char *name;
	/* AREA_SIZE bytes at the start of a page. */
	uint8_t *(*obtain)(void);
	void (*lose)(uint8_t *area);
	/* Put other memory there, or NULL. @return false if the allocator has kept the address. */
	bool (*replace)(uint8_t *area);
};

/* It ends with a NULL name. */
extern const struct loss losses[];

uint8_t *map_private(void);
uint8_t *map_file(void);
void truncate_file(uint8_t *area);
bool map_in_hole(uint8_t *area);

#endif /* TEST_LOSSES_H */
