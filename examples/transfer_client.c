/* transfer_client HOST PORT: times messages and RDMA writes, and has the server check the data. */
#include "transfer.h"

#include <string.h>
#include <time.h>

enum { PINGS = 10000, WRITE_BYTES = 64 * 1024, PASSES = 64 };

static uint64_t buffer[BUFFER_WORDS];

static double seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static struct offer connect_for_offer(struct rdma_cm_id *id)
{
	struct offer offer;

	must(!rdma_connect(id, NULL), "rdma_connect");

	const struct rdma_conn_param *reply = &id->event->param.conn;

	errno = EPROTO;
	must(reply->private_data_len >= sizeof(offer), "the server's offer");
	memcpy(&offer, reply->private_data, sizeof(offer));
	return offer;
}

static int compare_times(const void *a, const void *b)
{
	double left = *(const double *)a, right = *(const double *)b;

	return (left > right) - (left < right);
}

static void measure_latency(struct connection *server)
{
	static double round_trips[PINGS];

	for (int i = 0; i < PINGS; i++) {
		double start = seconds();

		send_message(server, PING);
		receive_message(server);
		round_trips[i] = seconds() - start;
	}
	qsort(round_trips, PINGS, sizeof(*round_trips), compare_times);
	printf("latency    %.2f us one way (median of %d round trips)\n",
	       round_trips[PINGS / 2] / 2 * 1e6, PINGS);
}

/* Copies our buffer into the server's, PASSES times, with the send queue kept full. */
static void measure_bandwidth(struct rdma_cm_id *id, struct offer offer)
{
	const size_t writes = (size_t)PASSES * BUFFER_BYTES / WRITE_BYTES;
	struct ibv_mr *mr = rdma_reg_msgs(id, buffer, sizeof(buffer));
	double start = seconds();

	must(mr, "rdma_reg_msgs");
	for (size_t posted = 0, completed = 0; completed < writes; completed++) {
		for (; posted < writes && posted - completed < QUEUE_DEPTH; posted++) {
			size_t offset = posted * WRITE_BYTES % BUFFER_BYTES;

			must(!rdma_post_write(id, NULL, (char *)buffer + offset, WRITE_BYTES, mr, 0,
					      be64toh(offer.address) + offset, be32toh(offer.rkey)),
			     "rdma_post_write");
		}
		await_completion(id->send_cq);
	}
	printf("bandwidth  %.2f GB/s (%zu RDMA writes of %d KiB)\n",
	       (double)writes * WRITE_BYTES / (seconds() - start) / 1e9, writes,
	       WRITE_BYTES / 1024);
}

int main(int argc, char **argv)
{
	if (argc != 3) {
		fputs("usage: transfer_client HOST PORT\n", stderr);
		return EXIT_FAILURE;
	}
	for (size_t i = 0; i < BUFFER_WORDS; i++)
		buffer[i] = expected_word(i);

	struct connection server = { .id = create_endpoint(argv[1], argv[2]) };

	open_inbox(&server);

	struct offer offer = connect_for_offer(server.id);

	printf("connected  through %s\n", ibv_get_device_name(server.id->verbs->device));
	measure_latency(&server);
	measure_bandwidth(server.id, offer);

	send_message(&server, CHECK);
	if (receive_message(&server) != INTACT) {
		fputs("the server's buffer differs from ours\n", stderr);
		return EXIT_FAILURE;
	}
	printf("verified   the server holds all %d bytes, unchanged\n", BUFFER_BYTES);
	must(!rdma_disconnect(server.id), "rdma_disconnect");
	return EXIT_SUCCESS;
}
