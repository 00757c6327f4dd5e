# The agents to scrape. Prometheus notices changes to this file. For a Slurm cluster:
#   { echo '- targets:'; sinfo -hN -o '  - %N:10971' | sort -u; } > nodes.yml
- targets:
    - agent:10971
