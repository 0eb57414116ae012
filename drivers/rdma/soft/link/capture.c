/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A pcapng file of Ethernet frames. DPDK's own writer needs an ethdev, which not every link has.
 * Any number of threads, devices and processes may write to one file at once.
 */

#include "link/link.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define BLOCK_SECTION 0x0a0d0d0a
#define BLOCK_INTERFACE 1
#define BLOCK_PACKET 6
#define BYTE_ORDER_MAGIC 0x1a2b3c4d
#define LINK_TYPE_ETHERNET 1
#define OPTION_TIME_RESOLUTION 9
#define OPTION_PACKET_FLAGS 2
#define NANOSECOND_DIGITS 9
#define SNAP_LENGTH 65535u
#define BUFFER_SIZE (256 * 1024)

struct option_header {
	uint16_t code, length;
};

struct file_header {
	struct {
		uint32_t type, length, magic;
		uint16_t major, minor;
		uint32_t section_length[2];
		uint32_t length_again;
	} section;
	struct {
		uint32_t type, length;
		uint16_t link_type, reserved;
		uint32_t snap_length;
		struct option_header resolution;
		uint8_t digits[4];
		struct option_header end;
		uint32_t length_again;
	} interface;
};

struct packet_header {
	uint32_t type, length, interface, time_high, time_low, captured, original;
};

struct packet_trailer {
	struct option_header flags;
	uint32_t direction;
	struct option_header end;
	uint32_t length_again;
};

struct soft_capture {
	pthread_mutex_t lock;
	int fd;
	bool is_pipe;
	bool started;
	bool failed;
	const struct soft_args *args;
	const struct rte_rdma_dev *rdma;
	size_t used;
	uint8_t buffer[BUFFER_SIZE];
};

static int
refuse(const struct soft_args *args, int error)
{
	return RTE_RDMA_REFUSE(error, "%s: pcap=%s cannot be written: %s", args->name, args->pcap,
			       error == ENXIO ? "nobody reads the pipe" : strerror(error));
}

static int
write_all(int fd, const void *data, size_t length)
{
	for (size_t done = 0; done < length;) {
		ssize_t written = write(fd, (const char *)data + done, length - done);

		if (written < 0 && errno != EINTR)
			return -errno;
		done += RTE_MAX(written, 0);
	}
	return 0;
}

/* A reader that leaves must not end the program with SIGPIPE. */
static int
append(const struct soft_capture *file, const void *data, size_t length)
{
	sigset_t broken_pipe, before;
	int result;

	if (!file->is_pipe)
		return write_all(file->fd, data, length);
	sigemptyset(&broken_pipe);
	sigaddset(&broken_pipe, SIGPIPE);
	pthread_sigmask(SIG_BLOCK, &broken_pipe, &before);
	result = write_all(file->fd, data, length);
	if (result == -EPIPE)
		sigtimedwait(&broken_pipe, NULL, &(struct timespec){0});
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return result;
}

/* Writers hold a shared lock, so whoever gets it exclusively is the first. */
static int
start_or_join(struct soft_capture *file)
{
	static const struct file_header header = {
		.section = {BLOCK_SECTION,
			    sizeof(header.section),
			    BYTE_ORDER_MAGIC,
			    1,
			    0,
			    {UINT32_MAX, UINT32_MAX},
			    sizeof(header.section)},
		.interface = {BLOCK_INTERFACE,
			      sizeof(header.interface),
			      LINK_TYPE_ETHERNET,
			      0,
			      SNAP_LENGTH,
			      {OPTION_TIME_RESOLUTION, 1},
			      {NANOSECOND_DIGITS},
			      {0, 0},
			      sizeof(header.interface)},
	};
	struct stat status;
	int result = 0;

	if (fstat(file->fd, &status) != 0 || fcntl(file->fd, F_SETFL, O_APPEND) != 0)
		return -errno;
	file->is_pipe = !S_ISREG(status.st_mode);
	if (flock(file->fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) {
		if (!file->is_pipe && ftruncate(file->fd, 0) != 0)
			return -errno;
		result = append(file, &header, sizeof(header));
	}
	flock(file->fd, LOCK_SH);
	return result;
}

static int
open_file(struct soft_capture *file, int flags)
{
	/* Private: it holds keys and payload. Non-blocking: a pipe may have no reader. */
	file->fd = open(file->args->pcap, O_WRONLY | O_CLOEXEC | O_NONBLOCK | flags, 0600);
	return file->fd < 0 ? -errno : 0;
}

int
soft_capture_start(struct soft_capture *file)
{
	int result = file->fd < 0 ? open_file(file, O_CREAT) : 0;

	if (result == 0 && !file->started)
		result = start_or_join(file);
	file->started = result == 0;
	return result == 0 ? 0 : refuse(file->args, -result);
}

int
soft_capture_open(struct soft_link *link)
{
	const struct soft_args *args = link->args;
	struct soft_capture *file;
	char path[PATH_MAX];
	int result;

	if (args->pcap == NULL)
		return 0;
	file = link->capture = calloc(1, sizeof(*file));
	if (file == NULL)
		return -ENOMEM;
	pthread_mutex_init(&file->lock, NULL);
	file->args = args;
	file->rdma = link->rdma;
	result = open_file(file, 0);
	snprintf(path, sizeof(path), "%s", args->pcap);
	if (result == -ENOENT)
		result = eaccess(dirname(path), W_OK | X_OK) == 0 ? 0 : -errno;
	return result == 0 ? 0 : refuse(args, -result);
}

void
soft_capture_close(struct soft_capture *file)
{
	if (file == NULL)
		return;
	if (file->fd >= 0)
		close(file->fd);
	pthread_mutex_destroy(&file->lock);
	free(file);
}

static void
flush(struct soft_capture *file)
{
	int result = file->failed ? 0 : append(file, file->buffer, file->used);

	if (result != 0) {
		RTE_RDMA_LOG(ERR, "the capture in %s ends here: %s", file->args->pcap,
			     strerror(-result));
		file->failed = true;
	}
	file->used = 0;
}

static void
add_packet(struct soft_capture *file, const struct rte_mbuf *frame, uint32_t direction,
	   uint64_t time_ns)
{
	uint32_t captured = RTE_MIN(frame->pkt_len, SNAP_LENGTH), padded = RTE_ALIGN(captured, 4);
	uint32_t length = sizeof(struct packet_header) + padded + sizeof(struct packet_trailer);
	struct packet_header header = {
		BLOCK_PACKET, length, 0, time_ns >> 32, (uint32_t)time_ns, captured, frame->pkt_len,
	};
	struct packet_trailer trailer = {{OPTION_PACKET_FLAGS, 4}, direction, {0, 0}, length};
	const void *bytes;
	uint8_t *data;

	if (file->used + length > sizeof(file->buffer))
		flush(file);
	data = mempcpy(file->buffer + file->used, &header, sizeof(header));
	bytes = rte_pktmbuf_read(frame, 0, captured, data);
	if (bytes == NULL)
		return;
	memmove(data, bytes, captured);
	memset(data + captured, 0, padded - captured);
	memcpy(data + padded, &trailer, sizeof(trailer));
	file->used += length;
}

void
soft_capture_write(struct soft_capture *file, const struct soft_io *io,
		   struct rte_mbuf *const *frames, unsigned int count,
		   enum soft_capture_direction direction)
{
	uint64_t time_ns = io->now;
	struct timespec date;

	if (count == 0)
		return;
	if (file->rdma->clock_ns == NULL && clock_gettime(CLOCK_REALTIME, &date) == 0)
		time_ns = date.tv_sec * UINT64_C(1000000000) + date.tv_nsec;
	pthread_mutex_lock(&file->lock);
	for (unsigned int i = 0; i < count && !file->failed; i++)
		add_packet(file, frames[i], direction, time_ns);
	/* Each burst goes out at once, so that a program that is killed leaves a whole file. */
	flush(file);
	pthread_mutex_unlock(&file->lock);
}
