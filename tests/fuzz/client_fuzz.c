/*
 * The control socket, from a program's side. It runs errands against the real daemon, whose replies
 * and notices are changed on their way. After the machine's setting, a step is an errand, a change
 * to a message that is still to come, or a notice that the daemon never meant to send.
 */
#include "machine/errands.h"
#include "machine/program.h"
#include "unit/daemon/rig.h"

enum { MOST_CHANGES = 16, MOST_STEPS = 60 };

enum kind {
	/* Each change begins with the number of messages that are to pass before it. */
	CHANGE_BODY = ERRANDS, /* an offset, and bytes */
	CHANGE_TYPE,
	CHANGE_STATUS,
	CHANGE_SIZE,
	DROP_FDS, /* how many stay */
	NOTICE,	  /* a client, a type, a size, and the body's start */
	LOSE_DAEMON,
	KINDS
};

static struct change {
	enum kind kind;
	unsigned when;
	struct reader bytes;
} changes[MOST_CHANGES];
static unsigned change_count, received;

static void apply(struct change change, struct control_message *message, size_t room)
{
	if (change.kind == CHANGE_TYPE) {
		message->type = read_be16(&change.bytes);
	} else if (change.kind == CHANGE_STATUS) {
		message->status = (int32_t)read_be32(&change.bytes);
	} else if (change.kind == CHANGE_SIZE) {
		size_t size = read_be16(&change.bytes) % (room + 1);

		if (size > message->size)
			memset((char *)message->body + message->size, 0, size - message->size);
		message->size = size;
	} else if (change.kind == DROP_FDS) {
		for (unsigned kept = read_u8(&change.bytes); message->fd_count > kept;)
			control_close_fd(&message->fds[--message->fd_count]);
	} else if (message->size) {
		size_t offset = read_be16(&change.bytes) % message->size;

		read_bytes(&change.bytes, (char *)message->body + offset,
			   MIN_OF(change.bytes.left, message->size - offset));
	}
}

static void change_message(struct control_message *message, size_t room)
{
	for (unsigned i = 0; i < change_count; i++)
		if (changes[i].when == received)
			apply(changes[i], message, room);
	received++;
}

static void send_notice(struct reader bytes)
{
	static uint8_t body[CONTROL_MAX_BODY];
	struct control_message notice = { .body = body };
	unsigned skipped = read_u8(&bytes) % 4;

	notice.type = read_be16(&bytes);
	notice.size = read_be16(&bytes) % sizeof body;
	memset(body, 0, notice.size);
	read_bytes(&bytes, body, MIN_OF(bytes.left, notice.size));
	list_for_each(client, &fabric.clients, struct client, in_fabric)
		if (client->run && skipped-- == 0)
			client_notify(client, &notice);
}

static void take_step(const struct fuzz_step *step)
{
	struct reader bytes = reader_over(step->bytes, step->size);
	enum kind kind = step->kind % KINDS;

	if (kind < CHANGE_BODY) {
		errand_run(kind);
	} else if (kind >= NOTICE) {
		kind == NOTICE ? send_notice(bytes) : machine_drop_programs();
		program_settle();
	} else if (change_count < MOST_CHANGES) {
		unsigned when = received + read_u8(&bytes);

		changes[change_count++] = (struct change){ kind, when, bytes };
	}
}

void fuzz_one(struct reader input)
{
	struct fuzz_step step;

	machine_start(read_u8(&input));
	machine.on_receiving = change_message;
	change_count = received = 0;
	for (int i = 0; i < MOST_STEPS && read_step(&input, &step); i++)
		take_step(&step);
	errands_finish();
	machine_stop();
}

/* A change that makes none, as a start for one that does. */
static void record_message(struct control_message *message, size_t room)
{
	uint8_t bytes[] = { (uint8_t)received++, 0, 0, 0, 0 };

	(void)room;
	if (message->size >= sizeof(uint16_t) && change_count < MOST_CHANGES) {
		memcpy(bytes + 3, message->body, sizeof(uint16_t));
		add_step(CHANGE_BODY, bytes, sizeof bytes);
		change_count++;
	}
}

static void record_errand(unsigned errand)
{
	add_step((uint8_t)errand, NULL, 0);
	received = 0;
}

void fuzz_seeds(void)
{
	for (size_t i = 0; i < scene_count; i++) {
		add_bytes(&scenes[i].setting, 1);
		machine_start(scenes[i].setting);
		machine.on_receiving = record_message;
		change_count = received = 0;
		scene_play(&scenes[i], record_errand);
		machine_stop();
		add_step(NOTICE, "\0\2\x08\0\x08", 5);
		add_step(LOSE_DAEMON, NULL, 0);
		finish_seed();
	}
}
