# An index that was written in version 1 of the format is still read rightly, and can be added to.
#
# data/index_version_1.gz is the file that the SQL below made then, with each page's LSN set to 0.
# If this fails, the format or the terms of a text have changed: undo that, or raise KD_VERSION.
use strict;
use warnings FATAL => 'all';

use Config;
use FindBin;
use IO::Uncompress::Gunzip qw(gunzip $GunzipError);
use Test::More;
use TornadoTest qw(start_node stop_node);

# No other process may hold VACUUM back, or the table's rows would not be where they were then.
my $node = start_node(
	'main',
	autovacuum => 'off',
	shared_preload_libraries => '',
	ignore_checksum_failure => 'on');

plan skip_all => 'the stored index has little-endian pages of 8 kB'
  if $Config{byteorder} !~ /^1234/ || $node->safe_psql('postgres', 'SHOW block_size') != 8192;

# A segment of points with dead rows, one of shapes, and pending rows.
my $file = $node->safe_psql('postgres', <<'END');
CREATE TABLE kept (id int, geom geometry, body text, tsv tsvector, t timestamptz);
CREATE PROCEDURE fill(first int, last int, size float8) LANGUAGE sql AS $$
    INSERT INTO kept
    SELECT n, CASE WHEN n % 50 = 0 THEN NULL WHEN size = 0 THEN p ELSE ST_Expand(p, size) END,
           'All w' || n % 7 || ' afternoon' || n % 3, ('lexeme' || n % 5)::tsvector,
           '2026-01-01 00:00+00'::timestamptz + nullif(n % 90, 0) * interval '1 min'
    FROM generate_series(first, last) n, ST_Point(n % 25, n / 25, 4326) p $$;
CALL fill(1, 600, 0);
CREATE INDEX kd ON kept USING tornado (geom, body, body tornado.trigram_ops, tsv, t) WITH (pending_rows = 64);
DELETE FROM kept WHERE id = 7;
VACUUM (INDEX_CLEANUP on) kept;
CALL fill(601, 670, 0.25);
SELECT pg_relation_filepath('kd');
END

$node->stop;
gunzip("$FindBin::RealBin/data/index_version_1.gz" => $node->data_dir . "/$file", BinModeOut => 1)
  or die $GunzipError;
$node->start;

my $query = <<'END';
SELECT array_agg(id ORDER BY id) FROM kept
WHERE ST_DWithin(geom, ST_Point(9, 22, 4326), 6) AND tornado.contains(body, 'all afternoon1')
    AND body LIKE '%noon%' AND tsv @@ 'lex:*' AND t > '2026-01-01 00:20+00'
END

for my $step ('SELECT', 'CALL fill(601, 900, 0); DELETE FROM kept WHERE id % 4 > 0; VACUUM kept')
{
	$node->safe_psql('postgres', "$step; SELECT tornado.verify_index('kd')");
	my $want = $node->safe_psql('postgres', "SET enable_indexscan = off; SET enable_bitmapscan = off; $query");

	isnt($want, '', 'the query finds rows');
	is($node->safe_psql('postgres', "SET enable_seqscan = off; $query"), $want, 'and the index the same');
}

stop_node($node);
done_testing();
