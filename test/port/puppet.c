/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * An embedded device on a virtual clock that does what its input says, so that a script can play
 * the network. A line is "COMMAND KEY=VALUE ...". The result is any number of lines and then
 * "end RESULT". test/system/wire.py is the other end.
 */

#include <inttypes.h>
#include <stdlib.h>

#include <rte_ether.h>
#include <rte_mbuf.h>

#include "test_harness.h"

#define MEMORY_SIZE (1 << 20)
#define MEMORY_IOVA 0x100000
#define MEMORY_RKEY 0x1234500
#define MAX_FRAME 16384
#define MAX_WORDS 24
#define QPS 256
#define BURST 32

static uint8_t memory[MEMORY_SIZE];
static char *words[MAX_WORDS];
static uint64_t now;
static int dev = -1;
static struct rte_mempool *pool;
static struct rte_rdma_engine *engine;
static struct rte_rdma_pd *pd;
static struct rte_rdma_mr *mr;
static struct rte_rdma_cq *cq;
static struct rte_rdma_qp *qps[QPS]; /* By the low byte of their number. */
static struct rte_rdma_ah *ah;
static struct rte_rdma_wc last_wc;

static const char *
text_of(const char *key)
{
	size_t length = strlen(key);

	for (char **word = words + 1; *word != NULL; word++)
		if (strncmp(*word, key, length) == 0 && (*word)[length] == '=')
			return *word + length + 1;
	return NULL;
}

static uint64_t
number_or(const char *key, uint64_t otherwise)
{
	return text_of(key) != NULL ? strtoull(text_of(key), NULL, 0) : otherwise;
}

static uint64_t
number_of(const char *key)
{
	return number_or(key, 0);
}

static union rte_rdma_gid
gid_of(const char *key)
{
	union rte_rdma_gid gid = {0};

	rte_rdma_gid_parse(text_of(key), &gid);
	return gid;
}

static size_t
read_hex(const char *key, uint8_t *bytes)
{
	const char *text = text_of(key);
	size_t length = text != NULL ? strlen(text) / 2 : 0;

	for (size_t i = 0; i < length; i++)
		bytes[i] = strtoul((char[]){text[2 * i], text[2 * i + 1], 0}, NULL, 16);
	return length;
}

static void
print_hex(const char *label, const uint8_t *bytes, size_t length)
{
	printf("%s %" PRIu64 " ", label, now);
	for (size_t i = 0; i < length; i++)
		printf("%02x", bytes[i]);
	putchar('\n');
}

static struct rte_rdma_qp *
named_qp(void)
{
	return qps[number_of("qpn") % QPS];
}

static struct rte_rdma_ah_attr
named_path(void)
{
	struct rte_rdma_ah_attr path = {
		.grh = {gid_of("to"), number_of("flow"), number_or("gid", RTE_RDMA_GID_INDEX_ANY),
			number_of("hops"), number_of("tclass")},
		.sl = number_of("sl"),
		.port_num = 1,
		.ah_flags = RTE_RDMA_AH_GRH,
	};

	if (read_hex("dmac", path.dmac) != 0)
		path.ah_flags |= RTE_RDMA_AH_DMAC;
	return path;
}

static int
open_device(void)
{
	struct rte_rdma_dev_conf conf = RTE_RDMA_INIT(conf, .clock_ns = &now, .seed = 1);
	struct rte_rdma_cq_attr cq_attr = RTE_RDMA_INIT(cq_attr, .cqe = 1024);
	struct rte_rdma_mr_attr mr_attr =
		RTE_RDMA_INIT(mr_attr, .flags = RTE_RDMA_MR_IOVA | RTE_RDMA_MR_RKEY, .addr = memory,
			      .length = sizeof(memory), .iova = number_or("iova", MEMORY_IOVA),
			      .access = TEST_ACCESS, .rkey = number_or("rkey", MEMORY_RKEY));

	now = 1000 * TEST_MS;
	ah = NULL;
	memset(memory, 0, sizeof(memory));
	dev = rte_rdma_dev_create(text_of("device"));
	if (dev < 0)
		return dev;
	pd = rte_rdma_dev_configure(dev, &conf) == 0 ? rte_rdma_alloc_pd(dev) : NULL;
	mr = pd != NULL ? rte_rdma_reg_mr_attr(pd, &mr_attr) : NULL;
	cq = rte_rdma_create_cq(dev, &cq_attr);
	engine = rte_rdma_engine_get(dev, 0);
	return mr != NULL && cq != NULL ? rte_rdma_dev_start(dev) : -rte_errno;
}

/* The result is the number of our mbufs that it has not given back. */
static int
close_device(void)
{
	rte_rdma_dev_close(dev);
	return (int)rte_mempool_in_use_count(pool);
}

static int
make_qp(void)
{
	uint8_t type = number_or("type", RTE_RDMA_QPT_RC);
	struct rte_rdma_qp_init_attr init =
		RTE_RDMA_INIT(init, .flags = RTE_RDMA_QP_CHOSEN_QPN | RTE_RDMA_QP_SIGNAL_ALL,
			      .send_cq = cq, .recv_cq = cq, .cap = {64, 64, 1, 1, 0},
			      .qp_num = number_of("qpn"), .qp_type = type);
	struct rte_rdma_qp_attr attr = RTE_RDMA_INIT(
		attr, .qkey = TEST_QKEY, .rq_psn = number_of("psn"),
		.dest_qp_num = number_of("peer_qpn"), .qp_access_flags = TEST_REMOTE_ACCESS,
		.ah_attr = named_path(), .pkey_index = number_of("pkey_index"),
		.path_mtu = RTE_RDMA_MTU_1024, .max_rd_atomic = 4, .max_dest_rd_atomic = 4,
		.min_rnr_timer = number_or("rnr_timer", 1), .port_num = 1,
		.timeout = number_or("timeout", 14), .retry_cnt = 7, .rnr_retry = 7);
	struct rte_rdma_qp *qp = qps[init.qp_num % QPS] = rte_rdma_create_qp(pd, &init);

	return qp != NULL ? test_qp_to_rts(qp, type, attr) : -rte_errno;
}

/* The handle that datagrams are sent with from now on; with `reply`, from the last receive. */
static int
make_ah(void)
{
	struct rte_rdma_ah_attr path = named_path();

	if (text_of("reply") != NULL)
		ah = rte_rdma_create_ah_from_wc(pd, &last_wc, (void *)(memory + last_wc.wr_id), 1);
	else
		ah = rte_rdma_create_ah(pd, &path);
	return ah != NULL ? 0 : -rte_errno;
}

static struct rte_rdma_sge
named_sge(void)
{
	return (struct rte_rdma_sge){MEMORY_IOVA + number_of("offset"), number_of("length"),
				     rte_rdma_mr_lkey(mr)};
}

static int
post_send(void)
{
	struct rte_rdma_sge sge = named_sge();
	struct rte_rdma_send_wr wr = {
		.wr_id = number_of("offset"),
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = number_or("opcode", RTE_RDMA_WR_SEND),
		.imm_data = rte_cpu_to_be_32(number_of("imm")),
		.remote = {number_of("va"), number_of("rkey"), 0, number_of("compare_add"),
			   number_of("swap")},
	};

	if (text_of("peer_qpn") != NULL) {
		wr.ud.ah = ah;
		wr.ud.qpn = number_of("peer_qpn");
		wr.ud.qkey = TEST_QKEY;
	}
	return rte_rdma_post_send_burst(named_qp(), &wr, 1) == 1 ? 0 : -rte_errno;
}

static int
post_receive(void)
{
	struct rte_rdma_sge sge = named_sge();
	struct rte_rdma_recv_wr wr = {.wr_id = number_of("offset"), .sg_list = &sge, .num_sge = 1};

	return rte_rdma_post_recv_burst(named_qp(), &wr, 1) == 1 ? 0 : -rte_errno;
}

static int
write_memory(void)
{
	read_hex("data", memory + number_of("offset"));
	return 0;
}

static int
read_memory(void)
{
	print_hex("data", memory + number_of("offset"), number_of("length"));
	return 0;
}

static void
drain(void)
{
	struct rte_mbuf *frames[BURST];
	uint8_t copy[MAX_FRAME];
	uint16_t count;

	while ((count = rte_rdma_engine_output(engine, frames, BURST)) > 0) {
		for (uint16_t i = 0; i < count; i++)
			print_hex("frame", rte_pktmbuf_read(frames[i], 0, frames[i]->pkt_len, copy),
				  frames[i]->pkt_len);
		rte_pktmbuf_free_bulk(frames, count);
	}
	while (rte_rdma_poll_cq_burst(cq, &last_wc, 1) == 1)
		printf("wc %s %u %" PRIu64 " %u %u\n", rte_rdma_wc_status_str(last_wc.status),
		       last_wc.qp_num, last_wc.wr_id, last_wc.byte_len,
		       rte_be_to_cpu_32(last_wc.imm_data));
}

/* Cut into mbufs of `segment` bytes. The result is 1 if the device hands the frame back. */
static int
input(void)
{
	uint8_t bytes[MAX_FRAME];
	size_t length = read_hex("data", bytes), done = 0;
	struct rte_mbuf *frame = NULL;
	int left;

	do {
		size_t part = RTE_MIN(length - done, number_or("segment", MAX_FRAME));
		struct rte_mbuf *segment = rte_pktmbuf_alloc(pool);

		memcpy(rte_pktmbuf_append(segment, part), bytes + done, part);
		if (frame == NULL)
			frame = segment;
		else
			rte_pktmbuf_chain(frame, segment);
		done += part;
	} while (done < length);
	left = rte_rdma_engine_input(engine, &frame, 1);
	rte_pktmbuf_free_bulk(&frame, left);
	drain();
	return left;
}

static int
run(void)
{
	uint64_t end = now + number_of("ns");

	for (drain(); now < end; drain()) {
		uint64_t next = RTE_MAX(rte_rdma_engine_deadline(engine), now + TEST_US);

		now = RTE_MIN(next, RTE_MIN(end, now + 100 * TEST_MS));
	}
	return 0;
}

static int
print_counters(void)
{
	struct rte_rdma_xstat xstats[256];
	int count = rte_rdma_xstats_get(dev, xstats, RTE_DIM(xstats));

	for (int i = 0; i < count; i++)
		printf("counter %s %" PRIu64 "\n", xstats[i].name, xstats[i].value);
	return 0;
}

static int
resolve(void)
{
	struct rte_rdma_ah_attr path = named_path();
	int result = rte_rdma_resolve_path(dev, &path);

	print_hex("data", path.dmac, sizeof(path.dmac));
	return result;
}

static int
set_neighbour(void)
{
	union rte_rdma_gid gid = gid_of("address");
	uint8_t mac[RTE_ETHER_ADDR_LEN];

	return rte_rdma_set_neighbour(dev, 1, &gid, read_hex("mac", mac) != 0 ? mac : NULL);
}

static int
join(void)
{
	union rte_rdma_gid gid = gid_of("group");

	return (number_or("on", 1) ? rte_rdma_attach_mcast : rte_rdma_detach_mcast)(named_qp(),
										    &gid, 0);
}

static int
add_gid(void)
{
	struct rte_rdma_gid_conf conf =
		RTE_RDMA_INIT(conf, .index = number_of("index"), .vlan_id = number_of("vlan"),
			      .gid = gid_of("address"), .gid_type = RTE_RDMA_GID_TYPE_ROCE_V2,
			      .prefix_len = number_of("prefix"));

	return rte_rdma_add_gid(dev, 1, &conf);
}

static int
delete_gid(void)
{
	return rte_rdma_del_gid(dev, 1, number_of("index"));
}

static void
soil_mbuf(struct rte_mempool *owner __rte_unused, void *argument __rte_unused, void *object,
	  unsigned int index __rte_unused)
{
	const struct rte_mbuf *mbuf = object;

	memset(mbuf->buf_addr, (int)number_of("byte"), mbuf->buf_len);
}

/* Fills the buffers that a device with pool=puppet builds its frames in. */
static int
soil_pool(void)
{
	return (int)rte_mempool_obj_iter(pool, soil_mbuf, NULL);
}

static int
obey(char *line)
{
	static const struct {
		const char *name;
		int (*run)(void);
	} commands[] = {
		{"open", open_device},
		{"close", close_device},
		{"qp", make_qp},
		{"ah", make_ah},
		{"send", post_send},
		{"receive", post_receive},
		{"write", write_memory},
		{"read", read_memory},
		{"input", input},
		{"run", run},
		{"counters", print_counters},
		{"resolve", resolve},
		{"neighbour", set_neighbour},
		{"join", join},
		{"add_gid", add_gid},
		{"delete_gid", delete_gid},
		{"soil", soil_pool},
	};

	for (unsigned int i = 0; i < MAX_WORDS - 1; i++)
		words[i] = strtok(i == 0 ? line : NULL, " \n");
	for (size_t i = 0; i < RTE_DIM(commands) && words[0] != NULL; i++)
		if (strcmp(words[0], commands[i].name) == 0)
			return commands[i].run();
	return -ENOSYS;
}

int
main(void)
{
	char *line = NULL;
	size_t room = 0;

	test_eal_start(128);
	pool = rte_pktmbuf_pool_create("puppet", 511, 0, 0, RTE_PKTMBUF_HEADROOM + MAX_FRAME,
				       SOCKET_ID_ANY);
	while (pool != NULL && getline(&line, &room, stdin) > 0) {
		printf("end %d\n", obey(line));
		fflush(stdout);
	}
	free(line);
	return pool == NULL;
}
