//! Keeps policy reports on a cluster's objects.
