/* nohca explain: feeds a file to the analysis, and writes what that found. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/colour.h"
#include "cli/commands.h"
#include "cli/failure.h"
#include "explain/render.h"

enum { CHUNK_SIZE = 256 << 10, EXIT_NO_RDMA = 1 };

static void die_of_memory(void)
{
	die("out of memory");
}

static int open_capture(const struct options *options, const char **name)
{
	const char *path = options->operand_count ? options->operands[0] : "-";
	int fd;

	if (options->operand_count > 1)
		die("'explain' takes one file, but was also given '%s'; mergecap joins captures",
		    options->operands[1]);
	*name = strcmp(path, "-") == 0 ? "standard input" : path;
	if (*name != path && isatty(STDIN_FILENO))
		die("'explain' needs a capture: a FILE, or a pipe on standard input");
	fd = *name == path ? open(path, O_RDONLY | O_CLOEXEC) : STDIN_FILENO;
	if (fd < 0)
		die("cannot open %s: %s", path, strerror(errno));
	return fd;
}

static void protect_capture(int fd, const char *page_path)
{
	struct stat capture, page;

	if (fstat(fd, &capture) == 0 && stat(page_path, &page) == 0 && S_ISREG(page.st_mode) &&
	    capture.st_dev == page.st_dev && capture.st_ino == page.st_ino)
		die("--html %s would overwrite the capture", page_path);
}

static void feed_all(struct analysis *analysis, int fd, const char *name)
{
	static uint8_t chunk[CHUNK_SIZE];
	ssize_t size;

	do {
		size = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof chunk));
		if (size < 0)
			die("cannot read %s: %s", name, strerror(errno));
	} while (size && analysis_feed(analysis, chunk, size));
}

static void write_page(const struct explanation *explanation, const char *name, const char *path)
{
	FILE *page = strcmp(path, "-") == 0 ? stdout : fopen(path, "we");

	if (!page)
		die("cannot create %s: %s", path, strerror(errno));
	explanation_write_html(page, explanation, name);
	if (page != stdout && (ferror(page) | fclose(page)))
		die("cannot write %s: %s", path, strerror(errno));
}

static void write_text(const struct explanation *explanation, const char *name)
{
	const struct palette palette = {
		.plain = colour_code(stdout, COLOUR_PLAIN),
		.bold = colour_code(stdout, COLOUR_BOLD),
		.dim = colour_code(stdout, COLOUR_DIM),
		.severities = { colour_code(stdout, COLOUR_GREEN),
				colour_code(stdout, COLOUR_YELLOW),
				colour_code(stdout, COLOUR_RED) },
	};

	explanation_write_text(stdout, explanation, name, &palette);
}

int command_explain(struct options *options)
{
	bool page_only = options->html && strcmp(options->html, "-") == 0;
	const struct explanation *explanation;
	struct analysis *analysis;
	const char *name;
	int fd = open_capture(options, &name);

	if (page_only && options->json)
		die("--json and --html - both want standard output");
	if (options->html && !page_only)
		protect_capture(fd, options->html);
	pool_exhausted = die_of_memory;
	analysis = analysis_new();
	feed_all(analysis, fd, name);
	explanation = analysis_finish(analysis);
	if (explanation->refusal)
		die("%s %s", name, explanation->refusal);

	bool has_rdma = explanation->rdma_packets;

	if (options->html)
		write_page(explanation, name, options->html);
	if (options->json)
		explanation_write_json(stdout, explanation, name);
	else if (!page_only && (has_rdma || explanation->exchanges.count))
		write_text(explanation, name);
	/* Last, where a reader at a terminal sees them. */
	fflush(stdout);
	for (size_t i = 0; i < explanation->warning_count; i++)
		complain("warning: %s %s", name, explanation->warnings[i]);
	if (!has_rdma)
		complain("%s holds no RDMA: no RoCEv2, iWARP or InfiniBand in its %s", name,
			 counted(explanation->packets, "packet").text);
	analysis_free(analysis);
	return has_rdma ? EXIT_SUCCESS : EXIT_NO_RDMA;
}
