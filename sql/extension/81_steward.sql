/*
 * Setting a node up and taking it down.  Most of it cannot be rolled back, so add_node() and
 * remove_node() leave it to a worker, the steward, which calls the steps here in a transaction each.
 * Any step may be repeated, and none may have written on the hub when it has the node subscribe:
 * creating a slot waits for such transactions.
 */

-- On either side

CREATE FUNCTION tornado.publish_outbox() RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_publication WHERE pubname = 'tornado_outbox') THEN
        CREATE PUBLICATION tornado_outbox FOR TABLE tornado.outbox WITH (publish = 'insert');
    END IF;
END
$$;
COMMENT ON FUNCTION tornado.publish_outbox IS 'lets other servers subscribe to the messages of this one';

CREATE FUNCTION tornado.connection_of(link name) RETURNS text
    STABLE RETURN (SELECT s.subconninfo FROM pg_subscription s JOIN pg_database d ON d.oid = s.subdbid
                   WHERE s.subname = link AND d.datname = current_database());
COMMENT ON FUNCTION tornado.connection_of IS 'the connection string of a subscription; null if there is none';

-- Without asking the other server, which may be gone.
CREATE FUNCTION tornado.unsubscribe(link name) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF tornado.connection_of(link) IS NOT NULL THEN
        EXECUTE format('ALTER SUBSCRIPTION %1$I DISABLE; ALTER SUBSCRIPTION %1$I SET (slot_name = NONE); '
                       'DROP SUBSCRIPTION %1$I', link);
    END IF;
END
$$;
COMMENT ON FUNCTION tornado.unsubscribe IS 'drops the subscription of a link';

CREATE FUNCTION tornado.drop_slot(link name) RETURNS void
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT pg_terminate_backend(active_pid, 5000) FROM pg_replication_slots
    WHERE slot_name = link AND database = current_database();
    SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots
    WHERE slot_name = link AND database = current_database();
$$;
COMMENT ON FUNCTION tornado.drop_slot IS 'drops the replication slot of a link';

-- On a node

CREATE FUNCTION tornado.join_hub(link name, node bigint, is_new boolean) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM tornado.hub_link l WHERE l.link = join_hub.link) THEN
        RETURN;
    END IF;
    LOCK tornado.hub_link IN SHARE ROW EXCLUSIVE MODE;
    IF NOT is_new OR EXISTS (TABLE tornado.hub_link) THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = 'it is no node of this hub; remove it and add it again';
    END IF;
    INSERT INTO tornado.hub_link VALUES (node, 0, 0, link);
    PERFORM tornado.publish_outbox(), tornado.announce_nodes(false);
END
$$;
COMMENT ON FUNCTION tornado.join_hub IS 'makes this database a node';

-- A table that is there already stays as it is.  See describe_table() for the argument.
CREATE FUNCTION tornado.provide_table(spec jsonb) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
    name text := spec->>'name';
    stream tornado.stream_catalog := jsonb_populate_record(NULL::tornado.stream_catalog, spec->'stream');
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
         present.event_clock) IS DISTINCT FROM
        (stream.location_column, stream.text_column, stream.time_column, stream.object_column, stream.retention, false))
    THEN
        PERFORM tornado.create_stream(name::regclass, stream.location_column, stream.text_column, stream.time_column,
                                      stream.object_column, stream.retention, create_index => NOT FOUND, replace => true);
    END IF;
END
$$;
COMMENT ON FUNCTION tornado.provide_table IS 'gives this node a table or stream of its hub';

CREATE FUNCTION tornado.await_copies(link name) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    waiting text;
BEGIN
    FOR attempt IN 1..1000 LOOP
        SELECT string_agg(r.srrelid::regclass::text, ', ') INTO waiting
        FROM pg_subscription_rel r JOIN pg_subscription s ON s.oid = r.srsubid
        WHERE s.subname = link AND r.srsubstate <> 'r';
        IF waiting IS NULL THEN
            RETURN;
        END IF;
        PERFORM pg_sleep(0.02);
    END LOOP;
    RAISE object_not_in_prerequisite_state USING
        MESSAGE = format('it is still copying %s; its log tells of any trouble', waiting);
END
$$;
COMMENT ON FUNCTION tornado.await_copies IS 'waits a while for this node to have the tables of its hub';

CREATE FUNCTION tornado.leave_hub() RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
    link name := (SELECT l.link FROM tornado.hub_link l);
    copies text := (SELECT string_agg(relation::text, ', ')
                    FROM tornado.copied_table JOIN pg_class c ON c.oid = relation);
BEGIN
    IF link IS NULL THEN
        RETURN;
    END IF;
    PERFORM tornado.unsubscribe(link);
    DELETE FROM tornado.shared_query;
    DELETE FROM tornado.shared_shape;
    DELETE FROM tornado.copied_table;
    DELETE FROM tornado.hub_link;
    IF copies IS NOT NULL THEN
        EXECUTE format('TRUNCATE %s', copies);
    END IF;
    DROP PUBLICATION IF EXISTS tornado_outbox;
    PERFORM tornado.announce_nodes(false), tornado.drop_slot(link);
END
$$;
COMMENT ON FUNCTION tornado.leave_hub IS 'makes this node a server on its own again';

-- On the hub

-- The tables that every node needs a copy of.
CREATE FUNCTION tornado.joined_tables() RETURNS SETOF regclass
    STABLE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT DISTINCT joined
    FROM tornado.shape_catalog shape
    JOIN tornado.stream_catalog stream ON stream.sharded AND stream.relation = ANY (shape.followed),
    unnest(shape.followed) joined
    WHERE shape.sharded AND shape.retired IS NULL
      AND joined NOT IN (SELECT relation FROM tornado.stream_catalog WHERE sharded)
$$;
COMMENT ON FUNCTION tornado.joined_tables IS 'the tables that sharded queries join';

CREATE FUNCTION tornado.published_tables(link name) RETURNS SETOF regclass
    STABLE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT r.prrelid::regclass FROM pg_publication_rel r JOIN pg_publication p ON p.oid = r.prpubid
    WHERE p.pubname = link AND r.prrelid NOT IN ('tornado.shared_shape'::regclass, 'tornado.shared_query'::regclass)
$$;
COMMENT ON FUNCTION tornado.published_tables IS 'the joined tables that a node is sent';

-- A default that draws on a sequence is left out: each node's would give the same numbers.
CREATE FUNCTION tornado.describe_table(relation regclass, is_new_copy boolean) RETURNS jsonb
    STABLE LANGUAGE sql SET search_path = pg_catalog, pg_temp SET DateStyle = ISO SET IntervalStyle = postgres AS $$
    SELECT jsonb_strip_nulls(jsonb_build_object(
        'name', $1::text,
        'is_new_copy', is_new_copy,
        'stream', (SELECT to_jsonb(s) - '{relation,latest_view,moves_view}'::text[]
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
COMMENT ON FUNCTION tornado.describe_table IS 'what a node needs to make a table like this one';

CREATE FUNCTION tornado.ask_node(node tornado.node_catalog, statement text) RETURNS text
    RETURN tornado.ask_node(node.server, node.connection, statement);
COMMENT ON FUNCTION tornado.ask_node(tornado.node_catalog, text) IS 'runs a statement on a node, outside any transaction';

-- What an earlier link has left in the node's inbox must pass before there is a slot to catch it.
CREATE FUNCTION tornado.subscribe_to_node(node tornado.node_catalog) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
BEGIN
    PERFORM tornado.ask_node(node, format('SELECT tornado.join_hub(%L, %s, %L)', node.link, node.id, node.layout = 0));
    IF tornado.connection_of(node.link) IS NULL AND node.layout > 0 THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('subscription "%s" is gone; remove the node and add it again', node.link);
    ELSIF tornado.connection_of(node.link) IS NULL THEN
        PERFORM tornado.ask_node(node, format('SELECT tornado.drop_slot(%L) FROM tornado.sync()', node.link));
        PERFORM tornado.ask_node(node, format($sql$SELECT pg_create_logical_replication_slot(%L, 'pgoutput')$sql$, node.link));
        EXECUTE format('CREATE SUBSCRIPTION %I CONNECTION %L PUBLICATION tornado_outbox '
                       'WITH (create_slot = false, copy_data = false, streaming = false, binary)',
                       node.link, node.connection);
    ELSIF tornado.connection_of(node.link) <> node.connection THEN
        EXECUTE format('ALTER SUBSCRIPTION %I CONNECTION %L', node.link, node.connection);
    END IF;
END
$$;
COMMENT ON FUNCTION tornado.subscribe_to_node IS 'opens the way from a node to this hub';

CREATE FUNCTION tornado.subscribe_to_hub(node tornado.node_catalog) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    hub text := tornado.ask_node(node, format('SELECT tornado.connection_of(%L)', node.link));
BEGIN
    IF hub IS NULL AND node.layout > 0 THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('subscription "%s" is gone from the node; remove it and add it again', node.link);
    ELSIF hub IS NULL THEN
        PERFORM tornado.drop_slot(node.link);
        PERFORM tornado.ask_node(node, format(
            'CREATE SUBSCRIPTION %1$I CONNECTION %2$L PUBLICATION tornado_outbox, %1$I WITH (streaming = false)',
            node.link, node.hub));
        RETURN;
    ELSIF hub <> node.hub THEN
        PERFORM tornado.ask_node(node, format('ALTER SUBSCRIPTION %I CONNECTION %L', node.link, node.hub));
    END IF;
    PERFORM tornado.ask_node(node, format('ALTER SUBSCRIPTION %I REFRESH PUBLICATION', node.link));
END
$$;
COMMENT ON FUNCTION tornado.subscribe_to_hub IS 'has a node subscribe to all that this hub publishes for it';

CREATE FUNCTION tornado.unpublish_tables(node tornado.node_catalog) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    relation regclass;
BEGIN
    FOR relation IN SELECT tornado.published_tables(node.link) EXCEPT SELECT tornado.joined_tables() LOOP
        EXECUTE format('ALTER PUBLICATION %I DROP TABLE ONLY %s', node.link, relation);
    END LOOP;
END
$$;
COMMENT ON FUNCTION tornado.unpublish_tables IS 'stops sending a node the tables that no query joins';

-- A change that came before the node had the table would stop its replication.
CREATE FUNCTION tornado.publish_tables(node tornado.node_catalog) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    copies regclass[] := ARRAY(SELECT tornado.joined_tables() EXCEPT SELECT tornado.published_tables(node.link));
    copy regclass;
BEGIN
    PERFORM tornado.ask_node(node, format('SELECT tornado.provide_table(%L)', tornado.describe_table(relation, relation = ANY (copies))))
    FROM (SELECT unnest(copies)
          UNION
          SELECT s.relation FROM tornado.stream_catalog s
          WHERE s.sharded OR s.relation IN (SELECT tornado.published_tables(node.link))) wanted (relation);

    -- Older servers lose the changes of a transaction that is under way when its table is published.
    FOREACH copy IN ARRAY copies LOOP
        EXECUTE format('LOCK %2$s IN SHARE ROW EXCLUSIVE MODE; ALTER PUBLICATION %1$I ADD TABLE ONLY %2$s', node.link, copy);
    END LOOP;
END
$$;
COMMENT ON FUNCTION tornado.publish_tables IS 'gives a node the streams and tables that it lacks';

CREATE FUNCTION tornado.await_node(node tornado.node_catalog) RETURNS text
    RETURN tornado.ask_node(node, format('SELECT tornado.await_copies(%L)', node.link));
COMMENT ON FUNCTION tornado.await_node IS 'waits a while for a node to have the tables of this hub';

-- A steward tries again every second, so only news is logged.
CREATE FUNCTION tornado.note_trouble(node bigint, message text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE tornado.node_catalog SET last_error = message WHERE id = node AND last_error IS DISTINCT FROM message;
    IF FOUND THEN
        RAISE LOG 'tornado could not set up a node or take it down: %', message;
    END IF;
END
$$;
COMMENT ON FUNCTION tornado.note_trouble IS 'tells why a steward has failed';

-- A node that cannot be reached is given up all the same.
CREATE FUNCTION tornado.dismiss_node(node tornado.node_catalog) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
BEGIN
    BEGIN
        PERFORM tornado.ask_node(node, format('SELECT tornado.leave_hub() FROM tornado.hub_link WHERE link = %L', node.link));
    EXCEPTION WHEN OTHERS THEN
        RAISE WARNING USING MESSAGE = SQLERRM,
            HINT = 'The node is removed without its knowledge.  Call tornado.leave_hub() on it, or it keeps its WAL.';
    END;
    PERFORM tornado.drop_slot(node.link);
    LOCK tornado.hub_link IN SHARE ROW EXCLUSIVE MODE;
    DELETE FROM tornado.node_catalog WHERE id = node.id;
    EXECUTE format('DROP PUBLICATION IF EXISTS %I', node.link);
    IF NOT EXISTS (TABLE tornado.node_catalog) THEN
        DROP PUBLICATION IF EXISTS tornado_outbox;
    END IF;
    PERFORM tornado.announce_nodes(false);
END
$$;
COMMENT ON FUNCTION tornado.dismiss_node IS 'takes down what is left of a node';

REVOKE ALL ON FUNCTION
    tornado.receive_message, tornado.adopt_query, tornado.announce_nodes, tornado.ask_node(name, text, text),
    tornado.ask_node(tornado.node_catalog, text), tornado.missing_setting, tornado.connection_to,
    tornado.describe_server, tornado.check_node, tornado.add_node, tornado.remove_node, tornado.publish_outbox,
    tornado.connection_of, tornado.unsubscribe, tornado.drop_slot, tornado.join_hub, tornado.provide_table,
    tornado.await_copies, tornado.leave_hub, tornado.joined_tables, tornado.published_tables,
    tornado.describe_table, tornado.subscribe_to_node, tornado.subscribe_to_hub, tornado.unpublish_tables,
    tornado.publish_tables, tornado.await_node, tornado.note_trouble, tornado.dismiss_node
    FROM PUBLIC;
