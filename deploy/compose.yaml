# Prometheus, Grafana, and an agent for this machine's own jobs:
#   GRAFANA_PASSWORD=... docker compose -f deploy/compose.yaml up --detach
# Grafana is then at http://localhost:3000. Other nodes go in prometheus/nodes.yml.
name: mpitrace

services:
  agent:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    restart: unless-stopped
    pid: host
    uts: host
    # Linux before 6.6 needs it. kubernetes/daemonset.yaml lists what is enough from 6.6 on.
    privileged: true
    volumes:
      - spool:/var/spool/mpitrace

  prometheus:
    image: prom/prometheus:v2.53.4
    restart: unless-stopped
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:11.6.0
    restart: unless-stopped
    depends_on: [prometheus]
    ports:
      - 127.0.0.1:3000:3000
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose a password for the user admin}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/mpitrace/cluster.json
    volumes:
      - ./grafana/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ../dashboards:/etc/grafana/mpitrace:ro
      - grafana:/var/lib/grafana

volumes:
  spool:
  prometheus:
  grafana:
