apiVersion: cli.kyverno.io/v1alpha1
kind: Values
namespaceSelector: [{name: shop, labels: {stage: live}}]
policies:
  - name: sites
    rules: [{name: known-team, values: {teams.data.only: red}}]
    resources: [{name: deleted, values: {request.operation: DELETE}}]
subresources:
  - subresource: {name: pods/exec, kind: PodExecOptions, version: v1}
    parentResource: {name: pods, kind: Pod, version: v1}
