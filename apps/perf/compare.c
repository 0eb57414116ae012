/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * An operation against a baseline, in alternating short slices. The cores of a virtual machine
 * drift nearer and farther apart, so only neighbouring slices are compared, and only if the ping
 * between the lcores was the same around both.
 */

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include <rte_lcore.h>

#include "end.h"

#define MAX_ROUNDS 100000
#define STEADY 1.5 /* Pings within this factor count as the same. */
#define FAR 2.0	   /* Pings beyond this multiple of the least count as far. */

struct round {
	double ping_ns;
	double value;
	double baseline;
	bool steady;
};

/* One slice's rate or latency. */
static int
measure(struct perf_pair *pair, uint64_t slice_ns, double *value)
{
	struct perf_result before, after;
	int error;

	memset(pair->client->histogram, 0, PERF_BUCKETS * sizeof(*pair->client->histogram));
	perf_pair_result(pair, false, &before);
	error = perf_pair_run(pair, slice_ns);
	perf_pair_result(pair, false, &after);
	*value = pair->client->test.latency ?
			 after.p50_us :
			 (after.messages - before.messages) / (after.seconds - before.seconds);
	return error;
}

static int
run_round(struct perf_pair *baseline, struct perf_pair *subject, uint64_t slice_ns,
	  struct round *round)
{
	int error = measure(baseline, slice_ns, &round->baseline);
	double least, most;

	if (error == 0)
		error = measure(subject, slice_ns, &round->value);
	least = fmin(fmin(baseline->ping_before_ns, baseline->ping_after_ns),
		     fmin(subject->ping_before_ns, subject->ping_after_ns));
	most = fmax(fmax(baseline->ping_before_ns, baseline->ping_after_ns),
		    fmax(subject->ping_before_ns, subject->ping_after_ns));
	round->ping_ns = (least + most) / 2;
	round->steady = most <= least * STEADY;
	return error;
}

static int
ascending(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

static double
percentile(double *values, unsigned int n, double share)
{
	qsort(values, n, sizeof(*values), ascending);
	return values[lround(share * (n - 1))];
}

/* Sum up the rounds with a ping in (`above`, `up_to`]. `scratch` has room for four columns. */
static bool
summarise(const struct round *rounds, unsigned int count, double above, double up_to,
	  bool only_steady, double *scratch, struct perf_ratio *ratio)
{
	double *pings = scratch, *values = pings + count, *baselines = values + count;
	double *ratios = baselines + count;
	unsigned int n = 0;

	for (const struct round *round = rounds; round < rounds + count; round++) {
		if ((only_steady && !round->steady) || round->ping_ns <= above ||
		    round->ping_ns > up_to || !(round->baseline > 0))
			continue;
		pings[n] = round->ping_ns;
		values[n] = round->value;
		baselines[n] = round->baseline;
		ratios[n++] = round->value / round->baseline;
	}
	if (n == 0)
		return false;
	ratio->slices = n;
	ratio->core_ping_ns = percentile(pings, n, 0.5);
	ratio->value = percentile(values, n, 0.5);
	ratio->baseline = percentile(baselines, n, 0.5);
	ratio->ratio = percentile(ratios, n, 0.5);
	ratio->low = percentile(ratios, n, 0.1);
	ratio->high = percentile(ratios, n, 0.9);
	return true;
}

static void
report(const struct perf_test *test, const struct round *rounds, unsigned int count,
       double *scratch, const struct perf_result *total)
{
	struct perf_ratio near = {.cores = "near"}, far = {.cores = "far"}, all = {.cores = "all"};
	double border = INFINITY;

	for (unsigned int i = 0; i < count; i++)
		if (rounds[i].steady)
			border = fmin(border, rounds[i].ping_ns * FAR);
	if (summarise(rounds, count, border, INFINITY, true, scratch, &far) &&
	    summarise(rounds, count, -1, border, true, scratch, &near)) {
		perf_report_ratio(test, &near, total);
		perf_report_ratio(test, &far, total);
	} else if (summarise(rounds, count, -1, INFINITY, isfinite(border), scratch, &all)) {
		perf_report_ratio(test, &all, total);
	}
}

static int
run_rounds(struct perf_pair *baseline, struct perf_pair *subject, uint64_t slice_ns)
{
	const struct perf_test *test = &subject->client->test;
	uint64_t wanted = RTE_MIN(test->duration_ns / slice_ns / 2 + 1, (uint64_t)MAX_ROUNDS);
	struct round *rounds = calloc(wanted, sizeof(*rounds));
	double *scratch = calloc(4 * wanted, sizeof(*scratch));
	struct perf_result total;
	unsigned int count = 0;
	int error = -ENOMEM;

	/* The first round only warms up. */
	if (rounds != NULL && scratch != NULL)
		error = run_round(baseline, subject, slice_ns, rounds);
	else
		app_error("out of memory");
	while (error == 0 && count < wanted && !app_interrupted())
		error = run_round(baseline, subject, slice_ns, &rounds[count++]);
	if (error == 0)
		error = perf_pair_result(baseline, true, &total);
	if (error == 0)
		error = perf_pair_result(subject, true, &total);
	if (error == 0)
		report(test, rounds, count, scratch, &total);
	free(scratch);
	free(rounds);
	return error;
}

int
perf_compare(const struct perf_options *options, struct perf_device devices[2],
	     struct perf_test *test)
{
	struct perf_test plain = {
		.op = options->baseline,
		.size = test->size,
		.qps = 1,
		.working_set = test->working_set,
		.mtu = test->mtu,
		.duration_ns = test->duration_ns,
		.qp_timeout = test->qp_timeout,
		.latency = test->latency,
	};
	struct perf_pair baseline = {0}, subject = {0};
	int error = perf_test_complete(&plain);

	if (options->reregister && (rte_lcore_count() < 2 || perf_is_raw(test))) {
		app_error("--reregister needs two lcores, and an --op that is not raw");
		return -EINVAL;
	}
	if (error == 0)
		error = perf_pair_create(&baseline, devices, &plain);
	if (error == 0)
		error = perf_pair_create(&subject, devices, test);
	/* The baseline has a busy neighbour too, so that only the registering differs. */
	if (options->reregister) {
		baseline.second_lcore = PERF_SPINS;
		subject.second_lcore = PERF_REREGISTERS;
	}
	if (error == 0)
		error = run_rounds(&baseline, &subject, options->slice_ns);
	perf_pair_destroy(&subject);
	perf_pair_destroy(&baseline);
	return error;
}
