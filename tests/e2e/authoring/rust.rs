//! Rust projects. The tutorial has the `admit` template.

use std::fs;

use reeve_local::Process;

use super::fixture::{COMPILING, Fixture};
use crate::printed::assert_says;

#[tokio::test]
async fn the_templates_pass_untouched_and_a_watch_outlives_a_broken_edit() {
    let fixture = Fixture::new();
    // Both are made before either is built, so that cargo takes their copies of the SDK for one.
    fixture.exits_with(0, "plugin new shells --kind authorize");
    fixture.exits_with(0, "plugin new contacts --kind reconcile");
    fixture.forget_settings("shells");
    fixture.forget_settings("contacts");
    assert_says(&fixture.exits_with(0, "plugin test shells"), &["3 passed, 0 failed"]);
    assert_says(&fixture.exits_with(0, "plugin test contacts"), &["1 passed, 0 failed"]);

    let watch = Process::spawn(fixture.reeve("plugin build contacts --watch --out site"), &fixture.log_path()).unwrap();
    let until_said = async |part: &str, times: usize| {
        tokio::select! {
            error = watch.exited() => panic!("{error}"),
            said = COMPILING.until(part, async || Ok(watch.log().matches(part).count() >= times)) => said.unwrap(),
        }
    };
    let module = || fs::read(fixture.path("site/contacts.wasm")).unwrap();
    until_said("wrote site/contacts.wasm", 1).await;
    assert_says(&watch.log(), &["wrote site/contacts.yaml, which lets it:\n  apply ConfigMap"]);
    assert_eq!(fixture.read("site/contacts.yaml"), fixture.read("contacts/contacts.yaml"));
    let (first, operators) = (module(), "mode: off # the operator's own\n");
    fixture.write("site/contacts.yaml", operators);

    fixture.edit("contacts/src/lib.rs", "let body =", "not Rust; let body =");
    until_said("cargo could not build the plugin", 1).await;
    assert!(module() == first, "a failed build replaced the module");

    fixture.edit("contacts/src/lib.rs", "not Rust;", r#"assert!(team != "sales", "no such team");"#);
    until_said("wrote site/contacts.wasm", 2).await;
    assert_eq!(fixture.read("site/contacts.yaml"), operators);
    assert_says(&watch.log(), &["kept  site/contacts.yaml, which differs from contacts/contacts.yaml"]);

    let line = fixture.read("contacts/src/lib.rs").lines().position(|line| line.contains("no such team")).unwrap() + 1;
    let report = fixture.exits_with(1, "plugin test contacts --module site/contacts.wasm");
    assert_says(&report, &[&format!("panicked at src/lib.rs:{line}:"), "no such team", "0 passed, 1 failed"]);
}
