/*
 * The ioctls, writes and reads of /dev/infiniband/umadN and issmN, through the real daemon into its
 * subnet. After the machine's setting, a step's kind is a file and an action.
 */
#include <endian.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "control/place.h"
#include "control/umad_messages.h"
#include "machine/machine.h"
#include "preload/kernel/char_device.h"
#include "subnet/mad_agent.h"
#include "testing.h"
#include "wire/rmpp.h"
#include "wire/sa.h"
#include "wire/smp.h"

enum { MOST_STEPS = 200, VENDOR_CLASS = 0x31, OUI = 0x02ca00, SWITCH_LID = 1, SECOND_LID = 3 };
enum file_number { FIRST, SECOND, FIRST_AGAIN, ISSM, FILES };

enum action {
	REGISTER,
	REGISTER_OLD,
	UNREGISTER,
	ENABLE_PKEY,
	WRITE,
	READ, /* the room */
	WAIT, /* a power of two of milliseconds */
	CLOSE,
	ACTIONS
};

static struct file {
	const struct char_device_ops *ops;
	void *state;
	int fd;
} files[FILES];

static int open_file(struct file *file, enum file_number number)
{
	const struct char_device device = {
		.minor = number == ISSM ? ISSM_FIRST_MINOR : UMAD_FIRST_MINOR + (number == SECOND),
		.ops = number == ISSM ? &issm_device_ops : &umad_device_ops,
	};

	file->fd = device.ops->open(&device, O_NONBLOCK, &file->state);
	file->ops = file->fd < 0 ? NULL : device.ops;
	return file->fd;
}

static void close_file(struct file *file)
{
	if (!file->ops)
		return;
	close(file->fd);
	file->ops->release(file->state);
	file->ops = NULL;
}

static int control(const struct file *file, enum action action, struct reader bytes)
{
	static const struct {
		unsigned long request;
		size_t size;
	} ioctls[] = {
		[REGISTER] = { IB_USER_MAD_REGISTER_AGENT2, sizeof(struct ib_user_mad_reg_req2) },
		[REGISTER_OLD] = { IB_USER_MAD_REGISTER_AGENT, sizeof(struct ib_user_mad_reg_req) },
		[UNREGISTER] = { IB_USER_MAD_UNREGISTER_AGENT, sizeof(uint32_t) },
		[ENABLE_PKEY] = { IB_USER_MAD_ENABLE_PKEY, 1 },
	};
	size_t size = ioctls[action].size;
	void *argument = bytes.left ? calloc(1, size) : NULL;

	if (argument)
		read_bytes(&bytes, argument, MIN_OF(size, bytes.left));

	int result = file->ops->ioctl
			     ? file->ops->ioctl(file->state, ioctls[action].request, argument)
			     : 0;

	free(argument);
	return result;
}

static ssize_t transfer(const struct file *file, enum action action, struct reader bytes)
{
	size_t size = action == WRITE ? bytes.left : read_be16(&bytes);
	// NOLINTNEXTLINE(clang-analyzer-optin.portability.UnixAPI): no room is a case too
	uint8_t *data = action == WRITE ? exact_copy(bytes.next, size) : malloc(size);
	ssize_t result = action == WRITE ? file->ops->write(file->state, file->fd, data, size)
					 : file->ops->read(file->state, file->fd, data, size);

	assert(result < 0 || (action == WRITE ? (size_t)result == size : (size_t)result <= size));
	free(data);
	return result;
}

static ssize_t take_step(uint8_t kind, struct reader bytes)
{
	struct file *file = &files[kind % FILES];
	enum action action = kind / FILES % ACTIONS;
	ssize_t result = 0;

	if (action == WAIT)
		machine_wait(NS_PER_MS << read_u8(&bytes) % 16);
	else if (action == CLOSE)
		close_file(file);
	else if (!file->ops && open_file(file, kind % FILES) < 0)
		result = file->fd;
	else
		result = action < WRITE ? control(file, action, bytes)
					: transfer(file, action, bytes);
	machine_settle();
	return result;
}

static void start(uint8_t setting)
{
	machine_start((setting & ~SETTING_KIND) | DEVICE_IB | SETTING_TWO_ADAPTERS);
}

static void stop(void)
{
	for (int i = 0; i < FILES; i++)
		close_file(&files[i]);
	machine_stop();
}

void fuzz_one(struct reader input)
{
	struct fuzz_step step;

	start(read_u8(&input));
	for (int i = 0; i < MOST_STEPS && read_step(&input, &step); i++)
		take_step(step.kind, reader_over(step.bytes, step.size));
	stop();
}

/* It is taken at once too, so that a seed is known to be sound. */
static void add(enum file_number file, enum action action, const void *bytes, size_t size)
{
	uint8_t kind = (uint8_t)(action * FILES + file);
	ssize_t result = take_step(kind, reader_over(bytes, size));

	if (result < 0)
		fail_msg("action %d gives %zd", action, result);
	add_step(kind, bytes, size);
}

static void add_read(enum file_number file)
{
	add(file, READ, "\x10\0", 2);
}

static void add_agent(enum file_number file, uint8_t mgmt_class, uint64_t methods)
{
	bool is_smp = mad_class_is_smp(mgmt_class);
	const struct ib_user_mad_reg_req2 request = {
		.qpn = !is_smp,
		.mgmt_class = mgmt_class,
		.mgmt_class_version = mgmt_class == MAD_CLASS_SA ? 2 : 1,
		.method_mask = { methods },
		.oui = mgmt_class == VENDOR_CLASS ? OUI : 0,
		.rmpp_version = mgmt_class == MAD_CLASS_SA || mgmt_class == VENDOR_CLASS,
	};

	add(file, REGISTER, &request, sizeof request);
}

static void add_write(uint16_t lid, struct mad_header mad, size_t size, size_t header_size)
{
	const struct ib_user_mad_hdr header = { .timeout_ms = 100,
						.retries = 1,
						.qpn = htobe32(!mad_class_is_smp(mad.mgmt_class)),
						.qkey = htobe32(0x80010000),
						.lid = htobe16(lid) };
	uint8_t bytes[sizeof header + 3 * (size_t)MAD_SIZE] = { 0 }, *body = bytes + header_size;

	memcpy(bytes, &header, header_size);
	mad.base_version = MAD_BASE_VERSION;
	mad.class_version = mad.mgmt_class == MAD_CLASS_SA ? 2 : 1;
	mad_header_encode(&mad, body);
	if (mad.mgmt_class == VENDOR_CLASS) {
		rmpp_header_encode(&(struct rmpp_header){ .active = true }, body + MAD_HEADER_SIZE);
		write_be24(&(struct writer){ .next = body + MAD_OUI_OFFSET, .left = 3 }, OUI);
	}
	add(FIRST, WRITE, bytes, header_size + size);
}

static void begin_seed(uint8_t setting)
{
	add_bytes(&setting, 1);
	start(setting);
}

static void end_seed(void)
{
	add(FIRST, UNREGISTER, &(uint32_t){ 0 }, sizeof(uint32_t));
	add(FIRST, CLOSE, NULL, 0);
	stop();
	finish_seed();
}

static void seed_query(uint16_t lid, uint8_t mgmt_class, uint8_t method, uint16_t attribute)
{
	const struct mad_header mad = { .mgmt_class = mgmt_class,
					.method = method,
					.attribute = attribute };

	begin_seed(attribute % 2 ? SETTING_TAPPED : 0);
	add_agent(SECOND, VENDOR_CLASS, MAD_METHOD_BIT(MAD_METHOD_SET));
	add_agent(FIRST, mgmt_class, 0);
	add_write(lid, mad, mgmt_class == VENDOR_CLASS ? 3 * MAD_SIZE : MAD_SIZE,
		  sizeof(struct ib_user_mad_hdr));
	if (mgmt_class == VENDOR_CLASS)
		add_read(SECOND);
	add(FIRST, WAIT, "\x0c", 1);
	add_read(FIRST);
	end_seed();
}

static void seed_old_manager(void)
{
	const struct ib_user_mad_reg_req request = { .mgmt_class = MAD_CLASS_SMP,
						     .mgmt_class_version = 1 };

	begin_seed(0);
	add(ISSM, ENABLE_PKEY, NULL, 0);
	add(FIRST_AGAIN, ENABLE_PKEY, NULL, 0);
	add(FIRST, REGISTER_OLD, &request, sizeof request);
	add_write(SECOND_LID,
		  (struct mad_header){ .mgmt_class = MAD_CLASS_SMP,
				       .method = MAD_METHOD_SET,
				       .attribute = SMP_PORT_INFO },
		  MAD_SIZE, sizeof(struct ib_user_mad_hdr_old));
	add(FIRST, WAIT, "\x0c", 1);
	add_read(FIRST);
	end_seed();
}

void fuzz_seeds(void)
{
	enum { PORT_COUNTERS = 0x12 };

	seed_query(SWITCH_LID, MAD_CLASS_SMP, MAD_METHOD_GET, SMP_NODE_INFO);
	seed_query(SWITCH_LID, MAD_CLASS_SA, MAD_METHOD_GET_TABLE, SA_NODE_RECORD);
	seed_query(SWITCH_LID, MAD_CLASS_SA, MAD_METHOD_SET, SA_MEMBER_RECORD);
	seed_query(SECOND_LID, MAD_CLASS_PERFORMANCE, MAD_METHOD_GET, PORT_COUNTERS);
	seed_query(SECOND_LID, MAD_CLASS_CM, MAD_METHOD_SEND, 0x10);
	seed_query(SECOND_LID, VENDOR_CLASS, MAD_METHOD_SET, 1);
	seed_old_manager();
}
