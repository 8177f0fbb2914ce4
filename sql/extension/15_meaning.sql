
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
