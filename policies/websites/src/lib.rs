//! Adds the kind Website to the object API, and serves each one from Kubernetes.
//!
//! The host brings the routes, the storage and the access control. This is all that is left to write.

use reeve_sdk::{API, prelude::*};

const WEBSITE: Kind = Kind::api("Website");
const DEPLOYMENT: Kind = Kind::kubernetes("apps", "Deployment");
const STOP: &str = "POST /{namespace}/websites/{name}/stop";
const MAX_REPLICAS: u64 = 10;

#[derive(Deserialize)]
struct Websites {
    namespaces: Vec<String>,
    image: String,
}

impl Plugin for Websites {
    fn describe(&self) -> Result<Description> {
        let applies = |kind| Access::to(kind, [Right::Apply]).namespaces(&self.namespaces);
        Ok(Description::new(env!("CARGO_PKG_VERSION"))
            .serves(ServedKind::namespaced(&WEBSITE))
            .admits(Admits::writes("", ["websites"]).domain(API))
            .route(Route::new(STOP).needs("update", "websites"))
            .uses(Access::watch(&WEBSITE).and([Right::Patch]))
            .uses(applies(&Kind::CONFIG_MAP))
            .uses(applies(&DEPLOYMENT).and([Right::Read]))
            .uses(applies(&Kind::SERVICE)))
    }
}

impl Websites {
    /// The page and the number of replicas, or the field that is wrong.
    fn spec<'a>(&self, target: &ObjectRef, website: &'a Value) -> Result<(&'a str, u64), String> {
        let (name, spec) = (&target.name, &website["spec"]);
        if !self.namespaces.contains(&target.namespace) {
            return Err(format!("metadata.namespace: must be one of {:?}", self.namespaces));
        }
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        if name.len() > 50 || !name.chars().all(is_plain) || name.ends_with('-') {
            return Err("metadata.name: must be up to 50 lower-case letters, digits and inner hyphens".into());
        }
        let replicas = spec.get("replicas").map_or(Some(1), Value::as_u64).filter(|count| *count <= MAX_REPLICAS);
        let replicas = replicas.ok_or_else(|| format!("spec.replicas: must be a number from 0 to {MAX_REPLICAS}"))?;
        Ok((spec["html"].as_str().ok_or("spec.html: must be text")?, replicas))
    }
}

impl Admit for Websites {
    fn admit(&self, _: &Context, review: &Review) -> Result<Ruling> {
        Ok(self
            .spec(&review.target, &review.parse()?.unwrap_or_default())
            .map_or_else(Ruling::deny, |_| Ruling::allow()))
    }
}

impl Observe for Websites {
    fn observe(&self, website: &Object) -> Result<Observation> {
        let ObjectRef { namespace, name, .. } = &website.reference;
        Ok(Observation::default().unit(Unit::new(format!("{namespace}/{name}"))))
    }
}

impl Reconcile for Websites {
    fn reconcile(&self, cx: &Context, work: &Work) -> Result<Answer> {
        let (namespace, name) = work.unit.key.split_once('/').ok_or("the key has no namespace")?;
        let (target, site) = (WEBSITE.at(namespace, name), format!("site-{name}"));
        let Some(website) = cx.get::<Value>(&target)? else { return Ok(Answer::complete()) };
        let report = |status| Action::patch(target.clone(), json!({"status": status}));
        let (html, replicas) = match self.spec(&target, &website) {
            Ok(spec) => spec,
            // It was admitted under other settings, or not at all. A partial answer leaves what is running.
            Err(fault) => return Ok(Answer::partial().action(report(json!({"error": fault})))),
        };

        let labels = json!({"reeve.dev/website": name});
        let mount = json!({"name": "pages", "mountPath": "/usr/share/nginx/html"});
        let pod = json!({"metadata": {"labels": labels}, "spec": {
            "automountServiceAccountToken": false,
            "containers": [{"name": "web", "image": self.image, "volumeMounts": [mount]}],
            "volumes": [{"name": "pages", "configMap": {"name": site}}],
        }});
        let deployment = json!({"spec": {"replicas": replicas, "selector": {"matchLabels": labels}, "template": pod}});
        let service = json!({"spec": {"selector": labels, "ports": [{"port": 80}]}});
        // This read also runs the unit again when the Deployment changes.
        let live = cx.get::<Value>(&DEPLOYMENT.at(namespace, &site))?.unwrap_or_default();
        let ready = live["status"]["readyReplicas"].as_u64().unwrap_or(0);

        Ok(Answer::complete()
            .action(Action::apply(Kind::CONFIG_MAP.at(namespace, &site), json!({"data": {"index.html": html}})))
            .action(Action::apply(DEPLOYMENT.at(namespace, &site), deployment))
            .action(Action::apply(Kind::SERVICE.at(namespace, &site), service))
            .action(report(json!({"url": format!("http://{site}.{namespace}.svc"), "ready": ready, "error": null}))))
    }
}

impl Serve for Websites {
    fn request(&self, cx: &Context, request: &Request) -> Result<Reply> {
        let [namespace, name] = ["namespace", "name"].map(|part| request.path(part).unwrap_or_default());
        let target = WEBSITE.at(namespace, name);
        if cx.get::<Value>(&target)?.is_none() {
            return Ok(Reply::refuse(404, format!("there is no website {namespace}/{name}")));
        }
        Ok(Reply::ok(json!({"stopped": name})).action(Action::patch(target, json!({"spec": {"replicas": 0}}))))
    }
}

reeve_sdk::export!(Websites: admit, observe, reconcile, request);
