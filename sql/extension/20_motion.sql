-- Moving objects: the reports that count, the report before, and the last rows.

ALTER TABLE tornado.stream_catalog ADD valid_view regclass, ADD previous text[];

CREATE FUNCTION tornado.create_stream(
    stream regclass, location_column name = NULL, text_column name = NULL, time_column name = NULL,
    object_column name = NULL, retention interval = NULL, clock text = 'wall',
    create_index boolean = true, replace boolean = false, valid text = NULL, previous name[] = NULL) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_create_stream';
CALL tornado.supersede(
    'tornado.create_stream(regclass, name, name, name, name, interval, text, boolean, boolean)',
    'tornado.create_stream(regclass, name, name, name, name, interval, text, boolean, boolean, text, name[])');

CREATE FUNCTION tornado.valid_condition(stream regclass) RETURNS text
    STABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_valid_condition';
COMMENT ON FUNCTION tornado.valid_condition IS 'the condition that the reports of a stream must meet to count';

-- The last row of each object; see src/latest/README.  Not dumped: the coordinator finds them anew.
CREATE TABLE tornado.latest_store (
    relation regclass PRIMARY KEY,
    format smallint NOT NULL,
    signature bigint NOT NULL,
    first_page bigint NOT NULL,
    row_pages integer NOT NULL,
    box_pages integer NOT NULL
);

CREATE TABLE tornado.latest_page (
    relation regclass,
    number bigint,
    data bytea NOT NULL,
    PRIMARY KEY (relation, number)
) WITH (toast_tuple_target = 8160, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000,
        autovacuum_vacuum_cost_delay = 0, autovacuum_analyze_threshold = 2000000000);
ALTER TABLE tornado.latest_page ALTER data SET STORAGE external;

-- One row at most; see src/stream/floor.h.  Not dumped.
CREATE TABLE tornado.inbox_floor (
    id bigint PRIMARY KEY,
    xid xid8 NOT NULL
);

CREATE TABLE tornado.stream_status (
    relation regclass PRIMARY KEY,
    bad_coordinates bigint NOT NULL
);
SELECT pg_extension_config_dump('tornado.stream_status', 'WHERE relation IN (SELECT relation FROM tornado.stream_catalog)');

CREATE OR REPLACE VIEW tornado.streams WITH (security_barrier) AS
SELECT relation AS stream, location_column, text_column, time_column, object_column, retention,
       CASE WHEN event_clock THEN 'event' ELSE 'wall' END AS clock,
       tornado.backlog(relation) AS backlog, tornado.backlog_age(relation) AS backlog_age,
       tornado.valid_condition(relation) AS valid, previous::name[],
       CASE WHEN has_any_column_privilege(relation, 'SELECT, INSERT') OR pg_has_role('pg_monitor', 'USAGE')
            THEN coalesce(bad_coordinates, 0) END AS bad_coordinates
FROM tornado.stream_catalog LEFT JOIN tornado.stream_status USING (relation)
WHERE NOT EXISTS (SELECT FROM pg_class WHERE oid = relation AND relnamespace = 'tornado'::regnamespace);

-- A hub passes "valid" and "previous" on to its nodes.
CREATE OR REPLACE FUNCTION tornado.describe_table(relation regclass, is_new_copy boolean) RETURNS jsonb
    STABLE LANGUAGE sql SET search_path = pg_catalog, pg_temp SET DateStyle = ISO SET IntervalStyle = postgres AS $$
    SELECT jsonb_strip_nulls(jsonb_build_object(
        'name', $1::text,
        'is_new_copy', is_new_copy,
        'stream', (SELECT to_jsonb(s) - '{relation,latest_view,moves_view,valid_view}'::text[]
                          || jsonb_build_object('valid', tornado.valid_condition($1))
                   FROM tornado.stream_catalog s WHERE s.relation = $1),
        'create', format('CREATE SCHEMA IF NOT EXISTS %s; CREATE TABLE %s (%s)', c.relnamespace::regnamespace, $1,
            concat_ws(', ',
                (SELECT string_agg(concat_ws(' ', quote_ident(a.attname), format_type(a.atttypid, a.atttypmod),
                            'COLLATE ' || nullif(a.attcollation, 0)::regcollation,
                            CASE WHEN a.attnotnull THEN 'NOT NULL' END,
                            CASE WHEN a.attgenerated <> '' THEN format('GENERATED ALWAYS AS (%s) STORED', expression)
                                 WHEN expression !~ 'nextval' THEN 'DEFAULT ' || expression END),
                            ', ' ORDER BY a.attnum)
                 FROM pg_attribute a LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum),
                      pg_get_expr(d.adbin, d.adrelid) expression
                 WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped),
                (SELECT pg_get_constraintdef(k.oid) FROM pg_constraint k
                 WHERE k.conrelid = c.oid AND k.contype = 'p' AND NOT k.condeferrable)))
            || CASE WHEN c.relreplident = 'f' THEN format('; ALTER TABLE %s REPLICA IDENTITY FULL', $1) ELSE '' END,
        'access', (SELECT jsonb_agg(a) FROM (
            SELECT c.relowner::regrole::text, format('ALTER TABLE %s OWNER TO %s', $1, c.relowner::regrole)
            UNION ALL
            SELECT role, format('GRANT %s %s ON %s TO %s', g.privilege_type, acl.columns, $1, coalesce(role, 'PUBLIC'))
            FROM (SELECT c.relacl, '' UNION ALL
                  SELECT attacl, format('(%I)', attname) FROM pg_attribute WHERE attrelid = c.oid AND NOT attisdropped
                 ) acl (items, columns), aclexplode(acl.items) g, LATERAL (SELECT nullif(g.grantee, 0)::regrole::text) r (role)
            WHERE NOT c.relrowsecurity AND (g.privilege_type = 'SELECT' OR
                                            NOT is_new_copy AND g.privilege_type IN ('INSERT', 'UPDATE', 'DELETE'))
            ) a (role, statement))))
    FROM pg_class c WHERE c.oid = $1
$$;

CREATE OR REPLACE FUNCTION tornado.provide_table(spec jsonb) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
    name text := spec->>'name';
    stream tornado.stream_catalog := jsonb_populate_record(NULL::tornado.stream_catalog, spec->'stream');
    valid text := spec->'stream'->>'valid';
    present tornado.stream_catalog;
    access record;
    has_rows boolean;
BEGIN
    IF to_regclass(name) IS NULL THEN
        EXECUTE spec->>'create';
        FOR access IN SELECT * FROM jsonb_to_recordset(spec->'access') a (role text, statement text) LOOP
            IF access.role IS NULL OR to_regrole(access.role) IS NOT NULL THEN
                EXECUTE access.statement;
            END IF;
        END LOOP;
    END IF;
    IF (spec->'is_new_copy')::boolean THEN
        IF EXISTS (SELECT FROM tornado.copied_table WHERE relation = name::regclass) THEN
            EXECUTE format('TRUNCATE %s', name);
        END IF;
        EXECUTE format('SELECT EXISTS (TABLE %s)', name) INTO has_rows;
        IF has_rows THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = format('table %s has rows of its own, and must be empty to become a copy', name);
        END IF;
        INSERT INTO tornado.copied_table VALUES (name::regclass) ON CONFLICT DO NOTHING;
    END IF;

    -- Only if need be, since its lock would interrupt a vacuum.  The hub sees to a copy's retention.
    stream.retention := CASE WHEN stream.sharded THEN stream.retention END;
    SELECT * INTO present FROM tornado.stream_catalog WHERE relation = name::regclass;
    IF spec ? 'stream' AND (NOT FOUND OR
        (present.location_column, present.text_column, present.time_column, present.object_column, present.retention,
         present.event_clock, present.previous, tornado.valid_condition(name::regclass)) IS DISTINCT FROM
        (stream.location_column, stream.text_column, stream.time_column, stream.object_column, stream.retention,
         false, stream.previous, valid))
    THEN
        PERFORM tornado.create_stream(name::regclass, stream.location_column, stream.text_column, stream.time_column,
                                      stream.object_column, stream.retention, create_index => NOT FOUND, replace => true,
                                      valid => valid, previous => stream.previous::name[]);
    END IF;
END
$$;
