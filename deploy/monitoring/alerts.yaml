# Prometheus rules. docs/operations.md says what to do about each.
groups:
  - name: outrigger
    rules:
      - alert: OutriggerGroupFrozen
        expr: outrigger_group_frozen == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.group }} has not been read for 5 minutes, so it neither grows nor shrinks"
      - alert: OutriggerGroupContested
        expr: outrigger_group_contested == 1
        labels: {severity: critical}
        annotations:
          summary: "Two entries in clouds claim {{ $labels.group }}, so neither serves it"
      - alert: OutriggerCloudUnreadable
        expr: outrigger_cloud_up == 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "Reads of {{ $labels.cloud }} are failing"
      - alert: OutriggerGroupOftenHeld
        expr: avg_over_time(outrigger_group_held[1h]) > 0.15
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} keeps running out of stock or quota"
      - alert: OutriggerLaunchesFailing
        expr: increase(outrigger_group_launch_failures_total[30m]) > 2
        labels: {severity: warning}
        annotations:
          summary: "Launches in {{ $labels.group }} keep failing with {{ $labels.code }}"
      - alert: OutriggerDeleteAbandoned
        expr: increase(outrigger_group_deletes_abandoned_total[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A drained node of {{ $labels.group }} could not be deleted, and is still running"
      - alert: OutriggerCertificateExpiring
        expr: outrigger_tls_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The server's certificate expires within a week"
      - alert: OutriggerLogLinesDropped
        expr: increase(outrigger_log_lines_dropped_total[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The log has gaps, because whatever reads standard error has stalled or gone"
