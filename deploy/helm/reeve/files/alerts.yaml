# Prometheus rules. They expect the job to be named reeve, and one installation in each namespace.
groups:
  - name: reeve
    rules:
      - alert: ReeveDown
        expr: max by (namespace) (reeve_ready) == 0 or absent(up{job="reeve"} == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No replica of Reeve is ready, so requests that wait for its webhooks are refused.
      - alert: ReeveReplicaNotReady
        expr: reeve_ready == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not ready. Its /readyz says why."
      - alert: ReeveHasNoLeader
        expr: sum by (namespace) (reeve_leader) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica leads, so nothing is reconciled. See `election` in /status.
      - alert: ReeveHasSeveralLeaders
        expr: sum by (namespace) (reeve_leader) > 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: More than one replica writes. Do they all run with --leader-elect?
      - alert: ReeveSourceOutOfReach
        expr: reeve_source_stale_seconds > 60
        labels: {severity: critical}
        annotations:
          summary: "A watch of the source {{ $labels.source }} is down, and decisions that depend on it fail."
      - alert: ReeveWebhookConfigurationFailed
        expr: max by (namespace) (reeve_webhook_configurations_failed) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Reeve can't keep a webhook configuration, so writes may pass unchecked. `reeve status` says why.
      - alert: ReeveWebhookConfigurationWarning
        expr: max by (namespace) (reeve_webhook_configurations_with_warnings) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A webhook configuration has a warning, such as namespaces that something else exempted. See `reeve status`.
      - alert: ReevePluginRefused
        expr: reeve_plugin_refused == 1 unless reeve_plugin_out_of_service == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The newest files of {{ $labels.plugin }} are not serving. `reeve status` says why."
      - alert: ReevePluginOutOfService
        expr: max by (namespace, plugin) (reeve_plugin_out_of_service) == 1
        labels: {severity: critical}
        annotations:
          summary: >-
            A version of {{ $labels.plugin }} failed calls, and an earlier one serves in its place. `reeve status` says why.
      - alert: ReevePluginTrapping
        expr: sum by (namespace, plugin, cause) (rate(reeve_plugin_traps_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Calls of {{ $labels.plugin }} keep being stopped ({{ $labels.cause }})."
      - alert: ReeveUnitsFailing
        expr: reeve_plugin_failing > 0 and on (instance) reeve_leader == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Some work of {{ $labels.plugin }} keeps failing. `reeve status` has the reasons."
      - alert: ReeveQueueStuck
        expr: min_over_time(reeve_plugin_pending[15m]) > 100 and on (instance) reeve_leader == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.plugin }} is not catching up with its work."
      - alert: ReeveDecisionsSlow
        expr: >-
          histogram_quantile(0.99, sum by (namespace, plugin, le)
          (rate(reeve_plugin_call_seconds_bucket{hook=~"authorize|admit"}[5m]))) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One in a hundred decisions of {{ $labels.plugin }} takes over 50 ms."
      - alert: ReeveDeletionsHeld
        expr: reeve_plugin_held_deletions > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A change to {{ $labels.plugin }} would delete much of what it owns. Roll it back, or release it."
      - alert: ReeveStateNotSaved
        expr: reeve_state_unsaved_files > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A replica's last good state is not in the cluster, so a new pod would lack it. `reeve status` says why.
      - alert: ReevePluginSeriesDropped
        expr: max by (namespace, plugin, object_namespace) (reeve_plugin_dropped_series) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.object_namespace }} has too many objects for {{ $labels.plugin }}'s metrics, so some have no alerts."
  - name: reeve-policies
    rules:
      # The second condition leaves out a policy that has judged only a handful of writes.
      - alert: ReevePolicyRefusesMuch
        expr: >-
          sum by (namespace, plugin, policy) (rate(reeve_refusals_total{hook="admit"}[10m]))
          / sum by (namespace, plugin, policy) (rate(reeve_verdicts_total{hook="admit"}[10m])) > 0.5
          and sum by (namespace, plugin, policy) (increase(reeve_refusals_total{hook="admit"}[10m])) > 20
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.plugin }} {{ $labels.policy }} refuses {{ $value | humanizePercentage }} of the writes that it judges.
            See `reeve denials`.
      - alert: ReevePolicyFailing
        expr: sum by (namespace, plugin, policy) (rate(reeve_verdicts_total{verdict="error"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.plugin }} {{ $labels.policy }} keeps failing to judge requests. See `reeve denials` and the decision log.
      - alert: ReeveReportsIncomplete
        expr: max by (namespace) (reeve_reports_problems) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Reeve can't audit everything or can't write a report. `reeve status` says why.
      - alert: ReeveExemptionInvalid
        expr: max by (namespace) (reeve_exemptions{state="invalid"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: An exemption is malformed, and exempts nothing. `reeve status` says why.
      - alert: ReeveExemptionExpiring
        expr: >-
          max by (namespace, exemption) (reeve_exemption_expiry_timestamp_seconds) - time() < 7 * 24 * 3600
          unless max by (namespace, exemption) (reeve_exemption_objects) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            The exemption {{ $labels.exemption }} expires in {{ $value | humanizeDuration }}, and objects may still rely on it.
  - name: reeve-etcd
    rules:
      - alert: ReeveEtcdBackupOverdue
        expr: >-
          time() - max by (namespace, object_namespace, object_name) (reeve_object_etcd_backup_timestamp_seconds)
          and time() > max by (namespace, object_namespace, object_name) (reeve_object_etcd_backup_due_timestamp_seconds)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: >-
            The last good snapshot of the EtcdCluster {{ $labels.object_namespace }}/{{ $labels.object_name }} is
            {{ $value | humanizeDuration }} old.
      - alert: ReeveEtcdBackupMissing
        expr: >-
          time() > max by (namespace, object_namespace, object_name) (reeve_object_etcd_backup_due_timestamp_seconds)
          unless max by (namespace, object_namespace, object_name) (reeve_object_etcd_backup_timestamp_seconds)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The EtcdCluster {{ $labels.object_namespace }}/{{ $labels.object_name }} has never had a good snapshot."
      - alert: ReeveEtcdBackupFailing
        expr: max by (namespace, object_namespace, object_name) (reeve_object_etcd_backup_failing) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            Backups of the EtcdCluster {{ $labels.object_namespace }}/{{ $labels.object_name }} fail. Its condition BackedUp
            says why.
