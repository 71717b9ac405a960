# For `promtool test rules`. In each case host "a" is in trouble, and the others must stay quiet.
rule_files: [../../monitoring/alerts.yml]
tests:
  - name: down, but not for a restart or another job
    interval: 1m
    input_series:
      - {series: 'up{job="sublet", instance="a"}', values: 1 0x10}
      - {series: 'up{job="sublet", instance="b"}', values: 1 1 1 1 1 0 0 0 1 1}
      - {series: 'up{job="node", instance="c"}', values: 0x10}
    promql_expr_test:
      - &quiet {expr: 'ALERTS{alertstate="firing"}', eval_time: 2m}
      - &firing
        expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 7m
        exp_samples: [{labels: '{alertname="SubletDown", instance="a"}', value: 1}]

  - name: stalled, but not when slow, new or down
    interval: 1m
    input_series:
      - {series: 'up{instance="a"}', values: 1x10}
      - {series: 'sublet_last_tick_timestamp_seconds{instance="a"}', values: 0 60x10}
      - {series: 'up{instance="b"}', values: 1x10}
      - {series: 'sublet_last_tick_timestamp_seconds{instance="b"}', values: 0 0 2 2 4 4 6 6 8 8}
      - {series: 'up{instance="c"}', values: _x8 1}
      - {series: 'sublet_last_tick_timestamp_seconds{instance="c"}', values: _x8 480}
      - {series: 'up{instance="d"}', values: 1x6 0x4}
      - {series: 'sublet_last_tick_timestamp_seconds{instance="d"}', values: 0x6 stale}
    promql_expr_test:
      - *quiet
      - <<: *firing
        eval_time: 8m
        exp_samples: [{labels: '{alertname="SubletLoopStalled", instance="a"}', value: 1}]

  - name: without root, but not if it acts or has no revocable work
    interval: 1m
    input_series:
      - {series: 'sublet_mode{instance="a", mode="observing"}', values: 1x20}
      - {series: 'sublet_containers{instance="a", tier="revocable", state="running"}', values: 2x20}
      - {series: 'sublet_mode{instance="b", mode="observing"}', values: 0x20}
      - {series: 'sublet_containers{instance="b", tier="revocable", state="running"}', values: 2x20}
      - {series: 'sublet_mode{instance="c", mode="observing"}', values: 1x20}
      - {series: 'sublet_containers{instance="c", tier="revocable", state="running"}', values: 0x20}
      - {series: 'sublet_containers{instance="c", tier="guaranteed", state="running"}', values: 2x20}
    promql_expr_test:
      - *quiet
      - <<: *firing
        eval_time: 16m
        exp_samples: [{labels: '{alertname="SubletCannotAct", instance="a"}', value: 1}]

  - name: a warning that stands, but not one that passes
    interval: 1m
    input_series:
      - {series: 'sublet_warnings{instance="a"}', values: 1x40}
      - {series: 'sublet_warnings{instance="b"}', values: 1x15 0 1x24}
    promql_expr_test:
      - *quiet
      - <<: *firing
        eval_time: 31m
        exp_samples: [{labels: '{alertname="SubletHasWarnings", instance="a"}', value: 1}]

  - name: many evictions, even the first, but not few, cancelled jobs or a dry run
    interval: 1m
    input_series:
      - {series: 'sublet_mode{instance="a", mode="acting"}', values: 1x60}
      - {series: 'sublet_evictions_total{instance="a", cause="memory"}', values: 0x30 6x30}
      - {series: 'sublet_evictions_total{instance="a", cause="drain"}', values: _x30 6x30}
      - {series: 'sublet_mode{instance="b", mode="acting"}', values: 1x60}
      - {series: 'sublet_evictions_total{instance="b", cause="memory"}', values: 50x30 3x30}
      - {series: 'sublet_events_total{instance="b", action="terminate"}', values: 0+5x60}
      - {series: 'sublet_mode{instance="c", mode="acting"}', values: 0x60}
      - {series: 'sublet_evictions_total{instance="c", cause="memory"}', values: 0+1x60}
    promql_expr_test:
      - *quiet
      - <<: *firing
        eval_time: 1h
        exp_samples: [{labels: '{alertname="SubletEvictsOften", instance="a"}', value: 1}]

  - name: left paused, but not for a few hours of maintenance
    interval: 1m
    input_series:
      - {series: 'sublet_paused{instance="a"}', values: 1x730}
      - {series: 'sublet_paused{instance="b"}', values: 0x400 1x330}
    promql_expr_test:
      - *quiet
      - <<: *firing
        eval_time: 12h5m
        exp_samples: [{labels: '{alertname="SubletLeftPaused", instance="a"}', value: 1}]
