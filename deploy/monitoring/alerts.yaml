# Prometheus rules, tested by alerts.test.yaml. docs/operations.md says what to do about each.
#
# Counters are not read with increase(). It misses the first burst, with which a series is born, and it extrapolates,
# so that 2 counts as more than 2. These rules add up each minute's rise instead, and take a new series as rising from 0.
groups:
  - name: outrigger
    rules:
      - alert: OutriggerDown
        # A target is ours if it has served our metrics, or by its job's name if it has never started.
        expr: up == 0 and on (job, instance) (last_over_time(outrigger_build_info[1d]) or up{job=~"(.*/)?outrigger"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Outrigger at {{ $labels.instance }} does not answer, so its autoscaler cannot scale"
      - alert: OutriggerAbsent
        expr: absent(outrigger_build_info)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "No Outrigger is running, or none is being scraped"
      - alert: OutriggerNoAutoscaler
        # Of several replicas, only the leader's server is called.
        expr: min by (job, namespace) (outrigger_autoscaler_silence_seconds) > 600
        labels: {severity: critical}
        annotations:
          summary: "No autoscaler has called for 10 minutes, so nothing is being scaled"
      - alert: OutriggerConfigurationRefused
        expr: outrigger_config_refused == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The configuration file was refused. The last good one is in use, but a restart would fail"
      - alert: OutriggerCloudUnreadable
        expr: outrigger_cloud_up == 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "Reads of {{ $labels.cloud }} are failing"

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
      - alert: OutriggerGroupPinned
        expr: outrigger_group_pinned == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} is set up in a way that cannot be scaled"
      - alert: OutriggerGroupHasNoTemplate
        # A group that always has a node needs none.
        expr: outrigger_group_has_template == 0 and outrigger_group_min_size == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} has no template, so it cannot grow from zero"
      - alert: OutriggerMachinesWithoutNode
        # They count after 8 minutes, and the autoscaler terminates them after 15.
        expr: outrigger_group_machines_without_node > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Machines of {{ $labels.group }} match no node, so the autoscaler is about to terminate them undrained"
      - alert: OutriggerGpuLabelMissing
        expr: outrigger_group_lacks_gpu_label == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} has GPUs but not the GPU label, so one pod may buy several nodes"
      - alert: OutriggerGroupOftenHeld
        # Minutes held. An average would be high at once in a series that is young.
        expr: sum_over_time(outrigger_group_held[1h:1m]) > 9
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} was out of stock or quota for 10 minutes or more of the last hour"
      - alert: OutriggerLaunchesFailing
        expr: |
          sum_over_time((
            outrigger_group_launch_failures_total
              - last_over_time(outrigger_group_launch_failures_total[15m] offset 1m) >= 0
            or outrigger_group_launch_failures_total - 0
          )[30m:1m]) > 2
        labels: {severity: warning}
        annotations:
          summary: "Launches in {{ $labels.group }} keep failing with {{ $labels.code }}"
      - alert: OutriggerGroupHasGap
        expr: outrigger_group_gap > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} has wanted machines that it cannot launch for an hour. AWS suspends a group after a day"
      - alert: OutriggerDeleteAbandoned
        expr: |
          sum_over_time((
            outrigger_group_deletes_abandoned_total
              - last_over_time(outrigger_group_deletes_abandoned_total[15m] offset 1m) >= 0
            or outrigger_group_deletes_abandoned_total - 0
          )[30m:1m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A drained node of {{ $labels.group }} could not be deleted, and is still running"

      - alert: OutriggerPricesStale
        # Prices are renewed every 12 hours or sooner. Those that were never had have no age.
        expr: |
          outrigger_prices_age_seconds > 24 * 3600
          or (outrigger_price_refresh_failures_total > 0 unless outrigger_prices_age_seconds)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.market }} prices of {{ $labels.cloud }} are missing, or over a day old"
      - alert: OutriggerExpanderFailing
        expr: |
          sum_over_time((
            outrigger_expander_calls_total{outcome="failed"}
              - last_over_time(outrigger_expander_calls_total[15m] offset 1m) >= 0
            or outrigger_expander_calls_total{outcome="failed"} - 0
          )[30m:1m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A call to the expander failed, so the autoscaler chose a group without prices"

      - alert: OutriggerCertificateExpiring
        expr: |
          outrigger_tls_certificate_expiry_timestamp_seconds - time() < 7 * 86400
          or outrigger_expander_tls_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The server's certificate expires within a week"
      - alert: OutriggerLogLinesDropped
        expr: |
          sum_over_time((
            outrigger_log_lines_dropped_total - last_over_time(outrigger_log_lines_dropped_total[15m] offset 1m) >= 0
            or outrigger_log_lines_dropped_total - 0
          )[30m:1m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The log has gaps, because whatever reads standard error has stalled or gone"
