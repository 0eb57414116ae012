/* SPDX-License-Identifier: BSD-3-Clause */

/* Which QPs are attached to which multicast groups. */

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "rdma_check.h"
#include "rdma_core.h"

#define FIRST_MULTICAST_LID 0xc000
#define LAST_MULTICAST_LID 0xfffe

struct group {
	union rte_rdma_gid gid;
	uint16_t lid; /* 0 on Ethernet, where it means nothing. */
	uint32_t members;
};

struct rte_rdma_membership {
	struct rte_rdma_membership *next;
	struct group *group;
	uint16_t lid; /* As the driver was told. */
};

static int
compare_groups(const void *left, const void *right)
{
	const struct group *a = left, *b = right;
	int order = memcmp(&a->gid, &b->gid, sizeof(a->gid));

	return order != 0 ? order : a->lid - b->lid;
}

static int
name_group(const struct rte_rdma_qp *qp, const union rte_rdma_gid *gid, uint16_t lid,
	   struct group *key)
{
	const struct rte_rdma_dev *dev = qp->obj.dev;
	char text[RTE_RDMA_GID_STRLEN];

	RDMA_TRY(rdma_check_supported(
		dev, dev->ops->attach_mcast != NULL && dev->info.max_mcast_grp > 0, "multicast"));
	RDMA_TRY(rdma_check_live(&qp->obj));
	RDMA_TRY(rdma_check_given("gid", gid));
	if (qp->init.qp_type != RTE_RDMA_QPT_UD)
		return RTE_RDMA_REFUSE(EINVAL, "only a QP of qp_type UD joins multicast groups");
	if (!rte_rdma_gid_is_multicast(gid))
		return RTE_RDMA_REFUSE(EINVAL, "gid is %s; accepted: ff00::/8 and 224.0.0.0/4",
				       rte_rdma_gid_format(gid, text));
	*key = (struct group){.gid = *gid};
	if (rdma_port_has(dev, qp->attr.port_num, RTE_RDMA_CORE_CAP_ETH_AH))
		return 0;
	key->lid = lid;
	return rdma_check_range("lid", lid, FIRST_MULTICAST_LID, LAST_MULTICAST_LID);
}

/* The link that points to the membership, or the one that ends the list. */
static struct rte_rdma_membership **
find_membership(struct rte_rdma_qp *qp, const struct group *key)
{
	struct rte_rdma_membership **link = &qp->groups;

	while (*link != NULL && compare_groups((*link)->group, key) != 0)
		link = &(*link)->next;
	return link;
}

/* Count one more member of a group, which is made if it is new. */
static int
enter_group(struct rte_rdma_dev *dev, const struct group *key, struct group **result)
{
	struct rte_rdma_dev_core *core = dev->core;
	struct group **found = tfind(key, &core->mcast_groups, compare_groups);
	struct group *group;

	if (found != NULL) {
		group = *found;
		if (group->members >= dev->info.max_mcast_qp_attach)
			return RTE_RDMA_REFUSE(ENOSPC,
					       "the group is full: max_mcast_qp_attach is %u",
					       dev->info.max_mcast_qp_attach);
	} else {
		if (core->nb_mcast_groups >= dev->info.max_mcast_grp)
			return RTE_RDMA_REFUSE(ENOSPC, "no room for a group: max_mcast_grp is %u",
					       dev->info.max_mcast_grp);
		group = malloc(sizeof(*group));
		if (group != NULL)
			*group = *key;
		if (group == NULL || tsearch(group, &core->mcast_groups, compare_groups) == NULL) {
			free(group);
			return RTE_RDMA_REFUSE(ENOMEM, "no memory for a multicast group");
		}
		core->nb_mcast_groups++;
	}
	group->members++;
	*result = group;
	return 0;
}

static void
leave_group(struct rte_rdma_dev_core *core, struct group *group)
{
	if (--group->members > 0)
		return;
	tdelete(group, &core->mcast_groups, compare_groups);
	core->nb_mcast_groups--;
	free(group);
}

static int
attach(struct rte_rdma_qp *qp, const union rte_rdma_gid *gid, uint16_t lid)
{
	struct rte_rdma_dev *dev = qp->obj.dev;
	struct rte_rdma_membership *membership;
	struct group key, *group;
	int ret;

	RDMA_TRY(name_group(qp, gid, lid, &key));
	if (*find_membership(qp, &key) != NULL)
		return 0;
	RDMA_TRY(enter_group(dev, &key, &group));
	membership = malloc(sizeof(*membership));
	ret = membership != NULL ? dev->ops->attach_mcast(qp, gid, lid) :
				   RTE_RDMA_REFUSE(ENOMEM, "no memory to join a group");
	if (ret < 0) {
		free(membership);
		leave_group(dev->core, group);
		return ret;
	}
	*membership = (struct rte_rdma_membership){qp->groups, group, lid};
	qp->groups = membership;
	rdma_object_use(&qp->obj);
	return 0;
}

static int
end_membership(struct rte_rdma_qp *qp, struct rte_rdma_membership **link, bool force)
{
	struct rte_rdma_membership *membership = *link;
	struct rte_rdma_dev *dev = qp->obj.dev;

	RDMA_TRY(rdma_unless_forced(
		force, dev->ops->detach_mcast(qp, &membership->group->gid, membership->lid)));
	*link = membership->next;
	leave_group(dev->core, membership->group);
	free(membership);
	rdma_object_unuse(&qp->obj);
	return 0;
}

static int
detach(struct rte_rdma_qp *qp, const union rte_rdma_gid *gid, uint16_t lid)
{
	struct rte_rdma_membership **link;
	char text[RTE_RDMA_GID_STRLEN];
	struct group key;

	RDMA_TRY(name_group(qp, gid, lid, &key));
	link = find_membership(qp, &key);
	if (*link == NULL)
		return RTE_RDMA_REFUSE(EINVAL, "QP %#x is not attached to %s", qp->init.qp_num,
				       rte_rdma_gid_format(gid, text));
	return end_membership(qp, link, false);
}

void
rdma_qp_leave_groups(struct rte_rdma_qp *qp)
{
	while (qp->groups != NULL)
		end_membership(qp, &qp->groups, true);
}

int
rte_rdma_attach_mcast(struct rte_rdma_qp *qp, const union rte_rdma_gid *gid, uint16_t lid)
{
	RDMA_TRY(rdma_check_given("qp", qp));
	rdma_lock(qp->obj.dev);
	return rdma_unlock(qp->obj.dev, attach(qp, gid, lid));
}

int
rte_rdma_detach_mcast(struct rte_rdma_qp *qp, const union rte_rdma_gid *gid, uint16_t lid)
{
	RDMA_TRY(rdma_check_given("qp", qp));
	rdma_lock(qp->obj.dev);
	return rdma_unlock(qp->obj.dev, detach(qp, gid, lid));
}
