//! Rules that generate objects or mutate existing ones. Each `settle` also checks that a restart would write nothing.

mod cel;
mod existing;
mod losses;
mod once;
mod provenance;
mod records;
mod requests;
mod sharing;
mod synchronized;
mod tenants;

use super::*;

const NAMESPACES: &str = "match: {any: [{resources: {kinds: [Namespace]}}]}";
const LABELLED: &str = "match: {any: [{resources: {kinds: [Namespace], selector: {matchLabels: {team: '?*'}}}}]}";
const IN_NAMESPACE: &str = "namespace: '{{request.object.metadata.name}}'";
const SETTINGS: &str = "apiVersion: v1, kind: ConfigMap, name: settings, data: {data: {level: high}}";
const REGISTRY: &str = "apiVersion: v1, kind: Secret, name: registry, clone: {namespace: ops, name: registry}";
const SYNCHRONIZED: &str = "synchronize: true, generateExisting: true";
const RECORDS: [&str; 2] = ["RuleRecord", "TriggerRecord"];

/// The policy `p`, whose rule `r` generates in each namespace that it matches.
fn generating(selection: &str, flags: &str, what: &str) -> Value {
    policy("p", &format!("rules: [{{name: r, {selection}, generate: {{{IN_NAMESPACE}, {what}, {flags}}}}}]"))
}

fn config_map(name: &str, fields: &str) -> Value {
    object("v1", "ConfigMap", name, fields)
}

fn registry(token: &str) -> Value {
    object("v1", "Secret", "ops/registry", &format!("type: Opaque, data: {{token: {token}}}"))
}

fn settings(namespace: &str) -> ObjectRef {
    Kind::CONFIG_MAP.at(namespace, "settings")
}

impl Fixture {
    /// The plugin may do anything, its CRDs are installed, and these namespaces have the label `team`.
    fn with_namespaces(names: &[&str]) -> Self {
        Self(World::new(json!({"exceptionNamespaces": ["ops"]}))).installed(names)
    }

    fn installed(mut self, namespaces: &[&str]) -> Self {
        let own = RECORDS.map(|kind| definition(kind, "kyverno.reeve.dev", &format!("{}s", kind.to_lowercase())));
        self.apply(own).apply([definition("ClusterPolicy", "kyverno.io", "clusterpolicies")]);
        self.apply([definition("GeneratingPolicy", "policies.kyverno.io", "generatingpolicies")]);
        self.apply([definition("Policy", "kyverno.io", "policies")]);
        self.put_all(KUBERNETES, namespaces.iter().map(|name| namespace(name, "team: a")));
        self
    }

    /// Unlike `apply`, it removes what the new version lacks.
    fn replace(&mut self, object: &Value) -> &mut Self {
        let target = reference(KUBERNETES, object);
        self.put(&target, json!({"spec": null})).put(&target, object.clone()).settle();
        self
    }

    fn remove(&mut self, object: &Value) -> &mut Self {
        self.delete(&reference(KUBERNETES, object)).settle();
        self
    }

    fn change(&mut self, target: &ObjectRef, patch: &str) -> &mut Self {
        self.put(target, yaml(patch)).settle();
        self
    }

    /// Each as `NAMESPACE/NAME`.
    fn all(&self, kind: &Kind) -> Vec<String> {
        let place = |it: &Value| format!("{}/{}", it.at("metadata.namespace").text(), it.at("metadata.name").text());
        self.list(kind).iter().map(place).collect()
    }

    /// The namespaces that have the ConfigMap `settings`.
    fn served(&self) -> Vec<String> {
        self.all(&Kind::CONFIG_MAP).iter().filter_map(|it| it.strip_suffix("/settings")).map(String::from).collect()
    }

    fn uid(&self, target: &ObjectRef) -> String {
        self.get(target)["metadata"]["uid"].as_str().expect("it should exist").into()
    }

    fn is_owned(&self, target: &ObjectRef) -> bool {
        self.get(target)["metadata"]["annotations"][reeve_sdk::OWNER_ANNOTATION].is_string()
    }

    /// How many there are of rules, and of triggers.
    fn records(&self) -> [usize; 2] {
        RECORDS.map(|kind| self.list(&Kind::kubernetes("kyverno.reeve.dev", kind)).len())
    }

    fn reconciled(&self, policy: &Value) -> String {
        let status = self.status(policy);
        let condition = reeve_sdk::status::condition(status.get("conditionStatus").unwrap_or(&status), "Reconciled");
        format!("{}: {}", condition["status"].text(), condition["message"].text())
    }

    #[track_caller]
    fn expect_success(&self, policy: &Value) {
        assert_eq!(self.problems(), NOTHING);
        assert_eq!(self.reconciled(policy), "True: every trigger has been acted on");
    }

    #[track_caller]
    fn expect_failure(&self, policy: &Value, words: &str) {
        self.expect_problem(words);
        let said = self.reconciled(policy);
        assert!(said.starts_with("False") && said.contains(words), "{said}");
    }

    /// Has the plugin admit a request, and creates what it asks for, as the host does. Returns how many that is.
    fn admitted(&mut self, review: &Review) -> usize {
        let now = SystemTime::UNIX_EPOCH + std::time::Duration::from_millis(self.simulation().now_ms());
        let review = with(review.clone(), |extra| extra.request_uid = format!("{now:?}"));
        let results = self.admit(&review, now).unwrap().results;
        assert!(results.iter().all(|result| !result.refuses()), "{results:?}");
        let creations = Vec::from_iter(results.into_iter().filter_map(|result| result.create));
        creations.iter().for_each(|creation| _ = self.put(&creation.target(), creation.body.clone()));
        self.wait(1);
        creations.len()
    }

    /// A user creates or changes an object, through the webhook.
    fn written_by(&mut self, user: &str, object: &Value) -> &mut Self {
        let target = reference(KUBERNETES, object);
        let old = self.get(&target);
        let mut new =
            if old.is_null() { json!({"metadata": {"uid": format!("uid-{}", target.name)}}) } else { old.clone() };
        json_patch::merge(&mut new, object);
        self.admitted(&by(user, if old.is_null() { creation(&new) } else { update(&old, &new) }));
        self.apply([new])
    }

    fn wait(&mut self, seconds: u64) -> &mut Self {
        self.simulation().pass_time(std::time::Duration::from_secs(seconds));
        self.settle();
        self
    }
}
