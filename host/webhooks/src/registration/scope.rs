//! Writes plugins' `match`es as a webhook's selectors and conditions.
//!
//! The result may send more than the plugins need, since the engine checks each `match` again. It never sends less.

use reeve_contract::Admits;
use reeve_core::{Match, Pattern, carries_labels};
use serde_json::{Value, json};

use super::desired::NAME_LABEL;

/// The API server refuses an expression of 100,000 characters, and with it the whole configuration.
const MAX_CONDITION_BYTES: usize = 32 << 10;

/// The first three are items of `matchExpressions`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Filter {
    pub namespace_names: Vec<Value>,
    pub namespace_labels: Vec<Value>,
    pub object_labels: Vec<Value>,
    pub conditions: Vec<Value>,
}

impl Filter {
    /// It sends what any of the scopes includes, or with none, everything.
    pub(super) fn of(scopes: &[Match], rules: &[Admits]) -> Self {
        let mut filter = Self {
            namespace_labels: common(scopes, |scope| scope.namespace_selector.expressions()),
            ..Self::default()
        };
        let has_labels = rules.iter().all(carries_labels);
        if has_labels {
            filter.object_labels = common(scopes, |scope| scope.object_selector.expressions());
        }
        let condition = match scopes {
            [scope] => condition(&filter.take_names(scope)).filter(fits),
            _ if has_labels => any_of(scopes, |scope| with_labels(scope, &filter.object_labels)),
            _ => any_of(scopes, condition),
        };
        filter.conditions.extend(condition.map(|condition| json!({"name": "match", "expression": condition})));
        filter
    }

    /// The API server judges an update of a Namespace only by its new labels, and so skips the one that removes a
    /// selected label. This filter catches that, since an `objectSelector` goes by the old labels too. It leaves out
    /// what the main filter sends, or a mutation that must not repeat would run twice.
    pub(super) fn for_relabelled_namespaces(&self) -> Option<Self> {
        if self.namespace_labels.is_empty() {
            return None;
        }
        let mut filter = self.clone();
        filter.object_labels = std::mem::take(&mut filter.namespace_labels);
        let is_selected = are_met_by("object", &self.namespace_labels);
        let condition = Some(format!("!({is_selected})")).filter(fits);
        filter.conditions.extend(condition.map(|condition| json!({"name": "relabelled", "expression": condition})));
        Some(filter)
    }

    /// Puts the names of namespaces that have no wildcard into the selector. Returns what is left for a condition.
    fn take_names(&mut self, scope: &Match) -> Match {
        let mut rest = scope.clone();
        if let Some(names) = rest.namespaces.take_if(|names| names.iter().all(Pattern::is_literal)) {
            self.namespace_names.push(json!({"key": NAME_LABEL, "operator": "In", "values": names}));
        }
        let names = Vec::from_iter(rest.exclude_namespaces.extract_if(.., |name| name.is_literal()));
        if !names.is_empty() {
            self.namespace_names.push(json!({"key": NAME_LABEL, "operator": "NotIn", "values": names}));
        }
        rest
    }
}

fn fits(condition: &impl AsRef<str>) -> bool {
    condition.as_ref().len() <= MAX_CONDITION_BYTES
}

/// Items of `matchExpressions`, as CEL on one of an AdmissionReview's objects.
fn are_met_by(object: &str, expressions: &[Value]) -> String {
    let labels = format!("{object}.metadata.labels");
    let is_met = |expression: &Value| {
        let (key, values) = (&expression["key"], &expression["values"]);
        let exists = format!("has({labels}) && {key} in {labels}");
        match expression["operator"].as_str() {
            Some("In") => format!("({exists} && {labels}[{key}] in {values})"),
            Some("NotIn") => format!("!({exists} && {labels}[{key}] in {values})"),
            Some("Exists") => format!("({exists})"),
            _ => format!("!({exists})"),
        }
    };
    Vec::from_iter(expressions.iter().map(is_met)).join(" && ")
}

/// A scope's [`condition`] and its `objectSelector`, unless the webhook's own selector has all of that.
fn with_labels(scope: &Match, selected: &[Value]) -> Option<String> {
    let expressions = scope.object_selector.expressions();
    let is_selected = |object| format!("({object} != null && {})", are_met_by(object, &expressions));
    let labels = (!expressions.iter().all(|expression| selected.contains(expression)))
        .then(|| format!("({} || {})", is_selected("object"), is_selected("oldObject")));
    condition(scope).into_iter().chain(labels).reduce(|first, second| format!("{first} && {second}"))
}

/// A selector has no "or", so it can hold only what every scope asks for.
fn common(scopes: &[Match], expressions: fn(&Match) -> Vec<Value>) -> Vec<Value> {
    let mut shared = scopes.first().map(expressions).unwrap_or_default();
    shared.retain(|expression| scopes.iter().all(|scope| expressions(scope).contains(expression)));
    shared
}

pub(super) fn any_of(scopes: &[Match], condition: impl Fn(&Match) -> Option<String>) -> Option<String> {
    let each: Vec<_> = scopes.iter().map(condition).collect::<Option<_>>()?;
    (!each.is_empty()).then(|| each.join(" || ")).filter(fits)
}

/// CEL on an AdmissionReview, for all of a scope but its selectors. None if that leaves nothing.
pub(super) fn condition(scope: &Match) -> Option<String> {
    let in_namespace = |holds: String| format!(r#"(!has(request.namespace) || request.namespace == "" || {holds})"#);
    let listed = is_any("request.namespace", scope.namespaces.as_deref().unwrap_or_default());
    let unlisted = is_any("request.namespace", &scope.exclude_namespaces).map(|is_excluded| format!("!{is_excluded}"));
    let user = is_any("request.userInfo.username", &scope.exclude_users)
        .map(|is_excluded| format!("!(has(request.userInfo.username) && {is_excluded})"));
    let group = is_any("group", &scope.exclude_groups).map(|is_excluded| {
        format!("!(has(request.userInfo.groups) && request.userInfo.groups.exists(group, {is_excluded}))")
    });
    let parts =
        Vec::from_iter([listed.map(in_namespace), unlisted.map(in_namespace), user, group].into_iter().flatten());
    (!parts.is_empty()).then(|| parts.join(" && "))
}

/// A JSON string is a CEL string, so names stay text. None for no patterns.
fn is_any(variable: &str, patterns: &[Pattern]) -> Option<String> {
    let (names, wildcards): (Vec<_>, Vec<_>) = patterns.iter().partition(|pattern| pattern.is_literal());
    let is_named = (!names.is_empty()).then(|| format!("{variable} in {}", json!(names)));
    let fits = wildcards.into_iter().map(|pattern| match pattern.as_str().split_once('*') {
        Some((start, "")) => format!("{variable}.startsWith({})", json!(start)),
        _ => format!("{variable}.matches({})", json!(regex(pattern))),
    });
    let tests = Vec::from_iter(is_named.into_iter().chain(fits));
    (!tests.is_empty()).then(|| format!("({})", tests.join(" || ")))
}

fn regex(pattern: &Pattern) -> String {
    let mut regex = String::from("(?s)^");
    for character in pattern.as_str().chars() {
        match character {
            '*' => regex.push_str(".*"),
            _ if character.is_ascii_punctuation() => regex.extend(['\\', character]),
            _ => regex.push(character),
        }
    }
    regex + "$"
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filter(resource: &str, scopes: Value) -> Filter {
        Filter::of(&serde_json::from_value::<Vec<_>>(scopes).unwrap(), &[Admits::writes("", [resource])])
    }

    fn is_in(key: &str, values: &[&str]) -> Value {
        json!({"key": key, "operator": "In", "values": values})
    }

    #[test]
    fn whole_names_and_labels_need_no_condition() {
        let labels = json!({"matchLabels": {"env": "prod"}});
        let scopes = json!([{"namespaces": ["a", "b"], "namespaceSelector": labels, "objectSelector": labels}]);
        let expected = Filter {
            namespace_names: vec![is_in(NAME_LABEL, &["a", "b"])],
            namespace_labels: vec![is_in("env", &["prod"])],
            object_labels: vec![is_in("env", &["prod"])],
            conditions: Vec::new(),
        };
        assert_eq!(filter("pods", scopes.clone()), expected);
        assert_eq!(filter("pods/*", scopes), Filter { object_labels: Vec::new(), ..expected });
    }

    #[test]
    fn a_shared_webhook_sends_whatever_any_of_its_plugins_needs() {
        let scope = |team: &str| json!({"namespaces": [team], "namespaceSelector": {"matchLabels": {"env": "prod", "team": team}}});
        let shared = filter("pods", json!([scope("a"), scope("b")]));
        assert_eq!((shared.namespace_names, shared.namespace_labels), (vec![], vec![is_in("env", &["prod"])]));
        let condition = shared.conditions[0]["expression"].as_str().unwrap();
        assert!(condition.contains(r#"in ["a"])) || (!has"#) && condition.ends_with(r#"in ["b"]))"#), "{condition}");

        let by_label = json!([scope("a"), {"objectSelector": {"matchLabels": {"a": "b"}}}]);
        let condition = filter("pods", by_label.clone()).conditions[0]["expression"].as_str().unwrap().to_owned();
        assert!(condition.ends_with(r#"oldObject.metadata.labels["a"] in ["b"])))"#), "{condition}");
        assert_eq!(filter("pods/*", by_label), Filter::default());
    }

    #[test]
    fn a_namespace_whose_new_labels_are_selected_is_sent_only_once() {
        let absent = json!({"key": "old", "operator": "DoesNotExist"});
        let selector = json!({"matchLabels": {"env": "prod"}, "matchExpressions": [absent]});
        let twin = filter("namespaces", json!([{"namespaceSelector": selector}])).for_relabelled_namespaces().unwrap();
        assert_eq!(
            twin.conditions[0]["expression"].as_str().unwrap().replace("object.metadata.labels", "L"),
            r#"!((has(L) && "env" in L && L["env"] in ["prod"]) && !(has(L) && "old" in L))"#
        );
    }

    #[test]
    fn a_name_stays_text_in_a_condition() {
        let patterns = [r#"a" || true"#, "ci:*", r#"*@a.b"\"#].map(|text| Pattern::from(text.to_owned()));
        assert_eq!(
            is_any("user", &patterns).unwrap(),
            r#"(user in ["a\" || true"] || user.startsWith("ci:") || user.matches("(?s)^.*\\@a\\.b\\\"\\\\$"))"#
        );
    }

    #[test]
    fn a_condition_that_is_too_long_is_left_to_the_engine() {
        assert_eq!(filter("pods", json!([{"excludeUsers": vec!["a".repeat(1000); 100]}])), Filter::default());
    }
}
