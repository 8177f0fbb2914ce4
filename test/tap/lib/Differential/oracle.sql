-- What the random queries call, in plain SQL, for a database without Tornado.
CREATE EXTENSION postgis;
CREATE EXTENSION pg_trgm;
CREATE SCHEMA tornado;

-- Enough for the texts of Values.pm, whose capitals and separators are all ASCII.
CREATE FUNCTION tornado.words(text) RETURNS text[] STABLE
RETURN array_remove(string_to_array(translate(lower($1), ',-!', '   '), ' '), '');

CREATE FUNCTION tornado.words(text[]) RETURNS text[] STABLE
RETURN CASE WHEN $1 IS NOT NULL AND array_position($1, NULL) IS NULL
            THEN tornado.words(array_to_string($1, ' ')) END;

CREATE FUNCTION tornado.contains(text, VARIADIC text[]) RETURNS boolean STABLE
RETURN tornado.words($1) @> tornado.words($2);

CREATE FUNCTION tornado.overlaps(text, VARIADIC text[]) RETURNS boolean STABLE
RETURN tornado.words($1) && tornado.words($2);

CREATE FUNCTION tornado.overlaps(tsvector, tsvector) RETURNS boolean IMMUTABLE
RETURN tsvector_to_array($1) && tsvector_to_array($2);

CREATE FUNCTION tornado.inside(geometry, geometry) RETURNS boolean IMMUTABLE
RETURN ST_Covers($2, $1);

CREATE FUNCTION tornado.inside(geography, geometry) RETURNS boolean IMMUTABLE
RETURN ST_Covers($2, $1::geometry);

CREATE FUNCTION tornado.inside(geography, geography) RETURNS boolean IMMUTABLE
RETURN ST_Covers($2, $1);

CREATE FUNCTION tornado.within_distance(geography, geography, float8) RETURNS boolean IMMUTABLE
RETURN ST_DWithin($1, $2, $3);

CREATE TABLE tornado.clocks (stream regclass PRIMARY KEY, at timestamptz);

CREATE FUNCTION tornado.clock(regclass) RETURNS timestamptz STABLE
RETURN (SELECT at FROM tornado.clocks WHERE stream = $1);

CREATE FUNCTION tornado.advance_clock(regclass, timestamptz) RETURNS void
BEGIN ATOMIC
	INSERT INTO tornado.clocks VALUES ($1, $2)
	ON CONFLICT (stream) DO UPDATE SET at = greatest(clocks.at, excluded.at);
END;
