//! Runs Kyverno's policies.
//!
//! `observe` checks each policy and files it in the index, with what it needs. From there `extend` derives the
//! webhooks' rules and the reads, `prepare` compiles what `admit` runs, and `reconcile` writes each status
//! and runs the `background` rules.

mod admission;
mod autogen;
mod background;
mod catalog;
mod cel;
mod compiled;
mod conditions;
mod context;
mod crds;
mod discovery;
mod error;
mod exception;
mod existing;
mod extension;
mod foreach;
mod generate;
mod harness;
mod index;
mod kinds;
mod matching;
mod mutate;
mod objects;
mod observation;
mod outcome;
mod pattern;
mod policy;
mod request;
mod settings;
mod status;
#[cfg(test)]
mod tests;
mod validate;
mod variables;

use std::cell::RefCell;

use reeve_sdk::{AdmissionPhase, Extends, Extension, KUBERNETES, Prepare, prelude::*};

use self::{
    background::Listeners, catalog::Catalog, kinds::Family, matching::Subject, request::Request, settings::Settings,
};

#[derive(Deserialize)]
#[serde(transparent)]
struct Kyverno {
    settings: Settings,
    #[serde(skip)]
    catalog: RefCell<Catalog>,
    #[serde(skip)]
    listeners: RefCell<Listeners>,
}

impl Plugin for Kyverno {
    fn describe(&self) -> Result<Description> {
        self.settings.check()?;
        let mut description = Description::new(env!("CARGO_PKG_VERSION"))
            .extends_admits()
            .extends_objects()
            .uses(Access::read(&Kind::NAMESPACE).optional())
            .uses(Access::to(&Kind::parse(KUBERNETES, "*"), [Right::Mutate]));
        for own in &kinds::OWN {
            let status = (own.family != Family::Exception).then_some(Right::Patch);
            description = description
                .uses(Access::watch(&own.kind).and(status).optional())
                .uses(Access::watch(&own.kind.in_source(kinds::FILES)).optional());
        }
        description = kinds::OWN.iter().filter_map(crds::of).fold(description, Description::crd);
        Ok(discovery::watches().into_iter().fold(background::describe(description), Description::uses))
    }
}

impl Observe for Kyverno {
    fn observe(&self, object: &Object) -> Result<Observation> {
        match background::observe(object)? {
            Some(of_record) => Ok(of_record),
            None => Ok(observation::of(object, &self.settings)?),
        }
    }
}

impl Extends for Kyverno {
    fn extend(&self, cx: &Context) -> Result<Extension> {
        Ok(background::extend(cx, extension::of(cx)?)?)
    }
}

impl Prepare for Kyverno {
    fn prepare(&self, cx: &Context) -> Result<()> {
        self.listeners.replace(Listeners::prepare(cx)?);
        Ok(self.catalog.borrow_mut().update(cx)?)
    }
}

impl Admit for Kyverno {
    fn admit(&self, cx: &Context, review: &Review) -> Result<Ruling> {
        if harness::is_asked(review) {
            return Ok(harness::answer(cx, &self.catalog.borrow(), review)?);
        }
        let extra = review.extras()?;
        let request = Request::new(review, &extra);
        let ruling = admission::admit(&self.catalog.borrow(), &Subject::new(cx, &request)?)?;
        if extra.phase == Some(AdmissionPhase::Validate) {
            self.listeners.borrow().admit(cx, &request, &self.settings);
        }
        Ok(ruling)
    }
}

impl Reconcile for Kyverno {
    fn reconcile(&self, cx: &Context, work: &Work) -> Result<Answer> {
        if background::owns(work) {
            background::reconcile(cx, work, &self.settings)
        } else {
            status::reconcile(cx, work)
        }
    }
}

reeve_sdk::export!(Kyverno: observe, extend, prepare, admit, reconcile);
