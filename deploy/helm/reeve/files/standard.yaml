# The standard plugins' rights and configs. Written by `REEVE_UPDATE=1 ./dev test the_chart_has`.
admission-policy:
  rights: {"cluster":[
    {"apiGroups":[""],"resources":["configmaps","namespaces","pods","replicationcontrollers","services"],"verbs":["get","list","watch"]},
    {"apiGroups":["admissionregistration.k8s.io"],"resources":["mutatingadmissionpolicies","mutatingadmissionpolicybindings","validatingadmissionpolicies","validatingadmissionpolicybindings"],"verbs":["get","list","watch"]},
    {"apiGroups":["apiextensions.k8s.io"],"resources":["customresourcedefinitions"],"verbs":["get","list","watch"]},
    {"apiGroups":["apps"],"resources":["daemonsets","deployments","replicasets","statefulsets"],"verbs":["get","list","watch"]},
    {"apiGroups":["batch"],"resources":["cronjobs","jobs"],"verbs":["get","list","watch"]},
    {"apiGroups":["networking.k8s.io"],"resources":["ingresses"],"verbs":["get","list","watch"]},
    {"apiGroups":["rbac.authorization.k8s.io"],"resources":["clusterrolebindings","clusterroles","rolebindings","roles"],"verbs":["get","list","watch"]}],"namespaces":[]}
  config: {"grant":{"objects":[
    {"kinds":["ValidatingAdmissionPolicy.admissionregistration.k8s.io","ValidatingAdmissionPolicyBinding.admissionregistration.k8s.io","MutatingAdmissionPolicy.admissionregistration.k8s.io","MutatingAdmissionPolicyBinding.admissionregistration.k8s.io","CustomResourceDefinition.apiextensions.k8s.io","ConfigMap"],"verbs":["read"]},
    {"kinds":["*"],"source":"files","verbs":["read"]},
    {"kinds":["*"],"verbs":["mutate"]}]},"mode":"enforce"}
api-rbac:
  rights: {"cluster":[],"namespaces":[]}
  config: {"config":{"globalResources":["clusters","links","namespaces","roles","user"]},"grant":{"allow":["api"],"domains":["api"],"objects":[
    {"kinds":["Role"],"source":"api","verbs":["read","create","patch"]},
    {"kinds":["Namespace"],"source":"api","verbs":["read"]}],"serve":["POST /invite","POST /register_user","DELETE /users/{name}","GET /me"]},"limits":{"decisionTime":"2s"},"mode":"enforce","required":true}
api-schemas:
  rights: {"cluster":[],"namespaces":[]}
  config: {"config":{"extraAccelerators":[],"extraResources":[]},"grant":{"domains":["api"],"objects":[
    {"kinds":["Cluster","Endpoints","FilterPolicy","Job","Link","Namespace","Role","Service"],"source":"api","verbs":["mutate"]},
    {"kinds":["Cluster"],"source":"api","verbs":["read"]},
    {"kinds":["Namespace"],"source":"api","verbs":["create"]}],"serve":["Cluster","Endpoints","FilterPolicy","Job","Link","Namespace","Role","Service","pods","probe"]},"limits":{"decisionTime":"2s"},"mode":"enforce","required":true}
apply-order:
  rights: {"cluster":[
    {"apiGroups":["storage.k8s.io"],"resources":["storageclasses"],"verbs":["get","list","watch"]}],"namespaces":[]}
  config: {"grant":{"objects":[
    {"kinds":["StorageClass.storage.k8s.io"],"verbs":["read"]}],"order":["kubernetes"]},"limits":{"memory":"1GiB","output":"256MiB","reconcileTime":"30s"},"mode":"enforce"}
chaos:
  rights: {"cluster":[
    {"apiGroups":[""],"resources":["events"],"verbs":["create"]},
    {"apiGroups":[""],"resources":["configmaps","pods","serviceaccounts"],"verbs":["create","delete","get","list","patch","watch"]},
    {"apiGroups":[""],"resources":["namespaces"],"verbs":["create","get","list","watch"]},
    {"apiGroups":[""],"resources":["pods/status"],"verbs":["patch"]},
    {"apiGroups":["apiextensions.k8s.io"],"resources":["customresourcedefinitions"],"verbs":["create"]},
    {"apiGroups":["apiextensions.k8s.io"],"resourceNames":["chaosexperiments.chaostoolkit.org"],"resources":["customresourcedefinitions"],"verbs":["get","patch"]},
    {"apiGroups":["apiextensions.k8s.io"],"resourceNames":["chaosrecords.reeve.dev"],"resources":["customresourcedefinitions"],"verbs":["get"]},
    {"apiGroups":["batch"],"resources":["cronjobs"],"verbs":["create","delete","get","list","patch","watch"]},
    {"apiGroups":["batch"],"resources":["jobs"],"verbs":["delete","get","list","watch"]},
    {"apiGroups":["batch"],"resources":["cronjobs/status"],"verbs":["patch"]},
    {"apiGroups":["chaostoolkit.org"],"resources":["chaosexperiments"],"verbs":["get","list","patch","watch"]},
    {"apiGroups":["chaostoolkit.org"],"resources":["chaosexperiments/status"],"verbs":["patch"]},
    {"apiGroups":["rbac.authorization.k8s.io"],"resources":["roles"],"verbs":["bind","create","delete","escalate","get","list","patch","watch"]},
    {"apiGroups":["rbac.authorization.k8s.io"],"resources":["rolebindings"],"verbs":["create","delete","get","list","patch","watch"]},
    {"apiGroups":["reeve.dev"],"resources":["chaosrecords"],"verbs":["create","delete","get","list","patch","watch"]},
    {"apiGroups":["reeve.dev"],"resources":["chaosrecords/status"],"verbs":["patch"]}],"namespaces":[]}
  config: {"config":{"allowHostAccess":false,"bindNamespaces":["chaostoolkit-run"],"clusterRoles":[],"labelledNamespaces":true,"maxDuration":"1h","paused":false,"runNamespaces":["chaostoolkit-run"],"watchNamespaces":["chaostoolkit-crd"]},"grant":{"crds":["chaosexperiments.chaostoolkit.org","chaosrecords.reeve.dev"],"objects":[
    {"kinds":["ChaosRecord.reeve.dev"],"verbs":["read","create","patch","delete"]},
    {"kinds":["ChaosToolkitExperiment.chaostoolkit.org"],"verbs":["read","patch"]},
    {"kinds":["Namespace","Event"],"verbs":["create"]},
    {"kinds":["ConfigMap","ServiceAccount"],"verbs":["read"]},
    {"kinds":["ConfigMap"],"prefixes":["chaostoolkit-env-"],"verbs":["apply","adopt","delete"]},
    {"kinds":["ServiceAccount","Role.rbac.authorization.k8s.io","RoleBinding.rbac.authorization.k8s.io"],"verbs":["apply","adopt","delete"]},
    {"kinds":["CronJob.batch"],"verbs":["apply","adopt","patch","delete"]},
    {"kinds":["Job.batch"],"verbs":["delete"]},
    {"kinds":["Pod"],"verbs":["create","patch","delete"]}]},"mode":"enforce"}
etcd-cluster:
  rights: {"cluster":[
    {"apiGroups":[""],"resources":["events"],"verbs":["create"]},
    {"apiGroups":[""],"resources":["configmaps","persistentvolumeclaims","secrets","services"],"verbs":["create","delete","get","list","patch","watch"]},
    {"apiGroups":[""],"resources":["pods"],"verbs":["get","list","watch"]},
    {"apiGroups":[""],"resources":["persistentvolumeclaims/status"],"verbs":["patch"]},
    {"apiGroups":["apiextensions.k8s.io"],"resources":["customresourcedefinitions"],"verbs":["create"]},
    {"apiGroups":["apiextensions.k8s.io"],"resourceNames":["etcdclusters.reeve.dev"],"resources":["customresourcedefinitions"],"verbs":["get","patch"]},
    {"apiGroups":["apiextensions.k8s.io"],"resourceNames":["etcdusers.reeve.dev"],"resources":["customresourcedefinitions"],"verbs":["get","patch"]},
    {"apiGroups":["apps"],"resources":["statefulsets"],"verbs":["create","delete","get","list","patch","watch"]},
    {"apiGroups":["batch"],"resources":["cronjobs","jobs"],"verbs":["create","delete","get","list","patch","watch"]},
    {"apiGroups":["nuvolaris.org"],"resources":["whisks"],"verbs":["get","list","patch","watch"]},
    {"apiGroups":["nuvolaris.org"],"resources":["whisks/status"],"verbs":["patch"]},
    {"apiGroups":["openserverless.org"],"resources":["whisks"],"verbs":["get","list","patch","watch"]},
    {"apiGroups":["openserverless.org"],"resources":["whisks/status"],"verbs":["patch"]},
    {"apiGroups":["policy"],"resources":["poddisruptionbudgets"],"verbs":["create","delete","get","list","patch","watch"]},
    {"apiGroups":["reeve.dev"],"resources":["etcdclusters"],"verbs":["create","delete","get","list","patch","watch"]},
    {"apiGroups":["reeve.dev"],"resources":["etcdusers"],"verbs":["get","list","patch","watch"]},
    {"apiGroups":["reeve.dev"],"resources":["etcdclusters/status","etcdusers/status"],"verbs":["patch"]}],"namespaces":[]}
  config: {"grant":{"crds":["etcdclusters.reeve.dev","etcdusers.reeve.dev"],"objects":[
    {"kinds":["EtcdCluster.reeve.dev","EtcdUser.reeve.dev"],"verbs":["read","patch"]},
    {"kinds":["Whisk.openserverless.org","Whisk.nuvolaris.org"],"verbs":["read","reveal","patch"]},
    {"kinds":["Event"],"verbs":["create"]},
    {"kinds":["EtcdCluster.reeve.dev","StatefulSet.apps","Service","PodDisruptionBudget.policy"],"verbs":["apply"]},
    {"kinds":["ConfigMap"],"verbs":["read","apply"]},
    {"kinds":["Secret"],"verbs":["read","apply","use"]},
    {"kinds":["PersistentVolumeClaim"],"verbs":["read","create","patch","delete"]},
    {"kinds":["CronJob.batch","Job.batch"],"verbs":["apply"]},
    {"kinds":["Source","Member","Auth","User","Role","Purge"],"source":"opened","verbs":["read","apply","adopt","create","patch","delete"]}]},"mode":"enforce"}
gatekeeper:
  rights: {"cluster":[
    {"apiGroups":[""],"resources":["namespaces","pods","replicationcontrollers","services"],"verbs":["get","list","watch"]},
    {"apiGroups":["apiextensions.k8s.io"],"resources":["customresourcedefinitions"],"verbs":["create","delete","get","list","patch","watch"]},
    {"apiGroups":["apiextensions.k8s.io"],"resourceNames":["assign.mutations.gatekeeper.sh"],"resources":["customresourcedefinitions"],"verbs":["get","patch"]},
    {"apiGroups":["apiextensions.k8s.io"],"resourceNames":["assignimage.mutations.gatekeeper.sh"],"resources":["customresourcedefinitions"],"verbs":["get","patch"]},
    {"apiGroups":["apiextensions.k8s.io"],"resourceNames":["assignmetadata.mutations.gatekeeper.sh"],"resources":["customresourcedefinitions"],"verbs":["get","patch"]},
    {"apiGroups":["apiextensions.k8s.io"],"resourceNames":["configs.config.gatekeeper.sh"],"resources":["customresourcedefinitions"],"verbs":["get","patch"]},
    {"apiGroups":["apiextensions.k8s.io"],"resourceNames":["constrainttemplates.templates.gatekeeper.sh"],"resources":["customresourcedefinitions"],"verbs":["get","patch"]},
    {"apiGroups":["apiextensions.k8s.io"],"resourceNames":["expansiontemplate.expansion.gatekeeper.sh"],"resources":["customresourcedefinitions"],"verbs":["get","patch"]},
    {"apiGroups":["apiextensions.k8s.io"],"resourceNames":["modifyset.mutations.gatekeeper.sh"],"resources":["customresourcedefinitions"],"verbs":["get","patch"]},
    {"apiGroups":["apiextensions.k8s.io"],"resourceNames":["syncsets.syncset.gatekeeper.sh"],"resources":["customresourcedefinitions"],"verbs":["get","patch"]},
    {"apiGroups":["apps"],"resources":["daemonsets","deployments","replicasets","statefulsets"],"verbs":["get","list","watch"]},
    {"apiGroups":["batch"],"resources":["cronjobs","jobs"],"verbs":["get","list","watch"]},
    {"apiGroups":["config.gatekeeper.sh"],"resources":["configs"],"verbs":["get","list","watch"]},
    {"apiGroups":["constraints.gatekeeper.sh"],"resources":["*"],"verbs":["get","list","patch","watch"]},
    {"apiGroups":["constraints.gatekeeper.sh"],"resources":["*/status"],"verbs":["patch"]},
    {"apiGroups":["expansion.gatekeeper.sh"],"resources":["expansiontemplate"],"verbs":["get","list","patch","watch"]},
    {"apiGroups":["expansion.gatekeeper.sh"],"resources":["expansiontemplate/status"],"verbs":["patch"]},
    {"apiGroups":["extensions"],"resources":["ingresses"],"verbs":["get","list","watch"]},
    {"apiGroups":["mutations.gatekeeper.sh"],"resources":["assign","assignimage","assignmetadata","modifyset"],"verbs":["get","list","patch","watch"]},
    {"apiGroups":["mutations.gatekeeper.sh"],"resources":["assign/status","assignimage/status","assignmetadata/status","modifyset/status"],"verbs":["patch"]},
    {"apiGroups":["networking.k8s.io"],"resources":["ingresses"],"verbs":["get","list","watch"]},
    {"apiGroups":["openreports.io"],"resources":["clusterreports","reports"],"verbs":["get","list","watch"]},
    {"apiGroups":["policy"],"resources":["poddisruptionbudgets"],"verbs":["get","list","watch"]},
    {"apiGroups":["rbac.authorization.k8s.io"],"resources":["clusterrolebindings","clusterroles","rolebindings","roles"],"verbs":["get","list","watch"]},
    {"apiGroups":["storage.k8s.io"],"resources":["storageclasses"],"verbs":["get","list","watch"]},
    {"apiGroups":["syncset.gatekeeper.sh"],"resources":["syncsets"],"verbs":["get","list","watch"]},
    {"apiGroups":["templates.gatekeeper.sh"],"resources":["constrainttemplates"],"verbs":["get","list","patch","watch"]},
    {"apiGroups":["templates.gatekeeper.sh"],"resources":["constrainttemplates/status"],"verbs":["patch"]}],"namespaces":[]}
  config: {"grant":{"crds":["constrainttemplates.templates.gatekeeper.sh","*.constraints.gatekeeper.sh","configs.config.gatekeeper.sh","syncsets.syncset.gatekeeper.sh","assign.mutations.gatekeeper.sh","assignimage.mutations.gatekeeper.sh","assignmetadata.mutations.gatekeeper.sh","modifyset.mutations.gatekeeper.sh","expansiontemplate.expansion.gatekeeper.sh"],"objects":[
    {"kinds":["ConstraintTemplate.templates.gatekeeper.sh","*.constraints.gatekeeper.sh","Assign.mutations.gatekeeper.sh","AssignImage.mutations.gatekeeper.sh","AssignMetadata.mutations.gatekeeper.sh","ModifySet.mutations.gatekeeper.sh","ExpansionTemplate.expansion.gatekeeper.sh"],"verbs":["read","patch"]},
    {"kinds":["Config.config.gatekeeper.sh","SyncSet.syncset.gatekeeper.sh","Report.openreports.io","ClusterReport.openreports.io"],"verbs":["read"]},
    {"kinds":["Ingress.extensions","PodDisruptionBudget.policy","StorageClass.storage.k8s.io"],"verbs":["read"]},
    {"kinds":["*"],"verbs":["mutate"]},
    {"kinds":["*"],"source":"files","verbs":["read"]},
    {"kinds":["APIResource"],"source":"manifests","verbs":["read"]}]},"mode":"enforce"}
kube-rbac:
  rights: {"cluster":[
    {"apiGroups":[""],"resources":["namespaces"],"verbs":["get","list","watch"]},
    {"apiGroups":["apiextensions.k8s.io"],"resources":["customresourcedefinitions"],"verbs":["create"]},
    {"apiGroups":["apiextensions.k8s.io"],"resourceNames":["accessrules.reeve.dev"],"resources":["customresourcedefinitions"],"verbs":["get"]},
    {"apiGroups":["authorization.k8s.io"],"resources":["subjectaccessreviews"],"verbs":["create","get","list","watch"]},
    {"apiGroups":["rbac.authorization.k8s.io"],"resources":["clusterrolebindings","clusterroles","rolebindings","roles"],"verbs":["get","list","watch"]},
    {"apiGroups":["reeve.dev"],"resources":["accessrules"],"verbs":["get","list","patch","watch"]},
    {"apiGroups":["reeve.dev"],"resources":["accessrules/status"],"verbs":["patch"]}],"namespaces":[]}
  config: {"grant":{"allow":["kubernetes"],"crds":["accessrules.reeve.dev"],"objects":[
    {"kinds":["AccessRule.reeve.dev"],"verbs":["read","patch"]},
    {"kinds":["AccessRule.reeve.dev","ClusterRole.rbac.authorization.k8s.io","ClusterRoleBinding.rbac.authorization.k8s.io","Role.rbac.authorization.k8s.io","RoleBinding.rbac.authorization.k8s.io","Namespace"],"source":"files","verbs":["read"]},
    {"kinds":["Key"],"prefixes":["/access-rules/"],"source":"etcd","verbs":["read"]}]},"mode":"enforce","required":true}
kyverno:
  rights: {"cluster":[
    {"apiGroups":[""],"resources":["configmaps","namespaces","pods","replicationcontrollers","services"],"verbs":["get","list","watch"]},
    {"apiGroups":["apiextensions.k8s.io"],"resources":["customresourcedefinitions"],"verbs":["create","get","list","watch"]},
    {"apiGroups":["apiextensions.k8s.io"],"resourceNames":["clusterpolicies.kyverno.io"],"resources":["customresourcedefinitions"],"verbs":["get","patch"]},
    {"apiGroups":["apiextensions.k8s.io"],"resourceNames":["generatingpolicies.policies.kyverno.io"],"resources":["customresourcedefinitions"],"verbs":["get","patch"]},
    {"apiGroups":["apiextensions.k8s.io"],"resourceNames":["mutatingpolicies.policies.kyverno.io"],"resources":["customresourcedefinitions"],"verbs":["get","patch"]},
    {"apiGroups":["apiextensions.k8s.io"],"resourceNames":["namespacedgeneratingpolicies.policies.kyverno.io"],"resources":["customresourcedefinitions"],"verbs":["get","patch"]},
    {"apiGroups":["apiextensions.k8s.io"],"resourceNames":["namespacedmutatingpolicies.policies.kyverno.io"],"resources":["customresourcedefinitions"],"verbs":["get","patch"]},
    {"apiGroups":["apiextensions.k8s.io"],"resourceNames":["namespacedvalidatingpolicies.policies.kyverno.io"],"resources":["customresourcedefinitions"],"verbs":["get","patch"]},
    {"apiGroups":["apiextensions.k8s.io"],"resourceNames":["policies.kyverno.io"],"resources":["customresourcedefinitions"],"verbs":["get","patch"]},
    {"apiGroups":["apiextensions.k8s.io"],"resourceNames":["policyexceptions.kyverno.io"],"resources":["customresourcedefinitions"],"verbs":["get","patch"]},
    {"apiGroups":["apiextensions.k8s.io"],"resourceNames":["policyexceptions.policies.kyverno.io"],"resources":["customresourcedefinitions"],"verbs":["get","patch"]},
    {"apiGroups":["apiextensions.k8s.io"],"resourceNames":["rulerecords.kyverno.reeve.dev"],"resources":["customresourcedefinitions"],"verbs":["get","patch"]},
    {"apiGroups":["apiextensions.k8s.io"],"resourceNames":["triggerrecords.kyverno.reeve.dev"],"resources":["customresourcedefinitions"],"verbs":["get","patch"]},
    {"apiGroups":["apiextensions.k8s.io"],"resourceNames":["validatingpolicies.policies.kyverno.io"],"resources":["customresourcedefinitions"],"verbs":["get","patch"]},
    {"apiGroups":["apps"],"resources":["daemonsets","deployments","replicasets","statefulsets"],"verbs":["get","list","watch"]},
    {"apiGroups":["batch"],"resources":["cronjobs","jobs"],"verbs":["get","list","watch"]},
    {"apiGroups":["kyverno.io"],"resources":["cleanuppolicies","clustercleanuppolicies","clusterpolicies","policies"],"verbs":["get","list","patch","watch"]},
    {"apiGroups":["kyverno.io"],"resources":["policyexceptions"],"verbs":["get","list","watch"]},
    {"apiGroups":["kyverno.io"],"resources":["cleanuppolicies/status","clustercleanuppolicies/status","clusterpolicies/status","policies/status"],"verbs":["patch"]},
    {"apiGroups":["kyverno.reeve.dev"],"resources":["rulerecords","triggerrecords"],"verbs":["create","delete","get","list","patch","watch"]},
    {"apiGroups":["kyverno.reeve.dev"],"resources":["rulerecords/status","triggerrecords/status"],"verbs":["patch"]},
    {"apiGroups":["networking.k8s.io"],"resources":["ingresses"],"verbs":["get","list","watch"]},
    {"apiGroups":["policies.kyverno.io"],"resources":["deletingpolicies","generatingpolicies","imagevalidatingpolicies","mutatingpolicies","namespaceddeletingpolicies","namespacedgeneratingpolicies","namespacedimagevalidatingpolicies","namespacedmutatingpolicies","namespacedvalidatingpolicies","validatingpolicies"],"verbs":["get","list","patch","watch"]},
    {"apiGroups":["policies.kyverno.io"],"resources":["policyexceptions"],"verbs":["get","list","watch"]},
    {"apiGroups":["policies.kyverno.io"],"resources":["deletingpolicies/status","generatingpolicies/status","imagevalidatingpolicies/status","mutatingpolicies/status","namespaceddeletingpolicies/status","namespacedgeneratingpolicies/status","namespacedimagevalidatingpolicies/status","namespacedmutatingpolicies/status","namespacedvalidatingpolicies/status","validatingpolicies/status"],"verbs":["patch"]},
    {"apiGroups":["rbac.authorization.k8s.io"],"resources":["clusterrolebindings","clusterroles","rolebindings","roles"],"verbs":["get","list","watch"]}],"namespaces":[]}
  config: {"config":{"exceptionNamespaces":[],"ignoredTriggerNamespaces":["kube-system","kube-public","kube-node-lease","kyverno","reeve"]},"grant":{"crds":["clusterpolicies.kyverno.io","policies.kyverno.io","policyexceptions.kyverno.io","validatingpolicies.policies.kyverno.io","namespacedvalidatingpolicies.policies.kyverno.io","mutatingpolicies.policies.kyverno.io","namespacedmutatingpolicies.policies.kyverno.io","generatingpolicies.policies.kyverno.io","namespacedgeneratingpolicies.policies.kyverno.io","policyexceptions.policies.kyverno.io","rulerecords.kyverno.reeve.dev","triggerrecords.kyverno.reeve.dev"],"objects":[
    {"kinds":["ClusterPolicy.kyverno.io","Policy.kyverno.io","ValidatingPolicy.policies.kyverno.io","NamespacedValidatingPolicy.policies.kyverno.io","MutatingPolicy.policies.kyverno.io","NamespacedMutatingPolicy.policies.kyverno.io","GeneratingPolicy.policies.kyverno.io","NamespacedGeneratingPolicy.policies.kyverno.io","ImageValidatingPolicy.policies.kyverno.io","NamespacedImageValidatingPolicy.policies.kyverno.io","DeletingPolicy.policies.kyverno.io","NamespacedDeletingPolicy.policies.kyverno.io","ClusterCleanupPolicy.kyverno.io","CleanupPolicy.kyverno.io"],"verbs":["read","patch"]},
    {"kinds":["PolicyException.kyverno.io","PolicyException.policies.kyverno.io","CustomResourceDefinition.apiextensions.k8s.io"],"verbs":["read"]},
    {"kinds":["RuleRecord.kyverno.reeve.dev","TriggerRecord.kyverno.reeve.dev"],"verbs":["read","create","patch","delete"]},
    {"kinds":["ConfigMap"],"verbs":["read"]},
    {"kinds":["*"],"verbs":["mutate"]},
    {"kinds":["*"],"source":"files","verbs":["read"]},
    {"kinds":["APIResource"],"source":"manifests","verbs":["read"]}]},"mode":"enforce"}
pod-security:
  rights: {"cluster":[],"namespaces":[]}
  config: {"config":{"exemptNamespaces":[],"level":"baseline"},"mode":"enforce","required":true}
secret-replication:
  rights: {"cluster":[
    {"apiGroups":[""],"resources":["secrets"],"verbs":["create","delete","get","list","patch","watch"]},
    {"apiGroups":[""],"resources":["namespaces"],"verbs":["get","list","watch"]},
    {"apiGroups":[""],"resources":["secrets/status"],"verbs":["patch"]},
    {"apiGroups":["apiextensions.k8s.io"],"resources":["customresourcedefinitions"],"verbs":["create"]},
    {"apiGroups":["apiextensions.k8s.io"],"resourceNames":["clustersecrets.clustersecret.io"],"resources":["customresourcedefinitions"],"verbs":["get"]},
    {"apiGroups":["clustersecret.io"],"resources":["clustersecrets"],"verbs":["get","list","patch","watch"]},
    {"apiGroups":["clustersecret.io"],"resources":["clustersecrets/status"],"verbs":["patch"]}],"namespaces":[
    {"name":"default","rules":[
    {"apiGroups":[""],"resources":["events"],"verbs":["create"]}]}]}
  config: {"config":{"blockedLabels":["app.kubernetes.io"],"replaceExisting":false,"requireSourceConsent":false},"grant":{"crds":["clustersecrets.clustersecret.io"],"objects":[
    {"kinds":["ClusterSecret.clustersecret.io"],"verbs":["read","reveal","patch"]},
    {"kinds":["Secret"],"verbs":["read","reveal","apply","adopt","patch","delete"]},
    {"kinds":["Event"],"namespaces":["default"],"verbs":["create"]},
    {"kinds":["Key"],"prefixes":["/secrets/"],"source":"etcd","verbs":["read","reveal"]}]},"mode":"enforce"}
