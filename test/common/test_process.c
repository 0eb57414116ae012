/* SPDX-License-Identifier: BSD-3-Clause */

/* The test's process: its EAL, its log, and its end on a crash. */

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <rte_eal.h>
#include <rte_log.h>

#include "test_harness.h"

#define LOG_SIZE 4096

static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;
static char log_text[LOG_SIZE];
static size_t log_length;

static ssize_t
keep_log(void *echo, const char *text, size_t length)
{
	size_t kept = length < LOG_SIZE ? length : LOG_SIZE - 1;

	if (echo != NULL)
		fwrite(text, 1, length, stderr);
	pthread_mutex_lock(&log_lock);
	if (log_length + kept >= LOG_SIZE)
		log_length = 0;
	memcpy(log_text + log_length, text, kept);
	log_length += kept;
	pthread_mutex_unlock(&log_lock);
	return (ssize_t)length;
}

const char *
test_log(void)
{
	static char taken[LOG_SIZE];

	pthread_mutex_lock(&log_lock);
	memcpy(taken, log_text, log_length);
	taken[log_length] = '\0';
	log_length = 0;
	pthread_mutex_unlock(&log_lock);
	return taken;
}

void
test_expect_log(const char *text, const char *file, int line)
{
	const char *log = test_log();

	if (strstr(log, text) == NULL)
		fail_msg("%s:%d: the log lacks \"%s\": %s", file, line, text, log);
}

void
test_eal_start_lcores(unsigned int megabytes, unsigned int nb_lcores)
{
	char lcores[8 * RTE_MAX_LCORE], memory[16];
	char *argv[] = {"test",	       "--no-huge",	 "--no-pci",
			"--no-shconf", "--no-telemetry", "--log-level=lib.eal:error",
			"-m",	       memory,		 lcores};
	size_t length = snprintf(lcores, sizeof(lcores), "--lcores=(0-%u)@(", nb_lcores - 1);
	cpu_set_t allowed;

	/* Pinning would make tests that run side by side share one core. */
	sched_getaffinity(0, sizeof(allowed), &allowed);
	for (int cpu = 0; cpu < RTE_MAX_LCORE; cpu++)
		if (CPU_ISSET(cpu, &allowed))
			length += snprintf(lcores + length, sizeof(lcores) - length, "%d,", cpu);
	lcores[length - 1] = ')';
	snprintf(memory, sizeof(memory), "%u", megabytes);
	if (rte_eal_init(RTE_DIM(argv), argv) < 0) {
		fprintf(stderr, "the EAL does not start: %s\n", rte_strerror(rte_errno));
		exit(EXIT_FAILURE);
	}
	rte_openlog_stream(fopencookie(getenv("RDMADEV_TEST_LOG"), "w",
				       (cookie_io_functions_t){.write = keep_log}));
}

/*
 * cmocka would catch a crash and go on to the teardown, which waits for ever for an engine that the
 * crash left claimed. It has no switch for that, so this signal() refuses its handler. It is told
 * that the handler was already there, which makes its later restoring do nothing too.
 */
__attribute__((visibility("default"))) sighandler_t
signal(int number, sighandler_t handler)
{
	struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART}, before;
	Dl_info owner;

	if (dladdr((void *)handler, &owner) != 0 && strstr(owner.dli_fname, "libcmocka") != NULL)
		return handler;
	return sigaction(number, &action, &before) == 0 ? before.sa_handler : SIG_ERR;
}
