//! Runs Gatekeeper's constraints, mutators and expansion templates.
//!
//! `observe` checks each policy and files it in the index. From there `extend` derives the webhook's rules and the
//! watches, `prepare` compiles what `admit` runs, and `reconcile` writes the constraints' CRDs and each status.

mod config;
mod constraint;
mod crds;
mod expansion;
mod extension;
mod index;
mod inventory;
mod kinds;
mod matching;
mod mutation;
mod observation;
mod policies;
mod program;
mod request;
mod schema;
mod settings;
mod status;
mod template;
#[cfg(test)]
mod tests;
mod validation;
mod violations;

use std::cell::RefCell;

use reeve_sdk::{AdmissionPhase, Extends, Extension, KUBERNETES, Prepare, prelude::*};

use self::{policies::Policies, settings::Settings};

#[derive(Deserialize)]
#[serde(transparent)]
struct Gatekeeper {
    settings: Settings,
    #[serde(skip)]
    policies: RefCell<Policies>,
}

impl Plugin for Gatekeeper {
    fn describe(&self) -> Result<Description> {
        self.settings.check()?;
        let watch = |kind: &Kind| Access::watch(kind).optional();
        let mut description = Description::new(env!("CARGO_PKG_VERSION"))
            .extends_admits()
            .extends_objects()
            .uses(Access::read(&Kind::NAMESPACE).optional())
            .uses(watch(&Kind::CRD).and([Right::Apply, Right::Adopt]))
            .uses(Access::to(&Kind::parse(KUBERNETES, "*"), [Right::Mutate]))
            .uses(watch(&kinds::API_RESOURCE))
            .uses(watch(&kinds::API_RESOURCE.in_source(kinds::MANIFESTS)));
        for own in kinds::POLICIES {
            let status = own.has_status.then_some(Right::Patch);
            description = description
                .crd(crds::of_policy(&own))
                .uses(watch(&own.kind).and(status))
                .uses(watch(&own.kind.in_source(kinds::FILES)));
        }
        Ok(description)
    }
}

impl Observe for Gatekeeper {
    fn observe(&self, object: &Object) -> Result<Observation> {
        Ok(observation::of(object, &self.settings)?)
    }
}

impl Extends for Gatekeeper {
    fn extend(&self, cx: &Context) -> Result<Extension> {
        extension::of(cx, &self.settings)
    }
}

impl Prepare for Gatekeeper {
    fn prepare(&self, cx: &Context) -> Result<()> {
        self.policies.borrow_mut().update(cx)
    }
}

impl Admit for Gatekeeper {
    fn admit(&self, cx: &Context, review: &Review) -> Result<Ruling> {
        let policies = self.policies.borrow();
        let request = request::Request::new(cx, review)?;
        let mut ruling = Ruling::allow();
        if request.extra.phase != Some(AdmissionPhase::Validate) {
            ruling.patch = policies.mutate(&request)?;
        }
        if request.extra.phase != Some(AdmissionPhase::Mutate) {
            validation::run(&request, &policies, &self.settings)?;
        }
        Ok(ruling)
    }
}

impl Reconcile for Gatekeeper {
    fn reconcile(&self, cx: &Context, work: &Work) -> Result<Answer> {
        status::reconcile(cx, work)
    }
}

reeve_sdk::export!(Gatekeeper: observe, extend, prepare, admit, reconcile);
