# postgres_exporter reports each kind of trouble with src/metrics/queries.yaml, as a role that has
# nothing but pg_monitor, and the rules of alerts.yaml fire on what it reports.
use strict;
use warnings FATAL => 'all';

use HTTP::Tiny;
use IPC::Cmd qw(can_run);
use IPC::Run ();
use JSON::PP;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use SinkTest qw(sink_shows);
use SourceTest qw(shows source);
use Test::More;
use Time::HiRes qw(usleep);
use TornadoTest qw(start_node stop_node);

plan skip_all => 'needs postgres_exporter and promtool, which make test fetches'
  unless can_run('prometheus-postgres-exporter') && can_run('promtool') && $ENV{TORNADO_METRICS};

my $node = start_node(
	'metrics',
	'tornado.evaluators' => 1,
	'tornado.lock_patience' => '50ms',
	'tornado.worker_memory' => '2GB');
my $address = '127.0.0.1:' . PostgreSQL::Test::Cluster::get_free_port();
my $folder = PostgreSQL::Test::Utils::tempdir();
my ($exporter, $page, %samples);

END { local $? = $?; $exporter->kill_kill if $exporter; }

sub run
{
	my ($sql) = @_;

	return $node->safe_psql('postgres', $sql);
}

sub start_exporter
{
	local $ENV{DATA_SOURCE_NAME} = $node->connstr('postgres') . ' user=monitor sslmode=disable';
	$exporter = IPC::Run::start(
		[
			qw(prometheus-postgres-exporter --disable-default-metrics --disable-settings-metrics),
			"--web.listen-address=$address",
			"--extend.query-path=$ENV{TORNADO_METRICS}/queries.yaml"
		],
		'<',
		\undef,
		'&>',
		"$folder/exporter.log");
	return;
}

# Fill %samples with the value of each series.  The first call waits for the exporter to listen.
sub scrape
{
	my $patience = $PostgreSQL::Test::Utils::timeout_default;
	my $client =
	  HTTP::Tiny->new(timeout => $patience, map { $_ => undef } qw(proxy http_proxy https_proxy));
	my $deadline = time + $patience;
	my $response;

	usleep(20_000)
	  while !($response = $client->get("http://$address/metrics"))->{success} && time < $deadline;
	$page = $response->{content};
	%samples = $page =~ /^((?:tornado_|pg_exporter_last_scrape_error).*) (\S+)$/mg;
	return is($samples{pg_exporter_last_scrape_error}, 0, 'every query of the file runs')
	  || diag($page, slurp_file("$folder/exporter.log"));
}

# The value of the one series of a metric, or of the one with this owner or role.
sub value
{
	my ($metric, $label) = @_;
	my @series =
	  grep { /^tornado_$metric\{/ && (!$label || /(?:owner|role)="$label"/) } keys %samples;

	return @series == 1
	  ? 0 + $samples{ $series[0] }
	  : die "there are ${\ scalar @series } series of $metric";
}

# A case for promtool: all series stay as they were scraped for half an hour, but for one metric, which
# rises by $step each minute.  Then these alerts fire, and no other.
sub rule_case
{
	my ($metric, $step, @alerts) = @_;
	my @series =
	  map { { series => $_, values => "$samples{$_}+${\ (/^$metric\b/ ? $step : 0) }x30" } }
	  keys %samples;
	my $firing = {
		expr => 'group by (alertname) (ALERTS{alertstate="firing"})',
		eval_time => '30m',
		exp_samples => [ map { { labels => qq({alertname="$_"}), value => 1 } } @alerts ]
	};

	return {
		name => $metric,
		interval => '1m',
		input_series => \@series,
		promql_expr_test => [$firing]
	};
}

sub check_rules
{
	my %alert_for = (
		tornado_stream_backlog_age_seconds => [ 60, 'TornadoStreamBehind' ],
		tornado_queries_backlog_age_seconds => [ 60, 'TornadoQueriesBehind' ],
		tornado_queries_failed => [ 1, 'TornadoQueriesFailed' ],
		tornado_queries_errors => [ 1, 'TornadoQueryErrors' ],
		tornado_source_failed => [ 1, 'TornadoSourceFailed' ],
		tornado_consumer_lag_seconds => [ 60, 'TornadoConsumerBehind' ],
		tornado_consumer_lapsed => [ 1, 'TornadoConsumerBehind' ],
		tornado_sink_lag_seconds => [ 60, 'TornadoSinkBehind' ],
		tornado_sink_lapsed => [ 1, 'TornadoSinkBehind' ],
		tornado_sink_errors_total => [ 1, 'TornadoSinkRejected' ],
		tornado_evaluator_busy_ratio => [ 0.1, 'TornadoEvaluatorBusy' ],
		tornado_evaluator_memory_bytes => [ 60_000_000, 'TornadoEvaluatorMemory' ],
		tornado_notification_queue_usage_ratio => [ 0.01, 'TornadoNotificationsQueued' ],
		pg_exporter_last_scrape_error => [ 1, 'TornadoMetricsMissing' ],
		tornado_sink_delivered_total => [1000]);

	# These depend on how fast this machine is.
	$samples{$_} = 0 for grep { /_seconds\{|busy_ratio/ } keys %samples;
	append_to_file(
		"$folder/cases.json",
		encode_json(
			{
				rule_files => ["$ENV{TORNADO_METRICS}/alerts.yaml"],
				tests => [ map { rule_case($_, @{ $alert_for{$_} }) } sort keys %alert_for ]
			}));
	return command_ok(
		[ qw(promtool test rules), "$folder/cases.json" ],
		'each trouble fires its alert and no other');
}

# Alice's query "slow" goes on only while nobody has an advisory lock.
run(q{
	CREATE ROLE monitor LOGIN IN ROLE pg_monitor;
	CREATE ROLE alice;
	CREATE ROLE bob;
	CREATE TABLE posts (id int);
	CREATE TABLE inflow (id int);
	GRANT SELECT ON posts TO alice, bob;
	CREATE FUNCTION held(int) RETURNS boolean IMMUTABLE LANGUAGE plpgsql
		AS 'BEGIN WHILE NOT pg_try_advisory_xact_lock_shared(1) LOOP PERFORM pg_sleep(0.01); END LOOP; RETURN true; END';
	SELECT tornado.create_stream('posts');
	SELECT tornado.register_query('free', 'SELECT id FROM posts');
	SELECT tornado.create_consumer('reader', '{free}');
	SELECT tornado.register_query('copied', 'SELECT nullif(id, 13) AS id FROM posts', emit => 'changes');
	SELECT tornado.materialize('copied', 'copies', primary_key => '{id}');
	SET ROLE bob;
	SELECT tornado.register_query('sound', 'SELECT id FROM posts');
	SET ROLE alice;
	SELECT tornado.register_query('slow', 'SELECT id FROM posts WHERE held(id)');
	SELECT tornado.register_query('divides', 'SELECT 1 / (id - 13) AS n FROM posts');
	SELECT tornado.register_query('doomed', 'SELECT -id AS n FROM posts')});
source($node, 'mover', 'table', 'posts', relation => 'inflow', cursor => 'id', poll => '20 ms');
run('INSERT INTO inflow VALUES (1), (2)');
sink_shows($node, 'copies', 'delivered', 2, 'rows pass from the source to the sink');
shows($node, 'mover', 'rows', 2, 'and are counted');
run(q{SELECT tornado.sync(); SELECT FROM tornado.consume('reader')});

start_exporter();
scrape();
is(value($_, 'alice'), 0, "all is well: $_") for qw(queries_failed queries_errors);
is(value($_), 0, "all is well: $_")
  for
  qw(source_failed source_errors_total consumer_pending consumer_lag_seconds consumer_lapsed sink_pending
  sink_lag_seconds sink_lapsed sink_errors_total notification_queue_usage_ratio);
is(value('queries_registered', 'alice'), 3, "another role's queries are counted");
is(value($_), 2, "the rows are counted: $_") for qw(source_rows_total sink_delivered_total);
cmp_ok(value('evaluator_memory_bytes', 'active'), '>', 0, "the evaluator's memory is shown");
is(value('evaluator_memory_limit_bytes', 'active'), 2**31, 'with its limit');
ok( IPC::Run::run(
		[qw(promtool check metrics)],
		'<', \join '', $page =~ /^(?:# \w+ )?tornado_.*\n/mg),
	"the metrics follow Prometheus's conventions");
check_rules();

run(q{SELECT tornado.cancel_query('doomed'); INSERT INTO posts VALUES (13); SELECT tornado.sync()});
sink_shows($node, 'copies', 'errors', 1, 'the table rejects a result');
run('DROP TABLE inflow');
shows($node, 'mover', 'state', 'failed', 'the source has lost its table');
run(q{BEGIN; SELECT pg_advisory_xact_lock(1); LOCK copies; PREPARE TRANSACTION 'held'});
run(q{INSERT INTO posts VALUES (3); SELECT tornado.sync(queries => '{free}')});
sink_shows($node, 'copies', 'pending', 1, 'a result waits for the locked table');

# A listener that stays in its transaction keeps the pages of the queue that are written meanwhile.
my $listener = IPC::Run::start(
	[
		qw(psql -Xq -d), $node->connstr('postgres'),
		-c => 'LISTEN idle',
		-c => 'SELECT pg_advisory_lock_shared(1)'
	],
	'<',
	\undef,
	'&>',
	"$folder/listener.log");
$node->poll_query_until('postgres',
	q{SELECT count(*) > 0 FROM pg_stat_activity WHERE wait_event = 'advisory'})
  or die 'the listener does not wait';
run(q{SELECT pg_notify('idle', repeat(n::text, 7000)) FROM generate_series(1, 4) n});

scrape();
is(value('queries_failed', 'alice'), 1, 'a failed query is reported');
is(value('queries_errors', 'alice'), 1, 'an error is');
is(value($_, 'bob'), 0, "but not for another owner: $_") for qw(queries_failed queries_errors);
cmp_ok(value('queries_backlog_age_seconds', 'alice'), '>', 0, 'a query that is behind is reported');
is(value('source_failed'), 1, 'a failed source is');
is(value('consumer_pending'), 2, 'what waits for a consumer is');
is(value('sink_pending'), 1, 'and for a sink');
cmp_ok(value($_), '>', 0, "and for how long: $_") for qw(consumer_lag_seconds sink_lag_seconds);
is(value('sink_errors_total'), 1, 'a rejected result is reported');
cmp_ok(value('notification_queue_usage_ratio'), '>', 0, 'a queue that fills up is');
is(run('SET ROLE bob; SELECT count(*) FROM tornado.shapes'),
	1, "without pg_monitor, others' shapes are hidden");
is(run('SET ROLE monitor; SELECT count(*) FROM tornado.queries'),
	0, "with it, their queries' texts still are");
run(q{COMMIT PREPARED 'held'});
$listener->finish;

# With no slot for the workers, changes wait.
$node->append_conf('postgresql.conf', 'max_worker_processes = 0');
$node->restart;
run('INSERT INTO posts VALUES (4)');
$exporter->kill_kill;
start_exporter();
scrape();
cmp_ok(value('stream_backlog_age_seconds'), '>', 0, 'a backlog is reported');

$exporter->kill_kill;
stop_node($node);
done_testing();
