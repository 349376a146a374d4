//! Kubernetes' own types, from k8s-openapi. They need the feature `k8s`.
//!
//! ```
//! use reeve_sdk::k8s::{self, apps::v1::Deployment};
//! use reeve_sdk::{patch, prelude::*};
//!
//! let description = Description::new("1.0.0")
//!     .admits(k8s::admits::<Deployment>())
//!     .uses(k8s::access::<Deployment>([Right::Mutate]));
//!
//! let review = Review::create(k8s::kind::<Deployment>().at("shop", "web"), &json!({"spec": {"replicas": 1}}));
//! let mut deployment: Deployment = review.parse().unwrap().unwrap_or_default();
//! deployment.spec.get_or_insert_default().replicas = Some(2);
//! let ruling = patch::changed(&review, &deployment).unwrap();
//! assert_eq!(ruling.patch, [json!({"op": "replace", "path": "/spec/replicas", "value": 2})]);
//! ```

pub use k8s_openapi::{
    self as openapi,
    api::*,
    apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta},
};
use k8s_openapi::{
    Resource,
    api::core::v1::{Container, PodSpec},
    apimachinery::pkg::api::resource::Quantity as WrittenQuantity,
};
use serde::Deserialize;
use serde_json::Value;

use crate::{Access, Admits, Fault, Field, Kind, Quantity, QuantityError, Right, Selector, workload};

pub const fn kind<T: Resource>() -> Kind {
    Kind::kubernetes(T::GROUP, T::KIND)
}

/// Creates and updates of the kind, shown in the version that the type is for.
pub fn admits<T: Resource>() -> Admits {
    Admits::writes(T::GROUP, [T::URL_PATH_SEGMENT]).version(T::VERSION)
}

/// Uses the kind, in the version that the type is for.
pub fn access<T: Resource>(verbs: impl IntoIterator<Item = Right>) -> Access {
    Access::to(&kind::<T>(), verbs).version(T::VERSION)
}

/// Reads the kind, and has each object of it observed, in the version that the type is for.
pub fn watch<T: Resource>() -> Access {
    Access::watch(&kind::<T>()).version(T::VERSION)
}

/// [`workload::pod_spec`], with its type.
pub fn pod_spec(object: &Value) -> serde_json::Result<Option<PodSpec>> {
    workload::pod_spec(object).map(PodSpec::deserialize).transpose()
}

/// [`workload::containers`], with their type. An ephemeral container has all the fields of a regular one.
pub fn containers(object: &Value) -> serde_json::Result<Vec<Container>> {
    workload::containers(object).map(Container::deserialize).collect()
}

pub fn selector(selector: &LabelSelector) -> Result<Selector, Fault> {
    let written = serde_json::to_value(selector).map_err(|error| Fault::invalid("", error))?;
    Field::new("", &written).selector()
}

impl TryFrom<&WrittenQuantity> for Quantity {
    type Error = QuantityError;

    fn try_from(written: &WrittenQuantity) -> Result<Self, QuantityError> {
        Self::of(&written.0.as_str().into())
    }
}

impl From<Quantity> for WrittenQuantity {
    fn from(quantity: Quantity) -> Self {
        Self(quantity.to_string())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{apps::v1::Deployment, autoscaling::v2::HorizontalPodAutoscaler, *};
    use crate::{Review, patch};

    #[test]
    fn a_type_gives_its_kind_and_pins_its_version() {
        let (rule, watched) = (admits::<HorizontalPodAutoscaler>(), watch::<HorizontalPodAutoscaler>());
        assert_eq!(rule, Admits::writes("autoscaling", ["horizontalpodautoscalers"]).version("v2"));
        assert_eq!((&*watched.kind, watched.version.as_deref()), ("HorizontalPodAutoscaler.autoscaling", Some("v2")));
    }

    #[test]
    fn the_helpers_take_and_give_these_types() {
        let limited = |name, cpu| json!([{"name": name, "resources": {"limits": {"cpu": cpu}}}]);
        let spec = json!({"containers": limited("a", json!(0.5)), "ephemeralContainers": limited("b", json!("1"))});
        let pod = json!({"kind": "Pod", "spec": spec});
        assert_eq!(pod_spec(&pod).unwrap().unwrap().containers[0].name, "a");

        let cpu = |container: Container| Quantity::try_from(&container.resources?.limits?["cpu"]).ok();
        let total: Quantity = containers(&pod).unwrap().into_iter().filter_map(cpu).sum();
        assert_eq!(WrittenQuantity::from(total).0, "1500m");

        let written = LabelSelector { match_labels: Some([("a".into(), "b".into())].into()), ..Default::default() };
        assert_eq!(selector(&written).unwrap(), "a=b".parse().unwrap());
    }

    #[test]
    fn a_field_that_is_newer_than_the_types_outlives_a_change() {
        let container = json!({"name": "web", "fromTheFuture": true, "resources": {"limits": {"cpu": 1}}});
        let object = json!({"spec": {"template": {"spec": {"containers": [container]}}}});
        let review = Review::create(kind::<Deployment>().at("shop", "web"), &object);
        let mut deployment: Deployment = review.parse().unwrap().unwrap();
        let pod = deployment.spec.as_mut().unwrap().template.spec.as_mut().unwrap();
        pod.containers.insert(0, Container { name: "proxy".into(), ..Container::default() });

        let added = json!({"op": "add", "path": "/spec/template/spec/containers/0", "value": {"name": "proxy"}});
        assert_eq!(patch::changed(&review, &deployment).unwrap().patch, [added]);
    }
}
