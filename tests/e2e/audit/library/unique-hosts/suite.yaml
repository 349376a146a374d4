apiVersion: test.gatekeeper.sh/v1alpha1
kind: Suite
tests:
  - name: hosts
    template: template.yaml
    constraint: samples/constraint.yaml
    cases:
      - {name: alone, object: samples/site.yaml, assertions: [{violations: no}]}
      - name: taken
        object: samples/site.yaml
        inventory: [samples/inventory.yaml]
        assertions: [{violations: 1, message: ^the host is taken by <sample>$}]
      - {name: alone again, object: samples/site.yaml, assertions: [{violations: no}]}
      - {name: deleted, object: samples/delete.yaml, assertions: [{message: only ann}]}
      - {name: later, object: absent.yaml, skip: true}
