/* SPDX-License-Identifier: BSD-3-Clause */

/* Reading what callers hand in, and telling them why it is refused. */

#include "rdma_check.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "rdma_core.h"

#define SIZED_MIN 8u
#define SIZED_MAX 4096u

RTE_LOG_REGISTER(rte_rdma_logtype, lib.rdmadev, NOTICE);

void
rte_rdma_log(uint32_t level, const char *format, ...)
{
	int saved_errno = errno;
	char line[1024];
	va_list args;

	if (!rte_log_can_log(rte_rdma_logtype, level))
		return;
	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	rte_log(level, rte_rdma_logtype, "RDMADEV: %s\n", line);
	errno = saved_errno;
}

int
rdma_check_range(const char *field, uint64_t value, uint64_t min, uint64_t max)
{
	if (value >= min && value <= max)
		return 0;
	return RTE_RDMA_REFUSE(EINVAL, "%s is %" PRIu64 "; accepted: %" PRIu64 " to %" PRIu64,
			       field, value, min, max);
}

int
rdma_check_flags(const char *field, uint32_t value, uint32_t known)
{
	if ((value & ~known) == 0)
		return 0;
	return RTE_RDMA_REFUSE(EINVAL, "%s has the unknown bits %#x; accepted: %#x", field,
			       value & ~known, known);
}

static bool
is_all_zero(const uint8_t *bytes, size_t length)
{
	for (size_t i = 0; i < length; i++)
		if (bytes[i] != 0)
			return false;
	return true;
}

int
rdma_check_reserved(const char *structure, const void *reserved, size_t length)
{
	if (is_all_zero(reserved, length))
		return 0;
	return RTE_RDMA_REFUSE(EINVAL, "%s.reserved must be zero", structure);
}

int
rdma_check_port(const struct rte_rdma_dev *dev, const char *field, unsigned int port)
{
	return rdma_check_range(field, port, rdma_first_port(dev), rdma_last_port(dev));
}

int
rdma_check_same_dev(const struct rte_rdma_dev *dev, const char *field,
		    const struct rte_rdma_object *other)
{
	if (other == NULL || other->dev == dev)
		return 0;
	return RTE_RDMA_REFUSE(EINVAL, "%s belongs to %s, not to %s", field, other->dev->info.name,
			       dev->info.name);
}

static uint32_t
size_of(const void *sized)
{
	return *(const uint32_t *)sized;
}

int
rdma_check_sized(const char *structure, const void *theirs)
{
	RDMA_TRY(rdma_check_given(structure, theirs));
	if (size_of(theirs) < SIZED_MIN || size_of(theirs) > SIZED_MAX)
		return RTE_RDMA_REFUSE(EINVAL,
				       "%s.size is %u; set it to the structure's size, as "
				       "RTE_RDMA_INIT does",
				       structure, size_of(theirs));
	return 0;
}

int
rdma_copy_in(const char *structure, void *ours, size_t our_size, const void *theirs)
{
	size_t their_size;

	RDMA_TRY(rdma_check_sized(structure, theirs));
	their_size = size_of(theirs);
	if (their_size > our_size &&
	    !is_all_zero((const uint8_t *)theirs + our_size, their_size - our_size))
		return RTE_RDMA_REFUSE(E2BIG,
				       "%s sets members past the %zu bytes that this release knows",
				       structure, our_size);
	memset(ours, 0, our_size);
	memcpy(ours, theirs, RTE_MIN(their_size, our_size));
	*(uint32_t *)ours = our_size;
	return 0;
}

void
rdma_copy_out(void *theirs, const void *ours, size_t our_size)
{
	uint32_t their_size = size_of(theirs);

	memset(theirs, 0, their_size);
	memcpy(theirs, ours, RTE_MIN(their_size, our_size));
	*(uint32_t *)theirs = their_size;
}

int
rte_rdma_sized_check(const char *structure, const void *theirs)
{
	return rdma_check_sized(structure, theirs);
}

int
rte_rdma_sized_read(const char *structure, void *ours, size_t our_size, const void *theirs)
{
	return rdma_copy_in(structure, ours, our_size, theirs);
}

int
rte_rdma_sized_write(const char *structure, void *theirs, const void *ours, size_t our_size)
{
	RDMA_TRY(rdma_check_sized(structure, theirs));
	rdma_copy_out(theirs, ours, our_size);
	return 0;
}

static const char *
skip_spaces(const char *text)
{
	while (isspace((unsigned char)*text))
		text++;
	return text;
}

static bool
is_word(const char *text, const char *word)
{
	size_t length = strlen(word);

	text = skip_spaces(text);
	return strncasecmp(text, word, length) == 0 && *skip_spaces(text + length) == '\0';
}

/* The power of two that a suffix such as "k", "MB" or "GiB" stands for, or -1. */
static int
suffix_shift(const char *suffix)
{
	static const char units[] = "kmgt";
	const char *unit;

	suffix = skip_spaces(suffix);
	if (*suffix == '\0' || is_word(suffix, "b"))
		return 0;
	unit = strchr(units, tolower((unsigned char)*suffix));
	suffix++;
	if (unit == NULL || !(is_word(suffix, "") || is_word(suffix, "b") || is_word(suffix, "ib")))
		return -1;
	return 10 * (int)(unit - units + 1);
}

int
rte_rdma_parse_uint(const char *text, uint64_t *value)
{
	uint64_t number;
	char *end;
	int shift;

	if (text == NULL || value == NULL)
		return -EINVAL;
	text = skip_spaces(text);
	if (*text == '+')
		text++;
	if (!isdigit((unsigned char)*text))
		return -EINVAL;
	errno = 0;
	/* A leading zero does not mean octal to most people. */
	number = strtoull(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
	shift = suffix_shift(end);
	if (shift < 0)
		return -EINVAL;
	if (errno == ERANGE || number > UINT64_MAX >> shift)
		return -ERANGE;
	*value = number << shift;
	return 0;
}

int
rte_rdma_parse_bool(const char *text, bool *value)
{
	static const char *const words[] = {"0", "1", "off", "on", "no", "yes", "false", "true"};

	if (text == NULL || value == NULL)
		return -EINVAL;
	for (size_t i = 0; i < RTE_DIM(words); i++) {
		if (is_word(text, words[i])) {
			*value = i % 2 == 1;
			return 0;
		}
	}
	return -EINVAL;
}
