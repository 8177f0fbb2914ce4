\echo Use "CREATE EXTENSION tornado CASCADE" to load this file. \quit

GRANT USAGE ON SCHEMA tornado TO PUBLIC;
