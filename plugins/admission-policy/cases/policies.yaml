version: 1
given:
  - files:ValidatingAdmissionPolicy.admissionregistration.k8s.io replicas:
      spec:
        paramKind: {apiVersion: v1, kind: ConfigMap}
        matchConstraints: &deployments
          resourceRules:
            - {apiGroups: [apps], apiVersions: ["*"], resources: [deployments], operations: [CREATE, UPDATE]}
        validations:
          - expression: object.spec.replicas <= int(params.data.most)
            messageExpression: "'at most ' + params.data.most + ' replicas'"
  - files:ValidatingAdmissionPolicyBinding.admissionregistration.k8s.io everywhere:
      spec: {policyName: replicas, validationActions: [Deny], paramRef: {name: replicas}}
  - files:ConfigMap replicas: {data: {most: "5"}}
cases:
  - name: a policy follows its parameters
    admit: {object: {Deployment.apps shop/web: {spec: {replicas: 6}}}}
    expect:
      verdict: deny
      results: [{fail replicas/everywhere: at most 5 replicas}]
    then:
      - given: [{files:ConfigMap replicas: {data: {most: "6"}}}]
        admit: {object: {Deployment.apps shop/web: {spec: {replicas: 6}}}}
        expect: allow

  - name: the mutated object is what is judged
    given:
      - files:MutatingAdmissionPolicy.admissionregistration.k8s.io caps:
          spec:
            reinvocationPolicy: IfNeeded
            matchConstraints: *deployments
            mutations:
              - patchType: ApplyConfiguration
                applyConfiguration: {expression: "Object{spec: Object.spec{replicas: [int(object.spec.replicas), 5].min()}}"}
      - files:MutatingAdmissionPolicyBinding.admissionregistration.k8s.io caps: {spec: {policyName: caps}}
    admit: {object: {apiVersion: apps/v1, kind: Deployment, metadata: {namespace: shop, name: web}, spec: {replicas: 6}}}
    expect:
      verdict: allow
      object: {spec: {replicas: 5}}

  - name: it is not asked about other kinds
    admit: {object: {Service shop/web: {}}}
    expect: no-opinion
