apiVersion: 1
providers:
  - name: mpitrace
    folder: mpitrace
    type: file
    options:
      # Where the files of dashboards/*.json are.
      path: /etc/grafana/mpitrace
