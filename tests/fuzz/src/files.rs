//! Every reader of a file that a person writes or hands in.

use reeve_cases::{CaseFile, Recording};
use reeve_core::{Exemption, Object};
use reeve_engine::PluginConfig;
use reeve_suites::{gator::Suite, kyverno::Test};

pub(crate) fn run(bytes: &[u8]) {
    let manifests = reeve_formats::manifests("file", bytes);
    for manifest in manifests.iter().flatten() {
        let again = reeve_formats::manifests("file", manifest.value.to_string().as_bytes());
        let again = again.expect("a manifest should be read again as JSON");
        assert_eq!(Vec::from_iter(again.iter().map(|it| (it.kind(), it.name()))), [(manifest.kind(), manifest.name())]);
        if let Ok(exemption) = Object::new(manifest.value.clone()).map(|object| Exemption::parse(&object)) {
            drop(exemption.map(|exemption| exemption.expires_at_ms()).map_err(|error| error.to_string()));
        }
        reeve_core::defaults::apply(&mut manifest.value.clone());
    }
    for document in reeve_formats::documents("file", bytes).iter().flatten() {
        drop(Test::parse(document).map_err(|error| error.to_string()));
    }
    let errors = [
        manifests.err().map(|error| error.to_string()),
        PluginConfig::parse("file", bytes, &["/reeve/".into()]).err().map(|error| error.to_string()),
        CaseFile::parse("file", bytes).err().map(|error| error.to_string()),
        Suite::parse("file", bytes).err().map(|error| error.to_string()),
        Recording::parse("file", bytes).map(|recording| recording.title()).err().map(|error| error.to_string()),
    ];
    errors.iter().flatten().for_each(|error| assert!(error.starts_with("file"), "it names no file: {error}"));
    reeve_formats::line_of(bytes, "grant.objects[0].kinds");
    if let Ok(text) = str::from_utf8(bytes) {
        drop(crate::yaml::parse(text));
    }
}
