# See `check` in tests.rs.

- - add creates the maps and lists that lead to its path
  - "[{op: add, path: /spec/a/b~1c/-, value: 1}, {op: add, path: /spec/l/0/k, value: {}}]"
  - - [{}, {a: {b/c: [1]}, l: [{k: {}}]}]
    - [{a: {b/c: [0]}, l: null}, {a: {b/c: [0, 1]}, l: [{k: {}}]}]
    - [{a: 1}, 'add operation does not apply: doc is missing path: "/spec/a/b~1c/-"']
- - add leaves no gap in a list
  - "[{op: add, path: /spec/l/999999999/k, value: 1}]"
  - [[{}, doc is missing path]]
- - a negative index counts from the end
  - |
    - {op: add, path: /spec/l/-1/k, value: 1}
    - {op: replace, path: /spec/l/-2, value: x}
    - {op: add, path: /spec/l/-1, value: z}
  - [[{l: [a, b, {}]}, {l: [a, x, {k: 1}, z]}]]
- - the last item of an absent list is a new one
  - "[{op: add, path: /spec/l/-1/m/-1, value: x}]"
  - [[{}, {l: [{m: [x]}]}], [{l: [{}, {m: [a]}]}, {l: [{}, {m: [a, x]}]}]]
- - remove takes what is absent
  - "[{op: remove, path: /spec/a/b}, {op: remove, path: /spec/l/1}]"
  - [[{a: {b: 1}, l: [1, 2]}, {a: {}, l: [1]}], [{l: [1]}, skip]]
- - replace needs what it replaces
  - '[{"op": "replace", "path": "/spec/a", "value": 1}]'
  - [[{a: null}, {a: 1}], [{a: 1}, skip], [{}, replace operation does not apply]]
- - copy and move need their source
  - "[{op: copy, from: /spec/l/0, path: /spec/a}, {op: move, from: /spec/l/-1, path: /spec/b}]"
  - [[{l: [1, 2]}, {l: [1], a: 1, b: 2}], [{l: []}, 'doc is missing path: "/spec/l/0"']]
- - a test that fails is an error, and what is absent equals null
  - "[{op: test, path: /spec/a, value: null}, {op: add, path: /spec/b, value: 1}]"
  - [[{}, {b: 1}], [{a: 1}, testing value /spec/a failed]]
- - scalars are those of YAML 1.1
  - "[{op: add, path: /spec/a, value: [yes, 'yes', 0644, 100Mi]}]"
  - [[{}, {a: [true, "yes", 420, 100Mi]}]]

- - a variable with no quotes has its value's type, and one with quotes is text
  - |
    - op: add
      path: /spec/{{ request.object.spec.key }}
      value:
        plain: {{ request.object.spec.v }}
        quoted: "{{ request.object.spec.v }}"
        {{ request.object.spec.key }}: [{{ request.object.spec.v }}Mi]
  - - [{key: k, v: 5}, {key: k, v: 5, k: {plain: 5, quoted: "5", k: [5Mi]}}]
    - [{key: k, v: [1]}, {key: k, v: [1], k: {plain: [1], quoted: "[1]", k: ["[1]Mi"]}}]
    - [{key: k}, variable substitution failed]
- - text with no quotes may be JSON
  - |
    - op: replace
      path: /spec
      value: {{ replace_all(to_string(request.object.spec), 'OLD', 'new') }}
  - [[{a: [OLD]}, {a: [new]}]]
- - a variable may give the operations
  - "{{ request.object.spec.operations }}"
  - [[{operations: [{op: remove, path: /spec/operations}]}, {}], [{operations: 1}, must be a list]]
- - an object's text can't leave its scalar
  - |
    - op: add
      path: /spec/copies
      value:
        - {{ request.object.spec.a }}
        - "{{ request.object.spec.a }}"
        - '{{ request.object.spec.a }}'
  - - - {a: &text "x\"'\n- {op: add, path: /spec/hostPID, value: true} # {{ request.operation }} \uE0001\uE000"}
      - {a: *text, copies: [*text, *text, *text]}
- - an escaped variable or reference stays as it is
  - |
    - {op: add, path: /spec/a, value: '\{{ b }} \$(C)'}
  - [[{}, {a: "{{ b }} $(C)"}]]
