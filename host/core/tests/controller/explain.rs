//! A unit's reads and writes, as data for a picture.

use reeve_contract::{Access, Answer, Detail, Kind};
use reeve_core::simulation::Simulation;
use serde_json::json;

use crate::scripted::{JOB, Looking, Scripted, all_granted, apply, description, map, owner, world};

#[test]
fn a_graph_has_the_inputs_and_the_object_that_was_asked_about_however_much_the_unit_writes() {
    let mut world = world(|host, _| {
        host.get(&map("settings"), Detail::Whole).map_err(|error| error.to_string())?;
        Ok((0..60).fold(Answer::complete(), |answer, number| answer.action(apply(map(&format!("m{number:02}"))))))
    });
    world.set_job("job", json!({}));
    world.settle().unwrap();
    let graph = world.controller_mut().explain(&map("m59")).remove(0).graph;
    let reads = Vec::from_iter(graph.reads.iter().map(|read| (&*read.text, read.absent)));
    assert_eq!(reads, [("ConfigMap default/settings (absent)", true)]);
    let subjects = graph.writes.iter().filter(|write| write.is_subject).map(|write| &*write.object.name);
    assert_eq!((Vec::from_iter(subjects), graph.writes.len(), graph.more_writes), (vec!["m59"], 51, 9));
    let owned = Vec::from_iter(world.controller().owned(2).into_iter().map(|object| object.name));
    assert_eq!(owned, ["m00", "m01"]);
}

#[test]
fn a_read_by_a_secret_value_is_no_link_to_an_object() {
    let rights = all_granted(&description([Access::watch(&Kind::CONFIG_MAP).secret_field("/data")]));
    let script = Scripted::new(|host, _| {
        host.get(&map("hunter22"), Detail::Whole).map_err(|error| error.to_string())?;
        Ok(Answer::complete())
    });
    let mut world = Simulation::new(owner(), rights, script);
    world.store.put(&map("db"), &json!({"data": {"password": "hunter22"}}));
    world.set_job("job", json!({}));
    world.settle().unwrap();
    let explained = world.controller_mut().explain(&JOB.named("job"));
    let read = &explained[0].graph.reads[0];
    assert_eq!((&*read.text, &read.object), ("ConfigMap default/*** (absent)", &None));
    assert!(!json!(explained).to_string().contains("hunter22"));
}
