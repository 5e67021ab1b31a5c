#include "daemon/identity.h"

#include <ctype.h>
#include <endian.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/rng.h"
#include "base/subnet_tables.h"
#include "daemon/fabric.h"

enum { GUID_VENDOR_SHIFT = 40 };

/* With an interface, the first entries are kept for one address of each kind, as rxe has them. */
enum { INDEX_LINK_LOCAL, INDEX_IPV4, INDEX_IPV6, RESERVED_INDEXES };

#define LOOPBACK_INTERFACE(...)                                                                    \
	{                                                                                          \
		{ __VA_ARGS__, LOOPBACK_IFINDEX }, "lo"                                            \
	}

static const struct core_address loopback_ipv4 =
	LOOPBACK_INTERFACE({ { [10] = 0xff, 0xff, 127, 0, 0, 1 } });
static const struct core_address loopback_ipv6 = LOOPBACK_INTERFACE({ { [15] = 1 } });

static uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		hash = rng_next(&(struct rng){ hash ^ ((const uint8_t *)bytes)[i] });
	return hash;
}

/* An EUI-64 under our vendor id. A subnet ends at this machine, so there the name is enough. */
static uint64_t derive_guid(const struct node_identity *id)
{
	uint64_t hash = hash_bytes(0, id->name, strlen(id->name));

	if (id->device.index)
		hash = hash_bytes(hash, (uint8_t[]){ 0, (uint8_t)id->device.index }, 2);
	if (fabric.kind != DEVICE_IB)
		hash = hash_bytes(hash, &id->address, sizeof id->address);
	return (uint64_t)DEVICE_VENDOR_ID << GUID_VENDOR_SHIFT | hash >> (64 - GUID_VENDOR_SHIFT);
}

static struct gid link_local_gid(uint64_t guid)
{
	return gid_from_guid(GID_DEFAULT_PREFIX, guid);
}

static void set_gid(struct node_identity *id, int index, const struct core_address *address)
{
	id->device.gids[index] = address->entry;
	snprintf(id->interfaces[index], CORE_INTERFACE_SIZE, "%.*s", CORE_INTERFACE_SIZE - 1,
		 address->interface);
	id->device.gid_count = (uint8_t)MAX_OF(id->device.gid_count, index + 1);
}

static void add_gid(struct node_identity *id, const struct core_address *address)
{
	if (id->device.gid_count < DEVICE_MAX_GIDS &&
	    device_gid_index(&id->device, &address->entry.gid) < 0)
		set_gid(id, id->device.gid_count, address);
}

static void describe_device(struct node_identity *id, const char *name)
{
	snprintf(id->device.name, sizeof id->device.name, "%s", name);
	id->device.kind = fabric.kind;
	id->device.guid = derive_guid(id);
}

/* An address that no interface has is said to be on the loopback one. */
static struct core_address own_address(const struct node_identity *id,
				       const struct core_namespace *netns)
{
	struct core_address address = loopback_ipv4;

	for (uint32_t i = 0; i < netns->address_count; i++) {
		const struct gid *gid = &netns->addresses[i].entry.gid;

		if (id->addressing == NODE_OWNS_NAMESPACE ? gid_is_ipv4(gid)
							  : gid_equal(gid, &id->address))
			return netns->addresses[i];
	}
	if (id->addressing != NODE_OWNS_NAMESPACE)
		address.entry.gid = id->address;
	return address;
}

void identity_equip(struct node_identity *id, const char *device_name,
		    const struct core_namespace *netns)
{
	struct core_address own = own_address(id, netns);
	struct core_address link_local = own;

	id->address = own.entry.gid;
	describe_device(id, device_name);
	id->device.mtu_code = mtu_code_limited(&id->device.limits, MTU_CODE_4096);

	link_local.entry.gid = link_local_gid(id->device.guid);
	add_gid(id, &link_local);
	add_gid(id, gid_is_ipv4(&id->address) ? &own : &loopback_ipv4);
	add_gid(id, &own);
	if (id->addressing == NODE_OWNS_NAMESPACE)
		for (uint32_t i = 0; i < netns->address_count; i++)
			add_gid(id, &netns->addresses[i]);
	add_gid(id, &loopback_ipv4);
	add_gid(id, &loopback_ipv6);
}

struct gid identity_further_address(const struct gid *base, uint32_t index)
{
	struct gid address = *base;

	address.raw[GID_IPV4_OFFSET + 1] += index;
	return address;
}

bool identity_further_name(const char *first, uint32_t index, char name[DEVICE_NAME_SIZE])
{
	enum { MOST_DIGITS = 9 };
	int stem = (int)strlen(first), digits = 0;

	for (; stem && digits < MOST_DIGITS && isdigit((unsigned char)first[stem - 1]); stem--)
		digits++;
	return snprintf(name, DEVICE_NAME_SIZE, "%.*s%0*lu", stem, first, digits,
			strtoul(first + stem, NULL, 10) + index) < DEVICE_NAME_SIZE;
}

void identity_equip_further(struct node_identity *id, const struct node_identity *first,
			    uint32_t index, const struct core_namespace *netns)
{
	*id = (struct node_identity){
		.netns = first->netns,
		.addressing = NODE_ADDRESS_CHOSEN,
		.address = identity_further_address(&first->base_address, index),
		.device = { .kind = first->device.kind,
			    .index = index,
			    .mtu_code = first->device.mtu_code,
			    .limits = first->device.limits },
		.adapter_count = first->adapter_count,
	};
	memcpy(id->name, first->name, sizeof id->name);
	identity_further_name(first->device.name, index, id->device.name);
	id->device.guid = derive_guid(id);

	const struct core_address own = own_address(id, netns);
	struct core_address link_local = own;

	link_local.entry.gid = link_local_gid(id->device.guid);
	add_gid(id, &link_local);
	add_gid(id, &own);
}

uint8_t mtu_code_within(uint32_t link_mtu)
{
	uint8_t code = MTU_CODE_4096;

	while (code > MTU_CODE_256 && mtu_bytes(code) + PACKET_OVERHEAD > link_mtu)
		code--;
	return code;
}

static bool interface_has(const struct interface *interface, const struct gid *address)
{
	for (uint32_t i = 0; i < interface->address_count; i++)
		if (gid_equal(&interface->addresses[i], address))
			return true;
	return false;
}

static void set_interface_gid(struct node_identity *id, int index, const struct gid *gid)
{
	struct core_address address = { .entry = { *gid, id->device.netdev } };

	memcpy(address.interface, id->netdev, sizeof address.interface);
	set_gid(id, index, &address);
}

/* Gives DEVICE_MAX_GIDS if the table is full. GID 0 is never empty, but it may be a stand-in. */
static int choose_index(const struct node_identity *id, const struct interface *interface,
			const struct gid *address)
{
	const struct device_gid *gids = id->device.gids;
	int index = gid_is_ipv4(address) ? INDEX_IPV4 : INDEX_IPV6;

	if (gid_is_link_local(address) && !interface_has(interface, &gids[INDEX_LINK_LOCAL].gid))
		return INDEX_LINK_LOCAL;
	if (!gid_is_link_local(address) && gid_is_zero(&gids[index].gid))
		return index;
	for (index = RESERVED_INDEXES; index < DEVICE_MAX_GIDS; index++)
		if (gid_is_zero(&gids[index].gid))
			break;
	return index;
}

static void follow_addresses(struct node_identity *id, const struct interface *interface)
{
	for (int i = 0; i < id->device.gid_count; i++) {
		const struct gid gid = id->device.gids[i].gid;

		if (gid_equal(&gid, &loopback_ipv4.entry.gid) ||
		    gid_equal(&gid, &loopback_ipv6.entry.gid))
			continue;
		if (i == INDEX_LINK_LOCAL || interface_has(interface, &gid))
			set_interface_gid(id, i, &gid); /* it may have been renamed */
		else
			set_gid(id, i, &(struct core_address){ 0 });
	}
	for (uint32_t i = 0; i < interface->address_count; i++) {
		const struct gid *address = &interface->addresses[i];
		int index = choose_index(id, interface, address);

		if (device_gid_index(&id->device, address) < 0 && index < DEVICE_MAX_GIDS)
			set_interface_gid(id, index, address);
	}
}

static struct gid best_address(const struct device_info *device)
{
	for (int i = INDEX_IPV4; i < RESERVED_INDEXES; i++)
		if (!gid_is_zero(&device->gids[i].gid))
			return device->gids[i].gid;
	return device->gids[INDEX_LINK_LOCAL].gid;
}

bool identity_follow(struct node_identity *id, const struct interface *interface)
{
	const struct node_identity before = *id;

	if (interface->name[0]) {
		memcpy(id->netdev, interface->name, sizeof id->netdev);
		id->device.mtu_code =
			mtu_code_limited(&id->device.limits, mtu_code_within(interface->mtu));
	}
	id->device.port_down = !interface->has_carrier || id->device.unplugged;
	follow_addresses(id, interface);
	if (id->addressing == NODE_OWNS_INTERFACE)
		id->address = best_address(&id->device);
	return !identity_equal(id, &before) || strcmp(id->netdev, before.netdev) != 0 ||
	       id->device.mtu_code != before.device.mtu_code ||
	       id->device.port_down != before.device.port_down;
}

/* The modified EUI-64 of RFC 4291, appendix A. */
static uint64_t identifier_of(const uint8_t mac[ETH_ALEN])
{
	const uint8_t bytes[] = { mac[0] ^ 2, mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5] };
	uint64_t identifier;

	memcpy(&identifier, bytes, sizeof identifier);
	return be64toh(identifier);
}

void identity_equip_on(struct node_identity *id, const char *device_name,
		       const struct interface *interface)
{
	/* Most likely the link-local address that the interface will have, if it has none yet. */
	const struct gid stand_in =
		link_local_gid(id->addressing == NODE_OWNS_INTERFACE && interface->has_mac
				       ? identifier_of(interface->mac)
				       : derive_guid(id));

	id->device.netdev = interface->index;
	id->device.gid_count = RESERVED_INDEXES;
	set_interface_gid(id, INDEX_LINK_LOCAL, &stand_in);
	if (interface->is_loopback)
		identity_follow(id, interface);
	add_gid(id, &loopback_ipv4);
	add_gid(id, &loopback_ipv6);
	identity_follow(id, interface);
	describe_device(id, device_name);
}

/* The rest follows from these. */
bool identity_equal(const struct node_identity *a, const struct node_identity *b)
{
	return strcmp(a->name, b->name) == 0 && a->netns == b->netns &&
	       a->is_default == b->is_default && a->addressing == b->addressing &&
	       a->device.netdev == b->device.netdev && a->device.guid == b->device.guid &&
	       a->adapter_count == b->adapter_count &&
	       gid_equal(&a->base_address, &b->base_address) &&
	       limits_equal(&a->device.limits, &b->device.limits) &&
	       strcmp(a->device.name, b->device.name) == 0 &&
	       memcmp(a->device.gids, b->device.gids, sizeof a->device.gids) == 0;
}

const char *guid_text(uint64_t guid, char text[GUID_TEXT_SIZE])
{
	snprintf(text, GUID_TEXT_SIZE, "%04x:%04x:%04x:%04x", (uint16_t)(guid >> 48),
		 (uint16_t)(guid >> 32), (uint16_t)(guid >> 16), (uint16_t)guid);
	return text;
}
