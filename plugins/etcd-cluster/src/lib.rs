//! Runs etcd on Kubernetes, with a user for each key prefix.
//!
//! Each [`cluster`], [`user`] and [`whisk`] is a unit. A cluster's unit opens its etcd as a source, through
//! which the users' units reach it too. Passwords are named by reference, and only a Whisk's is ever seen.

mod alarms;
mod backup;
mod cluster;
mod crds;
mod defaults;
mod fault;
mod foreign;
mod isolation;
mod membership;
mod names;
mod pods;
mod quantity;
mod releases;
mod resize;
mod resource;
mod revocation;
mod rollout;
mod root;
mod root_copy;
mod root_holders;
mod spec;
#[cfg(test)]
mod tests;
mod tls;
mod user;
mod user_spec;
mod version;
mod volumes;
mod whisk;
mod workload;

use reeve_sdk::prelude::*;

use crate::{
    names::{
        AUTH, BUDGET, CLAIM, CLUSTER_LABEL, ETCD_CLUSTER, ETCD_USER, MEMBER, OWN_PODS, ROLE, STATEFUL_SET, USER, WHISKS,
    },
    resource::Resource,
};

#[derive(Deserialize)]
struct EtcdClusters;

impl Plugin for EtcdClusters {
    fn describe(&self) -> Result<Description> {
        use Right::{Adopt, Apply, Create, Delete, Patch, Use};
        // It must know when someone else's object has the name of a part, so only its pods can be chosen by label.
        let read = |kind: &Kind| Access::read(kind).on_demand();
        let applied = |kind: &Kind| Access::to(kind, [Apply]).on_demand();
        let of_runs = [backup::schedule::LABEL, backup::restore::LABEL];
        let mut description = Description::new(env!("CARGO_PKG_VERSION"))
            .uses(Access::watch(&ETCD_CLUSTER).version("v1").and([Apply, Patch]))
            .uses(Access::watch(&ETCD_USER).version("v1").and([Patch]))
            .uses(read(&STATEFUL_SET).and([Apply]))
            .uses(read(&Kind::POD).labels(OWN_PODS).label_keys(of_runs.into_iter().chain([CLUSTER_LABEL])))
            .uses(read(&Kind::SERVICE).and([Apply]))
            .uses(applied(&BUDGET))
            .uses(read(&Kind::CONFIG_MAP).and([Apply]))
            .uses(Access::read(&Kind::SECRET).and([Apply, Use]))
            .uses(read(&CLAIM).and([Create, Patch, Delete]))
            .uses(applied(&backup::CRON_JOB))
            .uses(read(&backup::JOB).and([Apply]).label_keys(of_runs))
            .uses(Access::to(&Kind::EVENT, [Create]))
            .uses(Access::read(&Kind::SOURCE).and([Apply]))
            .uses(Access::read(&MEMBER).and([Create, Patch, Delete]))
            .uses(Access::read(&AUTH).and([Create]))
            .uses(Access::read(&USER).and([Apply, Adopt, Delete]))
            .uses(Access::read(&ROLE).and([Apply, Adopt]))
            .uses(Access::to(&Kind::PURGE, [Create]));
        for whisk in &WHISKS {
            let access = Access::watch(whisk).version("v1").optional().secret_field(whisk::PASSWORD).and([Patch]);
            description = description.uses(access);
        }
        description.crds = crds::CRDS.clone();
        Ok(backup::status::describe(description))
    }
}

impl Observe for EtcdClusters {
    fn observe(&self, object: &Object) -> Result<Observation> {
        let ObjectRef { kind, namespace, name } = &object.reference;
        let observation = Observation::default().unit(Unit::new(format!("{}/{namespace}/{name}", kind.qualified())));
        if *kind == ETCD_CLUSTER {
            return Ok(backup::status::observe(observation, &object.parse()?));
        }
        if *kind == ETCD_USER { revocation::observe(observation, object) } else { Ok(observation) }
    }
}

impl Reconcile for EtcdClusters {
    fn reconcile(&self, cx: &Context, work: &Work) -> Result<Answer> {
        let [kind, namespace, name] = work.unit.key.splitn(3, '/').collect::<Vec<_>>()[..] else {
            return Err("the unit's key names no object".into());
        };
        let kind = Kind::parse(reeve_sdk::KUBERNETES, kind);
        match Resource::read(cx, &kind.at(namespace, name))? {
            None => Ok(Answer::partial()),
            Some(cluster) if kind == ETCD_CLUSTER => cluster::reconcile(cx, work, &cluster),
            Some(user) if kind == ETCD_USER => user::reconcile(cx, work, &user),
            Some(whisk) => whisk::reconcile(cx, work, &whisk),
        }
    }
}

reeve_sdk::export!(EtcdClusters: observe, reconcile);
