route:
  receiver: on-call
  # In a shared group, an alert that ends within five minutes may reach no one.
  group_by: [alert_id, alertname]
receivers:
  # As it stands, alerts show in Alertmanager's page and go no further.
  - name: on-call
#    webhook_configs:
#      - url: https://example.org/hook
