apiVersion: 1
providers:
  - {name: Stationwatch, folder: Stationwatch, type: file, options: {path: /etc/grafana/dashboards}}
