# Runs ValidatingAdmissionPolicies and MutatingAdmissionPolicies. It enforces those in policies/. Those in the cluster
# are enforced by the API server, so it only audits by them. Edits here take effect at once.
mode: enforce

grant:
  objects:
    - kinds:
        - ValidatingAdmissionPolicy.admissionregistration.k8s.io
        - ValidatingAdmissionPolicyBinding.admissionregistration.k8s.io
        - MutatingAdmissionPolicy.admissionregistration.k8s.io
        - MutatingAdmissionPolicyBinding.admissionregistration.k8s.io
        # For the schemas and versions of custom resources.
        - CustomResourceDefinition.apiextensions.k8s.io
        # For parameters. Add each other `paramKind` whose objects are in the cluster.
        - ConfigMap
      verbs: [read]
    # Policies, bindings and parameters in policies/. Whoever can write there can change or refuse any object.
    - source: files
      kinds: ["*"]
      verbs: [read]
    - kinds: ["*"]
      verbs: [mutate]
