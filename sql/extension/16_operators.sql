
CREATE FUNCTION tornado.only_row(value anyelement, has_several boolean) RETURNS anyelement
    IMMUTABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_only_row';
COMMENT ON FUNCTION tornado.only_row IS 'stands for a scalar subquery in the plan of a continuous query';
