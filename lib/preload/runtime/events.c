/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Queues of completion, asynchronous and connection events. Each counts its events in an eventfd,
 * so that blocking, O_NONBLOCK, signals and cancellation are the kernel's, as with a real device.
 */

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>
#include "runtime/preload.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t acknowledged = PTHREAD_COND_INITIALIZER;
static LIST_HEAD(, event_queue) queues;

int
event_queue_open(struct event_queue *queue)
{
	queue->fd = eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE);
	if (queue->fd < 0)
		return errno;
	TAILQ_INIT(&queue->events);
	queue->users = 1;
	pthread_mutex_lock(&lock);
	LIST_INSERT_HEAD(&queues, queue, link);
	pthread_mutex_unlock(&lock);
	return 0;
}

static void
free_events(struct event_list *list)
{
	struct event *event, *next;

	for (event = TAILQ_FIRST(list); event != NULL; event = next) {
		next = TAILQ_NEXT(event, link);
		free(event);
	}
	TAILQ_INIT(list);
}

static void
leave(void *arg)
{
	struct event_queue *queue = arg;

	if (--queue->users == 0) {
		close(queue->fd);
		queue->release(queue);
	}
}

void
event_queue_close(struct event_queue *queue, void (*release)(struct event_queue *queue))
{
	pthread_mutex_lock(&lock);
	LIST_REMOVE(queue, link);
	free_events(&queue->events);
	pthread_mutex_unlock(&lock);
	queue->release = release;
	leave(queue);
}

void
event_queue_add(struct event_queue *queue, struct event *event)
{
	uint64_t one = 1;
	int fd = queue->fd;

	pthread_mutex_lock(&lock);
	TAILQ_INSERT_TAIL(&queue->events, event, link);
	if (event->source != NULL)
		event->source->queued++;
	pthread_mutex_unlock(&lock);
	/* Outside the lock, which the reader wants next. Unlike write(), it cannot be cancelled. */
	syscall(SYS_write, fd, &one, sizeof(one));
}

static struct event *
wait_for_event(struct event_queue *queue)
{
	struct event *event = NULL;
	uint64_t one;

	/* The event that a count stood for may have been withdrawn since. */
	while (event == NULL && read(queue->fd, &one, sizeof(one)) == sizeof(one)) {
		pthread_mutex_lock(&lock);
		event = TAILQ_FIRST(&queue->events);
		if (event != NULL)
			TAILQ_REMOVE(&queue->events, event, link);
		if (event != NULL && event->source != NULL) {
			event->source->queued--;
			event->source->unacknowledged++;
		}
		pthread_mutex_unlock(&lock);
	}
	return event;
}

struct event *
event_queue_take(struct event_queue *queue)
{
	struct event *volatile event;

	queue->users++;
	pthread_cleanup_push(leave, queue);
	event = wait_for_event(queue);
	pthread_cleanup_pop(true);
	return event;
}

void
event_queue_withdraw(struct event_queue *queue, struct event_source *source,
		     struct event_list *list)
{
	struct event *event, *next;
	uint64_t one;
	struct iovec count = {&one, sizeof(one)};

	pthread_mutex_lock(&lock);
	for (event = TAILQ_FIRST(&queue->events); event != NULL && source->queued > 0;
	     event = next) {
		next = TAILQ_NEXT(event, link);
		if (event->source != source)
			continue;
		TAILQ_REMOVE(&queue->events, event, link);
		TAILQ_INSERT_TAIL(list, event, link);
		source->queued--;
		/* A reader may have the count already, so this must not wait for one. */
		syscall(SYS_preadv2, queue->fd, &count, 1, -1L, -1L, RWF_NOWAIT);
	}
	pthread_mutex_unlock(&lock);
}

void
event_queue_discard(struct event_queue *queue, struct event_source *source)
{
	struct event_list list = TAILQ_HEAD_INITIALIZER(list);

	event_queue_withdraw(queue, source, &list);
	free_events(&list);
}

void
event_acknowledge(struct event_source *source, unsigned int count)
{
	pthread_mutex_lock(&lock);
	source->unacknowledged -= count;
	pthread_cond_broadcast(&acknowledged);
	pthread_mutex_unlock(&lock);
}

static void
unlock(void *unused UNUSED)
{
	pthread_mutex_unlock(&lock);
}

void
event_wait_acknowledged(struct event_source *source)
{
	pthread_mutex_lock(&lock);
	pthread_cleanup_push(unlock, NULL);
	while (source->unacknowledged > 0)
		pthread_cond_wait(&acknowledged, &lock);
	pthread_cleanup_pop(true);
}

void
events_before_fork(void)
{
	pthread_mutex_lock(&lock);
}

/* Give the queue an eventfd of its own, under the same number, or it would take the parent's. */
static void
part_from_parent(struct event_queue *queue)
{
	int nonblocking = fcntl(queue->fd, F_GETFL) & O_NONBLOCK;
	int fd = eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE | nonblocking);

	free_events(&queue->events);
	queue->users = 1;
	if (fd >= 0 && fd != queue->fd) {
		dup3(fd, queue->fd, O_CLOEXEC);
		close(fd);
	}
}

void
events_after_fork(bool in_child)
{
	struct event_queue *queue;

	if (in_child) {
		pthread_cond_init(&acknowledged, NULL);
		LIST_FOREACH(queue, &queues, link)
			part_from_parent(queue);
	}
	pthread_mutex_unlock(&lock);
}
