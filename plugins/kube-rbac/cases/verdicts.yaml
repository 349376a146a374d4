version: 1
given:
  - Namespace shop: {metadata: {labels: {env: prod}}}
  - Namespace lab: {}
  - ClusterRole.rbac.authorization.k8s.io shell:
      rules: [{apiGroups: [""], resources: [pods, pods/exec], verbs: [get, create]}]
  - RoleBinding.rbac.authorization.k8s.io shop/developers:
      roleRef: {kind: ClusterRole, name: shell}
      subjects: [{kind: Group, name: developers}]
cases:
  - name: a binding gives its role to its subjects, in its own namespace
    authorize: &get {user: ann, groups: [developers], verb: get, resource: pods, namespace: shop}
    expect:
      verdict: allow
      reason: RoleBinding shop/developers gives group developers the ClusterRole shell
    then:
      - authorize: {<<: *get, namespace: lab}
        expect: {verdict: no-opinion, reason: no binding or AccessRule allows it}
      - authorize: {<<: *get, groups: [testers]}
        expect: no-opinion

  - name: a rule covers only the verbs and subresources that it names
    authorize: {<<: *get, verb: delete}
    expect: no-opinion
    then:
      - authorize: {<<: *get, subresource: log}
        expect: no-opinion

  - name: a right goes with its role
    delete: [ClusterRole.rbac.authorization.k8s.io shell]
    authorize: *get
    expect: {verdict: no-opinion, reason: no binding or AccessRule allows it...shell...}

  - name: a Deny overrules a binding, in the namespaces that it selects, for all but its exceptions
    given:
      - AccessRule.reeve.dev no-exec-in-prod:
          spec:
            effect: Deny
            subjects: [{kind: Group, name: developers}]
            exceptSubjects: [{kind: User, name: on-call}]
            namespaceSelector: {matchLabels: {env: prod}}
            rules: [{apiGroups: [""], resources: [pods/exec], verbs: ["*"]}]
    authorize: &exec {<<: *get, verb: create, subresource: exec}
    expect: {verdict: deny, reason: AccessRule no-exec-in-prod denies it to group developers}
    then:
      - authorize: {<<: *exec, user: on-call}
        expect: allow
      - given: [Namespace shop: {metadata: {labels: {env: staging}}}]
        authorize: *exec
        expect: allow

  - name: an Allow in a file ends when it says
    given:
      - files:AccessRule.reeve.dev incident:
          spec:
            effect: Allow
            subjects: [{kind: User, name: bob}]
            rules: [{apiGroups: [""], resources: [secrets], verbs: [get]}]
            notAfter: "2026-06-01T12:00:00Z"
    at: 2026-06-01T12:00:00Z
    authorize: &secrets {user: bob, verb: get, resource: secrets, namespace: shop}
    expect: allow
    then:
      - at: 2026-06-01T12:00:01Z
        authorize: *secrets
        expect: no-opinion
