//! At most once, whatever is lost, killed or out of date.

use std::{cell::Cell, rc::Rc, time::Duration};

use reeve_core::{Failure, Operation, simulation::InjectedFailure};
use reeve_sdk::Code;

use super::*;

/// Lets this many more writes reach the store, as before a `kill -9`.
fn cut_off_after(world: &mut World<Chaos>, writes: usize) {
    let left = Cell::new(writes);
    let cut = move || left.replace(left.get().saturating_sub(1)) == 0;
    world.simulation().refusal = Rc::new(move |_| cut().then(|| Failure::new(Code::Unavailable, "killed")));
}

/// Takes the count since it was last taken.
fn take_launches(world: &mut World<Chaos>) -> usize {
    let writes = world.simulation().writes.drain(..);
    writes
        .filter(|write| write.target.kind == Pod.kind() && matches!(write.operation, Operation::Create { .. }))
        .count()
}

#[test]
fn a_kill_after_any_write_launches_once_or_says_that_the_launch_was_lost() {
    let all = Fixture::running(json!({})).written();
    let pod_write = all.iter().position(|target| target.kind == Pod.kind()).unwrap();
    for writes in 0..=all.len() {
        let mut cluster = Fixture::new(json!({}), json!({}));
        cut_off_after(&mut cluster, writes);
        cluster.simulation().settle().unwrap();
        let before = take_launches(&mut cluster);
        cluster.refuse(|_| false).restart().settle();
        let launches = before + take_launches(&mut cluster);
        assert_eq!(launches, usize::from(writes != pod_write), "after {writes} writes");
        cluster.assert_says(if launches == 1 { "Pending Launched" } else { "Failed LaunchLost" }, "");
        assert_eq!(cluster.delete_experiment().children(), [] as [&str; 0]);
    }
}

/// Moves the one store from a replica to the other.
fn hand_over(from: &mut World<Chaos>, to: &mut World<Chaos>) {
    std::mem::swap(&mut from.simulation().store, &mut to.simulation().store);
}

/// Runs a replica that learns of nothing new about experiments. An idle move takes a second.
fn run_with_frozen_experiments(replica: &mut World<Chaos>, moves: usize) {
    let engine = replica.simulation();
    let kinds: Vec<_> = engine.controller().rights().collections().map(|it| it.kind.clone()).collect();
    for _ in 0..moves {
        (0..kinds.len()).filter(|at| kinds[*at] != EXPERIMENT).for_each(|at| engine.deliver(at, usize::MAX));
        if !(engine.step() || engine.carry_out(0)) {
            engine.pass_time(Duration::from_secs(1));
        }
    }
}

#[test]
fn a_replica_stuck_at_any_version_of_the_experiment_neither_relaunches_nor_revives_it() {
    for (writes, is_deleted) in (0..20).flat_map(|writes| [(writes, false), (writes, true)]) {
        let (mut leader, mut stuck) = (Fixture::new(json!({}), json!({})), World::new(json!({})));
        leader.put(&experiment(), annotated("reeve.dev/run", "a"));
        cut_off_after(&mut leader, writes);
        leader.simulation().settle().unwrap();
        hand_over(&mut leader, &mut stuck);
        stuck.simulation().deliver_all();
        hand_over(&mut stuck, &mut leader);
        leader.refuse(|_| false).restart().settle();
        leader.edit(annotated("reeve.dev/run", "b"));
        if is_deleted {
            leader.delete_experiment();
        }
        let pods = leader.list(&Pod.kind());

        hand_over(&mut leader, &mut stuck);
        run_with_frozen_experiments(&mut stuck, 200);
        assert_eq!((take_launches(&mut stuck), stuck.list(&Pod.kind())), (0, pods), "after {writes} writes");
        stuck.settle();
        assert_eq!(take_launches(&mut stuck), 0);
        assert_eq!(stuck.list(&ServiceAccount.kind()).len(), usize::from(!is_deleted));
    }
}

#[test]
fn a_replica_with_an_old_token_does_not_put_it_back_in_the_record() {
    let (mut leader, mut stuck) = (Fixture::running(json!({})), World::new(json!({})));
    leader.edit(annotated("reeve.dev/run", "a")).edit(json!({"spec": hourly()}));
    hand_over(&mut leader, &mut stuck);
    stuck.settle();
    hand_over(&mut stuck, &mut leader);
    leader.edit(json!({"spec": {"schedule": null}})).edit(annotated("reeve.dev/run", "b"));
    let pod = leader.edit(json!({"spec": hourly()})).only(Pod);
    hand_over(&mut leader, &mut stuck);
    run_with_frozen_experiments(&mut stuck, 50);
    hand_over(&mut stuck, &mut leader);
    assert_eq!(leader.edit(json!({"spec": {"schedule": null}})).only(Pod), pod);
}

#[test]
fn a_replica_that_sees_a_record_before_its_experiment_waits_and_never_relaunches() {
    let (mut leader, mut stuck) = (Fixture::running(json!({})), Fixture(World::new(json!({}))));
    stuck.simulation().deliver_all();
    hand_over(&mut leader, &mut stuck);
    run_with_frozen_experiments(&mut stuck, 15);
    assert_eq!(stuck.children().len(), 5);

    run_with_frozen_experiments(&mut stuck, 50);
    assert_eq!(stuck.list(&RECORD), [] as [Value; 0]);
    stuck.settle();
    assert_eq!(take_launches(&mut stuck), 0);
    stuck.assert_says("Pending AlreadyRun", "");
}

#[test]
fn two_replicas_with_lagging_views_never_launch_more_than_was_asked() {
    let mut launched = 0;
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut active, mut other) = (Fixture::new(json!({}), json!({})), Fixture(World::new(json!({}))));
        let (mut asked, mut launches) = (1, 0);
        for turn in 0..1500 {
            make_a_move(&mut active, &mut random, turn);
            if random.usize(..500) == 0 {
                asked += 1;
                active.put(&experiment(), annotated("reeve.dev/run", turn.to_string()));
            }
            launches += take_launches(&mut active);
            assert!(launches <= asked, "seed {seed}: {launches} launches, of {asked} asked for");
            if random.usize(..10) == 0 {
                hand_over(&mut active, &mut other);
                std::mem::swap(&mut active, &mut other);
            }
        }
        launched += launches;
        active.refuse(|_| false).restart().settle();
        assert!(launches + take_launches(&mut active) <= asked, "seed {seed}");
    }
    assert!(launched >= 60, "only {launched} launches were put to the test");
}

fn make_a_move(cluster: &mut Fixture, random: &mut fastrand::Rng, turn: usize) {
    let tables = cluster.simulation().controller().rights().collections().len();
    let refuses_pods = random.usize(..4) == 0;
    match random.usize(..200) {
        0 => _ = cluster.restart(),
        1 => cluster.simulation().reload(),
        2 => _ = cluster.wipe(),
        3 => _ = cluster.put(&experiment(), json!({"spec": {"pod": {"image": turn.to_string()}}})),
        4 => cut_off_after(cluster, random.usize(..4)),
        5..9 => _ = cluster.refuse(move |target| refuses_pods && target.kind == Pod.kind()),
        9..11 => {
            _ = cluster
                .simulation()
                .carry_out_with(0, random.choice([InjectedFailure::RequestLost, InjectedFailure::ReplyLost]))
        }
        11..15 => {
            for pod in cluster.list(&Pod.kind()) {
                cluster.delete(&Pod.at(RUN, pod["metadata"]["name"].as_str().unwrap()).target());
            }
        }
        15..25 => cluster.simulation().pass_time(Duration::from_secs(2)),
        25..60 => _ = cluster.simulation().step(),
        60..90 => _ = cluster.simulation().carry_out(random.usize(..)),
        _ => cluster.simulation().deliver(random.usize(..tables), random.usize(1..30)),
    }
}
