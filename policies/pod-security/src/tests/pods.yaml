# Each `given` is merged into a pod that passes both levels, so `null` removes a field.

- name: a hardened pod
  given: {}

- name: a Windows host process
  given: {spec: {securityContext: {windowsOptions: {hostProcess: true}}}}
  baseline: [spec.securityContext.windowsOptions.hostProcess]

- name: the host's namespaces
  given: {spec: {hostNetwork: true, hostPID: true, hostIPC: true}}
  baseline: [spec.hostNetwork, spec.hostPID, spec.hostIPC]
- name: the host's namespaces, declined
  given: {spec: {hostNetwork: false, hostPID: false, hostIPC: false}}

- name: volumes of the host and of the network
  given: {spec: {volumes: [{name: a, secret: {}}, {name: b, hostPath: {path: /}}, {name: c, nfs: {}}]}}
  baseline: ["spec.volumes[1].hostPath"]
  restricted: ["spec.volumes[2].nfs"]
- name: a volume type that came after 1.34
  given: {spec: {volumes: [{name: a, hologram: {}}]}}
  restricted: ["spec.volumes[0].hologram"]
- name: every volume type that restricted allows
  given:
    spec:
      volumes:
        - configMap: {}
        - csi: {}
        - downwardAPI: {}
        - emptyDir: {}
        - ephemeral: {}
        - image: {}
        - persistentVolumeClaim: {}
        - projected: {}
        - secret: {}

- name: no AppArmor
  given: {spec: {securityContext: {appArmorProfile: {type: Unconfined}}}}
  baseline: [spec.securityContext.appArmorProfile.type]
- name: AppArmor by annotation
  given:
    metadata:
      annotations:
        container.apparmor.security.beta.kubernetes.io/a: runtime/default
        container.apparmor.security.beta.kubernetes.io/b: localhost/ours
        container.apparmor.security.beta.kubernetes.io/c: unconfined
        container.apparmor.security.beta.kubernetes.io/d: ""
        example.com/mood: unconfined
  baseline: ["metadata.annotations[container.apparmor.security.beta.kubernetes.io/c]"]

- name: a custom SELinux identity
  given: {spec: {securityContext: {seLinuxOptions: {type: spc_t, user: root, role: sysadm_r, level: s0}}}}
  baseline:
    - spec.securityContext.seLinuxOptions.type
    - spec.securityContext.seLinuxOptions.user
    - spec.securityContext.seLinuxOptions.role

- name: no seccomp, said outright
  given: {spec: {securityContext: {seccompProfile: {type: Unconfined}}}}
  baseline: [spec.securityContext.seccompProfile.type]
- name: no seccomp, by omission
  given: {spec: {securityContext: {seccompProfile: null}}}
  restricted: ["spec.containers[0].securityContext.seccompProfile.type"]
- name: the old seccomp annotation, which nothing reads any more
  given: {metadata: {annotations: {seccomp.security.alpha.kubernetes.io/pod: unconfined}}}

- name: a sysctl that reaches other pods, after one that does not
  given: {spec: {securityContext: {sysctls: [{name: net.ipv4.tcp_rmem}, {name: net.core.somaxconn}]}}}
  baseline: ["spec.securityContext.sysctls[1].name"]

- name: root, said outright
  given: {spec: {securityContext: {runAsNonRoot: false, runAsUser: 0}}}
  restricted: [spec.securityContext.runAsNonRoot, spec.securityContext.runAsUser]
- name: a user other than root is no promise of runAsNonRoot
  given: {spec: {securityContext: {runAsNonRoot: null, runAsUser: 1000}}}
  restricted: ["spec.containers[0].securityContext.runAsNonRoot"]
- name: hardening on one container does not cover the next
  given:
    spec:
      securityContext: null
      containers:
        - securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            runAsNonRoot: true
            seccompProfile: {type: Localhost}
        - securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
  restricted:
    - spec.containers[1].securityContext.runAsNonRoot
    - spec.containers[1].securityContext.seccompProfile.type

- name: a user namespace excuses nothing
  given:
    spec:
      hostUsers: false
      containers:
        - securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, procMount: Unmasked, runAsUser: 0}
  baseline: ["spec.containers[0].securityContext.procMount"]
  restricted: ["spec.containers[0].securityContext.runAsUser"]

- name: a Windows pod needs only runAsNonRoot
  given: {spec: {os: {name: windows}, securityContext: null, containers: [{}]}}
  restricted: ["spec.containers[0].securityContext.runAsNonRoot"]
- name: a Linux pod needs all four
  given: {spec: {os: {name: linux}, securityContext: null, containers: [{}]}}
  restricted:
    - spec.containers[0].securityContext.runAsNonRoot
    - spec.containers[0].securityContext.allowPrivilegeEscalation
    - spec.containers[0].securityContext.seccompProfile.type
    - spec.containers[0].securityContext.capabilities.drop
