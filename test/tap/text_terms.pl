# A text condition's terms never lose a row: index scans against sequential scans, in several
# encodings, on random texts made of the characters whose case is hardest to fold.
use strict;
use warnings FATAL => 'all';

use FindBin;
use lib "$FindBin::RealBin/lib";

use Test::More;
use TornadoTest qw(start_node stop_node);

my $node = start_node('text_terms');

my $common = <<'SQL';
SELECT setseed(0.5);
CREATE FUNCTION pick(choices text[], n int = 1) RETURNS text LANGUAGE sql AS $$
	SELECT coalesce(string_agg(choices[1 + floor(random() * cardinality(choices))::int], '' ORDER BY i), '')
	FROM generate_series(1, n) i $$;

-- What is wrong with the answers to a condition, in which $1 stands for each of the patterns.
CREATE FUNCTION fault(condition text, patterns text[]) RETURNS text LANGUAGE plpgsql
SET enable_seqscan = off AS $$
DECLARE
	pattern text;
	filter text;
	plan text;
	indexed bigint;
	plain bigint;
	total bigint = 0;
BEGIN
	FOREACH pattern IN ARRAY patterns LOOP
		filter = replace(condition, '$1', quote_literal(pattern));
		IF plan IS NULL THEN
			EXECUTE 'EXPLAIN (FORMAT json) SELECT FROM documents WHERE ' || filter INTO plan;
		END IF;
		EXECUTE 'SELECT count(*) FROM documents WHERE ' || filter INTO indexed;
		EXECUTE format('SELECT count(*) FILTER (WHERE %s) FROM documents', filter) INTO plain;
		IF indexed <> plain THEN
			RETURN format('%s rows, not %s, for %s', indexed, plain, filter);
		END IF;
		total = total + plain;
	END LOOP;
	RETURN CASE WHEN plan NOT LIKE '%Index Cond%' THEN 'not indexed' WHEN total < 20 THEN 'too few rows' END;
END $$;
SQL

my $texts = <<'SQL';
CREATE TABLE documents AS
SELECT 'POINT(0 0)'::geometry AS geom,
	pick(CASE WHEN i % 3 = 0 THEN '{a,I,i,k," ",-,1}' ELSE :'alphabet'::text[] END, i % 14) AS t
FROM generate_series(1, 300) i;
CREATE INDEX ON documents USING tornado (geom, t tornado.trigram_ops);
CREATE INDEX ON documents USING tornado (geom, t);
CREATE TABLE patterns AS
SELECT t AS whole, pick('{%,%,%,"",_}') || replace(changed, '\', '\\') || pick('{%,%,%,"",_}') AS part
FROM (SELECT t, substr(t, 1 + (random() * 2)::int, 3 + (random() * 8)::int) AS s
	  FROM documents WHERE length(t) > 4 LIMIT 80) pieces,
	unnest(ARRAY[s COLLATE :"collation", upper(s COLLATE :"collation"), lower(s COLLATE :"collation")]) changed;
SQL

my $lexemes = <<'SQL';
CREATE FUNCTION lexeme() RETURNS text RETURN pick('{a,ab,abc,abcd,abcdef,abcdefg,b,éé,ééé,xyz}');
CREATE FUNCTION query(depth int) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	IF depth = 0 OR random() < 0.15 THEN
		RETURN lexeme() || pick('{"","","",:*,:A,:*B}');
	ELSIF random() < 0.25 THEN
		RETURN '!(' || query(depth - 1) || ')';
	END IF;
	RETURN '(' || query(depth - 1) || pick('{&,&,|,|,<->,<2>,<0>}') || query(depth - 1) || ')';
END $$;
DROP TABLE documents, patterns;
CREATE TABLE documents AS
SELECT 'POINT(0 0)'::geometry AS geom, CASE WHEN i % 7 = 0 THEN strip(v) ELSE v END AS v
FROM generate_series(1, 150) i,
	LATERAL (SELECT coalesce(string_agg(lexeme() || ':' || j || pick('{A,B,""}'), ' '), '')::tsvector
			 FROM generate_series(1, i % 9) j) AS vector(v);
CREATE INDEX ON documents USING tornado (geom, v);
CREATE TABLE patterns AS
SELECT query(1 + i % 7) AS query, lexeme() || ' ' || lexeme() AS vector FROM generate_series(1, 500) i;
SQL

sub sql
{
	my ($database, $script, @variables) = @_;

	return $node->safe_psql($database, join('', @variables) . "SET client_encoding = UTF8;\n$script");
}

sub check
{
	my ($database, $column, @conditions) = @_;

	for my $condition (@conditions)
	{
		my $query = "SELECT fault(\$\$$condition\$\$, array_agg(DISTINCT $column) COLLATE \"default\") FROM patterns";

		is(sql($database, $query), '', "$database: $condition");
	}
	return;
}

# Make a database of random texts, and check the conditions whose terms depend on its encoding.
sub check_database
{
	my ($database, $options, $collation, $alphabet) = @_;

	sql('postgres', "CREATE DATABASE $database TEMPLATE template0 $options");
	sql($database, "CREATE EXTENSION tornado CASCADE; $common");
	$collation = 'C' unless sql($database, "SELECT to_regcollation('\"$collation\"')");
	sql($database, "SELECT setseed(0.5); $texts",
		"\\set collation $collation\n", "\\set alphabet '{$alphabet,\" \",\" \",-,%,_,\"\\\\\\\\\"}'\n");
	check($database, 'part', 't LIKE $1', "t ILIKE \$1");
	check($database, 'whole', 't % $1', '$1 <% t', 'tornado.contains(t, $1)');

	# An index serves only the collation that it was made for.
	sql($database, "CREATE INDEX ON documents USING tornado (geom, t COLLATE \"$collation\" tornado.trigram_ops)");
	check($database, 'part', "t ILIKE \$1 COLLATE \"$collation\"");
	return;
}

my $unicode = 'a,I,i,İ,ı,Σ,σ,ς,K,k,ß,ẞ,Ì,̇,̀,é,É,東,Ⓐ,ǅ';

check_database('unicode', '', 'tr-x-icu', $unicode);
check(
	'unicode', 'whole', 't %> $1', '$1 <<% t', 't %>> $1',
	'similarity(t, $1) > 0',
	'similarity($1, t) >= 0.2::real',
	'0.5 <= word_similarity($1, t)',
	'0.4::real < strict_word_similarity($1, t)',
	'tornado.overlaps(t, $1)');
sql('unicode', "SELECT setseed(0.5); $lexemes");
check('unicode', 'query', 'v @@ $1::tsquery', '$1::tsquery @@ v');
check('unicode', 'vector', 'tornado.overlaps(v, $1::tsvector)');

check_database('no_locale', "LOCALE 'C'", 'lt-x-icu', $unicode);

check_database('latin5', "ENCODING LATIN5 LOCALE 'C'", 'tr-x-icu', 'a,I,i,İ,ı,µ,é,É,ß,ª');
is( sql('latin5', "SELECT array_to_string(tornado.words('Çay ÇAY Maße 5µm'), ' ')"),
	'çay masse 5\u03bcm',
	'latin5: words are in the encoding, or escaped');

check_database('euc_jp', "ENCODING EUC_JP LOCALE 'C'", 'en-x-icu', 'a,I,i,東,京,Σ,σ,Ａ,ａ,＼');
is(sql('euc_jp', "SELECT tornado.words(repeat('京都へＧＯ ｶﾒﾗ、', 500))"), '{京,都,へ,go,カメラ}', 'euc_jp: words');

check_database('sql_ascii', "ENCODING SQL_ASCII LOCALE 'C'", 'C', $unicode);
is(sql('sql_ascii', q{SELECT tornado.words(E'CAF\xc3\x89 a\xffb \xed\xa0\x80 c\xe6\x9d')}),
	'{café,a,b,c}', 'sql_ascii: invalid bytes part words');

stop_node($node);
done_testing();
