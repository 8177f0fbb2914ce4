/*
 * A hub and its nodes.  src/cluster/README says how the parts fit.  The C code reads and writes
 * these tables by column number.  A dump leaves out all that ties servers together, so that a
 * restored hub cannot take the nodes of the one that it was copied from.
 */

-- On a hub.  Users and stewards write it.
CREATE TABLE tornado.node_catalog (
    id bigint PRIMARY KEY,
    server name NOT NULL UNIQUE,
    layout bigint NOT NULL,          -- the last that the node was set up for; 0 for none
    leaving boolean NOT NULL,
    link name NOT NULL,              -- names the subscriptions, the slots and the hub's publication
    connection text NOT NULL,        -- to the node
    hub text NOT NULL,               -- from the node
    last_error text
);
CREATE SEQUENCE tornado.node_seq AS integer;

-- On a hub: how long markers take.  Apart from the catalog, so that the coordinator never waits.
CREATE TABLE tornado.node_status (
    node bigint PRIMARY KEY,
    waiting_since timestamptz,
    round_trip bigint                -- microseconds
) WITH (fillfactor = 20);

-- On a node: at most one row.
CREATE TABLE tornado.hub_link (
    node bigint PRIMARY KEY,
    layout bigint NOT NULL,          -- queries that need a later one wait
    marker bigint NOT NULL,          -- the last that has come
    link name NOT NULL
) WITH (fillfactor = 20);

-- On a node: the tables that hold nothing but the hub's rows.
CREATE TABLE tornado.copied_table (relation regclass PRIMARY KEY);

-- Written on the hub and replicated to its nodes: a sharded shape, in terms that hold on any server.
CREATE TABLE tornado.shared_shape (
    id bigint PRIMARY KEY,
    owner name NOT NULL,
    query text NOT NULL,
    types text[] NOT NULL,
    parameters text[] NOT NULL,
    settings text[] NOT NULL,
    followed text[] NOT NULL,
    masters text[] NOT NULL,
    ties text                        -- if the hub merges its nearest rows; see src/query/rank.h
);
SELECT pg_extension_config_dump('tornado.shared_shape',
    'WHERE id IN (SELECT s.id FROM tornado.shape_catalog s WHERE s.sharded AND s.retired IS NULL)');

-- Likewise: the sharded queries that run, as of the hub's last round.
CREATE TABLE tornado.shared_query (
    id bigint PRIMARY KEY,
    run bigint NOT NULL UNIQUE,
    layout bigint NOT NULL,
    shape bigint NOT NULL,
    keep bigint NOT NULL,
    version integer NOT NULL,
    changes boolean NOT NULL,
    name text NOT NULL,
    channel text NOT NULL,
    arguments text[] NOT NULL,
    ties text
);
CREATE INDEX shared_query_layout ON tornado.shared_query (layout);

-- On a hub: the nearest rows that each node has for each seeker.
CREATE TABLE tornado.candidate (
    run bigint NOT NULL,
    seeker bigint NOT NULL,
    node bigint NOT NULL,
    data text NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000);
CREATE INDEX candidate_seeker ON tornado.candidate (run, seeker);
ALTER TABLE tornado.candidate REPLICA IDENTITY FULL;

-- Messages, in either direction.  No row outlives its transaction: replication reads the WAL.
CREATE TABLE tornado.outbox (
    node bigint NOT NULL,
    format smallint NOT NULL,
    kind "char" NOT NULL,
    body bytea NOT NULL
) WITH (toast_tuple_target = 8160, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000,
        autovacuum_vacuum_cost_delay = 0);
ALTER TABLE tornado.outbox ALTER body SET STORAGE external;

CREATE FUNCTION tornado.receive_message() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_receive_message';
COMMENT ON FUNCTION tornado.receive_message IS 'takes in a message from the hub or from a node';
CREATE TRIGGER receive BEFORE INSERT ON tornado.outbox
    FOR EACH ROW EXECUTE FUNCTION tornado.receive_message();
ALTER TABLE tornado.outbox ENABLE REPLICA TRIGGER receive;

CREATE FUNCTION tornado.adopt_query() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_adopt_query';
COMMENT ON FUNCTION tornado.adopt_query IS 'registers a query of the hub on a node, or unregisters it';
CREATE TRIGGER adopt AFTER INSERT OR UPDATE OR DELETE ON tornado.shared_query
    FOR EACH ROW EXECUTE FUNCTION tornado.adopt_query();
ALTER TABLE tornado.shared_query ENABLE ALWAYS TRIGGER adopt;

CREATE FUNCTION tornado.ask_node(server name, connection text, statement text) RETURNS text
    STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_ask_node';
COMMENT ON FUNCTION tornado.ask_node IS 'runs a statement on a node, outside any transaction';

CREATE FUNCTION tornado.announce_nodes(needs_set_up boolean) RETURNS void
    STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_announce_nodes';
COMMENT ON FUNCTION tornado.announce_nodes IS 'has the coordinator read the catalog of nodes again';

-- What users call

-- Each link takes one of each, and copying a table to a node one more.
CREATE FUNCTION tornado.missing_setting(links bigint) RETURNS text
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT string_agg(setting, ', ') FROM (
        SELECT 'wal_level = logical' WHERE current_setting('wal_level') <> 'logical'
        UNION ALL
        SELECT 'tornado in shared_preload_libraries'
        WHERE current_setting('shared_preload_libraries') !~ '\mtornado\M'
        UNION ALL
        SELECT format('%s >= %s', name, wanted)
        FROM (VALUES
            ('max_replication_slots',
             2 * links + (SELECT count(*) FROM pg_replication_slots WHERE NOT starts_with(slot_name, 'tornado_'))),
            ('max_wal_senders',
             2 * links + (SELECT count(*) FROM pg_stat_replication WHERE application_name !~ '^tornado')),
            ('max_logical_replication_workers',
             links + 1 + (SELECT count(*) FROM pg_subscription WHERE NOT starts_with(subname, 'tornado_'))),
            -- Also two launchers, a coordinator, its evaluators, and a steward or a copying worker.
            ('max_worker_processes',
             links + 4 + greatest(current_setting('tornado.evaluators', true)::integer, 0))
        ) needs (name, wanted)
        WHERE current_setting(name)::integer < wanted
    ) missing (setting)
$$;
COMMENT ON FUNCTION tornado.missing_setting IS 'the settings that this server lacks for so many links to others';

CREATE FUNCTION tornado.connection_option(name text, value text) RETURNS text
    IMMUTABLE STRICT RETURN name || '=''' || replace(replace(value, E'\\', E'\\\\'), '''', E'\\''') || '''';
COMMENT ON FUNCTION tornado.connection_option IS 'one setting of a connection string';

-- The options of the server and of the user mapping that are libpq's and not postgres_fdw's own.
CREATE FUNCTION tornado.connection_to(server name) RETURNS text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    options text[];
BEGIN
    IF NOT EXISTS (SELECT FROM pg_foreign_server s
                   JOIN pg_foreign_data_wrapper w ON w.oid = s.srvfdw JOIN pg_proc p ON p.oid = w.fdwhandler
                   WHERE s.srvname = server AND p.proname = 'postgres_fdw_handler') THEN
        RAISE undefined_object USING MESSAGE = format('there is no server "%s" of postgres_fdw', server),
            HINT = 'CREATE SERVER makes one.';
    END IF;
    SELECT ARRAY['tcp_user_timeout=10000'] || s.srvoptions || m.umoptions INTO options
    FROM pg_foreign_server s JOIN pg_user_mapping m ON m.umserver = s.oid
    WHERE s.srvname = server AND m.umuser IN (0, quote_ident(current_user)::regrole::oid)
    ORDER BY m.umuser DESC LIMIT 1;
    IF NOT FOUND THEN
        RAISE undefined_object USING MESSAGE = format('user mapping not found for server "%s"', server),
            HINT = 'CREATE USER MAPPING makes one.  It must lead to a superuser.';
    END IF;
    RETURN (SELECT string_agg(tornado.connection_option(option_name, option_value), ' ')
            FROM pg_options_to_table(options)
            WHERE option_name ~ '^(host|port|dbname|user$|password$|passfile|service|channel_binding|connect_timeout|keepalives|tcp_user_timeout|ssl|require|gss|krb|target_session_attrs)');
END
$$;
COMMENT ON FUNCTION tornado.connection_to IS 'the connection string of a foreign server';

-- The address is the caller's, as seen from here.
CREATE FUNCTION tornado.describe_server() RETURNS jsonb
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT jsonb_build_object(
        'identity', (SELECT system_identifier || ' ' || current_setting('port') || ' ' || current_database()
                     FROM pg_control_system()),
        'version', (SELECT extversion FROM pg_extension WHERE extname = 'tornado'),
        'encoding', getdatabaseencoding(),
        'missing', tornado.missing_setting(1),
        'is_hub', EXISTS (TABLE tornado.node_catalog) OR EXISTS (SELECT FROM tornado.stream_catalog WHERE sharded),
        'is_node', EXISTS (TABLE tornado.hub_link),
        'address', host(inet_client_addr()))
$$;
COMMENT ON FUNCTION tornado.describe_server IS 'what a hub must know of a server before making it a node';

-- Raises an error unless the server can be a node.  Returns the address at which it sees the hub.
CREATE FUNCTION tornado.check_node(server name, connection text, is_new boolean) RETURNS text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    here jsonb := tornado.describe_server();
    missing text := tornado.missing_setting((SELECT count(*) + is_new::integer FROM tornado.node_catalog));
    there jsonb;
    obstacle text;
BEGIN
    IF missing IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = format('the hub needs %s', missing),
            HINT = 'Change postgresql.conf, and restart the server.';
    END IF;
    obstacle := tornado.ask_node(server, connection, $sql$
        SELECT CASE WHEN current_setting('is_superuser') <> 'on' THEN 'The user mapping does not lead to a superuser.'
                    WHEN to_regclass('tornado.hub_link') IS NULL THEN 'Its database lacks the extension tornado.' END
        $sql$);
    IF obstacle IS NULL THEN
        there := tornado.ask_node(server, connection, 'SELECT tornado.describe_server()');
        obstacle := CASE
            WHEN (here->'is_node')::boolean THEN 'This database is a node itself.'
            WHEN there->'identity' = here->'identity' OR (there->'is_hub')::boolean THEN 'It is a hub.'
            WHEN is_new AND (there->'is_node')::boolean THEN
                'It is a node already.  If its hub is gone, call tornado.leave_hub() on it.'
            WHEN there->'version' <> here->'version' THEN format('It has version %s of tornado.', there->>'version')
            WHEN there->'encoding' <> here->'encoding' THEN format('Its encoding is %s.', there->>'encoding') END;
    END IF;
    IF obstacle IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = format('server "%s" cannot be a node', server),
            DETAIL = obstacle;
    END IF;
    IF there->>'missing' IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = format('node "%s" needs %s', server, there->>'missing'),
            HINT = 'Change its postgresql.conf, and restart it.';
    END IF;
    RETURN there->>'address';
END
$$;
COMMENT ON FUNCTION tornado.check_node IS 'says why a server cannot be a node';

CREATE FUNCTION tornado.add_node(server name, hub text = NULL, replace boolean = false) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    connection text := tornado.connection_to(server);
    node tornado.node_catalog;
    address text;
BEGIN
    LOCK tornado.hub_link IN SHARE ROW EXCLUSIVE MODE;
    SELECT * INTO node FROM tornado.node_catalog n WHERE n.server = server;
    IF node.leaving THEN
        RAISE object_in_use USING MESSAGE = format('node "%s" is still being removed', server),
            HINT = 'tornado.sync() waits for that.';
    END IF;
    IF node.connection = connection AND node.hub = coalesce(hub, node.hub) AND replace IS NOT TRUE THEN
        RETURN;
    END IF;
    IF node.id IS NOT NULL AND replace IS NOT TRUE THEN
        RAISE duplicate_object USING MESSAGE = format('server "%s" is already a node, with other addresses', server),
            HINT = 'Pass replace => true to change them.';
    END IF;

    address := tornado.check_node(server, connection, node.id IS NULL);
    hub := coalesce(hub, concat_ws(' ',
        tornado.connection_option('host', coalesce(address, trim(split_part(current_setting('unix_socket_directories'), ',', 1)))),
        tornado.connection_option('port', current_setting('port')),
        tornado.connection_option('dbname', current_database()),
        tornado.connection_option('user', current_user)));
    IF node.id IS NOT NULL THEN
        UPDATE tornado.node_catalog n SET connection = connection, hub = hub WHERE n.id = node.id;
    ELSE
        node.link := 'tornado_' || left(md5(gen_random_uuid()::text), 16);
        INSERT INTO tornado.node_catalog
        VALUES (nextval('tornado.node_seq'), server, 0, false, node.link, connection, hub);
        PERFORM tornado.publish_outbox();
        EXECUTE format('CREATE PUBLICATION %I FOR TABLE tornado.shared_shape, tornado.shared_query '
                       'WITH (publish_via_partition_root)', node.link);
    END IF;
    PERFORM tornado.announce_nodes(true);
END
$$;
COMMENT ON FUNCTION tornado.add_node IS 'makes a foreign server a node of this hub';

CREATE FUNCTION tornado.remove_node(server name, if_exists boolean = false) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    shard regclass;
BEGIN
    -- Without a layout it is not asked for its last results.
    UPDATE tornado.node_catalog n SET leaving = true, layout = CASE v.state WHEN 'up' THEN n.layout ELSE 0 END
    FROM tornado.nodes v WHERE n.server = server AND v.server = server AND NOT n.leaving;
    IF NOT FOUND AND if_exists THEN
        RETURN;
    ELSIF NOT FOUND THEN
        RAISE undefined_object USING MESSAGE = format('server "%s" is not a node', server),
            HINT = 'The view tornado.nodes lists them.';
    END IF;
    SELECT tree.relid INTO shard
    FROM tornado.stream_catalog stream, pg_partition_tree(stream.relation) tree
    JOIN pg_foreign_table t ON t.ftrelid = tree.relid JOIN pg_foreign_server s ON s.oid = t.ftserver
    WHERE stream.sharded AND s.srvname = server;
    IF FOUND THEN
        RAISE dependent_objects_still_exist USING
            MESSAGE = format('cannot remove node "%s" because it has the partition %s', server, shard),
            HINT = 'Detach or drop that foreign table first.';
    END IF;
    PERFORM tornado.announce_nodes(false);
END
$$;
COMMENT ON FUNCTION tornado.remove_node IS 'takes a node away from this hub';

CREATE VIEW tornado.nodes AS
SELECT n.server,
       CASE WHEN n.leaving THEN 'leaving'
            WHEN n.layout = 0 THEN 'joining'
            WHEN slot.active AND worker.pid IS NOT NULL THEN 'up'
            ELSE 'down' END AS state,
       greatest(clock_timestamp() - status.waiting_since, status.round_trip * interval '1 microsecond') AS lag,
       pg_current_wal_lsn() - slot.restart_lsn AS retained_bytes,
       n.last_error,
       n.link
FROM tornado.node_catalog n
LEFT JOIN tornado.node_status status ON status.node = n.id
LEFT JOIN pg_replication_slots slot ON slot.slot_name = n.link
LEFT JOIN pg_stat_subscription worker ON worker.subname = n.link AND worker.relid IS NULL;
COMMENT ON VIEW tornado.nodes IS 'the nodes of this hub';
GRANT SELECT ON tornado.nodes TO pg_monitor;
