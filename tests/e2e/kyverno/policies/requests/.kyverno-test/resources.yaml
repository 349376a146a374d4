apiVersion: v1
kind: Pod
metadata: {name: web, labels: {owner: ann}}
spec: {containers: [{name: app, image: "app:latest"}]}
---
apiVersion: v1
kind: Pod
metadata: {name: cart, namespace: shop}
spec: {containers: [{name: app, image: "app:latest"}]}
---
apiVersion: v1
kind: Pod
metadata: {name: scratch}
spec: {containers: [{name: app, image: "app:1"}]}
---
apiVersion: v1
kind: Pod
metadata: {name: legacy}
spec: {containers: [{name: app, image: "app:1"}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api, labels: {owner: ann}}
spec:
  template:
    metadata: {labels: {app: api}}
    spec: {containers: [{name: app, image: "app:1"}]}
---
apiVersion: v1
kind: Service
metadata: {name: red}
---
apiVersion: v1
kind: Service
metadata: {name: blue}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: deleted}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: created}
---
apiVersion: v1
kind: PodExecOptions
metadata: {name: shell}
command: [sh]
