/* UD and multicast. */
#include "end.h"

#include <netinet/ip.h>

static void header(void)
{
	struct end *end = new_pair(IBV_QPT_UD), *peer = end->peer;
	struct ibv_ah_attr back;
	struct ibv_wc wc;
	struct iphdr ip;

	end->attr.ah_attr.grh.traffic_class = 0x20;
	send_message(end, 0);
	say_completion("sent", end);
	NEED(next_completion(peer->cq, &wc, PATIENCE_MS));
	say("received", "%s length %u flags %#x", status_name(wc.status), wc.byte_len, wc.wc_flags);
	say_whether("names_the_sender", wc.src_qp == end->qp->qp_num);
	say("sl", "%d", wc.sl);
	memcpy(&ip, peer->buffer + GRH_SIZE - sizeof(ip), sizeof(ip));
	say("ip", "version %d words %d tos %#x length %d ttl %d protocol %d", ip.version, ip.ihl,
	    ip.tos, ntohs(ip.tot_len), ip.ttl, ip.protocol);
	say_whether("addresses",
		    ip.saddr == subject.address.sin_addr.s_addr && ip.daddr == ip.saddr);
	say_result("way_back", ibv_init_ah_from_wc(subject.context, PORT, &wc,
						   (struct ibv_grh *)peer->buffer, &back));
	say_whether("way_back_is_right",
		    back.grh.sgid_index == subject.path_to_self.grh.sgid_index &&
			    !memcmp(back.grh.dgid.raw, subject.path_to_self.grh.dgid.raw,
				    sizeof(back.grh.dgid.raw)));
}

static struct end *new_datagram(uint32_t room)
{
	struct end *end = new_pair(IBV_QPT_UD);

	NEED(!room || !post_receive(end->peer, room));
	prepare(end, IBV_WR_SEND);
	return end;
}

static void say_delivery(const char *label, struct end *end, int arrivals)
{
	NEED(!post(end));

	const char *sent = statuses(end, 1), *received = statuses(end->peer, arrivals);

	say(label, "%s, %s; peer %s, %s", sent, state_name(state_of(end)), received,
	    state_name(state_of(end->peer)));
}

static void datagram(void)
{
	const uint32_t use_own_qkey = 1U << 31, mtu = 128U << subject.port.active_mtu;
	struct end *end = new_datagram(BUFFER_SIZE);

	end->wr.wr.ud.remote_qkey++;
	say_delivery("wrong_qkey", end, 0);
	end->wr.wr.ud.remote_qkey = use_own_qkey;
	say_delivery("own_qkey", end, 1);
	end = new_datagram(BUFFER_SIZE);
	end->wr.wr.ud.remote_qpn = new_pair(IBV_QPT_RC)->qp->qp_num;
	say_delivery("to_an_rc_qp", end, 0);
	say_delivery("no_receive", new_datagram(0), 0);
	say_delivery("exact_room", new_datagram(GRH_SIZE + MESSAGE_SIZE), 1);
	say_delivery("no_room_for_grh", new_datagram(MESSAGE_SIZE), 1);
	end = new_datagram(BUFFER_SIZE);
	end->sge.length = mtu;
	say_delivery("mtu", end, 1);
	end = new_datagram(BUFFER_SIZE);
	end->sge.length = mtu + 1;
	say_delivery("past_mtu", end, 0);
	end = new_datagram(BUFFER_SIZE);
	end->sge.lkey++;
	say_delivery("wrong_lkey", end, 0);
	say_events("events");
}

static void multicast(void)
{
	const union ibv_gid group = { .raw = { [10] = 0xff, 0xff, 239, 1, 2, 3 } };
	const union ibv_gid other = { .raw = { 0xff, 0x0e, [15] = 1 } };
	struct end *end = new_pair(IBV_QPT_UD);

	say_error("attach_rc", ibv_attach_mcast(new_pair(IBV_QPT_RC)->qp, &other, 0));
	say_error("attach_unicast", ibv_attach_mcast(end->qp, &subject.path_to_self.grh.dgid, 0));
	say_error("attach_ipv4", ibv_attach_mcast(end->peer->qp, &group, 0));
	say_error("detach_first", ibv_detach_mcast(end->qp, &other, 0));
	say_error("attach", ibv_attach_mcast(end->qp, &other, 0));
	say_error("attach_again", ibv_attach_mcast(end->qp, &other, 0));
	say_error("destroy_attached", ibv_destroy_qp(end->qp));
	say_error("detach", ibv_detach_mcast(end->qp, &other, 0));
	say_error("detach_again", ibv_detach_mcast(end->qp, &other, 0));
	say_error("destroy", ibv_destroy_qp(end->qp));
}

const struct probe datagram_probes[] = {
	{ "header", header, IB_TRANSPORT },
	{ "datagram", datagram, IB_TRANSPORT },
	{ "multicast", multicast, IB_TRANSPORT },
	{ 0 },
};
