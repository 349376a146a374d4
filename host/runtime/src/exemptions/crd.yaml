# Every map keeps unknown keys, and every field keeps a null. The API server would otherwise drop them silently, and the
# exemption would cover more than its author meant. Reeve refuses them by name in the object's status.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: exemptions.reeve.dev
  annotations:
    # Raise it with each change to this file. Reeve replaces only a CRD that has a lower number.
    reeve.dev/revision: "2"
spec:
  group: reeve.dev
  scope: Cluster
  names: {kind: Exemption, listKind: ExemptionList, plural: exemptions, singular: exemption}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: State, type: string, jsonPath: .status.state}
        - {name: Not after, type: string, jsonPath: .spec.notAfter}
        - {name: Objects, type: integer, jsonPath: .status.objects}
        - {name: Last used, type: date, jsonPath: .status.lastUsed}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Policies, type: string, jsonPath: .spec.policies, priority: 1}
        - {name: Message, type: string, jsonPath: .status.message, priority: 1}
      schema:
        openAPIV3Schema:
          description: >-
            Exempts some objects from some of Reeve's admission policies. Whoever can write one can switch any of those
            policies off.
          type: object
          required: [spec]
          x-kubernetes-preserve-unknown-fields: true
          properties:
            spec:
              description: What is exempt from which policies, and for how long.
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                policies:
                  description: Each is PLUGIN for all of a plugin's policies, or PLUGIN/POLICY for one of them.
                  type: array
                  nullable: true
                  items: {type: string}
                match:
                  description: >-
                    What is exempt. Every field that is given must match, and there must be at least one. In a list, one
                    item must match. Unless the kinds are cluster-scoped, names and objectSelector need namespaces,
                    namespaceSelector, users or groups beside them.
                  type: object
                  nullable: true
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    namespaces:
                      description: The object's namespace. A * stands for any text.
                      type: array
                      nullable: true
                      items: {type: string}
                    kinds:
                      description: The object's kind with its group, such as Pod or Deployment.apps.
                      type: array
                      nullable: true
                      items: {type: string}
                    names:
                      description: The object's name. A * stands for any text.
                      type: array
                      nullable: true
                      items: {type: string}
                    namespaceSelector:
                      description: The labels of the object's namespace, as matchLabels and matchExpressions.
                      type: object
                      nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                    objectSelector:
                      description: The object's own labels, as matchLabels and matchExpressions.
                      type: object
                      nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                    users:
                      description: Who sends the request. A * stands for any text.
                      type: array
                      nullable: true
                      items: {type: string}
                    groups:
                      description: A group of whoever sends the request. A * stands for any text.
                      type: array
                      nullable: true
                      items: {type: string}
                notAfter:
                  description: When it expires, such as 2027-03-01T00:00:00Z. Without this field, it never does.
                  type: string
                  nullable: true
                reason:
                  description: Why it is needed, for people to read.
                  type: string
                  nullable: true
            status:
              description: What Reeve has made of the exemption.
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                observedGeneration:
                  description: The generation that the state is about.
                  type: integer
                state:
                  description: Active, Expired or Invalid. Only an active one exempts anything.
                  type: string
                message:
                  description: Why it exempts nothing.
                  type: string
                objects:
                  description: How many objects would be in violation without it. It is absent if reports are off.
                  type: integer
                lastUsed:
                  description: When it last let a request through. It is written at most once a minute.
                  type: string
                  format: date-time
