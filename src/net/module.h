/*
 * module.h
 *	  Loads the optional modules, tornado_<wrapper>, that hold what needs a network library.
 */
#ifndef TORNADO_MODULE_H
#define TORNADO_MODULE_H

/*
 * Call a module's function, which takes nothing and returns a table of methods whose first field is
 * an int: the version of its interface.  NULL if there is no module of that name.  Raises an error
 * if the module is not installed, or is of another version.
 */
extern const void *module_methods(const char *wrapper, const char *function, int version);

#endif
