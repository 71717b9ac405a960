# Prometheus alert rules for Sublet. They expect the scrape job to be named "sublet".
groups:
  - name: sublet
    rules:
      - alert: SubletDown
        expr: up{job="sublet"} == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Sublet on {{ $labels.instance }} does not answer, so lent resources may not be taken back.
          remedy: See `systemctl status sublet`. If it runs, check that `metrics.listen` can be reached.

      # The window is three times the longest `interval`, and no two clocks are compared.
      - alert: SubletLoopStalled
        expr: changes(sublet_last_tick_timestamp_seconds[3m]) == 0 and up == 1
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: Sublet on {{ $labels.instance }} answers, but has stopped watching its services.
          remedy: Find the fault with `journalctl -u sublet -p err`, then restart Sublet.

      - alert: SubletCannotAct
        expr: >
          sublet_containers{tier="revocable", state="running"} > 0
          and ignoring (tier, state, mode) sublet_mode{mode="observing"} == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Revocable work runs on {{ $labels.instance }}, where Sublet cannot throttle or evict it.
          remedy: Run Sublet as root.

      - alert: SubletHasWarnings
        expr: sublet_warnings > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: Sublet on {{ $labels.instance }} has had a warning for half an hour.
          remedy: Read it in `sublet status`, and run `sublet check`.

      # A dry run counts the evictions that it would have made. Most causes have no series
      # before their first eviction, so the sum comes before the increase.
      - alert: SubletEvictsOften
        expr: >
          increase(sum without (cause) (sublet_evictions_total)[1h:1m]) > 10
          and ignoring (mode) sublet_mode{mode="acting"} == 1
        labels:
          severity: warning
        annotations:
          summary: Sublet on {{ $labels.instance }} evicted work over ten times in an hour.
          remedy: Find the cause in `sublet events`. Lower the estimator's `risk` or `ceiling`, or have jobs declare what they use.

      - alert: SubletLeftPaused
        expr: sublet_paused == 1
        for: 12h
        labels:
          severity: info
        annotations:
          summary: Sublet on {{ $labels.instance }} has been paused for twelve hours.
          remedy: Run `sublet resume` once the maintenance is over.
