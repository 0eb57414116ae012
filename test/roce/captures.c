/* SPDX-License-Identifier: BSD-3-Clause */

/* Frames recorded from Linux and from ConnectX cards parse, and their ICRCs verify. */

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <pcap/pcap.h>
#include <rte_common.h>

#include "roce_tests.h"
#include "roce_wire.h"

struct tally {
	unsigned int files, foreign, by_net[3];
	uint32_t last_icrcs[3];
};

static void
verify_with_every_kernel(const struct roce_packet *packet)
{
	const struct roce_icrc_job job = {packet->l3, packet->covered_len, packet->net};
	const char *best = roce_icrc_active.name;
	const struct roce_icrc_kernel *kernel;

	for (unsigned int i = 0; (kernel = roce_icrc_kernel_at(i)) != NULL; i++)
		if (roce_icrc_select(kernel->name) == 0)
			assert_int_equal(roce_icrc_check_burst(&job, 1), 0);
	assert_int_equal(roce_icrc_select(best), 0);
}

static void
read_capture(const char *path, struct tally *tally)
{
	static uint8_t frame[UINT16_MAX];
	char error[PCAP_ERRBUF_SIZE];
	pcap_t *capture = pcap_open_offline(path, error);
	struct pcap_pkthdr *header;
	struct bpf_program is_roce;
	const uint8_t *bytes;

	if (capture == NULL)
		fail_msg("%s", error);
	assert_int_equal(pcap_datalink(capture), DLT_EN10MB);
	assert_int_equal(pcap_compile(capture, &is_roce, "udp dst port 4791 or ether proto 0x8915",
				      1, PCAP_NETMASK_UNKNOWN),
			 0);
	while (pcap_next_ex(capture, &header, &bytes) == 1) {
		/* libpcap has a say, so that a frame which our parser overlooks is noticed. */
		bool expected = pcap_offline_filter(&is_roce, header, bytes) != 0;
		struct roce_packet packet = {0};

		assert_in_range(header->caplen, 0, sizeof(frame));
		memcpy(frame, bytes, header->caplen);
		assert_int_equal(roce_parse(frame, header->caplen, &packet),
				 expected ? ROCE_PACKET : ROCE_FOREIGN);
		if (!expected) {
			tally->foreign++;
			continue;
		}
		verify_with_every_kernel(&packet);
		tally->by_net[packet.net]++;
		memmove(tally->last_icrcs, tally->last_icrcs + 1, 2 * sizeof(uint32_t));
		memcpy(&tally->last_icrcs[2], packet.l3 + packet.covered_len, sizeof(uint32_t));
	}
	pcap_freecode(&is_roce);
	pcap_close(capture);
	tally->files++;
}

static struct tally
read_folder(const char *folder)
{
	const char *shared = getenv("RDMADEV_SHARED");
	struct tally tally = {0};
	char pattern[4096];
	glob_t files;

	snprintf(pattern, sizeof(pattern), "%s/data/%s/*.pcap", shared ? shared : "../shared",
		 folder);
	if (glob(pattern, 0, NULL, &files) != 0) {
		print_message("skip: needs the shared data, %s (set RDMADEV_SHARED)\n", pattern);
		skip();
	}
	for (size_t i = 0; i < files.gl_pathc; i++)
		read_capture(files.gl_pathv[i], &tally);
	globfree(&files);
	return tally;
}

static void
frames_of_connectx_cards(void **state __rte_unused)
{
	const rte_be32_t icrcs[] = {RTE_BE32(0x82fd002a), RTE_BE32(0xe3d856bb),
				    RTE_BE32(0x25f0c038)};
	struct tally tally = read_folder("connectx");

	assert_int_equal(tally.by_net[ROCE_NET_IPV4], 1);
	assert_int_equal(tally.by_net[ROCE_NET_V1], 2);
	assert_memory_equal(tally.last_icrcs, icrcs, sizeof(icrcs));
}

static void
frames_between_linux_guests(void **state __rte_unused)
{
	struct tally tally = read_folder("linux");

	assert_int_equal(tally.files, 18);
	assert_true(tally.by_net[ROCE_NET_IPV4] > 100 && tally.by_net[ROCE_NET_IPV6] > 10);
	assert_true(tally.foreign > 0);
}

static void
frames_between_rxe_machines(void **state __rte_unused)
{
	struct tally tally = read_folder("rxe-tutorial");

	assert_int_equal(tally.files, 11);
	assert_int_equal(tally.by_net[ROCE_NET_IPV4], 301);
}

int
run_capture_tests(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(frames_of_connectx_cards),
		cmocka_unit_test(frames_between_linux_guests),
		cmocka_unit_test(frames_between_rxe_machines),
	};

	return cmocka_run_group_tests_name("captures", tests, NULL, NULL);
}
