use super::*;
use crate::mutation::Mutator;

const REQUEST: Request =
    Request { namespace: "shop", namespace_object: None, source: Source::Original, operation: "UPDATE", exempt: &[] };
const CRON_JOB: [&str; 2] = ["batch", "CronJob"];
const JOB: [&str; 2] = ["batch", "Job"];
const POD: [&str; 2] = ["", "Pod"];

fn template(name: &str, from: [&str; 2], source: &str, to: [&str; 2]) -> Result<ExpansionTemplate, Fault> {
    ExpansionTemplate::parse(&json!({"metadata": {"name": name}, "spec": {
        "applyTo": [{"groups": [from[0]], "versions": ["v1"], "kinds": [from[1]]}],
        "templateSource": source,
        "generatedGVK": {"group": to[0], "version": "v1", "kind": to[1]},
    }}))
}

fn jobs_and_pods() -> ExpansionTemplates {
    let templates = [template("jobs", CRON_JOB, "spec.jobTemplate", JOB), template("pods", JOB, "spec.template", POD)];
    templates.into_iter().map(Result::unwrap).collect()
}

fn cron_job(job: Value) -> Value {
    json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "nightly"}, "spec": {"jobTemplate": job}})
}

#[test]
fn what_is_generated_is_mutated_and_expanded_in_its_turn() {
    let label = |source: &str| {
        let spec = json!({
            "match": {"source": source, "kinds": [{"kinds": ["Pod"]}]},
            "location": format!("metadata.labels.{source}"),
            "parameters": {"assign": {"value": "yes"}},
        });
        Mutator::parse(&json!({"kind": "AssignMetadata", "metadata": {"name": source}, "spec": spec})).unwrap()
    };
    let (templates, mutators) = (jobs_and_pods(), Mutators::from_iter([label("Generated"), label("Original")]));
    let workload = cron_job(json!({"spec": {"template": {"spec": {"hostPID": true}}}}));

    let expanded = templates.expand(&workload, &mutators, &REQUEST);
    assert_eq!(Vec::from_iter(expanded.iter().map(|one| one.template.name())), ["pods", "jobs"]);
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": "nightly-job", "uid": ""});
    let metadata = json!({
        "name": "nightly-job-pod", "namespace": "shop", "labels": {"Generated": "yes"}, "ownerReferences": [owner],
    });
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"hostPID": true}});
    assert_eq!(expanded[0].object, Ok(pod));
    assert_eq!(expanded[0].template.message("no"), "[Implied by pods] no");
}

#[test]
fn a_workload_without_a_template_is_an_error() {
    let templates = jobs_and_pods();
    for job in [Value::Null, json!([]), json!({"metadata": 1})] {
        let expanded = templates.expand(&cron_job(job), &Mutators::default(), &REQUEST);
        let [Expanded { object: Err(fault), .. }] = expanded.as_slice() else { panic!("it was expanded") };
        assert_eq!(fault.cause, "the object has no template at spec.jobTemplate");
    }
}

#[test]
fn templates_in_a_cycle_are_left_out_and_the_others_go_on() {
    assert_eq!(template("own", JOB, "spec", JOB).err().unwrap().field, "spec.generatedGVK");
    let templates = [("in", CRON_JOB, JOB), ("there", JOB, POD), ("back", POD, JOB)];
    let templates = ExpansionTemplates::from_iter(templates.map(|(n, a, b)| template(n, a, "spec", b).unwrap()));
    assert_eq!(Vec::from_iter(templates.cycles().map(|(template, _)| template.name())), ["there", "back"]);
    assert_eq!(["CronJob", "Job"].map(|kind| templates.needs_expanding("batch/v1", kind)), [true, false]);
}
