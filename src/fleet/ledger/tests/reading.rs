//! What reads may and may not change.

use proptest::prelude::*;

use super::*;
use crate::testing::seeded;

#[test]
fn placeholders_keep_their_ids_and_the_oldest_is_filled_first() {
    let mut case = Scenario::new(group(1, "a"));
    case.increase(2);
    assert_eq!(case.shows(), "3: a 1+ 2+");
    assert_eq!(case.write_after(group(1, "a")), resize(1, 3));
    case.accept();
    case.read(group(3, "a b+"));
    assert_eq!(case.shows(), "3: a b+ 2+");
}

#[test]
fn a_lagging_read_undoes_no_increase_and_is_no_base_for_the_next() {
    let mut case = Scenario::new(group(1, "a"));
    case.increase(2);
    case.write_after(group(1, "a"));
    case.accept();
    case.read(group(3, "a b c"));
    case.increase(1);
    assert_eq!(case.write_after(group(1, "a")), None);
    assert_eq!(case.shows(), "4: a b c 3+");
    assert_eq!(case.write_after(group(3, "a b c")), resize(3, 4));
}

#[test]
fn a_lagging_read_undoes_no_delete_whichever_half_of_it_lags() {
    let mut case = Scenario::new(group(3, "a b c"));
    case.delete("b", NodeKind::Real).unwrap();
    assert_eq!(case.write_after(group(3, "a b c")), delete("b"));
    case.accept();
    for lagging in [group(3, "a b c"), group(2, "a b c"), group(3, "a b- c")] {
        assert!(!case.read(lagging));
        assert_eq!(case.shows(), "2: a b- c");
    }
    assert!(case.read(group(2, "a c")));
    assert_eq!(case.shows(), "2: a c");
}

#[test]
fn a_size_that_shows_only_some_of_a_delete_is_not_believed() {
    let mut case = Scenario::new(batching(group(4, "a b c d")));
    case.delete("b c d", NodeKind::Real).unwrap();
    case.write_after(batching(group(4, "a b c d")));
    case.answer(Ok(followed()));
    case.increase(1);
    assert_eq!((case.write_after(batching(group(3, "a b- c- d-"))), case.target()), (None, 2));
}

#[test]
fn growth_that_a_slow_operation_has_yet_to_apply_is_not_forgotten() {
    let mut case = Scenario::new(group(1, "a"));
    case.increase(2);
    case.write_after(group(1, "a"));
    case.answer(Ok(followed()));
    case.wait(120);
    case.increase(1);
    assert_eq!((case.write_after(group(1, "a")), case.target()), (None, 4));
}

#[test]
fn a_group_that_is_gone_stays_empty_whatever_ends_later() {
    let mut case = Scenario::new(group(1, "a"));
    case.increase(2);
    case.write_after(group(1, "a"));
    let earlier = case.now;
    case.wait(1);
    assert_eq!([(); 2].map(|()| case.ledger.observe_gone(case.now, case.now)), [false, true]);
    case.accept();
    case.ledger.observe(group(1, "a"), earlier, case.now);
    assert_eq!((case.shows(), case.ledger.has_work()), ("0:".into(), false));
}

#[test]
fn a_read_that_overlaps_a_write_does_not_count_it_twice() {
    let mut case = Scenario::new(group(1, "a"));
    case.increase(2);
    case.write_after(group(1, "a"));
    let began = case.now;
    case.read(group(3, "a"));
    assert_eq!(case.shows(), "3: a 1+ 2+");
    case.accept();
    assert!(case.ledger.observe(group(0, ""), began, case.now).current_as_of.is_none());
    assert_eq!(case.shows(), "3: a 1+ 2+");
}

#[test]
fn a_slow_read_is_not_believed_after_a_later_one_even_if_that_was_stale() {
    let mut case = Scenario::new(batching(group(4, "a b c d")));
    case.delete("a b", NodeKind::Real).unwrap();
    case.write_after(batching(group(4, "a b c d")));
    case.answer(Ok(followed()));
    case.delete("c", NodeKind::Real).unwrap();
    case.write_after(batching(group(2, "a- b- c d")));
    case.answer(Ok(followed()));
    case.wait(10);
    case.end_operation(Progress::Preempted);
    case.wait(1);
    let slow_read_began = case.now;

    // This one is late enough to show both deletes, so they are forgotten. It is stale for lacking the failure.
    case.wait(25);
    assert!(!case.read(batching(group(1, "a- b- c- d"))));
    let basis = case.ledger.observe(batching(group(4, "a- b- c d")), slow_read_began, case.now);
    assert_eq!((basis.current_as_of.is_some(), case.target()), (false, 1));
}

#[test]
fn a_change_by_someone_else_is_followed_once_it_cannot_be_from_before_our_write() {
    let mut case = Scenario::new(group(4, "a b c d"));
    case.increase(1);
    case.write_after(group(4, "a b c d"));
    case.accept();
    case.increase(1);
    assert_eq!(case.write_after(group(3, "a b c")), None);
    case.wait(30);
    assert_eq!(case.write_after(group(3, "a b c")), resize(3, 4));
}

#[test]
fn promises_expire_but_only_on_a_read() {
    let mut case = Scenario::new(group(2, "a b"));
    case.delete("b", NodeKind::Real).unwrap();
    case.write_after(group(2, "a b"));
    case.accept();
    case.wait(120);
    assert_eq!(case.shows(), "1: a b-");
    case.read(group(2, "a b"));
    assert_eq!(case.shows(), "2: a b");
    assert!(!case.ledger.has_work() && case.ledger.record.writes.iter().next().is_none());
    assert_eq!(case.abandoned(), "b");
}

#[test]
fn an_unread_group_freezes_until_it_is_read() {
    let mut case = Scenario::new(group(2, "a b"));
    case.wait(299);
    assert_eq!(case.bounds(), (0, 50));
    case.wait(1);
    assert_eq!(case.bounds(), (2, 2));
    assert!(matches!(case.try_increase(1), Err(Refusal::Frozen(_))));
    case.read(group(2, "a b"));
    assert_eq!(case.bounds(), (0, 50));
}

#[test]
fn only_real_nodes_teach_their_spelling_and_writes_keep_the_clouds() {
    let mut case = Scenario::new(group(2, "Prod-a Prod-b"));
    case.joins("prod-a");
    case.delete("PROD-B", NodeKind::CreateError).unwrap();
    case.read(group(2, "PROD-a Prod-b"));
    assert_eq!(case.shows(), "2: prod-a Prod-b");
    case.delete("prod-a", NodeKind::Real).unwrap();
    let Some(Action::Delete(ids)) = case.write_after(group(2, "Prod-a Prod-b")) else { panic!("no delete") };
    assert_eq!(ids[0].as_str(), "Prod-a");
}

#[test]
fn vague_states_are_read_by_what_came_before() {
    let showing = |state: InstanceState| {
        let instances = ["a", "b", "new"].map(|id| Instance::new(id.into(), state.clone())).into();
        let machines = Some(MachineList { instances, ..MachineList::default() });
        let mut case = Scenario::new(group(2, "a b+"));
        case.read(GroupState { machines, ..group(3, "") });
        case.shows()
    };
    assert_eq!(showing(InstanceState::Unchanged), "3: a b+ new");
    assert_eq!(showing(InstanceState::FailedUnlessItRan(stockout())), "3: a b! new!");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_placeholder_id_names_its_group(group in r"[a-z0-9/:-]{1,20}|\PC+", nonce: u64, serial: u64, noise in r"\PC*") {
        let id = format!("outrigger://{group}/{nonce:x}-{serial}");
        prop_assert_eq!(placeholder_group(&id), Some(group.as_str()));
        for damaged in [format!("x{noise}"), format!("{id}{noise}?")] {
            prop_assert_eq!(placeholder_group(&damaged), None);
        }
    }
}

#[test]
fn every_size_that_was_doubted_before_a_write_is_doubted_after_it() {
    let mut case = Scenario::new(batching(group(4, "a b c d")));
    case.delete("a", NodeKind::Real).unwrap();
    case.write_after(batching(group(4, "a b c d")));
    case.accept();
    // An eviction has taken the size to 2, but the read after that one lags.
    assert!(!case.read(batching(group(2, "c d"))));
    case.delete("c", NodeKind::Real).unwrap();
    assert_eq!(case.write_after(batching(group(4, "a b c d"))), delete("c"));
    case.accept();
    assert!(!case.read(batching(group(2, "d"))), "that size may be from before the second delete");
}
