-- An array of strings takes its type from its place.
\i test/lib/begin.psql

CREATE TYPE colour AS ENUM ('red', 'pale, "blue"');
CREATE TABLE listings (id int, seller uuid, colour colour, tags varchar[], price numeric);
SELECT tornado.create_stream('listings');
INSERT INTO listings VALUES (1, '00000000-0000-0000-0000-000000000001', 'red', '{a}'),
                            (2, '00000000-0000-0000-0000-000000000001', 'pale, "blue"', '{a}');
SELECT register('typed', $$
    SELECT id, cardinality(@tags) AS tags FROM listings, unnest(@words) word
    WHERE seller = ANY (@sellers) AND colour = ANY (@colours) AND tags && @tags
$$, 'changes', '{"words": ["w"], "sellers": ["00000000-0000-0000-0000-000000000001", null], "colours": ["red"], "tags": ["a"]}') IS NOT NULL;
SELECT news('typed');
ALTER TABLE listings RENAME TO offers;
SELECT tornado.set_params('typed', '{"colours": ["pale, \"blue\""]}');
SELECT news('typed');

SELECT refusal(format('SELECT tornado.run_query(%L, %L)', 'SELECT FROM offers WHERE ' || condition, '{"v": ["x"]}'))
FROM unnest(ARRAY['seller = ANY (@v)', 'colour = ANY (@v) AND nothing', 'id = true AND tags && @v']) condition;

-- An operator that runs into a parameter
SELECT tornado.run_query('SELECT id FROM offers WHERE price>@price', '{"price": 1}');

\i test/lib/end.psql
