# Needs rules.yml. Only `critical` is meant to page. Job ids and launch names are chosen by
# users, so the texts quote them, and put them in no command.
groups:
  - name: mpitrace-alerts
    interval: 30s
    rules:
      - alert: MpiJobStalled
        expr: launch:mpitrace_stalled_seconds:min and launch:mpitrace_stall:level == 2
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Every rank of job {{ $labels.job_id | printf "%q" }} is blocked in MPI.
          description: >-
            No progress for at least {{ $value | humanizeDuration }}.
            `mpitrace diagnose --job` names the ranks at fault.
          dashboard: &job-dashboard >-
            /d/mpitrace-job?var-job_id={{ $labels.job_id | urlquery }}&var-launch={{
            $labels.launch | urlquery }}

      # Metrics cannot tell a long serial phase from a rank that hangs outside MPI.
      - alert: MpiJobWaiting
        expr: launch:mpitrace_stalled_seconds:min > 30 * 60 and launch:mpitrace_stall:level == 1
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: Ranks of job {{ $labels.job_id | printf "%q" }} wait, and none makes progress.
          description: >-
            No progress for at least {{ $value | humanizeDuration }}: a hang, or a long serial
            phase. `mpitrace diagnose --job` reads the stacks to tell which.
          dashboard: *job-dashboard

      - alert: MpiJobImbalanced
        expr: |
          avg_over_time(launch:mpitrace_load_balance:ratio[10m]) < 0.6
          and launch:mpitrace_cores_in_mpi:sum >= 4
          unless launch:mpitrace_stall:level
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: The work of job {{ $labels.job_id | printf "%q" }} is spread unevenly.
          description: >-
            The average rank works about {{ $value | humanizePercentage }} as long as the busiest.
          dashboard: *job-dashboard

      # It takes three nodes to tell which is the odd one.
      - alert: MpiNodeSlow
        expr: |
          avg_over_time(launch_node:mpitrace_excess_work:ratio[10m]) > 0.2
          and on (job_id, launch) count by (job_id, launch) (launch_node:mpitrace_mpi_share:avg) >= 3
          unless on (job_id, launch) launch:mpitrace_stall:level
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: Job {{ $labels.job_id | printf "%q" }} waits for node {{ $labels.instance }}.
          description: >-
            Its ranks there work about {{ $value | humanizePercentage }} more of the time than on
            the median node. The node is slow, or was given more work.
          dashboard: &node-dashboard /d/mpitrace-node?var-node={{ $labels.instance | urlquery }}

      # The agent steers toward its budget, so it is often just above it.
      - alert: MpitraceOverBudget
        expr: |
          node:mpitrace_overhead:max_ratio
          > on (instance) 1.5 * max by (instance) (mpitrace_agent_overhead_budget_ratio)
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Tracing on {{ $labels.instance }} costs more than its budget.
          description: It takes about {{ $value | humanizePercentage }} of one rank's time.
          dashboard: *node-dashboard

      - alert: MpitraceAgentDown
        expr: up{job="mpitrace"} == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The agent on {{ $labels.instance }} does not answer.
          description: Jobs there run on, unseen. Check `systemctl status mpitrace-agent`.
          dashboard: /d/mpitrace-health
