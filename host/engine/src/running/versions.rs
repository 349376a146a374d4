//! The versions of one plugin that an engine runs, for a command that loads them itself.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use reeve_core::SecretFields;
use serde::{Deserialize, Serialize};

use crate::{CANDIDATE, Engine, Paths, PluginConfig, PluginFiles, PluginSpec};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunningVersions {
    serving: Option<RunningVersion>,
    candidate: Option<RunningVersion>,
    /// By digest, in base64, unless the caller has it.
    modules: BTreeMap<String, String>,
    /// Why the candidate's newest files are not what runs.
    pub candidate_error: Option<String>,
    /// As all its plugins and its settings mark them.
    pub secret_fields: SecretFields,
    /// The sources in which it sees any object.
    pub sources: BTreeSet<String>,
}

#[derive(Serialize, Deserialize)]
struct RunningVersion {
    digest: String,
    config: PluginConfig,
}

impl RunningVersions {
    /// The serving version and the candidate. `known` are the modules that the caller said it has, by digest.
    pub fn specs(&self, known: &BTreeMap<String, &[u8]>) -> [Option<PluginSpec>; 2] {
        [&self.serving, &self.candidate].map(|version| {
            let RunningVersion { digest, config } = version.as_ref()?;
            let module = match known.get(digest) {
                Some(module) => (*module).into(),
                None => BASE64_STANDARD.decode(self.modules.get(digest)?).ok()?.into(),
            };
            Some(PluginSpec::new(module, config.clone()))
        })
    }
}

impl Engine {
    /// It leaves out the modules whose digests are `known`.
    pub fn versions(&self, plugin: &str, known: &[String]) -> RunningVersions {
        let (label, mut running, status) = (format!("{plugin}{CANDIDATE}"), self.supervisor.running(), self.status());
        let [serving, mut candidate] = [plugin, &label].map(|label| running.remove(label).map(|it| it.spec));
        // It runs in shadow, whatever mode its file asks for after a promotion.
        if let Some(spec) = &mut candidate {
            let files = PluginFiles::of_config(Paths::new("".as_ref(), plugin), &spec.config_text);
            spec.config.mode = self.builder.loader.config(&files).map_or(spec.config.mode, |written| written.mode);
        }
        let unknown = serving.iter().chain(&candidate).filter(|spec| !known.contains(&spec.digest));
        let modules = unknown.map(|spec| (spec.digest.clone(), BASE64_STANDARD.encode(&spec.module))).collect();
        let [serving, candidate] = [serving, candidate]
            .map(|spec| spec.map(|PluginSpec { digest, config, .. }| RunningVersion { digest, config }));
        let sources = status.sources.into_iter().filter(|source| source.watches.iter().any(|watch| watch.objects > 0));
        RunningVersions {
            serving,
            candidate,
            modules,
            candidate_error: status.candidates.into_iter().find(|it| it.name == label).and_then(|it| it.error),
            secret_fields: self.builder.serving.secret_fields().borrow().clone(),
            sources: sources.map(|source| source.name).collect(),
        }
    }
}
