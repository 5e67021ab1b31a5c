/* nohca: picks the command. */
#include <ctype.h>
#include <errno.h>

#include "cli/commands.h"
#include "cli/failure.h"
#include "cli/near_miss.h"

static const struct command commands[] = {
	{ "run", FOR_RUN, "[--] COMMAND [ARG...]", "run a program with an RDMA adapter",
	  "COMMAND keeps its standard streams, signals and exit status, and its children\n"
	  "inherit the adapter. The status is 125 if nohca itself fails, 126 if COMMAND\n"
	  "cannot be run, and 127 if it is not found.",
	  command_run },
	{ "env", FOR_ENV, "", "print the variables that give a whole shell the adapter",
	  "Use it as: eval \"$(nohca env)\". The fabric and its rules stay until 'nohca down'.",
	  command_env },
	{ "down", FOR_DOWN, "", "let go of a fabric that 'nohca env' keeps",
	  "It clears the fabric's rules. Programs that have the adapter open are left to end.",
	  command_down },
	{ "wait", FOR_WAIT, "PORT", "return once something listens on an RDMA port",
	  "The status is 0 once it listens, 1 if the time runs out, and 125 if nohca fails.",
	  command_wait },
	{ "status", FOR_STATUS, "", "show a fabric's nodes, processes, QPs and connections",
	  "It starts no daemon: a fabric that nobody uses is shown as not running.",
	  command_status },
	{ "fault", FOR_FAULT, "add RULE | list | clear", "break things on a live fabric",
	  "A rule is ACTION TARGET [KEY=VALUE...], in any letter case:\n"
	  "  drop|duplicate|delay|reorder|corrupt  REQ|REP|RTU|DREQ...|cm|sa|data|ack  by=200ms\n"
	  "  close|reset|delay                     MPA_REQ|MPA_REP|data, on iwarp      by=200ms\n"
	  "  kill|unplug                           the sender of any of those          for=2s\n"
	  "  fail                                  ibv_reg_mr ...                      "
	  "errno=ENOMEM\n"
	  "  fail                                  completion          status=RETRY_EXC_ERR\n"
	  "  fail                                  receive             status=LOC_LEN_ERR\n"
	  "Each also takes nth=N, count=N, rate=1%, from=NODE and to=NODE.",
	  command_fault },
	{ "trace", FOR_TRACE, "", "follow a live fabric's connections as a ladder",
	  "It may be started before the programs, and goes on until it is interrupted.",
	  command_trace },
	{ "explore", FOR_EXPLORE, "[--] COMMAND [ARG...]",
	  "rerun a test under each single connection fault",
	  "COMMAND starts both ends and exits with 0 if they succeed. Other options of 'run',\n"
	  "such as --check and --speedup (default 100), are passed on. The status is 1 if a\n"
	  "run crashed or hung, otherwise 3 if --check had findings, and 125 if there is\n"
	  "nothing to explore.",
	  command_explore },
	{ "link", FOR_LINK, "NODE[/N] down|up", "pull a node's cable, or plug it in again",
	  "While it is out the port is down, and sends to and from the node run out of\n"
	  "retries. On ib the port comes back through INIT, by the subnet manager's hand.\n"
	  "NODE/N is the cable of adapter N alone, counted from 0.",
	  command_link },
	{ "ipoib", FOR_IPOIB, "IFNAME", "give a node of an ib fabric an IP interface",
	  "It needs CAP_NET_ADMIN in its network namespace, which 'unshare -Urn' gives, and\n"
	  "stays in the foreground. The default mode is connected, with an MTU of 65520.",
	  command_ipoib },
	{ "explain", FOR_EXPLAIN, "[FILE]",
	  "draw a capture's connections, and say what became of each",
	  "FILE is a pcap or pcapng of RoCEv2, iWARP or InfiniBand, perhaps gzipped; '-' or\n"
	  "none is standard input. The status is 0 whatever the verdicts, 1 if it holds no\n"
	  "RDMA, and 125 if it is no capture.",
	  command_explain },
	{ "doctor", FOR_DOCTOR, "", "try what works on this machine, and say how to mend the rest",
	  "It changes no setting. The status is 1 if something failed, and 0 if all works or\n"
	  "is only limited.",
	  command_doctor },
};

static void print_overview(void)
{
	puts("Usage: nohca COMMAND [OPTION...]\n"
	     "RDMA for unmodified programs, with no card, kernel module or root.\n\n"
	     "Commands:");
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		printf("  %-9s%s\n", commands[i].name, commands[i].summary);
	puts("\nFor example:\n"
	     "  nohca run rping -s -a 127.0.0.1 &\n"
	     "  nohca wait 7174\n"
	     "  nohca run rping -c -a 127.0.0.1 -C 10 -V\n\n"
	     "'nohca COMMAND --help' lists a command's options; 'nohca --version' gives the "
	     "version.");
}

static void print_command_help(const struct command *command)
{
	printf("Usage: nohca %s [OPTION...]%s%s\n%c%s.\n\nOptions:\n", command->name,
	       *command->operands ? " " : "", command->operands, toupper(command->summary[0]),
	       command->summary + 1);
	options_print_help(command);
	printf("\n%s\n", command->details);
}

static const struct command *find_command(const char *word)
{
	const char *what = word[0] == '-' ? "option" : "command";
	struct near_miss miss = { .word = word };

	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (strcmp(word, commands[i].name) == 0)
			return &commands[i];
		near_miss_consider(&miss, commands[i].name);
	}
	near_miss_consider(&miss, "--help");
	near_miss_consider(&miss, "--version");
	if (miss.best)
		die("unknown %s '%s'; did you mean '%s'?", what, word, miss.best);
	die("unknown %s '%s'; see 'nohca --help'", what, word);
}

static bool asks_for_help(const char *word)
{
	return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0;
}

static int dispatch(char **arguments)
{
	static struct options options;
	const struct command *command;

	if (strcmp(arguments[0], "--version") == 0) {
		puts("nohca " NOHCA_VERSION);
		return 0;
	}
	if (asks_for_help(arguments[0])) {
		if (arguments[1])
			print_command_help(find_command(arguments[1]));
		else
			print_overview();
		return 0;
	}
	command = find_command(arguments[0]);
	options_parse(&options, command, arguments + 1);
	if (options.help) {
		print_command_help(command);
		return 0;
	}
	if (options.operand_count && !*command->operands)
		die("'%s' takes only options, but was given '%s'%s", command->name,
		    options.operands[0],
		    command->id == FOR_ENV ? "; 'nohca run' runs a command" : "");
	return command->execute(&options);
}

int main(int argc, char **argv)
{
	int status;

	if (argc < 2)
		die("no command given; see 'nohca --help'");
	status = dispatch(argv + 1);
	if (fflush(stdout) != 0 || ferror(stdout))
		die("cannot write to standard output: %s", strerror(errno));
	return status;
}
