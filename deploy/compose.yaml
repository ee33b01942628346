# A whole stack on one machine, watching a simulated fleet. See docs/deploy.md.
name: stationwatch

x-stationwatch: &stationwatch
  build: {context: .., dockerfile: deploy/Dockerfile}
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  mosquitto:
    image: eclipse-mosquitto:2.0.22
    restart: unless-stopped
    ports: ["127.0.0.1:1883:1883"]
    volumes:
      - ./compose/mosquitto.conf:/mosquitto/config/mosquitto.conf:ro
      - mosquitto:/mosquitto/data

  stationwatch:
    <<: *stationwatch
    restart: unless-stopped
    depends_on: [mosquitto, alertmanager]
    environment:
      HTTP_TOKEN: ${HTTP_TOKEN:?choose a token for the page, as in docs/deploy.md}
    ports: ["127.0.0.1:9464:9464"]
    volumes:
      - ./compose/stationwatch.yaml:/etc/stationwatch/config.yaml:ro
      - stationwatch:/var/lib/stationwatch
    stop_grace_period: 1m
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:9464/readyz')"]
      interval: 5s
      start_period: 1m

  # Remove this service to watch real stations.
  simulator:
    <<: *stationwatch
    command: [simulate, --broker, "mqtt://mosquitto:1883", --days, "18", --interval, 5m, --live]
    depends_on:
      stationwatch: {condition: service_healthy}  # the broker queues nothing before it subscribes

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    secrets: [stationwatch-token]

  alertmanager:
    image: prom/alertmanager:v0.28.1
    restart: unless-stopped
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ./compose/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - alertmanager:/alertmanager

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose a password for Grafana's admin}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana

secrets:
  stationwatch-token: {environment: HTTP_TOKEN}

volumes: {mosquitto: {}, stationwatch: {}, prometheus: {}, alertmanager: {}, grafana: {}}
