route:
  receiver: cowitness
  group_by: [alertname, service]
  group_wait: 0s
  group_interval: 5s
receivers:
  - name: cowitness
    webhook_configs:
      - url: http://127.0.0.1:8462/alerts/alertmanager
        http_config:
          authorization:
            credentials_file: alerts.secret
