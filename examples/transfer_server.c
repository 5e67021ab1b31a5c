/* transfer_server PORT: lets one client write into its memory, and checks what arrived. */
#include "transfer.h"

static uint64_t buffer[BUFFER_WORDS];

/* Registering gives the key that lets a peer write to the buffer, and to nothing else. */
static void accept_with_offer(struct rdma_cm_id *id)
{
	struct ibv_mr *mr = rdma_reg_write(id, buffer, sizeof(buffer));

	must(mr, "rdma_reg_write");

	struct offer offer = { htobe64((uintptr_t)buffer), htobe32(mr->rkey) };
	struct rdma_conn_param reply = { .private_data = &offer,
					 .private_data_len = sizeof(offer),
					 .rnr_retry_count = 7 };

	must(!rdma_accept(id, &reply), "rdma_accept");
}

static bool buffer_is_intact(void)
{
	for (size_t i = 0; i < BUFFER_WORDS; i++)
		if (buffer[i] != expected_word(i))
			return false;
	return true;
}

int main(int argc, char **argv)
{
	struct connection client = { 0 };

	if (argc != 2) {
		fputs("usage: transfer_server PORT\n", stderr);
		return EXIT_FAILURE;
	}

	struct rdma_cm_id *listener = create_endpoint(NULL, argv[1]);

	must(!rdma_listen(listener, 1), "rdma_listen");
	must(!rdma_get_request(listener, &client.id), "rdma_get_request");
	open_inbox(&client);
	accept_with_offer(client.id);

	while (receive_message(&client) == PING)
		send_message(&client, PING);

	/* A reliable connection keeps order, so every write before CHECK has landed. */
	bool intact = buffer_is_intact();

	send_message(&client, intact ? INTACT : DAMAGED);
	must(!rdma_disconnect(client.id), "rdma_disconnect");
	return intact ? EXIT_SUCCESS : EXIT_FAILURE;
}
