# Needs rules.yml. Only `critical` is meant to page. Users choose their jobs' ids and the
# names in their code, so the texts quote those, and only a plain id goes into a command.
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
          # By queries, since a label that changed would make it a new alert.
          description: &stall >-
            {{ $of := printf "{job_id=%q,launch=%q}" $labels.job_id $labels.launch -}}
            {{ range query (print "launch:mpitrace_owner:info" $of) -}}
            {{ printf "User %q runs %q," .Labels.user .Labels.command }} {{ end -}}
            with no progress for at least {{ $value | humanizeDuration }}.
            {{ $rank := query (print "topk(1, mpitrace_rank_current_call_seconds" $of ")") -}}
            {{ $role := "The longest wait is that of" -}}
            {{ with query (print "launch:mpitrace_verdict:info" $of) -}}
            {{ $found := (first .).Labels -}}
            {{ if ne $found.kind "unseen_ranks" }}An agent found {{ $found.kind }}. {{ end -}}
            {{ if $found.rank }}{{ $rank = . }}{{ $role = "Look at" }}{{ end }}{{ end -}}
            {{ range $rank }}{{ $role }} rank {{ .Labels.rank }} on {{ .Labels.instance }},
            {{ with .Labels.function }}in {{ . }}{{ else }}outside MPI{{ end -}}
            {{ with .Labels.site }} at {{ printf "%q" . }}{{ end }}. {{ end -}}
            Next: {{ if match "^[A-Za-z0-9][A-Za-z0-9_.+-]*$" $labels.job_id -}}
            sudo mpitrace diagnose --job {{ $labels.job_id }}
            {{- else }}sudo mpitrace ps, on that node, and then diagnose --pid{{ end }}
          dashboard: &job-dashboard >-
            /d/mpitrace-job?var-job_id={{ $labels.job_id | urlquery }}&var-launch={{
            $labels.launch | urlquery }}

      # Metrics cannot tell a long serial phase from a rank that hangs outside MPI. An agent that
      # sees the whole job can, but the rank's wait may yet end, so that does not page either.
      - alert: MpiJobWaiting
        expr: |
          launch:mpitrace_stalled_seconds:min > 30 * 60 and launch:mpitrace_stall:level == 1
          or launch:mpitrace_stalled_seconds:min and launch:mpitrace_stall:level < 2
          and on (job_id, launch) launch:mpitrace_verdict:info{verdict="hung"}
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: Ranks of job {{ $labels.job_id | printf "%q" }} wait, and none makes progress.
          description: *stall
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

      # By the worst node, at whose pace the others go.
      - alert: MpiJobHeldBack
        expr: |
          launch_kind:mpitrace_waste:max_ratio > 0.25
          and on (job_id, launch) launch:mpitrace_running_ranks:count >= 4
          unless on (job_id, launch) launch:mpitrace_stall:level
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Job {{ $labels.job_id | printf "%q" }} is slowed by {{ $labels.kind }}.
          description: >-
            On its worst node, that has cost about {{ $value | humanizePercentage }} of the time.
            `mpitrace diagnose --job` gives the evidence and the remedy.
          dashboard: *job-dashboard

      - alert: MpiJobLowOnMemory
        expr: |
          launch:mpitrace_memory_limit:max_ratio > 0.95
          or launch:mpitrace_memory_limit:max_ratio
          and launch:mpitrace_memory_left_seconds:min < 30 * 60
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Job {{ $labels.job_id | printf "%q" }} may soon run out of memory.
          description: On one node it uses {{ $value | humanizePercentage }} of what it may.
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
