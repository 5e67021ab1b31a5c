/*
 * A thread copies the daemon's stream to standard error and to the capture while the command runs.
 * It flushes whenever the stream pauses, so a capture can be followed live, and is whole up to
 * there if `nohca run` is killed.
 *
 * The capture's two headers are written here and not by libpcap, which would load half a dozen
 * libraries, and cost a millisecond, at the start of every run.
 */
#include "cli/tap.h"

#include <errno.h>
#include <inttypes.h>
#include <pcap/pcap.h>
#include <sys/socket.h>

#include "base/os.h"
#include "cli/failure.h"
#include "cli/follow.h"
#include "control/tap_messages.h"
#include "tap/fault_set.h"
#include "wire/link_type.h"

#define PCAP_MAGIC UINT32_C(0xa1b2c3d4)

static struct {
	int stream;
	pthread_t thread;
	const char *capture_path;
	FILE *capture;
	int capture_errno;
	struct tap_end end;
} tap = { .stream = -1 };

static void open_stream(struct options *options)
{
	int ends[2];

	if (tap.stream >= 0)
		return;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		die("cannot make a socket: %s", strerror(errno));
	tap.stream = ends[0];
	options_forward_output(options, TAP_OPTION_STREAM, NULL, ends[1]);
}

void tap_take_fault(struct options *options, const char *name, const char *value)
{
	char error[FAULT_ERROR_SIZE];
	struct fault_rule rule;

	if (fault_rule_parse(&rule, value, error) < 0)
		die("--%s '%.*s': %s", name, FAULT_RULE_SIZE, value, error);
	options_forward(options, name, value);
	open_stream(options);
}

void tap_take_seed(struct options *options, const char *name, const char *value)
{
	options_number("--seed", value, 0, UINT64_MAX);
	options_forward(options, name, value);
}

void tap_take_speedup(struct options *options, const char *name, const char *value)
{
	options_number("--speedup", value, 1, TAP_MAX_SPEEDUP);
	options_forward(options, name, value);
}

void tap_take_trace(struct options *options, const char *name, const char *value)
{
	options_forward(options, name, value);
	open_stream(options);
}

void tap_take_pcap(struct options *options, const char *name, const char *value)
{
	tap.capture_path = value;
	options_forward(options, name, NULL);
	open_stream(options);
}

/* The first failure is the one to tell, and after it the file would make no sense. */
static void write_capture(const void *bytes, size_t size)
{
	if (!tap.capture_errno && fwrite(bytes, size, 1, tap.capture) != 1)
		tap.capture_errno = errno;
}

static void flush_capture(void)
{
	if (tap.capture && !tap.capture_errno && fflush(tap.capture) != 0)
		tap.capture_errno = errno;
}

static void open_capture(uint32_t linktype)
{
	const struct pcap_file_header header = { .magic = PCAP_MAGIC,
						 .version_major = PCAP_VERSION_MAJOR,
						 .version_minor = PCAP_VERSION_MINOR,
						 .snaplen = TAP_MAX_FRAME,
						 .linktype = linktype };

	tap.capture = fopen(tap.capture_path, "we");
	tap.capture_errno = tap.capture ? 0 : errno;
	write_capture(&header, sizeof header);
	flush_capture();
	if (tap.capture_errno)
		die("--pcap: cannot write '%s': %s", tap.capture_path, strerror(tap.capture_errno));
}

static void close_capture(void)
{
	if (tap.capture && fclose(tap.capture) != 0 && !tap.capture_errno)
		tap.capture_errno = errno;
}

static void write_frame(const struct tap_frame *frame, size_t message_size)
{
	uint32_t size = message_size - offsetof(struct tap_frame, bytes);
	const uint32_t header[] = { frame->seconds, frame->microseconds, size, size };

	write_capture(header, sizeof header);
	write_capture(frame->bytes, size);
}

static void *copy_stream(void *unused)
{
	union {
		struct tap_frame frame;
		struct tap_end end;
		char text[TAP_MAX_FRAME];
	} body;

	(void)unused;
	for (;;) {
		struct control_message message = CONTROL_BUFFER(&body);
		int error = control_receive(tap.stream, &message, MSG_DONTWAIT);

		if (error == -EAGAIN) {
			flush_capture();
			error = control_receive(tap.stream, &message, 0);
		}
		if (error)
			break;
		if (message.type == TAP_END) {
			tap.end = body.end;
			break;
		}
		if (message.type == TAP_FRAME)
			write_frame(&body.frame, message.size);
		else if (message.type == TAP_TRACE)
			follow_print_line(stderr, "nohca ", body.text, message.size);
		else
			complain("%.*s", (int)message.size, body.text);
	}
	close_capture();
	return NULL;
}

void tap_begin(enum device_kind kind)
{
	if (tap.stream < 0)
		return;
	if (tap.capture_path)
		open_capture(kind == DEVICE_IB ? LINK_ERF : LINK_RAW);

	int error = os_start_thread(&tap.thread, "nohca-tap", copy_stream, NULL);

	if (error)
		die("cannot start a thread: %s", strerror(-error));
}

bool tap_finish(void)
{
	if (tap.stream < 0)
		return true;
	pthread_join(tap.thread, NULL);
	if (tap.end.lost_lines)
		complain("--trace: %" PRIu64 " lines are missing: they were not read in time",
			 tap.end.lost_lines);
	if (tap.end.lost_frames)
		complain("--pcap: %" PRIu64 " packets are missing: they were not written in time",
			 tap.end.lost_frames);
	if (tap.capture_errno)
		complain("--pcap: cannot write '%s': %s", tap.capture_path,
			 strerror(tap.capture_errno));
	return !tap.end.lost_lines && !tap.end.lost_frames && !tap.capture_errno;
}
