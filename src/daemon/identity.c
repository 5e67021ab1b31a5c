#include "daemon/identity.h"

#include <endian.h>
#include <stdio.h>

#include "base/rng.h"
#include "daemon/fabric.h"

enum { MTU_CODE_4096 = 5, GUID_VENDOR_SHIFT = 40 };

/* Linux gives it this index in every namespace. */
#define LOOPBACK_INTERFACE(...)                                                                    \
	{                                                                                          \
		{ __VA_ARGS__, 1 }, "lo"                                                           \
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

/* An EUI-64 under our vendor id. */
static uint64_t derive_guid(const struct node_identity *id)
{
	uint64_t hash = hash_bytes(0, id->name, strlen(id->name));

	hash = hash_bytes(hash, &id->address, sizeof id->address);
	return (uint64_t)DEVICE_VENDOR_ID << GUID_VENDOR_SHIFT | hash >> (64 - GUID_VENDOR_SHIFT);
}

static struct gid link_local_gid(uint64_t guid)
{
	struct gid gid = { { 0xfe, 0x80 } };

	guid = htobe64(guid);
	memcpy(gid.raw + sizeof gid - sizeof guid, &guid, sizeof guid);
	return gid;
}

static void add_gid(struct node_identity *id, const struct core_address *address)
{
	uint8_t index = id->device.gid_count;

	if (index == DEVICE_MAX_GIDS || node_gid_index(id, &address->entry.gid) >= 0)
		return;
	id->device.gids[index] = address->entry;
	snprintf(id->interfaces[index], CORE_INTERFACE_SIZE, "%.*s", CORE_INTERFACE_SIZE - 1,
		 address->interface);
	id->device.gid_count++;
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
	snprintf(id->device.name, sizeof id->device.name, "%s", device_name);
	id->device.kind = fabric.kind;
	id->device.guid = derive_guid(id);
	id->device.mtu_code = MTU_CODE_4096;
	id->device.limits = device_limits_max;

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

/* The rest follows from these. */
bool identity_equal(const struct node_identity *a, const struct node_identity *b)
{
	return strcmp(a->name, b->name) == 0 && a->netns == b->netns &&
	       a->is_default == b->is_default && a->addressing == b->addressing &&
	       strcmp(a->device.name, b->device.name) == 0 &&
	       memcmp(a->device.gids, b->device.gids, sizeof a->device.gids) == 0;
}

const char *guid_text(uint64_t guid, char text[GUID_TEXT_SIZE])
{
	snprintf(text, GUID_TEXT_SIZE, "%04x:%04x:%04x:%04x", (uint16_t)(guid >> 48),
		 (uint16_t)(guid >> 32), (uint16_t)(guid >> 16), (uint16_t)guid);
	return text;
}
