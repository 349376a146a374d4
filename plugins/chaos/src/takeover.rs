//! Finds what was made for an experiment that has no record: by an old operator, or under a record that is lost.

use std::time::Duration;

use reeve_sdk::{Fault, ReadError, ValueExt, prelude::*};

use crate::{
    child::{self, Child, ChildKind},
    decide::Pass,
    experiment::ADOPT,
    pod,
    record::Legacy,
    render::{Manifests, OldNames},
    spec::Spec,
};

pub(crate) const OLD_FINALIZER: &str = "kopf.zalando.org/KopfFinalizerMarker";
const HANDLED: &str = "kopf.zalando.org/last-handled-configuration";
/// Version 0.5 of the operator created an experiment's children together, which took no longer than this.
const MADE_TOGETHER: Duration = Duration::from_secs(60);

/// On a CronJob, a digest of its experiment's namespace and name, which outlast the UID.
pub(crate) const NAME_LABEL: &str = "reeve.dev/experiment-name";

pub(crate) fn name_digest(experiment: &Metadata) -> String {
    child::digest(&format!("{}/{}", experiment.namespace, experiment.name))
}

impl Pass<'_> {
    /// A backup brings the old CronJob back beside an experiment with a new UID, and so with new names.
    pub(crate) fn refuse_twin(&self, cron_job: &Child) -> Result<(), Fault> {
        let labels = format!("{NAME_LABEL}={}", name_digest(&self.experiment.metadata));
        let filter = Filter { namespace: cron_job.namespace.clone(), labels, ..Filter::default() };
        let found = self.cx.names(&cron_job.kind.kind(), &filter)?;
        let mut all = found.iter().map(|found| cron_job.kind.at(&found.namespace, &found.name));
        match all.find(|other| other != cron_job && !self.record.children.contains(other)) {
            Some(twin) => Err(Fault::new(
                "AlreadyScheduled",
                format!(
                    "the {twin} of an earlier experiment of this name is still there; delete it, or both would run"
                ),
            )),
            None => Ok(()),
        }
    }

    /// Fills in a new record. It is stored even if the experiment is rejected, since `kubectl replace`
    /// would take the old operator's annotation away.
    pub(crate) fn take_over(&mut self) -> Result<()> {
        let experiment = &self.experiment.metadata;
        let was_handled = [HANDLED, ADOPT].iter().any(|key| experiment.annotation(key).is_some());
        if was_handled || experiment.has_finalizer(OLD_FINALIZER) {
            self.discover()?;
        }
        let scheduled = self.experiment.is_scheduled();
        if was_handled && (self.record.children.is_empty() || scheduled && !self.record.has_cron_job()) {
            self.record.legacy = Some(Legacy { scheduled, suffix: None });
        }
        if was_handled || self.record.children.iter().any(|child| child.kind.is_workload()) {
            self.record.count_as_run(self.cx, self.experiment.token());
        }
        Ok(())
    }

    /// Records the objects whose names end in the UID's suffix. No author can choose it, so this is safe in any namespace.
    pub(crate) fn discover(&mut self) -> Result<()> {
        let suffix = format!("-{}", child::digest(&self.experiment.metadata.uid));
        for namespace in Spec::unchecked(&self.experiment.spec).namespaces() {
            for kind in ChildKind::ALL.into_iter().filter(|_| names::is_dns_label(namespace)) {
                let name_prefix =
                    if kind == ChildKind::ConfigMap { [pod::ENV, &suffix].concat() } else { String::new() };
                let filter = Filter { namespace: namespace.into(), name_prefix, ..Filter::default() };
                let found = match self.cx.names(&kind.kind(), &filter) {
                    Err(ReadError::Denied(_)) => continue,
                    found => found?,
                };
                for object in found.iter().filter(|object| without_run_number(&object.name).ends_with(&suffix)) {
                    self.record.add_child(&kind.at(namespace, &object.name));
                }
            }
        }
        Ok(())
    }

    /// Takes over the children that version 0.5 created, once the annotation gives their suffix.
    pub(crate) fn adopt(&mut self, spec: Spec) -> Result<(), Fault> {
        let experiment = &self.experiment.metadata;
        let Some(Legacy { scheduled, suffix: None }) = self.record.legacy else { return Ok(()) };
        let Some(suffix) = experiment.annotation(ADOPT) else {
            let message = format!(
                "an old operator scheduled it, and a second CronJob would run it twice; the annotation `{ADOPT}: SUFFIX` \
                 takes the old objects over, where SUFFIX ends the old CronJob's name; if that is gone, create the \
                 experiment anew without the annotation {HANDLED}"
            );
            let is_blocked = scheduled && spec.schedule().is_some();
            return if is_blocked { Err(Fault::new("NeedsAdoption", message)) } else { Ok(()) };
        };
        if suffix.len() != 5 || !suffix.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit()) {
            return Err(Fault::invalid(ADOPT, "a suffix is 5 lower-case letters or digits"));
        }

        let old = OldNames { suffix, only: None };
        let manifests = Manifests::render(self.chaos, self.cx, experiment, spec, Some(old))?;
        for child in left_by_old_operator(self.cx, &manifests, suffix)? {
            self.record.add_child(child);
        }
        self.record.legacy = Some(Legacy { scheduled, suffix: Some(suffix.into()) });
        if let Some(run) = self.record.run.as_mut().filter(|run| run.pod.is_none() && spec.schedule().is_none()) {
            run.pod = Some(manifests.workload.child);
        }
        Ok(())
    }
}

/// The author chooses the suffix and the templates, so a name proves nothing. The workload must be an
/// experiment's, and the rest as old as it, which an author who can create a Pod can't arrange.
fn left_by_old_operator<'a>(cx: &Context, manifests: &'a Manifests, suffix: &str) -> Result<Vec<&'a Child>, Fault> {
    let workload = &manifests.workload.child;
    let old = cx.get::<Value>(&workload.target())?.unwrap_or_default();
    let pod = if workload.kind == ChildKind::CronJob { &old["spec"]["jobTemplate"]["spec"]["template"] } else { &old };
    let mut containers = pod["spec"]["containers"].items();
    if !containers.any(|container| container["name"] == pod::CONTAINER) {
        return Err(Fault::invalid(ADOPT, format!("there is no {workload} with a container named {}", pod::CONTAINER)));
    }
    let made = cx.metadata(&workload.target())?.and_then(|found| found.created());
    let is_as_old = |found: &Metadata| {
        found.created().zip(made).is_some_and(|(a, b)| a <= b + MADE_TOGETHER && b <= a + MADE_TOGETHER)
    };
    let mut left = Vec::new();
    let children = manifests.support.iter().map(|manifest| &manifest.child).chain([workload]);
    for child in children.filter(|child| child.name.ends_with(&format!("-{suffix}"))) {
        let Some(found) = cx.metadata(&child.target())? else { continue };
        if found.is_marked() {
            return Err(Fault::invalid(ADOPT, format!("the {child} has already been taken over")));
        }
        left.extend((child == workload || is_as_old(&found)).then_some(child));
    }
    Ok(left)
}

fn without_run_number(name: &str) -> &str {
    name.rsplit_once("-run")
        .filter(|(_, number)| number.parse::<u32>().is_ok())
        .map_or(name, |(base_name, _)| base_name)
}
