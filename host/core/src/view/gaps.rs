//! The objects on which `observe` fails, the namespaces that can't be watched, and which decisions each may affect.
//!
//! What a namespace's users can store must not fail another namespace's requests. So an object of a
//! namespace counts only there, and any other object counts everywhere.

use reeve_contract::{API, KUBERNETES, Kind, Question, Review};

use super::{Address, Unready, View};
use crate::Name;

impl View {
    pub(crate) fn has_gaps(&self) -> bool {
        !self.unobserved.is_empty() || self.unwatched_namespaces().next().is_some()
    }

    /// Those in which a kind that the index needs is out of reach, while it is in reach elsewhere.
    pub(crate) fn unwatched_namespaces(&self) -> impl Iterator<Item = &str> {
        let tables = self.tables.iter().enumerate().take_while(|_| self.has_partitions);
        let watched = tables.filter(|(id, _)| self.rights.of_table(*id).access.watch);
        watched.flat_map(|(_, table)| table.lost_partitions()).map(|(namespace, _)| namespace)
    }

    /// A line for each kind that is out of reach in only some namespaces.
    pub(crate) fn namespace_problems(&self) -> impl Iterator<Item = String> {
        let is_in_reach = |id: &usize| self.table(*id).is_ok() && self.rights.collection(*id).kind.parent().is_none();
        (0..self.tables.len()).filter(is_in_reach).filter_map(|id| match self.table_at(id, "") {
            Err(Unready::Unavailable(why)) => Some(why),
            _ => None,
        })
    }

    pub(crate) fn has_gap_for_question(&self, question: &Question) -> bool {
        let Question { domain, verb, group, resource, subresource, namespace, name, .. } = question;
        let deletes = |kind: &Kind, odd_name: &str| {
            let is_its_kind = kind.group == *group && kind.plural() == *resource;
            verb == "delete" && subresource.is_empty() && odd_name == name && is_its_kind
        };
        self.has_gap_in(domain, namespace, deletes)
    }

    pub(crate) fn has_gap_for_review(&self, review: &Review) -> bool {
        let Review { domain, operation, target, .. } = review;
        let deletes =
            |kind: &Kind, odd_name: &str| operation == "DELETE" && *kind == target.kind && odd_name == target.name;
        self.has_gap_in(domain, &target.namespace, deletes)
    }

    /// A request that `deletes` one of its namespace's odd objects is not held up by them, or nobody could mend it.
    fn has_gap_in(&self, domain: &str, namespace: &str, deletes: impl Fn(&Kind, &str) -> bool) -> bool {
        // A rule such as "no two Ingresses have one host" needs the entries of every namespace.
        if self.unwatched_namespaces().next().is_some() {
            return true;
        }
        if self.unobserved.is_empty() {
            return false;
        }
        let mut own = Vec::new();
        for table in 0..self.tables.len() {
            let kind = &self.rights.collection(table).kind;
            let unobserved_from =
                |start: Address| self.unobserved.range(start..).take_while(move |it| it.table == table);
            let Some(first) = unobserved_from(Address::first_in(table, "")).next() else { continue };
            if *kind == Kind::NAMESPACE {
                // A namespace's users can often label it.
                let itself = Address { table, name: Name::new("", namespace) };
                own.extend((domain == KUBERNETES && self.unobserved.contains(&itself)).then_some((kind, namespace)));
            } else if first.name.namespace().is_empty() || ![KUBERNETES, API].contains(&&*kind.source) {
                return true;
            } else if kind.source == domain {
                let inside = unobserved_from(Address::first_in(table, namespace));
                let inside = inside.take_while(|odd| odd.name.namespace() == namespace);
                own.extend(inside.map(|odd| (kind, odd.name.name())));
            }
        }
        !own.is_empty() && !own.iter().any(|(kind, name)| deletes(kind, name))
    }
}
