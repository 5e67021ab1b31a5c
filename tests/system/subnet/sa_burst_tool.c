/* sa_burst COUNT: sends the subnet administrator that many requests, and waits for no answer. */
#include <endian.h>
#include <infiniband/umad.h>
#include <infiniband/umad_sa.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
	static uint64_t buffer[(sizeof(struct ib_user_mad) + sizeof(struct umad_sa_packet)) / 8];
	int fd = umad_open_port(NULL, 0);
	int agent = umad_register(fd, UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION, 0, NULL);
	struct umad_sa_packet *request = umad_get_mad(buffer);
	umad_port_t port;

	if (argc != 2 || agent < 0 || umad_get_port(NULL, 0, &port))
		return 2;
	umad_set_addr(buffer, (int)port.sm_lid, 1, 0, UMAD_QKEY);
	umad_release_port(&port);
	for (long left = strtol(argv[1], NULL, 10); left > 0; left--) {
		request->mad_hdr =
			(struct umad_hdr){ .base_version = UMAD_BASE_VERSION,
					   .mgmt_class = UMAD_CLASS_SUBN_ADM,
					   .class_version = UMAD_SA_CLASS_VERSION,
					   .method = UMAD_METHOD_GET,
					   .tid = htobe64((uint64_t)left),
					   .attr_id = htobe16(UMAD_ATTR_CLASS_PORT_INFO) };
		if (umad_send(fd, agent, buffer, sizeof *request, 0, 0))
			return 1;
	}
	return umad_close_port(fd) ? 1 : 0;
}
