//! Input that is often valid, and otherwise nearly so.

use fastrand::Rng;
use serde_json::{Map, Value, json};

use crate::Question;

const SUFFIXES: &str = "||n|u|m|k|M|G|T|P|E|Ki|Mi|Gi|Ti|Pi|Ei|e3|E-4|e+20|e-12|e|K|e1025";
const HASH: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";
const GROUPS: &str = "*||apps|autoscaling|batch|extensions|policy|admissionregistration.k8s.io|apiextensions.k8s.io|\
    apiregistration.k8s.io|certificates.k8s.io|coordination.k8s.io|discovery.k8s.io|events.k8s.io|networking.k8s.io|\
    flowcontrol.apiserver.k8s.io|node.k8s.io|rbac.authorization.k8s.io|resource.k8s.io|scheduling.k8s.io|\
    storage.k8s.io";
const KINDS: &str = "*|*|*|Pod|Scale|Endpoints|Ingress|NetworkPolicy|Gateway|Sandbox";
const STRAYS: [&str; 20] =
    [" ", "\n", ".", "-", "+", "_", "/", ":", "@", ",", "(", ")", "=", "!", "[", "A", "e", "0", "é", "٣"];

pub(crate) fn questions(random: &mut Rng) -> [Question; 6] {
    let labels = json!({"a": pick(random, "x|y|"), "example.com/b": "x"});
    let document = document(random, 3);
    let changed = change(random, &document);
    [
        ("quantity", json!(quantity(random))),
        ("arithmetic", json!([quantity(random), quantity(random)])),
        ("image", json!(image(random))),
        ("selector", json!([selector(random), labels])),
        ("admits", json!([pick(random, GROUPS), pick(random, KINDS)])),
        ("diff", json!([document, changed])),
    ]
    .map(|(helper, input)| (helper.into(), input))
}

fn pick<'a>(random: &mut Rng, choices: &'a str) -> &'a str {
    random.choice(Vec::from_iter(choices.split('|'))).unwrap()
}

/// One choice from each part, and at times a stray character.
fn text(random: &mut Rng, parts: &[&str]) -> String {
    let mut text = String::from_iter(parts.iter().map(|choices| pick(random, choices)));
    if random.u8(..4) == 0 {
        text.insert_str(random.usize(..=text.len()), random.choice(STRAYS).unwrap());
    }
    text
}

fn quantity(random: &mut Rng) -> String {
    let whole = format!("|0|1|007|1000|1024|{}|{}", random.u16(..), random.u128(..));
    let fraction = format!("|||.|.5|.000|.{:012}", random.u32(..));
    text(random, &["|||-|+", &whole, &fraction, SUFFIXES])
}

fn image(random: &mut Rng) -> String {
    let registry = "||docker.io/|index.docker.io/|localhost/|Host/|registry.example:5000/|a-b.c/|[::1]:80/|-a.b/";
    let digest = format!("|||@sha256:{HASH}|@sha512:{HASH}|@sha512:{HASH}{HASH}");
    text(random, &[registry, "||team/|library/", "a|a0|a.b|a__b|a---b|a___b|a_.b", "||:latest|:V_1.0-x|:", &digest])
}

fn selector(random: &mut Rng) -> String {
    let term = |random: &mut Rng| {
        text(random, &["|||| |!", "a|example.com/b|constructor", "||=x|==x|!=x|=| in (x, y)| notin(x)| in ()| on (x)"])
    };
    Vec::from_iter((0..random.u8(..3)).map(|_| term(random))).join(",")
}

fn document(random: &mut Rng, depth: u8) -> Value {
    let size = random.u8(..4);
    match random.u8(..if depth == 0 { 1 } else { 5 }) {
        0 => random.choice([json!(null), json!(true), json!(false), json!(0), json!(1), json!("1")]).unwrap(),
        1 | 2 => (0..size).map(|_| document(random, depth - 1)).collect(),
        _ => (0..size).map(|_| (key(random), document(random, depth - 1))).collect(),
    }
}

fn key(random: &mut Rng) -> &'static str {
    pick(random, "a|b|0|a/b|~1||__proto__|toString")
}

fn change(random: &mut Rng, old: &Value) -> Value {
    match old {
        _ if random.u8(..6) == 0 => document(random, 1),
        Value::Array(items) => {
            let mut items = Vec::from_iter(items.iter().map(|item| change(random, item)));
            items.retain(|_| random.u8(..5) > 0);
            if random.bool() {
                items.insert(random.usize(..=items.len()), document(random, 1));
            }
            items.into()
        }
        Value::Object(fields) => {
            let mut fields = Map::from_iter(fields.iter().map(|(key, value)| (key.clone(), change(random, value))));
            fields.retain(|_, _| random.u8(..5) > 0);
            if random.bool() {
                fields.insert(key(random).into(), document(random, 1));
            }
            fields.into()
        }
        other => other.clone(),
    }
}
