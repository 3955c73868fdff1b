# Example alerts, for a scrape job named "stillwell". Adjust the thresholds to your service.
# When one fires, `stillwell ctl explain` on that instance names the cause.

groups:
  - name: stillwell-process
    rules:
      - alert: StillwellDown
        expr: up{job="stillwell"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      - alert: StillwellReloadFailed
        expr: stillwell_config_last_reload_successful == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} runs an older configuration, and may not survive a restart."

      - alert: StillwellOutOfDescriptors
        expr: increase(stillwell_listener_accept_pauses_total{reason=~"descriptors_.+"}[5m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "Listener {{ $labels.listener }} leaves clients waiting for want of file descriptors."

      - alert: StillwellCertificateExpiresSoon
        expr: stillwell_certificate_expiry_timestamp_seconds{kind!="crl"} - time() < 14 * 86400
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.file }} has {{ $value | humanizeDuration }} left."

      - alert: StillwellRevocationListStale
        expr: stillwell_certificate_expiry_timestamp_seconds{kind="crl"} < time()
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.file }} is past its next update, so newer revocations are unknown."

  - name: stillwell-clients
    rules:
      - alert: StillwellBacklogOverflows
        expr: increase(stillwell_listener_backlog_overflows_total[5m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "The kernel drops connection attempts at {{ $labels.address }}."

      - alert: StillwellClientsTurnedAway
        expr: increase(stillwell_listener_admissions_total{outcome=~"refused|timed_out"}[5m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "Listener {{ $labels.listener }} turns clients away at max_clients."

      - alert: StillwellSlowQueue
        # Only those who had to wait are in the histogram, so it is set against all leases.
        expr: |
          sum without (le) (
            rate(stillwell_pool_wait_seconds_count[5m])
            - ignoring (le) rate(stillwell_pool_wait_seconds_bucket{le=~"1|1.0"}[5m])
          ) / sum without (source) (rate(stillwell_pool_leases_total[5m])) > 0.05
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the work for {{ $labels.backend }} waits over a second."

      - alert: StillwellWaitsFail
        expr: increase(stillwell_pool_wait_ends_total{outcome=~"timed_out|dial_failed|no_server"}[5m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "Clients of {{ $labels.backend }} get no server connection: {{ $labels.outcome }}."

      - alert: StillwellHttpErrors
        expr: |
          sum without (class) (rate(stillwell_http_responses_total{class="5xx"}[5m]))
          / sum without (class) (rate(stillwell_http_responses_total[5m])) > 0.05
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the responses of {{ $labels.listener }} are 5xx."

  - name: stillwell-servers
    rules:
      - alert: StillwellServerDown
        expr: stillwell_server_state{state="down"} == 1 or stillwell_postgres_server_state{state="down"} == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "Server {{ $labels.server }} of {{ $labels.backend }} is down."

      - alert: StillwellNoPrimary
        expr: stillwell_postgres_writes_held == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "Writes to {{ $labels.backend }} wait for a primary."

      - alert: StillwellStandbyLags
        expr: stillwell_postgres_server_lag_seconds > 30
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Standby {{ $labels.server }} is {{ $value | humanizeDuration }} behind."

      - alert: StillwellFailoverCommandFailed
        expr: increase(stillwell_postgres_failover_commands_total{outcome=~"failed|timed_out"}[15m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "The {{ $labels.command }} command of {{ $labels.backend }} did not succeed."
