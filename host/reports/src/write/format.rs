//! A report's content as the JSON of OpenReports, in parts that etcd holds with ease.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Map, Value, json};

use crate::content::{Content, Listed, Outcome};

pub(super) const LABEL: &str = "reeve.dev/installation";
const SOURCE: &str = "reeve";
/// A third of what etcd takes by default.
const MAX_PART_BYTES: usize = 512 << 10;
/// Bounds what one namespace can make Reeve store. Further results are only counted.
const MAX_PARTS: usize = 32;
const TIMESTAMP_BYTES: usize = r#","timestamp":{"nanos":0,"seconds":1800000000},"#.len();
const SEVERITIES: [&str; 5] = ["critical", "high", "medium", "low", "info"];

/// One `Report` or `ClusterReport`.
#[derive(Default)]
pub(super) struct Part {
    results: Vec<Listed>,
    /// By outcome.
    counts: [usize; Outcome::ALL.len()],
    is_cut_short: bool,
}

/// No installation's name has a dot.
pub(super) fn name(installation: &str, index: usize) -> String {
    if index == 0 { installation.to_owned() } else { format!("{installation}.{}", index + 1) }
}

pub(super) fn is_own(installation: &str, report: &str) -> bool {
    report.starts_with(installation) && (0..MAX_PARTS).any(|index| name(installation, index) == report)
}

/// A result's hash chooses its part. So a change rewrites one part, and moves no other result.
pub(super) fn split(content: &Content) -> Vec<Part> {
    if content.is_empty() {
        return Vec::new();
    }
    let measure = |listed: &Listed| {
        let (mut hasher, json) = (DefaultHasher::new(), result(listed).to_string());
        json.hash(&mut hasher);
        (hasher.finish() as usize, json.len() + TIMESTAMP_BYTES)
    };
    let measures: Vec<_> = content.results.iter().map(measure).collect();
    let fits = |count: &usize| {
        let mut bytes = vec![0; *count];
        measures.iter().for_each(|(hash, size)| bytes[hash % count] += size);
        bytes.iter().all(|bytes| *bytes <= MAX_PART_BYTES)
    };
    let count = (0..MAX_PARTS.ilog2()).map(|power| 1 << power).find(fits).unwrap_or(MAX_PARTS);

    let (mut parts, mut bytes) = (Vec::from_iter((0..count).map(|_| Part::default())), vec![0; count]);
    parts[0].counts[Outcome::Pass as usize] = content.passed;
    for (listed, (hash, size)) in content.results.iter().zip(measures) {
        let (part, bytes) = (&mut parts[hash % count], &mut bytes[hash % count]);
        *bytes += size;
        part.counts[listed.entry.outcome as usize] += 1;
        part.is_cut_short = *bytes > MAX_PART_BYTES;
        part.results.extend((!part.is_cut_short).then(|| listed.clone()));
    }
    parts
}

impl Part {
    /// Its results have no timestamps yet.
    pub(super) fn body(&self, installation: &str) -> Value {
        let listed = Outcome::ALL.into_iter().filter(|outcome| *outcome != Outcome::Pass);
        let mut limits = json!({"statusFilter": Vec::from_iter(listed.map(Outcome::as_str))});
        if self.is_cut_short {
            limits["maxResults"] = self.results.len().into();
        }
        let count = |outcome: Outcome| (outcome.as_str(), self.counts[outcome as usize]);
        let mut body = json!({
            "metadata": {"labels": {"app.kubernetes.io/managed-by": SOURCE, LABEL: installation}},
            "source": SOURCE,
            "configuration": {"limits": limits},
            "summary": Value::from_iter(Outcome::ALL.map(count)),
        });
        body["results"] = self.results.iter().map(result).collect();
        body
    }
}

fn result(Listed { subject, entry, found_in }: &Listed) -> Value {
    let policy = [&*entry.policy, &entry.plugin].into_iter().find(|name| !name.is_empty()).unwrap_or(SOURCE);
    // The schema allows no other severity, and one bad result would have the whole report refused.
    let severity = SEVERITIES.into_iter().find(|known| known.eq_ignore_ascii_case(&entry.severity));
    let mut result = without_empty(&[
        ("source", SOURCE),
        ("policy", policy),
        ("rule", &entry.rule),
        ("result", entry.outcome.as_str()),
        ("message", &entry.message),
        ("severity", severity.unwrap_or_default()),
        ("category", &entry.category),
    ]);
    let properties = without_empty(&[
        ("plugin", &entry.plugin),
        ("mode", &entry.mode),
        ("exemption", &entry.exemption),
        ("foundIn", found_in.as_ref().map_or("", |resource| &resource.kind)),
    ]);
    if !properties.is_empty() {
        result.insert("properties".into(), properties.into());
    }
    if let Some(subject) = subject {
        let api_version = format!("{}/{}", subject.resource.group, subject.resource.version);
        let reference = without_empty(&[
            ("apiVersion", api_version.trim_start_matches('/')),
            ("kind", &subject.resource.kind),
            ("namespace", subject.name.namespace()),
            ("name", subject.name.name()),
            ("uid", &subject.uid),
        ]);
        result.insert("resources".into(), json!([reference]));
    }
    result.into()
}

fn without_empty(fields: &[(&str, &str)]) -> Map<String, Value> {
    let given = fields.iter().filter(|(_, text)| !text.is_empty());
    given.map(|(key, text)| ((*key).to_owned(), (*text).into())).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use reeve_core::Name;
    use reeve_sources::Resources;

    use super::*;
    use crate::content::{Entry, Subject};

    fn listed(name: &str, entry: Entry) -> Listed {
        let resource = Arc::new(Resources::built_in().named("deployments").unwrap().clone());
        let subject = Subject { resource, name: Name::new("shop", name), uid: "1".into() };
        Listed { subject: Some(subject.into()), entry: entry.into(), found_in: None }
    }

    /// Each takes about 1.2 kB.
    fn violations(count: usize) -> Content {
        let first = listed("", Entry { outcome: Outcome::Fail, message: "x".repeat(1000), ..Entry::default() });
        let Subject { resource, uid, .. } = first.subject.as_deref().unwrap();
        let named = |index: usize| {
            let name = Name::new("shop", &index.to_string());
            Listed {
                subject: Some(Subject { resource: resource.clone(), name, uid: uid.clone() }.into()),
                ..first.clone()
            }
        };
        Content::new(7, (0..count).map(named).collect())
    }

    fn bodies(content: &Content) -> Vec<Value> {
        split(content).iter().map(|part| part.body("reeve")).collect()
    }

    fn total(bodies: &[Value], outcome: &str) -> u64 {
        bodies.iter().map(|body| body["summary"][outcome].as_u64().unwrap()).sum()
    }

    #[test]
    fn the_stored_form_is_pinned() {
        let [plugin, policy, rule, mode, exemption, severity, category, message] =
            ["gatekeeper", "owners", "labels", "warn", "legacy", "High", "Teams", "no owner"].map(String::from);
        let full = Entry { plugin, policy, rule, outcome: Outcome::Skip, message, mode, exemption, severity, category };
        let plain =
            Entry { plugin: "limits".into(), outcome: Outcome::Fail, severity: "dire".into(), ..Entry::default() };
        let pod = Resources::built_in().named("pods").unwrap().clone();
        let gap = Listed { subject: None, entry: Entry::of_gap("can't list").into(), found_in: None };
        let results = vec![Listed { found_in: Some(pod.into()), ..listed("web", full) }, listed("api", plain), gap];
        let resources = |name| json!([{"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "shop", "name": name, "uid": "1"}]);
        let expected = json!({
            "metadata": {"labels": {"app.kubernetes.io/managed-by": "reeve", "reeve.dev/installation": "reeve"}},
            "source": "reeve",
            "configuration": {"limits": {"statusFilter": ["fail", "warn", "error", "skip"]}},
            "summary": {"pass": 4, "fail": 1, "warn": 0, "error": 1, "skip": 1},
            "results": [
                {"source": "reeve", "policy": "reeve", "result": "error", "message": "can't list"},
                {"source": "reeve", "policy": "limits", "result": "fail", "properties": {"plugin": "limits"},
                    "resources": resources("api")},
                {"source": "reeve", "policy": "owners", "rule": "labels", "result": "skip", "message": "no owner",
                    "severity": "high", "category": "Teams", "resources": resources("web"),
                    "properties": {"plugin": "gatekeeper", "mode": "warn", "exemption": "legacy", "foundIn": "Pod"}},
            ],
        });
        assert_eq!(bodies(&Content::new(4, results)), [expected]);
        assert_eq!([name("reeve", 0), name("reeve", 1)], ["reeve", "reeve.2"]);
        assert!(is_own("reeve", "reeve.32") && !is_own("reeve", "reeve-2") && !is_own("reeve", "reeve.x"));
    }

    #[test]
    fn a_report_is_split_only_at_the_bound_and_a_change_then_touches_one_part() {
        assert_eq!([0, 1, 400].map(|count| split(&violations(count)).len()), [1, 1, 1]);
        assert!(split(&Content::default()).is_empty());

        let (before, after) = (bodies(&violations(1200)), bodies(&violations(1201)));
        assert_eq!((before.len(), total(&before, "fail"), total(&before, "pass")), (4, 1200, 7));
        assert_eq!(before.iter().map(|body| body["results"].as_array().unwrap().len()).sum::<usize>(), 1200);
        assert_eq!(before.iter().zip(&after).filter(|(old, new)| old != new).count(), 1);
    }

    #[test]
    fn past_the_last_part_results_are_counted_and_the_report_says_so() {
        let bodies = bodies(&violations(16_000));
        assert_eq!((bodies.len(), total(&bodies, "fail")), (MAX_PARTS, 16_000));
        for body in bodies {
            assert!(body.to_string().len() <= MAX_PART_BYTES);
            assert_eq!(body["configuration"]["limits"]["maxResults"], body["results"].as_array().unwrap().len());
        }
    }
}
