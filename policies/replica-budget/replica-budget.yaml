# Caps the replicas that a namespace's Deployments may ask for, taken together. Edits here take effect at once.
# It needs no grant: every plugin may read Deployments.
mode: enforce

config:
  budget: 20
  # For the namespaces that differ, such as `{shop: 100}`.
  namespaceBudgets: {}

limits:
  # A call that has to start the interpreter can take longer than the default on a busy machine.
  decisionTime: 1s
