//! Patterns and objects over the same few keys, so that they often have the same shape.

use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::{Trial, pick, text};

/// `a` and `b` hold scalars, `m` and `n` maps, `l` a list of maps, and `s` a list of scalars.
const KEYS: [&str; 6] = ["a", "b", "s", "l", "m", "n"];
const FLAT_KEYS: usize = 3;

pub(super) fn trial(random: &mut Rng) -> Trial {
    let rules = (0..60).map(|_| json!({"validate": validation(random)})).collect();
    let objects = (0..25).map(|_| json!({"apiVersion": "example.com/v1", "kind": "Thing", "spec": object(random, 2)}));
    Trial { rules, objects: objects.collect() }
}

fn validation(random: &mut Rng) -> Value {
    let whole = |random: &mut Rng| json!({"spec": pattern(random, 2)});
    let mut validation = match random.u8(..6) {
        0 => json!({"anyPattern": [whole(random), whole(random)]}),
        1 => json!({"foreach": [{"list": "request.object.spec.l[]", "pattern": pattern(random, 1)}]}),
        _ => json!({"pattern": whole(random)}),
    };
    validation["message"] = pick(random, json!(["", "no", "No, {{ request.object.metadata.name }}."]));
    validation
}

fn keys(depth: u8) -> &'static [&'static str] {
    if depth == 0 { &KEYS[..FLAT_KEYS] } else { &KEYS }
}

fn pattern(random: &mut Rng, depth: u8) -> Value {
    let mut map = Map::new();
    for _ in 0..random.u8(1..4) {
        let key = keys(depth)[random.usize(..keys(depth).len())];
        let value = match key {
            "l" => json!([pattern(random, depth - 1)]),
            "m" | "n" => pattern(random, depth - 1),
            "s" if random.bool() => json!([scalar_pattern(random)]),
            _ => scalar_pattern(random),
        };
        let anchor = pick(random, json!(["", "", "", "=", "=", "=", "(", "<", "X", "^"]));
        let written = match text(&anchor) {
            "^" if key != "l" => key.into(),
            "" => key.into(),
            "(" => format!("({key})"),
            anchor => format!("{anchor}({key})"),
        };
        map.insert(written, value);
    }
    map.into()
}

fn scalar_pattern(random: &mut Rng) -> Value {
    let term = |random: &mut Rng| {
        let operator = pick(random, json!(["", "", "", "!", "!", ">", ">= ", "<", "<="]));
        let operand = pick(random, json!(["x", "x*", "?*", "*", "x?", "0", "1", "1.5", "1Gi", "1m", "90s", "true"]));
        match random.u8(..8) {
            0 => text(&pick(random, json!(["0-2", "1!-2", "-1-1Gi", "1m-2m"]))).to_owned(),
            _ => format!("{}{}", text(&operator), text(&operand)),
        }
    };
    match random.u8(..8) {
        0 => pick(random, json!([true, false, 0, 1, 1.5, null, ""])),
        1 => pick(random, json!(["*", "?*"])),
        2 | 3 => format!("{} | {}", term(random), term(random)).into(),
        4 => format!("{}&{} | {}", term(random), term(random), term(random)).into(),
        _ => term(random).into(),
    }
}

fn object(random: &mut Rng, depth: u8) -> Value {
    let scalar = |random: &mut Rng| {
        pick(random, json!(["x", "x", "xy", "", "0", 1, 1, 2, -1, 1.5, "1", "1024Mi", "60s", "2m", true, false, null]))
    };
    let mut map = Map::new();
    for key in keys(depth) {
        let value = match (*key, random.u8(..12)) {
            (_, 0..=2) => continue,
            (_, 3) => scalar(random),
            ("l", _) => (0..random.u8(..4)).map(|_| object(random, depth - 1)).collect(),
            ("m" | "n", _) => object(random, depth - 1),
            ("s", _) => (0..random.u8(..3)).map(|_| scalar(random)).collect(),
            _ => scalar(random),
        };
        map.insert(key.to_string(), value);
    }
    map.into()
}
