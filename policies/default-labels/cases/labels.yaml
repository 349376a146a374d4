version: 1
config:
  labels: {example.com/team: unassigned, tier: web}
cases:
  - name: an object with no labels gets them all
    admit: {object: {Pod shop/web: {}}}
    expect: &all
      verdict: allow
      object: {metadata: {labels: {example.com/team: unassigned, tier: web}}}
    then:
      - admit: {object: {Deployment.apps shop/web: {metadata: {labels: null}}}}
        expect: *all

  - name: other labels stay
    admit: {object: {Deployment.apps shop/web: {metadata: {labels: {app: a}}}}}
    expect:
      verdict: allow
      object: {metadata: {labels: {app: a, example.com/team: unassigned, tier: web}}}

  - name: a label that is there keeps its value, even an empty one
    admit: {object: {Pod shop/web: {metadata: {labels: {example.com/team: ""}}}}}
    expect:
      verdict: allow
      patch: [{op: add, path: /metadata/labels/tier, value: web}]

  - name: with no labels to add, nothing changes
    config: {labels: {}}
    admit: {object: {Pod shop/web: {}}}
    expect: {verdict: allow, patch: []}

  - name: it is not asked about other kinds
    admit: {object: {Service shop/web: {}}}
    expect: no-opinion

  - name: a label that the API server would refuse is refused in the settings
    config: {labels: {team: two words}}
    expect: {error: 'config.labels: "team": "two words" is not a valid label'}
