# Alerts on the metrics of queries.yaml, for Prometheus: list this file under rule_files.
# Copy it, and set the ages and lags to what your users will wait.
groups:
  - name: tornado
    rules:
      - alert: TornadoStreamBehind
        expr: tornado_stream_backlog_age_seconds > 60
        for: 2m
        annotations:
          summary: Changes to {{ $labels.stream }} wait. The workers are behind, stuck or absent.

      - alert: TornadoQueriesBehind
        expr: tornado_queries_backlog_age_seconds > 60
        for: 2m
        annotations:
          summary: Queries of {{ $labels.owner }} are slow or locked out. See tornado.shapes.

      - alert: TornadoQueriesFailed
        expr: tornado_queries_failed > 0
        annotations:
          summary: Queries of {{ $labels.owner }} have failed. See last_error in tornado.queries.

      # Not increase(): the sum falls when a query is unregistered, which that would take for a reset.
      - alert: TornadoQueryErrors
        expr: tornado_queries_errors > min_over_time(tornado_queries_errors[15m])
        annotations:
          summary: Queries of {{ $labels.owner }} raise errors. See last_error in tornado.queries.

      - alert: TornadoSourceFailed
        expr: tornado_source_failed > 0
        for: 2m
        annotations:
          summary: The source {{ $labels.source }} fails. See last_error in tornado.sources.

      - alert: TornadoConsumerBehind
        expr: tornado_consumer_lag_seconds > 600 or tornado_consumer_lapsed > 0
        for: 2m
        annotations:
          summary: Nobody reads the consumer {{ $labels.consumer }}, or not fast enough.

      - alert: TornadoSinkBehind
        expr: tornado_sink_lag_seconds > 600 or tornado_sink_lapsed > 0
        for: 2m
        annotations:
          summary: The receiver of the sink {{ $labels.sink }} is down or slow. See tornado.sinks.

      - alert: TornadoSinkRejected
        expr: increase(tornado_sink_errors_total[15m]) > 0
        annotations:
          summary: The receiver of the sink {{ $labels.sink }} rejects results. See tornado.rejected.

      - alert: TornadoEvaluatorBusy
        expr: tornado_evaluator_busy_ratio > 0.9
        for: 10m
        annotations:
          summary: Evaluator {{ $labels.slot }} of {{ $labels.datname }} has no room for a burst.

      - alert: TornadoEvaluatorMemory
        expr: tornado_evaluator_memory_bytes > 0.8 * (tornado_evaluator_memory_limit_bytes > 0)
        annotations:
          summary: Evaluator {{ $labels.slot }} of {{ $labels.datname }} nears tornado.worker_memory.

      - alert: TornadoNotificationsQueued
        expr: tornado_notification_queue_usage_ratio > 0.01
        for: 10m
        annotations:
          summary: The notification queue fills up. A listener is idle in a transaction.

      # Without this the others would fall silent, as between an upgrade and ALTER EXTENSION.
      - alert: TornadoMetricsMissing
        expr: pg_exporter_last_scrape_error > 0
        for: 10m
        annotations:
          summary: A query of postgres_exporter fails. See its log.
