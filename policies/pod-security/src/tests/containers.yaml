# Each `given` is merged into a container that passes both levels, so `null` removes a field.

- name: a Windows host process
  given: {securityContext: {windowsOptions: {hostProcess: true}}}
  baseline: [securityContext.windowsOptions.hostProcess]

- name: privileged
  given: {securityContext: {privileged: true}}
  baseline: [securityContext.privileged]

- name: each setting at its safe value
  given:
    ports: [{containerPort: 80}, {containerPort: 81, hostPort: 0}]
    livenessProbe: {httpGet: {host: "", port: 80}}
    securityContext:
      appArmorProfile: {type: Localhost}
      capabilities: {add: [NET_BIND_SERVICE]}
      privileged: false
      procMount: Default
      runAsNonRoot: true
      runAsUser: 1
      seLinuxOptions: {type: container_engine_t, level: s0}
      seccompProfile: {type: Localhost}
      windowsOptions: {hostProcess: false}

- name: a dangerous capability
  given: {securityContext: {capabilities: {add: [NET_RAW]}}}
  baseline: [securityContext.capabilities.add]
- name: an ordinary capability
  given: {securityContext: {capabilities: {add: [CHOWN]}}}
  restricted: [securityContext.capabilities.add]
- name: a capability is matched as it is spelt
  given: {securityContext: {capabilities: {add: [CAP_CHOWN], drop: [all]}}}
  baseline: [securityContext.capabilities.add]
  restricted: [securityContext.capabilities.drop]
- name: no capability dropped
  given: {securityContext: {capabilities: null}}
  restricted: [securityContext.capabilities.drop]

- name: a host port
  given: {ports: [{containerPort: 80}, {containerPort: 443, hostPort: 443}]}
  baseline: ["ports[1].hostPort"]

- name: probes and hooks that name a host, even loopback
  given:
    livenessProbe: {httpGet: {host: example.com}}
    readinessProbe: {tcpSocket: {host: example.com}}
    startupProbe: {httpGet: {host: 127.0.0.1}}
    lifecycle: {postStart: {httpGet: {host: example.com}}, preStop: {tcpSocket: {host: example.com}}}
  baseline:
    - livenessProbe.httpGet.host
    - readinessProbe.tcpSocket.host
    - startupProbe.httpGet.host
    - lifecycle.postStart.httpGet.host
    - lifecycle.preStop.tcpSocket.host

- name: no AppArmor
  given: {securityContext: {appArmorProfile: {type: Unconfined}}}
  baseline: [securityContext.appArmorProfile.type]

- name: a custom SELinux identity
  given: {securityContext: {seLinuxOptions: {type: spc_t, user: root, role: sysadm_r}}}
  baseline:
    - securityContext.seLinuxOptions.type
    - securityContext.seLinuxOptions.user
    - securityContext.seLinuxOptions.role

- name: an unmasked /proc
  given: {securityContext: {procMount: Unmasked}}
  baseline: [securityContext.procMount]

- name: no seccomp, although the pod has it
  given: {securityContext: {seccompProfile: {type: Unconfined}}}
  baseline: [securityContext.seccompProfile.type]

- name: privilege escalation, said outright
  given: {securityContext: {allowPrivilegeEscalation: true}}
  restricted: [securityContext.allowPrivilegeEscalation]
- name: privilege escalation, by omission
  given: {securityContext: {allowPrivilegeEscalation: null}}
  restricted: [securityContext.allowPrivilegeEscalation]

- name: root, although the pod forbids it
  given: {securityContext: {runAsNonRoot: false, runAsUser: 0}}
  restricted: [securityContext.runAsNonRoot, securityContext.runAsUser]
