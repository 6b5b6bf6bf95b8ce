# Each case has series that should raise the alert beside series that should not.
rule_files: [../../deploy/prometheus/rules.yml]
evaluation_interval: 1m

tests:
  - name: a change fires for an hour, or until it is reverted
    interval: 1m
    input_series:
      - { series: 'flowshift_stream_last_change_timestamp_seconds{job="f",stream="lasting"}', values: 0x70 }
      - { series: 'flowshift_stream_last_change_timestamp_seconds{job="f",stream="reverted"}', values: 0x3 stale }
    alert_rule_test:
      - alertname: FlowshiftStreamChanged
        eval_time: 5m
        exp_alerts:
          - exp_labels: { job: f, stream: lasting, severity: info }
            exp_annotations: { summary: The flows of lasting changed within the last hour }
      - { alertname: FlowshiftStreamChanged, eval_time: 61m }

  - name: silent and stopped streams
    interval: 1m
    input_series:
      - { series: 'flowshift_stream_silent{job="f",stream="quiet"}', values: 0x16 1x14 }
      - { series: 'flowshift_stream_silent{job="f",stream="busy"}', values: 0x30 }
      - { series: 'flowshift_stream_stopped{job="f",stream="busy"}', values: 0x30 }
      - { series: 'flowshift_stream_stopped{job="f",stream="damaged"}', values: 1x30 }
    alert_rule_test:
      - { alertname: FlowshiftStreamSilent, eval_time: 15m }
      - alertname: FlowshiftStreamSilent
        eval_time: 20m
        exp_alerts:
          - exp_labels: { job: f, stream: quiet, severity: info }
            exp_annotations: { summary: The periods of quiet have stopped coming }
      - alertname: FlowshiftStreamStopped
        eval_time: 1m
        exp_alerts:
          - exp_labels: { job: f, stream: damaged, severity: critical }
            exp_annotations: { summary: "Stream damaged is not watched, as its state cannot be used" }

  - name: a model's failure fires for an hour
    interval: 1m
    input_series:
      - { series: 'flowshift_model_failures_total{job="f",instance="a"}', values: 0x4 1x70 }
      - { series: 'flowshift_model_failures_total{job="sound",instance="a"}', values: 0x75 }
    alert_rule_test:
      - { alertname: FlowshiftModelFailed, eval_time: 4m }
      - alertname: FlowshiftModelFailed
        eval_time: 6m
        exp_alerts:
          - exp_labels: { job: f, severity: warning }
            exp_annotations: { summary: "A stream's model failed, and is learning again; the log and the page name the stream" }
      - { alertname: FlowshiftModelFailed, eval_time: 70m }

  - name: lag that grows fires, unlike catching up or a step in traffic
    interval: 1m
    input_series:
      - { series: 'flowshift_lag_records{job="f",instance="a",topic="growing",partition="0"}', values: 0+10x60 }
      - { series: 'flowshift_lag_records{job="f",instance="a",topic="catching-up",partition="0"}', values: 9000-100x60 }
      - { series: 'flowshift_lag_records{job="f",instance="a",topic="step",partition="0"}', values: 10x19 5000x40 }
      - { series: 'flowshift_lag_records{job="f",instance="a",topic="stuck",partition="0"}', values: 1x60 }
      - { series: 'flowshift_lag_records{job="f",instance="a",topic="idle",partition="0"}', values: 0x38 1 0x20 }
      - { series: 'flowshift_last_commit_timestamp_seconds{job="f",instance="a",topic="growing"}', values: 0+60x60 }
      - { series: 'flowshift_last_commit_timestamp_seconds{job="f",instance="a",topic="catching-up"}', values: 0+60x60 }
      - { series: 'flowshift_last_commit_timestamp_seconds{job="f",instance="a",topic="step"}', values: 0+60x60 }
      - { series: 'flowshift_last_commit_timestamp_seconds{job="f",instance="a",topic="stuck"}', values: 0x60 }
      - { series: 'flowshift_last_commit_timestamp_seconds{job="f",instance="a",topic="idle"}', values: 0x60 }
    promql_expr_test:
      - expr: count by (topic) (count_over_time(ALERTS{alertname="FlowshiftLagGrowing",alertstate="firing"}[1h]))
        eval_time: 60m
        exp_samples: [{ labels: '{topic="growing"}', value: 1 }]
    alert_rule_test:
      - alertname: FlowshiftCommitsStopped
        eval_time: 39m
        exp_alerts:
          - exp_labels: { job: f, instance: a, topic: stuck, severity: critical }
            exp_annotations: { summary: "a has records of stuck waiting, and commits nothing" }

  - name: rejects and gaps, where a few late raw events are no fault
    interval: 1m
    input_series:
      - { series: 'flowshift_rejected_records_total{job="f",reason="late"}', values: 0x20 1x20 }
      - { series: 'flowshift_rejected_records_total{job="f",reason="invalid"}', values: 7x40 }
      - { series: 'flowshift_rejected_records_total{job="raw",reason="late"}', values: 0+1x40 }
      - { series: 'flowshift_rejected_records_total{job="raw",reason="invalid"}', values: 0x20 1x20 }
      - { series: 'flowshift_raw_events_total{job="raw",outcome="late"}', values: 0+1x40 }
      - { series: 'flowshift_raw_events_total{job="raw",outcome="used"}', values: 0+1000x40 }
      - { series: 'flowshift_raw_events_total{job="skewed",outcome="late"}', values: 0+50x40 }
      - { series: 'flowshift_raw_events_total{job="skewed",outcome="used"}', values: 0+1000x40 }
      - { series: 'flowshift_input_gaps_total{job="f",topic="flows"}', values: 0x20 1x20 }
    alert_rule_test:
      - alertname: FlowshiftRecordsRejected
        eval_time: 25m
        exp_alerts:
          - exp_labels: { job: f, reason: late, severity: warning }
            exp_annotations: { summary: Records are rejected as late; the dead-letter topic has them }
          - exp_labels: { job: raw, reason: invalid, severity: warning }
            exp_annotations: { summary: Records are rejected as invalid; the dead-letter topic has them }
      - { alertname: FlowshiftRecordsRejected, eval_time: 40m }
      - alertname: FlowshiftRawEventsLate
        eval_time: 30m
        exp_alerts:
          - exp_labels: { job: skewed, severity: warning }
            exp_annotations: { summary: "Over 1% of raw events come too late; check the senders' clocks, or raise raw.grace" }
      - { alertname: FlowshiftInputLost, eval_time: 19m }
      - alertname: FlowshiftInputLost
        eval_time: 25m
        exp_alerts:
          - exp_labels: { job: f, topic: flows, severity: warning }
            exp_annotations: { summary: Records of flows were gone before flowshift had read them }

  - name: delivery that keeps failing, unlike one failed attempt
    interval: 1m
    input_series:
      - { series: 'flowshift_delivery_up{job="f",receiver="dead"}', values: 1 0x10 }
      - { series: 'flowshift_delivery_up{job="f",receiver="blip"}', values: 1x6 0 0 1x3 }
      - { series: 'flowshift_delivery_waiting_seconds{job="f",receiver="slow"}', values: 400+30x10 }
      - { series: 'flowshift_delivery_alerts_total{job="f",receiver="blip",outcome="refused"}', values: 0x5 1x5 }
      - { series: 'flowshift_delivery_alerts_total{job="f",receiver="slow",outcome="delivered"}', values: 0+1x10 }
    alert_rule_test:
      - alertname: FlowshiftDeliveryFailing
        eval_time: 8m
        exp_alerts:
          - exp_labels: { job: f, receiver: dead, severity: critical }
            exp_annotations: { summary: "Alerts do not reach dead; they are kept, and tried again" }
          - exp_labels: { job: f, receiver: slow, severity: critical }
            exp_annotations: { summary: "Alerts do not reach slow; they are kept, and tried again" }
      - alertname: FlowshiftAlertRefused
        eval_time: 8m
        exp_alerts:
          - exp_labels: { job: f, receiver: blip, severity: warning }
            exp_annotations: { summary: Receiver blip refused an alert for good; the log names it }

  - name: one instance down, then both, then both gone from discovery
    interval: 1m
    input_series:
      - { series: 'up{job="flowshift",instance="a"}', values: 0x20 stale }
      - { series: 'up{job="flowshift",instance="b"}', values: 1x10 0x9 stale }
    alert_rule_test:
      - { alertname: FlowshiftDown, eval_time: 8m }
      - alertname: FlowshiftInstanceDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: { job: flowshift, instance: a, severity: warning }
            exp_annotations: { summary: Instance a is down; the others take over its streams }
      - { alertname: FlowshiftInstanceDown, eval_time: 15m }
      - alertname: FlowshiftDown
        eval_time: 15m
        exp_alerts: &down
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "No flowshift instance is up, so no stream is watched" }
      - { alertname: FlowshiftDown, eval_time: 30m, exp_alerts: *down }
