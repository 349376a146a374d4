version: 1
cases:
  - name: a Deployment is ready once its controller has seen it, and its pods are available
    health:
      object:
        Deployment.apps shop/web: {metadata: {generation: 2}, status: {observedGeneration: 1}}
    expect: {verdict: progressing, reason: its controller has not seen this version yet}
    then:
      - health:
          object:
            Deployment.apps shop/web:
              metadata: {generation: 2}
              status: &started {observedGeneration: 2, replicas: 1, updatedReplicas: 1, readyReplicas: 1}
        expect: {verdict: progressing, reason: 0 of 1 pods are available}
      - health:
          object:
            Deployment.apps shop/web: {metadata: {generation: 2}, status: {<<: *started, availableReplicas: 1}}
        expect: ready

  - name: any other kind is judged by its conditions
    health:
      object:
        Widget.example.com shop/w: {status: {conditions: [{type: Ready, status: "False", reason: Slow, message: wait}]}}
    expect: {verdict: progressing, reason: "Slow: wait"}
    then:
      - health:
          object:
            Widget.example.com shop/w: {status: {conditions: [{type: Stalled, status: "True", reason: Bad}]}}
        expect: {verdict: failed, reason: Bad}

  - name: a kind that never gets a status is ready after two seconds
    health: {object: {Widget.example.com shop/w: {}}, statusSubresource: true, waited: 500ms}
    expect: {verdict: progressing, revisitAfter: 1500ms}
    then:
      - health: {object: {Widget.example.com shop/w: {}}, statusSubresource: true, waited: 2s}
        expect: ready
