# A round whose results do not fit in memory gives the feed that it gives when they do.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use TornadoTest qw(start_node stop_node);

my $query = q{SELECT p.id, t.n, repeat('x', 2000) AS padding FROM posts p JOIN tags t ON t.n % p.step = 0};
my %digests;

for my $memory (qw(64kB 1GB))
{
	my $node = start_node("with_$memory", work_mem => $memory, 'tornado.evaluators' => 1, trace_sort => 'on',
		log_line_prefix => '%b ');

	# 48 MB of adds; then as many removes, of which half are cancelled by adds.
	$node->safe_psql(
		'postgres', qq{
		CREATE TABLE posts (id int, step int);
		CREATE TABLE tags AS SELECT i * 7919 % 6000 AS n FROM generate_series(1, 6000) i;
		SELECT tornado.create_stream('posts');
		SELECT tornado.register_query('wide', \$\$$query\$\$, emit => 'changes');
		SELECT tornado.sync();
		INSERT INTO posts SELECT i, 1 FROM generate_series(1, 4) i;
		SELECT tornado.sync();
		UPDATE posts SET step = 2;
		SELECT tornado.sync()});
	is( $node->safe_psql('postgres', "SELECT op, count(*) FROM tornado.results('wide') GROUP BY 1 ORDER BY 1"),
		"add|24000\nremove|12000", "$memory: only what changed is in the feed");
	is( $node->safe_psql('postgres', "SELECT sum(hashtext(data::text)) FROM tornado.answer('wide')"),
		$node->safe_psql('postgres', "SELECT sum(hashtext(to_jsonb(q)::text)) FROM ($query) q"),
		"$memory: the answer is the SELECT's");
	$digests{$memory} = $node->safe_psql('postgres',
		"SELECT md5(string_agg(op || (data - 'padding'), '' ORDER BY seq)) FROM tornado.results('wide')");
	is( scalar(() = slurp_file($node->logfile) =~ /tornado coordinator.*switching to external sort/g) > 0,
		$memory eq '64kB', "$memory: the coordinator sorts on disk only if it must");
	stop_node($node);
}
is($digests{'64kB'}, $digests{'1GB'}, 'the order is the same');

done_testing();
