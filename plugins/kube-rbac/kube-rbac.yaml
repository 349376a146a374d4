# Answers /authorize by Kubernetes RBAC and by AccessRules. Edits here take effect at once.
mode: enforce

# Reeve is not ready without it, since a missing Deny would let requests through.
required: true

grant:
  # It may allow requests, and not only deny them.
  allow: [kubernetes]
  crds: [accessrules.reeve.dev]
  # Whoever can write in any of the three places below can allow anything: guard them like cluster-admin.
  objects:
    # `patch` is for the Ready condition. The cluster's RBAC objects and Namespaces need no grant.
    - kinds: [AccessRule.reeve.dev]
      verbs: [read, patch]
    # The manifests in policies/.
    - source: files
      kinds:
        - AccessRule.reeve.dev
        - ClusterRole.rbac.authorization.k8s.io
        - ClusterRoleBinding.rbac.authorization.k8s.io
        - Role.rbac.authorization.k8s.io
        - RoleBinding.rbac.authorization.k8s.io
        - Namespace
      verbs: [read]
    # Each key holds one AccessRule, as JSON. `prefixes: []` reads none.
    - source: etcd
      kinds: [Key]
      verbs: [read]
      prefixes: [/access-rules/]
