//! Who may do what, according to the plugins and the API server.

use reeve_contract::{KUBERNETES, Question, Subject};
use reeve_core::Failure;
use reeve_engine::{Decisions, Opinion, VerdictKind};
use reeve_sources::Kubernetes;
use serde::Serialize;
use serde_json::json;

use crate::{error::Error, target::Target};

/// The API server allows this group everything, before it asks any authorizer.
const MASTERS: &str = "system:masters";
/// Roles write a subresource as `pods/exec`. Here, as in kubectl, that means a pod named exec.
const SUBRESOURCES: [&str; 9] =
    ["attach", "eviction", "exec", "log", "portforward", "proxy", "scale", "status", "token"];

/// A request, as kubectl spells it.
pub struct Access {
    pub verb: String,
    /// `RESOURCE`, `RESOURCE/NAME` or a URL path.
    pub resource: String,
    pub subresource: Option<String>,
    /// None for every namespace at once.
    pub namespace: Option<String>,
}

pub struct Authorizers<'a> {
    pub plugins: &'a Decisions,
    /// The API server has the last word, since it may not ask Reeve at all, or not about everyone.
    pub server: Option<&'a Kubernetes>,
}

#[derive(Serialize)]
pub struct Answer {
    pub allowed: bool,
    verdict: VerdictKind,
    pub reason: String,
    user: String,
    groups: Vec<String>,
    opinions: Vec<Opinion>,
}

#[derive(Serialize)]
pub struct Allowed {
    pub kind: &'static str,
    pub name: String,
    pub reason: String,
}

impl Access {
    /// The question has no subject yet.
    pub fn question(self, target: &Target, note: impl Fn(String)) -> Result<Question, Error> {
        let question = Question { domain: KUBERNETES.into(), verb: self.verb, ..Question::default() };
        if self.resource.starts_with('/') {
            return match self.subresource {
                Some(_) => Err(Error::SubresourceOfPath),
                None => Ok(Question { path: self.resource, ..question }),
            };
        }
        let (resource, name) = self.resource.split_once('/').unwrap_or((&self.resource, ""));
        if self.subresource.is_none() && SUBRESOURCES.contains(&name) {
            note(format!("{name} is taken to be an object's name; for the subresource, give --subresource {name}"));
        }
        let (plural, group, is_namespaced) = match target.resources.named(resource) {
            Some(known) => (&*known.plural, &*known.group, known.namespaced),
            None => {
                // Rules may name what no server serves, such as `users` to impersonate.
                if !resource.contains(['*', '.']) && !["users", "groups"].contains(&resource) {
                    note(format!("{resource} is not a known resource, so it is taken to be in the core group"));
                }
                let (plural, group) =
                    resource.split_once('.').unwrap_or((resource, if resource == "*" { "*" } else { "" }));
                (plural, group, !["users", "groups"].contains(&resource))
            }
        };
        let namespace = match (plural, group) {
            // To the API server, a Namespace is in itself.
            ("namespaces", "") => name,
            _ if is_namespaced => self.namespace.as_deref().unwrap_or_default(),
            _ => "",
        };
        let [resource, group, namespace, name] = [plural, group, namespace, name].map(str::to_owned);
        Ok(Question { resource, group, namespace, name, subresource: self.subresource.unwrap_or_default(), ..question })
    }
}

impl Authorizers<'_> {
    /// With no user and no groups, it asks about the kubeconfig's user.
    pub async fn can_i(
        &self,
        question: Question,
        target: &Target,
        user: Option<String>,
        groups: Vec<String>,
        note: impl Fn(String),
    ) -> Result<Answer, Error> {
        let is_own = user.is_none() && groups.is_empty();
        let subject = if is_own {
            let identity =
                target.cluster.as_ref().ok_or(Error::NoSubject)?.identity().await.map_err(Error::Identity)?;
            Subject { user: identity.username, groups: identity.groups }
        } else {
            impersonated(user.unwrap_or_default(), groups)
        };
        let question = Question { subject, ..question };
        let decision = self.plugins.authorize(&question)?;
        let (mut verdict, mut reason) = match (decision.verdict(), decision.detail()) {
            _ if question.subject.groups.iter().any(|group| group == MASTERS) => {
                (VerdictKind::Allow, format!("the group {MASTERS} bypasses every authorizer"))
            }
            (VerdictKind::NoOpinion, reason) if reason.is_empty() => {
                (VerdictKind::NoOpinion, "nothing allows it".into())
            }
            answer => answer,
        };
        if let Some(server) = self.server {
            match ask_server(server, &question, is_own).await {
                Ok(answer) if (answer.0 == VerdictKind::Allow) != (verdict == VerdictKind::Allow) => {
                    let word = if verdict == VerdictKind::Allow { "yes" } else { "no" };
                    note(format!(
                        "the plugins here would say {word} ({reason}), but the API server doesn't go by them"
                    ));
                    (verdict, reason) = answer;
                }
                Ok(_) => {}
                Err(failure) => note(server_not_asked(&failure)),
            }
        }

        let Subject { user, groups } = question.subject;
        Ok(Answer {
            allowed: verdict == VerdictKind::Allow,
            verdict,
            reason,
            user,
            groups,
            opinions: decision.opinions,
        })
    }

    pub async fn who_can(&self, question: &Question, note: impl Fn(String)) -> Result<Vec<Allowed>, Error> {
        let ask = |question: &Question| match self.plugins.authorize(question)? {
            decision if decision.verdict() == VerdictKind::Failed => Err(Error::PluginFailed(decision.detail())),
            decision => Ok(decision),
        };
        let mut server = self.server;
        let mut allowed = Vec::new();
        for known in self.plugins.subjects(KUBERNETES) {
            let (kind, name, alone) = match known.split_once(':') {
                Some(("group", name)) => ("Group", name, Subject { user: String::new(), groups: vec![name.into()] }),
                Some(("user", name)) => {
                    let kind = if name.starts_with("system:serviceaccount:") { "ServiceAccount" } else { "User" };
                    (kind, name, Subject { user: name.into(), groups: Vec::new() })
                }
                _ => continue,
            };
            // Ask about the subject alone first, so that a right that everyone has is listed only once. Then ask
            // with the groups that it always has, in case one of those is denied.
            let whole =
                Question { subject: impersonated(alone.user.clone(), alone.groups.clone()), ..question.clone() };
            let decision = ask(&Question { subject: alone, ..question.clone() })?;
            if decision.verdict() == VerdictKind::NoOpinion {
                continue;
            }
            let is_allowed = decision.verdict() == VerdictKind::Allow && ask(&whole)?.verdict() == VerdictKind::Allow;
            let mut reason = is_allowed.then(|| decision.detail());
            if let Some(cluster) = server {
                match ask_server(cluster, &whole, false).await {
                    Ok((VerdictKind::Allow, servers)) => reason = reason.or(Some(servers)),
                    Ok(_) => reason = None,
                    Err(failure) => {
                        note(server_not_asked(&failure));
                        server = None;
                    }
                }
            }
            allowed.extend(reason.map(|reason| Allowed { kind, name: name.into(), reason }));
        }
        allowed.sort_by_key(|one| one.kind);

        if !allowed.iter().any(|one| one.kind == "Group" && one.name == MASTERS) {
            note(format!("the group {MASTERS} can too, since it bypasses every authorizer"));
        }
        Ok(allowed)
    }
}

/// Adds the groups that the API server adds to a user whom someone impersonates.
pub(crate) fn impersonated(user: String, mut groups: Vec<String>) -> Subject {
    let account = user.strip_prefix("system:serviceaccount:").and_then(|account| account.split_once(':'));
    if let Some((namespace, _)) = account.filter(|_| groups.is_empty()) {
        groups = vec!["system:serviceaccounts".into(), format!("system:serviceaccounts:{namespace}")];
    }
    let implied = if user == "system:anonymous" { "system:unauthenticated" } else { "system:authenticated" };
    if !groups.iter().any(|group| group == implied || group == "system:unauthenticated") {
        groups.push(implied.into());
    }
    Subject { user, groups }
}

/// The API server's own verdict, with its reason. With `is_own`, the subject is the kubeconfig's user, who needs no
/// right to ask.
async fn ask_server(server: &Kubernetes, question: &Question, is_own: bool) -> Result<(VerdictKind, String), Failure> {
    let Question { subject, verb, group, resource, subresource, namespace, name, path, .. } = question;
    let mut spec = if is_own { json!({}) } else { json!({"user": subject.user, "groups": subject.groups}) };
    if path.is_empty() {
        spec["resourceAttributes"] = json!({
            "verb": verb, "group": group, "resource": resource, "subresource": subresource, "namespace": namespace, "name": name,
        });
    } else {
        spec["nonResourceAttributes"] = json!({"verb": verb, "path": path});
    }
    let status = server.review(&spec).await?;
    let (verdict, fallback) = match (status["allowed"] == true, status["denied"] == true) {
        (true, _) => (VerdictKind::Allow, "it is allowed"),
        (_, true) => (VerdictKind::Deny, "it is denied"),
        _ => (VerdictKind::NoOpinion, "nothing allows it"),
    };
    let reason = status["reason"].as_str().or(status["evaluationError"].as_str()).unwrap_or(fallback);
    Ok((verdict, format!("the API server: {reason}")))
}

fn server_not_asked(failure: &Failure) -> String {
    format!("can't ask the API server, so this is the plugins' answer, and the server's may differ: {failure}")
}
