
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
