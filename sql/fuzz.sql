-- The targets of test/fuzz, on seeded mutations of their seeds.  "make fuzz" goes deeper.
\i test/lib/begin.psql
SET client_min_messages = warning;

-- Drops, repeats or replaces a few tokens, with those of any seed.
CREATE FUNCTION mutant(seed text, vocabulary text[]) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    tokens text[] = ARRAY(SELECT (regexp_matches(seed, '\w+ *|\W *', 'g'))[1]);
    place integer;
BEGIN
    LOOP
        place = 1 + floor(random() * cardinality(tokens));
        tokens[place] = CASE WHEN random() < 0.3 THEN tokens[place] ELSE '' END ||
                        CASE WHEN random() < 0.7 THEN vocabulary[1 + floor(random() * cardinality(vocabulary))] ELSE '' END;
        EXIT WHEN random() < 0.6;
    END LOOP;
    RETURN array_to_string(tokens, '');
END
$$;

CREATE FUNCTION fuzz(rounds integer) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    vocabulary text[] = ARRAY(SELECT (regexp_matches(seed, '\w+ *|\W *', 'g'))[1] FROM seeds);
    input text;
    tried integer = 0;
BEGIN
    PERFORM setseed(0.5);
    FOR input IN SELECT CASE n WHEN 1 THEN seed ELSE mutant(seed, vocabulary) END
                 FROM seeds, generate_series(1, rounds) n LOOP
        BEGIN
            PERFORM target(input);
        EXCEPTION WHEN assert_failure OR OTHERS THEN
            RETURN NEXT format('%L: %s', input, SQLERRM);
        END;
        tried = tried + 1;
    END LOOP;
    RETURN NEXT tried || ' tried';
END
$$;

\set ECHO none
\i test/fuzz/language.sql
\set ECHO all
SELECT count(tornado.translate(seed)) FROM seeds;
SELECT fuzz(1000);
DROP TABLE seeds;
DROP FUNCTION target;

\set ECHO none
\i test/fuzz/params.sql
\set ECHO all
SELECT count(registered(line[1], line[2], line[3])) FROM seeds, string_to_array(seed, E'\n') line;
SELECT fuzz(150);
\i test/lib/end.psql
