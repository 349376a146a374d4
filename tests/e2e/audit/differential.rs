//! `reeve audit -f` gives the verdict of a dry run on a real API server, over random chains of plugins.
//! `AUDIT_ROUNDS` and `AUDIT_SEED` make a longer or another run.

use std::{collections::BTreeSet, fs};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use reeve_formats::Manifest;
use reeve_harness::{Cluster, Engine, Kind, Webhook, eventually, judge::with};
use reeve_sources::Resources;
use serde_json::{Value, json};

use super::fixture::{exemption, install, labeller, plain_cluster, write_manifests};
use crate::{
    binary::bare_engine,
    seeded::{setting, without_nulls},
};

const EXEMPTION: Kind = Kind::new("reeve.dev/v1", "Exemption", "exemptions");
const RBAC: &str = "rbac.authorization.k8s.io/v1";
const NAMESPACES: [(&str, &str); 4] = [("team-a", "prod"), ("team-b", "test"), ("shop", "prod"), ("kube-system", "")];
const LABELS: [&str; 4] = ["a", "b", "c", "d"];
const POLICIES: [&str; 3] = ["", "p", "q"];
const USERS: [(&str, &str); 2] = [("ann", "dev"), ("bob", "ops")];
const PLUGINS_PER_ROUND: usize = 5;
const OBJECTS_PER_ROUND: usize = 40;

pub(super) struct Reply {
    pub is_accepted: bool,
    pub body: Value,
    warnings: String,
}

/// An object that names no namespace goes to `default`.
pub(super) async fn dry_run(cluster: &Cluster, object: &Value, headers: &[(&str, &str)]) -> Result<Reply> {
    let manifest = Manifest { line: 1, value: object.clone() };
    let found = Resources::built_in().of(&manifest);
    let root = if found.group.is_empty() { "/api/v1".to_owned() } else { format!("/apis/{}/v1", found.group) };
    let namespace = object["metadata"]["namespace"].as_str().unwrap_or("default");
    let within = if found.namespaced { format!("/namespaces/{namespace}") } else { String::new() };
    let request = http::Request::post(format!("{root}{within}/{}?dryRun=All", found.plural));
    let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    let request = request.header("content-type", "application/json").body(object.to_string().into_bytes().into())?;
    let (head, body) = cluster.client().send(request).await?.into_parts();
    let warnings = head.headers.get_all("warning").iter().filter_map(|warning| warning.to_str().ok()).collect();
    Ok(Reply {
        is_accepted: head.status.is_success(),
        body: serde_json::from_slice(&body.collect_bytes().await?)?,
        warnings,
    })
}

struct Generator(Rng);

impl Generator {
    fn pick<T: Clone>(&mut self, from: &[T]) -> T {
        from[self.0.usize(..from.len())].clone()
    }

    /// Null, but for one time in so many.
    fn rarely(&mut self, times: u8, choices: &[Value]) -> Value {
        if self.0.u8(..times) == 0 { self.pick(choices) } else { Value::Null }
    }

    fn object_selector(&mut self, times: u8) -> Value {
        let expression = json!({"key": self.pick(&LABELS), "operator": self.pick(&["Exists", "DoesNotExist"])});
        self.rarely(times, &[json!({"matchExpressions": [expression]})])
    }

    fn plugin(&mut self, name: &str) -> Value {
        let mutates = self.0.bool();
        let steps = (0..self.0.usize(1..=3)).map(|step| {
            let when = format!("{}{}", self.pick(&["", "", "!"]), self.pick(&LABELS));
            let does = match self.0.u8(..12) {
                0..9 if mutates => format!("{}{}", self.pick(&["+", "+", "-"]), self.pick(&LABELS)),
                _ => self.pick(&["deny", "deny", "deny", "warn", "warn", "audit", "fail"]).to_owned(),
            };
            json!({"when": when, "does": does, "policy": self.pick(&POLICIES), "mark": format!("{name}.{step}")})
        });
        let config = labeller(steps.collect());
        let scope = json!({
            "namespaces": self.rarely(5, &[json!(["team-*"]), json!(["shop", "team-b"])]),
            "excludeNamespaces": self.rarely(5, &[json!(["team-a"]), json!(["*-b"])]),
            "namespaceSelector": self.rarely(5, &[json!({"matchLabels": {"env": "prod"}})]),
            "objectSelector": self.object_selector(3),
            "excludeUsers": self.rarely(8, &[json!(["ann"])]),
            "excludeGroups": self.rarely(8, &[json!(["ops"])]),
        });
        let mode =
            self.pick(&["enforce", "enforce", "enforce", "enforce", "enforce", "warn", "audit", "shadow", "off"]);
        with(config, json!({"mode": mode, "match": without_nulls(scope), "onError": self.pick(&["deny", "ignore"])}))
    }

    fn exemption(&mut self, name: &str, plugins: &[String]) -> Value {
        let policy = format!("{}{}", self.pick(plugins), self.pick(&["", "", "/p", "/q"]));
        let selector = json!({"namespaces": ["*"], "objectSelector": self.object_selector(1)});
        let scope = self.pick(&[
            json!({"namespaces": ["team-*"]}),
            json!({"namespaces": ["shop"], "kinds": ["Pod"]}),
            json!({"namespaceSelector": {"matchLabels": {"env": "prod"}}}),
            json!({"kinds": ["ConfigMap", "ClusterRole.rbac.authorization.k8s.io"], "users": ["ann"]}),
            json!({"groups": ["ops"]}),
            selector,
        ]);
        let not_after = self.rarely(3, &[json!("2001-01-01T00:00:00Z"), json!("2999-01-01T00:00:00Z")]);
        with(exemption(name, &policy, scope), json!({"spec": {"notAfter": not_after}}))
    }

    fn object(&mut self, name: String) -> Value {
        let labels: Value = LABELS.into_iter().filter(|_| self.0.u8(..3) == 0).map(|label| (label, "yes")).collect();
        let metadata = json!({"name": name, "namespace": self.pick(&NAMESPACES).0, "labels": labels});
        let kind = self.pick(&[
            json!({"kind": "ConfigMap"}),
            json!({"kind": "Pod", "spec": {"containers": [{"name": "main", "image": "none"}]}}),
            json!({"kind": "ClusterRole", "apiVersion": RBAC, "metadata": {"namespace": null}}),
        ]);
        with(json!({"apiVersion": "v1", "metadata": metadata}), kind)
    }
}

/// The labellers' messages in a text. Each names its step, and the labels that the object then had.
fn messages(text: &str) -> BTreeSet<String> {
    text.split('<').skip(1).filter_map(|rest| Some(rest.split_once('>')?.0.to_owned())).collect()
}

/// What the rows of one object say that the server will do.
struct Expected {
    is_refused: bool,
    denials: BTreeSet<String>,
    warnings: BTreeSet<String>,
}

impl Expected {
    fn of(object: &Value, rows: &[Value]) -> Self {
        let rows = Vec::from_iter(rows.iter().filter(|row| row["name"] == object["metadata"]["name"]));
        let said = |is_chosen: &dyn Fn(&Value) -> bool| {
            rows.iter().filter(|row| is_chosen(row)).flat_map(|row| messages(row["reason"].as_str().unwrap())).collect()
        };
        // A violation in a namespace that is never sent to Reeve is listed, and no one is told of it.
        let is_shown = |row: &Value| match (row["verdict"].as_str(), row["mode"].as_str()) {
            _ if row["namespace"] == "kube-system" => false,
            (Some("warn"), Some("enforce" | "warn")) => true,
            (Some("deny"), Some("warn")) => !row["reason"].as_str().unwrap().contains(" audit saw"),
            _ => false,
        };
        let is_refused = rows.iter().any(|row| row["enforced"] == true);
        Self { is_refused, denials: said(&|row| row["enforced"] == true), warnings: said(&is_shown) }
    }

    /// Of several webhooks that refuse, the server shows one. It may stop before others have warned.
    fn ensure_met_by(&self, reply: &Reply) -> Result<()> {
        let message = reply.body["message"].as_str().unwrap_or_default();
        if !self.is_refused {
            ensure!(reply.is_accepted, "the audit accepts it, and the server says: {message}");
            let warnings = messages(&reply.warnings);
            ensure!(
                warnings == self.warnings,
                "the audit warns of {:?}, and the server of {warnings:?}",
                self.warnings
            );
            return Ok(());
        }
        ensure!(message.contains("reeve.dev\" denied"), "the audit refuses it, and the server says: {}", reply.body);
        ensure!(
            messages(message).is_subset(&self.denials),
            "the audit says {:?}, and the server: {message}",
            self.denials
        );
        Ok(())
    }
}

struct Fixture {
    engine: Engine,
    cluster: Cluster,
}

impl Fixture {
    async fn start() -> Result<Self> {
        let (cluster, mut engine) = (plain_cluster().await, bare_engine());
        let mut namespaces = Vec::new();
        for (name, env) in NAMESPACES {
            let namespace =
                json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": {"env": env}}});
            cluster.objects(Kind::NAMESPACE).apply(name, namespace.clone()).await?;
            namespaces.push(namespace);
        }
        write_manifests(&engine, "namespaces.yaml", &namespaces);
        let subjects = USERS.map(|(user, _)| json!({"kind": "User", "name": user}));
        let binding = json!({"roleRef": {"kind": "ClusterRole", "name": "cluster-admin"}, "subjects": subjects});
        cluster.objects(Kind::CLUSTER_ROLE_BINDING).create("users", binding).await?;
        engine.write("admin", fs::read(cluster.plane.kubeconfig())?)?;
        fs::create_dir(engine.directory().join("policies"))?;
        engine.connect_to(&cluster);
        Webhook::enable(&mut engine)?;
        engine.flags.push("--manage-webhooks".into());
        engine.start().await?;
        Ok(Self { engine, cluster })
    }

    /// The plugins have new names in each round, since the engine refuses a version that fails where the last did not.
    fn install_plugins(&self, round: u64, generator: &mut Generator) -> Result<Vec<String>> {
        let directory = self.engine.directory().join("plugins");
        fs::read_dir(directory)?.try_for_each(|file| fs::remove_file(file?.path()))?;
        let names = Vec::from_iter((0..PLUGINS_PER_ROUND).map(|position| format!("r{round}-{position}")));
        names.iter().for_each(|name| install(&self.engine, name, &generator.plugin(name)));
        // Its warning tells how the mutators left each object.
        let last = format!("r{round}-last");
        install(&self.engine, &last, &labeller(json!([{"does": "warn", "mark": last}])));
        Ok(names)
    }

    fn describe(&self, plugins: &[String], exemptions: &[Value]) -> String {
        let config = |name| fs::read_to_string(self.engine.directory().join(format!("plugins/{name}.yaml")));
        let configs = plugins.iter().map(|name| format!("{name}: {}", config(name).unwrap_or_default()));
        Vec::from_iter(configs.chain(exemptions.iter().map(Value::to_string))).join("\n")
    }

    /// Odd rounds keep their exemptions in the cluster, and read it. Even ones have only files.
    async fn place_exemptions(&self, round: u64, exemptions: &[Value]) -> Result<[&str; 2]> {
        let (file, stored) =
            (self.engine.directory().join("policies/exemptions.yaml"), self.cluster.objects(EXEMPTION));
        if round.is_multiple_of(2) {
            for old in if round == 0 { Vec::new() } else { stored.list().await? } {
                stored.delete(old["metadata"]["name"].as_str().unwrap()).await?;
            }
            write_manifests(&self.engine, "policies/exemptions.yaml", exemptions);
            return Ok(["-f", "namespaces.yaml"]);
        }
        fs::remove_file(file)?;
        self.cluster.wait_for_kind(EXEMPTION).await?;
        for exemption in exemptions {
            stored.create(exemption["metadata"]["name"].as_str().unwrap(), exemption.clone()).await?;
        }
        Ok(["--kubeconfig", "admin"])
    }
}

#[tokio::test]
async fn an_audit_of_files_gives_the_verdicts_of_a_dry_run() -> Result<()> {
    let seed = setting("AUDIT_SEED", 1)?;
    eprintln!("AUDIT_SEED={seed}");
    let (mut generator, fixture) = (Generator(Rng::with_seed(seed)), Fixture::start().await?);
    let (mut verdicts, mut refused, mut accepted) = (BTreeSet::new(), 0, 0);
    for round in 0..setting("AUDIT_ROUNDS", 4)? {
        let plugins = fixture.install_plugins(round, &mut generator)?;
        let exemptions = Vec::from_iter((0..4).map(|it| generator.exemption(&format!("r{round}-{it}"), &plugins)));
        let flags = fixture.place_exemptions(round, &exemptions).await?;
        let objects = Vec::from_iter((0..OBJECTS_PER_ROUND).map(|it| generator.object(format!("object-{it}"))));
        write_manifests(&fixture.engine, "objects.yaml", &objects);
        let (user, group) = generator.pick(&USERS);
        let command =
            [&["audit", "--json", "-f", "objects.yaml", "--as", user, "--as-group", group][..], &flags].concat();
        let output = fixture.engine.cli(&command).await?;
        let rows: Vec<Value> = serde_json::from_slice(&output.stdout).with_context(|| format!("{output:?}"))?;
        ensure!(output.status.success() != rows.iter().any(|row| row["enforced"] == true), "{output:?}");

        // The engine and the server take in a round's changes in their own time. A true difference never goes away.
        let expected = Vec::from_iter(objects.iter().map(|object| Expected::of(object, &rows)));
        let headers = [("impersonate-user", user), ("impersonate-group", group)];
        let agree = async || {
            for (object, expected) in objects.iter().zip(&expected) {
                let reply = dry_run(&fixture.cluster, object, &headers).await?;
                expected.ensure_met_by(&reply).with_context(|| format!("{user} creates {object}"))?;
            }
            Ok(())
        };
        let agreed = eventually(&format!("the server to agree with the audit in round {round}"), agree).await;
        agreed.with_context(|| fixture.describe(&plugins, &exemptions))?;
        verdicts.extend(rows.iter().map(|row| row["verdict"].as_str().unwrap().to_owned()));
        expected.iter().for_each(|it| *if it.is_refused { &mut refused } else { &mut accepted } += 1);
    }
    eprintln!("{refused} refused and {accepted} accepted, with the verdicts {verdicts:?}");
    ensure!(refused > 0 && accepted > 0 && verdicts.contains("exempt"), "this seed shows too little");
    Ok(())
}
