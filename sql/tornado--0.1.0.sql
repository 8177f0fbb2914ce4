\echo Use "CREATE EXTENSION tornado CASCADE" to load this file. \quit

GRANT USAGE ON SCHEMA tornado TO PUBLIC;

-- Predicates on text.  The costs are those of a text of some dozen words.

CREATE FUNCTION tornado.words(text) RETURNS text[]
AS 'MODULE_PATHNAME', 'tornado_words'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 50;

COMMENT ON FUNCTION tornado.words(text) IS
'distinct words of a text, normalized and case-folded, in order of first appearance';

CREATE FUNCTION tornado.contains(text, VARIADIC text[]) RETURNS boolean
AS 'MODULE_PATHNAME', 'tornado_contains'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 10;

COMMENT ON FUNCTION tornado.contains(text, text[]) IS
'does every word of every keyword occur in the text?';

CREATE FUNCTION tornado.overlaps(text, VARIADIC text[]) RETURNS boolean
AS 'MODULE_PATHNAME', 'tornado_overlaps'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 10;

COMMENT ON FUNCTION tornado.overlaps(text, text[]) IS
'does any word of any keyword occur in the text?';

CREATE FUNCTION tornado.overlaps(tsvector, tsvector) RETURNS boolean
AS 'MODULE_PATHNAME', 'tornado_overlaps_tsvector'
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 5;

COMMENT ON FUNCTION tornado.overlaps(tsvector, tsvector) IS
'do the vectors share a lexeme?';

-- Spatial predicates.
--
-- A geometry beside a geography is cast to geography, as in PostGIS, except as the area of inside().
-- An untyped literal takes the type of the other argument.  The forms on text exist only to settle
-- the calls in which that leaves a choice; the planner inlines them.
--
-- The costs are those of a point against a point or a polygon, which needs no call of PostGIS.

CREATE FUNCTION tornado.inside(location geometry, area geometry) RETURNS boolean
    AS 'MODULE_PATHNAME', 'tornado_inside_geometry'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 10;
COMMENT ON FUNCTION tornado.inside(geometry, geometry) IS
    'is the location in the area or on its boundary?';

CREATE FUNCTION tornado.inside(location geography, area geometry) RETURNS boolean
    AS 'MODULE_PATHNAME', 'tornado_geography_inside_geometry'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 10;
COMMENT ON FUNCTION tornado.inside(geography, geometry) IS
    'is the location in the area or on its boundary, whose edges are straight on a map?';

CREATE FUNCTION tornado.inside(location geography, area geography) RETURNS boolean
    AS 'MODULE_PATHNAME', 'tornado_inside_geography'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 50;
COMMENT ON FUNCTION tornado.inside(geography, geography) IS
    'is the location in the area or on its boundary, whose edges are great circles?';

CREATE FUNCTION tornado.inside(location text, area geometry) RETURNS boolean
    LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
    RETURN tornado.inside(location::geometry, area);
COMMENT ON FUNCTION tornado.inside(text, geometry) IS
    'is the location, read as a geometry, in the area or on its boundary?';

CREATE FUNCTION tornado.within_distance(a geometry, b geometry, distance float8) RETURNS boolean
    AS 'MODULE_PATHNAME', 'tornado_within_distance_geometry'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 25;
COMMENT ON FUNCTION tornado.within_distance(geometry, geometry, float8) IS
    'are they within the distance: metres on the spheroid in SRID 4326, else the SRID''s units?';

CREATE FUNCTION tornado.within_distance(a geography, b geography, distance float8) RETURNS boolean
    AS 'MODULE_PATHNAME', 'tornado_within_distance_geography'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 25;
COMMENT ON FUNCTION tornado.within_distance(geography, geography, float8) IS
    'are they within the distance, in metres on the spheroid?';

CREATE FUNCTION tornado.within_distance(a text, b text, distance float8) RETURNS boolean
    LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
    RETURN tornado.within_distance(a::geometry, b::geometry, distance);
COMMENT ON FUNCTION tornado.within_distance(text, text, float8) IS
    'are they, read as geometries, within the distance?';

/*
 * Models of meaning.  Only C code reads and writes these tables, by column number, so
 * src/meaning/tables.h changes with them.  Words are in UTF-8, whatever the database's encoding.
 */

CREATE TABLE tornado.model_catalog (
    name text COLLATE "C" PRIMARY KEY,
    id bigint NOT NULL,              -- its owner is that of the function model_<id>
    lexicon bigint,                  -- NULL if it has only corrections
    kind text NOT NULL,
    words bigint NOT NULL
);

-- The rows of a lexicon never change.  src/meaning/vector.h has the formats.
CREATE TABLE tornado.model_vector (
    lexicon bigint,
    square bigint NOT NULL,
    weight real NOT NULL,
    format smallint NOT NULL,
    inflected boolean NOT NULL,
    word bytea,
    vector bytea NOT NULL,
    PRIMARY KEY (lexicon, word)
) WITH (toast_tuple_target = 8160);
CREATE INDEX model_vector_lexicon ON tornado.model_vector (lexicon);

-- What set_relatedness() has said.
CREATE TABLE tornado.model_score (
    model bigint,
    concept bytea,
    word bytea,
    score real NOT NULL,
    PRIMARY KEY (model, concept, word)
);

-- What a change of a model has replaced, until the rows written before it have been evaluated.
CREATE TABLE tornado.model_past (
    change bigint PRIMARY KEY,
    name text COLLATE "C" NOT NULL,
    model bigint,                    -- NULL if there was none
    lexicon bigint,
    dropped boolean NOT NULL,
    concept bytea NOT NULL,          -- empty unless the change is a correction
    word bytea,
    score real                       -- NULL if the pair had none
);
CREATE INDEX model_past_concept ON tornado.model_past (name, concept, change);

SELECT pg_extension_config_dump('tornado.model_catalog', '');
SELECT pg_extension_config_dump('tornado.model_vector',
                                'WHERE lexicon IN (SELECT lexicon FROM tornado.model_catalog)');
SELECT pg_extension_config_dump('tornado.model_score',
                                'WHERE model IN (SELECT id FROM tornado.model_catalog)');

CREATE VIEW tornado.models AS
SELECT name,
       (SELECT proowner::regrole FROM pg_catalog.pg_proc
        WHERE proname = ('model_' || id)::name AND pronamespace = 'tornado'::regnamespace) AS owner,
       kind, words,
       (SELECT count(*) FROM tornado.model_score WHERE model = id) AS corrections
FROM tornado.model_catalog;
COMMENT ON VIEW tornado.models IS 'the models of meaning in this database';
GRANT SELECT ON tornado.models TO PUBLIC;

-- Making models.

CREATE FUNCTION tornado.load_vectors(model text, path text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_load_vectors';
COMMENT ON FUNCTION tornado.load_vectors IS
    'makes a model from word vectors in the text format of GloVe, word2vec or fastText';

CREATE FUNCTION tornado.load_wordnet(model text, path text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_load_wordnet';
COMMENT ON FUNCTION tornado.load_wordnet IS 'makes a model from a WordNet dict folder';

CREATE FUNCTION tornado.learn_relatedness(model text, stream regclass) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_learn_relatedness';
COMMENT ON FUNCTION tornado.learn_relatedness IS
    'makes a model from the words that occur together in a stream';

CREATE FUNCTION tornado.set_relatedness(model text, concept text, word text, score real) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_set_relatedness';
COMMENT ON FUNCTION tornado.set_relatedness IS
    'sets the score of a word for a concept; NULL takes that back';

CREATE FUNCTION tornado.drop_model(model text, if_exists boolean = false) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_drop_model';
COMMENT ON FUNCTION tornado.drop_model IS 'drops a model';

-- Using them.

CREATE FUNCTION tornado.relatedness(text, concept text, model text = 'default') RETURNS real
    STABLE STRICT PARALLEL SAFE COST 20 LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_relatedness';
COMMENT ON FUNCTION tornado.relatedness IS 'how much a text is about a concept, from 0 to 1';

CREATE FUNCTION tornado.related(text, concept text, threshold real = 0.5, model text = 'default')
    RETURNS boolean
    STABLE STRICT PARALLEL SAFE COST 20 LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_related';
COMMENT ON FUNCTION tornado.related IS 'does the relatedness of a text reach the threshold?';

CREATE FUNCTION tornado.related_words(concept text, threshold real = 0.5, model text = 'default')
    RETURNS text[]
    STABLE STRICT PARALLEL SAFE COST 100 LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_related_words';
COMMENT ON FUNCTION tornado.related_words IS
    'the words that reach the threshold with a word of the concept, best first';

CREATE FUNCTION tornado.concepts(text, max_rows integer = 5, model text = 'default')
    RETURNS TABLE (concept text, score real)
    STABLE STRICT PARALLEL SAFE COST 10000 ROWS 5 LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_concepts';
COMMENT ON FUNCTION tornado.concepts IS 'what a text is about';

-- Every spelling reaches the index and the matcher as a text and a topic.

CREATE TYPE tornado.topic AS (concept text, threshold float8, model text);

CREATE FUNCTION tornado.is_about(text, tornado.topic) RETURNS boolean
    STABLE STRICT PARALLEL SAFE COST 20 LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_is_about';
COMMENT ON FUNCTION tornado.is_about IS 'related(), with its other arguments in one value';

CREATE OPERATOR tornado.@~ (LEFTARG = text, RIGHTARG = tornado.topic,
    FUNCTION = tornado.is_about, RESTRICT = matchingsel, JOIN = matchingjoinsel);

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
/*
 * What Tornado stores.  Only its C code reads and writes these tables, by column number, so
 * src/base/catalog.h changes with them.  Everything but the inbox is dumped.
 */

CREATE TABLE tornado.stream_catalog (
    relation regclass PRIMARY KEY,
    -- Names, since column numbers do not survive a dump.  An event trigger follows renames.
    location_column name,
    text_column name,
    time_column name,
    object_column name,
    retention interval,
    event_clock boolean NOT NULL,
    latest_view regclass,
    moves_view regclass,
    sharded boolean NOT NULL         -- its rows are on nodes
);

-- The greatest time that the coordinator has passed in a stream; under '-', the wall clock's.
CREATE TABLE tornado.clock_log (
    relation regclass PRIMARY KEY,
    seen timestamptz NOT NULL
);

-- Committed changes that are not evaluated yet.  src/stream/record.h has the format of a batch.
CREATE TABLE tornado.inbox (
    xid xid8,
    part integer,
    lsn pg_lsn NOT NULL,
    at timestamptz NOT NULL,
    batch bytea NOT NULL,
    PRIMARY KEY (xid, part)
) WITH (toast_tuple_target = 8160, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000,
        autovacuum_vacuum_cost_delay = 0, autovacuum_analyze_threshold = 2000000000);
ALTER TABLE tornado.inbox ALTER batch SET STORAGE external;

-- What queries that differ only in constants share.  The SELECT is the function shape_<id>.
CREATE TABLE tornado.shape_catalog (
    id bigint PRIMARY KEY,
    key bigint NOT NULL,
    changes boolean NOT NULL,
    indexed boolean NOT NULL,
    parameters text[] NOT NULL,      -- the @names of the function's first arguments
    settings text[] NOT NULL,
    followed regclass[] NOT NULL,
    streams regclass[] NOT NULL,
    masters regclass[] NOT NULL,
    needs_past boolean NOT NULL,     -- may it read a table as it was before a later change?
    action "char" NOT NULL,          -- see src/source/action.h
    sharded boolean NOT NULL,        -- it reads such a stream, and so runs on the nodes
    retired text                     -- once the function is dropped, what waiting changes need of it
);
CREATE INDEX shape_catalog_key ON tornado.shape_catalog (key);

CREATE TABLE tornado.query_catalog (
    id bigint PRIMARY KEY,           -- negative for one that a node runs for its hub
    version integer NOT NULL,        -- rises with each replacement
    shape bigint NOT NULL,
    changes boolean NOT NULL,
    keep bigint NOT NULL,            -- microseconds
    expires timestamptz,
    name text COLLATE "C" NOT NULL UNIQUE,
    channel text NOT NULL,
    arguments text[] NOT NULL,       -- of the shape's function
    signature bigint NOT NULL,       -- of the registering call, to know it when it is repeated
    query text NOT NULL,
    params jsonb NOT NULL,
    sharded boolean NOT NULL
);
CREATE INDEX query_catalog_shape ON tornado.query_catalog (shape);

-- Unregistered queries whose feeds can still be read.
CREATE TABLE tornado.retired_query (
    id bigint PRIMARY KEY,
    name text COLLATE "C" NOT NULL,
    -- Both must fit.  An id may be another role's after a restore, and a regrole may fail to restore.
    owner oid NOT NULL,
    owner_name text NOT NULL
);
CREATE INDEX retired_query_name ON tornado.retired_query (name, id);

-- What the coordinator knows of a query.  Apart from the catalog, so that users never wait for it.
CREATE TABLE tornado.query_status (
    query bigint PRIMARY KEY,
    ended_version integer NOT NULL,
    errors bigint NOT NULL,
    trimmed_seq bigint NOT NULL,
    trimmed_results bigint NOT NULL,
    reason text,
    last_error text
);

-- A row holds consecutive results of one query.  src/feed/feed.c has the format.
CREATE TABLE tornado.feed (
    query bigint,
    last_seq bigint,
    at timestamptz NOT NULL,
    expires timestamptz NOT NULL,
    count integer NOT NULL,
    format smallint NOT NULL,
    results text NOT NULL,
    PRIMARY KEY (query, last_seq)
) WITH (toast_tuple_target = 8160);
CREATE INDEX feed_expires ON tornado.feed (expires);

-- What each 'changes' query has announced and not taken back.
CREATE TABLE tornado.announced (
    query bigint NOT NULL,
    checksum integer NOT NULL,
    node integer NOT NULL,           -- that found the row; 0 for this server
    count bigint NOT NULL,
    data text NOT NULL
);
CREATE INDEX announced_checksum ON tornado.announced (query, checksum);
ALTER TABLE tornado.announced REPLICA IDENTITY FULL;

CREATE SEQUENCE tornado.id_seq;
CREATE SEQUENCE tornado.result_seq;

SELECT pg_extension_config_dump('tornado.stream_catalog', '');
SELECT pg_extension_config_dump('tornado.clock_log', '');
SELECT pg_extension_config_dump('tornado.shape_catalog', 'WHERE retired IS NULL');
SELECT pg_extension_config_dump('tornado.query_catalog', 'WHERE id > 0');
SELECT pg_extension_config_dump('tornado.retired_query', '');
SELECT pg_extension_config_dump('tornado.query_status', 'WHERE query > 0');
SELECT pg_extension_config_dump('tornado.feed', '');
SELECT pg_extension_config_dump('tornado.announced', 'WHERE query > 0');
SELECT pg_extension_config_dump('tornado.id_seq', '');
SELECT pg_extension_config_dump('tornado.result_seq', '');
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

-- Fusion; see src/fusion/README.  src/base/catalog.h changes with the two tables.

CREATE TABLE tornado.fusion_catalog (
    stream regclass PRIMARY KEY,
    copy regclass NOT NULL,
    view regclass,                   -- NULL while a command changes the stream's columns
    distance float8 NOT NULL,
    within interval NOT NULL,
    similarity real NOT NULL
);
SELECT pg_extension_config_dump('tornado.fusion_catalog', '');

-- How far the coordinator has got with a copy.  Not dumped.
CREATE TABLE tornado.fusion_state (
    copy regclass PRIMARY KEY,
    signature bigint NOT NULL,
    next_arrival bigint NOT NULL
);

CREATE FUNCTION tornado.deduplicate(stream regclass, distance float8, within interval, similarity real = 0.6,
                                    replace boolean = false) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_deduplicate';
COMMENT ON FUNCTION tornado.deduplicate IS
    'makes the view <stream>_fused, with one row for each cluster of near duplicates';

CREATE FUNCTION tornado.drop_fusion(stream regclass, if_exists boolean = false) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_drop_fusion';
COMMENT ON FUNCTION tornado.drop_fusion IS 'undoes deduplicate()';

CREATE VIEW tornado.fusions AS
SELECT stream, view, distance, within, similarity FROM tornado.fusion_catalog;
COMMENT ON VIEW tornado.fusions IS 'the streams that are deduplicated';
GRANT SELECT ON tornado.fusions TO PUBLIC;
CREATE FUNCTION tornado.register_query(
    name text, query text, params jsonb = '{}', emit text = NULL, master regclass[] = NULL,
    channel text = NULL, action text = NULL, ttl interval = NULL, keep interval = '1 day',
    replace boolean = false) RETURNS text
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_register_query';
COMMENT ON FUNCTION tornado.register_query IS 'registers a continuous query; returns its channel';

CREATE FUNCTION tornado.set_params(name text, params jsonb) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_set_params';
COMMENT ON FUNCTION tornado.set_params IS 'gives parameters of a continuous query new values';

CREATE FUNCTION tornado.unregister_query(name text, if_exists boolean = false) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_unregister_query';
COMMENT ON FUNCTION tornado.unregister_query IS 'ends a continuous query';

CREATE FUNCTION tornado.run_query(query text, params jsonb = '{}') RETURNS SETOF jsonb
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_run_query';
COMMENT ON FUNCTION tornado.run_query IS 'runs a query once, now';

CREATE FUNCTION tornado.explain_query(name_or_query text, params jsonb = '{}') RETURNS SETOF text
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_explain_query';
COMMENT ON FUNCTION tornado.explain_query IS 'says how a continuous query is evaluated';

CREATE FUNCTION tornado.results(name text, after bigint = 0, max_rows integer = NULL, wait interval = NULL)
    RETURNS TABLE (seq bigint, at timestamptz, op text, data jsonb)
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_results';
COMMENT ON FUNCTION tornado.results IS 'reads the feed of a continuous query';

CREATE FUNCTION tornado.answer(name text) RETURNS TABLE (seq bigint, data jsonb)
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_answer';
COMMENT ON FUNCTION tornado.answer IS 'the present rows of a query that emits changes';

CREATE FUNCTION tornado.listen(name text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_listen';
COMMENT ON FUNCTION tornado.listen IS 'listens on the channel of a continuous query';

CREATE FUNCTION tornado.owner_of_shape(shape bigint) RETURNS regrole
    STABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_shape_owner';
COMMENT ON FUNCTION tornado.owner_of_shape IS 'the role that the queries of a shape run as';

CREATE VIEW tornado.queries WITH (security_barrier) AS
SELECT q.name,
       tornado.owner_of_shape(q.shape) AS owner,
       q.query,
       q.params,
       CASE WHEN q.changes THEN 'changes' ELSE 'matches' END AS emit,
       q.channel,
       CASE WHEN shape.indexed THEN 'indexed' ELSE 'general' END AS strategy,
       CASE WHEN status.ended_version >= q.version THEN status.reason ELSE 'running' END AS state,
       coalesce(status.trimmed_results, 0)
           + (SELECT coalesce(sum(f.count), 0) FROM tornado.feed f WHERE f.query = q.id) AS results,
       coalesce(status.errors, 0) AS errors,
       status.last_error,
       q.expires,
       'tornado.shape_' || q.shape AS shape
FROM tornado.query_catalog q
JOIN tornado.shape_catalog shape ON shape.id = q.shape
LEFT JOIN tornado.query_status status ON status.query = q.id
WHERE pg_has_role(tornado.owner_of_shape(shape.id), 'USAGE');
COMMENT ON VIEW tornado.queries IS 'the continuous queries that the current role may see';
GRANT SELECT ON tornado.queries TO PUBLIC;

CREATE FUNCTION tornado.follow_ddl() RETURNS event_trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_follow_ddl';
COMMENT ON FUNCTION tornado.follow_ddl IS 'keeps streams and queries in step with DDL';

CREATE EVENT TRIGGER tornado_ddl_start ON ddl_command_start EXECUTE FUNCTION tornado.follow_ddl();
CREATE EVENT TRIGGER tornado_ddl_end ON ddl_command_end EXECUTE FUNCTION tornado.follow_ddl();
CREATE EVENT TRIGGER tornado_ddl_drop ON sql_drop EXECUTE FUNCTION tornado.follow_ddl();
ALTER EVENT TRIGGER tornado_ddl_start ENABLE ALWAYS;
ALTER EVENT TRIGGER tornado_ddl_end ENABLE ALWAYS;
ALTER EVENT TRIGGER tornado_ddl_drop ENABLE ALWAYS;
CREATE FUNCTION tornado.sync(timeout interval = '1 min') RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_sync';
COMMENT ON FUNCTION tornado.sync IS 'waits until all that has committed is evaluated and delivered';

CREATE FUNCTION tornado.rebalance() RETURNS boolean
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_rebalance';
COMMENT ON FUNCTION tornado.rebalance IS 'takes one step of adaptation now, if one pays';
REVOKE ALL ON FUNCTION tornado.rebalance FROM PUBLIC;

CREATE FUNCTION tornado.evaluator_states()
    RETURNS TABLE (slot integer, pid integer, role text, rows bigint, busy float8, memory_bytes bigint,
                   work bigint)
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_evaluator_states';
COMMENT ON FUNCTION tornado.evaluator_states IS 'what the evaluators publish in shared memory';

CREATE VIEW tornado.evaluators AS
SELECT slot, pid, role, rows, busy, memory_bytes, work
FROM tornado.evaluator_states()
ORDER BY slot, role;
COMMENT ON VIEW tornado.evaluators IS 'the processes that evaluate the queries of this database';

CREATE FUNCTION tornado.partition_states()
    RETURNS TABLE (id integer, slot integer, srid integer, west float8, south float8, east float8, north float8,
                   points bigint, queries bigint, work bigint)
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_partition_states';
COMMENT ON FUNCTION tornado.partition_states IS 'what the coordinator publishes in shared memory';

CREATE VIEW tornado.partitions AS
SELECT id, slot, ST_MakeEnvelope(west, south, east, north, srid) AS bounds, points, queries,
       points::float8 * queries AS cost, work
FROM tornado.partition_states()
ORDER BY id;
COMMENT ON VIEW tornado.partitions IS 'the regions that the evaluators share the work by';

-- Where the cuts are, so that a restart need not learn them again.  Not dumped: any map will do.
CREATE TABLE tornado.partition_catalog (
    srid integer PRIMARY KEY,
    format smallint NOT NULL,
    tree float8[] NOT NULL           -- see src/partition/map.h
);

-- The last moves.  Not dumped either.
CREATE TABLE tornado.migration_log (
    id bigint PRIMARY KEY,
    at timestamptz NOT NULL,
    duration interval NOT NULL,
    is_split boolean NOT NULL,
    from_slot integer NOT NULL,
    to_slot integer NOT NULL,
    moved bigint NOT NULL,
    srid integer NOT NULL,
    edges float8[] NOT NULL
);

CREATE VIEW tornado.migrations AS
SELECT at, CASE WHEN is_split THEN 'split' ELSE 'merge' END AS kind, from_slot, to_slot,
       ST_MakeEnvelope(edges[1], edges[2], edges[3], edges[4], srid) AS bounds, moved, duration
FROM tornado.migration_log
ORDER BY id;
COMMENT ON VIEW tornado.migrations IS 'the regions that have lately changed their evaluator';

REVOKE ALL ON FUNCTION tornado.evaluator_states, tornado.partition_states FROM PUBLIC;
GRANT EXECUTE ON FUNCTION tornado.evaluator_states, tornado.partition_states TO pg_monitor;
GRANT SELECT ON tornado.evaluators, tornado.partitions, tornado.migrations TO pg_monitor;

-- The shapes that wait for a locked table while the others go on.  Like the inbox, it is not dumped.
CREATE TABLE tornado.parked_shape (
    shape bigint PRIMARY KEY,
    first_missed integer NOT NULL,   -- see src/engine/held.c
    locked oid NOT NULL
);
/*
 * Sources.  src/source reads and writes these tables by column number.  A source's owner is that
 * of the function source_<id>, which is never called.
 */

CREATE TABLE tornado.source_catalog (
    id bigint PRIMARY KEY,
    version integer NOT NULL,        -- rises with each replacement
    target regclass NOT NULL,
    relation regclass,               -- what the wrapper "table" reads, until it is dropped
    name text COLLATE "C" NOT NULL UNIQUE,
    wrapper text NOT NULL,
    options jsonb NOT NULL,
    settings text[] NOT NULL
);

-- A source's last row counts.  None is ever updated, so users and rounds do not wait for each other.
CREATE TABLE tornado.source_switch (
    source bigint,
    seq bigint,
    is_on boolean NOT NULL,
    PRIMARY KEY (source, seq)
) WITH (autovacuum_vacuum_scale_factor = 0);

-- How often a name is in the answer of a query that holds sources.  It follows from "announced".
CREATE TABLE tornado.source_hold (
    query bigint,
    name text COLLATE "C",
    role oid NOT NULL,
    count bigint NOT NULL,
    PRIMARY KEY (query, name)
) WITH (autovacuum_vacuum_scale_factor = 0);

-- Written in the transaction that writes a source's rows.
CREATE TABLE tornado.source_status (
    source bigint PRIMARY KEY,
    rows bigint NOT NULL,
    bytes bigint NOT NULL,
    errors bigint NOT NULL,
    state "char" NOT NULL,
    position text,
    last_error text
) WITH (fillfactor = 20);

SELECT pg_extension_config_dump('tornado.source_catalog', '');
SELECT pg_extension_config_dump('tornado.source_switch', '');
SELECT pg_extension_config_dump('tornado.source_status', '');

CREATE FUNCTION tornado.create_source(name text, wrapper text, target regclass, options jsonb = '{}',
                                      replace boolean = false) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_create_source';
COMMENT ON FUNCTION tornado.create_source IS 'defines a connection that fills a stream while it is active';
REVOKE ALL ON FUNCTION tornado.create_source FROM PUBLIC;

CREATE FUNCTION tornado.drop_source(name text, if_exists boolean = false) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_drop_source';
COMMENT ON FUNCTION tornado.drop_source IS 'removes a source, and keeps its rows';

CREATE FUNCTION tornado.activate(name text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_activate';
COMMENT ON FUNCTION tornado.activate IS 'turns the switch of a source on';

CREATE FUNCTION tornado.deactivate(name text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_deactivate';
COMMENT ON FUNCTION tornado.deactivate IS 'turns the switch of a source off';

CREATE FUNCTION tornado.ts_join(source text, attributes text[], within interval = NULL, newest integer = NULL)
    RETURNS SETOF record
    STABLE ROWS 10 COST 1000 LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_ts_join';
COMMENT ON FUNCTION tornado.ts_join IS 'reads the source or stream, and the columns, that its arguments name';

CREATE FUNCTION tornado.source_states()
    RETURNS TABLE (name text, owner regrole, wrapper text, target regclass, options jsonb, state text,
                   switched_on boolean, holders integer, rows bigint, bytes bigint, errors bigint,
                   last_error text)
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_source_states';
COMMENT ON FUNCTION tornado.source_states IS 'the rows of the view tornado.sources';

CREATE VIEW tornado.sources AS SELECT * FROM tornado.source_states();
COMMENT ON VIEW tornado.sources IS 'the sources of this database';
GRANT SELECT ON tornado.sources TO PUBLIC;

CREATE FUNCTION tornado.follow_source_ddl() RETURNS event_trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_follow_source_ddl';
COMMENT ON FUNCTION tornado.follow_source_ddl IS 'keeps sources in step with DDL';

CREATE EVENT TRIGGER tornado_source_drop ON sql_drop EXECUTE FUNCTION tornado.follow_source_ddl();
CREATE EVENT TRIGGER tornado_source_restore ON ddl_command_end WHEN TAG IN ('CREATE TRIGGER')
    EXECUTE FUNCTION tornado.follow_source_ddl();
ALTER EVENT TRIGGER tornado_source_drop ENABLE ALWAYS;
ALTER EVENT TRIGGER tornado_source_restore ENABLE ALWAYS;

CREATE FUNCTION tornado.execute(statement text, params jsonb = '{}', replace boolean = false)
    RETURNS SETOF jsonb
    LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_execute';
COMMENT ON FUNCTION tornado.execute IS 'runs or registers a statement in the papers'' language';

CREATE FUNCTION tornado.translate(statement text, params jsonb = NULL) RETURNS text
    STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'tornado_translate';
COMMENT ON FUNCTION tornado.translate IS 'the plain SQL for a statement in the papers'' language';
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
