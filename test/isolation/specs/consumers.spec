# Sessions that share a consumer get different results, and never wait for each other.

setup
{
	SET client_min_messages = warning;
	CREATE EXTENSION IF NOT EXISTS tornado CASCADE;
}

# The ends of the last permutation's queries are not for these consumers.
setup
{
	DO $$ BEGIN PERFORM tornado.sync(); END $$;
	CREATE TABLE posts (id int);
	CREATE FUNCTION taken(name text, max_rows integer) RETURNS text LANGUAGE sql AS $$
		SELECT string_agg(query || ' ' || (data->>'id'), ', ' ORDER BY seq) FROM tornado.consume($1, $2) $$;
	DO $$ BEGIN
		PERFORM tornado.create_stream('posts');
		PERFORM tornado.register_query('low', 'SELECT id FROM posts WHERE id < 10'),
			tornado.register_query('high', 'SELECT id FROM posts WHERE id >= 10'),
			tornado.create_consumer('ordered', ARRAY['low', 'high']),
			tornado.create_consumer('unordered', ARRAY['low', 'high'], ordered => false);
	END $$;
	INSERT INTO posts VALUES (1), (2), (3), (11), (12);
}

teardown
{
	SET client_min_messages = warning;
	DO $$ BEGIN PERFORM tornado.drop_consumer(name) FROM tornado.consumers; END $$;
	DROP TABLE posts CASCADE;
	DROP FUNCTION taken;
}

session a
setup { DO $$ BEGIN PERFORM tornado.sync(); END $$; BEGIN; }
step a_ordered { SELECT taken('ordered', 1); }
step a_ordered_all { SELECT taken('ordered', 100); }
step a_unordered { SELECT taken('unordered', 2); }
step a_create { DO $$ BEGIN PERFORM tornado.create_consumer('new', ARRAY['once'], from_start => true); END $$; }
step a_stranger { SET LOCAL ROLE pg_signal_backend; DO $$ BEGIN PERFORM tornado.create_consumer('stranger'); END $$; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_begin { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM posts; }
step b_ordered { SELECT taken('ordered', 100); }
step b_unordered { SELECT taken('unordered', 100); }
step b_register { DO $$ BEGIN PERFORM tornado.register_query('once', 'SELECT id FROM posts', emit => 'changes'); END $$; }
step b_new { SELECT taken('new', 100); }
step b_insert { INSERT INTO posts VALUES (4), (13); }
step b_sync { DO $$ BEGIN PERFORM tornado.sync(); END $$; }
step b_pending { SELECT name, pending FROM tornado.consumers; }
step b_drop { DO $$ BEGIN PERFORM tornado.drop_consumer('ordered'); END $$; }
step b_commit { COMMIT; }

# A query's later results wait for the session that holds an earlier one; other queries' do not.
permutation a_ordered b_ordered b_insert b_sync b_ordered a_commit b_ordered b_pending
permutation a_ordered b_ordered a_rollback b_ordered
permutation a_ordered_all b_insert b_sync b_ordered b_pending a_rollback b_ordered

# Without order they do not wait; and two transactions can finish a batch between them.
permutation a_unordered b_unordered a_rollback b_unordered
permutation b_begin a_unordered b_unordered a_commit b_commit b_unordered b_pending

# An old snapshot does not bring back what another session has taken.
permutation b_begin a_ordered a_commit b_ordered b_commit

# Results that come between a consumer's creation and its commit are neither lost nor doubled.
permutation b_register b_sync a_create b_insert b_sync a_commit b_new

# Nor does a consumer collect, before its commit, what its owner may not read.
permutation a_stranger b_insert b_sync a_commit b_pending

# A drop waits for those who hold results.
permutation a_ordered b_drop a_commit b_pending
