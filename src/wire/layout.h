/*
 * Management attributes, described as tables: a layout lists the fields of one in wire order, each
 * with its width in bits and its member in a host-order struct. The SA numbers the components of a
 * record in that order too, so the same table matches a record against a query.
 */
#pragma once

#include "base/util.h"

struct field {
	uint16_t bits;	       /* above 64, the member is bytes in wire order */
	uint16_t offset, size; /* of the member; a reserved field has no size */
};

#define FIELD(type, member, bits)                                                                  \
	{                                                                                          \
		bits, offsetof(struct type, member), sizeof(((struct type *)0)->member)            \
	}
#define RESERVED(bits)                                                                             \
	{                                                                                          \
		bits, 0, 0                                                                         \
	}

struct layout {
	const struct field *fields;
	uint16_t field_count;
	uint16_t size; /* on the wire, in bytes */
};

/* Defines NAME_layout. */
#define LAYOUT(name, size, ...)                                                                    \
	static const struct field name##_fields[] = { __VA_ARGS__ };                               \
	const struct layout name##_layout = { name##_fields, ARRAY_SIZE(name##_fields), size }

/* `bytes` has the layout's size. Encoding zeroes what is reserved, and cuts values to fit. */
void layout_decode(const struct layout *layout, void *record, const uint8_t *bytes);
void layout_encode(const struct layout *layout, const void *record, uint8_t *bytes);

/* Whether two encoded records agree in every field that has its bit in `components`. */
bool layout_matches(const struct layout *layout, const uint8_t *a, const uint8_t *b,
		    uint64_t components);

/* Declares NAME_layout, NAME_decode() and NAME_encode() for struct NAME. */
#define DECLARE_LAYOUT(name)                                                                       \
	extern const struct layout name##_layout;                                                  \
	static inline struct name name##_decode(const uint8_t *bytes)                              \
	{                                                                                          \
		struct name record = { 0 };                                                        \
                                                                                                   \
		layout_decode(&name##_layout, &record, bytes);                                     \
		return record;                                                                     \
	}                                                                                          \
	static inline void name##_encode(const struct name *record, uint8_t *bytes)                \
	{                                                                                          \
		layout_encode(&name##_layout, record, bytes);                                      \
	}                                                                                          \
	struct name
