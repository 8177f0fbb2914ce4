/*
 * encoding.h
 *	  Between the database's encoding and UTF-8, without ever failing.
 */
#ifndef TORNADO_ENCODING_H
#define TORNADO_ENCODING_H

/*
 * Each returns its argument or a copy, and updates the length.  SQL_ASCII is taken for UTF-8 as it
 * stands, so the result may be invalid.  A character that Unicode lacks becomes a space, and one
 * that the database lacks is written as \u and four, or \U and eight, hexadecimal digits.
 */
extern const char *encoding_to_utf8(const char *bytes, int *length);
extern const char *encoding_from_utf8(const char *bytes, int *length);

#endif
