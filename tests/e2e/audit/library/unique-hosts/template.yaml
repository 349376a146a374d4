apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: uniquehosts}
spec:
  crd:
    spec:
      names: {kind: UniqueHosts}
      validation:
        openAPIV3Schema: {type: object, properties: {reserved: {type: array, items: {type: string}}}}
  targets:
    - target: admission.k8s.gatekeeper.sh
      rego: |
        package uniquehosts

        violation[{"msg": msg}] {
          other := data.inventory.namespace[_]["example.com/v1"].Site[name]
          name != input.review.object.metadata.name
          other.spec.host == input.review.object.spec.host
          msg := sprintf("the host is taken by <%v>", [name])
        }

        violation[{"msg": msg}] {
          input.review.object.spec.host == input.parameters.reserved[_]
          msg := sprintf("%v is reserved", [input.review.object.spec.host])
        }

        violation[{"msg": "only ann may delete a site"}] {
          input.review.operation == "DELETE"
          input.review.userInfo.username != "ann"
        }
