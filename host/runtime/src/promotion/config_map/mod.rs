//! The update that promotes a plugin whose files are in a ConfigMap.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use reeve_console::installation::Replicas;
use reeve_contract::{Kind, ObjectRef};
use reeve_engine::{CANDIDATE, Mode, Paths, PluginConfig, PluginFiles, PluginStatus, Refusal};
use reeve_sandbox::digest;
use serde_json::Value;

use super::{Error, check_mode_is_chosen, promoted_text, trial, update::Update};

const TEXT: &str = "data";
pub(super) const BINARY: &str = "binaryData";
pub(super) const DELAY_NOTE: &str = "The kubelets pass it on to the replicas, usually within a minute.";

// A plugin's files, by what follows its name and a dot.
pub(super) const MODULE: &str = "wasm";
pub(super) const CONFIG: &str = "yaml";
const CANDIDATE_MODULE: &str = "candidate.wasm";
const CANDIDATE_CONFIG: &str = "candidate.yaml";

/// One plugin's files.
pub(super) struct Files<'a> {
    pub plugin: &'a str,
    pub installation: &'a str,
    /// Those that the pods mount. If two have a file of the same name, the first wins.
    pub maps: Vec<Value>,
}

impl Files<'_> {
    /// `parse` reads a config as the engine does.
    pub(super) fn plan(
        self,
        replicas: &Replicas,
        parse: impl Fn(&PluginFiles) -> Result<PluginConfig, Refusal>,
    ) -> Result<Update, Error> {
        let candidate = format!("{}{CANDIDATE}", self.plugin);
        let has_candidate =
            self.holders_of_candidate().next().is_some() || trial::serving(replicas, &candidate).is_some();
        let serving = trial::serving(replicas, self.plugin);
        let config_file = if self.content(CANDIDATE_CONFIG).is_some() { CANDIDATE_CONFIG } else { CONFIG };
        let paths = Paths::of_candidate(Path::new(""), self.plugin, |_| config_file == CANDIDATE_CONFIG);
        let config = self.content(config_file).map(|text| parse(&PluginFiles::of_config(paths, &text))).transpose()?;
        let is_shadow =
            config.as_ref().map_or(serving.is_some_and(|it| it.shadow.is_some()), |it| it.mode == Mode::Shadow);
        if !has_candidate && !is_shadow {
            return Err(Error::NothingOnTrial(self.plugin.into()));
        }

        let tried = trial::tried(replicas, if has_candidate { &candidate } else { self.plugin })?;
        // The kubelet takes up to a minute to pass an edit on, so the ConfigMap may be ahead of the replicas.
        if config.as_ref().is_some_and(|config| !runs_under(&tried, config)) {
            return Err(Error::Untried(self.place(config_file)));
        }
        if config_file == CANDIDATE_CONFIG && config.is_some_and(|config| !config.mode.is_reported()) {
            return Err(Error::NotEnforcing(self.place(config_file)));
        }
        if let Some(text) = self.content(CANDIDATE_CONFIG) {
            check_mode_is_chosen(&self.place(CANDIDATE_CONFIG), &text, serving.and_then(|serving| serving.mode))?;
        }
        if has_candidate && self.holders_of_candidate().next().is_none() {
            return Err(Error::NotInConfigMap(candidate, self.renaming()));
        }
        self.check_module(&tried, serving)?;
        if has_candidate { self.swap_in(tried, serving) } else { self.enforce(tried) }
    }

    fn check_module(&self, tried: &PluginStatus, serving: Option<&PluginStatus>) -> Result<(), Error> {
        let file = if self.content(CANDIDATE_MODULE).is_some() { CANDIDATE_MODULE } else { MODULE };
        let expected = match self.content(file) {
            // The config names it, and the replicas run under that config.
            _ if tried.module.is_some() && file == MODULE => return Ok(()),
            Some(module) => Some(digest(&module)),
            None => serving.and_then(|serving| serving.digest.clone()),
        };
        match expected {
            Some(expected) if tried.digest.as_ref() != Some(&expected) => Err(Error::Untried(self.place(file))),
            _ => Ok(()),
        }
    }

    fn enforce(self, tried: PluginStatus) -> Result<Update, Error> {
        let steps = format!("set `mode: enforce` for {}", self.plugin);
        let target = self.editable(self.holders(CONFIG).next(), CONFIG, &steps)?;
        let text = self.promoted_text(CONFIG, &tried, steps)?;
        let mut body = self.maps[target].clone();
        put_text(&mut body, &self.key(CONFIG), text);
        Ok(update(tried, body, Vec::new()))
    }

    fn swap_in(self, tried: PluginStatus, serving: Option<&PluginStatus>) -> Result<Update, Error> {
        let steps = self.renaming();
        let own = [(CANDIDATE_MODULE, MODULE), (CANDIDATE_CONFIG, CONFIG)];
        let own = Vec::from_iter(own.into_iter().filter(|(file, _)| self.content(file).is_some()));
        let first = own.first().map_or(CANDIDATE_MODULE, |(file, _)| *file);
        let target = self.editable(self.holders(first).next(), first, &steps)?;
        if let Some(other) = self.holders_of_candidate().find(|holder| *holder != target) {
            let (one, other) = (self.name(target), self.name(other));
            return Err(Error::Spread(format!("the candidate has files in the ConfigMaps {one} and {other}")));
        }

        let (mut replaced, mut notes) = (Vec::from_iter(own.iter().map(|(_, file)| *file)), Vec::new());
        for file in &replaced {
            match self.holders(file).next() {
                Some(holder) if holder < target => {
                    return Err(Error::Spread(format!("{} wins over the candidate's ConfigMap", self.place(file))));
                }
                Some(holder) if holder > target => {
                    notes.push(format!("{} stays as it is, but no longer counts.", self.place(file)));
                }
                _ => {}
            }
        }
        // A module file is refused beside a config that names a module.
        if tried.module.is_some() {
            let is_in_image =
                self.content(MODULE).is_none() && serving.is_some_and(|it| it.digest.is_some() && it.module.is_none());
            if is_in_image || self.holders(MODULE).any(|holder| holder != target) {
                let module = self.key(MODULE);
                return Err(Error::Spread(format!("{module} must go, and is not in the candidate's ConfigMap")));
            }
            replaced.push(MODULE);
        }

        let (mut body, mut kept) = (self.maps[target].clone(), Vec::new());
        for file in [MODULE, CONFIG] {
            // An older one would not belong with the file that is kept now.
            let previous = format!("{}.previous", self.key(file));
            take(&mut body, &previous);
            if replaced.contains(&file) && rename(&mut body, &self.key(file), &previous) {
                kept.push(previous);
            }
        }
        for (from, to) in own {
            rename(&mut body, &self.key(from), &self.key(to));
        }
        if tried.module.is_some() && replaced.contains(&CONFIG) {
            put_text(&mut body, &self.key(CONFIG), self.promoted_text(CANDIDATE_CONFIG, &tried, steps)?);
        }
        notes.extend((!kept.is_empty()).then(|| format!("What it replaced is kept there as {}.", kept.join(" and "))));
        Ok(update(tried, body, notes))
    }

    fn renaming(&self) -> String {
        format!("rename {0}{CANDIDATE} to {0}, in one update", self.plugin)
    }

    fn promoted_text(&self, file: &str, tried: &PluginStatus, steps: String) -> Result<String, Error> {
        let text = self.content(file).and_then(|bytes| promoted_text(&bytes, tried.module.as_deref()));
        text.ok_or_else(|| Error::Layout(self.place(file), steps))
    }

    /// The chart renders its own ConfigMaps from values, and mounts a copy of them that an update would miss.
    pub(super) fn editable(&self, holder: Option<usize>, file: &str, steps: &str) -> Result<usize, Error> {
        let holder = holder.ok_or_else(|| Error::NotInConfigMap(self.key(file), steps.into()))?;
        if self.name(holder).starts_with(&format!("{}-sidecars", self.installation)) {
            return Err(Error::InValues(self.key(file), steps.into()));
        }
        Ok(holder)
    }

    /// The positions of the ConfigMaps that have this file.
    pub(super) fn holders(&self, file: &str) -> impl Iterator<Item = usize> {
        let key = self.key(file);
        (0..self.maps.len())
            .filter(move |at| [TEXT, BINARY].iter().any(|field| self.maps[*at][field][&key].is_string()))
    }

    fn holders_of_candidate(&self) -> impl Iterator<Item = usize> {
        self.holders(CANDIDATE_MODULE).chain(self.holders(CANDIDATE_CONFIG))
    }

    pub(super) fn content(&self, file: &str) -> Option<Vec<u8>> {
        let (map, key) = (&self.maps[self.holders(file).next()?], self.key(file));
        match map[TEXT][&key].as_str() {
            Some(text) => Some(text.into()),
            None => BASE64_STANDARD.decode(map[BINARY][&key].as_str()?).ok(),
        }
    }

    pub(super) fn key(&self, file: &str) -> String {
        format!("{}.{file}", self.plugin)
    }

    fn name(&self, map: usize) -> &str {
        self.maps[map]["metadata"]["name"].as_str().unwrap_or_default()
    }

    pub(super) fn place(&self, file: &str) -> String {
        let holder = self.holders(file).next().map(|holder| format!(" in the ConfigMap {}", self.name(holder)));
        self.key(file) + &holder.unwrap_or_default()
    }
}

/// A candidate runs in shadow whatever its config's mode.
fn runs_under(tried: &PluginStatus, config: &PluginConfig) -> bool {
    tried.config_hash == Some(PluginConfig { mode: Mode::Shadow, ..config.clone() }.hash())
}

fn update(tried: PluginStatus, body: Value, mut notes: Vec<String>) -> Update {
    notes.push(DELAY_NOTE.into());
    Update { tried, target: reference(&body), body, notes }
}

pub(super) fn reference(map: &Value) -> ObjectRef {
    let text = |key: &str| map["metadata"][key].as_str().unwrap_or_default();
    Kind::kubernetes("", "ConfigMap").at(text("namespace"), text("name"))
}

pub(super) fn take(map: &mut Value, key: &str) -> Option<(&'static str, Value)> {
    [TEXT, BINARY].into_iter().find_map(|field| Some((field, map.get_mut(field)?.as_object_mut()?.remove(key)?)))
}

/// Returns whether there was such a key.
pub(super) fn rename(map: &mut Value, from: &str, to: &str) -> bool {
    take(map, from).map(|(field, content)| map[field][to] = content).is_some()
}

pub(super) fn put_text(map: &mut Value, key: &str, text: String) {
    take(map, key);
    map[TEXT][key] = text.into();
}

#[cfg(test)]
mod tests;
