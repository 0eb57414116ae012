/* SPDX-License-Identifier: BSD-3-Clause */

#include <sys/mman.h>
#include <unistd.h>

#include "roce_tests.h"

void
fill_random(uint8_t *bytes, size_t len, uint64_t seed)
{
	for (size_t i = 0; i < len; i++) {
		seed = seed * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
		bytes[i] = seed >> 56;
	}
}

uint8_t *
map_fenced(size_t len)
{
	size_t page = getpagesize();
	uint8_t *all = mmap(NULL, len + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	assert_ptr_not_equal(all, MAP_FAILED);
	assert_int_equal(mprotect(all + page, len, PROT_READ | PROT_WRITE), 0);
	return all + page;
}

void
unmap_fenced(uint8_t *memory, size_t len)
{
	size_t page = getpagesize();

	assert_int_equal(munmap(memory - page, len + 2 * page), 0);
}

int
main(void)
{
	return run_icrc_tests() + run_flow_tests() + run_capture_tests() != 0;
}
