//! The difference between two snapshots of a table, against a plain map.

use std::collections::BTreeMap;

use proptest::{collection::vec, prelude::*};
use reeve_contract::Answer;
use reeve_core::{Controller, Event, Name, Object, Table, Time};
use serde_json::json;

use crate::{
    scripted::{Scripted, all_granted, description, owner},
    seeded,
};

/// Enough for a tree of several levels, whose nodes two snapshots partly share.
const NAMES: u16 = 1500;

type Model = BTreeMap<u16, u8>;

#[derive(Clone, Debug)]
enum Edit {
    Put {
        first: u16,
        count: u16,
        value: u8,
    },
    Delete {
        first: u16,
        count: u16,
    },
    /// A relist that no longer finds one in this many.
    Relist(u16),
}

fn edit() -> impl Strategy<Value = Edit> {
    let run = || (0..NAMES, prop_oneof![4 => 1..3u16, 1 => 1..200u16]);
    prop_oneof![
        8 => (run(), 0..2u8).prop_map(|((first, count), value)| Edit::Put { first, count, value }),
        5 => run().prop_map(|(first, count)| Edit::Delete { first, count }),
        1 => (2..50u16).prop_map(Edit::Relist),
    ]
}

fn name(number: u16) -> String {
    format!("{number:04}")
}

fn object(number: u16, value: u8) -> Object {
    Object::new(json!({"metadata": {"name": name(number)}, "spec": value})).unwrap()
}

fn make(edit: &Edit, table: &mut Table, model: &mut Model) {
    match *edit {
        Edit::Put { first, count, value } => (first..first + count).for_each(|number| {
            model.insert(number, value);
            table.apply(Event::Put(object(number, value)));
        }),
        Edit::Delete { first, count } => (first..first + count).for_each(|number| {
            model.remove(&number);
            table.apply(Event::Delete { name: Name::new("", &name(number)), revision: 0 });
        }),
        Edit::Relist(one_in) => {
            model.retain(|number, _| number % one_in != 0);
            let objects = model.iter().map(|(number, value)| object(*number, *value)).collect();
            table.apply(Event::Reset { objects, revision: 0 });
        }
    }
}

#[test]
fn a_reader_that_skips_snapshots_observes_just_what_differs() {
    seeded::check(12, &vec(vec(edit(), 0..6), 1..25), |bursts| {
        let mut controller = Controller::new(owner(), all_granted(&description([])));
        let mut guest = Scripted::new(|_, _| Ok(Answer::complete()));
        let (mut table, mut model, mut seen) = (Table::default(), Model::new(), Model::new());
        make(&Edit::Put { first: 0, count: NAMES, value: 0 }, &mut table, &mut model);
        for burst in bursts {
            burst.iter().for_each(|edit| make(edit, &mut table, &mut model));
            controller.update(0, &table);
            while controller.step(&mut guest, Time::default()) {}

            let differing = model.iter().filter(|(number, value)| seen.get(number) != Some(value));
            let differing: Vec<_> = differing.map(|(number, value)| object(*number, *value).value()).collect();
            assert_eq!(std::mem::take(&mut guest.observed), differing);
            assert_eq!(controller.progress().units, model.len());
            seen.clone_from(&model);
        }
    });
}
