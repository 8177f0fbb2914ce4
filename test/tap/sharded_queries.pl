# The life of a query on a hub: what is refused, changes, ends and errors, a restore, and a node that is lost.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Sharded qw(start_member define_server partition_sql);
use Test::More;
use TornadoTest qw(stop_node feed literal rows selected summed);

my ($hub, $odd, $even) = map { start_member($_) } qw(hub odd even);
my %seen;

sub run
{
	my ($sql) = @_;

	return $hub->safe_psql('postgres', "$sql; SELECT FROM tornado.sync()");
}

sub register
{
	my ($name, $select, @arguments) = @_;

	return 'SELECT FROM tornado.register_query(' . join(', ', literal($name), literal($select), @arguments) . ')';
}

# The results since the last call; sorted, since nodes have no order among them.
sub news
{
	my ($name) = @_;
	my @feed = feed($hub, $name);
	my @news = sort { $a cmp $b } @feed[ ($seen{$name} // 0) .. $#feed ];

	$seen{$name} = @feed;
	return join '; ', @news;
}

sub refused
{
	my ($sql, $reason) = @_;

	return like(($hub->psql('postgres', $sql))[2], $reason, "refused: $reason");
}

sub shard_sql
{
	my ($stream) = @_;

	return partition_sql($stream, 'odd', 'IN (1)') . partition_sql($stream, 'even', 'IN (0)');
}

# A stream that outgrows its server keeps its queries.
define_server($hub, $_) for $odd, $even;
$_->safe_psql('postgres', 'CREATE ROLE alice') for $hub, $odd, $even;
run(q{
	CREATE TABLE posts (id int, geom geometry DEFAULT 'POINT(0 0)', t timestamptz DEFAULT now(), body text,
		size int GENERATED ALWAYS AS (length(body)) STORED) PARTITION BY LIST ((id % 2));
	CREATE TABLE posts_here PARTITION OF posts DEFAULT;
	GRANT SELECT ON posts TO alice;
	SELECT tornado.create_stream('posts', object_column => 'id');
	INSERT INTO posts (id, body) VALUES (1, 'a'), (2, 'bb');}
	  . register('sized', 'SELECT id FROM posts WHERE size <= @size', q{'{"size": 2}'}, "'changes'", "channel => 'sized'"));
news('sized');
run(qq{
	SELECT tornado.add_node('odd'), tornado.add_node('even');
	BEGIN;
	ALTER TABLE posts DETACH PARTITION posts_here;
	${\ shard_sql('posts') }
	SELECT tornado.create_stream('posts', object_column => 'id', replace => true);
	COMMIT});
run('INSERT INTO posts (id, body) SELECT id, body FROM posts_here');
is(news('sized'), 'add {"id": 1}; add {"id": 2}; remove {"id": 1}; remove {"id": 2}', 'a query moves with its stream');
is(run("SELECT count(*) FROM pg_trigger WHERE tgrelid IN (SELECT relid FROM pg_partition_tree('posts'))"),
	0, 'and the hub captures nothing of it');

# What JSON loses of a row comes from the nodes too.
my $measured = 'SELECT id, ST_MakePointM(id / 30.0, 1, id) AS place FROM posts';
run(register('measured', $measured, "emit => 'changes'") . "; SELECT tornado.materialize('measured', 'measured')");
is(run('SELECT * FROM measured ORDER BY id'), run("$measured ORDER BY id"), 'a table sink gets exact values');
run(q{DROP TABLE measured; SELECT tornado.unregister_query('measured')});
like(run("SELECT tornado.explain_query('sized')"), qr/on each node/, 'explain_query says where it runs');

like(
	run("LISTEN sized; INSERT INTO posts (id, body) VALUES (3, 'c'), (4, 'dddd'); SELECT tornado.sync(); SELECT 1"),
	qr/payload "\{"query":"sized","seq":\d+,"op":"add","data":\{"id":3\}\}"/, 'the hub notifies');
news('sized');
run(q{SELECT tornado.set_params('sized', '{"size": 4}')});
is(news('sized'), 'add {"id": 4}', 'new parameters send only the difference');
run(register('sized', 'SELECT id FROM posts WHERE id > 1', "emit => 'changes'", 'replace => true'));
is(news('sized'), 'remove {"id": 1}', 'and so does a replacement');

my $nearest = 'SELECT id FROM posts ORDER BY geom <-> @here::geometry, id DESC LIMIT @k';
run(register('nearest', $nearest, q{'{"here": "POINT(1 1)", "k": 1}'}));
is_deeply([ summed(feed($hub, 'nearest')) ], ['{"id": 4}'], 'the hub chooses the nearest');
run(q{SELECT tornado.set_params('nearest', '{"k": 3}')});
is_deeply([ summed(feed($hub, 'nearest')) ], [ map { qq({"id": $_}) } 2 .. 4 ], 'and more of them');

run(register('odd one', 'SELECT 10 / (id - 5) AS x, repeat(body, 20000) AS long FROM posts'));
run("INSERT INTO posts (id, body) VALUES (5, 'e'), (6, 'f')");
is(news('odd one'), 'add {"x": 10, "long": "' . 'f' x 20000 . '"}; error {"message": "division by zero"}',
	'large results and errors come through');
run("SELECT tornado.unregister_query('odd one')");
is(news('odd one'), 'end {"reason": "unregistered"}', 'unregistering ends the feed');

run(register('recent', q{SELECT id FROM posts WHERE t > now() - interval '1 s' AND id > 6}, "emit => 'changes'") . ';'
	  . register('brief', 'SELECT id FROM posts WHERE id = 1', "emit => 'changes'", "ttl => '2 s'"));
run('INSERT INTO posts (id) VALUES (7), (8)');
$hub->poll_query_until('postgres', "SELECT count(*) = 4 FROM tornado.results('recent')");
is(news('recent'), 'add {"id": 7}; add {"id": 8}; remove {"id": 7}; remove {"id": 8}', 'windows close by themselves');
ok($hub->poll_query_until('postgres', "SELECT state = 'expired' FROM tornado.queries WHERE name = 'brief'"), 'a query expires');
run('SELECT');
is($odd->safe_psql('postgres', "SELECT count(*) FROM tornado.queries WHERE name ~ 'brief|odd one'"),
	0, 'the nodes run neither any more');
run(register('brief', 'SELECT id FROM posts WHERE id = 2', "emit => 'changes'", 'replace => true'));
is_deeply([ summed(grep { !/^end/ } feed($hub, 'brief')) ], ['{"id": 2}'], 'replacing it starts it again');

my $function = 'CREATE FUNCTION twice(int) RETURNS int IMMUTABLE RETURN 2 * $1';
$_->safe_psql('postgres', $function) for $hub, $even;
run(register('twice', 'SELECT twice(id) FROM posts'));
like(news('twice'), qr/^end .*failed.*on node \\"odd\\": function public.twice\(integer\) does not exist/,
	'what a node lacks fails the query');
$odd->safe_psql('postgres', $function);
run(register('twice', 'SELECT twice(id) FROM posts', 'replace => true'));
run('INSERT INTO posts (id) VALUES (9)');
is(news('twice'), 'add {"twice": 18}', 'until it is replaced');

# A joined table is copied anew if it was not kept up to date.
my $tagged = 'SELECT p.id, tag FROM posts p JOIN tags USING (id)';
my $tags = 'CREATE TABLE tags (id int PRIMARY KEY, tag text); GRANT SELECT, TRIGGER ON tags TO alice';
run("$tags; INSERT INTO tags VALUES (1, 'old'); SET ROLE alice;" . register('tagged', $tagged, "emit => 'changes'"));
is(news('tagged'), 'add {"id": 1, "tag": "old"}', 'a role can join what it may read on the hub');
run("DROP TABLE tags CASCADE; $tags; INSERT INTO tags VALUES (2, 'new'); SET ROLE alice;"
	  . register('tagged again', $tagged, "emit => 'changes'"));
is(news('tagged again'), 'add {"id": 2, "tag": "new"}', 'a new table of the same name is not the old one');
run("REVOKE SELECT ON tags FROM alice; INSERT INTO tags VALUES (3, 'secret')");
like(news('tagged again'), qr/^end .*failed.*permission denied for table tags"\}$/, 'losing a privilege on the hub is enough');

run(qq{
	CREATE TABLE photos (id int, geom geometry, t timestamptz) PARTITION BY LIST (id);
	${\ shard_sql('photos') }
	SELECT tornado.create_stream('photos', retention => '1 hour')});
run(q{INSERT INTO photos (id, t) VALUES (0, now()), (1, now() - interval '2 hours')});
is(run('SELECT id FROM photos'), 0, 'the nodes see to retention');

run(q{
	CREATE TABLE keyless (id int, geom geometry);
	CREATE TABLE whole (LIKE keyless); ALTER TABLE whole REPLICA IDENTITY FULL;
	CREATE TABLE derived (id int, next int GENERATED ALWAYS AS (id + 1) STORED); ALTER TABLE derived REPLICA IDENTITY FULL;
	CREATE VIEW mine AS TABLE posts;
	CREATE TABLE news (id int, geom geometry, t timestamptz, body text) PARTITION BY LIST (id);
	SELECT tornado.create_stream('news'), tornado.deduplicate('news', 1, '1 min');
	CREATE TABLE private (id int PRIMARY KEY); ALTER TABLE private ENABLE ROW LEVEL SECURITY; GRANT ALL ON private TO alice});
my $three = q{SELECT id FROM posts ORDER BY geom <-> 'POINT(0 0)'};
refused(register('no', @$_[ 1 .. $#$_ ]), $_->[0])
  for [ qr/sharded streams twice/, 'SELECT FROM posts p JOIN photos f ON ST_DWithin(p.geom, f.geom, 1)' ],
  [ qr/sharded streams twice/, 'SELECT FROM posts a, posts b' ],
  [ qr/under a negation/, 'SELECT id FROM tags WHERE id NOT IN (SELECT id FROM posts)' ],
  [ qr/Use emit => 'changes'/, 'SELECT DISTINCT body FROM posts', "emit => 'matches'" ],
  [ qr/has UNION/, 'SELECT id FROM posts UNION ALL SELECT 1' ],
  [ qr/not partitioned by its object column/, 'TABLE posts_latest' ],
  [ qr/reads the view "mine"/, 'TABLE mine' ],
  [ qr/reads the view "news_fused"/, 'SELECT FROM posts JOIN news_fused USING (id)' ],
  [ qr/no primary key/, 'SELECT FROM posts JOIN keyless USING (id)' ],
  [ qr/generated column/, 'SELECT FROM posts JOIN derived USING (id)' ],
  [ qr/model of meaning/, q{SELECT id FROM posts WHERE tornado.related(body, 'fire')} ],
  [ qr/calls ts_join/, q{SELECT v.id FROM posts p, tornado.ts_join(p.body, '{id}') v (id int)} ],
  [ qr/has an action/, 'SELECT body FROM posts', "action => 'activate'" ],
  [ qr/emits 'matches'/, "$three LIMIT 3", "emit => 'matches'" ],
  [ qr/sorts only by/, 'SELECT p.id FROM tags, LATERAL (SELECT id FROM posts ORDER BY geom <-> ST_Point(tags.id, 0), ARRAY[id] LIMIT 1) p',
	"emit => 'changes'" ],
  [ qr/nor have a primary key/, 'SELECT p.id FROM whole w, LATERAL (SELECT id FROM posts ORDER BY geom <-> w.geom LIMIT 1) p',
	"emit => 'changes'" ];
refused('SET ROLE alice;' . register('no', 'SELECT FROM posts JOIN private USING (id)'), qr/row-level security/);
refused("SELECT tornado.create_stream('photos', clock => 'event', replace => true)", qr/cannot be on the event clock/);
refused('BEGIN;' . shard_sql('news') . "SELECT tornado.create_stream('news', replace => true)", qr/sharded stream cannot be deduplicated/);
refused('CREATE TABLE photos_here PARTITION OF photos DEFAULT', qr/not a foreign table/);
refused('CREATE FOREIGN TABLE more PARTITION OF photos DEFAULT SERVER odd', qr/stands for public.more/);
refused("CREATE FOREIGN TABLE more PARTITION OF photos DEFAULT SERVER odd OPTIONS (table_name 'photos')", qr/has another partition/);
define_server($hub, $hub);
refused(partition_sql('photos', 'hub', 'IN (2)'), qr/is not a node/);

# A restored hub leaves the nodes alone until it is given them.
my $dump = PostgreSQL::Test::Utils::tempdir() . '/hub.sql';
$hub->command_ok([ qw(pg_dump --no-publications --no-subscriptions -f), $dump, 'postgres' ], 'the hub is dumped');
stop_node($hub);
$hub = start_member('restored', extension => 0);
$hub->safe_psql('postgres', 'CREATE ROLE alice;' . slurp_file($dump));
refused("SELECT tornado.add_node('odd')", qr/It is a node already/);
$_->safe_psql('postgres', 'SELECT tornado.leave_hub()') for $odd, $even;
run("INSERT INTO posts (id) VALUES (10); SELECT tornado.add_node('odd'), tornado.add_node('even')");
is_deeply([ summed(feed($hub, 'sized')) ], [ selected($hub, 'SELECT id FROM posts WHERE id > 1') ], 'its queries carry on');
is_deeply([ summed(feed($hub, 'nearest')) ], [ map { qq({"id": $_}) } 10, 8, 9 ], 'the nearest too');

$odd->stop('immediate');
run("DROP FOREIGN TABLE posts_odd, photos_odd; SELECT tornado.remove_node('odd')");
is_deeply([ summed(feed($hub, 'sized')) ], [ selected($hub, 'SELECT id FROM posts WHERE id > 1') ], 'a lost node can be removed');
is_deeply([ summed(feed($hub, 'nearest')) ], [ map { qq({"id": $_}) } 10, 6, 8 ], 'and others take the place of its nearest');
is(run('SELECT server, (SELECT count(*) FROM pg_replication_slots) FROM tornado.nodes'), 'even|1', 'no WAL is kept for it');

run(q{
	BEGIN;
	ALTER TABLE posts DETACH PARTITION posts_even;
	SELECT tornado.create_stream('posts', object_column => 'id', replace => true);
	ALTER TABLE posts ATTACH PARTITION posts_here DEFAULT;
	COMMIT;
	INSERT INTO posts (id) VALUES (11)});
is_deeply([ summed(feed($hub, 'sized')) ], [ '{"id": 11}', '{"id": 2}' ], 'a stream can come back to one server');
is_deeply([ summed(feed($hub, 'nearest')) ], [ map { qq({"id": $_}) } 11, 1, 2 ], 'with all of its queries');
is($even->safe_psql('postgres', 'SELECT count(*) FROM tornado.queries'), 0, 'and the node has none left');

stop_node($_) for $hub, $even;
done_testing();
