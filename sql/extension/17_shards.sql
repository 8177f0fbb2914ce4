
CREATE FUNCTION tornado.partial_row(record) RETURNS text
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_partial_row';
COMMENT ON FUNCTION tornado.partial_row IS 'writes a row that a node sends its hub to be merged';
