#include "daemon/service.h"

extern const struct service core_service, subnet_service, adapter_service, cm_service, ib_service,
	tap_service, account_service, ipoib_service;

const struct service *const services[SERVICE_COUNT] = {
	[SERVICE_CORE] = &core_service,	      [SERVICE_SUBNET] = &subnet_service,
	[SERVICE_ADAPTER] = &adapter_service, [SERVICE_CM] = &cm_service,
	[SERVICE_IB] = &ib_service,	      [SERVICE_TAP] = &tap_service,
	[SERVICE_ACCOUNT] = &account_service, [SERVICE_IPOIB] = &ipoib_service,
};
