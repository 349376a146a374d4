apiVersion: v1
kind: Pod
metadata: {name: a}
spec:
  hostNetwork: true
  hostPID: false
  serviceAccountName: web
  tolerations: []
  initContainers: [{name: a, image: "registry.example:5000/a", resources: {limits: {cpu: 0.5}}}]
  containers:
    - name: b
      image: b:1
      args: []
      tty: false
      ports: [{containerPort: 80}]
      resources: {limits: {cpu: 2, memory: 1024Mi}, requests: {cpu: 1500m}}
      env:
        - {name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        - {name: B, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
      livenessProbe: {httpGet: {port: 80}}
      readinessProbe: {grpc: {port: 80}, periodSeconds: 3}
      lifecycle: {preStop: {httpGet: {port: 80}}}
      volumeMounts: [{name: a, mountPath: /a, readOnly: false}]
  volumes:
    - {name: a}
    - {name: b, secret: {secretName: b}}
    - {name: c, configMap: {name: c}}
    - {name: d, hostPath: {path: /d}}
    - {name: e, emptyDir: {sizeLimit: 1.5Gi}}
    - {name: f, downwardAPI: {items: [{path: f, fieldRef: {fieldPath: metadata.name}}]}}
    - {name: g, projected: {sources: [{serviceAccountToken: {path: g}}]}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: a}
spec:
  selector: {matchLabels: {app: a}}
  template:
    metadata: {labels: {app: a}}
    spec: {hostNetwork: true, containers: [{name: a, image: a, ports: [{containerPort: 80}], resources: {limits: {cpu: 1}}}]}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: a}
spec:
  selector: {matchLabels: {app: a}}
  template: {metadata: {labels: {app: a}}, spec: {containers: [{name: a, image: "a:latest"}]}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: a}
spec:
  serviceName: a
  selector: {matchLabels: {app: a}}
  template: {metadata: {labels: {app: a}}, spec: {containers: [{name: a, image: a}]}}
  volumeClaimTemplates:
    - {metadata: {name: a}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 2048Mi}}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: a}
spec:
  manualSelector: true
  selector: {matchLabels: {app: a}}
  template: {metadata: {labels: {app: a}}, spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: a}
spec:
  schedule: "@daily"
  jobTemplate:
    metadata: {labels: {app: a}}
    spec: {template: {metadata: {labels: {app: a}}, spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}
---
{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {ports: [{port: 80}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: b}, spec: {type: LoadBalancer, ports: [{port: 80, nodePort: 30080}]}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: a}, spec: {}}
---
{apiVersion: v1, kind: Secret, metadata: {name: a}}
---
{apiVersion: v1, kind: ResourceQuota, metadata: {name: a}, spec: {hard: {pods: 1000, cpu: 0.25}}}
---
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: a}, provisioner: example.com/a}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: a}
spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1024Mi}, hostPath: {path: /a}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: a}
spec: {ingress: [], egress: [{to: [], ports: [{port: 53}]}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: a}
roleRef: {kind: ClusterRole, name: view}
subjects: [{kind: Group, name: a}, {kind: ServiceAccount, name: a}]
