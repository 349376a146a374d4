apiVersion: policies.kyverno.io/v1beta1
kind: PolicyException
metadata: {name: agreed}
spec:
  policyRefs: [{kind: ValidatingPolicy, name: few-replicas}]
  matchConditions: [{name: agreed, expression: object.metadata.name == "agreed"}]
