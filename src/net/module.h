/*
 * module.h
 *	  Loads the optional modules, tornado_<wrapper>, that hold what needs a network library.
 */
#ifndef TORNADO_MODULE_H
#define TORNADO_MODULE_H

/*
 * Call a module's function, which takes nothing and returns a table of methods whose first field is
 * an int: the version of its interface.  Raises an error if there is no module of that name, or if
 * it is not installed or of another version.
 */
extern const void *module_methods(const char *wrapper, const char *function, int version);

#endif
