//! Answers an operator's query from what the audit has posted, so that nothing is read from the cluster.

use std::{collections::BTreeMap, rc::Rc, sync::Arc};

use reeve_core::Reference;
use reeve_engine::{
    Filter, ViolationList, ViolationPage, ViolationQuery, ViolationRow, Violations, namespace_choice, policy_choice,
};

use crate::{
    board::Board,
    content::{Listed, Outcome},
};

pub(crate) struct Search(pub Arc<Board>);

/// A result, with the fields that it is filtered and sorted by.
struct Row<'a> {
    namespace: &'a str,
    policy: Rc<str>,
    kind: Rc<str>,
    name: &'a str,
    listed: &'a Listed,
}

/// Thousands of rows share a few policies and kinds, whose names are made once.
#[derive(Default)]
struct Names<'a>(BTreeMap<[&'a str; 2], Rc<str>>);

impl<'a> Names<'a> {
    fn of(&mut self, parts: [&'a str; 2], make: impl FnOnce() -> String) -> Rc<str> {
        self.0.entry(parts).or_insert_with(|| make().into()).clone()
    }
}

impl ViolationList for Search {
    fn find(&self, query: &ViolationQuery) -> Violations {
        // The lock is let go before the work, since the audit needs it.
        let Some((contents, current)) = self.0.lock().audited() else { return Violations::Waiting };
        let ViolationQuery { q, namespace, policy, result, severity, kind, offset, limit } = query;
        let wanted =
            [("namespace", namespace), ("policy", policy), ("result", result), ("severity", severity), ("kind", kind)];
        let mut filter = Filter::new(q, wanted.map(|(field, value)| (field, value.as_str())));
        let (mut policies, mut kinds) = Default::default();
        let all =
            contents.iter().flat_map(|content| &content.results).map(|it| Row::new(it, &mut policies, &mut kinds));
        let mut found = Vec::from_iter(all.filter(|row| row.passes(&mut filter)));
        let (matching, end) = (found.len(), offset.saturating_add(ViolationQuery::MAX_LIMIT.min(*limit)));
        // Only the namespaces that reach into the page are put in order.
        found.sort_by_key(|row| row.namespace);
        let mut start = 0;
        for rows in found.chunk_by_mut(|a, b| a.namespace == b.namespace) {
            if start < end && start + rows.len() > *offset {
                rows.sort_by(|a, b| a.key().cmp(&b.key()));
            }
            start += rows.len();
        }
        Violations::Listed(ViolationPage {
            current,
            total: contents.iter().map(|content| content.results.len()).sum(),
            matching,
            offset: *offset,
            facets: filter.facets(),
            rows: found.into_iter().take(end).skip(*offset).map(Row::shown).collect(),
        })
    }
}

impl<'a> Row<'a> {
    fn new(listed: &'a Listed, policies: &mut Names<'a>, kinds: &mut Names<'a>) -> Self {
        let (subject, entry) = (listed.subject.as_deref(), &listed.entry);
        let plugin = if entry.plugin.is_empty() { "reeve" } else { &entry.plugin };
        let resource = subject.map(|subject| &subject.resource);
        let kind = resource.map_or(["", ""], |resource| [&*resource.kind, &*resource.group]);
        Self {
            namespace: subject.map_or("", |subject| subject.name.namespace()),
            policy: policies.of([plugin, &entry.policy], || policy_choice(plugin, &entry.policy)),
            kind: kinds.of(kind, || resource.map(|resource| resource.to_kind().qualified()).unwrap_or_default()),
            name: subject.map_or("", |subject| subject.name.name()),
            listed,
        }
    }

    fn key(&self) -> [&str; 3] {
        [&self.policy, &self.kind, self.name]
    }

    /// OpenReports has no word of its own for what an exemption covers.
    fn result(&self) -> &'static str {
        if self.listed.entry.outcome == Outcome::Skip { "exempt" } else { self.listed.entry.outcome.as_str() }
    }

    fn passes(&self, filter: &mut Filter<5>) -> bool {
        let entry = &self.listed.entry;
        filter.passes(
            [namespace_choice(self.namespace), &self.policy, self.result(), &entry.severity, &self.kind],
            &[self.name, &entry.rule, &entry.message, &entry.mode, &entry.category, &entry.exemption],
        )
    }

    fn shown(self) -> ViolationRow {
        let Listed { subject, entry, found_in } = self.listed;
        ViolationRow {
            object: subject.as_ref().map(|it| Reference::from(&it.name.reference(&it.resource.to_kind()))),
            plugin: entry.plugin.clone(),
            rule: entry.rule.clone(),
            result: self.result().into(),
            mode: entry.mode.clone(),
            message: entry.message.clone(),
            severity: entry.severity.clone(),
            category: entry.category.clone(),
            exemption: entry.exemption.clone(),
            found_in: found_in.as_ref().map(|resource| resource.kind.clone()).unwrap_or_default(),
            policy: self.policy.to_string(),
        }
    }
}

#[cfg(test)]
mod tests {
    use reeve_core::Name;
    use reeve_sources::Resources;
    use serde_json::{Value, json};

    use super::*;
    use crate::content::{Content, Entry, Subject};

    /// A hundred namespaces with a hundred violations each, of which every tenth is exempt, and one gap.
    fn ten_thousand() -> Search {
        let resource = Arc::new(Resources::built_in().named("deployments").unwrap().clone());
        let listed = |namespace: &str, number: usize| {
            let name = Name::new(namespace, &format!("web-{number:02}"));
            let (plugin, policy) = ("gatekeeper".into(), ["owners", "limits"][number % 2].into());
            let outcome = if number.is_multiple_of(10) { Outcome::Skip } else { Outcome::Fail };
            let entry = Entry { plugin, policy, outcome, message: "It is Wrong".into(), ..Entry::default() };
            let subject = Subject { resource: resource.clone(), name, uid: "1".into() };
            Listed { subject: Some(subject.into()), entry: entry.into(), found_in: None }
        };
        let (board, namespaces) = (Board::default(), (0..100).map(|number| format!("team-{number:02}")));
        board.lock().announce(std::iter::empty());
        board.lock().post("".into(), Content::default().with_gaps(&["can't list Secrets".into()]));
        for namespace in namespaces {
            let content = Content::new(0, (0..100).map(|number| listed(&namespace, number)).collect());
            board.lock().post(namespace.into(), content);
        }
        Search(board.into())
    }

    fn found(search: &Search, query: Value) -> Value {
        json!(search.find(&serde_json::from_value(query).unwrap()))["listed"].take()
    }

    #[test]
    fn a_page_stays_small_and_its_counts_cover_everything() {
        let search = ten_thousand();
        let page = found(&search, json!({"limit": 100_000}));
        assert_eq!((&page["total"], &page["matching"]), (&json!(10_001), &json!(10_001)));
        assert_eq!(page["rows"].as_array().unwrap().len(), ViolationQuery::MAX_LIMIT);
        assert_eq!(page["facets"]["result"][1], json!({"value": "exempt", "count": 1000}));

        let page = found(&search, json!({"namespace": "team-07", "q": "wrong WEB-1", "offset": 4, "limit": 2}));
        assert_eq!((&page["matching"], &page["facets"]["namespace"][0]["count"]), (&json!(10), &json!(10)));
        let object =
            |name| json!({"source": "kubernetes", "kind": "Deployment.apps", "namespace": "team-07", "name": name});
        let rows = page["rows"].as_array().unwrap().iter().map(|row| [&row["policy"], &row["object"], &row["result"]]);
        let expected =
            json!([["gatekeeper/limits", object("web-19"), "fail"], ["gatekeeper/owners", object("web-10"), "exempt"]]);
        assert_eq!(json!(Vec::from_iter(rows)), expected);

        let across = found(&search, json!({"offset": 100, "limit": 2}));
        let places =
            across["rows"].as_array().unwrap().iter().map(|it| [&it["object"]["namespace"], &it["object"]["name"]]);
        assert_eq!(json!(Vec::from_iter(places)), json!([["team-00", "web-98"], ["team-01", "web-01"]]));

        let gap = &found(&search, json!({"namespace": "-"}))["rows"][0];
        assert_eq!(json!([gap["object"], gap["policy"], gap["result"]]), json!([null, "reeve", "error"]));
        assert_eq!(found(&search, json!({"offset": usize::MAX}))["rows"], json!([]));
    }

    #[test]
    fn what_has_not_been_audited_never_looks_clean() {
        let search = Search(Arc::default());
        assert!(matches!(search.find(&ViolationQuery::default()), Violations::Waiting));
        search.0.lock().announce(["a".into()].into_iter());
        assert_eq!(found(&search, json!({}))["current"], false);
        search.0.lock().post("a".into(), Content::new(1, Vec::new()));
        assert_eq!(found(&search, json!({}))["current"], true);
    }
}
