//! A Backup waits for the ConfigMap that it names, and works once its phase is `Done`.

use reeve_sdk::{KUBERNETES, prelude::*};

const BACKUP: Kind = Kind::kubernetes("example.com", "Backup");

#[derive(Deserialize)]
struct Backups;

impl Plugin for Backups {
    fn describe(&self) -> Result<Description> {
        Ok(Description::new("1.0.0").orders(KUBERNETES))
    }
}

impl Observe for Backups {
    fn observe(&self, object: &Object) -> Result<Observation> {
        if !object.reference.kind.is(&BACKUP) {
            return Ok(Observation::default());
        }
        let backup: Value = object.parse()?;
        Ok(Observation::default().entry(backup["spec"]["plan"].as_str().unwrap_or_default(), &())?)
    }
}

impl Order for Backups {
    fn order(&self, set: &Set) -> Result<Vec<Edge>> {
        let positions = set.positions();
        let edge = |(then, backup): (usize, &reeve_sdk::Member)| {
            let plan = Kind::CONFIG_MAP.at(&backup.reference.namespace, &backup.entries.first()?.key);
            Some(Edge::new(*positions.get(&plan)?, then, "spec.plan"))
        };
        Ok(set.members.iter().enumerate().filter_map(edge).collect())
    }
}

impl Health for Backups {
    fn health(&self, _: &Context, Probe { object, .. }: &Probe) -> Result<Option<Assessment>> {
        if !object.reference.kind.is(&BACKUP) {
            return Ok(None);
        }
        Ok(Some(match object.parse::<Value>()?["status"]["phase"].as_str() {
            Some("Done") => Assessment::ready(),
            Some("Lost") => Assessment::failed("the backup is lost"),
            _ => Assessment::progressing("it is being taken"),
        }))
    }
}

reeve_sdk::export!(Backups: observe, order, health);
