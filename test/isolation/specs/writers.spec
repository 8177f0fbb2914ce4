# Transactions that overlap: results follow the commits, and nobody waits for an open transaction.

setup
{
	SET client_min_messages = warning;
	CREATE EXTENSION IF NOT EXISTS tornado CASCADE;
	CREATE TABLE posts (id int, n int DEFAULT 0);
	CREATE TABLE topics (id int);
	CREATE PROCEDURE register(name text, query text, emit text = NULL) LANGUAGE plpgsql
		AS $$ BEGIN PERFORM tornado.register_query(name, query, emit => emit); END $$;
	CREATE FUNCTION feed(name text) RETURNS text LANGUAGE sql AS $$
		SELECT tornado.sync();
		SELECT string_agg(op || ' ' || data, ', ' ORDER BY seq) FROM tornado.results($1) $$;
	DO $$ BEGIN PERFORM tornado.create_stream('posts'); END $$;
}

teardown
{
	SET client_min_messages = warning;
	DROP TABLE posts, topics CASCADE;
	DROP ROUTINE register, feed;
}


session a
setup { CALL register('join', 'SELECT id FROM posts JOIN topics USING (id)', 'changes');
	CALL register('rows', 'SELECT id, n FROM posts', 'changes'); }
step a_begin { BEGIN; }
step a_insert { INSERT INTO posts VALUES (1); }
step a_update { UPDATE posts SET n = n + 1; }
step a_untopic { DELETE FROM topics; }
step a_lock { LOCK topics; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_begin { BEGIN; }
step b_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM posts; }
step b_serializable { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step b_insert { INSERT INTO posts VALUES (2); }
step b_topics { INSERT INTO topics VALUES (1), (2); }
step b_update { UPDATE posts SET n = n + 10; }
step b_truncate { TRUNCATE posts; }
step b_commit { COMMIT; }

session reader
step rows { SELECT feed('rows'); }
step join { SELECT feed('join'); }
step wait { SELECT op, data FROM tornado.results('rows', wait => '20 s'); }

# The transaction that began first commits last, and is not skipped.
permutation a_begin a_insert b_insert rows a_commit rows
permutation a_begin a_insert b_serializable b_insert b_commit a_rollback rows

# Two updates of one row come in the order in which they got it.
permutation a_insert b_begin a_begin a_update b_update a_commit b_commit rows

# A pair whose halves neither transaction could see is found once.
permutation a_begin b_begin a_insert b_topics a_commit join b_commit join
permutation a_begin b_begin a_insert b_topics b_commit a_commit join
permutation b_topics a_begin a_untopic b_insert a_commit join

# TRUNCATE also takes the rows that its snapshot does not show.
permutation b_snapshot a_insert rows b_truncate b_insert b_commit rows

# A locked table delays only the queries that read it, and they miss nothing.
permutation b_topics join a_begin a_lock b_insert wait a_commit join
