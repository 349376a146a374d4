# See `check` in tests.rs.

- - a merge goes backwards, which keeps the order
  - - list: request.object.spec.containers
      patchStrategicMerge: &mark {spec: {containers: [{name: "{{ element.name }}", i: "{{ elementIndex }}"}]}}
  - - [{containers: [{name: a}, {name: b}]}, {containers: [{name: a, i: 0}, {name: b, i: 1}]}]
    - [{containers: []}, skip]
    - [{}, failed to evaluate list]
- - order says otherwise
  - [{list: "request.object.spec.containers[]", order: Ascending, patchStrategicMerge: *mark}]
  - [[{containers: [{name: a}, {name: b}]}, {containers: [{name: b, i: 1}, {name: a, i: 0}]}], [{}, skip]]
- - removing goes well backwards, with a context and preconditions
  - - list: request.object.spec.l
      order: Descending
      context: [{name: size, variable: {jmesPath: length(element)}}]
      preconditions: {all: [{key: "{{ size }}", operator: Equals, value: 1}]}
      patchesJson6902: "[{op: remove, path: '/spec/l/{{ elementIndex }}'}]"
  - [[{l: [a, b, cc, d]}, {l: [cc]}], [{l: [cc]}, skip]]
- - a loop sees what the loops before it changed, and not its own changes
  - - {list: request.object.spec.l, patchStrategicMerge: {spec: {a: "{{ request.object.spec.a }}{{ element }}"}}}
    - {list: request.object.spec.l, patchStrategicMerge: {spec: {b: "{{ request.object.spec.a }}"}}}
  - [[{a: x, l: [p, q]}, {a: xp, b: xp, l: [p, q]}]]
- - a nested loop has an index for each level
  - - list: request.object.spec.l
      foreach:
        - list: element.m
          patchesJson6902: |
            - op: replace
              path: /spec/l/{{ elementIndex0 }}/m/{{ elementIndex1 }}
              value: {{ element0.name }}-{{ element }}
  - - [{l: [{name: a, m: [p, q]}, {name: b, m: [r]}]}, {l: [{name: a, m: [a-p, a-q]}, {name: b, m: [b-r]}]}]
