/*
 * module.c
 *	  Loads the optional modules.
 */
#include "postgres.h"

#include "fmgr.h"

#include "net/module.h"

typedef const void *(*Entry)(void);

static const struct
{
	const char *wrapper;
	const char *library; /* that it needs */
} modules[] = {{"http", "libcurl"}, {"mqtt", "libcurl"}, {"kafka", "librdkafka"}};

/* Only the loader knows where it looks; its message for a missing file would not help a user. */
static Entry
find_entry(const char *wrapper, const char *library, const char *function)
{
	volatile Entry entry = NULL;

	PG_TRY();
	{
		entry =
			(Entry) load_external_function(psprintf("tornado_%s", wrapper), function, false, NULL);
	}
	PG_CATCH();
	{
		if (geterrcode() != ERRCODE_UNDEFINED_FILE)
			PG_RE_THROW();
		FlushErrorState();
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("wrapper \"%s\" is not installed", wrapper),
			errhint("Install %s with its development files, and build Tornado again.", library));
	}
	PG_END_TRY();
	return entry;
}

const void *
module_methods(const char *wrapper, const char *function, int version)
{
	for (size_t i = 0; i < lengthof(modules); i++)
	{
		Entry entry;

		if (strcmp(modules[i].wrapper, wrapper) != 0)
			continue;
		entry = find_entry(wrapper, modules[i].library, function);
		if (!entry || *(const int *) entry() != version)
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("wrapper \"%s\" is of another version of Tornado", wrapper),
					errhint("Install %s with its development files, and build Tornado again.",
							modules[i].library));
		return entry();
	}
	return NULL;
}
