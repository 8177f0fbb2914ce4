/*
 * version.c
 *	  Whether this library and the database's extension are of the same version.
 *
 * This is the one gate.  All that depends on the version reads Tornado's tables or needs its
 * workers, and so passes catalog_relation() or registry_require_workers(), which ask here.  The
 * predicates and the index do neither, and work with any version.
 */
#include "postgres.h"

#include "access/xact.h"

#include "base/extension.h"
#include "base/version.h"

/*
 * What writers, DDL and a restore touch, by the beginning of the name.  Those must go on while the
 * extension is outdated, so the code that uses these tables takes a column that they lack for NULL.
 */
static const char *const open_while_outdated[] = {
	"inbox",		  "outbox",			"stream_catalog", "clock_log",	 "shape_catalog",
	"fusion_catalog", "source_catalog", "source_switch",  "source_hold", "model_",
};

/* What was last found, in which transaction, and as of which extension_generation(). */
static struct
{
	TimestampTz transaction;
	uint64 generation;
	VersionState state;
	char version[NAMEDATALEN];
} known;

/* Compare numbers that are separated by dots, as strcmp() does text. */
static int
compare_versions(const char *a, const char *b)
{
	for (;;)
	{
		char *a_end;
		char *b_end;
		long a_number = strtol(a, &a_end, 10);
		long b_number = strtol(b, &b_end, 10);

		if (a_number != b_number)
			return a_number < b_number ? -1 : 1;
		if (*a_end != '.' || *b_end != '.')
			return strcmp(a_end, b_end);
		a = a_end + 1;
		b = b_end + 1;
	}
}

VersionState
version_state(void)
{
	uint64 generation = extension_generation();
	const char *version;
	int order;

	if (known.generation == generation &&
		known.transaction == GetCurrentTransactionStartTimestamp())
		return known.state;
	version = extension_version("tornado");
	order = version ? compare_versions(version, TORNADO_VERSION) : 0;
	if (order != 0)
		known.state = order < 0 ? VERSION_OUTDATED : VERSION_TOO_NEW;
	else
		known.state = version ? VERSION_CURRENT : VERSION_ABSENT;
	strlcpy(known.version, version ? version : "", sizeof(known.version));
	known.generation = generation;
	known.transaction = GetCurrentTransactionStartTimestamp();
	return known.state;
}

void
version_report(int level)
{
	VersionState state = version_state();

	if (state == VERSION_OUTDATED)
		ereport(level, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("extension \"tornado\" is at version %s, but its library is at %s",
					   known.version, TORNADO_VERSION),
				errdetail("Writes are kept, and continuous queries go on after the update."),
				errhint("ALTER EXTENSION tornado UPDATE"));
	else if (state == VERSION_TOO_NEW)
		ereport(level, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("extension \"tornado\" is at version %s, but its library is only at %s",
					   known.version, TORNADO_VERSION),
				errhint("Install Tornado %s or later, and restart the server.", known.version));
}

void
version_check_relation(const char *name)
{
	VersionState state = version_state();

	if (likely(state == VERSION_CURRENT))
		return;
	for (size_t i = 0; state == VERSION_OUTDATED && i < lengthof(open_while_outdated); i++)
		if (strncmp(name, open_while_outdated[i], strlen(open_while_outdated[i])) == 0)
			return;
	version_report(ERROR);
}
