#include "scene.h"

#include "wire/ip_header.h"

struct tape scene;

void silence(void)
{
	later(5000);
	tape_add(&scene, CARGO_IP, (uint8_t[IPV4_SIZE + 8]){ IPV4_FIRST_BYTE }, IPV4_SIZE + 8);
}
