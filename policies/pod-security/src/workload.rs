//! Where each kind keeps its pod, and which updates leave that pod as it was.

use reeve_pod_security::{OrEmpty, Pod};
use reeve_sdk::prelude::*;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Shape {
    Pod,
    PodTemplate,
    CronJob,
    /// A Deployment, a Job or the like.
    Controller,
}

impl Shape {
    pub(crate) fn of(kind: &Kind) -> Self {
        match &*kind.name {
            "Pod" => Self::Pod,
            "PodTemplate" => Self::PodTemplate,
            "CronJob" => Self::CronJob,
            _ => Self::Controller,
        }
    }

    pub(crate) fn path_to_pod(self) -> &'static str {
        match self {
            Self::Pod => "",
            Self::PodTemplate => "template.",
            Self::CronJob => "spec.jobTemplate.spec.template.",
            Self::Controller => "spec.template.",
        }
    }

    pub(crate) fn pod(self, review: &Review) -> Result<Pod<'_>> {
        self.pod_in(review.object.as_deref())
    }

    /// An object that is older than the policy can still be labelled, scaled and rid of its finalizers.
    /// As in the API server, only a new image or container has a Pod checked again. Any change to a
    /// template does, since it asks for pods that would be refused.
    pub(crate) fn starts_nothing_new(self, review: &Review) -> Result<bool> {
        if review.old_object.is_none() {
            return Ok(false);
        }
        let (old, new) = (review.old_object.as_deref(), review.object.as_deref());
        Ok(if self == Self::Pod {
            *self.pod_in::<Spec<Images>>(old)?.spec == *self.pod_in::<Spec<Images>>(new)?.spec
        } else {
            self.pod_in::<Value>(old)? == self.pod_in::<Value>(new)?
        })
    }

    fn pod_in<'a, P: Deserialize<'a> + Default>(self, object: Option<&'a str>) -> Result<P> {
        use serde_json::from_str;
        let object = object.ok_or("the review has no object")?;
        Ok(match self {
            Self::Pod => from_str(object)?,
            Self::PodTemplate => from_str::<Template<P>>(object)?.template.0,
            Self::CronJob => from_str::<Spec<JobTemplate<P>>>(object)?.spec.0.job_template.0.spec.0.template.0,
            Self::Controller => from_str::<Spec<Template<P>>>(object)?.spec.0.template.0,
        })
    }
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Images {
    init_containers: OrEmpty<Vec<Image>>,
    containers: OrEmpty<Vec<Image>>,
    ephemeral_containers: OrEmpty<Vec<Image>>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
struct Image {
    image: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec<T: Default> {
    spec: OrEmpty<T>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Template<P: Default> {
    template: OrEmpty<P>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct JobTemplate<P: Default> {
    job_template: OrEmpty<Spec<Template<P>>>,
}
