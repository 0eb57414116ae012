/* SPDX-License-Identifier: BSD-3-Clause */

#include "telemetry.h"

#include <errno.h>
#include <glob.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

#include <app_common.h>

#define REPLY_SECONDS 10

static int
receive(struct telemetry *client)
{
	ssize_t length;

	/* A wait with a timeout also ends when the process is stopped and continued. */
	do
		length = recv(client->fd, client->reply, sizeof(client->reply) - 1, 0);
	while (length < 0 && errno == EINTR && !app_interrupted());
	if (length <= 0)
		return length == 0 ? -ECONNRESET : -errno;
	client->reply[length] = '\0';
	client->cursor = client->reply;
	return 0;
}

/* Copy the string whose opening quote is at `at`, and return what follows it. */
static const char *
read_string(const char *at, char text[TELEMETRY_TEXT_MAX])
{
	static const char letters[] = "nrt", meanings[] = "\n\r\t";
	size_t length = 0;

	for (at++; *at != '\0' && *at != '"'; at++) {
		char c = *at;

		if (c == '\\' && at[1] != '\0') {
			const char *letter = strchr(letters, *++at);

			c = letter != NULL ? meanings[letter - letters] : *at;
		}
		if (length < TELEMETRY_TEXT_MAX - 1)
			text[length++] = c;
	}
	text[length] = '\0';
	return *at == '"' ? at + 1 : at;
}

bool
telemetry_next(struct telemetry *client, struct telemetry_item *item)
{
	const char *at = client->cursor + strspn(client->cursor, "{[, ");

	*item = (struct telemetry_item){0};
	if (*at == '\0' || *at == '}' || *at == ']')
		return false;
	if (*at == '"') {
		at = read_string(at, item->name);
		at += strspn(at, ": ");
	}
	if (*at == '"')
		at = read_string(at, item->text);
	else
		item->number = strtoull(at, NULL, 10);
	client->cursor = at + strcspn(at, ",]}");
	return true;
}

int
telemetry_ask(struct telemetry *client, const char *command, unsigned int parameter)
{
	char request[TELEMETRY_TEXT_MAX];
	int length = snprintf(request, sizeof(request), "%s,%u", command, parameter);
	const char *value;
	int ret;

	if (send(client->fd, request, length, MSG_NOSIGNAL) < 0)
		return -errno;
	ret = receive(client);
	if (ret < 0)
		return ret;
	/* The reply is {"COMMAND":VALUE}. */
	value = strchr(client->reply, ':');
	if (value == NULL || (value[1] != '{' && value[1] != '['))
		return -ENOENT;
	client->cursor = value + 1;
	return 0;
}

static int
greet(struct telemetry *client, const char *path)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	struct timeval patience = {.tv_sec = REPLY_SECONDS};
	struct telemetry_item item;
	int ret;

	if (strlen(path) >= sizeof(address.sun_path))
		return -ENAMETOOLONG;
	memcpy(address.sun_path, path, strlen(path));
	if (setsockopt(client->fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) < 0 ||
	    setsockopt(client->fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) < 0 ||
	    connect(client->fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return -errno;
	ret = receive(client);
	if (ret < 0)
		return ret;
	client->pid = 0;
	while (telemetry_next(client, &item))
		if (strcmp(item.name, "pid") == 0)
			client->pid = item.number;
	return 0;
}

/* Gives -ENODEV if the process is not the one wanted, or does not use rdmadev. */
static int
try_socket(struct telemetry *client, const char *path, uint64_t pid)
{
	int ret;

	client->fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	if (client->fd < 0)
		return -errno;
	ret = greet(client, path);
	if (ret == 0 &&
	    ((pid != 0 && client->pid != pid) || telemetry_ask(client, "/rdmadev/list", 0) < 0))
		ret = -ENODEV;
	if (ret < 0)
		close(client->fd);
	return ret;
}

static void
add_sockets_in(const char *runtime_folder, glob_t *sockets)
{
	char pattern[PATH_MAX];

	snprintf(pattern, sizeof(pattern), "%s/dpdk/*/dpdk_telemetry.v2*", runtime_folder);
	glob(pattern, sockets->gl_pathv != NULL ? GLOB_APPEND : 0, NULL, sockets);
}

/* Where the EAL puts its socket, and where our programs tell it to if that place is taken. */
static void
list_sockets(glob_t *sockets)
{
	const char *given = getenv("RUNTIME_DIRECTORY");
	const char *usual = getuid() == 0 ? "/var/run" : getenv("XDG_RUNTIME_DIR");
	char own[32];

	if (given != NULL) {
		add_sockets_in(given, sockets);
		return;
	}
	add_sockets_in(usual != NULL ? usual : "/tmp", sockets);
	snprintf(own, sizeof(own), "/tmp/dpdk-%u", (unsigned int)geteuid());
	add_sockets_in(own, sockets);
	snprintf(own, sizeof(own), "/dev/shm/dpdk-%u", (unsigned int)geteuid());
	add_sockets_in(own, sockets);
}

static bool
search(struct telemetry *client, uint64_t pid)
{
	unsigned int found = 0;
	uint64_t first_pid = 0;
	glob_t sockets = {0};
	int first_fd = -1;

	list_sockets(&sockets);
	for (size_t i = 0; i < sockets.gl_pathc; i++) {
		if (try_socket(client, sockets.gl_pathv[i], pid) < 0)
			continue;
		if (++found == 1) {
			first_fd = client->fd;
			first_pid = client->pid;
			continue;
		}
		if (found == 2)
			app_error("several processes use rdmadev; choose one:\n  --pid %" PRIu64,
				  first_pid);
		fprintf(stderr, "  --pid %" PRIu64 "\n", client->pid);
		close(client->fd);
	}
	globfree(&sockets);
	if (found == 0)
		app_error("found no %sprocess of this user with rdmadev and telemetry; "
			  "rdmadev-run needs --telemetry, and --socket names a socket",
			  pid != 0 ? "such " : "");
	client->fd = first_fd;
	client->pid = first_pid;
	return found == 1;
}

bool
telemetry_find(struct telemetry *client, const char *path, uint64_t pid)
{
	int ret;

	if (path == NULL)
		return search(client, pid);
	ret = try_socket(client, path, pid);
	if (ret == -ENODEV)
		app_error("the process at %s does not use rdmadev, or has another --pid", path);
	else if (ret < 0)
		app_error("cannot use --socket %s: %s", path, strerror(-ret));
	return ret == 0;
}
