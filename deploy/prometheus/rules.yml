# Streams and partitions move between instances, so most rules drop the `instance` label.
groups:
  - name: flowshift-streams
    rules:
      # For those who page from Prometheus: raise the severity. With an Alertmanager receiver in
      # flowshift's settings, each change pages already, with its summary and its link.
      - alert: FlowshiftStreamChanged
        expr: time() - max by (job, stream) (flowshift_stream_last_change_timestamp_seconds) < 3600
        labels: { severity: info }
        annotations:
          summary: The flows of {{ $labels.stream }} changed within the last hour

      - alert: FlowshiftStreamSilent
        expr: max by (job, stream) (flowshift_stream_silent) == 1
        labels: { severity: info }
        annotations:
          summary: The periods of {{ $labels.stream }} have stopped coming

      - alert: FlowshiftStreamStopped
        expr: max by (job, stream) (flowshift_stream_stopped) == 1
        labels: { severity: critical }
        annotations:
          summary: Stream {{ $labels.stream }} is not watched, as its state cannot be used

      - alert: FlowshiftModelFailed
        expr: sum by (job) (increase(flowshift_model_failures_total[1h])) > 0
        labels: { severity: warning }
        annotations:
          summary: A stream's model failed, and is learning again; the log and the page name the stream

  - name: flowshift-input
    rules:
      - record: job_topic:flowshift_lag_records:sum
        expr: sum by (job, topic) (max by (job, topic, partition) (flowshift_lag_records))

      # Growth, not size: what is much depends on the topic, and catching up is no fault.
      - alert: FlowshiftLagGrowing
        expr: |
          min_over_time(job_topic:flowshift_lag_records:sum[5m])
            > min_over_time(job_topic:flowshift_lag_records:sum[5m] offset 10m)
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: flowshift is falling ever further behind on {{ $labels.topic }}

      - alert: FlowshiftCommitsStopped
        expr: |
          sum by (job, instance, topic) (flowshift_lag_records) > 0
            unless on (job, instance, topic) time() - flowshift_last_commit_timestamp_seconds < 300
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has records of {{ $labels.topic }} waiting, and commits nothing"

      - alert: FlowshiftInputLost
        expr: sum by (job, topic) (increase(flowshift_input_gaps_total[1h])) > 0
        labels: { severity: warning }
        annotations:
          summary: Records of {{ $labels.topic }} were gone before flowshift had read them

      # A few late raw events are normal, and have a rule of their own.
      - alert: FlowshiftRecordsRejected
        expr: |
          sum by (job, reason) (increase(flowshift_rejected_records_total[15m])) > 0
            unless on (job, reason)
          (flowshift_rejected_records_total{reason="late"} and on (job) flowshift_raw_events_total)
        labels: { severity: warning }
        annotations:
          summary: Records are rejected as {{ $labels.reason }}; the dead-letter topic has them

      - alert: FlowshiftRawEventsLate
        expr: |
          sum by (job) (increase(flowshift_raw_events_total{outcome="late"}[1h]))
            > 0.01 * (sum by (job) (increase(flowshift_raw_events_total{outcome="used"}[1h])) > 0)
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Over 1% of raw events come too late; check the senders' clocks, or raise raw.grace

  - name: flowshift-daemon
    rules:
      - alert: FlowshiftDeliveryFailing
        expr: |
          min by (job, receiver) (flowshift_delivery_up) == 0
            or max by (job, receiver) (flowshift_delivery_waiting_seconds) > 300
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Alerts do not reach {{ $labels.receiver }}; they are kept, and tried again

      - alert: FlowshiftAlertRefused
        expr: |
          sum by (job, receiver) (increase(flowshift_delivery_alerts_total{outcome="refused"}[1h])) > 0
        labels: { severity: warning }
        annotations:
          summary: Receiver {{ $labels.receiver }} refused an alert for good; the log names it

      - alert: FlowshiftInstanceDown
        expr: up{job="flowshift"} == 0 and on (job) up == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Instance {{ $labels.instance }} is down; the others take over its streams

      - alert: FlowshiftDown
        expr: absent(up{job="flowshift"} == 1)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No flowshift instance is up, so no stream is watched
