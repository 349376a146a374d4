# src/tests has a table for each control of the standards.
version: 1
cases:
  - name: a plain pod meets the baseline
    admit: {object: {Pod shop/web: {spec: {containers: [{name: app, image: "app:1"}]}}}}
    expect: allow

  - name: a pod may not share the host's processes
    admit:
      object: &host-pid {Pod shop/web: {spec: {hostPID: true, containers: [{name: app, image: "app:1"}]}}}
    expect:
      verdict: deny
      reason: "violates the baseline Pod Security Standard: spec.hostPID must not be true"

  - name: nor may a workload's template
    admit: {object: {CronJob.batch shop/report: {spec: {jobTemplate: {spec: {template: {spec: {hostPID: true}}}}}}}}
    expect: {verdict: deny, reason: "... spec.jobTemplate.spec.template.spec.hostPID must not be true"}

  - name: the message lists every violation with its field
    config: {level: restricted}
    admit:
      object:
        Pod shop/web:
          spec:
            hostPID: true
            securityContext: {runAsNonRoot: true}
            containers:
              - securityContext: {allowPrivilegeEscalation: false, capabilities: {add: [BPF], drop: [ALL]}}
    expect:
      verdict: deny
      reason: >-
        violates the restricted Pod Security Standard: spec.hostPID must not be true;
        spec.containers[0].securityContext.capabilities.add must not include "BPF";
        spec.containers[0].securityContext.seccompProfile.type must be RuntimeDefault or Localhost, here or on the pod

  - name: a pod that is older than the policy can still be labelled
    admit:
      oldObject: *host-pid
      object:
        Pod shop/web: {metadata: {labels: {app: web}}, spec: {hostPID: true, containers: [{name: app, image: "app:1"}]}}
    expect: allow

  - name: a namespace can be exempt
    config: {exemptNamespaces: [infra, shop]}
    admit: {object: *host-pid}
    expect: allow

  - name: but only by its whole name
    config: {exemptNamespaces: [infra, sho]}
    admit: {object: *host-pid}
    expect: deny

  - name: a field of the wrong type fails the call
    admit: {object: {Pod shop/web: {spec: {hostPID: "true"}}}}
    expect: {error: ...expected a boolean...}

  - name: a misspelt level is refused
    config: {level: restriced}
    expect: {error: "config.level: unknown variant `restriced`..."}
