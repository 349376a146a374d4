# Cases for `promtool test rules`. Of each pair of policies or exemptions, only the first needs attention.
rule_files: [../../../deploy/helm/reeve/files/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'reeve_verdicts_total{plugin="p",policy="strict",hook="admit",verdict="deny"}', values: 0+30x60}
      - {series: 'reeve_verdicts_total{plugin="p",policy="strict",hook="admit",verdict="pass"}', values: 0+10x60}
      - {series: 'reeve_refusals_total{plugin="p",policy="strict",hook="admit"}', values: 0+30x60}
      - {series: 'reeve_verdicts_total{plugin="p",policy="usual",hook="admit",verdict="deny"}', values: 0+30x60}
      - {series: 'reeve_verdicts_total{plugin="p",policy="usual",hook="admit",verdict="pass"}', values: 0+900x60}
      - {series: 'reeve_refusals_total{plugin="p",policy="usual",hook="admit"}', values: 0+30x60}

      - {series: 'reeve_verdicts_total{plugin="p",policy="broken",hook="admit",verdict="error"}', values: 0+1x60}
      - {series: 'reeve_verdicts_total{plugin="p",policy="mended",hook="admit",verdict="error"}', values: 5x60}

      - {series: 'reeve_plugin_out_of_service{plugin="p",instance="leader"}', values: 1x60}
      - {series: 'reeve_plugin_out_of_service{plugin="p",instance="follower"}', values: 1x60}
      - {series: 'reeve_plugin_refused{plugin="p",instance="leader"}', values: 1x60}
      - {series: 'reeve_plugin_out_of_service{plugin="q",instance="leader"}', values: 0x60}

      - {series: 'reeve_reports_problems{instance="leader"}', values: 1x60}
      - {series: 'reeve_reports_problems{instance="follower"}', values: 0x60}

      - {series: 'reeve_exemptions{state="invalid"}', values: 1x60}
      - {series: 'reeve_exemptions{state="expired"}', values: 3x60}

      - {series: 'reeve_exemption_expiry_timestamp_seconds{exemption="needed"}', values: 88200x60}
      - {series: 'reeve_exemption_objects{exemption="needed"}', values: 2x60}
      - {series: 'reeve_exemption_expiry_timestamp_seconds{exemption="unused"}', values: 88200x60}
      - {series: 'reeve_exemption_objects{exemption="unused"}', values: 0x60}
      - {series: 'reeve_exemption_expiry_timestamp_seconds{exemption="distant"}', values: 9000000x60}
      - {series: 'reeve_exemption_objects{exemption="distant"}', values: 2x60}
    alert_rule_test:
      - eval_time: 1m
        alertname: ReevePluginOutOfService
        exp_alerts:
          - exp_labels: {severity: critical, plugin: p}
            exp_annotations:
              summary: A version of p failed calls, and an earlier one serves in its place. `reeve status` says why.
      - {eval_time: 30m, alertname: ReevePluginRefused, exp_alerts: []}
      - eval_time: 30m
        alertname: ReevePolicyRefusesMuch
        exp_alerts:
          - exp_labels: {severity: warning, plugin: p, policy: strict}
            exp_annotations: {summary: p strict refuses 75% of the writes that it judges. See `reeve denials`.}
      - eval_time: 30m
        alertname: ReevePolicyFailing
        exp_alerts:
          - exp_labels: {severity: warning, plugin: p, policy: broken}
            exp_annotations: {summary: p broken keeps failing to judge requests. See `reeve denials` and the decision log.}
      - eval_time: 30m
        alertname: ReeveExemptionInvalid
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: 'An exemption is malformed, and exempts nothing. `reeve status` says why.'}
      - eval_time: 30m
        alertname: ReeveExemptionExpiring
        exp_alerts:
          - exp_labels: {severity: warning, exemption: needed}
            exp_annotations: {summary: 'The exemption needed expires in 1d 0h 0m 0s, and objects may still rely on it.'}
      - eval_time: 30m
        alertname: ReeveReportsIncomplete
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: Reeve can't audit everything or can't write a report. `reeve status` says why.}
