route:
  receiver: oncall
  # With `id`, a stream's second change is told at once, not after group_interval.
  group_by: [alertname, stream, id]
  group_wait: 10s
  routes:
    - matchers: ['severity="info"']
      receiver: nobody

receivers:
  - name: oncall # add slack_configs, pagerduty_configs or the like here
  - name: nobody
