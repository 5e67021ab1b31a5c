#include "wire/rmpp.h"

#include "wire/sa.h"

#define F(member, bits) FIELD(rmpp_header, member, bits)
LAYOUT(rmpp_header, 12, F(version, 8), F(type, 8), F(response_time, 5), F(last, 1), F(first, 1),
       F(active, 1), F(status, 8), F(segment, 32), F(length, 32));
#undef F

size_t rmpp_data_offset(uint8_t mgmt_class)
{
	enum { DEVICE_MANAGEMENT = 0x06, DEVICE_ADMINISTRATION = 0x10, BOOT_INFORMATION = 0x12 };
	enum { DEVICE_DATA_OFFSET = 64, VENDOR_DATA_OFFSET = 40 };

	switch (mgmt_class) {
	case MAD_CLASS_SA:
		return SA_DATA_OFFSET;
	case DEVICE_MANAGEMENT:
	case DEVICE_ADMINISTRATION:
	case BOOT_INFORMATION:
		return DEVICE_DATA_OFFSET;
	default:
		return mad_class_has_oui(mgmt_class) ? VENDOR_DATA_OFFSET : 0;
	}
}

bool rmpp_is_active(const uint8_t *mad)
{
	return rmpp_data_offset(mad_header_decode(mad).mgmt_class) &&
	       rmpp_header_decode(mad + MAD_HEADER_SIZE).active;
}
