-- The index: columns that are searched by equality, and scans in order of time.

CREATE OPERATOR FAMILY tornado.integer_ops USING tornado;

CREATE OPERATOR CLASS tornado.int2_ops DEFAULT FOR TYPE smallint USING tornado
    FAMILY tornado.integer_ops AS OPERATOR 22 =;
CREATE OPERATOR CLASS tornado.int4_ops DEFAULT FOR TYPE integer USING tornado
    FAMILY tornado.integer_ops AS OPERATOR 22 =;
CREATE OPERATOR CLASS tornado.int8_ops DEFAULT FOR TYPE bigint USING tornado
    FAMILY tornado.integer_ops AS OPERATOR 22 =;

ALTER OPERATOR FAMILY tornado.integer_ops USING tornado ADD
    OPERATOR 22 = (smallint, integer),
    OPERATOR 22 = (smallint, bigint),
    OPERATOR 22 = (integer, smallint),
    OPERATOR 22 = (integer, bigint),
    OPERATOR 22 = (bigint, smallint),
    OPERATOR 22 = (bigint, integer);

CREATE OPERATOR CLASS tornado.uuid_ops DEFAULT FOR TYPE uuid USING tornado AS OPERATOR 22 =;
CREATE OPERATOR CLASS tornado.whole_text_ops FOR TYPE text USING tornado AS OPERATOR 22 =;

-- "ORDER BY time" reaches the index as a condition that always holds.
CREATE FUNCTION tornado.in_order(timestamptz, descending boolean) RETURNS boolean
    IMMUTABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_in_order';
CREATE FUNCTION tornado.in_order(timestamp, descending boolean) RETURNS boolean
    IMMUTABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_in_order';
COMMENT ON FUNCTION tornado.in_order(timestamptz, boolean) IS 'true; asks an index scan for its rows in order of time';
COMMENT ON FUNCTION tornado.in_order(timestamp, boolean) IS 'true; asks an index scan for its rows in order of time';

CREATE OPERATOR tornado.?> (LEFTARG = timestamptz, RIGHTARG = boolean, FUNCTION = tornado.in_order);
CREATE OPERATOR tornado.?> (LEFTARG = timestamp, RIGHTARG = boolean, FUNCTION = tornado.in_order);

ALTER OPERATOR FAMILY tornado.time_ops USING tornado ADD
    OPERATOR 23 tornado.?> (timestamptz, boolean),
    OPERATOR 23 tornado.?> (timestamp, boolean);
