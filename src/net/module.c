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

/*
 * Only the loader knows where it looks, and what is missing: the module, if it was not built, or
 * the library, which a package only recommends.  Its message becomes the detail.
 */
static Entry
find_entry(const char *wrapper, const char *library, const char *function)
{
	MemoryContext context = CurrentMemoryContext;
	volatile Entry entry = NULL;

	PG_TRY();
	{
		entry =
			(Entry) load_external_function(psprintf("tornado_%s", wrapper), function, false, NULL);
	}
	PG_CATCH();
	{
		ErrorData *error;

		if (geterrcode() != ERRCODE_UNDEFINED_FILE)
			PG_RE_THROW();
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("wrapper \"%s\" is not installed", wrapper),
				errdetail_internal("%s", error->message),
				errhint("Install %s.  If Tornado was built from source without that, install its "
						"development files too, and build Tornado again.",
						library));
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
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("unknown wrapper \"%s\"", wrapper),
			errhint("The wrappers are 'table', 'http', 'mqtt' and 'kafka'."));
}
