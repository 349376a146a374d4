use proptest::{
    collection::vec,
    prelude::*,
    test_runner::{Config, RngSeed},
};
use reeve_contract::{Edge, Gate, Strength};

use super::*;

fn soft(first: usize, then: usize) -> Edge {
    Edge::new(first, then, "")
}

fn hard(first: usize, then: usize) -> Edge {
    soft(first, then).strength(Strength::Hard)
}

#[test]
fn a_cycle_of_hard_edges_is_an_error_that_holds_its_path() {
    let edges = vec![hard(3, 0), hard(0, 1), soft(1, 0), hard(1, 2), hard(2, 0), hard(2, 4)];
    assert_eq!(Graph::new(5, edges).unwrap_err(), Cycle(vec![hard(0, 1), hard(1, 2), hard(2, 0)]));
    assert_eq!(Graph::new(1, vec![hard(0, 0)]).unwrap_err(), Cycle(vec![hard(0, 0)]));
}

#[test]
fn the_last_soft_edge_of_a_cycle_is_dropped() {
    let graph = Graph::new(4, vec![soft(0, 1), soft(1, 2), soft(2, 3), hard(2, 0), soft(3, 3)]).unwrap();
    assert_eq!(graph.dropped(), [soft(1, 2), soft(3, 3)]);
}

#[test]
fn a_long_chain_needs_no_deep_stack() {
    let chain = (1..100_000).map(|then| hard(then - 1, then)).chain([soft(99_999, 0)]);
    let graph = Graph::new(100_000, chain.collect()).unwrap();
    assert_eq!(graph.dropped(), [soft(99_999, 0)]);
    assert_eq!(Schedule::new(&graph, Waiting::ForAll).failed(0).len(), 99_999);
}

#[test]
fn without_waiting_only_what_is_established_holds() {
    let edges = vec![hard(0, 1).gate(Gate::Ready), hard(0, 2).gate(Gate::Established)];
    let graph = Graph::new(3, edges).unwrap();
    let mut schedule = Schedule::new(&graph, Waiting::ForEstablished);
    schedule.begin();
    assert_eq!(schedule.written(0), [Turn::Start(1)]);
    assert_eq!((schedule.is_awaited(0), schedule.is_awaited(1)), (true, false));
    assert_eq!(schedule.ready(0), [Turn::Start(2)]);
}

#[test]
fn what_holds_a_member_that_stays_is_found_through_other_holders() {
    let holds = |first, then| soft(first, then).strength(Strength::Holds);
    let graph = Graph::new(5, vec![holds(0, 1), holds(1, 2), hard(3, 2), holds(4, 3)]).unwrap();
    assert_eq!(graph.holding(|member| member == 2), [Some(2), Some(2), None, None, None]);
}

#[test]
fn deletes_run_backwards_among_the_chosen() {
    let graph = Graph::new(3, vec![hard(0, 1), hard(0, 2)]).unwrap();
    assert_eq!(graph.reversed(&[2, 0]).edges(), [hard(0, 1).gate(Gate::Ready)]);
}

const MEMBERS: usize = 8;

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    /// Each member gets as far as its fate: 0 fails to be written, 1 fails to be ready, others succeed.
    #[test]
    fn a_member_starts_once_if_its_gates_open_and_is_skipped_once_otherwise(
        edges in vec((0..MEMBERS, 0..MEMBERS, any::<bool>()), 0..24),
        fates in vec(0..6, MEMBERS),
        picks in vec(any::<usize>(), 2 * MEMBERS),
    ) {
        let gate = |is_ready| if is_ready { Gate::Ready } else { Gate::Exists };
        let edges = edges.into_iter().map(|(first, then, is_ready)| soft(first, then).gate(gate(is_ready)));
        let graph = Graph::new(MEMBERS, edges.collect()).unwrap();
        let is_open = |reached: &[i32], member: usize| {
            let mut before = graph.edges().iter().filter(|edge| edge.then == member);
            before.all(|edge| reached[edge.first.member().unwrap()] > i32::from(edge.gate == Gate::Ready))
        };
        let mut schedule = Schedule::new(&graph, Waiting::ForAll);
        let (mut reached, mut running, mut started, mut skipped) = ([0; MEMBERS], vec![], vec![], vec![]);
        let (mut turns, mut picks) = (schedule.begin(), picks.into_iter());
        loop {
            for turn in turns {
                match turn {
                    Turn::Start(member) => {
                        prop_assert!(is_open(&reached, member));
                        running.push(member);
                        started.push(member);
                    }
                    Turn::Skip { member, .. } => skipped.push(member),
                    Turn::Wait(edge) => prop_assert!(!is_open(&reached, edge.then)),
                }
            }
            if running.is_empty() {
                break;
            }
            let member = running.swap_remove(picks.next().unwrap() % running.len());
            turns = if reached[member] == fates[member] {
                schedule.failed(member)
            } else if reached[member] == 0 {
                reached[member] = 1;
                running.push(member);
                schedule.written(member)
            } else {
                reached[member] = 2;
                schedule.ready(member)
            };
        }
        prop_assert!(skipped.iter().all(|member| !is_open(&reached, *member)));
        let mut all = [started, skipped].concat();
        all.sort_unstable();
        prop_assert_eq!(all, Vec::from_iter(0..MEMBERS));
    }
}
