/* SPDX-License-Identifier: BSD-3-Clause */

/* The kernel's side of the verbs commands. */

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>
#include <rdma/mlx4-abi.h>

#include "card.h"

#define EXTENDED(name) (IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_##name)
#define FIRST_QPN 0xff0
#define FIRST_WQN 0x20000
#define XRC_QPN (1 << 23)
#define MAX_SGE 32
#define IPV4_FIELDS (MLX4_IB_RX_HASH_SRC_IPV4 | MLX4_IB_RX_HASH_DST_IPV4)
#define IPV6_FIELDS (MLX4_IB_RX_HASH_SRC_IPV6 | MLX4_IB_RX_HASH_DST_IPV6)
#define TCP_FIELDS (MLX4_IB_RX_HASH_SRC_PORT_TCP | MLX4_IB_RX_HASH_DST_PORT_TCP)
#define UDP_FIELDS (MLX4_IB_RX_HASH_SRC_PORT_UDP | MLX4_IB_RX_HASH_DST_PORT_UDP)

/* Our end of each completion channel, by the user's. */
static int channel_ends[4096];

static void *
pointer(uint64_t address)
{
	return (void *)(uintptr_t)address;
}

static uint32_t
log2_above(uint32_t value)
{
	return value <= 1 ? 0 : 32 - __builtin_clz(value - 1);
}

static uint32_t
handle_of(const struct card_object *object)
{
	return object - card.objects;
}

static struct card_object *
make(struct card_user *user, enum card_kind kind, uint64_t user_handle)
{
	static uint32_t serial;
	struct card_object *object = card.objects;

	while (object->kind != CARD_FREE)
		if (++object == card.objects + CARD_OBJECTS)
			abort();
	if (handle_of(object) == card.used)
		card.used++;
	*object = (struct card_object){kind, user, user_handle, ++serial};
	return object;
}

static struct card_object *
get(enum card_kind kind, uint32_t handle)
{
	if (handle < CARD_OBJECTS && card.objects[handle].kind == kind)
		return &card.objects[handle];
	card_fault("handle %u is no object of kind %d", handle, kind);
	abort();
}

struct card_object *
card_find(enum card_kind kind, uint32_t number)
{
	CARD_FOREACH(object, kind)
	if (object->number == number)
		return object;
	return NULL;
}

unsigned int
card_count(enum card_kind kind)
{
	unsigned int count = 0;

	CARD_FOREACH(object, kind)
	count++;
	return count;
}

static void
send_event(const struct card_user *user, uint64_t element, enum ibv_event_type type)
{
	const struct ib_uverbs_async_event_desc event = {element, type};

	if (write(user->event_fd, &event, sizeof(event)) != sizeof(event))
		card_fault("an event is lost");
}

void
card_port_event(enum ibv_event_type type, uint8_t port)
{
	for (size_t i = 0; i < sizeof(card.users) / sizeof(card.users[0]); i++)
		if (card.users[i].pages != NULL)
			send_event(&card.users[i], port, type);
}

void
card_object_event(struct card_object *object, enum ibv_event_type type)
{
	object->events++;
	send_event(object->user, object->user_handle, type);
}

static bool
uses(const struct card_object *user, const struct card_object *object)
{
	for (size_t i = 0; i < CARD_RSS_TABLE; i++)
		if (user->wqs[i] == object)
			return true;
	return user->pd == object || user->send_cq == object || user->recv_cq == object ||
	       user->srq == object || user->table == object || user->qp == object;
}

/* Like the kernel, take back the events that were not read: nobody will acknowledge them. */
static uint32_t
withdraw(int users_fd, int our_fd, size_t size, uint64_t user_handle)
{
	uint32_t count = 0;
	uint64_t event[2];
	int waiting = 0;

	ioctl(users_fd, FIONREAD, &waiting);
	for (; waiting > 0 && read(users_fd, event, size) > 0; waiting -= (int)size) {
		if (event[0] == user_handle)
			count++;
		else if (write(our_fd, event, size) < 0)
			card_fault("an event is lost");
	}
	return count;
}

static int
destroy(enum card_kind kind, uint32_t handle, uint32_t *events)
{
	struct card_object *object = get(kind, handle);

	for (struct card_object *other = card.objects; other < card.objects + card.used; other++) {
		if (other->kind != CARD_FREE && uses(other, object)) {
			card_fault("an object of kind %d is destroyed before one of kind %d", kind,
				   other->kind);
			return EBUSY;
		}
	}
	if (events != NULL)
		*events = object->events -
			  withdraw(object->user->users_event_fd, object->user->event_fd,
				   sizeof(struct ib_uverbs_async_event_desc), object->user_handle);
	object->kind = CARD_FREE;
	return 0;
}

static int
get_context(struct card_user *user, struct ib_uverbs_get_context_resp *out)
{
	int pages = memfd_create("card", MFD_CLOEXEC), events[2];

	/* From here on the user maps its registers from the device file. */
	if (pages < 0 || ftruncate(pages, 2 * CARD_PAGE) != 0 ||
	    dup3(pages, user->fd, O_CLOEXEC) < 0 || pipe2(events, O_CLOEXEC) != 0)
		return errno;
	user->pages = mmap(NULL, 2 * CARD_PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, pages, 0);
	close(pages);
	user->users_event_fd = events[0];
	user->event_fd = events[1];
	*out = (struct ib_uverbs_get_context_resp){events[0], 1};
	*(struct mlx4_ib_alloc_ucontext_resp *)(out + 1) = (struct mlx4_ib_alloc_ucontext_resp){
		MLX4_USER_DEV_CAP_LARGE_CQE, 1 << 18, 2 * CARD_BLUEFLAME, 8, card.cqe_size};
	return 0;
}

static int
query_device(struct ib_uverbs_query_device_resp *out)
{
	*out = (struct ib_uverbs_query_device_resp){
		.fw_ver = UINT64_C(2) << 32 | 42 << 16 | 5000,
		.node_guid = htobe64(0x0002c90300000000),
		.max_mr_size = UINT64_MAX,
		.page_size_cap = ~UINT64_C(0xfff),
		.vendor_id = 0x02c9,
		.vendor_part_id = card.part_id,
		.max_qp = CARD_OBJECTS / 4,
		.max_qp_wr = 16351,
		.device_cap_flags = IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_RC_RNR_NAK_GEN |
				    IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2B |
				    IBV_DEVICE_MEM_MGT_EXTENSIONS | IBV_DEVICE_XRC |
				    IBV_DEVICE_RAW_IP_CSUM | IBV_DEVICE_MANAGED_FLOW_STEERING,
		.max_sge = MAX_SGE,
		.max_sge_rd = 30,
		.max_cq = CARD_OBJECTS / 4,
		.max_cqe = 4194303,
		.max_mr = CARD_OBJECTS / 4,
		.max_pd = CARD_OBJECTS / 16,
		.max_qp_rd_atom = 16,
		.max_qp_init_rd_atom = 128,
		.atomic_cap = IBV_ATOMIC_HCA,
		.max_mw = CARD_OBJECTS / 16,
		.max_ah = INT32_MAX,
		.max_srq = CARD_OBJECTS / 16,
		.max_srq_wr = 16383,
		.max_srq_sge = MAX_SGE - 1,
		.phys_port_cnt = 2,
	};
	return 0;
}

static int
query_device_ex(struct ib_uverbs_ex_query_device_resp *out)
{
	struct mlx4_uverbs_ex_query_device_resp *own = (void *)(out + 1);

	out->response_length = sizeof(*out);
	out->rss_caps = (struct ib_uverbs_rss_caps){1 << IBV_QPT_RAW_PACKET, 64, CARD_RSS_TABLE};
	own->response_length = sizeof(*own);
	own->rss_caps.rx_hash_fields_mask = IPV4_FIELDS | IPV6_FIELDS | TCP_FIELDS | UDP_FIELDS;
	own->rss_caps.rx_hash_function = MLX4_IB_RX_HASH_FUNC_TOEPLITZ;
	return query_device(&out->base);
}

static int
alloc_pd(struct card_user *user, struct ib_uverbs_alloc_pd_resp *out)
{
	struct card_object *pd = make(user, CARD_PD, 0);

	/* Not the handle, which a driver might take for it. */
	pd->number = 0x8000 + handle_of(pd);
	out->pd_handle = handle_of(pd);
	((struct mlx4_ib_alloc_pd_resp *)(out + 1))->pdn = pd->number;
	return 0;
}

static struct card_object *
make_key(struct card_user *user, enum card_kind kind, uint32_t pd_handle)
{
	struct card_object *object = make(user, kind, 0);

	object->number = (object->number + 0x100) << 8;
	object->pd = get(CARD_PD, pd_handle);
	return object;
}

static int
reg_mr(struct card_user *user, const struct ib_uverbs_reg_mr *in, struct ib_uverbs_reg_mr_resp *out)
{
	struct card_object *mr;

	if ((in->start ^ in->hca_va) % CARD_PAGE != 0)
		return EINVAL;
	mr = make_key(user, CARD_MR, in->pd_handle);
	mr->start = in->start;
	mr->length = in->length;
	mr->iova = in->hca_va;
	mr->access = in->access_flags;
	*out = (struct ib_uverbs_reg_mr_resp){handle_of(mr), mr->number, mr->number};
	return 0;
}

static int
alloc_mw(struct card_user *user, const struct ib_uverbs_alloc_mw *in,
	 struct ib_uverbs_alloc_mw_resp *out)
{
	struct card_object *mw = make_key(user, CARD_MW, in->pd_handle);

	mw->type = in->mw_type;
	*out = (struct ib_uverbs_alloc_mw_resp){handle_of(mw), mw->number};
	return 0;
}

static int
create_channel(struct ib_uverbs_create_comp_channel_resp *out)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) != 0)
		return errno;
	if (channel_ends[ends[0]] != 0)
		close(channel_ends[ends[0]]);
	channel_ends[ends[0]] = ends[1];
	out->fd = ends[0];
	return 0;
}

static int
create_cq(struct card_user *user, const struct ib_uverbs_create_cq *in,
	  struct ib_uverbs_create_cq_resp *out)
{
	const struct mlx4_ib_create_cq *own = (const void *)(in + 1);
	struct card_object *cq = make(user, CARD_CQ, in->user_handle);

	cq->receive.shift = log2_above(card.cqe_size);
	cq->receive.record = pointer(own->db_addr);
	cq->channel_fd = in->comp_channel;
	cq->our_channel_fd = in->comp_channel >= 0 ? channel_ends[in->comp_channel] : -1;
	card_resize_cq(cq, pointer(own->buf_addr), 1u << log2_above(in->cqe + 1));
	*out = (struct ib_uverbs_create_cq_resp){handle_of(cq), cq->receive.count - 1};
	((struct mlx4_ib_create_cq_resp *)(out + 1))->cqn = cq->number;
	return 0;
}

static int
resize_cq(const struct ib_uverbs_resize_cq *in, struct ib_uverbs_resize_cq_resp *out)
{
	const struct mlx4_ib_resize_cq *own = (const void *)(in + 1);

	card_resize_cq(get(CARD_CQ, in->cq_handle), pointer(own->buf_addr), in->cqe + 1);
	out->cqe = in->cqe;
	return 0;
}

static int
destroy_cq(const struct ib_uverbs_destroy_cq *in, struct ib_uverbs_destroy_cq_resp *out)
{
	const struct card_object *cq = get(CARD_CQ, in->cq_handle);

	out->comp_events_reported =
		cq->notifications - withdraw(cq->channel_fd, cq->our_channel_fd,
					     sizeof(cq->user_handle), cq->user_handle);
	return destroy(CARD_CQ, in->cq_handle, &out->async_events_reported);
}

static struct card_object *
make_srq(struct card_user *user, const struct ib_uverbs_create_srq *in,
	 const struct mlx4_ib_create_srq *own, struct ib_uverbs_create_srq_resp *out)
{
	struct card_object *srq = make(user, CARD_SRQ, in->user_handle);
	uint32_t shift = log2_above((in->max_sge + 1) * sizeof(struct mlx4_wqe_data_seg));

	srq->pd = get(CARD_PD, in->pd_handle);
	srq->receive = (struct card_ring){pointer(own->buf_addr), 1u << log2_above(in->max_wr + 1),
					  shift < 5 ? 5 : shift, 0, pointer(own->db_addr)};
	*out = (struct ib_uverbs_create_srq_resp){handle_of(srq), srq->receive.count - 1,
						  in->max_sge, srq->number};
	((struct mlx4_ib_create_srq_resp *)(out + 1))->srqn = srq->number;
	return srq;
}

static int
create_xrc_srq(struct card_user *user, const struct ib_uverbs_create_xsrq *in,
	       struct ib_uverbs_create_srq_resp *out)
{
	const struct ib_uverbs_create_srq basic = {0, in->user_handle, in->pd_handle, in->max_wr,
						   in->max_sge};
	struct card_object *srq = make_srq(user, &basic, (const void *)(in + 1), out);

	srq->table = get(CARD_XRCD, in->xrcd_handle);
	srq->recv_cq = get(CARD_CQ, in->cq_handle);
	return 0;
}

static int
create_qp(struct card_user *user, const struct ib_uverbs_ex_create_qp *in,
	  const struct mlx4_ib_create_qp *own, struct ib_uverbs_create_qp_resp *out)
{
	static uint32_t made;
	bool receives = in->qp_type != IBV_QPT_XRC_SEND && in->qp_type != IBV_QPT_XRC_RECV;
	struct card_object *qp;

	if (in->qp_type != IBV_QPT_XRC_RECV && own->log_sq_stride > 10)
		return EINVAL;
	if (receives && !in->is_srq && (in->max_recv_wr == 0 || in->max_recv_sge == 0))
		return EINVAL;
	qp = make(user, CARD_QP, in->user_handle);
	qp->number = FIRST_QPN + made++ % 0x10000;
	qp->type = in->qp_type;
	*out = (struct ib_uverbs_create_qp_resp){handle_of(qp), qp->number, in->max_send_wr, 0,
						 in->max_send_sge};
	if (in->qp_type == IBV_QPT_XRC_RECV) {
		qp->table = get(CARD_XRCD, in->pd_handle);
		out->qpn = qp->number |= XRC_QPN;
		return 0;
	}
	qp->pd = get(CARD_PD, in->pd_handle);
	qp->create_flags = in->create_flags;
	qp->send_cq = get(CARD_CQ, in->send_cq_handle);
	qp->recv_cq = receives ? get(CARD_CQ, in->recv_cq_handle) : NULL;
	qp->srq = in->is_srq ? get(CARD_SRQ, in->srq_handle) : NULL;
	qp->send = (struct card_ring){pointer(own->buf_addr), 1u << own->log_sq_bb_count,
				      own->log_sq_stride};
	if (!receives || in->is_srq)
		return 0;
	qp->receive =
		(struct card_ring){pointer(own->buf_addr), 1u << log2_above(in->max_recv_wr),
				   log2_above(in->max_recv_sge) + 4, 0, pointer(own->db_addr)};
	/* The ring with the larger entries comes first. */
	if (qp->receive.shift > qp->send.shift)
		qp->send.entries += qp->receive.count << qp->receive.shift;
	else
		qp->receive.entries += qp->send.count << qp->send.shift;
	out->max_recv_wr = qp->receive.count;
	out->max_recv_sge = 1u << (qp->receive.shift - 4);
	return 0;
}

static int
create_plain_qp(struct card_user *user, const struct ib_uverbs_create_qp *in,
		struct ib_uverbs_create_qp_resp *out)
{
	struct ib_uverbs_ex_create_qp extended = {0};

	memcpy(&extended, &in->user_handle, sizeof(*in) - sizeof(in->response));
	return create_qp(user, &extended, (const void *)(in + 1), out);
}

static int
create_extended_qp(struct card_user *user, const struct ib_uverbs_ex_create_qp *in,
		   struct ib_uverbs_ex_create_qp_resp *out)
{
	const struct mlx4_ib_create_qp_rss *rss = (const void *)(in + 1);
	struct card_object *qp;

	out->response_length = sizeof(*out);
	if (!(in->comp_mask & IB_UVERBS_CREATE_QP_MASK_IND_TABLE))
		return create_qp(user, in, (const void *)(in + 1), &out->base);
	if (rss->rx_hash_function != MLX4_IB_RX_HASH_FUNC_TOEPLITZ)
		return EOPNOTSUPP;
	if (card.one_hash_type &&
	    (((rss->rx_hash_fields_mask & IPV4_FIELDS) &&
	      (rss->rx_hash_fields_mask & IPV6_FIELDS)) ||
	     ((rss->rx_hash_fields_mask & TCP_FIELDS) && (rss->rx_hash_fields_mask & UDP_FIELDS))))
		return EINVAL;
	qp = make(user, CARD_QP, in->user_handle);
	qp->number = qp->number % 0x10000 + 0x30000;
	qp->type = in->qp_type;
	qp->pd = get(CARD_PD, in->pd_handle);
	qp->table = get(CARD_TABLE, in->rwq_ind_tbl_handle);
	qp->hash_fields = rss->rx_hash_fields_mask;
	memcpy(qp->hash_key, rss->rx_hash_key, sizeof(qp->hash_key));
	qp->state = card.one_hash_type ? IBV_QPS_RTR : IBV_QPS_RESET;
	out->base = (struct ib_uverbs_create_qp_resp){handle_of(qp), qp->number};
	return 0;
}

static int
modify_qp(const struct ib_uverbs_modify_qp *in)
{
	struct card_object *qp = get(CARD_QP, in->qp_handle);

#define KEEP(bit, field) (qp->attr.field = in->attr_mask & (bit) ? in->field : qp->attr.field)
	if (card.one_hash_type && qp->type == IBV_QPT_RAW_PACKET && qp->table != NULL)
		return EOPNOTSUPP;
	if (in->attr_mask >= IBV_QP_DEST_QPN << 1)
		return EOPNOTSUPP;
	KEEP(IBV_QP_AV, dest);
	KEEP(IBV_QP_QKEY, qkey);
	KEEP(IBV_QP_RQ_PSN, rq_psn);
	KEEP(IBV_QP_SQ_PSN, sq_psn);
	KEEP(IBV_QP_DEST_QPN, dest_qp_num);
	KEEP(IBV_QP_ACCESS_FLAGS, qp_access_flags);
	KEEP(IBV_QP_PKEY_INDEX, pkey_index);
	KEEP(IBV_QP_PATH_MTU, path_mtu);
	KEEP(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic);
	KEEP(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic);
	KEEP(IBV_QP_MIN_RNR_TIMER, min_rnr_timer);
	KEEP(IBV_QP_PORT, port_num);
	KEEP(IBV_QP_TIMEOUT, timeout);
	KEEP(IBV_QP_RETRY_CNT, retry_cnt);
	KEEP(IBV_QP_RNR_RETRY, rnr_retry);
#undef KEEP
	if (!(in->attr_mask & IBV_QP_STATE))
		return 0;
	if (in->qp_state == IBV_QPS_RESET)
		qp->send.next = qp->receive.next = 0;
	if (in->qp_state == IBV_QPS_ERR && qp->state != IBV_QPS_ERR && qp->srq != NULL)
		card_object_event(qp, IBV_EVENT_QP_LAST_WQE_REACHED);
	if (in->qp_state == IBV_QPS_SQD && (in->attr_mask & IBV_QP_EN_SQD_ASYNC_NOTIFY) &&
	    in->en_sqd_async_notify)
		card_object_event(qp, IBV_EVENT_SQ_DRAINED);
	qp->state = in->qp_state;
	return 0;
}

static int
query_qp(const struct ib_uverbs_query_qp *in, struct ib_uverbs_query_qp_resp *out)
{
	const struct card_object *qp = get(CARD_QP, in->qp_handle);

	*out = (struct ib_uverbs_query_qp_resp){
		.qp_state = qp->state, .rq_psn = qp->attr.rq_psn, .sq_psn = qp->attr.sq_psn};
	return 0;
}

/* Numbers come from an aligned range, of the size that its first queue asked for. */
static int
create_wq(struct card_user *user, const struct ib_uverbs_ex_create_wq *in,
	  struct ib_uverbs_ex_create_wq_resp *out)
{
	static uint32_t next = FIRST_WQN, end = FIRST_WQN;
	const struct mlx4_ib_create_wq *own = (const void *)(in + 1);
	uint32_t range = 1u << own->log_range_size;
	bool is_first = card_count(CARD_WQ) == 0;
	struct card_object *wq = make(user, CARD_WQ, in->user_handle);

	if (next == end || is_first) {
		next = (is_first ? FIRST_WQN : end + 2 * range) / range * range + (range == 1);
		end = next + range;
	}
	wq->number = next++;
	wq->type = IBV_QPT_RAW_PACKET;
	wq->pd = get(CARD_PD, in->pd_handle);
	wq->recv_cq = get(CARD_CQ, in->cq_handle);
	wq->receive = (struct card_ring){pointer(own->buf_addr), 1u << log2_above(in->max_wr),
					 log2_above(in->max_sge) + 4, 0, pointer(own->db_addr)};
	/* It has a send ring of one WQE. */
	if (wq->receive.shift <= 6)
		wq->receive.entries += 64;
	*out = (struct ib_uverbs_ex_create_wq_resp){0,
						    sizeof(*out),
						    handle_of(wq),
						    wq->receive.count,
						    1u << (wq->receive.shift - 4),
						    wq->number};
	return 0;
}

static int
modify_wq(const struct ib_uverbs_ex_modify_wq *in)
{
	static const uint8_t states[] = {IBV_QPS_RESET, IBV_QPS_RTR, IBV_QPS_ERR};
	struct card_object *wq = get(CARD_WQ, in->wq_handle);

	wq->state = states[in->wq_state];
	if (wq->state == IBV_QPS_RESET)
		wq->receive.next = 0;
	return 0;
}

static int
create_table(struct card_user *user, const struct ib_uverbs_ex_create_rwq_ind_table *in,
	     struct ib_uverbs_ex_create_rwq_ind_table_resp *out)
{
	uint32_t size = 1u << in->log_ind_tbl_size;
	uint32_t base = get(CARD_WQ, in->wq_handles[0])->number;
	struct card_object *table;

	if (size > CARD_RSS_TABLE)
		return EINVAL;
	for (uint32_t i = 0; i < size && !card.one_hash_type; i++)
		if (base % size != 0 || get(CARD_WQ, in->wq_handles[i])->number != base + i)
			return EINVAL;
	table = make(user, CARD_TABLE, 0);
	table->length = size;
	for (uint32_t i = 0; i < size; i++)
		table->wqs[i] = get(CARD_WQ, in->wq_handles[i]);
	*out = (struct ib_uverbs_ex_create_rwq_ind_table_resp){0, sizeof(*out), handle_of(table)};
	return 0;
}

static int
create_flow(struct card_user *user, const struct ib_uverbs_create_flow *in,
	    struct ib_uverbs_create_flow_resp *out)
{
	const struct ib_uverbs_flow_spec_hdr *spec = (const void *)(in + 1);
	struct card_object *flow;

	if (in->flow_attr.port != CARD_ETH_PORT)
		return EINVAL;
	flow = make(user, CARD_FLOW, 0);
	flow->qp = get(CARD_QP, in->qp_handle);
	flow->rule.type = in->flow_attr.type;
	flow->rule.priority = in->flow_attr.priority;
	for (unsigned int i = 0; i < in->flow_attr.num_of_specs; i++) {
		if (spec->type == IBV_FLOW_SPEC_ETH)
			memcpy(&flow->eth, spec, sizeof(flow->eth));
		else if (spec->type == IBV_FLOW_SPEC_IPV4 || spec->type == IBV_FLOW_SPEC_IPV6)
			flow->ether_type = spec->type == IBV_FLOW_SPEC_IPV4 ? 0x0800 : 0x86dd;
		else
			flow->protocol = spec->type == IBV_FLOW_SPEC_TCP ? 6 : 17;
		spec = (const void *)((const char *)spec + spec->size);
	}
	out->flow_handle = handle_of(flow);
	return 0;
}

static int
run_extended(struct card_user *user, uint32_t command, const void *in, void *out)
{
	const uint32_t *words = in;

	switch (command) {
	case EXTENDED(QUERY_DEVICE):
		return query_device_ex(out);
	case EXTENDED(CREATE_QP):
		return create_extended_qp(user, in, out);
	case EXTENDED(CREATE_WQ):
		return create_wq(user, in, out);
	case EXTENDED(MODIFY_WQ):
		return modify_wq(in);
	case EXTENDED(DESTROY_WQ):
		return destroy(CARD_WQ, words[1],
			       &((struct ib_uverbs_ex_destroy_wq_resp *)out)->events_reported);
	case EXTENDED(CREATE_RWQ_IND_TBL):
		return create_table(user, in, out);
	case EXTENDED(DESTROY_RWQ_IND_TBL):
		return destroy(CARD_TABLE, words[1], NULL);
	case EXTENDED(CREATE_FLOW):
		return create_flow(user, in, out);
	case EXTENDED(DESTROY_FLOW):
		return destroy(CARD_FLOW, words[1], NULL);
	default:
		return EOPNOTSUPP;
	}
}

static int
run_plain(struct card_user *user, uint32_t command, const void *in)
{
	/* A command that has an answer starts with its address, and names its object next. */
	const uint32_t *words = in;
#define OUT pointer(*(const uint64_t *)in)

	switch (command) {
	case IB_USER_VERBS_CMD_GET_CONTEXT:
		return get_context(user, OUT);
	case IB_USER_VERBS_CMD_QUERY_DEVICE:
		return query_device(OUT);
	case IB_USER_VERBS_CMD_QUERY_PORT:
		if ((words[2] & 0xff) - 1 > 1)
			return EINVAL;
		*(struct ib_uverbs_query_port_resp *)OUT = card.ports[words[2] & 0xff];
		return 0;
	case IB_USER_VERBS_CMD_ALLOC_PD:
		return alloc_pd(user, OUT);
	case IB_USER_VERBS_CMD_DEALLOC_PD:
		return destroy(CARD_PD, words[0], NULL);
	case IB_USER_VERBS_CMD_OPEN_XRCD:
		*(uint32_t *)OUT = handle_of(make(user, CARD_XRCD, 0));
		return 0;
	case IB_USER_VERBS_CMD_CLOSE_XRCD:
		return destroy(CARD_XRCD, words[0], NULL);
	case IB_USER_VERBS_CMD_REG_MR:
		return reg_mr(user, in, OUT);
	case IB_USER_VERBS_CMD_DEREG_MR:
		CARD_FOREACH(mw, CARD_MW)
		if (mw->bound_key == get(CARD_MR, words[0])->number)
			return EBUSY;
		return destroy(CARD_MR, words[0], NULL);
	case IB_USER_VERBS_CMD_ALLOC_MW:
		return alloc_mw(user, in, OUT);
	case IB_USER_VERBS_CMD_DEALLOC_MW:
		return destroy(CARD_MW, words[0], NULL);
	case IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL:
		return create_channel(OUT);
	case IB_USER_VERBS_CMD_CREATE_CQ:
		return create_cq(user, in, OUT);
	case IB_USER_VERBS_CMD_RESIZE_CQ:
		return resize_cq(in, OUT);
	case IB_USER_VERBS_CMD_DESTROY_CQ:
		return destroy_cq(in, OUT);
	case IB_USER_VERBS_CMD_CREATE_SRQ:
		make_srq(user, in, (const void *)((const struct ib_uverbs_create_srq *)in + 1),
			 OUT);
		return 0;
	case IB_USER_VERBS_CMD_CREATE_XSRQ:
		return create_xrc_srq(user, in, OUT);
	case IB_USER_VERBS_CMD_MODIFY_SRQ:
		get(CARD_SRQ, words[0])->limit =
			((const struct ib_uverbs_modify_srq *)in)->srq_limit;
		return 0;
	case IB_USER_VERBS_CMD_QUERY_SRQ:
		*(struct ib_uverbs_query_srq_resp *)OUT = (struct ib_uverbs_query_srq_resp){
			.srq_limit = get(CARD_SRQ, words[2])->limit};
		return 0;
	case IB_USER_VERBS_CMD_DESTROY_SRQ:
		return destroy(CARD_SRQ, words[2], OUT);
	case IB_USER_VERBS_CMD_CREATE_QP:
		return create_plain_qp(user, in, OUT);
	case IB_USER_VERBS_CMD_MODIFY_QP:
		return modify_qp(in);
	case IB_USER_VERBS_CMD_QUERY_QP:
		return query_qp(in, OUT);
	case IB_USER_VERBS_CMD_DESTROY_QP:
		return destroy(CARD_QP, words[2], OUT);
	default:
		return EOPNOTSUPP;
	}
#undef OUT
}

int
card_command(struct card_user *user, const void *request)
{
	const struct ib_uverbs_cmd_hdr *header = request;
	const struct ib_uverbs_ex_cmd_hdr *extended = (const void *)(header + 1);
	int error;

	if (card.failure != 0 && header->command == card.failing_command)
		return card.failure;
	if (!(header->command & IB_USER_VERBS_CMD_FLAG_EXTENDED))
		error = run_plain(user, header->command, header + 1);
	else
		error = run_extended(user, header->command, extended + 1,
				     pointer(extended->response));
	if (card.on_steering != NULL && header->command >= EXTENDED(CREATE_FLOW))
		card.on_steering();
	return card.gone ? EIO : error;
}
