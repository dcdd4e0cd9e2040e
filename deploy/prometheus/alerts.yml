groups:
  - name: oodflow
    rules:
      - alert: OodflowDrift
        expr: max by (detector, source) (oodflow_drift) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Images from {{ $labels.source }} have drifted from what {{ $labels.detector }} knows. The Monitor page says how."

      # increase() misses what a series holds when it first appears, so a series under 15 minutes old counts in full.
      - record: detector:live_ood_images:increase15m
        expr: |
          sum by (detector) (
            (oodflow_images_total{mode="live", verdict="ood"} unless oodflow_images_total offset 15m)
            or increase(oodflow_images_total{mode="live", verdict="ood"}[15m]))
      - record: detector:live_expected_ood_images:increase15m
        expr: |
          sum by (detector) (
            (oodflow_expected_ood_images_total{mode="live"} unless oodflow_expected_ood_images_total offset 15m)
            or increase(oodflow_expected_ood_images_total{mode="live"}[15m]))

      # The second condition keeps a few unlucky images on a quiet service from firing it.
      - alert: OodflowOodRateHigh
        expr: |
          detector:live_ood_images:increase15m > 5 * detector:live_expected_ood_images:increase15m
          and detector:live_ood_images:increase15m > 20
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.detector }} flags more than five times its alpha."

      - alert: OodflowBacklog
        expr: |
          max(oodflow_waiting_images) > 500
          or max(avg_over_time(oodflow_expected_wait_seconds[2m])) > 1
          or (max(min_over_time(oodflow_backlog_images[15m])) > 0
              and max(oodflow_backlog_images) >= max(oodflow_backlog_images offset 15m))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Live images are piling up, or the batch backlog has not shrunk for 15 minutes."

      - alert: OodflowNoWorker
        expr: max by (lane) (oodflow_workers) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No worker serves the {{ $labels.lane }} lane, or Redis is away."

      - alert: OodflowDown
        expr: max(up{job="oodflow"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No front end can be scraped."

      - alert: OodflowErrors
        expr: |
          sum(rate(oodflow_request_duration_seconds_count{status=~"5..|429", route=~"/v1/.*|/v2/.*/infer"}[5m]))
            > 0.02 * sum(rate(oodflow_request_duration_seconds_count{route=~"/v1/.*|/v2/.*/infer"}[5m]))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "More than 2% of requests fail, or are turned away."

      - alert: OodflowUnreadableImages
        expr: |
          sum by (detector) (rate(oodflow_images_total{mode="live", verdict="error"}[5m]))
            > 0.1 * sum by (detector) (rate(oodflow_images_total{mode="live"}[5m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "More than 10% of the images sent to {{ $labels.detector }} cannot be read."

      - alert: OodflowSlow
        expr: |
          histogram_quantile(0.95, sum by (le) (
            rate(oodflow_request_duration_seconds_bucket{route=~"/v1/.*/score|/v2/.*/infer"}[5m]))) > 2.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "One score request in twenty takes more than 2.5 s."

      - alert: OodflowWebhookFailing
        expr: |
          max(min_over_time(oodflow_webhook_waiting_events[10m])) > 0
          or max(min_over_time(oodflow_mqtt_waiting_events[10m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Events have been waiting for a quarter of an hour: the receiver or the broker is away, refuses them or is slow."

      - alert: OodflowHistoryGap
        expr: |
          max(oodflow_history_delay_seconds) > 30
          or sum(increase(oodflow_history_lost_results_total[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "Results are not reaching the history: its database is away, locked, full or slow."
