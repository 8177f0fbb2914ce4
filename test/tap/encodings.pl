# Continuous queries in databases that are not UTF-8.
use strict;
use warnings FATAL => 'all';
use utf8;

use Encode qw(decode encode);
use Test::More;
use TornadoTest qw(start_node stop_node);

my $node = start_node('encodings', extension => 0);

# A keyword, and a text that has it in another case where the encoding has cases.
my %samples = (
	LATIN1 => [ 'größe', 'Die GRÖSSE, "café"' ],
	WIN1251 => [ 'потоп', 'ПОТОП в городе' ],
	EUC_JP => [ '洪水', '東京で洪水' ],
	SQL_ASCII => [ 'flood', 'FLOOD près d’ici' ]);

for my $encoding (sort keys %samples)
{
	my ($keyword, $text) = @{ $samples{$encoding} };
	my $run = sub {
		return decode('UTF-8', $node->safe_psql($encoding, encode('UTF-8', "SET client_encoding = UTF8;\n$_[0]")));
	};

	$node->safe_psql('postgres', qq{CREATE DATABASE "$encoding" TEMPLATE template0 ENCODING '$encoding' LOCALE 'C'});
	my $heard = $run->(
		qq{CREATE EXTENSION tornado CASCADE;
		CREATE TABLE posts (id int, geom geometry, body text);
		CREATE TABLE subs AS SELECT ARRAY['$keyword'] AS "$keyword";
		SELECT tornado.create_stream('posts');
		SELECT tornado.register_query('$keyword', 'SELECT body AS "$keyword" FROM posts WHERE tornado.contains(body, \@word)',
			'{"word": "$keyword"}', channel => '$keyword');
		SELECT tornado.register_query('joined',
			'SELECT body FROM posts JOIN subs ON tornado.overlaps(body, VARIADIC "$keyword")', emit => 'changes');
		SELECT tornado.register_query('raises', 'SELECT body::int FROM posts WHERE id = 1');
		SELECT tornado.listen('$keyword');
		INSERT INTO posts VALUES (1, NULL, '$text'), (2, NULL, 'other');
		SELECT tornado.sync();
		SELECT 1});
	my $json = $text =~ s/"/\\"/gr;

	ok(index($heard, qq("data":{"$keyword":"$json"})) >= 0, "$encoding: the notification has the text");
	ok( $run->(
			qq{SELECT (SELECT array_agg(data->>'$keyword') FROM tornado.results('$keyword')) = ARRAY['$text'],
				(SELECT array_agg(data->>'body') FROM tornado.answer('joined')) = ARRAY['$text'],
				(SELECT strpos(last_error, '$text') > 0 FROM tornado.queries WHERE name = 'raises')}) eq 't|t|t',
		"$encoding: so have the feed, the answer and an error");
}

stop_node($node);
done_testing();
