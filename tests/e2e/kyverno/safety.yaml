# Each rule matches only the ConfigMap that has the rule's name.
apiVersion: kyverno.io/v1
kind: Policy
metadata: {name: reads, namespace: shop}
spec:
  validationFailureAction: Enforce
  rules:
    - name: own
      match: {resources: {kinds: [ConfigMap], name: own}}
      context: [{name: found, apiCall: {urlPath: "/api/v1/namespaces/{{ request.namespace }}/configmaps/settings"}}]
      validate: &tell
        message: "it says {{ found.data.text }}"
        deny: {conditions: [{key: "{{ found }}", operator: NotEquals, value: ""}]}
    - name: config-map
      match: {resources: {kinds: [ConfigMap], name: config-map}}
      context: [{name: found, configMap: {namespace: "{{ request.object.data.text }}", name: settings}}]
      validate: *tell
    - name: api-call
      match: {resources: {kinds: [ConfigMap], name: api-call}}
      context:
        - name: found
          apiCall:
            urlPath: /api/v1/namespaces/{{ request.object.data.text }}/configmaps/settings
            default: {data: {text: ""}}
      validate: *tell
    - name: list
      match: {resources: {kinds: [ConfigMap], name: list}}
      context:
        - name: found
          apiCall: {urlPath: "/api/v1/configmaps?fieldSelector=metadata.namespace=bank", jmesPath: "items[-1]"}
      validate: *tell
    - name: in-a-loop
      match: {resources: {kinds: [ConfigMap], name: in-a-loop}}
      mutate:
        foreach:
          - list: "[request.object.data.text]"
            context: [{name: found, configMap: {namespace: "{{ element }}", name: settings}}]
            patchStrategicMerge: {data: {copy: "{{ found.data.text }}"}}
    - name: traversal
      match: {resources: {kinds: [ConfigMap], name: traversal}}
      context: [{name: found, apiCall: {urlPath: "/api/v1/namespaces/shop/configmaps/{{ request.object.data.text }}"}}]
      validate: *tell
    - name: service
      match: {resources: {kinds: [ConfigMap], name: service}}
      context: [{name: found, apiCall: {service: {url: "http://SERVICE"}}}]
      validate: *tell
---
apiVersion: kyverno.io/v1
kind: Policy
metadata: {name: doubles, namespace: shop}
spec:
  validationFailureAction: Enforce
  rules:
    - name: doubles
      match: {resources: {kinds: [ConfigMap], name: doubles}}
      preconditions: [{key: "{{ request.object DOUBLINGS | to_string(@) }}", operator: NotEquals, value: ""}]
      validate: {deny: {}}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: strict}
spec:
  validationFailureAction: Enforce
  rules:
    - name: quotes
      match: {resources: {kinds: [ConfigMap], name: quotes}}
      context: &private [{name: private, configMap: {namespace: bank, name: settings}}]
      validate: {message: "not {{ to_lower('{{ request.object.data.text }}') }}.", deny: {}}
    - name: copies
      match: {resources: {kinds: [ConfigMap], name: copies}}
      context: *private
      mutate: {patchStrategicMerge: {data: {copy: "of {{ request.object.data.text }}"}}}
    - name: allow-list
      match: {resources: {kinds: [ConfigMap], name: allow-list}}
      validate:
        message: it is not on the list
        deny: {conditions: [{key: "{{ request.object.data.text }}", operator: AnyNotIn, value: [listed]}]}
    - name: unresolved
      match: {resources: {kinds: [ConfigMap], name: unresolved}}
      preconditions: [{key: "{{ request.object.data.nothing }}", operator: Equals, value: a}]
      validate: {deny: {}}
    - name: ungranted
      match: {resources: {kinds: [ConfigMap], name: ungranted}}
      context: [{name: nodes, apiCall: {urlPath: /api/v1/nodes, default: []}}]
      validate: {deny: {conditions: [{key: "{{ length(nodes || `[]`) }}", operator: GreaterThan, value: 9}]}}
    - name: names-a-secret
      match: {resources: {kinds: [ConfigMap], name: names-a-secret}}
      context: [{name: names, apiCall: {urlPath: /api/v1/namespaces/shop/secrets, jmesPath: "items[].metadata.name"}}]
      validate:
        message: there is no such Secret
        deny: {conditions: [{key: "{{ request.object.data.text }}", operator: AnyNotIn, value: "{{ names }}"}]}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: lenient}
spec:
  validationFailureAction: Enforce
  failurePolicy: Ignore
  emitWarning: true
  rules:
    - name: ignored
      match: {resources: {kinds: [ConfigMap], name: ignored}}
      preconditions: [{key: "{{ request.object.data.nothing }}", operator: Equals, value: a}]
      validate: {deny: {}}
