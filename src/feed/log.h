/*
 * log.h
 *	  Tables that hold a state of each query as a log: lines of text, many to a row.
 *
 * A round only appends, which costs far less than finding and changing a row for each result.  When
 * most of a query's lines are outdated, the log's user deletes them all and appends the state anew.
 */
#ifndef TORNADO_LOG_H
#define TORNADO_LOG_H

#include "base/catalog.h"

/* The table's first column is the query, and its index is on that and the run. */
typedef struct LogTable
{
	const char *name;
	const char *index;
	int run_column; /* rises with each LogWriter, and so gives the order of writing */
	int format_column;
	int lines_column;
	int16 format; /* the newest */
} LogTable;

/* What a process remembers of one query's log.  Zeroes are a safe start. */
typedef struct LogExtent
{
	/*
	 * Earlier runs are deleted.  Under an old snapshot their rows stay, and scans must skip them.
	 */
	int64 first_run;
	int64 size; /* of the lines, and something for each row */
} LogExtent;

/* The line has no newline, and is not terminated. */
typedef void (*LineVisitor)(const char *line, int length, void *arg);

typedef struct LogWriter LogWriter;

/* Writes one run.  That is visible to scans after log_end(). */
extern LogWriter *log_begin(const LogTable *table);
extern void log_end(LogWriter *writer);

/* Append whole lines, each with its newline. */
extern void log_append(LogWriter *writer, int64 query, LogExtent *extent, const char *lines,
					   Size size);

/* Delete what earlier writers have appended for the query. */
extern void log_restart(LogWriter *writer, int64 query, LogExtent *extent);
extern void log_delete(const LogTable *table, int64 query, LogExtent *extent);

/* Would it pay to write a state of this size anew, rather than append so many bytes to its log? */
extern bool log_is_bloated(const LogExtent *extent, Size appended, int64 state_size);

/* Set up a scan of a query's rows, oldest first.  The snapshot may be NULL. */
extern void log_scan(CatalogScan *scan, const LogTable *table, int64 query, LogExtent *extent,
					 Snapshot snapshot);

/* Visit the lines of the scan's row, and count them in the extent. */
extern void log_visit_row(const CatalogScan *row, const LogTable *table, LogExtent *extent,
						  LineVisitor visitor, void *arg);
extern void log_visit_lines(const char *lines, Size size, LineVisitor visitor, void *arg);

/* Take a decimal number and the space after it from the front of a line. */
extern int64 log_read_number(const char **line, int *length);
extern void log_report_damage(void);

#endif
