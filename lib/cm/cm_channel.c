/* SPDX-License-Identifier: BSD-3-Clause */

/* Channels: one manager per device, and its events demultiplexed by user. */

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <rte_common.h>
#include <rte_errno.h>

#include "cm_front.h"

/*
 * Guards `devices` and the coming and going of channels. Recursive, since closing a
 * manager polls the device, whose handlers may open or close a channel elsewhere.
 */
static pthread_mutex_t hubs_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

static struct {
	struct cm_hub *hub;
	bool has_close_hook;
} devices[RTE_RDMA_MAX_DEVS];

/* Call with the wake lock. */
static void
disarm(struct rte_rdma_cm_channel *channel, bool notify)
{
	if (!channel->is_armed)
		return;
	channel->is_armed = false;
	LIST_REMOVE(channel, armed_link);
	if (notify)
		channel->notify(channel->notify_arg);
}

static void
disarm_one(struct rte_rdma_cm_channel *channel, bool notify)
{
	pthread_mutex_lock(&channel->hub->wake_lock);
	disarm(channel, notify);
	pthread_mutex_unlock(&channel->hub->wake_lock);
}

static void
wake_all(const struct rte_rdma_cm_sink *sink)
{
	struct cm_hub *hub = (struct cm_hub *)(uintptr_t)sink;

	pthread_mutex_lock(&hub->wake_lock);
	while (!LIST_EMPTY(&hub->armed))
		disarm(LIST_FIRST(&hub->armed), true);
	pthread_mutex_unlock(&hub->wake_lock);
}

static void
post_event(struct rte_rdma_cm_channel *channel, struct cm_queued_event *queued)
{
	queued->in_inbox = false;
	TAILQ_INSERT_TAIL(&channel->events, queued, link);
	channel->nb_events++;
	if (channel->notify != NULL)
		disarm_one(channel, true);
}

static void
unpost_event(struct cm_queued_event *queued)
{
	struct rte_rdma_cm_id *id = queued->event.id;

	if (queued->in_inbox) {
		TAILQ_REMOVE(&id->hub->inbox, queued, link);
	} else {
		TAILQ_REMOVE(&id->channel->events, queued, link);
		id->channel->nb_events--;
	}
}

void
cm_drop_event(struct cm_queued_event *queued)
{
	unpost_event(queued);
	TAILQ_REMOVE(&queued->event.id->events, queued, id_link);
	free(queued);
}

static bool
queue_event(struct rte_rdma_cm_id *id, const struct rte_rdma_cm_event *event)
{
	struct cm_queued_event *queued = malloc(sizeof(*queued));

	if (queued == NULL)
		return false;
	queued->event = *event;
	queued->event.id = id;
	queued->membership = NULL;
	queued->in_inbox = true;
	TAILQ_INSERT_TAIL(&id->hub->inbox, queued, link);
	TAILQ_INSERT_TAIL(&id->events, queued, id_link);
	return true;
}

static void
deliver(struct rte_rdma_cm_id *id, const struct rte_rdma_cm_event *event)
{
	if (!queue_event(id, event))
		RTE_RDMA_LOG(ERR, "no memory for the connection event %s",
			     rte_rdma_cm_event_str(event->type));
}

struct rte_rdma_cm_id *
cm_id_alloc(struct rte_rdma_cm_channel *channel, uint16_t port_space, uint8_t qp_type,
	    void *context)
{
	struct rte_rdma_cm_id *id = calloc(1, sizeof(*id));

	if (id == NULL)
		return NULL;
	id->hub = channel->hub;
	id->channel = channel;
	id->port_space = port_space;
	id->qp_type = qp_type;
	id->context = context;
	TAILQ_INIT(&id->events);
	TAILQ_INIT(&id->requests);
	LIST_INSERT_HEAD(&channel->ids, id, link);
	return id;
}

static void
leave_backlog(struct rte_rdma_cm_id *id)
{
	if (id->listener == NULL)
		return;
	id->listener->nb_requests--;
	TAILQ_REMOVE(&id->listener->requests, id, request_link);
	id->listener = NULL;
}

/* Give up all that the id has on the device. */
static void
release_endpoint(struct rte_rdma_cm_id *id)
{
	cm_detach_qp(id);
	if (id->endpoint != NULL)
		id->hub->ops->destroy_id(id->endpoint);
	id->endpoint = NULL;
}

void
cm_id_free(struct rte_rdma_cm_id *id)
{
	struct rte_rdma_cm_id *request = TAILQ_FIRST(&id->requests);

	while (request != NULL) {
		struct rte_rdma_cm_id *next = TAILQ_NEXT(request, request_link);

		cm_id_free(request);
		request = next;
	}
	release_endpoint(id);

	struct cm_queued_event *queued = TAILQ_FIRST(&id->events);

	while (queued != NULL) {
		struct cm_queued_event *next = TAILQ_NEXT(queued, id_link);

		cm_drop_event(queued);
		queued = next;
	}
	cm_free_memberships(id);
	leave_backlog(id);
	LIST_REMOVE(id, link);
	free(id);
}

static bool
is_full(struct rte_rdma_cm_id *listener)
{
	return listener->nb_requests >= listener->backlog;
}

static struct rte_rdma_cm_id *
admit_request(struct rte_rdma_cm_id *listener, void *endpoint,
	      const struct rte_rdma_cm_event *event)
{
	if (is_full(listener))
		return NULL;

	struct rte_rdma_cm_id *id = cm_id_alloc(listener->channel, listener->port_space,
						listener->qp_type, listener->context);

	if (id == NULL)
		return NULL;
	if (!queue_event(id, event)) {
		cm_id_free(id);
		return NULL;
	}
	id->endpoint = endpoint;
	id->listener = listener;
	TAILQ_INSERT_TAIL(&listener->requests, id, request_link);
	listener->nb_requests++;
	return id;
}

static void
demultiplex_event(struct cm_queued_event *queued)
{
	struct rte_rdma_cm_id *id = queued->event.id;

	if (cm_apply_event(id, queued)) {
		post_event(id->channel, queued);
	} else {
		TAILQ_REMOVE(&id->events, queued, id_link);
		free(queued);
	}
}

/* In rounds, since acting on an event may deliver more. */
static void
demultiplex_inbox(struct cm_hub *hub)
{
	while (!TAILQ_EMPTY(&hub->inbox)) {
		struct cm_queued_event *queued = TAILQ_FIRST(&hub->inbox), *next;

		TAILQ_INIT(&hub->inbox);
		for (; queued != NULL; queued = next) {
			next = TAILQ_NEXT(queued, link);
			demultiplex_event(queued);
		}
	}
}

static uint64_t
manager_deadline(struct cm_hub *hub)
{
	if (hub->dev == NULL || hub->ops->deadline == NULL)
		return UINT64_MAX;
	return hub->ops->deadline(hub->manager);
}

void
cm_lock(struct cm_hub *hub)
{
	rte_rdma_defer_events(true);
	pthread_mutex_lock(&hub->lock);
}

void
cm_unlock(struct cm_hub *hub)
{
	struct rte_rdma_dev *dev = hub->dev;

	demultiplex_inbox(hub);
	if (hub->promised_deadline != 0 && manager_deadline(hub) < hub->promised_deadline) {
		hub->promised_deadline = 0;
		wake_all(&hub->sink);
	}
	pthread_mutex_unlock(&hub->lock);
	rte_rdma_defer_events(false);
	if (dev != NULL)
		rte_rdma_dispatch_events(dev);
}

int
cm_enter(struct rte_rdma_cm_id *id, const char *call)
{
	if (id == NULL)
		return RTE_RDMA_REFUSE(EINVAL, "%s: the id is NULL", call);
	cm_lock(id->hub);
	if (id->hub->dev != NULL)
		return 0;
	cm_unlock(id->hub);
	return RTE_RDMA_REFUSE(ENODEV, "%s: the id's device has closed", call);
}

/* The device closes under open channels: their ids are told, and can only be destroyed. */
static void
detach_hub(uint16_t dev_id, void *arg __rte_unused)
{
	const struct rte_rdma_cm_event removal = {.type = RTE_RDMA_CM_EVENT_DEVICE_REMOVAL};
	struct rte_rdma_cm_channel *channel;
	struct rte_rdma_cm_id *id;

	pthread_mutex_lock(&hubs_lock);

	struct cm_hub *hub = devices[dev_id].hub;

	devices[dev_id].has_close_hook = false;
	if (hub != NULL) {
		cm_lock(hub);
		LIST_FOREACH(channel, &hub->channels, link) {
			LIST_FOREACH(id, &channel->ids, link) {
				release_endpoint(id);
				deliver(id, &removal);
			}
		}
		hub->ops->close(hub->manager);
		hub->dev = NULL;
		devices[dev_id].hub = NULL;
		cm_unlock(hub);
	}
	pthread_mutex_unlock(&hubs_lock);
}

static void
free_hub(struct cm_hub *hub)
{
	pthread_mutex_destroy(&hub->lock);
	pthread_mutex_destroy(&hub->wake_lock);
	free(hub);
}

/* The port's flags choose: our InfiniBand CM serves RoCE, and all else needs the driver's own. */
static const struct rte_rdma_cm_ops *
choose_manager(const struct rte_rdma_dev *dev)
{
	uint8_t port = (uint8_t)rte_rdma_start_port(dev->dev_id);

	if (dev->cm_ops != NULL)
		return dev->cm_ops;
	if (rte_rdma_cap_ib_cm(dev->dev_id, port) && rte_rdma_protocol_roce(dev->dev_id, port))
		return &cm_ib_ops;
	return NULL;
}

static int
create_hub(struct rte_rdma_dev *dev)
{
	const struct rte_rdma_cm_ops *ops = choose_manager(dev);

	if (ops == NULL)
		return RTE_RDMA_REFUSE(ENOTSUP, "%s is not RoCE and brings no connection manager",
				       dev->info.name);

	struct cm_hub *hub = calloc(1, sizeof(*hub));

	if (hub == NULL)
		return RTE_RDMA_REFUSE(ENOMEM, "no memory for a connection manager");
	hub->sink = (struct rte_rdma_cm_sink){
		.deliver = deliver,
		.request = admit_request,
		.is_full = is_full,
		.wake = wake_all,
		.has_received = cm_qp_has_received,
	};
	pthread_mutex_init(&hub->lock, NULL);
	pthread_mutex_init(&hub->wake_lock, NULL);
	TAILQ_INIT(&hub->inbox);
	hub->dev = dev;
	hub->dev_id = dev->dev_id;
	hub->ops = ops;
	hub->max_responder_resources = (uint8_t)RTE_MIN(dev->info.max_qp_rd_atom, 255u);
	hub->max_initiator_depth = (uint8_t)RTE_MIN(dev->info.max_qp_init_rd_atom, 255u);
	hub->is_iwarp = rte_rdma_cap_iw_cm(dev->dev_id, (uint8_t)rte_rdma_start_port(dev->dev_id));

	rte_rdma_defer_events(true);

	int error = ops->open(dev, &hub->sink, &hub->manager);

	rte_rdma_defer_events(false);
	if (error != 0) {
		free_hub(hub);
		return error;
	}
	devices[dev->dev_id].hub = hub;
	return 0;
}

static int
open_channel(uint16_t dev_id, const struct rte_rdma_cm_channel_conf *given,
	     struct rte_rdma_cm_channel *channel)
{
	struct rte_rdma_cm_channel_conf conf = {0};
	struct rte_rdma_dev *dev = rte_rdma_dev_get(dev_id);
	int error = given != NULL ? rte_rdma_sized_read("conf", &conf, sizeof(conf), given) : 0;

	if (error != 0)
		return error;
	if (conf.flags != 0)
		return RTE_RDMA_REFUSE(EINVAL, "channel conf: flags must be 0");
	if (dev == NULL)
		return RTE_RDMA_REFUSE(ENODEV, "there is no RDMA device %u", dev_id);
	channel->notify = conf.notify;
	channel->notify_arg = conf.notify_arg;
	TAILQ_INIT(&channel->events);

	pthread_mutex_lock(&hubs_lock);
	if (!devices[dev_id].has_close_hook)
		error = rte_rdma_dev_on_close(dev_id, detach_hub, NULL);
	devices[dev_id].has_close_hook = error == 0;
	if (error == 0 && devices[dev_id].hub == NULL)
		error = create_hub(dev);
	if (error == 0) {
		channel->hub = devices[dev_id].hub;
		LIST_INSERT_HEAD(&channel->hub->channels, channel, link);
	}
	pthread_mutex_unlock(&hubs_lock);
	return error;
}

struct rte_rdma_cm_channel *
rte_rdma_cm_open(uint16_t dev_id, const struct rte_rdma_cm_channel_conf *conf)
{
	struct rte_rdma_cm_channel *channel = calloc(1, sizeof(*channel));
	int error = channel != NULL ? open_channel(dev_id, conf, channel) :
				      RTE_RDMA_REFUSE(ENOMEM, "no memory for a channel");

	if (error == 0)
		return channel;
	free(channel);
	rte_errno = -error;
	return NULL;
}

static int
refuse_null_channel(const char *call)
{
	return RTE_RDMA_REFUSE(EINVAL, "%s: the channel is NULL", call);
}

int
rte_rdma_cm_close(struct rte_rdma_cm_channel *channel)
{
	if (channel == NULL)
		return refuse_null_channel(__func__);

	struct cm_hub *hub = channel->hub;

	disarm_one(channel, false);
	cm_lock(hub);
	while (!LIST_EMPTY(&channel->ids))
		cm_id_free(LIST_FIRST(&channel->ids));
	cm_unlock(hub);

	pthread_mutex_lock(&hubs_lock);
	LIST_REMOVE(channel, link);
	free(channel);
	if (LIST_EMPTY(&hub->channels)) {
		if (hub->dev != NULL) {
			devices[hub->dev_id].hub = NULL;
			hub->ops->close(hub->manager);
		}
		free_hub(hub);
	}
	pthread_mutex_unlock(&hubs_lock);
	return 0;
}

static void
poll_manager(struct cm_hub *hub)
{
	if (hub->dev == NULL)
		return;
	hub->ops->poll(hub->manager);
	demultiplex_inbox(hub);
}

int
rte_rdma_cm_poll(struct rte_rdma_cm_channel *channel)
{
	if (channel == NULL)
		return refuse_null_channel(__func__);
	cm_lock(channel->hub);
	poll_manager(channel->hub);

	int waiting = (int)channel->nb_events;

	cm_unlock(channel->hub);
	return waiting;
}

int
rte_rdma_cm_get_event(struct rte_rdma_cm_channel *channel, struct rte_rdma_cm_event *event)
{
	int error = channel != NULL ? rte_rdma_sized_check("event", event) :
				      refuse_null_channel(__func__);

	if (error != 0)
		return error;
	cm_lock(channel->hub);
	if (channel->nb_events == 0)
		poll_manager(channel->hub);

	struct cm_queued_event *queued = TAILQ_FIRST(&channel->events);

	error = -EAGAIN;
	if (queued != NULL) {
		struct rte_rdma_cm_id *id = queued->event.id;

		queued->event.context = id->context;
		queued->event.listen_id = id->listener;
		leave_backlog(id);
		error = rte_rdma_sized_write("event", event, &queued->event, sizeof(*event));
		cm_drop_event(queued);
	}
	cm_unlock(channel->hub);
	return error;
}

static uint64_t
promise_deadline(struct rte_rdma_cm_channel *channel)
{
	struct cm_hub *hub = channel->hub;
	uint64_t deadline = manager_deadline(hub);

	if (channel->notify != NULL && deadline > hub->promised_deadline)
		hub->promised_deadline = deadline;
	return deadline;
}

static int
arm(struct rte_rdma_cm_channel *channel)
{
	struct cm_hub *hub = channel->hub;
	int error = 0;

	pthread_mutex_lock(&hub->wake_lock);
	if (!channel->is_armed)
		LIST_INSERT_HEAD(&hub->armed, channel, armed_link);
	channel->is_armed = true;
	pthread_mutex_unlock(&hub->wake_lock);
	if (hub->dev != NULL && hub->ops->arm != NULL)
		error = hub->ops->arm(hub->manager);
	/* What came just before the request for a wake-up causes none. */
	poll_manager(hub);
	if (error == 0 && channel->nb_events != 0)
		error = -EAGAIN;
	if (error != 0)
		disarm_one(channel, false);
	else
		promise_deadline(channel);
	return error;
}

int
rte_rdma_cm_arm(struct rte_rdma_cm_channel *channel)
{
	if (channel == NULL)
		return refuse_null_channel(__func__);
	if (channel->notify == NULL)
		return RTE_RDMA_REFUSE(EINVAL, "%s: the channel has no notify function", __func__);

	cm_lock(channel->hub);
	poll_manager(channel->hub);

	int error = channel->nb_events == 0 ? arm(channel) : -EAGAIN;

	cm_unlock(channel->hub);
	return error;
}

uint64_t
rte_rdma_cm_deadline(struct rte_rdma_cm_channel *channel)
{
	if (channel == NULL)
		return UINT64_MAX;
	cm_lock(channel->hub);

	uint64_t deadline = promise_deadline(channel);

	cm_unlock(channel->hub);
	return deadline;
}

int
rte_rdma_cm_xstats_get(struct rte_rdma_cm_channel *channel, struct rte_rdma_xstat *xstats,
		       unsigned int n)
{
	if (channel == NULL)
		return refuse_null_channel(__func__);

	struct cm_hub *hub = channel->hub;
	int count = 0;

	cm_lock(hub);
	if (hub->dev != NULL && hub->ops->xstats_get != NULL)
		count = hub->ops->xstats_get(hub->manager, xstats, xstats != NULL ? n : 0);
	cm_unlock(hub);
	return count;
}

static void
move_id(struct rte_rdma_cm_id *id, struct rte_rdma_cm_channel *channel)
{
	struct cm_queued_event *queued;

	TAILQ_FOREACH(queued, &id->events, id_link) {
		unpost_event(queued);
		post_event(channel, queued);
	}
	LIST_REMOVE(id, link);
	LIST_INSERT_HEAD(&channel->ids, id, link);
	id->channel = channel;
}

int
rte_rdma_cm_migrate_id(struct rte_rdma_cm_id *id, struct rte_rdma_cm_channel *channel)
{
	if (id == NULL || channel == NULL || channel->hub != id->hub)
		return RTE_RDMA_REFUSE(EINVAL, "%s needs an id and a channel of one device",
				       __func__);

	struct rte_rdma_cm_id *request;

	cm_lock(id->hub);
	move_id(id, channel);
	TAILQ_FOREACH(request, &id->requests, request_link)
		move_id(request, channel);
	cm_unlock(id->hub);
	return 0;
}
