use std::fmt;

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Items, ObjectRef, Packed, PolicyResult};

/// The domain of the API server's webhooks. Each domain has its own users.
pub const KUBERNETES: &str = "kubernetes";

/// Who is asking.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Subject {
    pub user: String,
    pub groups: Vec<String>,
}

/// Whether a subject may do something. Fields that do not apply are empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Question {
    pub domain: String,
    pub subject: Subject,
    pub verb: String,
    pub group: String,
    /// The plural, such as `pods`.
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    pub name: String,
    /// The URL path of a request that is for no resource.
    pub path: String,
    /// A JSON object with whatever else the request came with.
    pub extra: Option<String>,
}

/// As `authorize.question` in `wit/hooks.wit`.
#[doc(hidden)]
impl Question {
    pub fn pack(&self) -> Packed {
        const USUAL_BYTES: usize = 512;
        let Self { domain, subject, verb, group, resource, subresource, namespace, name, path, extra } = self;
        let mut packed = Packed::with_capacity(USUAL_BYTES);
        packed.extend([domain, &subject.user, verb, group, resource, subresource, namespace, name, path]);
        packed.push(extra.as_deref().unwrap_or_default());
        packed.nest(|groups| groups.extend(&subject.groups));
        packed
    }

    /// Overwrites this question with the packed one. It reuses its buffers, so that a warm instance allocates nothing.
    pub fn unpack(&mut self, mut fields: Items) {
        let Self { domain, subject, verb, group, resource, subresource, namespace, name, path, extra } = self;
        for text in [domain, &mut subject.user, verb, group, resource, subresource, namespace, name, path] {
            fields.text().clone_into(text);
        }
        *extra = Some(fields.text()).filter(|extra| !extra.is_empty()).map(str::to_owned);
        let mut groups = fields.list();
        subject.groups.resize(groups.clone().count(), String::new());
        subject.groups.iter_mut().for_each(|group| groups.text().clone_into(group));
    }
}

/// Each variant holds its reason. Any deny wins; otherwise any allow.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Allow(String),
    Deny(String),
    NoOpinion(String),
}

/// An object that is about to be written.
#[derive(Clone, PartialEq, Eq)]
pub struct Review {
    pub domain: String,
    pub subject: Subject,
    /// `CREATE`, `UPDATE`, `DELETE` or `CONNECT`.
    pub operation: String,
    /// Its name may be empty on a create.
    pub target: ObjectRef,
    pub subresource: String,
    /// JSON; none on a delete.
    pub object: Option<String>,
    /// JSON; none on a create.
    pub old_object: Option<String>,
    /// A JSON object with whatever else the request came with, such as `dryRun`.
    pub extra: Option<String>,
}

impl Review {
    /// The creation of an object in Kubernetes, by nobody in particular.
    pub fn create(target: ObjectRef, object: &Value) -> Self {
        Self {
            domain: KUBERNETES.into(),
            subject: Subject::default(),
            operation: "CREATE".into(),
            target,
            subresource: String::new(),
            object: Some(object.to_string()),
            old_object: None,
            extra: None,
        }
    }

    pub fn parse<T: DeserializeOwned>(&self) -> serde_json::Result<Option<T>> {
        self.object.as_deref().map(crate::parse_object).transpose()
    }

    pub fn parse_old<T: DeserializeOwned>(&self) -> serde_json::Result<Option<T>> {
        self.old_object.as_deref().map(crate::parse_object).transpose()
    }
}

/// Leaves the objects out, since they may hold secrets.
impl fmt::Debug for Review {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.operation, self.target)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ruling {
    /// Why the write is refused, or none to let it through.
    pub denial: Option<String>,
    /// The operations of a JSON patch (RFC 6902).
    pub patch: Vec<Value>,
    pub warnings: Vec<String>,
    /// What the call reported for its named policies. They are not in `denial` or `warnings`.
    pub results: Vec<PolicyResult>,
}

impl Ruling {
    pub fn allow() -> Self {
        Self::default()
    }

    pub fn deny(reason: impl Into<String>) -> Self {
        Self { denial: Some(reason.into()), ..Self::default() }
    }

    /// Adds an operation to the patch. It needs the verb `mutate` on the object's kind.
    #[must_use]
    pub fn patch(mut self, operation: Value) -> Self {
        self.patch.push(operation);
        self
    }

    #[must_use]
    pub fn warn(mut self, warning: impl Into<String>) -> Self {
        self.warnings.push(warning.into());
        self
    }

    /// Whether the plugin or one of its policies refuses the write, before any mode or exemption is applied.
    pub fn refuses(&self) -> bool {
        self.denial.is_some() || self.results.iter().any(PolicyResult::refuses)
    }

    /// All the reasons for which it [refuses](Ruling::refuses).
    pub fn refusal(&self) -> Option<String> {
        let results = self.results.iter().filter(|result| result.refuses()).map(PolicyResult::worded);
        self.refuses().then(|| self.denial.iter().cloned().chain(results).collect::<Vec<_>>().join("; "))
    }

    /// The plugin's warnings, and those of its policies.
    pub fn all_warnings(&self) -> Vec<String> {
        let results = self.results.iter().filter(|result| result.warns()).map(PolicyResult::worded);
        self.warnings.iter().cloned().chain(results).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unpacked_question_keeps_nothing_of_the_last() {
        let full = Question {
            domain: "domain".into(),
            subject: Subject { user: "zoë".into(), groups: vec!["a".into(), String::new(), "c".into()] },
            verb: "verb".into(),
            group: "group".into(),
            resource: "resource".into(),
            subresource: "subresource".into(),
            namespace: "namespace".into(),
            name: "name".into(),
            path: "path".into(),
            extra: Some("{}".into()),
        };
        let mut question = Question::default();
        for next in [full.clone(), Question::default(), full] {
            question.unpack(next.pack().items());
            assert_eq!(question, next);
        }
    }
}
