//! The members' PersistentVolumeClaims, which outlive the EtcdCluster.

use std::collections::{BTreeMap, BTreeSet};

use reeve_sdk::prelude::*;

use crate::{
    fault::{Fault, Stop},
    names::{CLAIM, CLUSTER_LABEL, Names, Ordinal, VOLUME},
    quantity,
    resource::Fields,
    seats::Seats,
    spec::Spec,
};

pub(crate) struct Volumes(BTreeMap<Ordinal, Claim>);

#[derive(Deserialize)]
struct Claim {
    metadata: Metadata,
    #[serde(default)]
    spec: Value,
    #[serde(default)]
    status: Value,
}

fn bytes(claim_spec: &Value) -> f64 {
    claim_spec["resources"]["requests"]["storage"].as_str().and_then(quantity::parse).unwrap_or_default()
}

impl Claim {
    fn target(&self) -> ObjectRef {
        CLAIM.at(&self.metadata.namespace, &self.metadata.name)
    }
}

impl Volumes {
    pub(crate) fn read(cx: &Context, names: Names) -> Result<Self, Stop> {
        let name_prefix = format!("{VOLUME}-{}-", names.cluster);
        let claims =
            cx.list::<Claim>(&CLAIM, &Filter { namespace: names.namespace.into(), name_prefix, ..Filter::default() })?;
        let place = |claim: Claim| Some((names.ordinal_of_pod(claim.metadata.name.split_once('-')?.1)?, claim));
        Ok(Self(claims.into_iter().filter_map(place).collect()))
    }

    pub(crate) fn ordinals(&self) -> BTreeSet<Ordinal> {
        self.0.keys().copied().collect()
    }

    /// Refuses what would mount someone else's data, or can't be done to a volume.
    pub(crate) fn check(&self, names: Names, spec: &Spec, set: Option<&Value>) -> Result<(), Fault> {
        let is_ours = |claim: &&Claim| claim.metadata.labels.get(CLUSTER_LABEL).is_some_and(|it| it == names.cluster);
        if let Some(claim) = self.0.values().find(|claim| !is_ours(claim)) {
            let label = format!("{CLUSTER_LABEL}={}", names.cluster);
            let message =
                format!("the volume claim {} is not this cluster's: it lacks the label {label}", claim.metadata.name);
            return Err(Fault::new("Foreign", message));
        }
        let template = set.map(|set| &set["spec"]["volumeClaimTemplates"][0]["spec"]);
        if template.is_some_and(|template| template["storageClassName"].as_str() != spec.class) {
            return Err(Fields::wrong("storage.className", "it cannot change once the cluster exists"));
        }
        if self.0.values().map(|claim| &claim.spec).chain(template).any(|claim| bytes(claim) > spec.bytes) {
            return Err(Fields::wrong("storage.size", "it is less than the volumes have, and they cannot shrink"));
        }
        Ok(())
    }

    /// Only a bound claim can grow.
    pub(crate) fn growth(&self, spec: &Spec) -> Vec<Action> {
        let small = self.0.values().filter(|claim| claim.status["phase"] == "Bound" && bytes(&claim.spec) < spec.bytes);
        let patch = json!({"spec": {"resources": {"requests": {"storage": spec.size}}}});
        small.map(|claim| Action::patch(claim.target(), patch.clone())).collect()
    }

    /// Those of members that have been removed. The seats must be as a quorum has just listed them.
    pub(crate) fn stale(&self, seats: &Seats) -> Vec<ObjectRef> {
        self.0.range(seats.pods()..).map(|(_, claim)| claim.target()).collect()
    }
}
