apiVersion: 1
datasources:
  - name: mpitrace
    uid: mpitrace
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    jsonData:
      # The scrape interval.
      timeInterval: 30s
      # With these, Grafana asks for a label's values and not for every series that has it.
      prometheusType: Prometheus
      prometheusVersion: 2.42.0
