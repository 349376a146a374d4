# Adds labels to the Pods and Deployments that lack them. Edits here take effect at once.
mode: enforce

config:
  # A label that an object already has keeps its value.
  labels:
    example.com/team: unassigned

grant:
  objects:
    - kinds: [Pod, Deployment.apps]
      verbs: [mutate]
