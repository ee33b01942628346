# Two nodes on PostgreSQL, watching a simulated fleet. See docs/deploy.md.
name: stationwatch-cluster

x-node: &node
  build: {context: .., dockerfile: deploy/Dockerfile}
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  depends_on: [postgres, mosquitto, alertmanager]
  environment:
    HTTP_TOKEN: ${HTTP_TOKEN:?choose a token for the page, as in docs/deploy.md}
    PGPASSWORD: &password ${POSTGRES_PASSWORD:?choose a password for the database, as in docs/deploy.md}
  volumes:
    - ./compose/cluster.yaml:/etc/stationwatch/config.yaml:ro
  stop_grace_period: 1m
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:9464/readyz')"]
    interval: 5s
    start_period: 1m

services:
  node-a:
    <<: *node
    ports: ["127.0.0.1:9464:9464"]

  node-b:
    <<: *node
    ports: ["127.0.0.1:9465:9464"]

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment: {POSTGRES_USER: stationwatch, POSTGRES_PASSWORD: *password}
    volumes: [postgres:/var/lib/postgresql/data]

  mosquitto:
    image: eclipse-mosquitto:2.0.22
    restart: unless-stopped
    ports: ["127.0.0.1:1883:1883"]
    volumes:
      - ./compose/mosquitto.conf:/mosquitto/config/mosquitto.conf:ro
      - mosquitto:/mosquitto/data

  alertmanager:
    image: prom/alertmanager:v0.28.1
    restart: unless-stopped
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ./compose/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro

  # Remove this service to watch real stations.
  simulator:
    build: {context: .., dockerfile: deploy/Dockerfile}
    init: true
    command: [simulate, --broker, "mqtt://mosquitto:1883", --days, "18", --interval, 5m, --live]
    depends_on:  # the broker queues nothing before the shards subscribe
      node-a: {condition: service_healthy}
      node-b: {condition: service_healthy}

volumes: {postgres: {}, mosquitto: {}}
