-- Runs first: the other scripts share this database.
SET client_min_messages = warning;
CREATE EXTENSION tornado CASCADE;

SELECT extname FROM pg_extension ORDER BY extname;
