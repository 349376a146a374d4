//! The policy on whose behalf a function is called. The evaluator gives a function only its arguments, so this is
//! set for the thread while the policy's expressions run.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
};

use reeve_cel::library::{ExecutionError, failure};
use reeve_sdk::{Context, ObjectRef};
use scoped_tls_hkt::scoped_thread_local;
use serde_json::Value;

use crate::{
    error::{Error, Result},
    index::Origin,
    request::Request,
};

scoped_thread_local!(static CALLER: for<'a> &'a Caller<'a>);

pub(in crate::cel) struct Caller<'a> {
    pub(super) cx: &'a Context<'a>,
    /// The namespace to which it is confined.
    pub(super) namespace: Option<&'a str>,
    pub(super) request: &'a Request<'a>,
    pub(super) call: Call,
    policy: &'a Origin,
    /// How often it has called `random`.
    draws: Cell<u32>,
    /// The objects that it has read, of which one that it generates may be a clone.
    pub(super) read: RefCell<BTreeSet<ObjectRef>>,
    pub(super) generated: RefCell<Vec<Downstream>>,
    /// CEL lets `||` and `exists` pass over an error, but not even they may pass over this one.
    fatal: RefCell<Option<Error>>,
}

/// The hook in which a policy is evaluated. The request doesn't tell, since a reconcile may use one that was recorded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::cel) enum Call {
    Admit,
    Reconcile,
}

/// An object that a policy generates.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Downstream {
    /// As the policy gave it, but in the namespace that it is for.
    pub object: Value,
    /// What it is a clone of. It then still has that object's UID and other metadata.
    pub source: Option<ObjectRef>,
}

impl<'a> Caller<'a> {
    pub(in crate::cel) fn new(cx: &'a Context<'a>, request: &'a Request<'a>, policy: &'a Origin, call: Call) -> Self {
        Self {
            cx,
            namespace: policy.confinement(),
            request,
            call,
            policy,
            draws: Cell::new(0),
            read: RefCell::default(),
            generated: RefCell::default(),
            fatal: RefCell::default(),
        }
    }

    /// Expressions may call Kyverno's functions only within this.
    pub(in crate::cel) fn run<T>(&'a self, evaluate: impl FnOnce() -> Result<T>) -> Result<T> {
        let result = CALLER.set(self, evaluate);
        self.fatal.take().map_or(result, Err)
    }

    pub(in crate::cel) fn take_generated(&self) -> Vec<Downstream> {
        self.generated.take()
    }

    /// It differs for each call and each request, and is the same when one trigger is reconciled again.
    pub(super) fn next_seed(&self) -> Result<String> {
        let uid = &self.request.resource()?["metadata"]["uid"];
        let draw = self.draws.replace(self.draws.get() + 1);
        let Request { review, extra, .. } = self.request;
        Ok(format!("{} {} {uid} {} {draw}", self.policy.key(), review.target, extra.request_uid))
    }

    /// An error of `act` fails the whole policy.
    pub(super) fn with<T>(act: impl FnOnce(&Caller) -> Result<T>) -> Result<T, ExecutionError> {
        CALLER.with(|caller| act(caller).map_err(|error| failure(caller.fatal.borrow_mut().get_or_insert(error))))
    }
}
