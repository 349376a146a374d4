version: 1
given:
  - files:APIResource RequiredLabel.constraints.gatekeeper.sh: {}
  - files:ConstraintTemplate.templates.gatekeeper.sh requiredlabel:
      spec:
        crd: {spec: {names: {kind: RequiredLabel}}}
        targets:
          - target: admission.k8s.gatekeeper.sh
            rego: |
              package requiredlabel
              violation[{"msg": sprintf("needs the label %v", [input.parameters.label])}] {
                not input.review.object.metadata.labels[input.parameters.label]
              }
  - files:RequiredLabel.constraints.gatekeeper.sh owners:
      spec:
        match: {kinds: [{apiGroups: [""], kinds: [Pod]}]}
        parameters: {label: owner}
cases:
  - name: a pod with no owner is refused
    admit:
      object: {Pod shop/web: {}}
    expect:
      verdict: deny
      results: [{fail owners/RequiredLabel: needs the label owner}]

  - name: a mutator gives it one first
    given:
      - files:AssignMetadata.mutations.gatekeeper.sh owner:
          spec: {location: metadata.labels.owner, parameters: {assign: {value: nobody}}}
    admit:
      object: {Pod shop/web: {}}
    expect:
      verdict: allow
      object: {metadata: {labels: {owner: nobody}}}
