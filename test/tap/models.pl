# Models from files as they are found, and their way through restarts and dumps.
use strict;
use warnings FATAL => 'all';

use List::Util qw(max sum);
use PostgreSQL::Test::Utils;
use Test::More;
use TornadoTest qw(start_node crash_and_restart stop_node literal rows feed);

my $node = start_node('models');
my $folder = $node->basedir;

sub write_file
{
	my ($name, $content) = @_;

	unlink "$folder/$name";
	append_to_file("$folder/$name", $content);
	return "$folder/$name";
}

# What the server says on loading a file as the default model.
sub load
{
	my ($path, $function) = @_;
	my (undef, undef, $messages) =
	  $node->psql('postgres', 'SELECT tornado.' . ($function // 'load_vectors') . "('default', ${\ literal($path) })");

	return $messages;
}

sub scores
{
	my ($concept, @words) = @_;

	return join ' ',
	  rows($node, join ';', map { "SELECT round(tornado.relatedness('$_', '$concept')::numeric, 3)" } @words);
}

my $plain = "smog 1.0 0.0 0.0\nhaze 0.6 0.8 0.0\ncafé 0.8 0.0 0.6\nsun -1.0 0.0 0.0\n霾 2.8 9.6 0.0\n";
my @words = qw(haze café sun 霾 york);
my $expected = '0.600 0.800 0.000 0.280 0.000';
my %variants = (
	'a header' => "5 3\n$plain",
	'CRLF' => "5 3\n$plain" =~ s/\n/\r\n/gr,
	'CR' => $plain =~ s/\n/\r/gr,
	'a byte-order mark' => "\xEF\xBB\xBF$plain",
	'a byte-order mark and a header' => "\xEF\xBB\xBF5 3\n$plain",
	'tabs' => $plain =~ s/ /\t/gr,
	'blanks and blank lines' => "\n" . $plain =~ s/ /  /gr =~ s/\n/ \t\n \n /gr,
	'no last newline' => $plain =~ s/\n$//r,
	'exponents' => $plain =~ s/0\.6/6e-1/gr =~ s/2\.8 9\.6/2.8E+300 9.6E+300/r,
	'cased entries' => $plain =~ s/haze/Haze/r =~ s/café/CAFÉ/r . "haze 0.0 1.0 0.0\n",
	'entries of several words' => "new york 1.0 0.0 0.0\nNew_York 1.0 0.0 0.0\n. . . 1.0 0.0 0.0\nyork 11 1.0 0.0 0.0\n$plain",
	'entries that are no words' => "</s> 1.0 0.0 0.0\n#haze 1.0 0.0 0.0\ncaf\xC3 1.0 0.0 0.0\nyork 0 0 0\n$plain");
for my $variant (sort keys %variants)
{
	like(load(write_file('vectors', $variants{$variant})), qr/^[^\n]*has 5 words$/, "$variant: loaded");
	is(scores('smog', @words), $expected, "$variant: the cosines");
}

like(load(write_file('vectors', "${plain}洪水 1.0 0.0 0.0\nこれ 1.0 0.0 0.0\n")),
	qr/WARNING:  2 words .* left out.*has 5 words/s, 'words that are several to the tokeniser are counted');

my %faults = (
	"2 3\nsmog " . pack('f3', 0.1, 0.2, 0.3) . "\n" => qr/line 2 .* is not text.*word2vec/s,
	"$plain\nfog 1.0 0.0\n" => qr/line 7 .* has 2 numbers where 3 are expected/,
	"fog 1.0 0.0\n$plain" => qr/line 2 .* has 3 numbers where 2 are expected/,
	"5 4\n$plain" => qr/line 2 .* has 3 numbers where 4/,
	"${plain}fog\n" => qr/line 6 .* has 0 numbers/,
	"${plain}fog 1 0 0 0\n" => qr/line 6 .* has 4 numbers/,
	"${plain}new york 1.0 0.0\n" => qr/line 6 .* no finite number in field 2/,
	"${plain}fog 1.0 0,5 0.0\n" => qr/line 6 .* no finite number in field 3/,
	"${plain}fog 1.0 0.0 NaN\n" => qr/line 6 .* no finite number in field 4/,
	"fog 1.0 x 0.0\n$plain" => qr/line 1 .* no finite number in field 3/,
	"smog,1.0,0.0\n" => qr/line 1 .* has no numbers/,
	"1 99999999999999999999\n" => qr/more than 4096 dimensions/,
	'fog' . ' 1' x 5000 => qr/more than 4096 dimensions/,
	'x' x 2_000_000 => qr/line 1 .* longer than/,
	"\xFF\xFEf\0o\0g\0" => qr/line 1 .* is not text/,
	"0 3\n" => qr/has no vector/,
	'' => qr/has no vector/);
like(load(write_file('vectors', $_)), qr/ERROR: .*$faults{$_}/, "refused: $faults{$_}") for sort keys %faults;
like(load("$folder/missing"), qr/could not open file/, 'a missing file');
like(load($folder), qr/not a regular file/, 'a folder');
is(scores('smog', @words), $expected, 'after all that the model is whole');
like(load(write_file('vectors', "9 3\n$plain")), qr/WARNING: .* has 5 entries, but its header says 9/, 'a file that was cut');

# Random vectors, of a length that fills no whole number of strides, against their cosines.
srand($ENV{TORNADO_SEED} // 1);
my @vectors = map { [ map { rand() - 0.3 } 1 .. 301 ] } 0 .. 49;

sub product
{
	my ($x, $y) = @_;

	return sum map { $x->[$_] * $y->[$_] } 0 .. $#$x;
}
load(write_file('random', join '', map { "w$_ @{ $vectors[$_] }\n" } 0 .. $#vectors));
my @got = rows($node, "SELECT tornado.relatedness('w' || i, 'w0') FROM generate_series(0, $#vectors) i");
my @cosines = map { product($_, $vectors[0]) / sqrt(product($_, $_) * product($vectors[0], $vectors[0])) } @vectors;
cmp_ok(max(map { abs($got[$_] - $cosines[$_]) } 0 .. $#vectors), '<', 1e-4, 'scores are cosines');

# So many words that the concept is no longer spelled out.
load(write_file('many', join '', "far -1 0\n", map { "w$_ 1 0.$_\n" } 1 .. 21_000));
$node->safe_psql(
	'postgres', q{
	CREATE TABLE posts (id int, body text);
	SELECT tornado.create_stream('posts');
	SELECT tornado.register_query('wide', $$SELECT id FROM posts WHERE tornado.related(body, 'w1')$$);
	INSERT INTO posts VALUES (1, 'w20999'), (2, 'far'), (3, NULL)});
is_deeply([ feed($node, 'wide') ], ['add {"id": 1}'], 'a concept of very many words, in a query');
is_deeply([ rows($node, "SET enable_seqscan = off; SELECT id FROM posts WHERE tornado.related(body, 'w1')") ],
	[1], 'and in the index');

mkdir "$folder/dict" or die "could not make a folder: $!";
like(load("$folder/dict", 'load_wordnet'), qr/could not open file .*data\.noun/, 'a folder without WordNet');
my $synsets = <<~'END';
	  1 A licence would be here.
	00000010 06 n 02 car 0 automobile 0 001 @ 00000020 n 0000 | a machine on wheels; "cars and bread"
	00000020 06 n 01 vehicle 0 001 ~ 00000010 n 0000 | what carries things
	00000030 06 n 01 wheel 0 000 | a round part
	00000040 13 n 01 loaf 0 000 | a piece of bread
	00000050 13 n 02 bread 0 staff_of_life 0 000 | food from an oven
	END
write_file('dict/data.noun', $synsets);
write_file('dict/noun.exc', "loaves loaf\n");
write_file('dict/index.noun', <<~'END');
	automobile n 1 1 @ 1 0 00000010
	bread n 1 0 1 0 00000050
	car n 1 1 @ 1 0 00000010
	loaf n 1 0 1 0 00000040
	staff_of_life n 1 0 1 0 00000050
	vehicle n 1 1 ~ 1 0 00000020
	wheel n 1 0 1 0 00000030
	END
like(load("$folder/dict", 'load_wordnet'), qr/has 9 words/, 'six lemmas and three forms');
is_deeply(
	[ rows($node, "SELECT unnest(tornado.related_words('$_->[0]', 0.3)) ORDER BY 1") ],
	$_->[1], "synonyms, links, glosses and forms of $_->[0]")
  for [ car => [qw(automobile car cars vehicle wheel wheels)] ], [ bread => [qw(bread loaf loaves)] ];
for my $fault ([ '001 @ 00000020', '001 @ 00000021', 'is missing' ], [ '02 car', 'xx car', 'a count' ], [ '02 car', '99 car', 'too early' ])
{
	write_file('dict/data.noun', $synsets =~ s/$fault->[0]/$fault->[1]/r);
	like(load("$folder/dict", 'load_wordnet'), qr/line 2 of file .*data\.noun.*$fault->[2]/, "refused: $fault->[2]");
}

# Changes of a model wait in the inbox, between rows, while the server crashes.
load(write_file('vectors', $plain));
write_file('other', "smog 1.0 0.0\nsun 1.0 0.0\n");
$node->safe_psql(
	'postgres', q{
	CREATE FUNCTION gate() RETURNS void STABLE LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); END';
	SELECT tornado.unregister_query('wide');
	SELECT tornado.register_query('smog', $$SELECT id FROM posts WHERE tornado.related(body, 'smog')$$);
	SELECT tornado.register_query('gated', 'SELECT count(*) FROM posts, gate()');
	SELECT tornado.sync()});
$node->safe_psql(
	'postgres', qq{
	BEGIN; SELECT pg_advisory_xact_lock(1); PREPARE TRANSACTION 'gate';
	INSERT INTO posts VALUES (1, 'haze'), (2, 'sun');
	SELECT tornado.set_relatedness('default', 'smog', 'haze', 0);
	INSERT INTO posts VALUES (3, 'haze'), (4, 'café');
	SELECT tornado.load_vectors('default', '$folder/other');
	SELECT tornado.set_relatedness('default', 'smog', 'fog', 1);
	INSERT INTO posts VALUES (5, 'café'), (6, 'sun')});
$node->command_ok([ 'pg_dump', '-Fc', '-f', "$folder/waiting", 'postgres' ], 'a dump meanwhile');
crash_and_restart($node);
$node->safe_psql('postgres', "COMMIT PREPARED 'gate'");
is_deeply([ feed($node, 'smog') ], [ map { "add {\"id\": $_}" } 1, 4, 6 ], 'each row has met the model of its time');
is($node->safe_psql('postgres', 'SELECT count(*) FROM tornado.model_vector'), 2, 'the old vectors are gone');
my ($dumped) = run_command([ 'pg_restore', '-a', '-t', 'model_vector', '-f', '-', "$folder/waiting" ]);
is(scalar(() = $dumped =~ /\\\\x.*\n/g), 2, 'and were not dumped');

$node->command_ok([ 'pg_dump', '-Fc', '-f', "$folder/dump", 'postgres' ], 'pg_dump');
$node->safe_psql('postgres', 'CREATE DATABASE restored');
$node->command_ok([ 'pg_restore', '-j2', '-d', 'restored', "$folder/dump" ], 'pg_restore');
is( $node->safe_psql(
		'restored', q{
		INSERT INTO posts VALUES (7, 'sun'), (8, 'fog'), (9, 'haze');
		SELECT tornado.sync() \gset
		SELECT string_agg(data->>'id', ' ' ORDER BY seq) FROM tornado.results('smog');
		SELECT name, kind, words, corrections FROM tornado.models}),
	"1 4 6 7 8\ndefault|vectors|2|2",
	'the model and its query carry on');

$node->safe_psql('postgres', "CREATE DATABASE latin TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C'");
is( $node->safe_psql(
		'latin', qq{
		SET client_encoding = 'UTF8';
		CREATE EXTENSION tornado CASCADE;
		SELECT tornado.load_vectors('default', '$folder/vectors') \\gset
		SELECT tornado.related('Café', 'smog'), tornado.related_words('smog')}),
	't|{smog,café,haze}',
	'a database of another encoding');

$node->append_conf('postgresql.conf', "shared_preload_libraries = ''");
$node->restart;
load("$folder/vectors");
is(scores('smog', qw(haze café)), '0.000 0.800', 'without workers too; corrections outlast a load');
is($node->safe_psql('postgres', 'SELECT count(*) FROM tornado.model_vector'), 5, 'and nothing is left over');

stop_node($node);
done_testing();
