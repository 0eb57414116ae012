/* SPDX-License-Identifier: BSD-3-Clause */

#include <getopt.h>

#include <rte_ether.h>

#include "fwd.h"

#define MAX_SECONDS 1e9
#define MIN_DEPTH 32
#define MAX_DEPTH 16384
#define MAX_MTU 9600

struct options options = {
	.mode = &mode_io,
	.eth_peer = {0x02},
	.queues = 1,
	.cores = 1,
	.burst = 32,
	.rx_depth = 1024,
	.tx_depth = 1024,
	.tx_len = 64,
	.tx_flows = 1,
	.service = TUNNEL_DEFAULT_SERVICE,
	.mtu = RTE_ETHER_MTU,
	.rss_types = RTE_RDMA_RSS_IPV4 | RTE_RDMA_RSS_IPV6,
	.promiscuous = true,
};

static const char usage[] =
	"Usage: rdmadev-fwd [EAL options --] [options]\n"
	"Forwards frames with RDMA verbs. Each RDMA device is a port; ports are paired in order.\n"
	"\n"
	"  --forward-mode MODE   io (default), macswap, rxonly, txonly, udecho or gateway\n"
	"  --dev ARGS            create a device, as the EAL's --vdev would\n"
	"  -i, --interactive     take commands at a prompt; 'help' lists them\n"
	"  -a, --auto-start      with -i, start at once\n"
	"  --tx-first            send one burst from each queue at the start\n"
	"  --stats-period S      print statistics every S seconds\n"
	"  --seconds S           end after S seconds\n"
	"  --rxq N, --txq N      queues of each port, in both directions (1)\n"
	"  --nb-cores N          lcores that forward (1)\n"
	"  --rxd N, --txd N      entries of each queue (1024)\n"
	"  --burst N             frames in a burst (32)\n"
	"  --txpkts BYTES        length of generated frames (64)\n"
	"  --txonly-multi-flow   generate 256 flows, not one\n"
	"  --eth-peer MAC        destination of generated frames (02:00:00:00:00:00)\n"
	"  --rss-ip, --rss-udp   hash addresses (default), or UDP ports too\n"
	"  --rss-xor             use the symmetric XOR hash, not Toeplitz\n"
	"  --disable-rss         receive everything on queue 0\n"
	"  --no-promisc          receive only the port's own address and broadcasts\n"
	"  --peer ADDRESS        gateway: connect to this peer; without it, wait for one\n"
	"  --service PORT        gateway, udecho: the connection manager's port (18600)\n"
	"  --eth-port NAME       gateway: the ethdev (the first that nothing owns)\n"
	"  --mtu BYTES           gateway: its MTU (1500)\n"
	"  -h, --help, --version\n"
	"\n"
	"Example: rdmadev-fwd --vdev net_null0 --vdev rdma_soft0,port=net_null0,ip=192.0.2.1/24 \\\n"
	"         -- --forward-mode macswap --stats-period 1\n";

static const struct option long_options[] = {
	{"forward-mode", required_argument, NULL, 'F'},
	{"dev", required_argument, NULL, 'D'},
	{"interactive", no_argument, NULL, 'i'},
	{"auto-start", no_argument, NULL, 'a'},
	{"tx-first", no_argument, NULL, '1'},
	{"stats-period", required_argument, NULL, 'P'},
	{"seconds", required_argument, NULL, 'S'},
	{"rxq", required_argument, NULL, 'Q'},
	{"txq", required_argument, NULL, 'Q'},
	{"nb-cores", required_argument, NULL, 'C'},
	{"rxd", required_argument, NULL, 'R'},
	{"txd", required_argument, NULL, 'T'},
	{"burst", required_argument, NULL, 'B'},
	{"txpkts", required_argument, NULL, 'L'},
	{"txonly-multi-flow", no_argument, NULL, 'M'},
	{"eth-peer", required_argument, NULL, 'm'},
	{"rss-ip", no_argument, NULL, 'I'},
	{"rss-udp", no_argument, NULL, 'U'},
	{"rss-xor", no_argument, NULL, 'X'},
	{"disable-rss", no_argument, NULL, '0'},
	{"no-promisc", no_argument, NULL, 'N'},
	{"peer", required_argument, NULL, 'p'},
	{"service", required_argument, NULL, 's'},
	{"eth-port", required_argument, NULL, 'E'},
	{"mtu", required_argument, NULL, 'u'},
	{"help", no_argument, NULL, 'h'},
	{"version", no_argument, NULL, 'V'},
	{0},
};

const struct mode *
parse_mode(const char *option, const char *text)
{
	static const struct mode *const modes[] = {&mode_io,	 &mode_macswap, &mode_rxonly,
						   &mode_txonly, &mode_udecho,	&mode_gateway};
	const char *names[RTE_DIM(modes) + 1] = {0};
	unsigned int index;

	for (unsigned int i = 0; i < RTE_DIM(modes); i++)
		names[i] = modes[i]->name;
	return app_parse_choice(option, text, names, &index) == 0 ? modes[index] : NULL;
}

static int
parse_queues(const char *text)
{
	static uint64_t before;
	int rc = app_parse_uint("--rxq or --txq", text, 1, MAX_QUEUES, &options.queues);

	if (rc == 0 && before != 0 && before != options.queues) {
		app_error("--rxq and --txq must be equal; either one sets both");
		return -EINVAL;
	}
	before = options.queues;
	return rc;
}

static int
refuse(const char *option, const char *text, const char *expected)
{
	app_error("%s %s: expected %s", option, text, expected);
	return -EINVAL;
}

/* testpmd's form has a port number and a comma in front. */
static int
parse_eth_peer(const char *text)
{
	struct rte_ether_addr mac;

	if (rte_ether_unformat_addr(strncmp(text, "0,", 2) == 0 ? text + 2 : text, &mac) != 0)
		return refuse("--eth-peer", text, "a MAC address");
	memcpy(options.eth_peer, &mac, sizeof(mac));
	return 0;
}

static int
apply_option(int code, const char *text)
{
	switch (code) {
	case 'F':
		options.mode = parse_mode("--forward-mode", text);
		return options.mode == NULL ? -EINVAL : 0;
	case 'D':
		if (options.nb_devices == MAX_PORTS)
			return refuse("--dev", text, "at most " RTE_STR(MAX_PORTS) " devices");
		options.devices[options.nb_devices++] = text;
		return 0;
	case 'P':
		return app_parse_real("--stats-period", text, 0, MAX_SECONDS,
				      &options.stats_period);
	case 'S':
		return app_parse_real("--seconds", text, 0, MAX_SECONDS, &options.seconds);
	case 'Q':
		return parse_queues(text);
	case 'C':
		return app_parse_uint("--nb-cores", text, 1, RTE_MAX_LCORE, &options.cores);
	case 'R':
		return app_parse_uint("--rxd", text, MIN_DEPTH, MAX_DEPTH, &options.rx_depth);
	case 'T':
		return app_parse_uint("--txd", text, MIN_DEPTH, MAX_DEPTH, &options.tx_depth);
	case 'B':
		return app_parse_uint("--burst", text, 1, MAX_BURST, &options.burst);
	case 'L':
		return app_parse_uint("--txpkts", text, MIN_TX_LEN, MAX_TX_LEN, &options.tx_len);
	case 's':
		return app_parse_uint("--service", text, 1, UINT16_MAX - MAX_QUEUES,
				      &options.service);
	case 'u':
		return app_parse_uint("--mtu", text, RTE_ETHER_MIN_MTU, MAX_MTU, &options.mtu);
	case 'm':
		return parse_eth_peer(text);
	case 'p':
		if (rte_rdma_gid_parse(text, &options.peer) != 0)
			return refuse("--peer", text, "an IPv4 or IPv6 address");
		return 0;
	case 'E':
		options.eth_port = text;
		return 0;
	case 'i':
		options.interactive = true;
		return 0;
	case 'a':
		options.auto_start = true;
		return 0;
	case '1':
		options.tx_first = true;
		return 0;
	case 'M':
		options.tx_flows = 256;
		return 0;
	case 'I':
		options.rss_types = RTE_RDMA_RSS_IPV4 | RTE_RDMA_RSS_IPV6;
		return 0;
	case 'U':
		options.rss_types |= RTE_RDMA_RSS_UDP_IPV4 | RTE_RDMA_RSS_UDP_IPV6;
		return 0;
	case 'X':
		options.rss_function = RTE_RDMA_RSS_XOR;
		return 0;
	case '0':
		options.rss_types = 0;
		return 0;
	case 'N':
		options.promiscuous = false;
		return 0;
	case 'h':
		fputs(usage, stdout);
		return 1;
	case 'V':
		puts("rdmadev-fwd " RDMADEV_VERSION);
		return 1;
	default:
		app_error("see --help; EAL options go before a \"--\"");
		return -EINVAL;
	}
}

int
parse_options(int argc, char **argv)
{
	int code, rc = 0;

	while (rc == 0 && (code = getopt_long(argc, argv, "iah", long_options, NULL)) != -1)
		rc = apply_option(code, optarg);
	if (rc == 0 && optind < argc)
		return refuse("argument", argv[optind], "an option; see --help");
	return rc;
}
