# A whole configuration. To use a Prometheus that you have, copy rule_files and the scrape job.
rule_files:
  - rules.yml
  - alerts.yml

# alerting:
#   alertmanagers:
#     - static_configs:
#         - targets: [alertmanager:9093]

scrape_configs:
  # The rules and the dashboards look for this name.
  - job_name: mpitrace
    # No longer, since a rate over 2m has to outlast a missed scrape.
    scrape_interval: 30s
    scrape_timeout: 30s
    file_sd_configs:
      - files: [nodes.yml]
    relabel_configs:
      # The dashboards and the alerts name a node by `instance`.
      - source_labels: [__address__]
        regex: (.+):\d+
        target_label: instance
    # On Kubernetes, in place of the two settings above:
    # kubernetes_sd_configs:
    #   - {role: pod, namespaces: {names: [mpitrace]}}
    # relabel_configs:
    #   - {source_labels: [__meta_kubernetes_pod_node_name], target_label: instance}
    # For agents that serve TLS:
    # scheme: https
    # tls_config: {ca_file: ca.pem, cert_file: prometheus.pem, key_file: prometheus.key}
