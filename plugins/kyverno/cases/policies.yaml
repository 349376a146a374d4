version: 1
given:
  - files:ClusterPolicy.kyverno.io owners:
      spec:
        rules:
          - name: has-owner
            match: {any: [{resources: {kinds: [Pod]}}]}
            validate:
              failureAction: Enforce
              message: it needs an owner
              deny: {conditions: {all: [{key: "{{ request.object.metadata.labels.owner || '' }}", operator: Equals, value: ""}]}}
cases:
  - name: a pod with no owner is refused
    admit:
      object: {Pod shop/web: {}}
    expect:
      verdict: deny
      results: [{fail owners/has-owner: it needs an owner}]

  - name: a mutation gives it one first
    given:
      - files:ClusterPolicy.kyverno.io defaults:
          spec:
            rules:
              - name: add-owner
                match: {any: [{resources: {kinds: [Pod]}}]}
                mutate: {patchStrategicMerge: {metadata: {labels: {+(owner): nobody}}}}
    admit:
      object: {Pod shop/web: {}}
    expect:
      verdict: allow
      object: {metadata: {labels: {owner: nobody}}}
