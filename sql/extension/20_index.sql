
-- The index access method.  The strategy numbers are those of src/index/index.h.

CREATE FUNCTION tornado.index_handler(internal) RETURNS index_am_handler
    AS 'MODULE_PATHNAME', 'tornado_index_handler' LANGUAGE c;

CREATE ACCESS METHOD tornado TYPE INDEX HANDLER tornado.index_handler;
COMMENT ON ACCESS METHOD tornado IS 'k-d tree on a location, pruned by text and time';

CREATE FUNCTION tornado.verify_index(index regclass) RETURNS void
    AS 'MODULE_PATHNAME', 'tornado_verify_index' LANGUAGE c STRICT;
COMMENT ON FUNCTION tornado.verify_index(regclass) IS
    'raise an error if a tornado index breaks an invariant or lacks a row of its table';

CREATE FUNCTION tornado.index_segments(index regclass)
    RETURNS TABLE (id bigint, settled boolean, rows bigint, dead bigint, terms bigint, pages bigint)
    AS 'MODULE_PATHNAME', 'tornado_index_segments' LANGUAGE c STRICT PARALLEL RESTRICTED ROWS 20;
COMMENT ON FUNCTION tornado.index_segments(regclass) IS
    'segments of a tornado index, oldest first';

-- What takes the place of a condition while the planner matches it with an index.

CREATE FUNCTION tornado.stand_in_support(internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'tornado_stand_in_support' LANGUAGE c STRICT;

CREATE FUNCTION tornado.index_stand_in("any", "any", "any", boolean) RETURNS boolean
    AS 'MODULE_PATHNAME', 'tornado_stand_in'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE SUPPORT tornado.stand_in_support;

-- Locations.  Every spatial condition reaches the index as "location ?& region".

CREATE TYPE tornado.region;

CREATE FUNCTION tornado.region_in(cstring) RETURNS tornado.region
    AS 'MODULE_PATHNAME', 'tornado_region_in' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION tornado.region_out(tornado.region) RETURNS cstring
    AS 'MODULE_PATHNAME', 'tornado_region_out' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;

CREATE TYPE tornado.region (
    INPUT = tornado.region_in, OUTPUT = tornado.region_out, INTERNALLENGTH = 72, ALIGNMENT = double);
COMMENT ON TYPE tornado.region IS 'the rectangles that an index searches for a spatial condition';

CREATE FUNCTION tornado.region_around(geometry, distance float8, frame text) RETURNS tornado.region
    AS 'MODULE_PATHNAME', 'tornado_region_around' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 10;
CREATE FUNCTION tornado.region_around(geography, distance float8, frame text) RETURNS tornado.region
    AS 'MODULE_PATHNAME', 'tornado_region_around' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 10;

CREATE FUNCTION tornado.meets(geometry, tornado.region) RETURNS boolean
    AS 'MODULE_PATHNAME', 'tornado_geometry_meets' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION tornado.meets(geography, tornado.region) RETURNS boolean
    AS 'MODULE_PATHNAME', 'tornado_geography_meets' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;

CREATE OPERATOR tornado.?& (LEFTARG = geometry, RIGHTARG = tornado.region,
    FUNCTION = tornado.meets, RESTRICT = areasel, JOIN = areajoinsel);
CREATE OPERATOR tornado.?& (LEFTARG = geography, RIGHTARG = tornado.region,
    FUNCTION = tornado.meets, RESTRICT = areasel, JOIN = areajoinsel);

-- One family for both types, so that an index on either can be ordered through a cast.
CREATE OPERATOR FAMILY tornado.location_ops USING tornado;

CREATE OPERATOR CLASS tornado.geometry_ops DEFAULT FOR TYPE geometry USING tornado
    FAMILY tornado.location_ops AS
    OPERATOR 6 tornado.?& (geometry, tornado.region),
    OPERATOR 7 &&,
    OPERATOR 9 <-> FOR ORDER BY pg_catalog.float_ops;

CREATE OPERATOR CLASS tornado.geography_ops DEFAULT FOR TYPE geography USING tornado
    FAMILY tornado.location_ops AS
    OPERATOR 6 tornado.?& (geography, tornado.region),
    OPERATOR 8 &&,
    OPERATOR 10 <-> FOR ORDER BY pg_catalog.float_ops;

CREATE FUNCTION tornado.spatial_support(internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'tornado_spatial_support' LANGUAGE c STRICT;

ALTER FUNCTION tornado.inside(geometry, geometry) SUPPORT tornado.spatial_support;
ALTER FUNCTION tornado.inside(geography, geometry) SUPPORT tornado.spatial_support;
ALTER FUNCTION tornado.inside(geography, geography) SUPPORT tornado.spatial_support;
ALTER FUNCTION tornado.within_distance(geometry, geometry, float8) SUPPORT tornado.spatial_support;
ALTER FUNCTION tornado.within_distance(geography, geography, float8) SUPPORT tornado.spatial_support;

-- Words and lexemes.

CREATE FUNCTION tornado.all_words_support(internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'tornado_all_words_support' LANGUAGE c STRICT;
CREATE FUNCTION tornado.any_word_support(internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'tornado_any_word_support' LANGUAGE c STRICT;
CREATE FUNCTION tornado.any_lexeme_support(internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'tornado_any_lexeme_support' LANGUAGE c STRICT;
CREATE FUNCTION tornado.related_support(internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'tornado_related_support' LANGUAGE c STRICT;

ALTER FUNCTION tornado.contains(text, text[]) SUPPORT tornado.all_words_support;
ALTER FUNCTION tornado.overlaps(text, text[]) SUPPORT tornado.any_word_support;
ALTER FUNCTION tornado.overlaps(tsvector, tsvector) SUPPORT tornado.any_lexeme_support;
ALTER FUNCTION tornado.related SUPPORT tornado.related_support;

CREATE OPERATOR tornado.@& (LEFTARG = text, RIGHTARG = text[],
    FUNCTION = tornado.contains, RESTRICT = matchingsel, JOIN = matchingjoinsel);
CREATE OPERATOR tornado.@| (LEFTARG = text, RIGHTARG = text[],
    FUNCTION = tornado.overlaps, RESTRICT = matchingsel, JOIN = matchingjoinsel);
CREATE OPERATOR tornado.@| (LEFTARG = tsvector, RIGHTARG = tsvector,
    FUNCTION = tornado.overlaps, RESTRICT = matchingsel, JOIN = matchingjoinsel,
    COMMUTATOR = OPERATOR(tornado.@|));

CREATE OPERATOR CLASS tornado.word_ops DEFAULT FOR TYPE text USING tornado AS
    OPERATOR 11 tornado.@& (text, text[]),
    OPERATOR 12 tornado.@| (text, text[]),
    OPERATOR 21 tornado.@~ (text, tornado.topic);

CREATE OPERATOR CLASS tornado.tsvector_ops DEFAULT FOR TYPE tsvector USING tornado AS
    OPERATOR 13 tornado.@|,
    OPERATOR 14 @@ (tsvector, tsquery);

-- Trigrams.  "similarity(text, pattern) >= threshold" reaches the index as "text @% likeness".

CREATE TYPE tornado.likeness AS (pattern text, threshold float8);

CREATE FUNCTION tornado.resembles(text, tornado.likeness) RETURNS boolean
    AS 'MODULE_PATHNAME', 'tornado_resembles' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 10;
COMMENT ON FUNCTION tornado.resembles(text, tornado.likeness) IS
    'has the text enough of the pattern''s trigrams that a similarity could reach the threshold?';

CREATE OPERATOR tornado.@% (LEFTARG = text, RIGHTARG = tornado.likeness,
    FUNCTION = tornado.resembles, RESTRICT = matchingsel, JOIN = matchingjoinsel);

CREATE OPERATOR CLASS tornado.trigram_ops FOR TYPE text USING tornado AS
    OPERATOR 15 ~~,
    OPERATOR 16 ~~*,
    OPERATOR 17 %,
    OPERATOR 18 %>,
    OPERATOR 19 %>>,
    OPERATOR 20 tornado.@% (text, tornado.likeness);

-- Time.

CREATE OPERATOR FAMILY tornado.time_ops USING tornado;

CREATE OPERATOR CLASS tornado.timestamptz_ops DEFAULT FOR TYPE timestamptz USING tornado
    FAMILY tornado.time_ops AS
    OPERATOR 1 <, OPERATOR 2 <=, OPERATOR 3 =, OPERATOR 4 >=, OPERATOR 5 >;

CREATE OPERATOR CLASS tornado.timestamp_ops DEFAULT FOR TYPE timestamp USING tornado
    FAMILY tornado.time_ops AS
    OPERATOR 1 <, OPERATOR 2 <=, OPERATOR 3 =, OPERATOR 4 >=, OPERATOR 5 >;

ALTER OPERATOR FAMILY tornado.time_ops USING tornado ADD
    OPERATOR 1 < (timestamptz, timestamp),
    OPERATOR 2 <= (timestamptz, timestamp),
    OPERATOR 3 = (timestamptz, timestamp),
    OPERATOR 4 >= (timestamptz, timestamp),
    OPERATOR 5 > (timestamptz, timestamp),
    OPERATOR 1 < (timestamptz, date),
    OPERATOR 2 <= (timestamptz, date),
    OPERATOR 3 = (timestamptz, date),
    OPERATOR 4 >= (timestamptz, date),
    OPERATOR 5 > (timestamptz, date),
    OPERATOR 1 < (timestamp, timestamptz),
    OPERATOR 2 <= (timestamp, timestamptz),
    OPERATOR 3 = (timestamp, timestamptz),
    OPERATOR 4 >= (timestamp, timestamptz),
    OPERATOR 5 > (timestamp, timestamptz),
    OPERATOR 1 < (timestamp, date),
    OPERATOR 2 <= (timestamp, date),
    OPERATOR 3 = (timestamp, date),
    OPERATOR 4 >= (timestamp, date),
    OPERATOR 5 > (timestamp, date);
