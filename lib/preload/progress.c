/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Who polls the engine. The program does, in its posts and empty polls. While it does so often,
 * the progress thread only naps, and no peer has to wake it with a system call. Once the program
 * stops, the thread takes over and sleeps on the engine, from where any frame wakes it.
 *
 * A program that leaves without notice, say to spin on memory, stalls for a nap or two. After such
 * a stall the thread stays on watch for a while, twice as long each time.
 */

#include <linux/futex.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#include "preload.h"

#define US UINT64_C(1000)
#define MS UINT64_C(1000000)

#define SHORTEST_WINDOW (50 * US) /* Over which the program's calls are counted. */
#define LONGEST_GAP (10 * US)	  /* Between the calls of a program that drives, on average. */
#define SHORTEST_NAP (100 * US)
#define LONGEST_NAP (1 * MS)
#define SHORTEST_WATCH (2 * MS)
#define LONGEST_WATCH (256 * MS)
#define THREAD_SPIN (50 * US)	/* For the next frame, while the program makes no calls. */
#define POLL_PATIENCE (50 * US) /* Before a program that polls in vain gives way. */
#define POLLS_PER_CLOCK_READ 16
#define POSTS_PER_BURST 32

/* Hints, written by any thread of the program without a lock. A lost update costs only time. */
static struct {
	struct rte_rdma_engine *engine;
	atomic_uint activity;	 /* Grows with each call and with the work done in it. */
	atomic_uint empty_polls; /* In a row. */
	atomic_uint posts;	 /* Since the last poll of a CQ. */
	atomic_bool inside;
	_Atomic uint64_t idle_since;
	_Atomic uint64_t patience;
} program __attribute__((aligned(64)));

static struct {
	atomic_int napping; /* A futex. */
	atomic_bool cm_requested;
	_Atomic uint64_t watch_until;
} shared __attribute__((aligned(64)));

/* The progress thread's own. */
struct watcher {
	uint64_t now;
	uint64_t window_start;
	unsigned int window_activity;
	bool program_drives;
	uint64_t last_call;
	uint64_t nap;
	uint64_t watch;
	uint64_t cm_due;
	unsigned int spins_to_skip;
	unsigned int spin_backoff;
};

uint64_t
clock_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 * MS + now.tv_nsec;
}

static uint64_t
at_most(uint64_t value, uint64_t limit)
{
	return value < limit ? value : limit;
}

static void
end_nap(void)
{
	if (shared.napping && atomic_exchange(&shared.napping, 0))
		syscall(SYS_futex, &shared.napping, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

static unsigned int
drive(void)
{
	int cancel_state = engine_enter();
	unsigned int work;

	STORE(program.inside, true);
	work = rte_rdma_engine_poll(program.engine);
	STORE(program.inside, false);
	STORE(program.activity, LOAD(program.activity) + 1 + work);
	engine_leave(&cancel_state);
	return work;
}

void
progress_flush(void)
{
	for (int pass = 0; pass < 1000 && drive() != 0; pass++)
		continue;
}

/* The first of a run of posts leaves at once; the others leave in bursts, or at the next poll. */
void
progress_posted(void)
{
	unsigned int posts = LOAD(program.posts);

	STORE(program.posts, posts + 1);
	STORE(program.empty_polls, 0);
	if (posts % POSTS_PER_BURST == 0 || !LOAD(shared.napping))
		drive();
}

/*
 * The peer may be waiting for this very core. A yield that lets another run briefly shows that,
 * and the next comes at once. One that finds nobody, or loses a whole time slice, does not.
 */
static void
give_way(unsigned int polls)
{
	uint64_t now = clock_ns(), away;

	if (polls == POLLS_PER_CLOCK_READ)
		STORE(program.idle_since, now);
	if (now - LOAD(program.idle_since) < LOAD(program.patience))
		return;
	sched_yield();
	away = clock_ns() - now;
	STORE(program.idle_since, now + away);
	STORE(program.patience, away > 2 * US && away < 500 * US ? 0 : POLL_PATIENCE);
}

bool
progress_drive(void)
{
	unsigned int polls = LOAD(program.empty_polls) + 1;

	STORE(program.posts, 0);
	if (drive() != 0) {
		STORE(program.empty_polls, 0);
		return true;
	}
	STORE(program.empty_polls, polls);
	if (polls % POLLS_PER_CLOCK_READ == 0)
		give_way(polls);
	return false;
}

void
progress_completed(void)
{
	if (LOAD(program.posts) > 1)
		drive();
	STORE(program.posts, 0);
	STORE(program.empty_polls, 0);
}

void
progress_expect_sleep(void)
{
	uint64_t until = clock_ns() + SHORTEST_WATCH;

	if (until > shared.watch_until)
		shared.watch_until = until;
	end_nap();
}

void
progress_request_cm(void *unused UNUSED)
{
	shared.cm_requested = true;
	end_nap();
	process.engine->engine_wake(program.engine);
}

static void
nap(uint64_t length, uint64_t watch_until)
{
	struct timespec timeout = {.tv_nsec = length};

	shared.napping = 1;
	if (!shared.cm_requested && shared.watch_until == watch_until)
		syscall(SYS_futex, &shared.napping, FUTEX_WAIT_PRIVATE, 1, &timeout, NULL, 0);
	shared.napping = 0;
}

static void
observe(struct watcher *self)
{
	uint64_t elapsed;
	unsigned int calls;

	self->now = clock_ns();
	elapsed = self->now - self->window_start;
	if (elapsed < SHORTEST_WINDOW)
		return;
	calls = LOAD(program.activity) - self->window_activity;
	self->window_activity += calls;
	self->window_start = self->now;
	self->program_drives = calls * LONGEST_GAP >= elapsed;
	if (calls != 0)
		self->last_call = self->now;
}

static void
leave_it_to_the_program(struct watcher *self, uint64_t watch_until)
{
	nap(self->nap, watch_until);
	observe(self);
	if (self->program_drives) {
		if (self->nap == LONGEST_NAP && self->watch > SHORTEST_WATCH)
			self->watch /= 2;
		self->nap = at_most(2 * self->nap, LONGEST_NAP);
		return;
	}
	self->nap = SHORTEST_NAP;
	/* A program that lost its core in the middle of polling has not left. */
	if (LOAD(program.inside) || LOAD(program.empty_polls) >= POLLS_PER_CLOCK_READ)
		return;
	if (rte_rdma_engine_poll(program.engine) != 0) {
		shared.watch_until = self->now + self->watch;
		self->watch = at_most(2 * self->watch, LONGEST_WATCH);
	}
}

/* Spinning spares the peer a system call, unless it keeps the peer or the program from a core. */
static bool
spin_for_work(struct watcher *self)
{
	if (self->now - self->last_call < LONGEST_NAP)
		return false;
	if (self->spins_to_skip > 0) {
		self->spins_to_skip--;
		return false;
	}
	while (!LOAD(shared.cm_requested)) {
		if (rte_rdma_engine_poll(program.engine) != 0) {
			self->spin_backoff /= 2;
			return true;
		}
		if (clock_ns() - self->now > THREAD_SPIN) {
			self->spins_to_skip = self->spin_backoff;
			self->spin_backoff = at_most(2 * self->spin_backoff + 1, 256);
			break;
		}
	}
	return false;
}

/* Since Linux 6.12 a thread that asks for short slices takes the core as soon as it wakes. */
static void
ask_for_prompt_wakeups(void)
{
	struct {
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice;
		uint32_t priority;
		uint64_t runtime, deadline, period;
	} attr;

	prctl(PR_SET_TIMERSLACK, 5 * US);
	if (syscall(SYS_sched_getattr, 0, &attr, sizeof(attr), 0) != 0 ||
	    attr.policy != SCHED_OTHER)
		return;
	attr.runtime = 100 * US;
	syscall(SYS_sched_setattr, 0, &attr, 0);
}

void
progress_run(void)
{
	struct watcher self = {.nap = SHORTEST_NAP, .watch = SHORTEST_WATCH, .cm_due = UINT64_MAX};
	bool worked = false;

	ask_for_prompt_wakeups();
	for (;;) {
		uint64_t watch_until = shared.watch_until;

		observe(&self);
		if (LOAD(shared.cm_requested) || self.now >= self.cm_due) {
			shared.cm_requested = false;
			self.cm_due = self.now + at_most(cm_serve(), UINT64_MAX - self.now);
		}
		if (self.program_drives && self.now >= watch_until) {
			leave_it_to_the_program(&self, watch_until);
		} else if (rte_rdma_engine_poll(program.engine) != 0) {
			worked = true;
		} else if (LOAD(program.inside)) {
			/* It may hold the engine while we hold its core. */
			nap(5 * US, watch_until);
		} else if (!worked || !spin_for_work(&self)) {
			worked = false;
			if (!shared.cm_requested)
				process.engine->engine_wait(
					program.engine, at_most(self.cm_due - self.now, 1000 * MS));
		}
	}
}

void
progress_init(void)
{
	memset(&program, 0, sizeof(program));
	memset(&shared, 0, sizeof(shared));
	program.engine = process.engine->engine_get(process.dev_id, 0);
	program.patience = POLL_PATIENCE;
}
