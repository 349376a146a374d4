//! A private etcd, kube-apiserver and kube-controller-manager on loopback
