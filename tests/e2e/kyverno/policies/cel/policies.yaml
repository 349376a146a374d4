apiVersion: policies.kyverno.io/v1beta1
kind: ValidatingPolicy
metadata: {name: few-replicas}
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [CREATE], resources: [statefulsets]}]
  variables: [{name: limits, expression: 'resource.Get("v1", "configmaps", "platform", "limits")'}]
  validations: [{expression: int(object.spec.replicas) <= int(variables.limits.data.replicas), message: too many replicas}]
---
apiVersion: policies.kyverno.io/v1beta1
kind: MutatingPolicy
metadata: {name: no-token}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [serviceaccounts]}]
  mutations:
    - patchType: JSONPatch
      jsonPatch: {expression: '[JSONPatch{op: "add", path: "/automountServiceAccountToken", value: false}]'}
---
apiVersion: policies.kyverno.io/v1beta1
kind: GeneratingPolicy
metadata: {name: copy-limits}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [namespaces]}]
  variables: [{name: limits, expression: 'resource.Get("v1", "configmaps", "platform", "limits")'}]
  generate: [{expression: 'generator.Apply(object.metadata.name, [variables.limits])'}]
