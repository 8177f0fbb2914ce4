/*
 * identity.c
 *	  The settings that a query or a source keeps, and who a worker becomes to run it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_database.h"
#include "catalog/pg_namespace.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "base/compat.h"
#include "base/identity.h"

#define PATH_PREFIX "search_path="

List *
identity_current_settings(void)
{
	static const char *const names[] = {"TimeZone",
										"DateStyle",
										"IntervalStyle",
										"extra_float_digits",
										"bytea_output",
										"default_text_search_config",
										"pg_trgm.similarity_threshold",
										"pg_trgm.word_similarity_threshold",
										"pg_trgm.strict_word_similarity_threshold"};
	static bool have_trgm;
	List *settings = NIL;
	StringInfoData path;
	ListCell *cell;

	if (!have_trgm)
		(void) load_external_function("$libdir/pg_trgm", "_PG_init", false, NULL);
	have_trgm = true;

	initStringInfo(&path);
	appendStringInfoString(&path, PATH_PREFIX "pg_catalog");
	foreach(cell, fetch_search_path(false))
		if (!isAnyTempNamespace(lfirst_oid(cell)))
			appendStringInfo(&path, ",%s", quote_identifier(get_namespace_name(lfirst_oid(cell))));
	settings = lappend(settings, path.data);
	for (size_t i = 0; i < lengthof(names); i++)
		settings =
			lappend(settings, psprintf("%s=%s", names[i], GetConfigOption(names[i], false, false)));
	return settings;
}

/* Could this role act as the owner anyway? */
static bool
is_trusted(Oid role, Oid owner)
{
	if (role == ROLE_PG_DATABASE_OWNER)
	{
		HeapTuple database = SearchSysCache1(DATABASEOID, ObjectIdGetDatum(MyDatabaseId));

		role = ((Form_pg_database) GETSTRUCT(database))->datdba;
		ReleaseSysCache(database);
	}
	return role != ACL_ID_PUBLIC && has_privs_of_role(role, owner);
}

/* Can only the owner, and roles that are as good, create things in the schema? */
static bool
is_safe_schema(const char *name, Oid owner)
{
	HeapTuple tuple = SearchSysCache1(NAMESPACENAME, CStringGetDatum(name));
	bool is_default;
	Datum acl;
	bool safe;

	if (!HeapTupleIsValid(tuple))
		return false;
	safe = is_trusted(((Form_pg_namespace) GETSTRUCT(tuple))->nspowner, owner);
	acl = SysCacheGetAttr(NAMESPACENAME, tuple, Anum_pg_namespace_nspacl, &is_default);
	for (int i = 0; !is_default && i < ACL_NUM(DatumGetAclP(acl)); i++)
	{
		const AclItem *item = &ACL_DAT(DatumGetAclP(acl))[i];

		if (ACLITEM_GET_PRIVS(*item) & ACL_CREATE)
			safe &= is_trusted(item->ai_grantee, owner);
	}
	ReleaseSysCache(tuple);
	return safe;
}

/* The bodies of the functions that a query calls look names up; nobody else may supply those. */
static char *
safe_path(const char *setting, Oid owner)
{
	StringInfoData path;
	List *schemas = NIL;
	ListCell *cell;

	initStringInfo(&path);
	appendStringInfoString(&path, PATH_PREFIX);
	(void) SplitIdentifierString(pstrdup(setting + strlen(PATH_PREFIX)), ',', &schemas);
	foreach(cell, schemas)
		if (is_safe_schema(lfirst(cell), owner))
			appendStringInfo(&path, "%s,", quote_identifier(lfirst(cell)));
	appendStringInfoString(&path, "pg_temp");
	return path.data;
}

Identity
identity_make(Oid owner, List *settings)
{
	Identity identity = {.role = owner, .settings = list_copy(settings)};

	linitial(identity.settings) = safe_path(linitial(settings), owner);
	return identity;
}
