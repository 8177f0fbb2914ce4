# Registrations that overlap with writes and with each other.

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
step a_begin { BEGIN; }
step a_register { CALL register('a', 'SELECT id FROM posts WHERE id > 0', 'changes'); }
step a_join { CALL register('a', 'SELECT id FROM posts JOIN topics USING (id)', 'changes'); }
step a_unregister { SELECT tornado.unregister_query('a'); }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_begin { BEGIN; }
step b_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM posts; }
step b_insert { INSERT INTO posts VALUES (2); }
step b_topic { INSERT INTO topics VALUES (2); }
step b_sibling { CALL register('b', 'SELECT id FROM posts WHERE id > 1', 'changes'); }
step b_join { CALL register('b', 'SELECT id FROM topics JOIN posts USING (id)', 'changes'); }
step b_same { CALL register('a', 'SELECT id FROM posts WHERE id > 0', 'changes'); }
step b_other { CALL register('a', 'SELECT n FROM posts'); }
step b_unregister { SELECT tornado.unregister_query('b'); }
step b_unregister_a { SELECT tornado.unregister_query('a', if_exists => true); }
step b_drop { SELECT tornado.drop_stream('posts'); }
step b_commit { COMMIT; }

session reader
step idle { SELECT tornado.sync(); }
step feed_a { SELECT feed('a'); }
step feed_b { SELECT feed('b'); }
step drop_stream { SELECT tornado.drop_stream('posts'); ALTER TABLE posts DROP id; }

# A row that overlaps with the registration is in the answer once, whichever commits first.
permutation b_begin b_insert a_register feed_a b_commit feed_a
permutation a_begin a_register b_insert a_commit feed_a
permutation b_snapshot a_register b_insert b_commit feed_a

# So is a row of a table that was not followed until then.
permutation b_insert b_begin b_topic a_join b_commit feed_a
permutation b_insert a_begin a_join b_topic a_commit feed_a
permutation b_insert b_snapshot a_join feed_a b_topic b_commit feed_a

# Two queries make their common shape at once.
permutation a_begin a_register b_sibling a_commit b_insert feed_a feed_b
permutation a_begin a_register b_sibling a_rollback b_insert feed_b
permutation b_snapshot a_register b_sibling b_commit b_insert feed_a feed_b

# The last query of a shape, or the last to join a table, goes while another comes.
permutation a_register idle a_begin a_unregister b_sibling a_commit b_insert feed_b
permutation a_register b_begin b_sibling a_unregister b_commit b_insert feed_b
permutation a_register b_snapshot a_unregister b_sibling b_commit b_insert feed_b
permutation a_join idle a_begin a_unregister b_join a_commit b_insert b_topic feed_b
permutation a_join b_begin b_join a_unregister b_commit b_insert b_topic feed_b

# The last two go at once, and leave nothing that depends on the table.
permutation a_register b_sibling a_begin b_begin a_unregister b_unregister a_commit b_commit idle drop_stream

# One name in two transactions
permutation a_begin a_register b_same a_commit b_insert feed_a
permutation a_begin a_register b_other a_commit
permutation a_register idle a_begin a_unregister b_unregister_a a_commit feed_a

# A stream is not dropped from under a registration.
permutation a_begin a_register b_drop a_commit
permutation b_begin b_drop a_register b_commit
