version: 1
cases:
  - name: images from trusted places are let through
    admit:
      object:
        Pod shop/web:
          spec:
            containers:
              - {name: a, image: registry.k8s.io/pause:3.10}
              - {name: b, image: nginx:1.29}
              - {name: c, image: docker.io/nginx}
              - {name: d, image: library/nginx}
    expect: allow

  - name: a place is trusted only as a whole name, in every sort of container
    admit:
      object:
        Pod shop/web:
          spec:
            initContainers: [{name: a, image: registry.k8s.io.example.com/pause}]
            containers: [{name: b, image: librarything/nginx}, {name: c, image: librarything/nginx}, {name: d, image: nginx}]
            ephemeralContainers: [{name: e, image: localhost/nginx}]
    expect:
      verdict: deny
      reason: "registry.k8s.io.example.com/pause, librarything/nginx, localhost/nginx: images must come from registry.k8s.io or docker.io/library"

  - name: what is no reference comes from no trusted place
    admit: {object: {Pod shop/web: {spec: {containers: [{name: a, image: registry.k8s.io/../pause}]}}}}
    expect: {verdict: deny, reason: "registry.k8s.io/../pause: images must come from ..."}

  - name: a namespace can trust more, for itself alone
    given:
      - Namespace lab: {metadata: {annotations: {reeve.dev/trusted-registries: "example.com/lab/, localhost:5000,"}}}
    admit:
      object:
        Pod lab/web: &lab {spec: {containers: [{name: a, image: example.com/lab/a}, {name: b, image: localhost:5000/b}]}}
    expect: allow
    then:
      - admit: {object: {Pod shop/web: *lab}}
        expect: deny

  - name: an older pod is refused only a new image
    admit:
      oldObject: &old {Pod shop/web: {spec: {containers: [{name: a, image: example.com/a:1}]}}}
      object: *old
    expect: allow
    then:
      - admit:
          subresource: ephemeralcontainers
          oldObject: *old
          object: {Pod shop/web: {spec: {containers: [{name: a, image: example.com/a:1}], ephemeralContainers: [{name: b, image: example.com/b}]}}}
        expect: {verdict: deny, reason: "example.com/b: ..."}

  - name: an exception fails the call, and says where it was thrown
    admit:
      object: {Pod shop/web: {spec: {containers: [{name: a, image: 7}]}}}
    expect:
      error: "TypeError: ... is not a function, at plugin.js:..."

  - name: a misspelt setting is refused
    config: {registry: example.com}
    expect:
      error: "config.registry: unknown key; expected one of registries"

  - name: so is one of the wrong type
    config: {registries: [example.com, 7]}
    expect:
      error: "config.registries[1]: expected a string, found a number"
