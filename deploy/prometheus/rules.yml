# What the dashboards and the alerts read. A figure that is unknown has no series.
# Each name starts with what one series stands for: launch_node is one launch on one node.
groups:
  # A rule may read those above it in its group.
  - name: mpitrace-launches
    interval: 30s
    rules:
      # The share of the time that could be seen, if a tenth of it could. When MPI time becomes
      # unknown its counter stands still, and only the lack of mpitrace_rank_estimated tells.
      - record: rank:mpitrace_mpi_share:ratio
        expr: |
          clamp(
            rate(mpitrace_rank_mpi_seconds_total[2m])
            / (
              rate(mpitrace_rank_observed_seconds_total[2m])
              - rate(mpitrace_rank_unobserved_seconds_total[2m])
              > 0.1 * rate(mpitrace_rank_observed_seconds_total[2m])
            ), 0, 1
          )
          and mpitrace_rank_estimated
          unless ignoring (state) mpitrace_rank_ended

      - record: launch_node:mpitrace_running_ranks:count
        expr: |
          count by (job_id, launch, instance) (
            mpitrace_rank_info unless on (job_id, launch, instance, rank) mpitrace_rank_ended
          )
      - record: launch_node:mpitrace_mpi_share:avg
        expr: avg by (job_id, launch, instance) (rank:mpitrace_mpi_share:ratio)
      # By how much the node's share of work exceeds the median node's.
      - record: launch_node:mpitrace_excess_work:ratio
        expr: |
          quantile by (job_id, launch) (0.5, launch_node:mpitrace_mpi_share:avg)
          - on (job_id, launch) group_right () launch_node:mpitrace_mpi_share:avg

      # One user and one command for each launch, however many programs it has.
      - record: launch:mpitrace_owner:info
        expr: |
          group by (job_id, launch, user, command) (
            topk by (job_id, launch) (
              1, count by (job_id, launch, user, command) (mpitrace_rank_info)
            )
          )
      - record: launch:mpitrace_running_ranks:count
        expr: sum by (job_id, launch) (launch_node:mpitrace_running_ranks:count)
      - record: launch:mpitrace_measured_ranks:count
        expr: count by (job_id, launch) (rank:mpitrace_mpi_share:ratio)
      - record: launch:mpitrace_estimated:max
        expr: max by (job_id, launch) (mpitrace_rank_estimated)
      # Ranks that no agent reports. Absent where the launcher gives no size.
      - record: launch:mpitrace_unseen_ranks:count
        expr: |
          clamp_min(
            max by (job_id, launch) (mpitrace_job_size)
            - count by (job_id, launch) (mpitrace_rank_info), 0
          )

      # At one core a rank.
      - record: launch:mpitrace_cores_in_mpi:sum
        expr: sum by (job_id, launch) (rank:mpitrace_mpi_share:ratio)
      - record: launch:mpitrace_parallel_efficiency:ratio
        expr: 1 - launch:mpitrace_cores_in_mpi:sum / launch:mpitrace_measured_ranks:count
      - record: launch:mpitrace_communication_efficiency:ratio
        expr: 1 - min by (job_id, launch) (rank:mpitrace_mpi_share:ratio)
      # Where no rank works, the differences between ranks are noise.
      - record: launch:mpitrace_load_balance:ratio
        expr: |
          launch:mpitrace_parallel_efficiency:ratio
          / (launch:mpitrace_communication_efficiency:ratio > 0.01)

      # The time since any rank made progress. Absent unless it is known of every running rank.
      - record: launch:mpitrace_stalled_seconds:min
        expr: |
          min by (job_id, launch) (mpitrace_rank_stalled_seconds)
          and count by (job_id, launch) (mpitrace_rank_stalled_seconds)
            == launch:mpitrace_running_ranks:count
      # Stalled in a call that only another rank can end: no poll, and no file access. The range
      # bridges a stack sample that could not be read.
      - record: launch:mpitrace_blocked_ranks:count
        expr: |
          count by (job_id, launch) (
            mpitrace_rank_stalled_seconds > 3 * 60
            and ignoring (function, site) present_over_time(mpitrace_rank_current_call_seconds{
              function!~"MPIX?_(Test.*|Im?probe|Win_test|Parrived|Request_get_status.*|File_.*)"
            }[2m])
          )
      # For launches with no progress in five minutes:
      #   2  every rank is blocked, so none is left to release the others
      #   1  some ranks wait, and the rest compute, poll, do I/O, hang outside MPI or are unseen
      #   0  no rank is blocked and little time goes to MPI, as in a long computation
      - record: launch:mpitrace_stall:level
        expr: |
          (
            2 * group by (job_id, launch) (
              launch:mpitrace_blocked_ranks:count == launch:mpitrace_running_ranks:count
              unless launch:mpitrace_unseen_ranks:count > 0
            )
            or group by (job_id, launch) (
              launch:mpitrace_blocked_ranks:count or launch:mpitrace_parallel_efficiency:ratio < 0.75
            )
            or 0 * launch:mpitrace_stalled_seconds:min
          )
          and launch:mpitrace_stalled_seconds:min > 5 * 60

      # One verdict for a launch that is stuck or has failed. The first of these that exists:
      # an agent's, with or without a culprit; a deadlock that no one node shows; a rank outside MPI
      # in a launch that stands still; and what was known before the launch was killed.
      - record: launch:mpitrace_verdict:info
        expr: |
          topk by (job_id, launch) (1,
            group by (job_id, launch, verdict, kind, instance, rank, function, site) (
              mpitrace_verdict_info{verdict=~"hung|failed", rank!=""}
              or on (job_id, launch) mpitrace_verdict_info{verdict=~"hung|failed"}
              or on (job_id, launch) label_replace(
                label_replace(launch:mpitrace_stall:level == 2, "verdict", "hung", "", ""),
                "kind", "unseen_ranks", "", ""
              )
              or on (job_id, launch) (
                mpitrace_verdict_info{rank!="", kind!="serial_phase"}
                or on (job_id, launch) mpitrace_verdict_info{rank!=""}
              ) and on (job_id, launch) launch:mpitrace_stall:level
              or on (job_id, launch) launch:mpitrace_verdict:info
              and on (job_id, launch) mpitrace_rank_ended{state="died"}
            )
          )
      # Every launch has one, with a verdict or none, so that its latest state can be told later.
      - record: launch:mpitrace_verdict:timestamp_seconds
        expr: |
          time() * (
            launch:mpitrace_verdict:info
            * on (job_id, launch) group_left (user, command) launch:mpitrace_owner:info
            or on (job_id, launch) launch:mpitrace_owner:info
          )

      - record: launch_kind:mpitrace_waste:max_ratio
        expr: |
          max by (job_id, launch, kind) (mpitrace_waste_ratio)
          and on (job_id, launch) launch:mpitrace_running_ranks:count
      - record: launch_state:mpitrace_cpu_seconds:rate2m
        expr: sum by (job_id, launch, state) (rate(mpitrace_cpu_seconds_total[2m]))
      - record: launch:mpitrace_memory_limit:max_ratio
        expr: max by (job_id, launch) (mpitrace_memory_limit_ratio)
      - record: launch:mpitrace_memory_left_seconds:min
        expr: |
          clamp_min(min by (job_id, launch) (mpitrace_memory_full_timestamp_seconds) - time(), 0)
          and launch:mpitrace_running_ranks:count

  - name: mpitrace-functions
    interval: 30s
    rules:
      - record: launch_function:mpitrace_calls:rate2m
        expr: sum by (job_id, launch, function) (rate(mpitrace_calls_total[2m]))
      # Left out while a node has no probe on the function and no rate for it either.
      - record: launch_function:mpitrace_unprobed_calls_per_second:sum
        expr: |
          sum by (job_id, launch, function) (mpitrace_unprobed_calls_per_second)
          unless on (job_id, launch, function) (
            mpitrace_function_state{state="sampled"}
            unless ignoring (state) mpitrace_unprobed_calls_per_second
          )
      - record: launch_function:mpitrace_call_seconds:rate2m
        expr: |
          sum by (job_id, launch, function) (
            rate(mpitrace_call_seconds_total[2m])
            unless ignoring (calls, seconds) mpitrace_function_accuracy_info{seconds="unknown"}
          )
      - record: launch_function:mpitrace_accuracy:info
        expr: group by (job_id, launch, function, calls, seconds) (mpitrace_function_accuracy_info)
      - record: launch_function_le:mpitrace_call_duration_seconds_bucket:rate2m
        expr: |
          sum by (job_id, launch, function, le) (rate(mpitrace_call_duration_seconds_bucket[2m]))
      - record: launch_function:mpitrace_call_errors:rate2m
        expr: sum by (job_id, launch, function) (rate(mpitrace_call_errors_total[2m]))

      # Only jobs that are traced with --messages have these.
      - record: launch_function:mpitrace_bytes:rate2m
        expr: |
          sum by (job_id, launch, function) (
            rate(mpitrace_sent_bytes_total[2m]) + rate(mpitrace_fetched_bytes_total[2m])
          )
      - record: launch_function:mpitrace_unsized_calls:rate2m
        expr: sum by (job_id, launch, function) (rate(mpitrace_unsized_calls_total[2m]))
      - record: launch_le:mpitrace_message_size_bytes_bucket:rate2m
        expr: sum by (job_id, launch, le) (rate(mpitrace_message_size_bytes_bucket[2m]))
      - record: rank:mpitrace_sent_bytes:rate2m
        expr: rate(mpitrace_rank_sent_bytes_total[2m])

  - name: mpitrace-tracer
    interval: 30s
    rules:
      - record: node:mpitrace_overhead:max_ratio
        expr: max by (instance) (rate(mpitrace_rank_overhead_seconds_total[2m]))
      - record: node:mpitrace_dropped_records:rate2m
        expr: sum by (instance) (rate(mpitrace_dropped_records_total[2m]))
      - record: node:mpitrace_folded_series:sum
        expr: sum by (instance) (mpitrace_folded_series)
      - record: backend:mpitrace_ranks:count
        expr: count by (backend) (mpitrace_rank_info)
      - record: state:mpitrace_functions:count
        expr: count by (state) (mpitrace_function_state)
