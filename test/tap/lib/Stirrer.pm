# Keeps a server's partitions moving: a hot spot jumps about near longitude 0 and 180, in streams of
# its own, and a step of adaptation is asked for after each jump.
package Stirrer;

use strict;
use warnings FATAL => 'all';

use IPC::Run ();

my $setup = <<'SQL';
CREATE SCHEMA stir;
CREATE TABLE stir.declared (geom geometry(Point, 4326));
CREATE TABLE stir.undeclared (geom geometry);
CREATE TABLE stir.stop ();
-- No index narrows these down, so each post makes much work and no result.
CREATE TABLE stir.limits AS SELECT generate_series(1000, 1400)::float8 AS x;
SELECT tornado.create_stream(name, create_index => false),
       tornado.register_query(name::text, format('SELECT x FROM %s JOIN stir.limits ON ST_X(geom) > x', name))
FROM unnest('{stir.declared, stir.undeclared}'::regclass[]) name;

CREATE PROCEDURE stir.run() LANGUAGE plpgsql AS $$
BEGIN
    WHILE NOT EXISTS (TABLE stir.stop) LOOP
        EXECUTE format('INSERT INTO stir.%s
                        SELECT ST_Point(%s + random() / 4, %s + random() / 4, 4326) FROM generate_series(1, 400)',
                       CASE WHEN random() < 0.7 THEN 'declared' ELSE 'undeclared' END,
                       CASE WHEN random() < 0.8 THEN 4 * random() - 2 ELSE 178 + random() END, 4 * random() - 2);
        COMMIT;
        PERFORM tornado.rebalance();
    END LOOP;
END $$;
SQL

sub new
{
	my ($class, $node) = @_;

	$node->safe_psql('postgres', $setup);
	return bless { node => $node }, $class;
}

sub start
{
	my ($self) = @_;

	$self->{node}->safe_psql('postgres', 'DELETE FROM stir.stop');
	$self->{psql} = IPC::Run::start(
		[ qw(psql -XAtq -d), $self->{node}->connstr('postgres'), '-c', 'CALL stir.run()' ],
		'2>', \$self->{errors});
	return;
}

# A script that waits for a step after every other commit, so that it is not over before the first.
sub paced
{
	my ($script) = @_;
	my $commits = 0;

	return $script =~ s/^COMMIT;$/'COMMIT;' . ($commits++ % 2 ? '' : ' SELECT tornado.rebalance();')/mger;
}

# Returns its errors.
sub stop
{
	my ($self) = @_;

	$self->{node}->safe_psql('postgres', 'INSERT INTO stir.stop DEFAULT VALUES');
	$self->{psql}->finish;
	return $self->{errors};
}

1;
