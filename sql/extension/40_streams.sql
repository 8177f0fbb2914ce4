CREATE FUNCTION tornado.capture() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_capture';
COMMENT ON FUNCTION tornado.capture IS 'records the changes of a followed table';

CREATE FUNCTION tornado.create_stream(
    stream regclass, location_column name = NULL, text_column name = NULL, time_column name = NULL,
    object_column name = NULL, retention interval = NULL, clock text = 'wall',
    create_index boolean = true, replace boolean = false) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_create_stream';
COMMENT ON FUNCTION tornado.create_stream IS 'makes a table a stream';

CREATE FUNCTION tornado.drop_stream(stream regclass, if_exists boolean = false) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_drop_stream';
COMMENT ON FUNCTION tornado.drop_stream IS 'makes a stream a plain table again';

CREATE FUNCTION tornado.clock(stream regclass) RETURNS timestamptz
    STABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_clock';
COMMENT ON FUNCTION tornado.clock IS 'the present time of a stream';

CREATE FUNCTION tornado.advance_clock(stream regclass, until timestamptz) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_advance_clock';
COMMENT ON FUNCTION tornado.advance_clock IS 'moves the event clock of a stream forward';

CREATE FUNCTION tornado.backlog(stream regclass) RETURNS bigint
    STABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_backlog';
COMMENT ON FUNCTION tornado.backlog IS 'how many written rows wait to be evaluated';

CREATE FUNCTION tornado.backlog_age(stream regclass) RETURNS interval
    STABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_backlog_age';
COMMENT ON FUNCTION tornado.backlog_age IS 'how long the first row of the backlog has waited';

-- A location that is no point counts as its centroid.
CREATE FUNCTION tornado.path(origin geometry, destination geometry) RETURNS geometry
    IMMUTABLE PARALLEL SAFE
    RETURN CASE
        WHEN ST_IsEmpty(origin) OR ST_IsEmpty(destination) THEN NULL
        WHEN GeometryType(origin) LIKE 'POINT%' AND GeometryType(destination) LIKE 'POINT%'
            THEN ST_MakeLine(origin, destination)
        ELSE ST_MakeLine(ST_Centroid(origin), ST_Centroid(destination))
    END;
COMMENT ON FUNCTION tornado.path(geometry, geometry) IS 'the line of a move';

CREATE FUNCTION tornado.path(origin geography, destination geography) RETURNS geography
    IMMUTABLE PARALLEL SAFE
    RETURN tornado.path(origin::geometry, destination::geometry)::geography;
COMMENT ON FUNCTION tornado.path(geography, geography) IS 'the line of a move';

CREATE FUNCTION tornado.vertex(location geometry, at timestamptz) RETURNS geometry
    IMMUTABLE PARALLEL SAFE
    RETURN CASE WHEN NOT ST_IsEmpty(location) AND isfinite(at) THEN
        ST_SetSRID(ST_MakePointM(ST_X(ST_Centroid(location)), ST_Y(ST_Centroid(location)),
                                 date_part('epoch', at AT TIME ZONE 'UTC')), ST_SRID(location))
    END;
COMMENT ON FUNCTION tornado.vertex IS 'a position as a POINT M, with epoch seconds';

CREATE FUNCTION tornado.trajectory(vertices geometry[]) RETURNS geometry
    IMMUTABLE PARALLEL SAFE
    RETURN CASE cardinality(vertices) WHEN 1 THEN vertices[1] ELSE ST_MakeLine(vertices) END;
COMMENT ON FUNCTION tornado.trajectory IS 'the line through some vertices, or the only one';

CREATE FUNCTION tornado.trajectories(stream regclass, within interval = NULL)
    RETURNS TABLE (object text, path geometry, texts text[], first_at timestamptz, last_at timestamptz)
    STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_trajectories';
COMMENT ON FUNCTION tornado.trajectories IS 'the way that each object of a stream has taken';

CREATE VIEW tornado.streams WITH (security_barrier) AS
SELECT relation AS stream, location_column, text_column, time_column, object_column, retention,
       CASE WHEN event_clock THEN 'event' ELSE 'wall' END AS clock,
       tornado.backlog(relation) AS backlog, tornado.backlog_age(relation) AS backlog_age
FROM tornado.stream_catalog
WHERE NOT EXISTS (SELECT FROM pg_class WHERE oid = relation AND relnamespace = 'tornado'::regnamespace);
COMMENT ON VIEW tornado.streams IS 'the streams of this database';
GRANT SELECT ON tornado.streams TO PUBLIC;
