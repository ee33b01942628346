route:
  receiver: on-call
  group_by: [alertname, group]
receivers:
  # As it stands, alerts show in Alertmanager's page and go no further.
  - name: on-call
#    webhook_configs:
#      - url: https://example.org/hook
