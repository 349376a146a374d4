//! Keeps two Ingresses from sharing a host.
//!
//! `observe` indexes each Ingress by its hosts, so a decision costs the same however many there are.

use std::collections::BTreeSet;

use reeve_sdk::{
    k8s::{self, networking::v1::Ingress},
    prelude::*,
};

#[derive(Deserialize)]
struct UniqueHosts;

impl Plugin for UniqueHosts {
    fn describe(&self) -> Result<Description> {
        Ok(Description::new(env!("CARGO_PKG_VERSION")).uses(k8s::watch::<Ingress>()).admits(k8s::admits::<Ingress>()))
    }
}

impl Observe for UniqueHosts {
    fn observe(&self, ingress: &Object) -> Result<Observation> {
        let mut observation = Observation::default();
        for host in hosts(&ingress.parse()?) {
            observation = observation.entry(host, &ingress.reference.to_string())?;
        }
        Ok(observation)
    }
}

impl Admit for UniqueHosts {
    fn admit(&self, cx: &Context, review: &Review) -> Result<Ruling> {
        let (new, old) = (review.parse()?.unwrap_or_default(), review.parse_old()?.unwrap_or_default());
        let itself = review.target.to_string();
        let mut clashes = Vec::new();
        // Only added hosts count, so Ingresses that clashed before the policy came can still be edited.
        for host in hosts(&new).difference(&hosts(&old)) {
            if let Some(holder) = cx.lookup::<String>(host)?.into_iter().find(|holder| *holder != itself) {
                clashes.push(format!("the host {host} is taken by {holder}"));
            }
        }
        Ok(if clashes.is_empty() { Ruling::allow() } else { Ruling::deny(clashes.join("; ")) })
    }
}

/// A rule with no host is a catch-all, so it claims no host.
fn hosts(ingress: &Ingress) -> BTreeSet<&str> {
    let rules = ingress.spec.iter().flat_map(|spec| spec.rules.iter().flatten());
    rules.filter_map(|rule| rule.host.as_deref()).filter(|host| !host.is_empty()).collect()
}

reeve_sdk::export!(UniqueHosts: observe, admit);
