# promtool test rules alerts_test.yml

rule_files: [alerts.yml]

tests:
  - name: load, blips and old trouble raise nothing
    interval: 1m
    input_series:
      - { series: 'up{job="stillwell"}', values: 1x20 }
      - { series: 'stillwell_config_last_reload_successful', values: 1x10 0 0 1x8 }
      - { series: 'stillwell_listener_accept_pauses_total{reason="descriptors_exhausted"}', values: 9x20 }
      - { series: 'stillwell_certificate_expiry_timestamp_seconds{kind="certificate"}', values: 1296000x20 }
      - { series: 'stillwell_certificate_expiry_timestamp_seconds{kind="crl"}', values: 86400x20 }
      - { series: 'stillwell_listener_backlog_overflows_total', values: 312x20 }
      - { series: 'stillwell_listener_admissions_total{outcome="after_wait"}', values: 0+50x20 }
      - { series: 'stillwell_listener_admissions_total{outcome="refused"}', values: 0x20 }
      - { series: 'stillwell_pool_leases_total{backend="db",source="own_idle"}', values: 0+1000x20 }
      - { series: 'stillwell_pool_wait_seconds_count{backend="db"}', values: 0+500x20 }
      - { series: 'stillwell_pool_wait_seconds_bucket{backend="db",le="1.0"}', values: 0+490x20 }
      - { series: 'stillwell_pool_wait_seconds_bucket{backend="db",le="10.0"}', values: 0+500x20 }
      - { series: 'stillwell_pool_wait_ends_total{outcome="served"}', values: 0+500x20 }
      - { series: 'stillwell_pool_wait_ends_total{outcome="timed_out"}', values: 3x20 }
      - { series: 'stillwell_http_responses_total{class="2xx"}', values: 0+100x20 }
      - { series: 'stillwell_http_responses_total{class="5xx"}', values: 0+1x20 }
      - { series: 'stillwell_server_state{state="down"}', values: 0x14 1 0x5 }
      - { series: 'stillwell_server_state{state="maintenance"}', values: 1x20 }
      - { series: 'stillwell_postgres_server_state{state="down",server="b"}', values: 0x20 }
      - { series: 'stillwell_postgres_writes_held', values: 0x14 1 0x5 }
      - { series: 'stillwell_postgres_server_lag_seconds', values: 2x20 }
      - { series: 'stillwell_postgres_failover_commands_total{outcome="succeeded"}', values: 0x10 1x10 }
      - { series: 'stillwell_postgres_failover_commands_total{outcome="failed"}', values: 0x20 }
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[20m])
        eval_time: 20m
        exp_samples: []

  - name: each trouble raises its alert
    interval: 1m
    input_series:
      - { series: 'up{job="stillwell"}', values: 0x20 }
      - { series: 'stillwell_config_last_reload_successful', values: 0x20 }
      - { series: 'stillwell_listener_accept_pauses_total{reason="descriptors_exhausted"}', values: 0+1x20 }
      - { series: 'stillwell_certificate_expiry_timestamp_seconds{kind="certificate"}', values: 1123200x20 }
      - { series: 'stillwell_certificate_expiry_timestamp_seconds{kind="crl"}', values: 60x20 }
      - { series: 'stillwell_listener_backlog_overflows_total', values: 0+5x20 }
      - { series: 'stillwell_listener_admissions_total{outcome="refused"}', values: 0+1x20 }
      - { series: 'stillwell_pool_leases_total{backend="db",source="own_idle"}', values: 0+1000x20 }
      - { series: 'stillwell_pool_wait_seconds_count{backend="db"}', values: 0+500x20 }
      - { series: 'stillwell_pool_wait_seconds_bucket{backend="db",le="1.0"}', values: 0+400x20 }
      - { series: 'stillwell_pool_wait_seconds_bucket{backend="db",le="10.0"}', values: 0+500x20 }
      - { series: 'stillwell_pool_wait_ends_total{outcome="timed_out"}', values: 0+1x20 }
      - { series: 'stillwell_http_responses_total{class="2xx"}', values: 0+100x20 }
      - { series: 'stillwell_http_responses_total{class="5xx"}', values: 0+10x20 }
      - { series: 'stillwell_server_state{state="down"}', values: 1x20 }
      - { series: 'stillwell_postgres_server_state{state="down",server="b"}', values: 1x20 }
      - { series: 'stillwell_postgres_writes_held', values: 1x20 }
      - { series: 'stillwell_postgres_server_lag_seconds', values: 45x20 }
      - { series: 'stillwell_postgres_failover_commands_total{outcome="failed"}', values: 0x10 1x10 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - { labels: '{alertname="StillwellDown"}', value: 1 }
          - { labels: '{alertname="StillwellReloadFailed"}', value: 1 }
          - { labels: '{alertname="StillwellOutOfDescriptors"}', value: 1 }
          - { labels: '{alertname="StillwellCertificateExpiresSoon"}', value: 1 }
          - { labels: '{alertname="StillwellRevocationListStale"}', value: 1 }
          - { labels: '{alertname="StillwellBacklogOverflows"}', value: 1 }
          - { labels: '{alertname="StillwellClientsTurnedAway"}', value: 1 }
          - { labels: '{alertname="StillwellSlowQueue"}', value: 1 }
          - { labels: '{alertname="StillwellWaitsFail"}', value: 1 }
          - { labels: '{alertname="StillwellHttpErrors"}', value: 1 }
          - { labels: '{alertname="StillwellServerDown"}', value: 2 }
          - { labels: '{alertname="StillwellNoPrimary"}', value: 1 }
          - { labels: '{alertname="StillwellStandbyLags"}', value: 1 }
          - { labels: '{alertname="StillwellFailoverCommandFailed"}', value: 1 }
    alert_rule_test:
      - alertname: StillwellSlowQueue
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, backend: db }
            exp_annotations: { summary: 10% of the work for db waits over a second. }
