#include "daemon/service.h"

extern const struct service core_service;

const struct service *const services[SERVICE_COUNT] = {
	[SERVICE_CORE] = &core_service,
};
