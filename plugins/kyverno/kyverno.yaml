# Runs Kyverno's policies. Edits here take effect at once.
# Beside a running Kyverno use `audit`, which leaves its objects alone.
mode: enforce

config:
  # Where PolicyExceptions are honoured. Whoever may write one there can let any object off any policy.
  exceptionNamespaces: []
  # These, and their objects, set off no `generate` rule or `targets` of the cluster's. Nor does Reeve's own namespace.
  ignoredTriggerNamespaces: [kube-system, kube-public, kube-node-lease, kyverno, reeve]

grant:
  crds:
    - clusterpolicies.kyverno.io
    - policies.kyverno.io
    - policyexceptions.kyverno.io
    - validatingpolicies.policies.kyverno.io
    - namespacedvalidatingpolicies.policies.kyverno.io
    - mutatingpolicies.policies.kyverno.io
    - namespacedmutatingpolicies.policies.kyverno.io
    - generatingpolicies.policies.kyverno.io
    - namespacedgeneratingpolicies.policies.kyverno.io
    - policyexceptions.policies.kyverno.io
    - rulerecords.kyverno.reeve.dev
    - triggerrecords.kyverno.reeve.dev
  objects:
    # Whoever can write a cluster-wide policy, in the cluster or in policies/, can refuse or change any object.
    # `patch` is for their status.
    - kinds:
        - ClusterPolicy.kyverno.io
        - Policy.kyverno.io
        - ValidatingPolicy.policies.kyverno.io
        - NamespacedValidatingPolicy.policies.kyverno.io
        - MutatingPolicy.policies.kyverno.io
        - NamespacedMutatingPolicy.policies.kyverno.io
        - GeneratingPolicy.policies.kyverno.io
        - NamespacedGeneratingPolicy.policies.kyverno.io
        # These are unsupported, and their status says so.
        - ImageValidatingPolicy.policies.kyverno.io
        - NamespacedImageValidatingPolicy.policies.kyverno.io
        - DeletingPolicy.policies.kyverno.io
        - NamespacedDeletingPolicy.policies.kyverno.io
        - ClusterCleanupPolicy.kyverno.io
        - CleanupPolicy.kyverno.io
      verbs: [read, patch]
    - kinds:
        - PolicyException.kyverno.io
        - PolicyException.policies.kyverno.io
        # For the groups and plurals of the kinds that policies name.
        - CustomResourceDefinition.apiextensions.k8s.io
      verbs: [read]
    # What `generate` and `targets` remember. For the kinds that they write, run `reeve plugin grant kyverno`.
    - kinds: [RuleRecord.kyverno.reeve.dev, TriggerRecord.kyverno.reeve.dev]
      verbs: [read, create, patch, delete]
    # What policies read. Add each other kind that a policy's status asks for. Namespaces, workloads, Services, Ingresses
    # and the RBAC kinds need no grant.
    - kinds: [ConfigMap]
      verbs: [read]
    - kinds: ["*"]
      verbs: [mutate]
    - source: files
      kinds: ["*"]
      verbs: [read]
    # The kinds among the files that `reeve audit` and `reeve test` are given.
    - source: manifests
      kinds: [APIResource]
      verbs: [read]
