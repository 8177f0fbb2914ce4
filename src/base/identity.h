/*
 * identity.h
 *	  The settings that a query or a source keeps, and who a worker becomes to run it.
 */
#ifndef TORNADO_IDENTITY_H
#define TORNADO_IDENTITY_H

#include "base/guard.h"

/* Those of this session. */
extern List *identity_current_settings(void);

/* From such settings, with only those schemas on the path that the owner can trust. */
extern Identity identity_make(Oid owner, List *settings);

#endif
