/*
 * compat.h
 *	  Every difference between the supported PostgreSQL versions, 15 to 18.
 */
#ifndef TORNADO_COMPAT_H
#define TORNADO_COMPAT_H

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

#endif
