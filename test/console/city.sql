-- A made-up city, on a made-up island in the Atlantic, with the tables that the papers' queries read.
-- CALL city.live() sets it going.  Places are worked out in metres from its centre.
SET client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS tornado CASCADE;
CREATE SCHEMA city;
SELECT setseed(0.25);

CREATE FUNCTION city.on_globe(shape geometry) RETURNS geometry IMMUTABLE
RETURN ST_SetSRID(ST_TransScale(ST_Rotate(shape, 0.3), -14 * 87700, 38 * 111000, 1 / 87700.0, 1 / 111000.0), 4326);

CREATE FUNCTION city.at(x float8, y float8) RETURNS geometry IMMUTABLE
RETURN ST_SnapToGrid(city.on_globe(ST_Point(x, y)), 1e-6);

CREATE FUNCTION city.any_of(choices text[]) RETURNS text
RETURN choices[1 + floor(random() * cardinality(choices))];

-- Mostly near 0, and never as far as the reach.
CREATE FUNCTION city.scatter(reach float8) RETURNS float8 RETURN reach * (random() + random() + random() - 1.5) / 1.5;

-- An uneven disc
CREATE FUNCTION city.blob(x float8, y float8, radius float8) RETURNS geometry IMMUTABLE
RETURN (SELECT ST_MakePolygon(ST_MakeLine(ST_Point(x + r * cos(a), y + r * sin(a)) ORDER BY n))
        FROM generate_series(0, 240) n, radians(n % 240 * 1.5) a,
             float8(radius * (1 + 0.07 * sin(3 * a + x) + 0.05 * sin(5 * a + 1) + 0.02 * sin(11 * a + y)
                              + 0.008 * sin(29 * a))) r);

CREATE TABLE city.backdrop AS
WITH island AS (SELECT city.blob(0, 0, 3700) AS land),
parks AS (SELECT ST_Collect(ARRAY[city.blob(-1500, 1500, 520), city.blob(1750, -1250, 430),
                                  city.blob(500, 2750, 380), city.blob(-1000, -2600, 450)]) AS green),
streets AS (SELECT n % 4 = 0 AS is_main, ST_Intersection(ST_Buffer(land, -180), line) AS geom
            FROM island, generate_series(-16, 16) n,
                 unnest(ARRAY[ST_MakeLine(ST_Point(250 * n, -5000), ST_Point(250 * n, 5000)),
                              ST_MakeLine(ST_Point(-5000, 250 * n), ST_Point(5000, 250 * n))]) line)
SELECT city.on_globe(geom) AS geom, color, width
FROM (SELECT 1, land, '#f1f0eb', 0 FROM island
      UNION ALL SELECT 2, geom, '#ffffff', CASE WHEN is_main THEN 3.5 ELSE 1.2 END FROM streets
      UNION ALL SELECT 3, ST_ExteriorRing(ST_Buffer(land, -180)), '#ffffff', 3.5 FROM island
      UNION ALL SELECT 4, green, '#dbe8d3', 0 FROM parks) parts (layer, geom, color, width)
ORDER BY layer;

CREATE TABLE city.sights AS
SELECT name, 2500 * sqrt(n / 14.0) * cos(2.4 * n) AS x, 2500 * sqrt(n / 14.0) * sin(2.4 * n) AS y
FROM unnest('{Cathedral,Market,Museum,Aquarium,Opera,Castle,Gallery,Planetarium,Zoo,Arboretum,Stadium,Observatory,Lighthouse,Harbour}'::text[])
     WITH ORDINALITY AS sight (name, n);

CREATE TABLE districts (name text PRIMARY KEY, area geometry(Polygon, 4326));
INSERT INTO districts
SELECT name, city.on_globe(ST_Intersection(city.blob(0, 0, 3700), ST_MakeEnvelope(west, south, east, north)))
FROM (VALUES ('Old Town', -1125, -1125, 1125, 1125), ('Northside', -5000, 1125, 5000, 5000),
             ('Southside', -5000, -5000, 5000, -1125), ('West End', -5000, -1125, -1125, 1125),
             ('Docks', 1125, -1125, 5000, 1125)) district (name, west, south, east, north);

CREATE TABLE osmdata (id serial PRIMARY KEY, loc geometry(Point, 4326), text text);
INSERT INTO osmdata (loc, text) SELECT city.at(x, y), name || ' attraction' FROM city.sights;
INSERT INTO osmdata (loc, text)
SELECT city.at(city.scatter(3000), city.scatter(3000)), city.any_of('{Cafe,Bakery,Pharmacy,Hotel,Bookshop}')
FROM generate_series(1, 300);

CREATE TABLE tweets (id bigserial PRIMARY KEY, loc geometry(Point, 4326), t timestamptz DEFAULT now(), text text);
CREATE TABLE vehicles (id integer, loc geometry(Point, 4326), t timestamptz DEFAULT now(), text text);
CREATE TABLE position (name text, x float8, y float8, t timestamptz DEFAULT now(),
                       loc geometry(Point, 4326) GENERATED ALWAYS AS (city.at(x, y)) STORED);
CREATE TABLE frames (camera text, video text, t timestamptz DEFAULT now());
SELECT tornado.create_stream('tweets', retention => '3 min'),
       tornado.create_stream('vehicles', object_column => 'id', retention => '90 s'),
       tornado.create_stream('position', object_column => 'name', retention => '90 s'),
       tornado.create_stream('frames', text_column => 'video', retention => '30 s');

-- A camera is a source that reads a table with one row: what its lens sees now.
CREATE TABLE camloc AS
SELECT 'Camera' || n AS name, text 'video' AS attribute, x, y, city.at(x, y) AS loc
FROM generate_series(1, 12) n, float8(1700 * cos(n * pi() / 6)) x, float8(1700 * sin(n * pi() / 6)) y;
CREATE TABLE city.lenses (camera text, n bigint DEFAULT 0, video text) PARTITION BY LIST (camera);
SELECT format('CREATE TABLE city.%s PARTITION OF city.lenses FOR VALUES IN (%L)', name, name),
       format('INSERT INTO city.lenses (camera) VALUES (%L)', name),
       format($$SELECT tornado.create_source(%L, 'table', 'frames', %L)$$, name,
              jsonb_build_object('relation', 'city.' || name, 'cursor', 'n', 'source_column', 'camera', 'poll', '250 ms'))
FROM camloc \gexec

-- Where something is that has gone so far around a block of streets
CREATE FUNCTION city.on_route(route integer, metres float8, OUT x float8, OUT y float8) IMMUTABLE
BEGIN ATOMIC
    SELECT west + least(d, w) - least(greatest(d - w - h, 0), w),
           south + least(greatest(d - w, 0), h) - greatest(d - 2 * w - h, 0)
    FROM float8(250 * (route * 7 % 13 - 9)) west, float8(250 * (route * 5 % 11 - 9)) south,
         float8(250 * (2 + route % 5)) w, float8(250 * (3 + route % 7)) h,
         float8((metres + 977 * route)::numeric % (2 * w + 2 * h)::numeric) d;
END;

-- A tenth of a second's posts.  Most come from a festival, which wanders around the city.
CREATE FUNCTION city.post(seconds float8) RETURNS void BEGIN ATOMIC
    INSERT INTO tweets (loc, text)
    SELECT city.at(1800 * cos(seconds / 25) + city.scatter(650), 1800 * sin(seconds / 25) + city.scatter(650)),
           city.any_of('{Great,Loud,Endless,Wild,Late}') || ' ' ||
           city.any_of('{music,drums,dancing,fireworks,crowds}') || ' at a festival'
    FROM generate_series(1, 14)
    UNION ALL
    SELECT city.at(city.scatter(3000), city.scatter(3000)),
           city.any_of('{Waiting for,Looking for,Dreaming of,Tired of}') || ' ' ||
           city.any_of('{coffee,lunch,rain,sunshine,traffic,a bus}')
    FROM generate_series(1, 4)
    UNION ALL
    SELECT city.at(x + city.scatter(320), y + city.scatter(320)),
           format(city.any_of('{The %s is packed,No queue at the %s,Loved the %s,The %s closes early today,Skip the %s}'),
                  lower(name))
    FROM city.sights WHERE random() < 0.07;
END;

-- What reports once a second
CREATE FUNCTION city.move(seconds float8) RETURNS void BEGIN ATOMIC
    INSERT INTO vehicles (id, loc, text)
    SELECT n, city.at(x, y), (ARRAY['Yellow Taxi Company', 'Island Taxi Company', 'City Bus'])[1 + n % 3]
    FROM generate_series(1, 120) n, city.on_route(n, seconds * (15 + n % 10));
    UPDATE city.lenses SET n = n + 1, video = format('frame %s of %s', n + 1, camera);
    INSERT INTO position (name, x, y)
    SELECT chr(64 + n), 1600 * cos(seconds / 15 + 2 * n), 1600 * sin(seconds / 15 + 2 * n)
    FROM generate_series(1, 3) n;
END;

-- The residents' alerts give the evaluators work to share.
CREATE TABLE subscriptions AS
SELECT n AS id, ST_Expand(city.at(city.scatter(3000), city.scatter(3000)), 0.001 + 0.003 * random()) AS area,
       ARRAY[city.any_of('{wild,late,loud,tired,waiting}'), city.any_of('{drums,fireworks,crowds,rain,traffic}')] AS keywords
FROM generate_series(1, 3000) n;

-- A sink keeps the vehicles' visits to the districts in a table, and a dispatcher consumes them.
CREATE TABLE city.visit_log (op text, id integer, district text, event_time timestamptz, since timestamptz);
CREATE FUNCTION city.log_visits() RETURNS void BEGIN ATOMIC
    SELECT tornado.register_query('visits', 'SELECT v.id, d.name AS district, v.loc
FROM vehicles_latest v JOIN districts d
  ON tornado.inside(v.loc, d.area)', key => '{id,district}', keep => '1 hour');
    SELECT tornado.create_sink('visit_log', 'table', '{"relation": "city.visit_log"}', queries => '{visits}');
    SELECT tornado.create_consumer('dispatcher', queries => '{visits}');
END;

CREATE PROCEDURE city.live() LANGUAGE plpgsql AS $$
DECLARE
    start timestamptz = clock_timestamp();
BEGIN
    PERFORM tornado.register_query('alerts', 'SELECT s.id AS subscription, t.text, t.loc
FROM tweets t JOIN subscriptions s
  ON ST_Intersects(s.area, t.loc)
 AND tornado.contains(t.text, VARIADIC s.keywords)', keep => '1 min');
    PERFORM city.log_visits();
    COMMIT;
    FOR tick IN 0..2000000000 LOOP
        PERFORM city.post(tick / 10.0);
        IF tick % 10 = 0 THEN
            PERFORM city.move(tick / 10.0);
        END IF;
        IF tick % 100 = 99 THEN
            PERFORM FROM tornado.consume('dispatcher');
        END IF;
        COMMIT;
        PERFORM pg_sleep_until(start + tick * interval '0.1 s');
    END LOOP;
END
$$;
