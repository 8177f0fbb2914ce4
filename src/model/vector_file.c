/*
 * vector_file.c
 *	  Parses word vectors in the text format of GloVe, word2vec and fastText.
 *
 * A line is a name and then numbers.  How many those are is said by a header, "entries dimensions",
 * or else by the first line.  A name may have blanks in it, so the numbers are counted from the
 * end.
 */
#include "postgres.h"

#include <math.h>

#include "mb/pg_wchar.h"

#include "model/vector_file.h"

#define FORMAT_HINT "Each line must be a word and then its numbers, with blanks between them."

static bool
parse_number(const char *field, double *value)
{
	char *end;

	*value = strtod(field, &end);
	return end != field && *end == '\0' && isfinite(*value);
}

static bool
is_number(const char *field)
{
	double value;

	return parse_number(field, &value);
}

static bool
is_count(const char *field)
{
	return field[strspn(field, "0123456789")] == '\0';
}

static bool
is_text(const char *field)
{
	int length = (int) strlen(field);

	for (int i = 0; i < length; i++)
		if ((unsigned char) field[i] < ' ')
			return false;
	return pg_encoding_verifymbstr(PG_UTF8, field, length) == length;
}

/*
 * For a line that is wrong.  A name alone proves nothing, since word2vec cuts those in
 * mid-character.
 */
static void
report_if_binary(const VectorFile *file, const Fields *fields)
{
	for (int i = 1; i < fields->count; i++)
		if (!is_text(fields->items[i]))
			lines_report_binary(&file->reader);
}

static void
report_too_wide(const VectorFile *file)
{
	lines_error(&file->reader, psprintf("has more than %d dimensions", MAX_DIMENSIONS),
				FORMAT_HINT);
}

static void
split_line(VectorFile *file, Fields *fields)
{
	char *field;

	fields->count = 0;
	while ((field = lines_field(&file->reader)))
	{
		if (fields->count == lengthof(fields->items))
			report_too_wide(file);
		fields->items[fields->count++] = field;
	}
}

/* Take the dimensions from the first line.  Is that a header? */
static bool
read_first_line(VectorFile *file, const Fields *fields)
{
	bool is_header = fields->count == 2 && is_count(fields->items[0]) && is_count(fields->items[1]);
	long long dimensions = 0;

	if (is_header)
	{
		file->announced = strtoll(fields->items[0], NULL, 10);
		dimensions = strtoll(fields->items[1], NULL, 10);
	}
	for (int i = 1; !is_header && dimensions == 0 && i < fields->count; i++)
		if (is_number(fields->items[i]))
			dimensions = fields->count - i;
	if (dimensions == 0)
		lines_error(&file->reader, is_header ? "announces no dimensions" : "has no numbers",
					FORMAT_HINT);
	if (dimensions > MAX_DIMENSIONS)
		report_too_wide(file);
	file->dimensions = (int) dimensions;
	return is_header;
}

static void
report_count(const VectorFile *file, const Fields *fields)
{
	int count = 0;

	report_if_binary(file, fields);
	while (count < fields->count - 1 && is_number(fields->items[fields->count - 1 - count]))
		count++;
	lines_error(&file->reader,
				psprintf("has %d number%s where %d are expected", count, count == 1 ? "" : "s",
						 file->dimensions),
				"Every line must have as many as the header says, or as the first line has.");
}

/*
 * A name of several parts may end in a number, as "apollo 11" does.  If that is written like the
 * values, it is taken for one too many.
 */
static bool
has_extra_number(const Fields *fields, int first)
{
	return first > 1 && is_number(fields->items[first - 1]) &&
		   (!is_count(fields->items[first - 1]) || !strchr(fields->items[first], '.'));
}

static void
read_entry(VectorFile *file, const Fields *fields)
{
	int first = fields->count - file->dimensions;

	if (first < 1 || has_extra_number(fields, first))
		report_count(file, fields);
	for (int i = 0; i < file->dimensions; i++)
		if (!parse_number(fields->items[first + i], &file->values[i]))
		{
			report_if_binary(file, fields);
			lines_error(&file->reader, psprintf("has no finite number in field %d", first + i + 1),
						FORMAT_HINT);
		}
	file->name = first == 1 ? fields->items[0] : NULL;
	file->entries++;
}

bool
vector_file_next(VectorFile *file)
{
	do
	{
		if (!lines_next(&file->reader))
			return false;
		split_line(file, &file->fields);
	} while (file->dimensions == 0 && read_first_line(file, &file->fields));
	read_entry(file, &file->fields);
	return true;
}
