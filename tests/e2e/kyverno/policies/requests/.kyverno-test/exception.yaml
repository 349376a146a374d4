apiVersion: kyverno.io/v2
kind: PolicyException
metadata: {name: legacy, namespace: anywhere}
spec:
  exceptions: [{policyName: sites, ruleNames: [owner]}]
  match: {any: [{resources: {kinds: [Pod], names: [legacy]}}]}
