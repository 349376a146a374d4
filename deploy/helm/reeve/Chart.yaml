apiVersion: v2
name: reeve
description: Streams Kubernetes and etcd into sandboxed WebAssembly plugins and carries out what they decide
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
annotations:
  licenses: Apache-2.0
