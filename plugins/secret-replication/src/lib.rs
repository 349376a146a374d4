//! Copies ClusterSecrets into namespaces
