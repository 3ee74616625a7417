# For `promtool test rules`. Two admin servers report the same fleet.
rule_files: [../../deploy/alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="switchgear",instance="a"}', values: 1x20 }
      - { series: 'up{job="switchgear",instance="b"}', values: 0x20 }
      - {
          series: 'switchgear_breaker_state{job="switchgear",instance="a",name="payments",state="closed"}',
          values: 0x20,
        }
      - {
          series: 'switchgear_breaker_state{job="switchgear",instance="b",name="payments",state="closed"}',
          values: 0x20,
        }
      - { series: 'switchgear_breaker_state{job="switchgear",instance="a",name="held",state="closed"}', values: 0x20 }
      - { series: 'switchgear_breaker_hold{job="switchgear",instance="a",name="held",hold="trip"}', values: 1x20 }
      - {
          series: 'switchgear_limiter_calls_total{job="switchgear",instance="a",name="api",outcome="allowed"}',
          values: 0+60x20,
        }
      - {
          series: 'switchgear_limiter_calls_total{job="switchgear",instance="b",name="api",outcome="allowed"}',
          values: 0+60x20,
        }
      - {
          series: 'switchgear_limiter_calls_total{job="switchgear",instance="a",name="api",outcome="refused"}',
          values: 0+60x20,
        }
      - {
          series: 'switchgear_limiter_calls_total{job="switchgear",instance="b",name="api",outcome="refused"}',
          values: 0+60x20,
        }
    alert_rule_test:
      - { eval_time: 15m, alertname: SwitchgearUnreachable, exp_alerts: [] }
      - { eval_time: 1m, alertname: SwitchgearCircuitOpen, exp_alerts: [] }
      - eval_time: 15m
        alertname: SwitchgearCircuitOpen
        exp_alerts:
          - exp_labels: { job: switchgear, name: payments, severity: critical }
            exp_annotations: { summary: Circuit payments has not closed for 2 minutes. }
      - eval_time: 15m
        alertname: SwitchgearLimiterRefusing
        exp_alerts:
          - exp_labels: { job: switchgear, name: api, severity: warning }
            exp_annotations: { summary: Limiter api refuses 50% of its calls. }
