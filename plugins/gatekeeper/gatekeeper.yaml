# Runs Gatekeeper's constraints, mutators and expansion templates. Edits here take effect at once.
# Beside a running Gatekeeper use `audit`, which leaves its objects alone.
mode: enforce

grant:
  crds:
    - constrainttemplates.templates.gatekeeper.sh
    - "*.constraints.gatekeeper.sh"
    - configs.config.gatekeeper.sh
    - syncsets.syncset.gatekeeper.sh
    - assign.mutations.gatekeeper.sh
    - assignimage.mutations.gatekeeper.sh
    - assignmetadata.mutations.gatekeeper.sh
    - modifyset.mutations.gatekeeper.sh
    - expansiontemplate.expansion.gatekeeper.sh
  # Whoever can write these, in the cluster or in policies/, can refuse or change any object.
  objects:
    # `patch` is for their status.
    - kinds:
        - ConstraintTemplate.templates.gatekeeper.sh
        - "*.constraints.gatekeeper.sh"
        - Assign.mutations.gatekeeper.sh
        - AssignImage.mutations.gatekeeper.sh
        - AssignMetadata.mutations.gatekeeper.sh
        - ModifySet.mutations.gatekeeper.sh
        - ExpansionTemplate.expansion.gatekeeper.sh
      verbs: [read, patch]
    - kinds:
        - Config.config.gatekeeper.sh
        - SyncSet.syncset.gatekeeper.sh
        # A constraint's `totalViolations` is counted from these.
        - Report.openreports.io
        - ClusterReport.openreports.io
      verbs: [read]
    # For data.inventory: add each kind that a Config or a SyncSet names. Namespaces, workloads, Services, Ingresses and
    # the RBAC kinds need no grant.
    - kinds:
        - Ingress.extensions
        - PodDisruptionBudget.policy
        - StorageClass.storage.k8s.io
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
