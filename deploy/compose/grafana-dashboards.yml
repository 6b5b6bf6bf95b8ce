apiVersion: 1
providers:
  - name: flowshift
    type: file
    options:
      path: /etc/grafana/dashboards
