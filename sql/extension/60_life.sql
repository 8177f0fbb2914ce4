-- What an application needs over the years: reasons for a missing result, and migrations.

CREATE FUNCTION tornado.why(name text, rows text) RETURNS TABLE (condition text, verdict boolean)
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_why';
COMMENT ON FUNCTION tornado.why IS 'tells which conditions of a continuous query some rows satisfy';

CREATE FUNCTION tornado.suspend_queries(relation regclass) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_suspend_queries';
COMMENT ON FUNCTION tornado.suspend_queries IS 'has continuous queries let go of a table, so that it can be altered';

CREATE FUNCTION tornado.resume_queries(relation regclass) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_resume_queries';
COMMENT ON FUNCTION tornado.resume_queries IS 'has suspended queries take a table up again';
