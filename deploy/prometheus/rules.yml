# On the monitor itself. Stationwatch sends the alerts about stations to its own receivers.
groups:
  - name: stationwatch
    rules:
      - alert: StationwatchDown
        expr: up{job="stationwatch"} == 0 or absent(up{job="stationwatch"})
        for: 2m
        labels: {severity: critical}
        annotations: {summary: Stationwatch does not answer. Its stations are not watched.}

      - alert: StationwatchShardMissing
        # A shard that was never started or scheduled is no target, so it has no `up` to be 0.
        expr: >
          max by (job, namespace, service) (stationwatch_shards)
          - count by (job, namespace, service) (up{job="stationwatch"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Shards that do not run: {{ $value }}. Their stations are not watched."}

      - alert: StationwatchUnhealthy
        expr: stationwatch_healthy == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: The engine has stalled or cannot store. /healthz says which.}

      - alert: StationwatchDisconnected
        # An average, so that a connection which keeps breaking counts too.
        expr: avg_over_time(stationwatch_broker_connected[5m]) < 0.6
        for: 1m
        labels: {severity: critical}
        annotations: {summary: Stationwatch is not subscribed at its broker. /readyz says why.}

      - alert: StationwatchFallingBehind
        expr: stationwatch_messages_waiting > 1000 or stationwatch_backpressure == 1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: Messages come faster than they are handled. Alerts will be late.}

      - alert: StationwatchDeliveriesFailing
        expr: stationwatch_notification_oldest_waiting_seconds > 300
        labels: {severity: critical}
        annotations: {summary: "Alerts have waited over 5 minutes for {{ $labels.receiver }}."}

      - alert: StationwatchAlertsLost
        expr: >
          increase(stationwatch_notifications_refused_total[15m]) > 0
          or increase(stationwatch_notifications_dropped_total[15m]) > 0
        labels: {severity: critical}
        annotations: {summary: "Some alerts will never reach {{ $labels.receiver }}."}

      - alert: StationwatchModelsStale
        expr: >
          count without (station) (
            stationwatch_model_age_seconds > 7 * 86400
            and stationwatch_fit_failing == 1
          )
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "Models over 7 days old: {{ $value }}. The log says why fits fail."}

      - alert: StationwatchMessagesDropped
        expr: >
          increase(stationwatch_broker_dropped_messages_total[15m]) > 0
          or increase(stationwatch_messages_dropped_total[15m]) > 0
        labels: {severity: warning}
        annotations: {summary: A full queue at the broker or in Stationwatch has dropped messages.}

      - alert: StationwatchInternalErrors
        expr: increase(stationwatch_internal_errors_total[15m]) > 0
        labels: {severity: warning}
        annotations: {summary: A bug made Stationwatch pass over some input. The log has the trace.}

      - alert: StationwatchReloadFailed
        expr: stationwatch_config_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: The new config was refused. The old one is still in use.}
