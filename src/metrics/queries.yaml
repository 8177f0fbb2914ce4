# Tornado's metrics, for postgres_exporter: pass this file as --extend.query-path.
#
# Connect the exporter to each database that has the extension, as a role with pg_monitor.
# A metric's name is that of its group and its column, as in tornado_stream_backlog_age_seconds.

# The column "backlog" is left out, since counting it reads all changes that wait.
tornado_stream:
  query: |
    SELECT current_database() AS datname, stream::text,
           extract(epoch FROM backlog_age)::float8 AS backlog_age_seconds
    FROM tornado.streams
  metrics:
    - datname: {usage: LABEL, description: The database}
    - stream: {usage: LABEL, description: The stream's table}
    - backlog_age_seconds: {usage: GAUGE, description: How long the oldest change has waited for the workers}

# By owner, since there may be millions of queries.  tornado.queries tells the owner which ones are meant.
tornado_queries:
  query: |
    SELECT current_database() AS datname, owner::text, sum(queries)::bigint AS registered,
           sum(failed)::bigint AS failed, sum(errors)::bigint AS errors,
           extract(epoch FROM max(backlog_age))::float8 AS backlog_age_seconds
    FROM tornado.shapes
    GROUP BY owner
  metrics:
    - datname: {usage: LABEL, description: The database}
    - owner: {usage: LABEL, description: The role that the queries run as}
    - registered: {usage: GAUGE, description: Continuous queries}
    - failed: {usage: GAUGE, description: Queries that have failed}
    - errors: {usage: GAUGE, description: Errors of the queries that are registered now}
    - backlog_age_seconds: {usage: GAUGE, description: How far the slowest query is behind}

tornado_source:
  query: |
    SELECT current_database() AS datname, name AS source, (state = 'failed')::int AS failed, rows AS rows_total,
           errors AS errors_total
    FROM tornado.sources
  metrics:
    - datname: {usage: LABEL, description: The database}
    - source: {usage: LABEL, description: The source}
    - failed: {usage: GAUGE, description: 1 while the source fails}
    - rows_total: {usage: COUNTER, description: Rows that the source has written}
    - errors_total: {usage: COUNTER, description: Errors of the source}

tornado_consumer:
  query: |
    SELECT current_database() AS datname, name AS consumer, pending, (state = 'lapsed')::int AS lapsed,
           coalesce(extract(epoch FROM lag), 0)::float8 AS lag_seconds
    FROM tornado.consumers
  metrics:
    - datname: {usage: LABEL, description: The database}
    - consumer: {usage: LABEL, description: The consumer}
    - pending: {usage: GAUGE, description: Results that wait for the consumer}
    - lapsed: {usage: GAUGE, description: 1 if results have waited longer than tornado.max_lag and are lost to it}
    - lag_seconds: {usage: GAUGE, description: The age of the oldest result that waits}

tornado_sink:
  query: |
    SELECT current_database() AS datname, name AS sink, pending, (state = 'lapsed')::int AS lapsed,
           coalesce(extract(epoch FROM lag), 0)::float8 AS lag_seconds, delivered AS delivered_total,
           errors AS errors_total
    FROM tornado.sinks
  metrics:
    - datname: {usage: LABEL, description: The database}
    - sink: {usage: LABEL, description: The sink}
    - pending: {usage: GAUGE, description: Results that wait for the sink}
    - lapsed: {usage: GAUGE, description: 1 if results have waited longer than tornado.max_lag and are lost to it}
    - lag_seconds: {usage: GAUGE, description: The age of the oldest result that waits}
    - delivered_total: {usage: COUNTER, description: Results that the sink has delivered}
    - errors_total: {usage: COUNTER, description: Results that its receiver has rejected}

tornado_evaluator:
  query: |
    SELECT current_database() AS datname, slot::text, role, max(busy) AS busy_ratio,
           max(memory_bytes) AS memory_bytes,
           pg_size_bytes(current_setting('tornado.worker_memory')) AS memory_limit_bytes
    FROM tornado.evaluators
    GROUP BY slot, role
  metrics:
    - datname: {usage: LABEL, description: The database}
    - slot: {usage: LABEL, description: The evaluator's number}
    - role: {usage: LABEL, description: "active, auxiliary or lane"}
    - busy_ratio: {usage: GAUGE, description: The share of about the last ten seconds that it has worked}
    - memory_bytes: {usage: GAUGE, description: What it holds for its queries}
    - memory_limit_bytes: {usage: GAUGE, description: tornado.worker_memory; 0 for no limit}

tornado_notification_queue:
  query: SELECT current_database() AS datname, pg_notification_queue_usage() AS usage_ratio
  metrics:
    - datname: {usage: LABEL, description: The database that was asked; the queue is the whole server's}
    - usage_ratio: {usage: GAUGE, description: How full the server's notification queue is}
