/* SPDX-License-Identifier: BSD-3-Clause */

/* Memory that goes away under a region: alone, beside the hooks of UCX, and in a forked child. */

#include <dlfcn.h>
#include <string.h>
#include <sys/mman.h>
#include "../memory/losses.h"
#include "user.h"

#define UCX_EVENT_UNMAPPED (1 << 17)
#define SECRET 0x5a

static enum ibv_wc_status
status_of(struct end *from, enum ibv_wr_opcode opcode, const struct ibv_mr *mr)
{
	struct card target = {.rkey = mr->rkey, .addr = (uintptr_t)mr->addr};

	assert_int_equal(post(from, opcode, BUFFER_SIZE, target), 0);
	return next_completion(from->cq).status;
}

static void
lose_and_try(const struct loss *loss, enum ibv_wr_opcode opcode, bool replace)
{
	struct ibv_mr *mr;
	struct end a, b;
	uint8_t *area;

	pair_open(&a, &b);
	area = loss->obtain();
	assert_non_null(mr = ibv_reg_mr(b.pd, area, AREA_SIZE, ALL_ACCESS));
	assert_int_equal(status_of(&a, opcode, mr), IBV_WC_SUCCESS);
	loss->lose(area);
	replace = replace && loss->replace != NULL && loss->replace(area);
	if (replace)
		memset(area, SECRET, BUFFER_SIZE);
	assert_int_equal(status_of(&a, opcode, mr), IBV_WC_REM_ACCESS_ERR);
	for (size_t i = 0; replace && i < BUFFER_SIZE; i++)
		assert_true(area[i] == SECRET && a.buffer[i] == 0);
	assert_int_equal(ibv_dereg_mr(mr), 0);
	end_close(&a);
	end_close(&b);
}

static void
try_losses(bool with_ucx)
{
	for (const struct loss *loss = losses; loss->name != NULL; loss++) {
		/* The mremap() of UCX 1.13 forgets its target. */
		if (with_ucx && strncmp(loss->name, "mremap_fixed", 12) == 0)
			continue;
		print_message("%s\n", loss->name);
		lose_and_try(loss, IBV_WR_RDMA_WRITE, false);
		lose_and_try(loss, IBV_WR_RDMA_WRITE, true);
		lose_and_try(loss, IBV_WR_RDMA_READ, true);
	}
}

static void
every_loss_kills_the_key(void **state __attribute__((unused)))
{
	try_losses(false);
}

static void
child_watches_its_own_regions(void **state)
{
	uint8_t *area = map_private();
	struct ibv_mr *mr;
	struct end a, b;
	pid_t child;

	pair_open(&a, &b);
	assert_non_null(mr = ibv_reg_mr(b.pd, area, AREA_SIZE, ALL_ACCESS));
	child = fork_child();
	if (child == 0) {
		munmap(area, AREA_SIZE);
		every_loss_kills_the_key(state);
		_exit(EXIT_SUCCESS);
	}
	assert_exits_cleanly(child);
	assert_int_equal(status_of(&a, IBV_WR_RDMA_WRITE, mr), IBV_WC_SUCCESS);
	munmap(area, AREA_SIZE);
	assert_int_equal(status_of(&a, IBV_WR_RDMA_WRITE, mr), IBV_WC_REM_ACCESS_ERR);
}

static void
count_event(int type __attribute__((unused)), void *event __attribute__((unused)), void *count)
{
	__atomic_add_fetch((unsigned int *)count, 1, __ATOMIC_RELAXED);
}

static void
beside_ucx(void **state __attribute__((unused)))
{
	static unsigned int events;
	void *ucx = dlopen("libucs.so.0", RTLD_NOW);
	int (*subscribe)(int events, int priority, void *handler, void *arg);
	unsigned int before;

	if (ucx == NULL) {
		print_message("skip: UCX is not installed\n");
		skip();
	}
	subscribe = dlsym(ucx, "ucm_set_event_handler");
	assert_int_equal(subscribe(UCX_EVENT_UNMAPPED, 0, count_event, &events), 0);
	try_losses(true);
	before = __atomic_load_n(&events, __ATOMIC_RELAXED);
	munmap(map_private(), AREA_SIZE);
	assert_int_not_equal(__atomic_load_n(&events, __ATOMIC_RELAXED), before);
}

int
run_unmapping_tests(bool ucx_first)
{
	const struct CMUnitTest ucx_before_us[] = {cmocka_unit_test(beside_ucx)};
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_loss_kills_the_key),
		cmocka_unit_test(child_watches_its_own_regions),
		cmocka_unit_test(beside_ucx),
	};

	return ucx_first ? cmocka_run_group_tests(ucx_before_us, NULL, NULL) :
			   cmocka_run_group_tests(tests, NULL, NULL);
}
