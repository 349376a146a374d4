//! Runs Kubernetes' validating and mutating admission policies.
//!
//! `observe` files each policy and binding in the index, and names what is wrong with it. From those entries
//! `extend` says what to admit and read, and `prepare` compiles them. `admit` then finds the bindings that match
//! the request, and hands them to `validation` or to `mutation`.

mod catalog;
mod extension;
mod kinds;
mod mutation;
mod policy;
mod request;
#[cfg(test)]
mod tests;
mod validation;

use std::cell::RefCell;

use reeve_sdk::{AdmissionPhase, Extends, Extension, Prepare, prelude::*};

use crate::{catalog::Catalog, request::Request};

#[derive(Deserialize)]
struct AdmissionPolicy {
    #[serde(skip)]
    catalog: RefCell<Catalog>,
}

impl Plugin for AdmissionPolicy {
    fn describe(&self) -> Result<Description> {
        let description = Description::new(env!("CARGO_PKG_VERSION")).extends_admits().extends_objects();
        let watches = kinds::policies_and_bindings().map(|kind| Access::watch(&kind).optional());
        Ok(watches.fold(description, Description::uses).uses(Access::read(&Kind::NAMESPACE).optional()))
    }
}

impl Observe for AdmissionPolicy {
    fn observe(&self, object: &Object) -> Result<Observation> {
        catalog::observe(object)
    }
}

impl Extends for AdmissionPolicy {
    fn extend(&self, cx: &Context) -> Result<Extension> {
        Ok(extension::of(cx, &Catalog::default().refreshed(cx)?))
    }
}

impl Prepare for AdmissionPolicy {
    fn prepare(&self, cx: &Context) -> Result<()> {
        let catalog = self.catalog.borrow().refreshed(cx)?;
        catalog.compile();
        self.catalog.replace(catalog);
        Ok(())
    }
}

impl Admit for AdmissionPolicy {
    fn admit(&self, cx: &Context, review: &Review) -> Result<Ruling> {
        let extra = review.extras()?;
        if kinds::is_beyond_policies(&review.target.kind) {
            return Ok(Ruling::allow());
        }
        let request = Request::new(cx, review, &extra);
        let catalog = self.catalog.borrow();
        match extra.phase {
            Some(AdmissionPhase::Mutate) => mutation::mutate(&request, &catalog),
            _ => Ok(validation::validate(&request, &catalog)),
        }
    }
}

reeve_sdk::export!(AdmissionPolicy: observe, extend, prepare, admit);
