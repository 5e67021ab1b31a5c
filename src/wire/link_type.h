/* What a capture's frames begin with, as tcpdump.org numbers it. */
#pragma once

enum link_type {
	LINK_NULL = 0,
	LINK_ETHERNET = 1,
	LINK_OLD_RAW = 12,
	LINK_RAW = 101,
	LINK_LOOP = 108,
	LINK_COOKED = 113,
	LINK_ERF = 197,
	LINK_IPV4 = 228,
	LINK_IPV6 = 229,
	LINK_IPOIB = 242,
	LINK_INFINIBAND = 247,
	LINK_COOKED_2 = 276,
};
