//! What the API server asked its authorizers about a request.

use reeve_contract::{KUBERNETES, Question};
use serde_json::{Map, Value, json};

use crate::{
    Gap, LoggedRequest,
    event::{Event, Target, User},
    selector,
};

const AUTHENTICATION: &str = "authentication.k8s.io";

impl LoggedRequest {
    /// Why [`LoggedRequest::questions`] may not be what was asked.
    pub fn gap_in_questions(&self) -> Option<Gap> {
        let event = &self.event;
        if event.is_unfinished() {
            return Some(Gap::NoResponse);
        }
        let message = event.response_status.as_ref().map_or("", |status| &status.message);
        let is_refused_early = event.code() == 403 && event.was_authorized().is_none();
        (is_refused_early && (message.is_empty() || message.contains("cannot impersonate")))
            .then_some(Gap::RefusedImpersonation)
    }

    /// In the order in which they were asked, each with whether it was allowed, if the log says.
    pub fn questions(&self) -> Vec<(Question, Option<bool>)> {
        let (event, mut questions) = (&self.event, Vec::new());
        if !self.has_reached_authorization() {
            return questions;
        }
        if let Some(impersonated) = &event.impersonated_user {
            let asked = impersonation(impersonated).into_iter();
            questions
                .extend(asked.map(|target| (question(&event.user, "impersonate", &target, Map::new()), Some(true))));
        }
        let user = event.acting_user();
        let Some(logged) = &event.object_ref else {
            let question = question(user, &event.verb, &Target::default(), Map::new());
            questions.push((Question { path: event.path().into_owned(), ..question }, event.was_authorized()));
            return questions;
        };
        // The name of a new object is in the body, which authorizers don't see.
        let is_named = event.verb != "create" || !logged.subresource.is_empty();
        let target = Target {
            namespace: event.namespace(logged).to_owned(),
            name: if is_named { logged.name.clone() } else { String::new() },
            ..logged.clone()
        };
        questions.push((question(user, &event.verb, &target, selectors(event)), event.was_authorized()));
        if event.code() == 201 && matches!(&*event.verb, "update" | "patch") {
            questions.push((question(user, "create", &target, Map::new()), Some(true)));
        }
        questions
    }
}

fn question(user: &User, verb: &str, target: &Target, mut extra: Map<String, Value>) -> Question {
    let texts = [("uid", &user.uid), ("version", &target.api_version)].into_iter().filter(|(_, text)| !text.is_empty());
    extra.extend(texts.map(|(key, text)| (key.to_owned(), json!(text))));
    extra.extend(user.extra.as_ref().map(|more| ("extra".to_owned(), json!(more))));
    let Target { api_group, resource, subresource, namespace, name, .. } = target.clone();
    Question {
        domain: KUBERNETES.into(),
        subject: user.subject(),
        verb: verb.into(),
        group: api_group,
        resource,
        subresource,
        namespace,
        name,
        path: String::new(),
        extra: (!extra.is_empty()).then(|| Value::Object(extra).to_string()),
    }
}

fn selectors(event: &Event) -> Map<String, Value> {
    let mut extra = Map::new();
    if matches!(&*event.verb, "list" | "watch" | "deletecollection") {
        for name in ["fieldSelector", "labelSelector"] {
            let requirements = event.parameters(name).next().map(|text| selector::requirements(&text));
            let requirements = requirements.filter(|requirements| !requirements.is_empty());
            extra.extend(requirements.map(|requirements| (name.to_owned(), json!({"requirements": requirements}))));
        }
    }
    extra
}

/// What one must be allowed to `impersonate`, to act as this user.
fn impersonation(user: &User) -> Vec<Target> {
    let target = |group: &str, resource: &str, name: &str| Target {
        api_group: group.into(),
        api_version: if group.is_empty() { "" } else { "v1" }.into(),
        resource: resource.into(),
        name: name.into(),
        ..Target::default()
    };
    let account = user.username.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split_once(':'));
    let mut targets = vec![match account {
        Some((namespace, name)) => Target { namespace: namespace.into(), ..target("", "serviceaccounts", name) },
        None => target("", "users", &user.username),
    }];
    // The API server adds these groups by itself.
    let is_added = |group: &&String| {
        let of_account = |(namespace, _)| match group.strip_prefix("system:serviceaccounts") {
            Some(rest) => rest.is_empty() || rest.strip_prefix(':') == Some(namespace),
            None => false,
        };
        matches!(&***group, "system:authenticated" | "system:unauthenticated") || account.is_some_and(of_account)
    };
    let groups = user.groups.iter().flatten().filter(|group| !is_added(group));
    targets.extend(groups.map(|group| target("", "groups", group)));
    for (key, values) in user.extra.iter().flatten() {
        let of_value =
            |value: &String| Target { subresource: key.clone(), ..target(AUTHENTICATION, "userextras", value) };
        targets.extend(values.iter().map(of_value));
    }
    targets.extend((!user.uid.is_empty()).then(|| target(AUTHENTICATION, "uids", &user.uid)));
    targets
}
