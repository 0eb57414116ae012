/* SPDX-License-Identifier: BSD-3-Clause */

/* The files that a kernel would show for the device, as far as programs look for them. */

#include <arpa/inet.h>
#include <fnmatch.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include "verbs/objects.h"
#include "settings.h"
#include "verbs/sysfs.h"

#define PORT "/ports/1"

/* The interface of the first IPv4 address. Asking the backend would start one for a mere `ls`. */
static void
main_interface(char name[IF_NAMESIZE])
{
	const char *chosen = getenv(SETTING_IFACE);
	struct ifaddrs *all = NULL;

	if (chosen == NULL && getifaddrs(&all) == 0)
		for (struct ifaddrs *one = all; one != NULL && chosen == NULL; one = one->ifa_next)
			if (one->ifa_addr != NULL && one->ifa_addr->sa_family == AF_INET &&
			    (one->ifa_flags & (IFF_UP | IFF_LOOPBACK)) == IFF_UP)
				chosen = one->ifa_name;
	snprintf(name, IF_NAMESIZE, "%s", chosen != NULL ? chosen : "lo");
	freeifaddrs(all);
}

static void
write_groups(char *text, const void *bytes, int count)
{
	for (int i = 0; i < count; i++)
		text += sprintf(text, "%04x%c", ntohs(((const uint16_t *)bytes)[i]),
				i + 1 < count ? ':' : '\n');
}

/* For a path that ends in a GID index. */
static bool
describe_gid(const char *path, char text[SYSFS_TEXT_MAX])
{
	struct ibv_gid_entry entry;
	char name[IF_NAMESIZE], *end;
	unsigned long index = strtoul(strrchr(path, '/') + 1, &end, 10);
	int error = *end != '\0' || index > UINT16_MAX ? EINVAL : gid_entry_get(1, index, &entry);

	if (strstr(path, "/gids/") != NULL && (error == 0 || error == ENODATA))
		write_groups(text, &entry.gid, 8);
	else if (error != 0)
		return false;
	else if (strstr(path, "/types/") != NULL)
		strcpy(text, entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? "RoCE v2\n" : "IB/RoCE v1\n");
	else
		sprintf(text, "%s\n",
			if_indextoname(entry.ndev_ifindex, name) != NULL ? name : "lo");
	return true;
}

static bool
describe_guid(const char *path UNUSED, char text[SYSFS_TEXT_MAX])
{
	if (backend_require() != 0)
		return false;
	write_groups(text, &process.info.node_guid, 4);
	return true;
}

static bool
describe_pkey(const char *path, char text[SYSFS_TEXT_MAX])
{
	char *end;
	unsigned long index = strtoul(strrchr(path, '/') + 1, &end, 10);
	uint16_t pkey;

	if (*end != '\0' || index > UINT16_MAX || backend_require() != 0 ||
	    BACKEND(get_cached_pkey, process.dev_id, 1, index, &pkey) != 0)
		return false;
	sprintf(text, "0x%04x\n", pkey);
	return true;
}

static bool
list_interface(const char *path UNUSED, char text[SYSFS_TEXT_MAX])
{
	main_interface(text);
	return getenv(SETTING_EAL) == NULL;
}

static bool
list_gids(const char *path UNUSED, char text[SYSFS_TEXT_MAX])
{
	struct ibv_gid_entry entry;
	int error = 0, length = 0;

	for (uint32_t i = 0; length < SYSFS_TEXT_MAX - 8 && (error == 0 || error == ENODATA); i++)
		if ((error = gid_entry_get(1, i, &entry)) == 0)
			length += sprintf(text + length, "%u ", i);
	return true;
}

static bool
list_pkeys(const char *path UNUSED, char text[SYSFS_TEXT_MAX])
{
	int length = 0;
	uint16_t pkey;

	if (backend_require() != 0)
		return false;
	for (uint16_t i = 0; length < SYSFS_TEXT_MAX - 8 &&
			     BACKEND(get_cached_pkey, process.dev_id, 1, i, &pkey) == 0;
	     i++)
		if (pkey != 0)
			length += sprintf(text + length, "%u ", i);
	return true;
}

static const struct {
	const char *pattern;
	enum sysfs_kind kind;
	const char *text;
	bool (*describe)(const char *path, char text[SYSFS_TEXT_MAX]);
} nodes[] = {
	{"", SYSFS_FOLDER, "device node_guid node_type ports", NULL},
	{"/node_guid", SYSFS_FILE, "", describe_guid},
	{"/node_type", SYSFS_FILE, "1: CA\n", NULL},
	{"/device", SYSFS_FOLDER, "net", NULL},
	{"/device/net", SYSFS_FOLDER, "", list_interface},
	{"/device/net/*", SYSFS_FOLDER, "", NULL},
	{"/ports", SYSFS_FOLDER, "1", NULL},
	{PORT, SYSFS_FOLDER, "gid_attrs gids link_layer pkeys", NULL},
	{PORT "/link_layer", SYSFS_FILE, "Ethernet\n", NULL},
	{PORT "/gids", SYSFS_FOLDER, "", list_gids},
	{PORT "/gids/*", SYSFS_FILE, "", describe_gid},
	{PORT "/pkeys", SYSFS_FOLDER, "", list_pkeys},
	{PORT "/pkeys/*", SYSFS_FILE, "", describe_pkey},
	{PORT "/gid_attrs", SYSFS_FOLDER, "ndevs types", NULL},
	{PORT "/gid_attrs/ndevs", SYSFS_FOLDER, "", list_gids},
	{PORT "/gid_attrs/ndevs/*", SYSFS_FILE, "", describe_gid},
	{PORT "/gid_attrs/types", SYSFS_FOLDER, "", list_gids},
	{PORT "/gid_attrs/types/*", SYSFS_FILE, "", describe_gid},
};

bool
sysfs_owns(const char *path)
{
	return path != NULL &&
	       (strncmp(path, DEVICE_SYSFS_PATH, sizeof(DEVICE_SYSFS_PATH) - 1) == 0 ||
		strcmp(path, "/dev/infiniband/" DEVICE_NODE_NAME) == 0);
}

enum sysfs_kind
sysfs_find(const char *whole, char text[SYSFS_TEXT_MAX])
{
	char path[IBV_SYSFS_PATH_MAX];
	size_t length = 0;

	if (strncmp(whole, "/dev/", 5) == 0)
		return SYSFS_DEVICE;
	/* Without doubled and trailing slashes. */
	for (whole += sizeof(DEVICE_SYSFS_PATH) - 1; *whole != '\0'; whole++)
		if (length < sizeof(path) - 1 &&
		    (*whole != '/' || (whole[1] != '/' && whole[1] != '\0')))
			path[length++] = *whole;
	path[length] = '\0';

	for (size_t i = 0; i < sizeof(nodes) / sizeof(nodes[0]); i++) {
		if (fnmatch(nodes[i].pattern, path, FNM_PATHNAME) != 0)
			continue;
		strcpy(text, nodes[i].text);
		if (nodes[i].describe == NULL || nodes[i].describe(path, text))
			return nodes[i].kind;
	}
	return SYSFS_ABSENT;
}
