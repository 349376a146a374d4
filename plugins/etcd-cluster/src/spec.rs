//! An EtcdCluster's spec, checked and with its defaults.

use reeve_sdk::prelude::*;

use crate::{fault::Fault, names::Ordinal, quantity, resource::Fields};

const IMAGE: &str = "gcr.io/etcd-development/etcd:v3.5.21";
const SIZE: &str = "5Gi";
const QUOTA: i64 = 2 << 30;
const RETENTION_HOURS: &str = "1";
/// Each member slows every write, and etcd advises seven at most.
const MAX_REPLICAS: Ordinal = 9;
/// Smaller than this, a new database is full at once.
const MIN_BYTES: i64 = 1 << 20;
/// Kubernetes adds 11 characters to a StatefulSet's name, in a label of 63.
const MAX_NAME_LENGTH: usize = 52;

pub(crate) struct Spec<'a> {
    pub replicas: Ordinal,
    pub image: &'a str,
    pub size: String,
    pub bytes: f64,
    pub class: Option<&'a str>,
    pub quota: i64,
    pub retention: String,
    pub resources: &'a Value,
    pub affinity: &'a Value,
    pub tolerations: &'a Value,
}

impl<'a> Spec<'a> {
    pub(crate) fn parse(spec: Fields<'a>) -> Result<Self, Fault> {
        let whole =
            |field, default| Some(spec.get(field)).filter(|it| !it.is_null()).map_or(Some(default), Value::as_i64);
        let replicas = whole("replicas", 1).and_then(|replicas| Ordinal::try_from(replicas).ok());
        let replicas = replicas
            .filter(|replicas| (1..=MAX_REPLICAS).contains(replicas))
            .ok_or_else(|| Fields::wrong("replicas", &format!("it must be from 1 to {MAX_REPLICAS}")))?;
        let quota = whole("quotaBackendBytes", QUOTA).filter(|quota| *quota >= MIN_BYTES).ok_or_else(|| {
            Fields::wrong("quotaBackendBytes", &format!("it must be {MIN_BYTES} or more, in 64 bits"))
        })?;
        let size = spec.text_or_number("storage.size")?.unwrap_or_else(|| SIZE.into());
        let bytes = quantity::parse(&size)
            .filter(|bytes| *bytes >= MIN_BYTES as f64)
            .ok_or_else(|| Fields::wrong("storage.size", "it must come to a quantity of 1Mi or more, such as 5Gi"))?;
        let retention = spec.text_or_number("autoCompactionRetention")?.unwrap_or_else(|| RETENTION_HOURS.into());
        if !quantity::is_retention(&retention) {
            return Err(Fields::wrong("autoCompactionRetention", "it must be whole hours, or a duration such as 30m"));
        }
        let image = spec.text("image")?.unwrap_or(IMAGE);
        if image.contains(char::is_whitespace) {
            return Err(Fields::wrong("image", "it holds a space"));
        }
        check_resources(spec)?;
        let [resources, affinity, tolerations] = ["resources", "affinity", "tolerations"].map(|field| spec.get(field));
        let class = spec.text("storage.className")?;
        Ok(Self { replicas, image, size, bytes, class, quota, retention, resources, affinity, tolerations })
    }
}

/// The API server may take a StatefulSet whose pods it then refuses, by when a member has been stopped.
fn check_resources(spec: Fields) -> Result<(), Fault> {
    let amount = |path: &str| match spec.text_or_number(path)? {
        Some(text) => quantity::parse(&text).map(Some).ok_or_else(|| Fields::wrong(path, "it is not a quantity")),
        None => Ok(None),
    };
    for resource in ["cpu", "memory"] {
        let [request, limit] = ["requests", "limits"].map(|bound| format!("resources.{bound}.{resource}"));
        if amount(&request)?.zip(amount(&limit)?).is_some_and(|(request, limit)| request > limit) {
            return Err(Fields::wrong(&request, "it is more than the limit"));
        }
    }
    Ok(())
}

/// The cluster's Services and pods are named after it.
pub(crate) fn check_name(name: &str) -> Result<(), Fault> {
    if name.len() > MAX_NAME_LENGTH || name.contains('.') || !name.starts_with(|c: char| c.is_ascii_lowercase()) {
        let rule = format!("it must start with a letter, hold no dot, and be at most {MAX_NAME_LENGTH} long");
        return Err(Fault::invalid("metadata.name", &rule));
    }
    Ok(())
}
