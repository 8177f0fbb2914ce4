-- Ten million subscriptions beside one million.  Needs about 4 GB of memory.
SELECT bench.scaled(50) AS batches, bench.scaled(10000000) AS many \gset
SELECT format('scale: %s and %s subscriptions, %s posts; each answer is checked', bench.commas(:many / 10),
              bench.commas(:many), bench.commas(:batches * 10000));

\ir posts.psql
\ir trial.psql

CALL trial('one million', 'box_near_town() AS area, keywords(1 + id % 3, 100) AS keywords');

-- With the first of these a post has ten times the results, and with the second as many as before.
CALL trial('ten million, boxes as large', 'box_near_town() AS area, keywords(1 + id % 3, 100) AS keywords', size => :many);
CALL trial('ten million, a tenth the area',
           'ST_Expand(near_town(bench.zipf(1, 500)), (0.01 + 0.2 * random()) / sqrt(10), (0.01 + 0.2 * random()) / sqrt(10))
            AS area, keywords(1 + id % 3, 100) AS keywords', size => :many);

TABLE report;
SELECT bench.figure(label || ': time per post', seconds / first_value(seconds) OVER in_order, 'times') || E'\n' ||
       bench.figure(label || ': memory', memory / 2.0 ^ 20, 'MB')
FROM trials WINDOW in_order AS (ORDER BY number);
