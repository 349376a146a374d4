//! Kubescape's library of ValidatingAdmissionPolicies, with its test cases.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use reeve_harness::upstream_data;
use serde_json::{Value, json};

pub(super) struct Library {
    pub policies: Vec<Value>,
    pub cases: Vec<Case>,
    /// The CRD of the parameters.
    pub definition: Value,
}

pub(super) struct Case {
    pub name: String,
    pub object: Value,
    /// These name the case's policy and each other. Cases that use the same ones have the same names.
    pub binding: Value,
    pub parameters: Value,
    /// `pass`, `fail` or `warn`.
    pub expected: String,
}

impl Library {
    /// None where the library is absent.
    pub(super) fn read() -> Result<Option<Self>> {
        let Some(root) = upstream_data("kubescape") else { return Ok(None) };
        let definition = document(&root.join("configuration/policy-configuration-definition.yaml"))?;
        let mut library = Self { policies: Vec::new(), cases: Vec::new(), definition };
        let mut controls = fs::read_dir(root.join("controls"))?.map(|it| Ok(it?.path())).collect::<Result<Vec<_>>>()?;
        controls.sort();
        for control in controls {
            let policy = document(&control.join("policy.yaml"))?;
            for written in serde_json::from_slice::<Vec<Value>>(&fs::read(control.join("tests.json"))?)? {
                library.cases.push(Case::read(&root.join("test-resources"), &policy, &written)?);
            }
            library.policies.push(policy);
        }
        Ok(Some(library))
    }
}

impl Case {
    fn read(resources: &Path, policy: &Value, written: &Value) -> Result<Self> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let file = |key: &str, default: &str| written[key].as_str().unwrap_or(default).to_owned();
        let mut object = document(&resources.join(file("template", "")))?;
        for change in written["field_change_list"].as_array().into_iter().flatten() {
            edit(&mut object, &text(change))?;
        }
        let control = text(&policy["metadata"]["labels"]["controlId"]).to_lowercase();
        let files = [
            file("binding_template", "policy-binding.yaml"),
            file("param_template", "default-control-configuration.yaml"),
        ];
        let mut binding = document(&resources.join(&files[0]))?;
        let mut parameters = document(&resources.join(&files[1]))?;
        parameters["metadata"]["name"] = json!(files[1]);
        binding["metadata"]["name"] = json!(format!("{control}.{}", files.join(".").replace(".yaml", "")));
        binding["spec"]["policyName"] = policy["metadata"]["name"].clone();
        binding["spec"]["paramRef"]["name"] = json!(files[1]);
        let name = format!("{control}: {}", text(&written["name"]));
        Ok(Self { name, object, binding, parameters, expected: text(&written["expected"]) })
    }
}

fn document(path: &Path) -> Result<Value> {
    let documents = reeve_formats::documents(&path.display().to_string(), &fs::read(path)?)?;
    documents.into_iter().next().with_context(|| format!("{} is empty", path.display()))
}

/// Makes a change such as `spec.containers.[0].image=nginx`.
fn edit(object: &mut Value, change: &str) -> Result<()> {
    let (path, value) = change.split_once('=').with_context(|| format!("{change} sets nothing"))?;
    let mut place = object;
    for key in path.split('.') {
        place = match key.strip_prefix('[').and_then(|key| key.strip_suffix(']')).map(str::parse::<usize>) {
            Some(index) => {
                let (index, mut items) = (index?, place.as_array().cloned().unwrap_or_default());
                items.resize(items.len().max(index + 1), Value::Null);
                *place = items.into();
                &mut place[index]
            }
            None => &mut place[key],
        };
    }
    *place = serde_json::from_str(value).unwrap_or_else(|_| value.into());
    Ok(())
}
