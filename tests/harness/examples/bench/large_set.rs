//! A set of any size that looks like a platform's: ten objects to an application, and ten applications
//! to a namespace, under one operator whose webhook sees every pod.

use reeve_harness::bundle::SHOP;

const NAMESPACE: &str = "apiVersion: v1\nkind: Namespace\nmetadata: {name: NS}\n";
const APPLICATION: [&str; 10] = [
    "apiVersion: apps/v1
kind: Deployment
metadata:
  name: APP
  namespace: NS
  labels: {app: APP}
spec:
  replicas: 2
  selector:
    matchLabels: {app: APP}
  template:
    metadata:
      labels: {app: APP}
    spec:
      serviceAccountName: APP
      containers:
        - name: main
          image: example.com/APP:1
          ports: [{containerPort: 8080}]
          envFrom: [{configMapRef: {name: APP}}]
          env:
            - name: PASSWORD
              valueFrom:
                secretKeyRef: {name: APP, key: password}
          volumeMounts: [{name: data, mountPath: /data}]
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: APP}
",
    "apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: APP, namespace: NS}
spec:
  maxReplicas: 5
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: APP}
",
    "apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: APP, namespace: NS}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: APP}
subjects: [{kind: ServiceAccount, name: APP, namespace: NS}]
",
    "apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: APP, namespace: NS}
rules: [{apiGroups: [shop.example.com], resources: [coupons], verbs: [get, list]}]
",
    "apiVersion: shop.example.com/v1\nkind: Coupon\nmetadata: {name: APP, namespace: NS}\nspec: {percent: 5}\n",
    "apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: APP, namespace: NS}\n",
    "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: APP, namespace: NS}\ndata: {MODE: fast, REGION: north}\n",
    "apiVersion: v1\nkind: Secret\nmetadata: {name: APP, namespace: NS}\nstringData: {password: of-APP}\n",
    "apiVersion: v1
kind: Service
metadata: {name: APP, namespace: NS}
spec:
  selector: {app: APP}
  ports: [{port: 80, targetPort: 8080}]
",
    "apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: APP, namespace: NS}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
",
];

/// In a shuffled order.
pub(crate) fn manifests(count: usize) -> String {
    let operator = SHOP.replace(
        "[shop.example.com], apiVersions: [v1], resources: [coupons]",
        "['*'], apiVersions: [v1], resources: [coupons, pods]",
    );
    let namespaces = (0..).flat_map(|namespace| {
        let applications = (0..10).flat_map(|app| APPLICATION.map(|text| text.replace("APP", &format!("app-{app}"))));
        let all = [NAMESPACE.to_owned()].into_iter().chain(applications);
        all.map(move |text| text.replace("NS", &format!("team-{namespace}")))
    });
    let mut documents: Vec<_> = operator.split("---\n").map(str::to_owned).chain(namespaces).take(count).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut documents);
    documents.join("---\n")
}
