//! Compares two grants as they are written. Where it can't tell that a right is covered, it counts it as new.

use reeve_core::{Grant, Rule};

/// What `wider` gives and `given` does not, in words.
pub(super) fn beyond(wider: &Grant, given: &Grant) -> Vec<String> {
    let new =
        |wider: &[String], given: &[String]| Vec::from_iter(wider.iter().filter(|it| !given.contains(it)).cloned());
    let single = wider.objects.iter().flat_map(split);
    let more = Grant {
        objects: single.filter(|rule| !given.objects.iter().any(|given| covers(given, rule))).collect(),
        crds: new(&wider.crds, &given.crds),
        allow: new(&wider.allow, &given.allow),
        order: new(&wider.order, &given.order),
        serve: new(&wider.serve, &given.serve),
        domains: None,
    };
    let domains = (!includes(&given.domains, &wider.domains, |given, wider| given == wider)).then(|| {
        let named = wider.domains.as_ref().map(|domains| format!("the domains {}", domains.join(", ")));
        format!("be asked in {}", named.as_deref().unwrap_or("every domain"))
    });
    more.phrases().chain(domains).collect()
}

/// One rule for each kind and verb.
fn split(rule: &Rule) -> impl Iterator<Item = Rule> {
    let pairs = rule.kinds.iter().flat_map(|kind| rule.verbs.iter().map(move |verb| (kind, verb)));
    pairs.map(|(kind, verb)| Rule { kinds: vec![kind.clone()], verbs: [*verb].into(), ..rule.clone() })
}

fn covers(given: &Rule, single: &Rule) -> bool {
    given.source == single.source
        && given.verbs.is_superset(&single.verbs)
        && single.kinds.iter().all(|kind| given.kinds.contains(kind))
        && includes(&given.namespaces, &single.namespaces, |given, wanted| given == wanted)
        && includes(&given.prefixes, &single.prefixes, |given, wanted| wanted.starts_with(given))
}

/// None is all.
fn includes(given: &Option<Vec<String>>, wanted: &Option<Vec<String>>, covers: fn(&str, &str) -> bool) -> bool {
    match (given, wanted) {
        (None, _) => true,
        (Some(_), None) => false,
        (Some(given), Some(wanted)) => wanted.iter().all(|wanted| given.iter().any(|given| covers(given, wanted))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_to_widen_a_grant_is_found_and_a_narrower_one_adds_nothing() {
        let grant = |text: &str| reeve_formats::settings::<Grant>("", text.as_bytes()).unwrap();
        let rule = |keys: &str| format!("objects: [{{{keys}}}]");
        let secrets = |keys: &str| rule(&format!("kinds: [Secret], verbs: [read], {keys}"));
        let keys = |prefix: &str| rule(&format!("source: etcd, kinds: [Key], verbs: [read], prefixes: [{prefix}]"));
        for (wide, narrow) in [
            (rule("kinds: [Secret], verbs: [read, reveal]"), secrets("")),
            (rule("kinds: [Secret, Node], verbs: [read]"), secrets("")),
            (secrets(""), secrets("namespaces: [a]")),
            (secrets("namespaces: [a, b]"), secrets("namespaces: [a]")),
            (keys("/a/"), keys("/a/b/")),
            ("allow: [kubernetes]".into(), "{}".into()),
            ("crds: [a.example.com]".into(), "{}".into()),
            ("order: [etcd]".into(), "{}".into()),
            ("serve: [pods]".into(), "{}".into()),
            ("{}".into(), "domains: [api]".into()),
        ] {
            assert_eq!(beyond(&grant(&wide), &grant(&narrow)).len(), 1, "{wide}");
            assert_eq!(beyond(&grant(&narrow), &grant(&wide)), [""; 0], "{narrow}");
        }
    }
}
