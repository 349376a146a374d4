//! Which events set a rule off, and how Reeve learns of each.
//!
//! What the stored object shows is taken from there, so nothing is missed while Reeve is down. The rest comes from
//! admission requests.

use serde::Serialize;

const CREATE: &str = "CREATE";
const UPDATE: &str = "UPDATE";

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(super) struct Events {
    /// A stored trigger that the rule has not seen counts as created.
    pub sees_creation: bool,
    /// A change to a stored trigger counts as an update.
    pub sees_updates: bool,
    /// All that it acts on. For a subresource, each comes from a request.
    pub operations: Vec<&'static str>,
    pub takes_requests: bool,
}

/// What decides that, as far as a rule's text tells.
#[derive(Clone, Copy, Default)]
pub(super) struct Traits<'a> {
    /// Those that its `match` allows.
    pub operations: &'a [&'a str],
    /// Its `match`, as JSON.
    pub selection: &'a str,
    /// All the rest, as JSON.
    pub body: &'a str,
    pub needs_user: bool,
    /// It mutates its triggers' kind, in a way that may differ each time. Only a request tells its own writes apart.
    pub may_loop: bool,
    pub is_in_admission: bool,
    pub is_for_existing: bool,
}

impl Events {
    pub(super) fn new(rule: Traits) -> Self {
        // As in Kyverno, a deletion sets off only a rule that names it.
        let is_meant = |operation: &&str| *operation != "DELETE" || rule.selection.contains(r#""DELETE""#);
        let all = [CREATE, UPDATE, "DELETE", "CONNECT"].into_iter();
        let operations = Vec::from_iter(all.filter(|operation| rule.operations.contains(operation)).filter(is_meant));
        let tells_them_apart =
            rule.body.contains("request.operation") && rule.body.contains(CREATE) != rule.body.contains(UPDATE);
        let needs_update_request = tells_them_apart || rule.may_loop || rule.body.contains("oldObject");
        let sees_creation =
            operations.contains(&CREATE) && !rule.needs_user && (rule.is_in_admission || rule.is_for_existing);
        let sees_updates = sees_creation && operations.contains(&UPDATE) && !needs_update_request;
        Self { sees_creation, sees_updates, operations, takes_requests: rule.is_in_admission }
    }

    /// Whether only its request shows this operation.
    pub(super) fn is_requested(&self, operation: &str, subresource: &str) -> bool {
        // There is nothing to connect to in an object itself.
        let is_moot = subresource.is_empty() && (self.is_seen(operation) || operation == "CONNECT");
        self.takes_requests && !is_moot && self.operations.contains(&operation)
    }

    /// Whether the stored object shows this operation.
    pub(super) fn is_seen(&self, operation: &str) -> bool {
        (operation == CREATE && self.sees_creation) || (operation == UPDATE && self.sees_updates)
    }

    /// A trigger that doesn't match when it is created must then not count as created when it comes to match.
    pub(super) fn sees_only_creation(&self) -> bool {
        self.sees_creation && !self.sees_updates
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALL: [&str; 4] = [CREATE, UPDATE, "DELETE", "CONNECT"];

    #[test]
    fn only_what_no_stored_object_shows_is_taken_from_requests() {
        let plain = Traits { operations: &ALL, is_in_admission: true, ..Traits::default() };
        for (rule, expected) in [
            (plain, "stored: CREATE UPDATE; requested: "),
            (Traits { body: "request.operation NotEquals DELETE", ..plain }, "stored: CREATE UPDATE; requested: "),
            (Traits { body: "request.operation In CREATE UPDATE", ..plain }, "stored: CREATE UPDATE; requested: "),
            (Traits { body: "request.operation Equals UPDATE", ..plain }, "stored: CREATE; requested: UPDATE"),
            (Traits { body: "request.oldObject.data", ..plain }, "stored: CREATE; requested: UPDATE"),
            (Traits { may_loop: true, ..plain }, "stored: CREATE; requested: UPDATE"),
            (Traits { needs_user: true, ..plain }, "stored: ; requested: CREATE UPDATE"),
            (Traits { operations: &[CREATE], ..plain }, "stored: CREATE; requested: "),
            (Traits { operations: &[UPDATE], ..plain }, "stored: ; requested: UPDATE"),
            (Traits { operations: &["DELETE"], selection: r#"["DELETE"]"#, ..plain }, "stored: ; requested: DELETE"),
            (Traits { is_in_admission: false, ..plain }, "stored: ; requested: "),
            (
                Traits { is_in_admission: false, is_for_existing: true, may_loop: true, ..plain },
                "stored: CREATE; requested: ",
            ),
        ] {
            let events = Events::new(rule);
            let stored = [events.sees_creation.then_some(CREATE), events.sees_updates.then_some(UPDATE)];
            let stored = Vec::from_iter(stored.into_iter().flatten()).join(" ");
            let requested = Vec::from_iter(ALL.into_iter().filter(|it| events.is_requested(it, ""))).join(" ");
            assert_eq!(format!("stored: {stored}; requested: {requested}"), expected, "{}", rule.body);
        }
        assert!(
            Events::new(plain).is_requested("CONNECT", "exec") && Events::new(plain).is_requested(UPDATE, "status")
        );
    }
}
