/* SPDX-License-Identifier: BSD-3-Clause */

/* What the layer adds to connection management: channels, migration, and a process's end. */

#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <rdma/rdma_cma.h>
#include <rdma/rdma_verbs.h>
#include <rdma/rsocket.h>
#include "user.h"

static struct sockaddr_in
loopback(__be16 port)
{
	return (struct sockaddr_in){
		.sin_family = AF_INET, .sin_port = port, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

static struct rdma_cm_id *
expect(struct rdma_event_channel *channel, enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;

	assert_true(is_readable(channel->fd, PATIENCE_MS));
	assert_int_equal(rdma_get_cm_event(channel, &event), 0);
	assert_string_equal(rdma_event_str(event->event), rdma_event_str(type));
	id = event->id;
	assert_int_equal(rdma_ack_cm_event(event), 0);
	return id;
}

static struct rdma_cm_id *
listen_on(__be16 port)
{
	struct sockaddr_in address = loopback(port);
	struct rdma_cm_id *id;

	assert_false(rdma_create_id(rdma_create_event_channel(), &id, &address, RDMA_PS_TCP));
	assert_false(rdma_bind_addr(id, (struct sockaddr *)&address));
	assert_false(rdma_listen(id, 0));
	return id;
}

static void
give_qp(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr attr = {.cap = {4, 4, 1, 1, 0}, .qp_type = IBV_QPT_RC};

	assert_int_equal(rdma_create_qp(id, NULL, &attr), 0);
}

static struct rdma_cm_id *
start_connecting(__be16 port)
{
	struct sockaddr_in address = loopback(port);
	struct rdma_cm_id *id;

	assert_false(rdma_create_id(rdma_create_event_channel(), &id, NULL, RDMA_PS_TCP));
	assert_false(rdma_resolve_addr(id, NULL, (struct sockaddr *)&address, PATIENCE_MS));
	expect(id->channel, RDMA_CM_EVENT_ADDR_RESOLVED);
	assert_false(rdma_resolve_route(id, PATIENCE_MS));
	expect(id->channel, RDMA_CM_EVENT_ROUTE_RESOLVED);
	give_qp(id);
	assert_false(rdma_connect(id, NULL));
	return id;
}

static struct rdma_cm_id *
accept_next(struct rdma_event_channel *channel)
{
	struct rdma_cm_id *id = expect(channel, RDMA_CM_EVENT_CONNECT_REQUEST);

	give_qp(id);
	assert_false(rdma_accept(id, NULL));
	expect(channel, RDMA_CM_EVENT_ESTABLISHED);
	return id;
}

static void
destroy_with_channel(struct rdma_cm_id *id)
{
	/* In the order that careless programs use. */
	rdma_destroy_event_channel(id->channel);
	rdma_destroy_ep(id);
}

static void
a_waiting_request_follows_its_listener_to_another_channel(void **state __attribute__((unused)))
{
	struct rdma_cm_id *listener = listen_on(0), *server, *client;
	struct rdma_event_channel *old = listener->channel, *new = rdma_create_event_channel();
	struct ibv_context **devices = rdma_get_devices(NULL);

	client = start_connecting(rdma_get_src_port(listener));
	assert_true(is_readable(old->fd, PATIENCE_MS));
	assert_false(rdma_migrate_id(listener, new));
	assert_false(is_readable(old->fd, 0));
	server = accept_next(new);
	expect(client->channel, RDMA_CM_EVENT_ESTABLISHED);

	assert_ptr_equal(server->context, listener->context);
	assert_ptr_equal(server->verbs, devices[0]);
	assert_int_equal(rdma_get_dst_port(server), rdma_get_src_port(client));
	assert_int_equal(client->route.num_paths, 1);
	assert_int_equal(client->qp->state, IBV_QPS_RTS);
	rdma_free_devices(devices);
	rdma_destroy_event_channel(old);
	rdma_destroy_ep(server);
	destroy_with_channel(client);
	destroy_with_channel(listener);
}

static void
a_listener_takes_its_unseen_requests_along(void **state __attribute__((unused)))
{
	struct rdma_cm_id *listener = listen_on(0);
	struct rdma_cm_id *client = start_connecting(rdma_get_src_port(listener));
	struct rdma_event_channel *channel = listener->channel;

	assert_true(is_readable(channel->fd, PATIENCE_MS));
	assert_false(rdma_destroy_id(listener));
	assert_false(is_readable(channel->fd, 0));
	expect(client->channel, RDMA_CM_EVENT_REJECTED);
	rdma_destroy_event_channel(channel);
	destroy_with_channel(client);
}

static void
a_second_connection_waits_for_the_server_to_listen_again(void **state __attribute__((unused)))
{
	struct rdma_cm_id *listener = listen_on(0);
	__be16 port = rdma_get_src_port(listener);
	struct rdma_cm_id *clients[2] = {start_connecting(port)};
	struct rdma_cm_id *servers[2] = {accept_next(listener->channel)};

	expect(clients[0]->channel, RDMA_CM_EVENT_ESTABLISHED);
	destroy_with_channel(listener);
	clients[1] = start_connecting(port);
	assert_false(is_readable(clients[1]->channel->fd, 20));
	listener = listen_on(port);
	servers[1] = accept_next(listener->channel);
	expect(clients[1]->channel, RDMA_CM_EVENT_ESTABLISHED);
	destroy_with_channel(listener);
	for (int i = 0; i < 2; i++) {
		rdma_destroy_ep(servers[i]);
		destroy_with_channel(clients[i]);
	}
}

static void
a_synchronous_connect_to_nobody_is_refused(void **state __attribute__((unused)))
{
	struct ibv_qp_init_attr attr = {.cap = {1, 1, 1, 1, 0}};
	struct rdma_addrinfo *info;
	struct rdma_cm_id *id;

	assert_false(rdma_getaddrinfo("127.0.0.1", "9", NULL, &info));
	assert_false(rdma_create_ep(&id, info, NULL, &attr));
	assert_int_equal(rdma_connect(id, NULL), -1);
	assert_int_equal(errno, ECONNREFUSED);
	rdma_destroy_ep(id);
	rdma_freeaddrinfo(info);
}

static void
peer_ends(int signal_number)
{
	struct rdma_cm_id *listener = listen_on(0), *server;
	__be16 port = rdma_get_src_port(listener);
	int ends[2];
	pid_t child;
	char byte;

	assert_int_equal(pipe(ends), 0);
	child = fork_child();
	if (child == 0) {
		close(ends[1]);
		expect(start_connecting(port)->channel, RDMA_CM_EVENT_ESTABLISHED);
		exit(read(ends[0], &byte, 1));
	}
	server = accept_next(listener->channel);
	kill(child, signal_number);
	close(ends[0]);
	close(ends[1]);
	waitpid(child, NULL, 0);
	expect(listener->channel, RDMA_CM_EVENT_DISCONNECTED);
	rdma_destroy_ep(server);
	destroy_with_channel(listener);
}

static void
a_peer_that_exits_disconnects(void **state __attribute__((unused)))
{
	peer_ends(0);
}

static void
a_peer_that_is_killed_disconnects(void **state __attribute__((unused)))
{
	peer_ends(SIGKILL);
}

static void
a_port_is_taken_until_its_process_is_killed(void **state __attribute__((unused)))
{
	struct sockaddr_in address;
	struct rdma_cm_id *id;
	int ends[2];
	__be16 port;
	pid_t child;

	assert_int_equal(pipe(ends), 0);
	child = fork_child();
	if (child == 0) {
		port = rdma_get_src_port(listen_on(0));
		exit(write(ends[1], &port, sizeof(port)) < 0 || pause());
	}
	close(ends[1]);
	assert_int_equal(read(ends[0], &port, sizeof(port)), sizeof(port));
	close(ends[0]);
	address = loopback(port);
	assert_false(rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP));
	errno = 0;
	rdma_bind_addr(id, (struct sockaddr *)&address);
	kill(child, SIGKILL);
	assert_int_equal(errno, EADDRINUSE);
	waitpid(child, NULL, 0);
	assert_false(rdma_bind_addr(id, (struct sockaddr *)&address));
	rdma_destroy_id(id);
}

static void
the_rest_needs_a_real_device(void **state __attribute__((unused)))
{
	struct rdma_cm_id *id;
	int devices;

	ibv_free_device_list(ibv_get_device_list(&devices));
	if (devices > 1) {
		print_message("skip: this host has a real device\n");
		skip();
	}
	assert_int_equal(rsocket(AF_INET, SOCK_STREAM, 0), -1);
	assert_int_equal(errno, EOPNOTSUPP);
	assert_int_equal(rdma_create_id(NULL, &id, NULL, RDMA_PS_IB), -1);
	assert_int_equal(errno, EOPNOTSUPP);
}

int
run_connection_tests(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_waiting_request_follows_its_listener_to_another_channel),
		cmocka_unit_test(a_listener_takes_its_unseen_requests_along),
		cmocka_unit_test(a_second_connection_waits_for_the_server_to_listen_again),
		cmocka_unit_test(a_synchronous_connect_to_nobody_is_refused),
		cmocka_unit_test(a_peer_that_exits_disconnects),
		cmocka_unit_test(a_peer_that_is_killed_disconnects),
		cmocka_unit_test(a_port_is_taken_until_its_process_is_killed),
		cmocka_unit_test(the_rest_needs_a_real_device),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
