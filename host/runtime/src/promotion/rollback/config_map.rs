//! The update that rolls back a plugin whose files are in a ConfigMap.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use reeve_engine::{History, Paths, PluginConfig, PluginFiles, Refusal};
use reeve_sandbox::digest;
use serde_json::Value;

use super::{Given, Rollback, Target};
use crate::promotion::{
    Error,
    config_map::{BINARY, CONFIG, DELAY_NOTE, Files, MODULE, put_text, rename, take},
};

impl Files<'_> {
    /// A file that is in no ConfigMap is in the image, and so is as the replicas last loaded it.
    pub(in crate::promotion) fn choose(
        &self,
        rollback: &Rollback,
        history: &History,
        parse: impl Fn(&PluginFiles) -> Result<PluginConfig, Refusal>,
    ) -> Result<Target, Error> {
        let parse = |text: &[u8]| parse(&PluginFiles::of_config(Paths::new(Path::new(""), self.plugin), text));
        let last = history.revisions.all().last();
        let config = self.content(CONFIG).map_or(last.map(|last| last.config.clone()), |text| parse(&text).ok());
        let is_named = config.as_ref().is_some_and(|config| config.module.is_some());
        let in_image = last.filter(|last| last.origin.is_none() && !is_named).map(|last| last.digest.clone());
        let digest = self.content(MODULE).map(|module| digest(&module)).or(in_image);
        Target::choose(rollback, history, &Given { config, digest }, parse)
    }

    /// Returns the ConfigMap as it is to be, and what the user should know.
    pub(in crate::promotion) fn roll_back(
        &self,
        target: &Target,
        history: &History,
        module: Option<&[u8]>,
    ) -> Result<(Value, Vec<String>), Error> {
        let (name, number) = (self.plugin, target.revision.revision);
        let steps = format!("put back the config that `reeve plugin history {name} --revision {number}` prints");
        let last = history.revisions.all().last();
        let has_config = match self.content(CONFIG) {
            Some(text) => text == target.text.as_bytes(),
            None => last.is_some_and(|last| last.config == target.config),
        };
        // The first ConfigMap that has either file wins over every other that does.
        let holder = [CONFIG, MODULE].into_iter().filter_map(|file| self.holders(file).next()).min();
        let holder = self.editable(holder, CONFIG, &steps)?;

        // A module file is refused beside a config that names a module.
        let removes_module = target.config.module.is_some();
        let is_in_image = self.content(MODULE).is_none() && last.is_some_and(|last| last.origin.is_none());
        if removes_module && (is_in_image || self.holders(MODULE).any(|other| other != holder)) {
            return Err(Error::Spread(format!("{} must go, and is not in the config's ConfigMap", self.key(MODULE))));
        }

        let (mut body, mut notes, mut kept) = (self.maps[holder].clone(), Vec::new(), Vec::new());
        for (file, is_replaced) in [(MODULE, module.is_some() || removes_module), (CONFIG, !has_config)] {
            let previous = format!("{}.previous", self.key(file));
            take(&mut body, &previous);
            if is_replaced && rename(&mut body, &self.key(file), &previous) {
                kept.push(previous);
            } else if is_replaced && self.content(file).is_some() {
                notes.push(format!("{} stays as it is, but no longer counts.", self.place(file)));
            }
        }
        if let Some(module) = module {
            body[BINARY][self.key(MODULE)] = BASE64_STANDARD.encode(module).into();
        }
        if !has_config {
            put_text(&mut body, &self.key(CONFIG), target.text.clone());
        }
        notes.extend((!kept.is_empty()).then(|| format!("What it replaced is kept there as {}.", kept.join(" and "))));
        notes.push(DELAY_NOTE.into());
        Ok((body, notes))
    }
}
