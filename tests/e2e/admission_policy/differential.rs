//! The same policies in the API server and in Reeve's `policies/`, behind its webhooks. An object's labels say which
//! of the two judges it, and by which binding.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use reeve_harness::{Engine, Webhook, eventually};
use serde_json::{Value, json};

use super::{
    kubescape::Library,
    objects,
    server::{Answer, Server},
};
use crate::{binary, printed::Printed, seeded::setting};

const GROUP: &str = "admissionregistration.k8s.io";

fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

fn is_kind(object: &Value, ending: &str) -> bool {
    text(object, "/kind").ends_with(ending)
}

fn binding_of(policy: &Value) -> Value {
    let name = text(policy, "/metadata/name");
    let kind = format!("{}Binding", text(policy, "/kind"));
    let mut spec = json!({"policyName": name});
    if kind.starts_with("Validating") {
        spec["validationActions"] = json!(["Deny"]);
    }
    json!({"apiVersion": policy["apiVersion"], "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn labelled(object: &Value, judge: &str, binding: &str) -> Value {
    let mut object = object.clone();
    object["metadata"]["labels"]["judge"] = judge.into();
    // The name of a binding may be too long for a label.
    object["metadata"]["labels"]["binding"] = binding[..binding.len().min(40)].trim_end_matches(['-', '.']).into();
    object
}

/// A binding for the objects that are labelled for it.
fn narrowed(binding: &Value, judge: &str) -> Value {
    let labels = labelled(&json!({}), judge, text(binding, "/metadata/name"))["metadata"]["labels"].take();
    let mut binding = binding.clone();
    binding["spec"]["matchResources"] = json!({"objectSelector": {"matchLabels": labels}});
    binding
}

/// Gives the API server all the objects, and Reeve's files all but those of the cluster itself.
async fn install(server: &Server, engine: &Engine, objects: &[Value]) -> Result<()> {
    for object in objects {
        let for_judge = |judge| if is_kind(object, "Binding") { narrowed(object, judge) } else { object.clone() };
        eventually("the object's kind to be served", async || server.create(&for_judge("server")).await).await?;
        if text(object, "/apiVersion").starts_with(GROUP) || is_kind(object, "ControlConfiguration") {
            let file = format!("policies/{}/{}.json", text(object, "/kind"), text(object, "/metadata/name"));
            engine.write(file, for_judge("reeve").to_string())?;
        }
    }
    Ok(())
}

/// How the two agreed.
async fn compare(server: &Server, binding: &str, object: &Value) -> Result<&'static str> {
    let (theirs, ours) = (labelled(object, "server", binding), labelled(object, "reeve", binding));
    let (theirs, ours) = tokio::try_join!(server.dry_run(&theirs), server.dry_run(&ours))?;
    let disagreement = || format!("by {binding}, of {object}\nthe API server: {theirs:?}\nReeve: {ours:?}");
    ensure!(theirs.warnings == ours.warnings && (theirs.code == 201) == (ours.code == 201), disagreement());
    if theirs.code == 201 {
        ensure!(outcome(&theirs) == outcome(&ours), disagreement());
        return Ok(if theirs.warnings.is_empty() { "admitted" } else { "warned" });
    }
    let Some(denial) = theirs.denial() else { return Ok("invalid") };
    // Reeve lists every violation and the API server only the first. A mutation's errors are worded differently.
    let is_validation = text(&theirs.body, "/message").contains("ValidatingAdmissionPolicy");
    let wanted = if is_validation { denial.split("no such overload").next().unwrap_or_default() } else { "" };
    ensure!(ours.denial().is_some_and(|ours| ours.contains(wanted)), disagreement());
    ensure!(theirs.code == ours.code, disagreement());
    Ok("denied")
}

/// What a mutation may have changed. The spec of other kinds may hold generated values.
fn outcome(Answer { body, .. }: &Answer) -> Value {
    let mut labels = body["metadata"]["labels"].clone();
    labels["judge"] = Value::Null;
    let has_mutations = is_kind(body, "Pod") || is_kind(body, "Widget");
    json!([body["metadata"]["finalizers"], has_mutations.then_some([&labels, &body["spec"]])])
}

#[tokio::test]
async fn policies_in_files_act_as_they_do_in_the_api_server() -> Result<()> {
    let (count, seed) = (setting("REEVE_TEST_OBJECTS", 400)?, setting("REEVE_TEST_SEED", 1)?);
    let mut own = reeve_formats::documents("policies.yaml", include_bytes!("policies.yaml"))?;
    let policies = Vec::from_iter(own.iter().filter(|object| is_kind(object, "Policy")).cloned());
    let is_bound =
        |own: &[Value], policy: &Value| own.iter().any(|it| it["spec"]["policyName"] == policy["metadata"]["name"]);
    for policy in &policies {
        if !is_bound(&own, policy) {
            own.push(binding_of(policy));
        }
    }
    let library = Library::read()?;
    let cases = library.as_ref().map_or(&[][..], |library| &library.cases);
    let of_cases = cases.iter().flat_map(|case| [&case.parameters, &case.binding]);
    let of_cases = BTreeMap::from_iter(of_cases.map(|object| (text(object, "/metadata/name"), object)));
    // If the API server sees a policy before the kind of its parameters, it looks again only after 30 s.
    let definition = library.iter().map(|library| &library.definition);
    let of_library = library.iter().flat_map(|library| &library.policies);
    let upstream = Vec::from_iter(definition.chain(of_cases.into_values()).chain(of_library).cloned());

    let server = Server::start().await?;
    let mut engine = binary::engine()?;
    install(&server, &engine, &[upstream, own].concat()).await?;
    engine.write("plugins/admission-policy.yaml", "module: builtin:admission-policy\nlimits: {decisionTime: 2s}\n")?;
    engine.connect_to(&server.0);
    let url = format!("https://{}", Webhook::enable(&mut engine)?);
    engine.flags.extend(["--manage-webhooks", "--webhook-url", &url].map(String::from));
    engine.start().await?;

    let mut rng = Rng::with_seed(seed);
    let mut samples = Vec::new();
    for index in 0..count as usize {
        let policy = text(&policies[index % policies.len()], "/metadata/name");
        samples.push((policy, objects::generate(&mut rng, policy)));
        if let Some(case) = rng.choice(cases) {
            let mut object = case.object.clone();
            (0..rng.usize(..3)).for_each(|_| objects::disturb(&mut rng, &mut object));
            samples.push((text(&case.binding, "/metadata/name"), object));
        }
    }
    until_in_force(&server, &engine, &samples).await?;
    let mut tally = BTreeMap::<_, usize>::new();
    for (binding, object) in &samples {
        *tally.entry(compare(&server, binding, object).await.with_context(|| format!("seed {seed}"))?).or_default() +=
            1;
    }
    println!("seed {seed}: {tally:?}");
    let is_common = |verdict| tally.get(verdict).is_some_and(|count| count * 30 > samples.len());
    ensure!(["admitted", "denied", "warned"].into_iter().all(is_common), "a lopsided sample: {tally:?}");

    an_edit_takes_effect_and_a_broken_one_does_not(&server, &engine).await?;
    a_stored_policy_is_audited(&server, &engine).await
}

/// Each side takes up policies, parameters and schemas in its own time.
async fn until_in_force(server: &Server, engine: &Engine, samples: &[(&str, Value)]) -> Result<()> {
    let mut widget = objects::generate(&mut Rng::with_seed(0), "widget");
    widget["metadata"]["labels"] = json!({});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
    for judge in ["server", "reeve"] {
        let has_all = async || {
            let mutated = server.dry_run(&labelled(&widget, judge, "widget")).await?.body;
            let warned = server.dry_run(&labelled(&pod, judge, "warns")).await?.warnings;
            ensure!(mutated["metadata"]["labels"]["tier"] == "new" && !warned.is_empty(), "{mutated} {warned:?}");
            Ok(())
        };
        engine.until("the policies to be in force", has_all).await?;
    }
    // The API server finds a new kind of parameters only when it next refreshes its discovery.
    for (binding, object) in BTreeMap::from_iter(samples.iter().map(|(binding, object)| (*binding, object))) {
        let is_configured = async || {
            let answer = server.dry_run(&labelled(object, "server", binding)).await?;
            Ok(!answer.denial().is_some_and(|it| it.contains("paramKind") || it.contains("configure policy")))
        };
        eventually("the API server to have the parameters", is_configured).await?;
    }
    Ok(())
}

fn on_config_maps(expression: &str) -> Value {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]});
    let constraints = json!({"resourceRules": [rule], "objectSelector": {"matchLabels": {"checked": "yes"}}});
    json!({
        "apiVersion": format!("{GROUP}/v1"), "kind": "ValidatingAdmissionPolicy", "metadata": {"name": "config-maps"},
        "spec": {"matchConstraints": constraints, "validations": [{"expression": expression}]},
    })
}

fn config_map() -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "old", "labels": {"checked": "yes"}}})
}

async fn an_edit_takes_effect_and_a_broken_one_does_not(server: &Server, engine: &Engine) -> Result<()> {
    let write = |expression| {
        let policy = on_config_maps(expression);
        engine.write("policies/new.yaml", format!("{policy}\n---\n{}", binding_of(&policy)))
    };
    let denial = async || Ok(server.dry_run(&config_map()).await?.denial().map(String::from));
    write("1 > 2")?;
    assert_eq!(engine.until("the new policy to refuse", denial).await?, "failed expression: 1 > 2");

    write("1 >")?;
    let is_named = async || Ok(engine.get("/status").await?.contains("spec.validations[0].expression: line 1"));
    engine.until("status to name the fault", is_named).await?;
    assert_eq!(denial().await?.as_deref(), Some("failed expression: 1 > 2"));

    std::fs::remove_file(engine.directory().join("policies/new.yaml"))?;
    engine.until("the policy to be gone", async || Ok(denial().await?.is_none())).await
}

async fn a_stored_policy_is_audited(server: &Server, engine: &Engine) -> Result<()> {
    let policy = on_config_maps("has(object.data)");
    for object in [config_map(), binding_of(&policy), policy] {
        server.create(&object).await?;
    }
    let kubeconfig = server.0.plane.kubeconfig().to_string_lossy();
    let command = ["audit", "--kubeconfig", &kubeconfig, "-n", "default", "-o", "json"];
    let rows = Printed::by(engine, &command, 1).await.json();
    let found = Vec::from_iter(
        rows.as_array().into_iter().flatten().map(|row| json!([row["name"], row["policy"], row["reason"]])),
    );
    assert_eq!(found, [json!(["old", "config-maps", "failed expression: has(object.data)"])]);
    Ok(())
}
