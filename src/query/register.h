/*
 * register.h
 *	  Registers, changes and unregisters queries.
 */
#ifndef TORNADO_REGISTER_H
#define TORNADO_REGISTER_H

/* Unregister the queries of a shape whose function was dropped with what it depended on. */
extern void unregister_shape(int64 id);

#endif
