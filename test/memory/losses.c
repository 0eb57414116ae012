/* SPDX-License-Identifier: BSD-3-Clause */

#include "losses.h"

#include <malloc.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <cmocka.h>

#define READ_WRITE (PROT_READ | PROT_WRITE)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)
/* The C library gives a block this large a mapping of its own, whatever its heap holds. */
#define LARGE_BLOCK ((size_t)64 << 20)

static void *volatile block;
static int file;

static uint8_t *
checked(void *area)
{
	assert_ptr_not_equal(area, MAP_FAILED);
	return area;
}

static uint8_t *
next_page(void *addr)
{
	return (uint8_t *)(((uintptr_t)addr | (getpagesize() - 1)) + 1);
}

uint8_t *
map_private(void)
{
	return checked(mmap(NULL, AREA_SIZE, READ_WRITE, ANONYMOUS, -1, 0));
}

bool
map_in_hole(uint8_t *area)
{
	return mmap(area, AREA_SIZE, READ_WRITE, ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == area;
}

static bool
is_replaced_already(uint8_t *area)
{
	return area != NULL;
}

static void
unmap(uint8_t *area)
{
	assert_int_equal(munmap(area, AREA_SIZE), 0);
}

static void
unmap_by_number(uint8_t *area)
{
	assert_int_equal(syscall(SYS_munmap, area, AREA_SIZE), 0);
}

static void
map_over(uint8_t *area)
{
	checked(mmap(area, AREA_SIZE, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0));
}

static void
move_away(uint8_t *area)
{
	unmap(checked(
		mremap(area, AREA_SIZE, AREA_SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, map_private())));
}

static void
move_over(uint8_t *area)
{
	checked(mremap(map_private(), AREA_SIZE, AREA_SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, area));
}

static uint8_t *
map_with_room_around(void)
{
	return checked(mmap(NULL, 3 * AREA_SIZE, READ_WRITE, ANONYMOUS, -1, 0)) + AREA_SIZE;
}

static void
outgrow(uint8_t *area)
{
	assert_ptr_not_equal(checked(mremap(area, AREA_SIZE, 2 * AREA_SIZE, MREMAP_MAYMOVE)), area);
}

static void
shrink_mapping(uint8_t *area)
{
	checked(mremap(area - AREA_SIZE, 3 * AREA_SIZE, AREA_SIZE, MREMAP_MAYMOVE));
}

static void
discard(uint8_t *area)
{
	assert_int_equal(madvise(area, AREA_SIZE, MADV_DONTNEED), 0);
}

static void
protect(uint8_t *area)
{
	assert_int_equal(mprotect(area, AREA_SIZE, PROT_NONE), 0);
}

static uint8_t *
allocate(void)
{
	block = malloc(LARGE_BLOCK);
	assert_non_null(block);
	return next_page(block);
}

static void
release(uint8_t *area)
{
	assert_ptr_equal(area, next_page(block));
	free(block);
	/* Valgrind lets go of it at the next allocation. */
	block = malloc(1);
	free(block);
}

/* Room for malloc() first, so that it puts nothing above the area. */
static uint8_t *
grow_heap(void)
{
	mallopt(M_TRIM_THRESHOLD, -1);
	mallopt(M_MMAP_THRESHOLD, LARGE_BLOCK / 4);
	block = malloc(LARGE_BLOCK / 8);
	free(block);
	return next_page(checked(sbrk(2 * AREA_SIZE)));
}

static void
shrink_heap(uint8_t *area)
{
	assert_true((uint8_t *)sbrk(0) <= area + 2 * AREA_SIZE);
	checked(sbrk(-2 * (intptr_t)AREA_SIZE));
}

static bool
regrow_heap(uint8_t *area)
{
	assert_ptr_equal(next_page(sbrk(2 * AREA_SIZE)), area);
	return true;
}

static uint8_t *
attach_at(uint8_t *area, int flags)
{
	int id = shmget(IPC_PRIVATE, AREA_SIZE, 0600);

	area = checked(shmat(id, area, flags));
	assert_int_equal(shmctl(id, IPC_RMID, NULL), 0);
	return area;
}

static uint8_t *
attach(void)
{
	return attach_at(NULL, 0);
}

static void
attach_over(uint8_t *area)
{
	attach_at(area, SHM_REMAP);
}

static void
detach(uint8_t *area)
{
	assert_int_equal(shmdt(area), 0);
}

static bool
attach_in_hole(uint8_t *area)
{
	return attach_at(area, 0) == area;
}

uint8_t *
map_file(void)
{
	file = memfd_create("area", 0);
	assert_int_equal(ftruncate(file, AREA_SIZE), 0);
	return checked(mmap(NULL, AREA_SIZE, READ_WRITE, MAP_SHARED, file, 0));
}

void
truncate_file(uint8_t *area)
{
	assert_non_null(area);
	assert_int_equal(ftruncate(file, 0), 0);
	close(file);
}

const struct loss losses[] = {
	{"munmap", map_private, unmap, map_in_hole},
	{"munmap_by_syscall", map_private, unmap_by_number, map_in_hole},
	{"mmap_over", map_private, map_over, is_replaced_already},
	{"mremap_fixed_away", map_private, move_away, map_in_hole},
	{"mremap_fixed_over", map_private, move_over, is_replaced_already},
	{"mremap_larger", map_with_room_around, outgrow, map_in_hole},
	{"mremap_smaller", map_with_room_around, shrink_mapping, map_in_hole},
	{"madvise", map_private, discard, is_replaced_already},
	{"mprotect", map_private, protect, NULL},
	{"free", allocate, release, map_in_hole},
	{"sbrk", grow_heap, shrink_heap, regrow_heap},
	{"shmdt", attach, detach, attach_in_hole},
	{"shmat_over", map_private, attach_over, is_replaced_already},
	{"truncate", map_file, truncate_file, NULL},
	{NULL},
};
