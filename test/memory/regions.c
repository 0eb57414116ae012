/* SPDX-License-Identifier: BSD-3-Clause */

#include <dlfcn.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>
#include <rte_malloc.h>
#include <rte_memory.h>
#include <rte_rdma_watch_driver.h>

#include "memory_tests.h"

#define PAGE ((size_t)getpagesize())
#define LONG 20000
#define MAX_LOSSES 20
#define SECRET 0x5a

static const uint32_t lengths[] = {64, LONG};

static struct test_end *
fresh(void)
{
	struct test_end *a = test_pair(net, RTE_RDMA_QPT_RC, LONG);

	test_fill(a->buf, LONG, 1);
	return a;
}

static void
expect_remote_refusals(uint8_t *area, uint32_t rkey)
{
	static const enum rte_rdma_wr_opcode atomics[] = {WR(ATOMIC_FETCH_AND_ADD),
							  WR(ATOMIC_CMP_AND_SWP), WR(ATOMIC_WRITE)};
	struct test_end *a;

	for (size_t i = 0; i < RTE_DIM(lengths); i++) {
		a = fresh();
		post_to(a, WR(RDMA_WRITE), area, rkey, lengths[i]);
		test_sent(a, REM_ACCESS_ERR);
		a = fresh();
		memset(a->buf, 0, LONG);
		post_to(a, WR(RDMA_READ), area, rkey, lengths[i]);
		test_sent(a, REM_ACCESS_ERR);
		assert_true(test_is_zero(a->buf, LONG));
	}
	for (size_t i = 0; i < RTE_DIM(atomics); i++) {
		a = fresh();
		post_to(a, atomics[i], area, rkey, sizeof(uint64_t));
		test_sent(a, REM_ACCESS_ERR);
	}
}

static void
expect_local_refusals(const struct rte_rdma_sge *sges, uint8_t count)
{
	static const enum rte_rdma_wr_opcode opcodes[] = {WR(RDMA_WRITE), WR(SEND), WR(RDMA_READ)};
	struct rte_rdma_recv_wr receive = {.sg_list = sges, .num_sge = count};
	struct test_end *a = fresh();

	assert_int_equal(rte_rdma_post_recv_burst(a->peer->qp, &receive, 1), 1);
	test_post_simple(a, WR(SEND), sges[0].length);
	test_received(a->peer, LOC_PROT_ERR);
	test_sent(a, REM_OP_ERR);
	for (size_t i = 0; i < RTE_DIM(opcodes); i++) {
		struct rte_rdma_send_wr wr;

		a = fresh();
		test_post_recv(a, 0, 0, LONG);
		wr = test_wr(a->peer, opcodes[i], sges);
		wr.num_sge = count;
		test_post(a->peer, &wr);
		test_sent(a->peer, LOC_PROT_ERR);
	}
}

static void
expect_dead(struct rte_rdma_mr *mr, uint8_t *area)
{
	const uint32_t lkey = rte_rdma_mr_lkey(mr);
	const struct rte_rdma_sge two[] = {{(uintptr_t)area, 100, lkey},
					   {(uintptr_t)area + 200, 100, lkey}};

	expect_remote_refusals(area, rte_rdma_mr_rkey(mr));
	for (size_t i = 0; i < RTE_DIM(lengths); i++)
		expect_local_refusals(&(struct rte_rdma_sge){(uintptr_t)area, lengths[i], lkey}, 1);
	expect_local_refusals(two, RTE_DIM(two));
}

static void
key_dies_with_its_memory(void **state)
{
	const struct loss *loss = *state;
	uint8_t *area = loss->obtain();
	struct rte_rdma_mr *mr = register_area(area, AREA_SIZE, 0);

	expect_open(mr, area, LONG);
	loss->lose(area);
	/* At once, or the test's own buffers might fill the hole. */
	if (loss->replace != NULL && loss->replace(area)) {
		memset(area, SECRET, AREA_SIZE);
		expect_dead(mr, area);
		for (size_t i = 0; i < AREA_SIZE; i++)
			assert_int_equal(area[i], SECRET);
		/* As a registration cache would, with the stale region still there. */
		expect_open(register_area(area, AREA_SIZE, 0), area, LONG);
	}
	assert_int_equal(rte_rdma_dereg_mr(mr), 0);

	area = loss->obtain();
	mr = register_area(area, AREA_SIZE, 0);
	loss->lose(area);
	expect_dead(mr, area);
	assert_int_equal(rte_rdma_dereg_mr(mr), 0);
}

static bool
drop_all(struct test_host *from __rte_unused, uint8_t *frame __rte_unused,
	 uint32_t length __rte_unused, void *count)
{
	++*(unsigned int *)count;
	return false;
}

static void
resend_finds_its_memory_gone(void **state __rte_unused)
{
	for (const struct loss *loss = losses; loss->name != NULL; loss++) {
		struct test_end *a = test_pair(net, RTE_RDMA_QPT_RC, LONG), *b = a->peer;
		struct rte_rdma_send_wr wr;
		unsigned int dropped = 0;
		struct rte_rdma_sge sge;
		uint8_t *area;

		test_post_simple(b, WR(RDMA_WRITE), 8);
		test_sent(b, SUCCESS);
		area = loss->obtain();
		sge = (struct rte_rdma_sge){(uintptr_t)area, LONG,
					    rte_rdma_mr_lkey(register_area(area, AREA_SIZE, 0))};
		wr = test_wr(b, WR(RDMA_WRITE), &sge);
		net->filter = drop_all;
		net->filter_arg = &dropped;
		test_post(b, &wr);
		test_until(net, dropped != 0);
		loss->lose(area);
		if (loss->replace != NULL && loss->replace(area))
			memset(area, SECRET, AREA_SIZE);
		net->filter = NULL;
		test_sent(b, LOC_PROT_ERR);
		assert_true(test_is_zero(a->buf, LONG));
	}
}

static void
flush_of_unmapped_memory_is_refused(void **state __rte_unused)
{
	struct test_end *a = fresh();
	struct rte_rdma_send_wr wr = test_wr(a, WR(FLUSH), NULL);
	uint8_t *area = map_file();

	wr.remote.addr = (uintptr_t)area;
	wr.remote.rkey = rte_rdma_mr_rkey(register_area(area, AREA_SIZE, 0));
	wr.remote.flush_length = PAGE;
	wr.remote.flush_type = RTE_RDMA_FLUSH_PERSISTENT;
	test_post(a, &wr);
	test_sent(a, SUCCESS);
	munmap(area, AREA_SIZE);
	assert_true(map_in_hole(area));
	test_post(a, &wr);
	test_sent(a, REM_ACCESS_ERR);
}

static void
rest_of_a_region_stays_usable(void **state __rte_unused)
{
	const size_t pages = 200;
	uint8_t *area = mmap(NULL, pages * PAGE, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct rte_rdma_mr *mr = register_area(area + 1, pages * PAGE - 2, 0);

	assert_int_equal(munmap(area + 63 * PAGE, 66 * PAGE - 1), 0);
	expect_open(mr, area + 63 * PAGE - LONG, LONG);
	expect_open(mr, area + 129 * PAGE, LONG);
	expect_closed(mr, area + 63 * PAGE - 1, 2);
	expect_closed(mr, area + 100 * PAGE, 1);
	expect_closed(mr, area + 129 * PAGE - 1, 2);
}

static void
pages_that_stay_keep_their_key(void **state __rte_unused)
{
	uint8_t *area = map_private(), *shared = map_file();
	struct rte_rdma_mr *mr = register_area(area, AREA_SIZE / 2, 0);
	struct rte_rdma_mr *shared_mr = register_area(shared, AREA_SIZE, 0);

	assert_int_equal(munmap(area + 1, PAGE), -1);
	assert_int_equal(errno, EINVAL);
	assert_ptr_equal(mremap(area, AREA_SIZE, AREA_SIZE / 2, MREMAP_MAYMOVE), area);
	assert_ptr_equal(mremap(area, AREA_SIZE / 2, AREA_SIZE, MREMAP_MAYMOVE), area);
	expect_open(mr, area, LONG);
	assert_int_equal(mprotect(area, PAGE, PROT_READ), 0);
	expect_closed(mr, area, 8);
	expect_open(mr, area + PAGE, LONG);
	assert_int_equal(mprotect(area, PAGE, PROT_READ | PROT_WRITE), 0);
	expect_open(mr, area, LONG);
	assert_int_equal(madvise(shared, AREA_SIZE, MADV_DONTNEED), 0);
	expect_open(shared_mr, shared, LONG);
}

static void
only_a_new_translation_revives_a_region(void **state __rte_unused)
{
	uint8_t *area = map_private();
	struct rte_rdma_mr *mr = register_area(area, AREA_SIZE, 0);
	struct rte_rdma_mr_attr attr =
		RTE_RDMA_INIT(attr, .addr = area, .length = AREA_SIZE, .access = TEST_ACCESS);

	munmap(area, AREA_SIZE);
	assert_true(map_in_hole(area));
	assert_int_equal(rte_rdma_rereg_mr(mr, RTE_RDMA_REREG_ACCESS, NULL, &attr), 0);
	expect_closed(mr, area, 8);
	assert_int_equal(rte_rdma_rereg_mr(mr, RTE_RDMA_REREG_TRANSLATION, NULL, &attr), 0);
	expect_open(mr, area, 8);
	munmap(area, AREA_SIZE);
	expect_closed(mr, area, 8);
}

static void
window_closes_with_its_memory(void **state __rte_unused)
{
	struct rte_rdma_mw *mw = rte_rdma_alloc_mw(net->b.pd, RTE_RDMA_MW_TYPE_1);
	struct test_end *a = fresh();
	struct rte_rdma_send_wr wr = test_wr(a->peer, WR(BIND_MW), NULL);
	uint32_t rkey = rte_rdma_inc_rkey(rte_rdma_mw_rkey(mw));
	uint8_t *area = map_private();

	wr.bind.mw = mw;
	wr.bind.mr = register_area(area, AREA_SIZE, 0);
	wr.bind.addr = (uintptr_t)area;
	wr.bind.length = AREA_SIZE;
	wr.bind.rkey = rkey;
	wr.bind.access = TEST_REMOTE_ACCESS;
	test_post(a->peer, &wr);
	test_sent(a->peer, SUCCESS);
	post_to(a, WR(RDMA_WRITE), area, rkey, 8);
	test_sent(a, SUCCESS);
	munmap(area, AREA_SIZE);
	assert_true(map_in_hole(area));
	expect_remote_refusals(area, rkey);
	assert_true(test_is_zero(area, AREA_SIZE));
}

static void
each_of_many_regions_hears_only_of_its_own_pages(void **state __rte_unused)
{
	enum {
		PAGES = 64,
		REGIONS = 150
	};
	uint8_t *area = mmap(NULL, PAGES * PAGE, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct rte_rdma_mr *mrs[REGIONS];

	for (size_t i = 0; i < REGIONS; i++)
		mrs[i] = register_area(area + i * 37 % (PAGES - 8) * PAGE, (1 + i % 8) * PAGE, 0);
	for (size_t i = 0; i < REGIONS; i += 3)
		assert_int_equal(rte_rdma_dereg_mr(mrs[i]), 0);
	for (size_t page = 0; page < PAGES; page += 2)
		assert_int_equal(madvise(area + page * PAGE, PAGE, MADV_DONTNEED), 0);
	for (size_t i = 0; i < REGIONS; i++) {
		size_t last = i * 37 % (PAGES - 8) + i % 8, page = last - (i % 8 != 0 && i % 5 < 2);

		if (i % 3 != 0)
			(page % 2 == 0 ? expect_closed : expect_open)(mrs[i], area + page * PAGE,
								      8);
	}
}

static void
on_demand_region_follows_the_address(void **state __rte_unused)
{
	uint8_t *area = map_private();
	struct rte_rdma_mr *mr = register_area(NULL, SIZE_MAX, RTE_RDMA_ACCESS_ON_DEMAND);

	assert_int_equal(mprotect(area, AREA_SIZE, PROT_NONE), 0);
	expect_dead(mr, area);
	munmap(area, AREA_SIZE);
	assert_true(map_in_hole(area));
	expect_open(mr, area, LONG);
	expect_closed(mr, (uint8_t *)8, 8);
	/* A sanitizer would fault in its shadow of these. */
	if (dlsym(RTLD_DEFAULT, "__sanitizer_get_ownership") == NULL) {
		expect_closed(mr, (uint8_t *)(UINT64_C(1) << 62), 8);
		expect_closed(mr, (uint8_t *)(UINT64_MAX - 4095), 8);
	}
}

/* Without huge pages the EAL gives nothing back, so the test reports in its place. */
static rte_mem_event_callback_t report_memory_event;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's name. */
int __wrap_rte_mem_event_callback_register(const char *name, rte_mem_event_callback_t callback,
					   void *arg);

int
__wrap_rte_mem_event_callback_register(const char *name __rte_unused,
				       rte_mem_event_callback_t callback, void *arg __rte_unused)
{
	report_memory_event = callback;
	return 0;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void
key_dies_with_the_pages_that_the_eal_gives_back(void **state __rte_unused)
{
	uint8_t *area = rte_zmalloc(NULL, AREA_SIZE, PAGE);
	struct rte_rdma_mr *mr = register_area(area, AREA_SIZE, 0);

	assert_non_null(report_memory_event);
	report_memory_event(RTE_MEM_EVENT_FREE, area, AREA_SIZE / 2, NULL);
	expect_dead(mr, area);
	assert_true(test_is_zero(area, AREA_SIZE));
	expect_open(mr, area + AREA_SIZE / 2, LONG);
	rte_free(area);
}

static bool
may_fault(void *area)
{
	struct rte_rdma_watch *watch = rte_rdma_watch_create(area, PAGE, false, NULL, NULL);
	const uint32_t state = rte_rdma_watch_state(watch);

	rte_rdma_watch_free(watch);
	return state & RTE_RDMA_WATCH_MAY_FAULT;
}

static void
only_a_file_that_can_be_truncated_is_guarded(void **state __rte_unused)
{
	const int rights = PROT_READ | PROT_WRITE, file = memfd_create("SYSV00000000", 0);
	const int id = shmget(IPC_PRIVATE, PAGE, 0600);
	void *segment = shmat(id, NULL, 0);
	void *areas[] = {mmap(NULL, PAGE, rights, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
			 mmap(NULL, PAGE, rights, MAP_SHARED | MAP_ANONYMOUS, -1, 0),
			 mmap(NULL, PAGE, rights, MAP_PRIVATE, file, 0),
			 mmap(NULL, PAGE, rights, MAP_SHARED, file, 0)};

	assert_int_equal(shmctl(id, IPC_RMID, NULL), 0);
	assert_false(may_fault(segment));
	shmdt(segment);
	for (size_t i = 0; i < RTE_DIM(areas); i++) {
		assert_int_equal(may_fault(areas[i]), i >= 2);
		munmap(areas[i], PAGE);
	}
	close(file);
}

int
run_region_tests(void)
{
	const struct CMUnitTest tests[] = {
		MEMORY_TEST(resend_finds_its_memory_gone),
		MEMORY_TEST(flush_of_unmapped_memory_is_refused),
		MEMORY_TEST(rest_of_a_region_stays_usable),
		MEMORY_TEST(pages_that_stay_keep_their_key),
		MEMORY_TEST(only_a_new_translation_revives_a_region),
		MEMORY_TEST(window_closes_with_its_memory),
		MEMORY_TEST(each_of_many_regions_hears_only_of_its_own_pages),
		MEMORY_TEST(only_a_file_that_can_be_truncated_is_guarded),
		MEMORY_TEST(on_demand_region_follows_the_address),
		MEMORY_TEST(key_dies_with_the_pages_that_the_eal_gives_back),
	};
	struct CMUnitTest by_loss[MAX_LOSSES];
	size_t count;

	for (count = 0; losses[count].name != NULL; count++)
		by_loss[count] =
			(struct CMUnitTest){losses[count].name, key_dies_with_its_memory, open_net,
					    close_net, (void *)(uintptr_t)&losses[count]};
	return _cmocka_run_group_tests("losses", by_loss, count, NULL, NULL) |
	       cmocka_run_group_tests(tests, NULL, NULL);
}
