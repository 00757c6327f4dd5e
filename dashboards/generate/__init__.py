"""Generates the Grafana dashboards: `python -m dashboards.generate` in the repository's root."""
