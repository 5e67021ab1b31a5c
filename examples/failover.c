/*
 * failover PORT: takes one text, on any adapter, and prints it.
 * failover PORT ADDRESS...: connects to that server at each address, and writes its standard input
 * there line by line. When a connection breaks, it goes on with the next.
 *
 * An address selects the adapters at both ends. A key belongs to one adapter, so each connection
 * registers the buffer anew. A line has its own place in it, so writing one twice does no harm.
 */
#include "transfer.h"

#include <pthread.h>
#include <string.h>

enum { TEXT_BYTES = 64 * 1024, MOST_PATHS = 8 };
/* A dead path shows after 4 tries of 4.096 us * 2^14 each. The defaults take many seconds. */
enum { ACK_TIMEOUT = 14, RETRIES = 3 };

struct path {
	struct rdma_cm_id *id;
	struct ibv_mr *mr;
	struct offer offer;
};

static char text[TEXT_BYTES];

static const char *device_of(const struct rdma_cm_id *id)
{
	return ibv_get_device_name(id->verbs->device);
}

/* The client's one message says that the text is complete. */
static void *await_end(void *argument)
{
	struct connection *client = argument;
	struct ibv_wc wc;

	if (rdma_get_recv_comp(client->id, &wc) != 1 || wc.status != IBV_WC_SUCCESS)
		return NULL;
	printf("%.*s", TEXT_BYTES, text);
	exit(EXIT_SUCCESS);
}

static void accept_path(struct connection *client)
{
	struct ibv_mr *mr = ibv_reg_mr(client->id->pd, text, sizeof(text),
				       IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
					       IBV_ACCESS_REMOTE_READ);
	pthread_t thread;

	must(mr, "ibv_reg_mr");

	struct offer offer = { htobe64((uintptr_t)text), htobe32(mr->rkey) };
	struct rdma_conn_param reply = { .private_data = &offer,
					 .private_data_len = sizeof(offer),
					 .responder_resources = 1 };

	open_inbox(client);
	fprintf(stderr, "accepting on %s\n", device_of(client->id));
	must(!rdma_accept(client->id, &reply), "rdma_accept");
	errno = pthread_create(&thread, NULL, await_end, client);
	must(!errno, "pthread_create");
}

static int serve(const char *port)
{
	static struct connection clients[MOST_PATHS];
	struct rdma_cm_id *listener = create_endpoint(NULL, port);

	must(!rdma_listen(listener, MOST_PATHS), "rdma_listen");
	for (int i = 0; i < MOST_PATHS; i++) {
		must(!rdma_get_request(listener, &clients[i].id), "rdma_get_request");
		accept_path(&clients[i]);
	}
	pthread_exit(NULL);
}

static void connect_path(struct path *path, const char *address, const char *port)
{
	struct rdma_conn_param request = { .initiator_depth = 1, .retry_count = RETRIES };
	uint8_t timeout = ACK_TIMEOUT;

	path->id = create_endpoint(address, port);
	path->mr = rdma_reg_write(path->id, text, sizeof(text));
	must(path->mr, "rdma_reg_write");
	must(!rdma_set_option(path->id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout,
			      sizeof(timeout)),
	     "rdma_set_option");
	must(!rdma_connect(path->id, &request), "rdma_connect");

	const struct rdma_conn_param *reply = &path->id->event->param.conn;

	errno = EPROTO;
	must(reply->private_data_len >= sizeof(path->offer), "the server's offer");
	memcpy(&path->offer, reply->private_data, sizeof(path->offer));
}

static bool completes(struct rdma_cm_id *id)
{
	struct ibv_wc wc;

	must(rdma_get_send_comp(id, &wc) == 1, "rdma_get_send_comp");
	if (wc.status != IBV_WC_SUCCESS)
		fprintf(stderr, "%s failed: %s\n", device_of(id), ibv_wc_status_str(wc.status));
	return wc.status == IBV_WC_SUCCESS;
}

/* On iWARP a write completes when it has left. Only a read after it shows that it has arrived. */
static bool deliver(const struct path *path, char *line, size_t size)
{
	uint64_t address = be64toh(path->offer.address) + (uint64_t)(line - text);
	uint32_t rkey = be32toh(path->offer.rkey);

	return !rdma_post_write(path->id, NULL, line, size, path->mr, 0, address, rkey) &&
	       completes(path->id) &&
	       !rdma_post_read(path->id, NULL, line, size, path->mr, 0, address, rkey) &&
	       completes(path->id);
}

static bool say_end(const struct path *path)
{
	uint8_t message = CHECK;

	return !rdma_post_send(path->id, NULL, &message, 1, NULL, IBV_SEND_INLINE) &&
	       completes(path->id);
}

static int send_input(const char *port, char **addresses, int count)
{
	struct path paths[MOST_PATHS];
	char *line = text;
	int current = 0;

	for (int i = 0; i < count; i++)
		connect_path(&paths[i], addresses[i], port);
	for (int number = 1; fgets(line, (int)(text + TEXT_BYTES - line), stdin); number++) {
		size_t size = strlen(line);

		errno = EFBIG;
		must(line + size < text + TEXT_BYTES - 1, "standard input");
		while (current < count && !deliver(&paths[current], line, size))
			current++;
		if (current == count)
			break;
		fprintf(stderr, "line %d went through %s\n", number, device_of(paths[current].id));
		line += size;
	}
	for (; current < count; current++)
		if (say_end(&paths[current]))
			return EXIT_SUCCESS;
	fputs("no path is left\n", stderr);
	return EXIT_FAILURE;
}

int main(int argc, char **argv)
{
	if (argc < 2 || argc > 2 + MOST_PATHS) {
		fputs("usage: failover PORT [ADDRESS...]\n", stderr);
		return EXIT_FAILURE;
	}
	return argc == 2 ? serve(argv[1]) : send_input(argv[1], argv + 2, argc - 2);
}
