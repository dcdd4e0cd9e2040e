route:
  receiver: operators
  group_by: [alertname, detector]

# With no front end, the other alerts say nothing new.
inhibit_rules:
  - source_matchers: [alertname="OodflowDown"]
    target_matchers: [alertname!="OodflowDown"]

receivers:
  # Alerts show on Alertmanager's page. To be told of them, add email_configs, slack_configs or webhook_configs here.
  - name: operators
