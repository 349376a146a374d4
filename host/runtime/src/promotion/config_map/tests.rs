use serde_json::json;

use super::{
    super::{
        rollback::fixture::{history, parse, to},
        trial::tests::replicas,
    },
    *,
};

const TAGGED: &str = "module: oci://registry.example/a:1\n";

type Map<'a> = (&'a str, &'a [(&'a str, &'a str)]);

fn config_map((name, files): &Map) -> Value {
    let mut map = json!({"metadata": {"name": name, "namespace": "tools", "resourceVersion": "3"}});
    for (key, content) in *files {
        if key.contains(".wasm") {
            map[BINARY][key] = BASE64_STANDARD.encode(content).into();
        } else {
            map[TEXT][key] = (*content).into();
        }
    }
    map
}

/// The status of a version that runs this module under this config.
fn running(name: &str, module: &str, config: &str) -> Value {
    let config = PluginConfig { mode: Mode::Shadow, ..PluginConfig::parse("", config.as_bytes(), &[]).unwrap() };
    let resolved = config.module.as_ref().map(|tag| format!("{tag}@{}", digest(b"manifest")));
    json!({"name": name, "digest": digest(module.as_bytes()), "configHash": config.hash(), "module": resolved})
}

fn planned(maps: &[Map], plugins: &[Value]) -> Result<Update, Error> {
    let parse = |files: &PluginFiles| Ok(PluginConfig::parse("", &files.config.clone().unwrap()?, &[])?);
    let files = Files { plugin: "a", installation: "blue", maps: maps.iter().map(config_map).collect() };
    files.plan(&replicas(&[plugins]), parse)
}

#[test]
fn both_files_are_renamed_in_one_update_and_what_they_replace_is_kept() {
    let (old, new) = ("onError: ignore", "required: true");
    let files =
        [("a.wasm", "1"), ("a.yaml", old), ("a.candidate.wasm", "2"), ("a.candidate.yaml", new), ("b.yaml", "")];
    let update = planned(&[("own", &files)], &[running("a.candidate", "2", new)]).unwrap();
    let after = [("a.wasm.previous", "1"), ("a.yaml.previous", old), ("a.wasm", "2"), ("a.yaml", new), ("b.yaml", "")];
    assert_eq!(update.body, config_map(&("own", &after)));
    assert_eq!(update.target, Kind::kubernetes("", "ConfigMap").at("tools", "own"));
}

#[test]
fn a_borrowed_file_stays_and_an_older_previous_one_goes() {
    let files = [("a.wasm", "1"), ("a.yaml", ""), ("a.candidate.wasm", "2"), ("a.yaml.previous", "older")];
    let update = planned(&[("own", &files)], &[running("a.candidate", "2", "")]).unwrap();
    assert_eq!(update.body, config_map(&("own", &[("a.wasm.previous", "1"), ("a.wasm", "2"), ("a.yaml", "")])));
}

#[test]
fn a_candidate_from_a_registry_is_pinned_and_the_module_file_goes() {
    let files = [("a.wasm", "1"), ("a.candidate.yaml", TAGGED)];
    let body = planned(&[("own", &files)], &[running("a.candidate", "2", TAGGED)]).unwrap().body;
    assert!(body[TEXT]["a.yaml"].as_str().unwrap().contains(&format!("a:1@{}", digest(b"manifest"))), "{body}");
    assert_eq!(body[BINARY], json!({"a.wasm.previous": BASE64_STANDARD.encode("1")}));
}

#[test]
fn a_file_in_a_later_config_map_is_hidden_and_the_user_is_told() {
    let maps: [Map; 2] = [("new", &[("a.candidate.wasm", "2")]), ("old", &[("a.wasm", "1")])];
    let update = planned(&maps, &[running("a.candidate", "2", "")]).unwrap();
    assert_eq!(update.body, config_map(&("new", &[("a.wasm", "2")])));
    assert_eq!(update.notes[0], "a.wasm in the ConfigMap old stays as it is, but no longer counts.");
}

#[test]
fn with_no_candidate_shadow_becomes_enforce() {
    let config = "mode: shadow # for now\n";
    let update = planned(&[("own", &[("a.yaml", config)])], &[running("a", "1", config)]).unwrap();
    assert_eq!(update.body, config_map(&("own", &[("a.yaml", "mode: enforce # for now\n")])));
}

#[test]
fn what_was_not_tried_or_takes_two_updates_is_refused() {
    let (module, config, off) = (("a.candidate.wasm", "2"), ("a.candidate.yaml", ""), "mode: shadow");
    let cases: [(&[Map], _, _); 10] = [
        (&[("own", &[("a.candidate.wasm", "3")])], "", "a.candidate.wasm in the ConfigMap own is not what"),
        (&[("own", &[module, config])], "required: true", "a.candidate.yaml in the ConfigMap own is not what"),
        (&[("own", &[config])], "", "a.wasm is not what"),
        (&[("own", &[module, ("a.candidate.yaml", off)])], off, "the plugin would stop working"),
        (&[("x", &[module]), ("y", &[config])], "", "files in the ConfigMaps x and y"),
        (&[("x", &[("a.wasm", "1")]), ("y", &[module])], "", "a.wasm in the ConfigMap x wins over"),
        (&[("x", &[("a.candidate.yaml", TAGGED)]), ("y", &[("a.wasm", "1")])], TAGGED, "a.wasm must go"),
        (&[("own", &[("a.candidate.yaml", TAGGED)])], TAGGED, "a.wasm must go"),
        (&[("blue-sidecars", &[("a.candidate.yaml", TAGGED)])], TAGGED, "the chart's value `plugins.sidecars`"),
        (&[], "", "a.candidate is in no ConfigMap"),
    ];
    for (maps, tried, expected) in cases {
        let error =
            planned(maps, &[running("a", "1", ""), running("a.candidate", "2", tried)]).unwrap_err().to_string();
        assert!(error.contains(expected), "{maps:?}: {error}");
    }
    let enforcing = planned(&[("own", &[("a.yaml", "")])], &[running("a", "1", "")]);
    assert!(matches!(enforcing, Err(Error::NothingOnTrial(_))));
}

/// `all` are the revisions, of which the first is gone back to.
fn rolled_back(maps: &[Map], all: &[(&str, &str)]) -> Result<Value, Error> {
    let files = Files { plugin: "a", installation: "blue", maps: maps.iter().map(config_map).collect() };
    let history = history(all);
    let target = files.choose(&to(None), &history, |files| parse(&files.config.clone().unwrap()?))?;
    assert_eq!(target.revision.revision, 1);
    Ok(files.roll_back(&target, &history, target.needs_module.then_some(all[0].0.as_bytes()))?.0)
}

#[test]
fn a_rollback_puts_both_files_back_in_one_update_and_leaves_the_candidate() {
    let (old, new, candidate) = ("onError: ignore # why", "required: true", ("a.candidate.wasm", "3"));
    let body = rolled_back(&[("own", &[("a.wasm", "2"), ("a.yaml", new), candidate])], &[("1", old), ("2", new)]);
    let after = [("a.wasm.previous", "2"), ("a.yaml.previous", new), ("a.wasm", "1"), ("a.yaml", old), candidate];
    assert_eq!(body.unwrap(), config_map(&("own", &after)));
}

#[test]
fn a_rollback_writes_no_file_that_the_image_has_right() {
    let (old, new) = ("onError: ignore", "required: true");
    let body = rolled_back(&[("own", &[("a.yaml", new)])], &[("1", old), ("1", new)]);
    assert_eq!(body.unwrap(), config_map(&("own", &[("a.yaml.previous", new), ("a.yaml", old)])));
    let body = rolled_back(&[("own", &[("a.wasm", "2")])], &[("1", old), ("2", old)]);
    assert_eq!(body.unwrap(), config_map(&("own", &[("a.wasm.previous", "2"), ("a.wasm", "1")])));
}

#[test]
fn a_rollback_to_a_registry_removes_the_module_file_and_one_that_no_update_can_make_says_how() {
    let all = [("1", TAGGED), ("2", "{}")];
    let body = rolled_back(&[("own", &[("a.wasm", "2"), ("a.yaml", "{}")])], &all).unwrap();
    assert_eq!(body[BINARY], json!({"a.wasm.previous": BASE64_STANDARD.encode("2")}));
    let cases: [(&[Map], _); 3] = [
        (&[("own", &[("a.yaml", "{}")])], "a.wasm must go"),
        (&[("blue-sidecars", &[("a.yaml", "{}")])], "In that value, put back the config that `reeve plugin history a"),
        (&[], "a.yaml is in no ConfigMap"),
    ];
    for (maps, expected) in cases {
        let error = rolled_back(maps, &all).unwrap_err().to_string();
        assert!(error.contains(expected), "{maps:?}: {error}");
    }
}
