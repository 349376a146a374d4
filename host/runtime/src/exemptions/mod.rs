//! Installs the CRD of `Exemption` objects, and writes their status. The engine itself follows the objects.

mod status;

use std::{
    collections::BTreeMap,
    convert::Infallible,
    sync::Arc,
    time::{Duration, SystemTime},
};

use reeve_contract::{Code, KUBERNETES};
use reeve_core::{Failure, Name, Object, Operation, SyncState, Table, Write};
use reeve_engine::{Engine, Exemptions};
use reeve_sources::{
    Kubernetes, Source,
    own_kinds::{EXEMPTION, EXEMPTION_CRD},
};
use serde_json::{Value, json};
use tokio::{
    sync::watch,
    task::JoinSet,
    time::{sleep, timeout},
};

use self::status::Writer;
use crate::own_crd;

/// After this long the engine starts, and the CRD follows when it can.
const FIRST_INSTALL_TIMEOUT: Duration = Duration::from_secs(3);
const INTERVAL: Duration = Duration::from_secs(1);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);
/// The engine has read a changed object by then.
const SETTLE_TIME: Duration = Duration::from_millis(50);

fn definition() -> Value {
    own_crd::parse(include_bytes!("crd.yaml"))
}

pub(crate) struct ExemptionObjects {
    cluster: Arc<Kubernetes>,
    is_installed: bool,
}

impl ExemptionObjects {
    /// It waits briefly for the CRD, so that an exemption can be applied as soon as Reeve is ready.
    pub(crate) async fn start(cluster: Arc<Kubernetes>) -> Self {
        let installed = timeout(FIRST_INSTALL_TIMEOUT, own_crd::install(&cluster, &EXEMPTION, definition())).await;
        Self { is_installed: matches!(installed, Ok(Ok(()))), cluster }
    }

    /// The work ends when the result is dropped.
    pub(crate) fn report_on(self, engine: &Arc<Engine>, keeps_reports: bool) -> JoinSet<Infallible> {
        let mut tasks = JoinSet::new();
        tasks.spawn(self.run(engine.clone(), keeps_reports));
        tasks
    }

    async fn run(mut self, engine: Arc<Engine>, keeps_reports: bool) -> Infallible {
        let exemptions = engine.decisions().exemptions();
        // People may write exemptions before their policy. A missing right is a problem only once there is a policy.
        let mut is_worth_trying = !self.is_installed;
        while !exemptions.is_started() {
            if is_worth_trying {
                let installed = own_crd::install(&self.cluster, &EXEMPTION, definition()).await;
                is_worth_trying = installed.is_err_and(|failure| failure.code == Code::Unavailable);
            }
            sleep(INTERVAL).await;
        }
        let mut tables = engine.subscribe(&Exemptions::collection());
        let mut writers = BTreeMap::new();
        loop {
            let table = tables.borrow_and_update().clone();
            let problem = match self.keep_installed(&table).await {
                Ok(()) => self
                    .write_all(&engine, &table, &mut writers, keeps_reports)
                    .await
                    .err()
                    .map(|failure| format!("can't write the status of exemptions: {failure}")),
                Err(failure) => Some(format!("can't install the CRD {EXEMPTION_CRD}: {failure}")),
            };
            let has_failed = problem.is_some();
            exemptions.set_problem(problem);
            if has_failed {
                sleep(PAUSE_AFTER_FAILURE).await;
            } else {
                until_changed(&mut tables).await;
            }
        }
    }

    /// Someone else may install the CRD, or delete it.
    async fn keep_installed(&mut self, table: &Table) -> Result<(), Failure> {
        if self.is_installed && *table.sync() != SyncState::Absent {
            return Ok(());
        }
        match own_crd::install(&self.cluster, &EXEMPTION, definition()).await {
            Err(failure) if *table.sync() != SyncState::Synced => return Err(failure),
            _ => self.is_installed = true,
        }
        Ok(())
    }

    async fn write_all(
        &self,
        engine: &Engine,
        table: &Table,
        writers: &mut BTreeMap<String, Writer>,
        keeps_reports: bool,
    ) -> Result<(), Failure> {
        let (mut earlier, mut result) = (std::mem::take(writers), Ok(()));
        for status in engine.decisions().exemptions().status().into_iter().filter(|it| it.source == KUBERNETES) {
            let Some(object) = table.get(&Name::new("", &status.name)) else { continue };
            let uid = object.meta().uid;
            let mut writer = earlier.remove(&uid).unwrap_or(Writer::new(keeps_reports));
            let patch = writer.patch(&status, &object.value(), engine.leadership().leads(), SystemTime::now());
            if result.is_ok() && !patch.is_empty() {
                match self.write(object, json!({"status": patch})).await {
                    Ok(()) => writer.note_written(&patch),
                    // The watch brings what has changed.
                    Err(Failure { code: Code::Stale | Code::Missing, .. }) => {}
                    Err(failure) => result = Err(failure),
                }
            }
            writers.insert(uid, writer);
        }
        result
    }

    async fn write(&self, object: &Object, patch: Value) -> Result<(), Failure> {
        let (target, guard) = (object.name().reference(&EXEMPTION), object.meta().into());
        let write = Write { target, version: Some("v1".into()), guard, operation: Operation::Patch { patch } };
        self.cluster.write(&write).await.map(drop)
    }
}

async fn until_changed(tables: &mut watch::Receiver<Table>) {
    drop(timeout(INTERVAL, tables.changed()).await);
    sleep(SETTLE_TIME).await;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_api_server_drops_no_unknown_key_and_no_null_of_the_spec() {
        fn check(schema: &Value) {
            assert!(schema["type"] != "object" || schema["x-kubernetes-preserve-unknown-fields"] == true, "{schema}");
            for (key, field) in schema["properties"].as_object().into_iter().flatten() {
                assert!(field["nullable"] == true && field["description"].is_string(), "{key}");
                check(field);
            }
        }
        check(&definition()["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]);
    }
}
