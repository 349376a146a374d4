//! The rules of an audit of stored objects, which continuous reports and `reeve audit` share.

mod judges;

use std::collections::{BTreeMap, BTreeSet};

use reeve_contract::{Admits, Kind};
use reeve_core::{Resource, workload};
use reeve_sources::{ResourceType, own_kinds};
use serde_json::Value;

pub use self::judges::Judge;

/// Judging reports would make each write to them the cause of another.
const REPORT_GROUPS: [&str; 2] = ["openreports.io", "wgpolicyk8s.io"];

pub fn resource_of(found: &ResourceType) -> Resource {
    Resource { group: found.group.clone(), version: found.version.clone(), plural: found.plural.clone() }
}

/// Whether these rules may judge an object of this type, itself or through its pod template.
pub fn may_judge(rules: &[Admits], found: &ResourceType) -> bool {
    let has_template = workload::template_pointer(&found.to_kind()).is_some();
    names(rules, &resource_of(found)) || (has_template && names_built_in(rules, &Kind::POD))
}

fn names(rules: &[Admits], resource: &Resource) -> bool {
    rules.iter().any(|rule| resource.is_named_by(rule, "CREATE", ""))
}

fn names_built_in(rules: &[Admits], kind: &Kind) -> bool {
    names(rules, &Resource { group: kind.group.to_string(), version: "v1".into(), plural: kind.plural() })
}

/// The types whose objects must be listed, each in the first of its versions that a rule names. The workloads are among
/// them if anything that they make is, since a violation is listed on its workload.
pub fn audited_types<'a>(
    rules: &[Admits],
    served: impl IntoIterator<Item = &'a ResourceType>,
) -> Vec<&'a ResourceType> {
    let needs_workloads = workload::kinds().filter_map(workload::made_by).any(|made| names_built_in(rules, made));
    let is_audited = |found: &&ResourceType| {
        let is_workload = || workload::kinds().any(|kind| *kind == found.to_kind());
        can_be_audited(found) && (names(rules, &resource_of(found)) || (needs_workloads && is_workload()))
    };
    let mut kinds = BTreeSet::new();
    served.into_iter().filter(is_audited).filter(|found| kinds.insert(found.to_kind())).collect()
}

fn can_be_audited(ResourceType { group, plural, verbs, .. }: &ResourceType) -> bool {
    // They come and expire all the time, so counting them would keep even a quiet cluster's reports changing.
    let is_event = plural == "events" && ["", "events.k8s.io"].contains(&group.as_str());
    let is_unadmitted = own_kinds::UNADMITTED.iter().any(|(own, plurals)| own == group && plurals.contains(&&**plural));
    verbs.iter().any(|verb| verb == "watch") && !is_event && !is_unadmitted && !REPORT_GROUPS.contains(&group.as_str())
}

/// Whether a workload keeps this object only as a record of its past. Such an object runs nothing and is not judged,
/// or a workload that has been mended would stay in the report.
pub fn is_history(kind: &Kind, object: &Value) -> bool {
    let (status, items) = (&object["status"], |list| Value::as_array(list).into_iter().flatten());
    let has_ended = if *kind == Kind::POD {
        status["phase"] == "Succeeded" || status["phase"] == "Failed"
    } else if *kind == workload::JOB {
        items(&status["conditions"])
            .any(|it| (it["type"] == "Complete" || it["type"] == "Failed") && it["status"] == "True")
    } else {
        *kind == workload::REPLICA_SET && object["spec"]["replicas"] == 0
    };
    has_ended && items(&object["metadata"]["ownerReferences"]).any(|owner| owner["controller"] == true)
}

/// Takes the findings of a workload, and then those of each object that it controls. Of the findings that have the same
/// key, it keeps those of the first object that has any. Messages can't be the key, since they often name the pod.
pub fn listed_once<O: Clone, T, K: Ord>(
    objects: impl IntoIterator<Item = (O, impl IntoIterator<Item = T>)>,
    key: impl Fn(&T) -> K,
) -> Vec<(O, T)> {
    let (mut firsts, mut listed) = (BTreeMap::new(), Vec::new());
    for (position, (object, findings)) in objects.into_iter().enumerate() {
        for finding in findings {
            if *firsts.entry(key(&finding)).or_insert(position) == position {
                listed.push((object.clone(), finding));
            }
        }
    }
    listed
}

#[cfg(test)]
mod tests {
    use reeve_sources::Resources;
    use serde_json::json;

    use super::*;

    fn audited(rules: &[Admits]) -> Vec<String> {
        let custom = |(group, version, kind): (&str, &str, &str)| {
            let plural = format!("{}s", kind.to_lowercase());
            ResourceType {
                group: group.into(),
                version: version.into(),
                kind: kind.into(),
                plural,
                ..Default::default()
            }
        };
        let more = [
            ("example.com", "v2", "Widget"),
            ("example.com", "v1", "Widget"),
            ("openreports.io", "v1alpha1", "Report"),
            ("reeve.dev", "v1", "SavedChunk"),
        ];
        let mut served = [Resources::built_in().0, more.map(custom).into()].concat();
        served
            .iter_mut()
            .filter(|found| found.kind != "SubjectAccessReview")
            .for_each(|it| it.verbs = vec!["watch".into()]);
        audited_types(rules, &served).into_iter().map(|found| format!("{}/{}", found.kind, found.version)).collect()
    }

    #[test]
    fn the_rules_on_creating_choose_the_types() {
        assert_eq!(audited(&[Admits::writes("", ["services", "pods/exec"])]), ["Service/v1"]);
        assert_eq!(audited(&[Admits::writes("", ["services"]).operations(["DELETE"])]), [""; 0]);
        assert_eq!(audited(&[Admits::writes("apps", ["deployments"])]), ["Deployment/v1"]);
        assert_eq!(audited(&[Admits::writes("", ["pods"])]).len(), 1 + workload::kinds().count());

        let mut widgets = Admits::writes("example.com", ["widgets"]);
        assert_eq!(audited(std::slice::from_ref(&widgets)), ["Widget/v2"]);
        widgets.version = "v1".into();
        assert_eq!(audited(&[widgets]), ["Widget/v1"]);
    }

    #[test]
    fn a_rule_on_everything_leaves_out_reports_events_and_what_is_not_stored() {
        let all = audited(&[Admits::writes("*", ["*"])]);
        let has = |kind: &str| all.iter().any(|found| found.starts_with(&format!("{kind}/")));
        assert!(["Secret", "Widget", "Namespace"].into_iter().all(has));
        assert!(!["Report", "Event", "SavedChunk", "SubjectAccessReview"].into_iter().any(has));
    }

    #[test]
    fn only_what_has_ended_and_has_a_controller_is_history() {
        let condition = |name, status| json!({"status": {"conditions": [{"type": name, "status": status}]}});
        for (kind, mut object, expected) in [
            (workload::REPLICA_SET, json!({"spec": {"replicas": 0}}), true),
            (workload::REPLICA_SET, json!({"spec": {"replicas": 1}}), false),
            (workload::DEPLOYMENT, json!({"spec": {"replicas": 0}}), false),
            (workload::JOB, condition("Complete", "True"), true),
            (workload::JOB, condition("Failed", "False"), false),
            (workload::JOB, condition("Suspended", "True"), false),
            (Kind::POD, json!({"status": {"phase": "Failed"}}), true),
            (Kind::POD, json!({"status": {"phase": "Pending"}}), false),
        ] {
            assert!(!is_history(&kind, &object), "{object}");
            object["metadata"] = json!({"ownerReferences": [{"controller": true}]});
            assert_eq!(is_history(&kind, &object), expected, "{object}");
        }
    }
}
