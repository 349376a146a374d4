//! The child unit: the Secret of a ClusterSecret's name in one namespace.

use reeve_sdk::prelude::*;

use crate::{
    Replication,
    template::{CREATED_BY, Template},
};

/// The field manager of the ClusterSecret operator's copies.
const OLD_MANAGER: &str = "OpenAPI-Generator";
/// Kubernetes fills in the data of these.
const TOKEN_TYPE: &str = "kubernetes.io/service-account-token";

/// A child's summary when someone else's Secret is in the way.
pub(crate) const CONFLICT: &[u8] = b"conflict";
/// A child's summary when the Secret in the way is someone else's unless the host takes the apply.
pub(crate) const DISPUTED: &[u8] = b"disputed";
/// A child's summary when its parent has yet to catch up.
pub(crate) const OUTDATED: &[u8] = b"outdated";

#[derive(Serialize, Deserialize)]
pub(crate) enum Job {
    /// Hold a copy of this edition. An edit may change both the data and who gets it, so a child
    /// never writes an edition that its parent has not named for it.
    Copy(u64),
    /// Delete the copy, which Reeve may never have adopted.
    Remove,
    /// This Secret is the source.
    Spare,
}

/// The index key of the namespaces that hold a copy.
pub(crate) fn all(name: &str) -> String {
    format!("copies/{name}")
}

/// The index key of the namespaces that hold a copy by the old operator, which the host won't prune.
pub(crate) fn unadopted(name: &str) -> String {
    format!("unadopted/{name}")
}

pub(crate) fn observe(object: &Object) -> Result<Observation> {
    let secret = Metadata::of(object)?;
    if !is_copy(&secret) {
        return Ok(Observation::default());
    }
    let observation = Observation::default().entry(all(&secret.name), &secret.namespace)?;
    Ok(if secret.is_marked() { observation } else { observation.entry(unadopted(&secret.name), &secret.namespace)? })
}

fn is_copy(secret: &Metadata) -> bool {
    secret.annotation(CREATED_BY.0) == Some(CREATED_BY.1)
}

impl Replication {
    pub(crate) fn tend(&self, cx: &Context, target: ObjectRef, job: Job) -> Result<Answer> {
        let existing = cx.metadata(&target)?;
        Ok(match (job, existing) {
            (Job::Copy(edition), existing) => self.copy(cx, target, existing.as_ref(), edition)?,
            (Job::Remove, Some(secret)) if is_copy(&secret) => Answer::partial().action(Action::delete(target)),
            // It was a copy before it became the source, and must now outlive the ClusterSecret.
            (Job::Spare, Some(secret)) if secret.is_marked() && is_copy(&secret) => {
                Answer::partial().action(Action::release(target))
            }
            (Job::Remove | Job::Spare, _) => Answer::partial(),
        })
    }

    fn copy(&self, cx: &Context, target: ObjectRef, existing: Option<&Metadata>, edition: u64) -> Result<Answer> {
        let may_adopt = existing.is_some_and(|secret| is_copy(secret) || self.replace_existing);
        let in_the_way = existing.filter(|_| !may_adopt);
        // A marked one may be our own copy with its annotation edited away. The host knows.
        if in_the_way.is_some_and(|secret| !secret.is_marked()) {
            return Ok(Answer::complete().summary(CONFLICT));
        }
        let template = cx.lookup::<Template>(&Template::key(&target.name))?.pop();
        let content = template.and_then(|template| Some((template.origin.read(cx).ok()?, template)));
        let Some((data, template)) = content.filter(|(data, template)| template.edition(data) == edition) else {
            return Ok(Answer::partial().summary(OUTDATED));
        };

        let metadata = json!({"labels": template.labels, "annotations": template.annotations});
        let body = json!({"metadata": metadata, "type": template.r#type, "data": data.values});
        let mut apply = Action::apply(target, body).recreate_on("/type").recreate_on("/immutable");
        if template.r#type != TOKEN_TYPE {
            apply = apply.exact("/data");
        }
        if may_adopt {
            apply = apply.adopt().supersede(OLD_MANAGER);
        }
        let answer = Answer::complete().action(apply);
        Ok(if in_the_way.is_some() { answer.summary(DISPUTED) } else { answer })
    }
}
