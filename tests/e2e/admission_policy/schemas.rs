//! The plugin's schemas of Kubernetes' own kinds, which are cut from the API server's OpenAPI documents.

use std::{collections::BTreeSet, fs};

use anyhow::{Result, ensure};
use serde_json::{Map, Value, json};

use super::server::Server;
use crate::binary::CHECKOUT;

struct Cutter<'a> {
    published: &'a Map<String, Value>,
    /// The names of the fields that identify the items of some list. Only their defaults are needed.
    keys: BTreeSet<&'a str>,
    types: Map<String, Value>,
}

pub(super) async fn check(server: &Server) -> Result<()> {
    let mut published = Map::new();
    for (path, _) in entries(&server.get("/openapi/v3").await?["paths"]) {
        if path == "api/v1" || (path.starts_with("apis/") && path.matches('/').count() == 2) {
            let document = server.get(&format!("/openapi/v3/{path}")).await?;
            published.extend(entries(&document["components"]["schemas"]).map(|(name, it)| (name.clone(), it.clone())));
        }
    }
    let fields = published.values().flat_map(|schema| entries(&schema["properties"]));
    let keys = fields.filter_map(|(_, field)| field["x-kubernetes-list-map-keys"].as_array()).flatten();
    let mut cutter =
        Cutter { published: &published, keys: keys.filter_map(Value::as_str).collect(), types: Map::new() };

    let mut kinds = Map::new();
    for (name, schema) in published.iter().filter(|(name, _)| !name.contains("apimachinery")) {
        let is_object = schema["properties"]["metadata"].is_object() && schema["properties"]["items"].is_null();
        if let (true, Some([it])) = (is_object, schema["x-kubernetes-group-version-kind"].as_array().map(|it| &it[..]))
        {
            let key = ["group", "version", "kind"].map(|part| it[part].as_str().unwrap_or_default()).join("/");
            kinds.insert(key, cutter.named(name).into());
        }
    }

    let file = format!("{CHECKOUT}/plugins/cel-policy/src/schemas.json");
    let current = format!("{{\"kinds\":{{\n{}\n}},\"types\":{{\n{}\n}}}}\n", lines(&kinds), lines(&cutter.types));
    let copy = format!("{}/schemas.json", env!("CARGO_TARGET_TMPDIR"));
    fs::write(&copy, &current)?;
    let is_current = serde_json::from_slice::<Value>(&fs::read(&file)?)? == serde_json::from_str::<Value>(&current)?;
    ensure!(is_current, "the API server's schemas have changed: copy {copy} to {file}");
    Ok(())
}

fn entries(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten()
}

fn lines(map: &Map<String, Value>) -> String {
    Vec::from_iter(map.iter().map(|(key, value)| format!("{key:?}:{value}"))).join(",\n")
}

impl Cutter<'_> {
    /// Adds the type if it is new, and returns its short name, such as `core.v1.Pod`.
    fn named(&mut self, name: &str) -> String {
        let parts = Vec::from_iter(name.split('.'));
        let short = parts[parts.len() - 3..].join(".");
        if !self.types.contains_key(&short) {
            // A type may refer to itself.
            self.types.insert(short.clone(), Value::Null);
            let cut = self.cut(&self.published[name], false);
            self.types.insert(short.clone(), cut);
        }
        short
    }

    fn cut(&mut self, schema: &Value, is_key: bool) -> Value {
        let is_kept = |key: &str, value: &Value| match key {
            "type" | "x-kubernetes-map-type" | "x-kubernetes-list-map-keys" => true,
            "x-kubernetes-list-type" => value != "atomic",
            "default" => is_key && *value != json!({}),
            _ => false,
        };
        let kept = entries(schema).filter(|(key, value)| is_kept(key, value));
        let mut cut: Map<_, _> = kept.map(|(key, value)| (key.clone(), value.clone())).collect();
        if let Some(reference) = schema["$ref"].as_str().or(schema["allOf"][0]["$ref"].as_str()) {
            cut.insert("$ref".into(), self.named(reference.trim_start_matches("#/components/schemas/")).into());
        }
        for key in ["items", "additionalProperties"].into_iter().filter(|key| schema[key].is_object()) {
            cut.insert(key.into(), self.cut(&schema[key], false));
        }
        if schema["properties"].is_object() {
            let mut fields = Map::new();
            for (name, field) in entries(&schema["properties"]) {
                fields.insert(name.clone(), self.cut(field, self.keys.contains(name.as_str())));
            }
            cut.insert("properties".into(), fields.into());
        }
        match cut.get("$ref").or(cut.get("type")) {
            Some(name) if cut.len() == 1 => name.clone(),
            _ => cut.into(),
        }
    }
}
