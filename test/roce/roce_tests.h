/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef ROCE_TESTS_H
#define ROCE_TESTS_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* Each returns its number of failed tests. */
int run_capture_tests(void);
int run_flow_tests(void);
int run_icrc_tests(void);

/* The same bytes for the same seed. */
void fill_random(uint8_t *bytes, size_t len, uint64_t seed);

/* Writable memory of whole pages with an unreadable page on each side. */
uint8_t *map_fenced(size_t len);
void unmap_fenced(uint8_t *memory, size_t len);

/* A multiple of every page size. */
#define FENCED_LEN ((size_t)128 * 1024)

#endif /* ROCE_TESTS_H */
