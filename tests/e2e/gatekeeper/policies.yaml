apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: requiredlabels}
spec:
  crd:
    spec:
      names: {kind: RequiredLabels}
      validation:
        openAPIV3Schema:
          type: object
          properties:
            labels: {type: array, items: {type: string}, default: [owner, team]}
  targets:
    - target: admission.k8s.gatekeeper.sh
      rego: |
        package requiredlabels
        violation[{"msg": msg}] {
          missing := {label | label := input.parameters.labels[_]; not input.review.object.metadata.labels[label]}
          count(missing) > 0
          msg := sprintf("you must provide labels: %v", [missing])
        }
---
# In this version a schema needs no types.
apiVersion: templates.gatekeeper.sh/v1beta1
kind: ConstraintTemplate
metadata: {name: uniquehosts}
spec:
  crd:
    spec:
      names: {kind: UniqueHosts}
      validation:
        openAPIV3Schema:
          properties:
            notes: {type: array, items: string}
  targets:
    - target: admission.k8s.gatekeeper.sh
      rego: |
        package uniquehosts
        violation[{"msg": msg}] {
          host := input.review.object.spec.rules[_].host
          other := data.inventory.namespace[namespace][_].Ingress[name]
          other.spec.rules[_].host == host
          [namespace, name] != [input.review.namespace, input.review.name]
          msg := sprintf("%v is taken by %v/%v", [host, namespace, name])
        }
---
apiVersion: syncset.gatekeeper.sh/v1alpha1
kind: SyncSet
metadata: {name: ingresses}
spec:
  gvks: [{group: networking.k8s.io, version: v1, kind: Ingress}]
---
apiVersion: mutations.gatekeeper.sh/v1
kind: AssignMetadata
metadata: {name: team}
spec:
  match:
    kinds: [{apiGroups: [""], kinds: [Pod]}]
  location: metadata.labels.team
  parameters:
    assign: {value: nobody}
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: RequiredLabels
metadata: {name: owners}
spec:
  match:
    kinds: [{apiGroups: [""], kinds: [Pod]}]
  parameters: {}
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: UniqueHosts
metadata: {name: unique-hosts}
spec:
  match:
    kinds: [{apiGroups: [networking.k8s.io], kinds: [Ingress]}]
