//! Runs Chaos Toolkit experiments, at most once and within bounds.
//!
//! An experiment is one unit, keyed by its UID. Its [`spec`] and [`templates`] are [`render`]ed into manifests,
//! which must keep within the [`bounds`]. Its [`record`] holds what was made and launched for it.
//! [`decide`] says what is to be done, and [`order`] in which order that is safe. Each Pod runs under
//! [`supervision`], so that it rolls back when [`halt`] stops it, and leaves a [`verdict`].

mod bounds;
mod child;
mod clean_up;
mod command;
mod cron;
mod decide;
mod experiment;
mod halt;
mod live_pod;
mod metrics;
mod missed_runs;
mod order;
mod pod;
mod progress;
mod record;
mod render;
mod settings;
mod spec;
mod status;
mod supervision;
mod takeover;
mod templates;
#[cfg(test)]
mod tests;
mod tree;
mod verdict;
mod yaml;

use std::time::Duration;

use reeve_sdk::prelude::*;

use crate::{
    bounds::Rule,
    child::{ChildKind, JOB},
    decide::Pass,
    experiment::{EXPERIMENT, Experiment, NamespacedName},
    live_pod::{EXPERIMENT_LABEL, JOB_LABEL},
    record::{RECORD, Stored},
    spec::DEFAULT_NAMESPACE,
    takeover::NAME_LABEL,
};

#[derive(Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Chaos {
    #[serde(deserialize_with = "settings::kill_switch")]
    paused: bool,
    #[serde(deserialize_with = "settings::duration")]
    max_duration: Duration,
    watch_namespaces: Vec<String>,
    run_namespaces: Vec<String>,
    bind_namespaces: Vec<String>,
    labelled_namespaces: bool,
    service_accounts: Option<Vec<String>>,
    roles: Option<Vec<String>>,
    cluster_roles: Vec<String>,
    allow_host_access: bool,
    max_rules: Option<Vec<Rule>>,
}

impl Default for Chaos {
    fn default() -> Self {
        Self {
            paused: false,
            max_duration: Duration::from_hours(1),
            watch_namespaces: vec!["chaostoolkit-crd".into()],
            run_namespaces: vec![DEFAULT_NAMESPACE.into()],
            bind_namespaces: vec![DEFAULT_NAMESPACE.into()],
            labelled_namespaces: true,
            service_accounts: None,
            roles: None,
            cluster_roles: Vec::new(),
            allow_host_access: false,
            max_rules: None,
        }
    }
}

impl Plugin for Chaos {
    fn describe(&self) -> Result<Description> {
        use Right::{Adopt, Apply, Create, Delete, Patch};
        self.check_settings()?;
        // It takes over objects that have no label of its own, so no selector would do.
        let read = |kind: &Kind| Access::read(kind).on_demand();
        let applied = |kind: ChildKind| read(&kind.kind()).and([Apply, Adopt, Delete]);
        let mut description = Description::new(env!("CARGO_PKG_VERSION"))
            .uses(Access::watch(&EXPERIMENT).version("v1").and([Patch]))
            .uses(Access::watch(&RECORD).version("v1").and([Create, Patch, Delete]))
            .uses(Access::read(&Kind::NAMESPACE).and([Create]))
            .uses(applied(ChildKind::ServiceAccount))
            .uses(applied(ChildKind::Role))
            .uses(applied(ChildKind::RoleBinding))
            .uses(applied(ChildKind::ConfigMap))
            .uses(applied(ChildKind::CronJob).and([Patch]).label_keys([NAME_LABEL]))
            .uses(read(&Kind::POD).and([Create, Patch, Delete]).label_keys([EXPERIMENT_LABEL, JOB_LABEL]))
            // Any Job may be a schedule's, and stopping one must not depend on fetching all the others.
            .uses(Access::read(&JOB).fields(halt::JOB_FIELDS).and([Delete]))
            .uses(Access::to(&Kind::EVENT, [Create]).namespaces(&self.watch_namespaces))
            .metric(metrics::runs());
        description.crds = serde_json::from_str(include_str!("crds.json"))?;
        reeve_sdk::crd::open(&mut description.crds[0], 1);
        Ok(description)
    }
}

impl Observe for Chaos {
    /// A record names the unit too, so that it still runs for an experiment whose finalizer was removed by hand.
    fn observe(&self, object: &Object) -> Result<Observation> {
        let ObjectRef { kind, namespace, name } = object.reference.clone();
        if kind == RECORD {
            return Ok(Observation::default().unit(Unit::new(name)));
        }
        let samples = if self.watches(&namespace) { metrics::samples(object) } else { Vec::new() };
        let unit = Unit::with(Metadata::of(object)?.uid, &NamespacedName { namespace, name })?;
        Ok(samples.into_iter().fold(Observation::default().unit(unit), Observation::sample))
    }
}

impl Reconcile for Chaos {
    /// Every answer is partial: children are deleted by the record's inventory, and never by pruning.
    fn reconcile(&self, cx: &Context, work: &Work) -> Result<Answer> {
        let uid = &work.unit.key;
        let stored = Stored::read(cx, uid)?;
        let namespaced_name =
            stored.as_ref().map_or_else(|| work.unit.parse(), |stored| Ok(stored.spec.experiment.clone()))?;
        match (Experiment::read(cx, &namespaced_name, uid)?, &stored) {
            (Some(experiment), stored) => Pass::new(self, cx, work, &experiment, stored.as_ref())?.run(),
            (None, Some(stored)) => clean_up::abandoned(self.paused, cx, work, stored),
            (None, None) => Ok(Answer::partial()),
        }
    }
}

reeve_sdk::export!(Chaos: observe, reconcile);
