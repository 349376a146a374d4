//! One call of `reconcile` with no controller around it, as when a recorded call is made again.

use std::sync::Arc;

use reeve_contract::{Answer, Child, Detail, Filter, Host, Kind, ObjectRef, Packed, ReadError, Right};

use super::{Simulation, Store};
use crate::{
    CallError, CallHost, Guest, HookError, Object, Rights, Shape, SharedHost, secrets::redact, view::reads::Query,
};

impl<G: Guest> Simulation<G> {
    /// The hook reads the store, within its rights, and finds an empty index. Its actions are
    /// checked, and not carried out.
    pub fn reconcile_alone(
        &mut self,
        children: Vec<Child>,
        now_ms: u64,
        hook: impl FnOnce(SharedHost) -> Result<Answer, CallError>,
    ) -> Result<Answer, HookError> {
        let mut rights = self.controller.rights().clone();
        if rights.is_extensible() {
            let host = Direct { store: self.store.clone(), rights: rights.clone(), children: Vec::new(), now_ms: 0 };
            rights = rights.with_extension(&self.guest.extend(Arc::new(host))?);
        }
        let answer = hook(Arc::new(Direct { store: self.store.clone(), rights: rights.clone(), children, now_ms }))?;
        rights.check_actions(&answer.actions)?;
        Ok(answer)
    }
}

struct Direct {
    store: Store,
    rights: Rights,
    children: Vec<Child>,
    now_ms: u64,
}

impl Direct {
    fn present(&self, target: &ObjectRef, object: &Object, detail: Detail) -> Result<String, ReadError> {
        let rights = self.rights.check(target, Right::Read)?;
        let mut body = object.cut(detail).value();
        if let Shape::Fields(fields) = &rights.narrowing.selection.shape {
            body = fields.cut(&body.to_string()).and_then(|cut| serde_json::from_str(&cut)).unwrap_or_default();
        }
        if !rights.allows(Right::Reveal, object.name()) {
            redact::mask(&mut body, rights.secret_paths(object.name()));
        }
        Ok(rights.narrowing.announce(body.to_string()))
    }
}

impl CallHost for Direct {}

impl Host for Direct {
    fn get(&self, target: &ObjectRef, detail: Detail) -> Result<Option<String>, ReadError> {
        let narrowing = &self.rights.check(target, Right::Read)?.narrowing;
        match self.store.get(target).filter(|object| narrowing.selection.matches_labels(object)) {
            Some(object) => self.present(target, object, detail).map(Some),
            None => narrowing.absence(target).map(|()| None),
        }
    }

    fn list(&self, kind: &Kind, filter: &Filter, detail: Detail) -> Result<Vec<reeve_contract::Object>, ReadError> {
        let rights = self.rights.on(kind, Right::Read)?;
        let query = Query::new(filter).map_err(|error| ReadError::Invalid(error.to_string()))?;
        rights.narrowing.check_list(kind, &query.labels)?;
        let chosen = self.store.list(kind).filter(|it| query.matches(it) && rights.allows(Right::Read, it.name()));
        let show = |object: &Object| {
            let reference = object.name().reference(kind);
            let name = rights.narrowing.name_only(object, detail);
            let body = name.map_or_else(|| self.present(&reference, object, detail), Ok)?;
            Ok(reeve_contract::Object { reference, body })
        };
        chosen.map(show).collect()
    }

    fn lookup(&self, _: &str, _: &mut Packed) -> Result<(), ReadError> {
        Ok(())
    }

    fn children(&self) -> Vec<Child> {
        self.children.clone()
    }

    fn now(&self) -> u64 {
        self.now_ms
    }
}
