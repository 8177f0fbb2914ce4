\echo Use "ALTER EXTENSION tornado UPDATE" to load this file. \quit

/*
 * Version 0.2.0.  A new database runs tornado--0.1.0.sql and then this script, so it is the same as
 * one that was updated.
 *
 * C code reads the tables by column number, and a dump of an earlier version names only the columns
 * that it had.  So a new column comes last, and has a default or may be NULL.
 *
 * Only the tables that are passed to pg_extension_config_dump() are dumped.  docs/architecture.md lists
 * them, and the others, of which the inbox is just one.
 */

/*
 * A function cannot gain an argument in place, and an overload would make calls ambiguous.  Call this
 * after creating the longer one.  The old one gets the suffix _0_1 and stays, for the views and
 * functions that users have built on it, so its C code must check PG_NARGS().  The new one gets the
 * old one's owner, grants and comment.
 */
CREATE PROCEDURE tornado.supersede(old regprocedure, new regprocedure) LANGUAGE plpgsql AS $$
DECLARE
    was pg_proc = (SELECT p FROM pg_proc p WHERE oid = old);
    item record;
BEGIN
    EXECUTE format('ALTER FUNCTION %s OWNER TO %s', new, was.proowner::regrole);
    FOR item IN SELECT DISTINCT a.grantee FROM pg_proc p, aclexplode(coalesce(proacl, acldefault('f', proowner))) a
                WHERE p.oid = new
    LOOP
        EXECUTE format('REVOKE ALL ON FUNCTION %s FROM %s', new, coalesce(nullif(item.grantee, 0)::regrole::text, 'PUBLIC'));
    END LOOP;
    FOR item IN SELECT * FROM aclexplode(coalesce(was.proacl, acldefault('f', was.proowner))) LOOP
        EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO %s%s', new, coalesce(nullif(item.grantee, 0)::regrole::text, 'PUBLIC'),
                       CASE WHEN item.is_grantable THEN ' WITH GRANT OPTION' END);
    END LOOP;
    EXECUTE format('COMMENT ON FUNCTION %s IS %L', new, obj_description(old, 'pg_proc'));
    EXECUTE format('COMMENT ON FUNCTION %s IS %L', old, was.proname || ' with the arguments of version 0.1.0');
    EXECUTE format('ALTER FUNCTION %s RENAME TO %I', old, was.proname || '_0_1');
END
$$;
