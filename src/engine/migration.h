/*
 * migration.h
 *	  Carries out one step of adaptation while the rounds go on.
 */
#ifndef TORNADO_MIGRATION_H
#define TORNADO_MIGRATION_H

#include "engine/dispatch.h"
#include "partition/balance.h"

typedef enum MigrationState
{
	MIGRATION_NONE,
	MIGRATION_UNDER_WAY,
	MIGRATION_DONE, /* these two are told once */
	MIGRATION_GIVEN_UP
} MigrationState;

/* One without moves renews the gainer's process, and is given up if no worker slot is free. */
extern void migration_start(const Adaptation *adaptation);
extern void migration_give_up(const char *reason);

/* Between rounds. */
extern MigrationState migration_state(void);

/* Is it waiting for the next round to begin? */
extern bool migration_is_due(void);

/* Before a round: give an auxiliary that has loaded its share a moment to catch up. */
extern void migration_await(void);

/* With the round's snapshot active, before anything is dispatched. */
extern void migration_begin_round(Dispatch *dispatch);

#endif
