-- PostGIS is found in any schema, off the search path, and again after it was dropped.
\set original :DBNAME
CREATE DATABASE regression_geo_schema TEMPLATE template0;
\connect regression_geo_schema
SET client_min_messages = warning;

-- Lines are always left to PostGIS.
\set calls 'SELECT tornado.inside(''LINESTRING(1 1,2 1)'', ''POLYGON((0 0,9 0,0 9,0 0))''), tornado.within_distance(''SRID=4326;LINESTRING(0 0,0 1)'', ''SRID=4326;POINT(1 0)'', 1000)'

CREATE SCHEMA "Spatial things";
CREATE EXTENSION postgis SCHEMA "Spatial things";
CREATE EXTENSION tornado CASCADE;
CREATE FUNCTION public.st_covers("Spatial things".geometry, "Spatial things".geometry)
    RETURNS boolean RETURN false;
:calls;

DROP EXTENSION postgis CASCADE;
CREATE EXTENSION tornado CASCADE;
:calls;

\connect :original
DROP DATABASE regression_geo_schema WITH (FORCE);
