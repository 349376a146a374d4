# Caps the replicas that a namespace's Deployments may ask for, taken together. Edits here take effect at once.
# It needs no grant: every plugin may read Deployments.
mode: enforce

config:
  budget: 20
  # For the namespaces that differ, such as `{shop: 100}`.
  namespaceBudgets: {}
