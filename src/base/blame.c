/*
 * blame.c
 *	  Notes whose code a worker died in.
 *
 * A crash wipes shared memory and leaves no chance to commit, so a note is a file.  Its folder is
 * one that backups leave out and that the server does not empty.
 */
#include "postgres.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "common/file_perm.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/fd.h"

#include "base/blame.h"

#define NAME_FORMAT "tornado_%u_%s_"

static const int crash_signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGABRT, SIGTRAP};
static struct sigaction former_actions[lengthof(crash_signals)];

/* The process's own may be what has overflowed. */
static char crash_stack[64 * 1024];

static const Suspect *volatile watched;

static void
note_path(char *path, const Suspect *suspect)
{
	snprintf(path, MAXPGPATH, PG_STAT_TMP_DIR "/" NAME_FORMAT INT64_FORMAT, MyDatabaseId,
			 suspect->kind, suspect->id);
}

void
blame_note(const char *message)
{
	char path[MAXPGPATH];
	int file;

	if (!watched)
		return;
	note_path(path, watched);
	file = open(path, O_WRONLY | O_CREAT | O_TRUNC, pg_file_create_mode);
	if (file < 0)
		return;
	(void) !write(file, message, strlen(message));
	close(file);
}

/*
 * A signal from another process is nobody's fault here, nor is a PANIC over the WAL.  The signal
 * then takes the course that it would have taken without us.
 */
static void
on_crash(int number, siginfo_t *info, void *context)
{
	bool is_fault = info->si_code > 0;

	if ((is_fault || info->si_pid == MyProcPid) && CritSectionCount == 0)
		blame_note("a function that it called crashed the server");
	for (size_t i = 0; i < lengthof(crash_signals); i++)
		sigaction(crash_signals[i], &former_actions[i], NULL);
	if (!is_fault || number == SIGTRAP)
		(void) raise(number);
}

static void
catch_crashes(void)
{
	struct sigaction action = {.sa_sigaction = on_crash, .sa_flags = SA_SIGINFO | SA_ONSTACK};
	stack_t stack;

	if (sigaltstack(NULL, &stack) == 0 && (stack.ss_flags & SS_DISABLE))
		sigaltstack(&(stack_t){.ss_sp = crash_stack, .ss_size = sizeof(crash_stack)}, NULL);
	sigfillset(&action.sa_mask);
	for (size_t i = 0; i < lengthof(crash_signals); i++)
		sigaction(crash_signals[i], &action, &former_actions[i]);
}

void
blame_watch(const Suspect *suspect)
{
	static bool catches;

	if (!catches)
		catch_crashes();
	catches = true;
	watched = suspect;
}

/* False if there is none.  On a full disk a note may have stayed empty. */
static bool
read_note(Suspect suspect, Note *note)
{
	char path[MAXPGPATH];
	int file;
	int length;

	note_path(path, &suspect);
	file = OpenTransientFile(path, O_RDONLY);
	if (file < 0)
		return false;
	*note = (Note){suspect.id};
	length = (int) read(file, note->message, sizeof(note->message) - 1);
	CloseTransientFile(file);
	if (length > 0)
		note->message[pg_mbcliplen(note->message, length, length)] = '\0';
	else
		strlcpy(note->message, "it ended the process that ran it", sizeof(note->message));
	return true;
}

void
blame_check(Suspect suspect)
{
	Note note;

	if (read_note(suspect, &note))
		ereport(ERROR, errcode(ERRCODE_EXTERNAL_ROUTINE_EXCEPTION),
				errmsg_internal("%s", note.message));
}

List *
blame_list(const char *kind)
{
	DIR *folder = AllocateDir(PG_STAT_TMP_DIR);
	const struct dirent *entry;
	char prefix[NAMEDATALEN];
	int length = snprintf(prefix, sizeof(prefix), NAME_FORMAT, MyDatabaseId, kind);
	List *notes = NIL;
	Note note;

	while ((entry = ReadDirExtended(folder, PG_STAT_TMP_DIR, LOG)))
		if (strncmp(entry->d_name, prefix, length) == 0 &&
			read_note((Suspect){kind, strtoll(entry->d_name + length, NULL, 10)}, &note))
			notes = lappend(notes, memcpy(palloc(sizeof(Note)), &note, sizeof(Note)));
	FreeDir(folder);
	return notes;
}

void
blame_forgive(Suspect suspect)
{
	char path[MAXPGPATH];

	note_path(path, &suspect);
	unlink(path);
}
