//! Divides a group's requests among webhooks, where one webhook can't say what its plugins' `match`es do.
//!
//! Mutators of one resource must be called together, in order of name. But a selector has no "or", a condition can't see
//! a namespace's labels, and a webhook has one failure policy. So each part takes some of the requests, and asks all
//! of the plugins. The parts differ only in what no mutation can change, so a request goes to at most one.

use reeve_core::Match;
use reeve_engine::{Strength, WebhookGroup};
use serde_json::{Value, json};

use super::scope::{Filter, any_of, condition};

/// The API server matches each write against every webhook. Past this, one webhook sends more than is needed.
const MAX_CELLS: usize = 16;

#[derive(Clone, Debug)]
pub(super) struct Part {
    /// Ends the webhook's name.
    pub suffix: String,
    /// The `scope` of its rules.
    pub objects: &'static str,
    pub fails_closed: bool,
    pub filter: Filter,
}

/// The namespaces whose labels meet some expressions, and the scopes that may include them.
#[derive(Clone)]
struct Cell {
    labels: Vec<Value>,
    scopes: Vec<Match>,
    /// Those in which a request must fail when Reeve can't be asked.
    strict: Vec<Match>,
}

pub(super) fn of(group: &WebhookGroup) -> Vec<Part> {
    let scopes = if group.scopes.is_empty() { vec![Match::default()] } else { group.scopes.clone() };
    let strict = match group.strength {
        Strength::FailsClosed if group.strict_scopes.is_empty() => scopes.clone(),
        _ => group.strict_scopes.clone(),
    };
    let filter = Filter::of(&scopes, &group.rules);
    let whole = Cell { labels: filter.namespace_labels.clone(), scopes, strict };
    let is_divisible = group.strength != Strength::Mirrors && whole.open_expression().is_some();
    let Some(cells) = is_divisible.then(|| whole.divided()).flatten() else {
        return whole.parts("", "*", filter);
    };
    // Every `namespaceSelector` matches an object that is in no namespace, and a Namespace's labels can be mutated.
    let mut parts = whole.parts("-cluster", "Cluster", filter);
    for (position, cell) in cells.iter().enumerate() {
        let filter = Filter { namespace_labels: cell.labels.clone(), ..Filter::of(&cell.scopes, &group.rules) };
        parts.extend(cell.parts(&format!("-labels{}", position + 1), "Namespaced", filter));
    }
    parts
}

impl Cell {
    /// An expression on which it still depends whether a request is sent, or whether it fails closed.
    fn open_expression(&self) -> Option<Value> {
        let open =
            |scope: &Match| scope.namespace_selector.expressions().into_iter().find(|it| !self.labels.contains(it));
        let takes_all =
            |scope: &Match| open(scope).is_none() && condition(scope).is_none() && scope.object_selector.is_empty();
        let undecided = |scopes: &[Match]| scopes.iter().find_map(open).filter(|_| !scopes.iter().any(takes_all));
        undecided(&self.strict).or_else(|| undecided(&self.scopes))
    }

    /// None if there would be too many.
    fn divided(&self) -> Option<Vec<Self>> {
        let (mut cells, mut undivided) = (Vec::new(), vec![self.clone()]);
        while let Some(cell) = undivided.pop() {
            match cell.open_expression() {
                _ if cell.scopes.is_empty() => {}
                Some(expression) => undivided.extend([cell.without(&expression), cell.with(expression)]),
                None if cells.len() == MAX_CELLS => return None,
                None => cells.push(cell),
            }
        }
        Some(cells)
    }

    fn with(&self, expression: Value) -> Self {
        let mut cell = self.clone();
        let opposite = opposite_of(&expression);
        for scopes in [&mut cell.scopes, &mut cell.strict] {
            scopes.retain(|scope| !scope.namespace_selector.expressions().contains(&opposite));
        }
        cell.labels.push(expression);
        cell
    }

    fn without(&self, expression: &Value) -> Self {
        self.with(opposite_of(expression))
    }

    /// One part, or two if only some of its requests fail closed.
    fn parts(&self, suffix: &str, objects: &'static str, filter: Filter) -> Vec<Part> {
        let mut main = Part { suffix: suffix.into(), objects, fails_closed: !self.strict.is_empty(), filter };
        let Some(is_strict) = any_of(&self.strict, condition).filter(|_| self.strict != self.scopes) else {
            return vec![main];
        };
        let mut lenient = Part { suffix: format!("{suffix}-lenient"), fails_closed: false, ..main.clone() };
        lenient.filter.conditions.push(json!({"name": "lenient", "expression": format!("!({is_strict})")}));
        main.filter.conditions.push(json!({"name": "strict", "expression": is_strict}));
        vec![main, lenient]
    }
}

fn opposite_of(expression: &Value) -> Value {
    let mut opposite = expression.clone();
    opposite["operator"] = json!(match expression["operator"].as_str() {
        Some("In") => "NotIn",
        Some("NotIn") => "In",
        Some("Exists") => "DoesNotExist",
        _ => "Exists",
    });
    opposite
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use reeve_contract::Admits;
    use reeve_core::LabelSelector;

    use super::*;

    fn selecting(labels: Value) -> Match {
        serde_json::from_value(json!({"namespaceSelector": {"matchLabels": labels}})).unwrap()
    }

    fn parts(scopes: &[Match], strict_scopes: &[Match]) -> Vec<Part> {
        let group = WebhookGroup::new(Strength::FailsClosed, vec![Admits::writes("", ["pods"])], &Match::default());
        of(&WebhookGroup { scopes: scopes.to_vec(), strict_scopes: strict_scopes.to_vec(), ..group })
    }

    /// For each part that is sent the pods of a namespace with these labels, whether it fails closed.
    fn sent(parts: &[Part], labels: &BTreeMap<String, String>) -> Vec<bool> {
        let selects = |part: &&Part| {
            let selector = json!({"matchExpressions": part.filter.namespace_labels});
            part.objects != "Cluster" && serde_json::from_value::<LabelSelector>(selector).unwrap().matches(labels)
        };
        parts.iter().filter(selects).map(|part| part.fails_closed).collect()
    }

    #[test]
    fn a_request_is_sent_once_if_any_selector_has_it_and_fails_closed_only_if_a_strict_one_does() {
        let absent = json!({"namespaceSelector": {"matchExpressions": [{"key": "c", "operator": "DoesNotExist"}]}});
        let all = [
            selecting(json!({"a": "1"})),
            selecting(json!({"a": "2", "b": "1"})),
            selecting(json!({"b": "1", "c": "1"})),
            serde_json::from_value(absent).unwrap(),
        ];
        let subset =
            |bits: usize| Vec::from_iter((0..all.len()).filter(|at| bits >> at & 1 == 1).map(|at| all[at].clone()));
        for (scopes, strict) in (0..16).flat_map(|scopes| (0..16).map(move |strict| (scopes, strict))) {
            if scopes != 0 && strict & !scopes != 0 {
                continue;
            }
            let (scopes, strict) = (subset(scopes), subset(strict));
            let parts = parts(&scopes, &strict);
            for values in 0..27 {
                let labels =
                    [("a", values % 3), ("b", values / 3 % 3), ("c", values / 9)].into_iter().filter(|it| it.1 > 0);
                let labels = BTreeMap::from_iter(labels.map(|(key, value)| (key.to_owned(), value.to_string())));
                let has =
                    |list: &[Match]| list.is_empty() || list.iter().any(|it| it.namespace_selector.matches(&labels));
                let expected = Vec::from_iter(has(&scopes).then(|| has(&strict)));
                assert_eq!(sent(&parts, &labels), expected, "{labels:?} in {parts:#?}");
            }
        }
    }

    #[test]
    fn names_need_only_a_condition_and_too_many_selectors_share_a_webhook() {
        let shop: Match = serde_json::from_value(json!({"namespaces": ["shop"]})).unwrap();
        let summary = |parts: Vec<Part>| Vec::from_iter(parts.into_iter().map(|it| (it.suffix, it.fails_closed)));
        assert_eq!(summary(parts(&[], &[shop])), [(String::new(), true), ("-lenient".into(), false)]);
        let many = Vec::from_iter((0..=MAX_CELLS).map(|team| selecting(json!({"team": team.to_string()}))));
        assert_eq!(summary(parts(&many, &[])), [(String::new(), true)]);
        assert_eq!(parts(&many[1..], &[]).len(), MAX_CELLS + 1);
    }
}
