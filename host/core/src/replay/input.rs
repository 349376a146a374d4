//! A call that has ended, with all that it takes to make it again. Calls are deterministic and views
//! never change, so nothing need be written down while a call runs.

use std::{fmt, sync::Arc};

use reeve_contract::{Object, ObjectRef, Probe, Question, Request, Review, Set, Work};

use crate::{Hook, SharedHost, view::View};

/// What a hook was given, with the secret fields masked that its plugin may not see.
#[derive(Clone)]
pub enum Input {
    Observe(Object),
    Reconcile(Work),
    Authorize(Question),
    Admit(Review),
    /// With the object that its body is, if it is one.
    Request(Request, Option<ObjectRef>),
    Order(Set),
    Health(Probe),
    Extend,
    Prepare,
}

pub struct ReplayInput {
    pub input: Input,
    /// Answers reads as it did during the call. None for a hook that may not read.
    pub host: Option<SharedHost>,
    pub(crate) view: Option<Arc<View>>,
}

impl ReplayInput {
    /// For a call that had no view.
    pub fn new(input: Input, host: Option<SharedHost>) -> Self {
        Self { input, host, view: None }
    }
}

impl Input {
    pub fn hook(&self) -> Hook {
        match self {
            Self::Observe(_) => Hook::Observe,
            Self::Reconcile(_) => Hook::Reconcile,
            Self::Authorize(_) => Hook::Authorize,
            Self::Admit(_) => Hook::Admit,
            Self::Request(..) => Hook::Request,
            Self::Order(_) => Hook::Order,
            Self::Health(_) => Hook::Health,
            Self::Extend => Hook::Extend,
            Self::Prepare => Hook::Prepare,
        }
    }
}

/// What the call was about, by names alone.
impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Observe(object) | Self::Health(Probe { object, .. }) => object.reference.fmt(f),
            Self::Reconcile(Work { parents, unit, .. }) => {
                parents.iter().try_for_each(|parent| write!(f, "{parent} > "))?;
                f.write_str(&unit.key)
            }
            Self::Authorize(Question { subject, verb, resource, namespace, name, path, .. }) => {
                let place = [resource, namespace, name, path].into_iter().filter(|part| !part.is_empty());
                write!(f, "{verb} {} by {}", place.cloned().collect::<Vec<_>>().join("/"), subject.user)
            }
            Self::Admit(review) => write!(f, "{review:?} by {}", review.subject.user),
            Self::Request(request, _) => write!(f, "{} by {}", request.route, request.user()),
            Self::Order(set) => write!(f, "a set of {}", set.members.len()),
            Self::Extend | Self::Prepare => f.write_str("for its policies"),
        }
    }
}
