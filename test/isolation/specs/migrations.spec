# Rows that are written to a stream while a table that its queries join is migrated.  An advisory
# lock keeps them waiting until the migration has ended.

setup
{
	SET client_min_messages = warning;
	CREATE EXTENSION IF NOT EXISTS tornado CASCADE;
	CREATE TYPE kind AS ENUM ('city');
	CREATE TABLE posts (id int, town int);
	CREATE TABLE towns AS SELECT 1 AS id, 'city'::text AS kind;
	CREATE FUNCTION passes(id int) RETURNS boolean IMMUTABLE LANGUAGE plpgsql
		AS $$ BEGIN PERFORM pg_advisory_xact_lock_shared(id); RETURN true; END $$;
	DO $$ BEGIN
		PERFORM tornado.create_stream('posts');
		PERFORM tornado.register_query('q',
			'SELECT p.id FROM posts p JOIN towns t ON t.id = town WHERE kind = ''city'' AND passes(p.id)');
	END $$;
}
setup { SELECT tornado.sync(); }

teardown
{
	SET client_min_messages = warning;
	DROP TABLE posts, towns CASCADE;
	DROP TYPE kind;
	DROP FUNCTION passes;
}

session migration
step suspend { BEGIN; SELECT tornado.suspend_queries('towns'), pg_advisory_xact_lock(1); }
step suspend_both { BEGIN; SELECT tornado.suspend_queries('posts'), tornado.suspend_queries('towns'); }
step widen { ALTER TABLE towns ALTER id TYPE numeric; }
step to_enum { ALTER TABLE towns ALTER kind TYPE kind USING kind::kind; }
step resume { SELECT tornado.resume_queries('towns') + tornado.resume_queries('posts') AS resumed; }
step finish { COMMIT; }

session writer
step write { INSERT INTO posts VALUES (1, 1); }
step feed { SELECT tornado.sync(); SELECT op, data FROM tornado.results('q'); }

# The query keeps its shape, and the row waits for it.
permutation suspend widen write resume finish feed

# It needs another shape, which would come too late for the row.
permutation suspend to_enum write resume finish feed

# So writers are held back, from then on or from the start.
permutation suspend to_enum resume write finish feed
permutation suspend_both to_enum write resume finish feed
