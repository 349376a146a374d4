//! The small grammars inside objects, requests and replies.

use reeve_contract::{Fields, Items, Kind, Selector};
use reeve_object_api::store::Path;
use reeve_sdk::{Image, Quantity};
use serde_json::{Value, json};

use crate::{command::Command, cron, parts::Parts, quantity, splitter::Splitter};

pub(crate) fn run(bytes: &[u8]) {
    assert!(Items::new(bytes).map(|item| Items::new(item).flatten().count()).sum::<usize>() <= bytes.len());
    splits_alike_in_any_chunks(bytes);
    a_modules_state_fits_its_memory(bytes);
    let Ok(text) = str::from_utf8(bytes) else { return };
    drop((text.parse::<Selector>(), Kind::parse("kubernetes", text), cron::check(text)));
    assert!(quantity::parse(text).is_none_or(f64::is_finite));
    quantity::is_retention(text);
    drop(reeve_rego::Policy::compile(
        &[reeve_rego::Module { name: "rego", text }],
        reeve_rego::Version::V0,
        "violation",
    ));
    reads_back_what_it_shows(text);
    a_cut_keeps_the_declared_fields(text);
    a_name_reaches_no_other_key(text);
    no_argument_becomes_code(text);
    crate::cel::run(text);
    crate::pattern::run(text);
    crate::jmespath::run(text);
}

fn splits_alike_in_any_chunks(bytes: &[u8]) {
    let split = |size| {
        let mut splitter = Splitter::new(b"{[");
        bytes.chunks(size).for_each(|chunk| splitter.push(chunk));
        (splitter.complete, splitter.envelope)
    };
    let (items, envelope) = split(bytes.len().max(1));
    if let Ok(list @ Value::Object(_)) = serde_json::from_slice(bytes) {
        assert_eq!(split(1), (items.clone(), envelope), "of {list}");
        assert!(items.iter().all(|item| serde_json::from_slice::<Value>(item).is_ok()));
    }
}

fn a_cut_keeps_the_declared_fields(text: &str) {
    let fields = Fields::of_object(["/spec/a", "/items/*/b"]).expect("these are pointers");
    let cut = fields.cut(text);
    let Ok(whole) = serde_json::from_str::<Value>(text) else { return };
    let parse = |cut: serde_json::Result<String>| {
        serde_json::from_str::<Value>(&cut.expect("JSON should be cut")).expect("what is kept should be JSON")
    };
    let kept = parse(cut);
    assert_eq!(kept.pointer("/spec/a"), whole.pointer("/spec/a"));
    assert_eq!(kept.pointer("/items/0/b"), whole.pointer("/items/0/b"));
}

fn reads_back_what_it_shows(text: &str) {
    if let Ok(image) = text.parse::<Image>() {
        assert_eq!(image.to_string().parse(), Ok(image));
    }
    // The canonical form of a huge one may be past the limit on length.
    if let Ok(quantity) = text.parse::<Quantity>()
        && quantity.ceil().is_some()
    {
        assert_eq!(quantity.to_string().parse(), Ok(quantity));
    }
}

fn a_name_reaches_no_other_key(text: &str) {
    let (namespace, name) = text.split_once('\n').map_or((None, text), |(namespace, name)| (Some(namespace), name));
    if let Ok(path) = Path::new("jobs", namespace, name) {
        let read = Path::parse(path.as_str()).expect("a path should be read back");
        assert_eq!((read.plural(), read.namespace(), read.name()), ("jobs", namespace, name));
    }
    drop(Path::parse(text));
}

fn no_argument_becomes_code(text: &str) {
    let mut container = json!({"command": ["/bin/sh", "-c"], "args": ["chaos run"]});
    let command = Command { path: None, arguments: text.split('\n').collect(), verbose: false };
    command.write_into(&mut container).expect("any arguments should do");
    let script = container["args"][1].as_str().expect("there should be a script");
    let is_inert = |c: char| c.is_ascii_alphanumeric() || " \"${}%+,-./:=@_".contains(c);
    assert!(
        script.chars().all(is_inert) && script.matches('"').count() == 2 * (1 + command.arguments.len()),
        "{script}"
    );
}

fn a_modules_state_fits_its_memory(sections: &[u8]) {
    let module = [b"\0asm\x01\0\0\0", sections].concat();
    for state in Parts::of(&module).into_iter().flat_map(|parts| parts.states) {
        let ends = state.segments.iter().flatten().map(|(address, bytes)| (address + bytes.len()) as u64);
        assert!(ends.max() <= state.pages.map(|pages| pages << 16));
    }
}
