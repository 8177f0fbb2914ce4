-- The translator either refuses a statement properly, or gives SQL that needs no more translating.
\ir common.psql
CREATE TABLE tweets (id int PRIMARY KEY, loc geometry(Point, 4326), t timestamptz, body text);
CREATE TABLE position (name text, x float8, y float8, loc geography, t timestamp);
CREATE TABLE camloc (name text, attribute text, x float8, y float8, area geometry);
SELECT FROM tornado.create_stream('tweets') a,
            tornado.create_stream('position', object_column => 'name') b;

CREATE TABLE seeds AS SELECT unnest(ARRAY[
    'REGISTER QUERY q AS SELECT * FROM CamLoc AS O, Tweets AS T WHERE WITHIN_DISTANCE(T, O, Radius) and INSIDE (T, @here) and OVERLAPS(T.text, O.name);',
    'RUN QUERY q AS SELECT kNN FROM Tweets AS V WHERE CONTAINS(V.text, "Taxi", "a ""b""") and kNN.k=5 and kNN.Focal (@here);',
    'SELECT T.id, P.text FROM Tweets T, Position P WHERE kNN.k=@radius AND kNN.Focal(T) AND P.x BETWEEN 1 AND 2',
    'MASTER Position ACTIVATE CamLoc.Name FROM Position[now],CamLoc WHERE distance(CamLoc.X,CamLoc.Y,Position.X,Position.Y)<10',
    'MASTER Position SELECT * FROM(SELECT Name FROM Position[1msec] UNION SELECT T.text FROM Tweets[1min] T, Position[now])AS A',
    'SELECT V FROM (SELECT * FROM Position[now], CamLoc) TS JOIN CamLoc.Attribute, ''t'' AS V, W date IN CamLoc.Name[1.5 min]',
    'SELECT * FROM CamLoc C WHERE x > 0 /* why */ TS JOIN attribute AS v IN name[now] ORDER BY 1 -- end',
    'WITH w AS (SELECT DISTINCT T FROM Tweets T[@span]) SELECT count(*) FROM (w LEFT JOIN CamLoc ON RELATED(name, "x")) GROUP BY y',
    'SELECT (ARRAY[x])[1], E''\\'' IS DISTINCT FROM $q$"é$q$ AS "from" FROM ONLY CamLoc WHERE EXISTS (SELECT FROM Tweets[now])'
]) AS seed;

CREATE FUNCTION target(input text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    params jsonb = '{"Radius": 2, "span": "1 min", "here": {"type": "Point", "coordinates": [1, 2]}}';
    sql text;
    again text;
BEGIN
    BEGIN
        sql = tornado.translate(input, params);
    EXCEPTION WHEN OTHERS THEN
        ASSERT is_refusal(SQLSTATE, SQLERRM), SQLERRM;
        RETURN;
    END;
    sql = coalesce((regexp_match(sql, '^SELECT tornado.register_query\(.*?, (\$\w*\$)(.*?)\1'))[2], sql);
    again = tornado.translate(sql, params);
    ASSERT again = sql, format('%s became %s', sql, again);
END
$$;
