# For `promtool test rules`. Each trouble begins at minute 10, beside a series that must stay quiet.
rule_files: [../../deploy/prometheus/rules.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="stationwatch", instance="bad"}', values: 1x9 0x80}
      - {series: 'up{job="stationwatch", instance="restarted"}', values: 1x9 0 1x80}
      - {series: 'stationwatch_healthy{instance="bad"}', values: 1x9 0x80}
      - {series: 'stationwatch_broker_connected{instance="bad"}', values: 1x9 0x80}
      - {series: 'stationwatch_broker_connected{instance="blip"}', values: 1x9 0 1x80}
      - {series: 'stationwatch_messages_waiting{instance="bad"}', values: 0x9 8000x80}
      - {series: 'stationwatch_messages_waiting{instance="burst"}', values: 0x9 8000x3 0x80}
      - {series: 'stationwatch_backpressure{instance="slow"}', values: 0x9 1x80}
      - {series: 'stationwatch_notification_oldest_waiting_seconds{receiver="bad"}', values: 0x9 0+60x80}
      - {series: 'stationwatch_notification_oldest_waiting_seconds{receiver="busy"}', values: 0x9 30x80}
      - {series: 'stationwatch_notifications_refused_total{receiver="bad"}', values: 0x9 0+1x80}
      - {series: 'stationwatch_notifications_dropped_total{receiver="full"}', values: 0x9 0+1x80}
      - {series: 'stationwatch_notifications_dropped_total{receiver="long ago"}', values: 5x90}
      - {series: 'stationwatch_model_age_seconds{instance="bad", station="a"}', values: 0x9 700000x80}
      - {series: 'stationwatch_model_age_seconds{instance="slow", station="b"}', values: 0x9 700000x80}
      - {series: 'stationwatch_fit_failing{instance="bad", station="a"}', values: 1x90}
      - {series: 'stationwatch_broker_dropped_messages_total{instance="bad"}', values: 7x9 7+100x80}
      - {series: 'stationwatch_messages_dropped_total{instance="full"}', values: 0x9 0+100x80}
      - {series: 'stationwatch_internal_errors_total{instance="bad"}', values: 0x9 1x80}
      - {series: 'stationwatch_config_reload_successful{instance="bad"}', values: 1x9 0x80}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 9m, exp_samples: []}
      - expr: count by (alertname, instance, receiver) (max_over_time(ALERTS{alertstate="firing"}[80m]))
        eval_time: 80m
        exp_samples:
          - {value: 1, labels: '{alertname="StationwatchDown", instance="bad"}'}
          - {value: 1, labels: '{alertname="StationwatchUnhealthy", instance="bad"}'}
          - {value: 1, labels: '{alertname="StationwatchDisconnected", instance="bad"}'}
          - {value: 1, labels: '{alertname="StationwatchFallingBehind", instance="bad"}'}
          - {value: 1, labels: '{alertname="StationwatchFallingBehind", instance="slow"}'}
          - {value: 1, labels: '{alertname="StationwatchDeliveriesFailing", receiver="bad"}'}
          - {value: 1, labels: '{alertname="StationwatchAlertsLost", receiver="bad"}'}
          - {value: 1, labels: '{alertname="StationwatchAlertsLost", receiver="full"}'}
          - {value: 1, labels: '{alertname="StationwatchModelsStale", instance="bad"}'}
          - {value: 1, labels: '{alertname="StationwatchMessagesDropped", instance="bad"}'}
          - {value: 1, labels: '{alertname="StationwatchMessagesDropped", instance="full"}'}
          - {value: 1, labels: '{alertname="StationwatchInternalErrors", instance="bad"}'}
          - {value: 1, labels: '{alertname="StationwatchReloadFailed", instance="bad"}'}

  - name: a shard that never was a target is missing, whatever other fleets run
    interval: 1m
    input_series:
      - {series: 'up{job="stationwatch", service="city", instance="0"}', values: 1x9}
      - {series: 'up{job="stationwatch", service="city", instance="1"}', values: 1x9}
      - {series: 'stationwatch_shards{job="stationwatch", service="city", instance="0"}', values: 3x9}
      - {series: 'up{job="stationwatch", service="town", instance="0"}', values: 1x9}
      - {series: 'stationwatch_shards{job="stationwatch", service="town", instance="0"}', values: 1x9}
    alert_rule_test:
      - alertname: StationwatchShardMissing
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: stationwatch, service: city, severity: critical}
            exp_annotations: {summary: "Shards that do not run: 1. Their stations are not watched."}

  - name: a target that has vanished is down too
    interval: 1m
    input_series:
      - {series: 'up{job="stationwatch", instance="gone"}', values: 1x9 stale}
    alert_rule_test:
      - {alertname: StationwatchDown, eval_time: 11m, exp_alerts: []}
      - alertname: StationwatchDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: stationwatch, severity: critical}
            exp_annotations: {summary: Stationwatch does not answer. Its stations are not watched.}
