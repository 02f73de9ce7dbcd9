# Each alert has an entry of its name in docs/runbook.md. An installation is one `job`.
groups:
  - name: zonegate
    rules:
      - alert: ZonegateDown
        expr: |
          max by (job, role) (last_over_time(zonegate_ready[1d]))
          unless max by (job, role) (zonegate_ready == 1)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: 'No {{ $labels.role }} of {{ $labels.job }} is ready, so shrinks and drains are held.'

      - alert: ZonegateTemporalDown
        expr: max by (job) (zonegate_temporal_reachable) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.job }} cannot reach Temporal, so guarded shrinks and evictions are refused.'

      - alert: ZonegateCodecDown
        expr: max by (job) (zonegate_codec_reachable) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.job }} cannot use its codec server, so guarded shrinks and evictions are refused.'

      # In this rule and three more, the second term finds an increment that came before the first scrape.
      - alert: ZonegateWorkflowLost
        expr: |
          max by (job, namespace) (
            increase(zonegate_lost_workflows_total[30m]) > 0
            or (zonegate_lost_workflows_total > 0 unless last_over_time(zonegate_lost_workflows_total[1d] offset 30m))
          )
        labels: { severity: warning }
        annotations:
          summary: "A group's workflow in {{ $labels.namespace }} was terminated, or Temporal lost its data."

      - alert: ZonegateNondeterminism
        expr: |
          sum by (job) (
            increase(zonegate_nondeterminism_errors_total[30m]) > 0
            or (zonegate_nondeterminism_errors_total > 0 unless last_over_time(zonegate_nondeterminism_errors_total[1d] offset 30m))
          )
        labels: { severity: critical }
        annotations:
          summary: 'The workers of {{ $labels.job }} cannot replay a running workflow.'

      - alert: ZonegateBypassed
        expr: |
          sum by (job, namespace) (
            increase(zonegate_bypasses_total[30m]) > 0
            or (zonegate_bypasses_total > 0 unless last_over_time(zonegate_bypasses_total[1d] offset 30m))
          )
        labels: { severity: warning }
        annotations:
          summary: 'The break-glass let pods in {{ $labels.namespace }} leave unchecked.'

      - alert: ZonegateGroupNotAnswering
        expr: |
          max by (job, namespace, group) (zonegate_group_answering) == 0
          and on (job) max by (job) (zonegate_temporal_reachable) == 1
          unless on (job) max by (job) (zonegate_codec_reachable) == 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: 'The workflow of {{ $labels.namespace }}/{{ $labels.group }} does not answer.'

      - alert: ZonegateUndoRefused
        expr: max by (job, namespace, group) (zonegate_undo_refused_pods) > 0
        labels: { severity: critical }
        annotations:
          summary: 'Pods of {{ $labels.namespace }}/{{ $labels.group }} stay prepared for shutdown, and refuse to be undone.'

      - alert: ZonegateUndoPending
        expr: max by (job, namespace, group) (zonegate_undo_pending_pods) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'Pods of {{ $labels.namespace }}/{{ $labels.group }} may be prepared for shutdown, and do not acknowledge the undo.'

      - alert: ZonegateUncleanExit
        expr: max by (job, namespace, group) (zonegate_unclean_exit_pods) > 0
        labels: { severity: critical }
        annotations:
          summary: 'Pods of {{ $labels.namespace }}/{{ $labels.group }} were killed or failed while they left. Their data may be only on their volumes.'

      - alert: ZonegatePreparationFailed
        expr: |
          sum by (job, namespace) (
            increase(zonegate_preparation_failures_total[30m]) > 0
            or (zonegate_preparation_failures_total > 0 unless last_over_time(zonegate_preparation_failures_total[1d] offset 30m))
          )
        labels: { severity: critical }
        annotations:
          summary: 'A pod in {{ $labels.namespace }} counted a failure while it was prepared, so its shrink was refused.'

      # Three times the default limit of a preparation.
      - alert: ZonegatePodsStayPrepared
        expr: max by (job, namespace, group) (zonegate_prepared_pods) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: 'Pods of {{ $labels.namespace }}/{{ $labels.group }} are prepared, and neither leave nor are undone.'

      - alert: ZonegateRotationStalled
        expr: max by (job, namespace, group) (zonegate_rotation_stalled) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'The rotation of {{ $labels.namespace }}/{{ $labels.group }} makes no progress.'

      - alert: ZonegateHealthGateClosed
        expr: max by (job, namespace, group) (zonegate_waits{cause=~"health-failed|health-unknown"})
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: 'A health query or an unreadable ring page holds {{ $labels.namespace }}/{{ $labels.group }}.'

      - alert: ZonegateGroupMisconfigured
        expr: max by (job, namespace, group) (zonegate_group_problems) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.namespace }}/{{ $labels.group }} has a problem that zonegate status names.'

      - alert: ZonegatePausedLong
        expr: max by (job, namespace, group) (zonegate_group_paused) == 1
        for: 24h
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.namespace }}/{{ $labels.group }} has been paused for a day.'

      - alert: ZonegateCertificateExpiring
        expr: min by (job) (zonegate_certificate_expiry_timestamp_seconds) - time() < 7 * 24 * 3600
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: 'The webhook certificate of {{ $labels.job }} expires within a week.'
