/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The victim's peer. Most wrong packets end a QP's life, so its deep states take a run of right
 * ones: the peer knows what would be right, and the input says where it departs from that.
 */

#include "frames.h"

#define HISTORY 64
#define MAX_ASKED 128
#define MAX_PACKETS 32 /* Of one message. */
#define MAX_PAYLOAD 1400
#define NB_OPERATIONS 32

/* A PSN that the victim has used. */
struct asked {
	uint8_t request; /* Both enum roce_operation. */
	uint8_t response;
	uint16_t payload; /* Of the response. */
};

static struct peer {
	uint32_t next_request;
	uint32_t next_response;
	uint32_t asked_end;
	uint32_t nb_sent;
	struct asked asked[MAX_ASKED]; /* By PSN. */
	struct packet sent[HISTORY];
} peers[NB_QPS];

/*
 * Which packet has met which outstanding request. Such pairs share their branches, so coverage
 * alone would not tell libFuzzer that one is new.
 */
static uint8_t pairs[NB_OPERATIONS][NB_OPERATIONS]
	__attribute__((used, section("__libfuzzer_extra_counters")));

static const uint8_t read_responses[2][2] = {
	{ROCE_READ_RESPONSE_MIDDLE, ROCE_READ_RESPONSE_LAST},
	{ROCE_READ_RESPONSE_FIRST, ROCE_READ_RESPONSE_ONLY},
};

void
peer_reset(enum victim_qp which)
{
	struct peer *peer = &peers[which];

	peer->next_request = peer->next_response = peer->asked_end = FIRST_PSN;
	peer->nb_sent = 0;
}

static uint32_t
packets_for(enum victim_qp which, uint32_t length)
{
	return length == 0 ? 1 : (length - 1) / victim.mtus[which] + 1;
}

static uint16_t
payload_of(enum victim_qp which, uint32_t length, uint32_t index)
{
	return RTE_MIN(length - index * victim.mtus[which], victim.mtus[which]);
}

void
peer_hear(enum victim_qp which, const struct roce_packet *packet)
{
	struct peer *peer = &peers[which];
	const struct roce_reth *reth = roce_packet_eth(packet);
	uint8_t kind = packet->op.kind;
	uint32_t psn =
		peer->asked_end + roce_psn_distance(roce_packet_psn(packet), peer->asked_end);
	uint32_t length = kind == ROCE_KIND_READ ? rte_be_to_cpu_32(reth->length) : 0;
	uint32_t count = packets_for(which, length);

	if (kind >= ROCE_KIND_READ_RESPONSE)
		return;
	for (uint32_t i = 0; i < count; i++)
		peer->asked[(psn + i) % MAX_ASKED] = (struct asked){
			.request = packet->bth->opcode & ~ROCE_SERVICE_MASK,
			.response =
				kind <= ROCE_KIND_WRITE	 ? ROCE_ACK :
				kind == ROCE_KIND_ATOMIC ? ROCE_ATOMIC_ACK :
							   read_responses[i == 0][i + 1 == count],
			.payload = payload_of(which, length, i),
		};
	if ((int32_t)(psn + count - peer->asked_end) > 0)
		peer->asked_end = psn + count;
	if ((int32_t)(psn - peer->next_response) < 0)
		peer->next_response = psn;
}

/* Mostly none; else one of the first packets, or a few in a row. */
static uint32_t
take_losses(struct input *input)
{
	uint8_t choice = take8(input);

	return choice < 128 ? 0 : (choice / 8 % 16 | 1u) << choice % 8;
}

static uint8_t
take_flags(struct input *input)
{
	uint8_t choice = take8(input);

	return choice < 192 ? choice & (PACKET_QUIET | PACKET_LOST_TO_ICRC) : choice;
}

static uint8_t
take_syndrome(struct input *input)
{
	static const uint8_t usual[] = {ROCE_AETH_ACK_NO_CREDITS, ROCE_NAK_SEQUENCE, ROCE_AETH_ACK,
					ROCE_AETH_RNR | 1};
	uint8_t choice = take8(input);

	if (choice < 224)
		return usual[choice % RTE_DIM(usual)];
	return choice < 240 ? ROCE_AETH_NAK | choice % 8 : take8(input);
}

static void
take_target(struct input *input, struct packet *packet)
{
	const struct region *region = take_region(input);
	uint8_t place = take8(input);

	packet->rkey = region->rkey;
	packet->length = take_length(input);
	/* Words at the start; or any byte near either end, on both sides of it. */
	if (place < 192)
		packet->address = region->address + place % 16 * sizeof(uint64_t);
	else if (place < 224)
		packet->address = region->address + place - 208;
	else
		packet->address = region->address + REGION_SIZE - packet->length + place - 240;
}

/* A lost packet is remembered like any other, so it can come late. */
static void
transmit(enum victim_qp which, const struct packet *packet, bool lost)
{
	struct peer *peer = &peers[which];

	peer->sent[peer->nb_sent++ % HISTORY] = *packet;
	if (!lost)
		wire_send(which, packet, &(struct input){0});
	else if (packet->flags & PACKET_LOST_TO_ICRC)
		wire_send_corrupt(which, packet);
}

void
peer_respond(enum victim_qp which, struct input *input)
{
	struct peer *peer = &peers[which];
	struct packet packet = {.flags = take_flags(input), .detail = ROCE_AETH_ACK_NO_CREDITS};
	uint32_t count = take8(input) % MAX_PACKETS + 1, losses = take_losses(input);

	for (uint32_t i = 0; i < count && peer->next_response != peer->asked_end; i++) {
		const struct asked *asked = &peer->asked[peer->next_response % MAX_ASKED];

		packet.opcode = victim_service(which) | asked->response;
		packet.payload = asked->payload;
		packet.psn = peer->next_response++;
		transmit(which, &packet, losses >> i & 1);
	}
}

static const struct message {
	uint8_t only, first, middle, last;
} messages[] = {
	{ROCE_SEND_ONLY, ROCE_SEND_FIRST, ROCE_SEND_MIDDLE, ROCE_SEND_LAST},
	{ROCE_SEND_ONLY_IMM, ROCE_SEND_FIRST, ROCE_SEND_MIDDLE, ROCE_SEND_LAST_IMM},
	{ROCE_SEND_ONLY_INV, ROCE_SEND_FIRST, ROCE_SEND_MIDDLE, ROCE_SEND_LAST_INV},
	{ROCE_WRITE_ONLY, ROCE_WRITE_FIRST, ROCE_WRITE_MIDDLE, ROCE_WRITE_LAST},
	{ROCE_WRITE_ONLY_IMM, ROCE_WRITE_FIRST, ROCE_WRITE_MIDDLE, ROCE_WRITE_LAST_IMM},
	{.only = ROCE_READ_REQUEST},
	{.only = ROCE_COMPARE_SWAP},
	{.only = ROCE_FETCH_ADD},
	{.only = ROCE_FLUSH},
	{.only = ROCE_ATOMIC_WRITE},
};

static void
send_message(enum victim_qp which, const struct message *message, struct packet packet,
	     uint32_t *losses)
{
	struct peer *peer = &peers[which];
	uint32_t length =
		message->only == ROCE_ATOMIC_WRITE || message->last != 0 ? packet.length : 0;
	uint32_t count = packets_for(which, length);

	for (uint32_t i = 0; i < RTE_MIN(count, (uint32_t)MAX_PACKETS); i++, *losses >>= 1) {
		packet.opcode = victim_service(which) | (count == 1	? message->only :
							 i == 0		? message->first :
							 i + 1 == count ? message->last :
									  message->middle);
		packet.payload = payload_of(which, length, i);
		packet.psn = peer->next_request;
		peer->next_request +=
			message->only == ROCE_READ_REQUEST ? packets_for(which, packet.length) : 1;
		transmit(which, &packet, *losses & 1);
	}
}

void
peer_request(enum victim_qp which, struct input *input)
{
	uint8_t choice = take8(input);
	const struct message *message = &messages[choice % 16 % RTE_DIM(messages)];
	struct packet packet = {.flags = take_flags(input)};
	uint32_t losses = take_losses(input);

	take_target(input, &packet);
	if (message->only == ROCE_ATOMIC_WRITE)
		packet.length = sizeof(uint64_t);
	if (message->only == ROCE_FLUSH)
		packet.detail = take8(input) ^ RTE_RDMA_FLUSH_GLOBAL;
	for (int count = packets_for(which, packet.length) > 8 ? 0 : choice >> 6; count >= 0;
	     count--)
		send_message(which, message, packet, &losses);
}

void
peer_repeat(enum victim_qp which, struct input *input)
{
	const struct peer *peer = &peers[which];
	uint32_t kept = RTE_MIN(peer->nb_sent, (uint32_t)HISTORY);
	uint8_t choice = take8(input), count = take8(input) % 8 + 1;

	if (kept == 0)
		return;

	/* Counted from the oldest or from the newest. */
	uint32_t age = choice & 0x80 ? choice % kept + 1 : kept - choice % kept;

	for (; age != 0 && count != 0; age--, count--)
		wire_send(which, &peer->sent[(peer->nb_sent - age) % HISTORY],
			  count == 1 ? input : &(struct input){0});
}

static uint8_t
take_opcode(enum victim_qp which, struct input *input)
{
	const uint8_t nb_responses = ROCE_ATOMIC_ACK - ROCE_READ_RESPONSE_FIRST + 1;
	uint8_t choice = take8(input), service = victim_service(which);

	if (choice < 64)
		return service | ROCE_ACK;
	if (choice < 128)
		return service | (ROCE_READ_RESPONSE_FIRST + choice % nb_responses);
	if (choice < 224)
		return service | choice % NB_OPERATIONS;
	return choice < 240 ? ROCE_CNP : take8(input);
}

void
peer_improvise(enum victim_qp which, struct input *input)
{
	struct peer *peer = &peers[which];
	struct packet packet = {.opcode = take_opcode(which, input)};
	uint8_t place = take8(input);
	const struct roce_opcode op = roce_opcodes[packet.opcode];
	bool responds = op.kind >= ROCE_KIND_READ_RESPONSE;
	uint32_t *next = responds ? &peer->next_response : &peer->next_request;

	packet.flags = take_flags(input);
	packet.psn = *next + (place & 0x80 ? place % 16 - 6 : 0);
	if (responds && packet.psn - peer->next_response < peer->asked_end - peer->next_response)
		pairs[peer->asked[packet.psn % MAX_ASKED].request][packet.opcode % NB_OPERATIONS] =
			1;
	if (!responds && !(place & 0x40))
		*next = packet.psn + 1;
	if (op.flags & ROCE_HAS_PAYLOAD || (place & 0x30) == 0x30)
		packet.payload = take_length(input) % MAX_PAYLOAD;
	if (op.flags & ROCE_HAS_AETH || op.kind == ROCE_KIND_FLUSH)
		packet.detail = take_syndrome(input);
	if (!responds)
		take_target(input, &packet);
	wire_send(which, &packet, input);
}
