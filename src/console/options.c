/*
 * options.c
 *	  The command line.
 */
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "options.h"
#include "util.h"

#define TOKEN_BYTES 24
#define MIN_TOKEN_LENGTH 16
#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

Options options = {.listen = "127.0.0.1", .http_port = "8432", .timeout = "30s"};

static const char usage[] =
	"tornado-console shows Tornado's queries, results and partitions on a map.\n\n"
	"Usage:\n"
	"  tornado-console [OPTION]... [DBNAME [USERNAME]]\n\n"
	"Connection options, as in psql:\n"
	"  -d, --dbname=DBNAME      database name, connection string or URI\n"
	"  -h, --host=HOSTNAME      database server host or socket directory\n"
	"  -p, --port=PORT          database server port\n"
	"  -U, --username=USERNAME  database user name\n"
	"  -w, --no-password        never prompt for a password\n"
	"  -W, --password           always prompt for a password\n\n"
	"Serving:\n"
	"      --listen=ADDRESS     address to listen on (default: 127.0.0.1)\n"
	"      --http-port=PORT     port to listen on; 0 takes a free one (default: 8432)\n"
	"      --allow-host=NAME    a name, besides localhost, by which browsers reach it\n"
	"      --timeout=TIME       statement_timeout of its sessions (default: 30s)\n\n"
	"The map:\n"
	"      --tiles=URL          raster tiles, as in https://example.org/{z}/{x}/{y}.png\n"
	"      --attribution=TEXT   whom the tiles are by\n"
	"      --backdrop=SELECT    shapes of your own to draw under the results\n\n"
	"  -V, --version            show the version\n"
	"      --help               show this help\n\n"
	"The access token is random, unless TORNADO_CONSOLE_TOKEN gives one.\n";

static const struct option long_options[] = {
	{"dbname", required_argument, NULL, 'd'},
	{"host", required_argument, NULL, 'h'},
	{"port", required_argument, NULL, 'p'},
	{"username", required_argument, NULL, 'U'},
	{"no-password", no_argument, NULL, 'w'},
	{"password", no_argument, NULL, 'W'},
	{"listen", required_argument, NULL, 'l'},
	{"http-port", required_argument, NULL, 'P'},
	{"allow-host", required_argument, NULL, 'a'},
	{"timeout", required_argument, NULL, 't'},
	{"tiles", required_argument, NULL, 'T'},
	{"attribution", required_argument, NULL, 'A'},
	{"backdrop", required_argument, NULL, 'b'},
	{"version", no_argument, NULL, 'V'},
	{"help", no_argument, NULL, 'H'},
	{NULL, 0, NULL, 0},
};

static bool
consists_of(const char *text, const char *characters)
{
	return text[0] && text[strspn(text, characters)] == '\0';
}

static void
allow_host(const char *name)
{
	int count = 0;

	while (options.allowed_hosts[count])
		count++;
	if (count == MAX_ALLOWED_HOSTS)
		die("--allow-host can be given at most %d times", MAX_ALLOWED_HOSTS);
	if (!consists_of(name, LETTERS DIGITS ".-_"))
		die("--allow-host takes a name without a scheme or a port, not \"%s\"", name);
	options.allowed_hosts[count] = name;
}

static const char *
choose_token(void)
{
	static char hex[2 * TOKEN_BYTES + 1];
	const char *given = getenv("TORNADO_CONSOLE_TOKEN");
	unsigned char random[TOKEN_BYTES];

	if (given && (strlen(given) < MIN_TOKEN_LENGTH || !consists_of(given, LETTERS DIGITS "-_")))
		die("TORNADO_CONSOLE_TOKEN must be %d or more letters, digits, - and _", MIN_TOKEN_LENGTH);
	if (given)
		return given;
	if (getentropy(random, sizeof(random)) != 0)
		die("could not generate a token");
	for (int i = 0; i < TOKEN_BYTES; i++)
		(void) snprintf(hex + 2 * i, 3, "%02x", random[i]);
	return hex;
}

/* Where the value of an option goes, or NULL. */
static const char **
value_of(int letter)
{
	static const char letters[] = "dhpUlPtTAb";
	const char **values[] = {&options.database, &options.host,	 &options.port,
							 &options.user,		&options.listen, &options.http_port,
							 &options.timeout,	&options.tiles,	 &options.attribution,
							 &options.backdrop};
	const char *found = strchr(letters, letter);

	return found ? values[found - letters] : NULL;
}

void
options_parse(int argc, char **argv)
{
	bool prompt = false;
	int letter;

	while ((letter = getopt_long(argc, argv, "d:h:p:U:wWV", long_options, NULL)) != -1)
	{
		const char **value = value_of(letter);

		if (value)
			*value = optarg;
		else if (letter == 'a')
			allow_host(optarg);
		else if (letter == 'w' || letter == 'W')
		{
			prompt = letter == 'W';
			options.never_prompt = !prompt;
		}
		else if (letter == 'H' || letter == 'V')
			exit(fputs(letter == 'H' ? usage : "tornado-console " VERSION "\n", stdout) < 0);
		else
			die("try \"tornado-console --help\"");
	}
	if (optind < argc && !options.database)
		options.database = argv[optind++];
	if (optind < argc && !options.user)
		options.user = argv[optind++];
	if (optind < argc)
		die("too many arguments, from \"%s\" on", argv[optind]);
	if (!consists_of(options.http_port, DIGITS) || strtol(options.http_port, NULL, 10) > 65535)
		die("--http-port takes a number from 0 to 65535, not \"%s\"", options.http_port);
	if (options.tiles &&
		((!starts_with(options.tiles, "http://") && !starts_with(options.tiles, "https://")) ||
		 strpbrk(options.tiles, " ;\r\n") || !strstr(options.tiles, "{z}")))
		die("--tiles takes an http or https address with {z}, {x} and {y} in it");
	options.token = choose_token();
	if (prompt)
		options.password = getpass("Password: ");
}
