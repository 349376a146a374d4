# Each `given` is a whole pod, as a file has it: with nulls, and without the API server's defaults.

- name: a key with nothing after it is absent
  given:
    metadata:
      annotations:
    spec:
      hostNetwork:
      os:
      securityContext:
      volumes:
      initContainers:
      containers:
        - ports:
          lifecycle:
          livenessProbe: {httpGet: null, tcpSocket: {host: null}}
          securityContext:
            allowPrivilegeEscalation:
            appArmorProfile:
            capabilities: {add: null, drop: null}
            privileged:
            procMount:
            runAsNonRoot:
            runAsUser:
            seLinuxOptions: {type: null}
            seccompProfile:
  restricted:
    - spec.containers[0].securityContext.runAsNonRoot
    - spec.containers[0].securityContext.allowPrivilegeEscalation
    - spec.containers[0].securityContext.seccompProfile.type
    - spec.containers[0].securityContext.capabilities.drop

- name: a volume with no source is an emptyDir
  given: {spec: {volumes: [{name: a}, {name: b, hostPath: null}, {name: c, emptyDir: null}]}}

- name: on the host's network, every port is a host port
  given:
    spec:
      hostNetwork: true
      os: {name: windows}
      securityContext: {runAsNonRoot: true}
      initContainers: [{ports: [{containerPort: 53}]}]
      containers: [{ports: [{containerPort: 80, hostPort: 80}, {containerPort: 443}]}]
  baseline:
    - spec.hostNetwork
    - spec.initContainers[0].ports[0].hostPort
    - spec.containers[0].ports[0].hostPort
    - spec.containers[0].ports[1].hostPort
