
CREATE FUNCTION tornado.execute(statement text, params jsonb = '{}', replace boolean = false)
    RETURNS SETOF jsonb
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_execute';
COMMENT ON FUNCTION tornado.execute IS 'runs or registers a statement in the papers'' language';

CREATE FUNCTION tornado.translate(statement text, params jsonb = NULL) RETURNS text
    STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_translate';
COMMENT ON FUNCTION tornado.translate IS 'the plain SQL for a statement in the papers'' language';
