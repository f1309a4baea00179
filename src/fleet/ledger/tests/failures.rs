//! Failed launches, giving capacity back, and holds.

use super::*;

/// Two machines were asked for on top of `a`, and neither launched.
fn two_failed() -> Scenario {
    let mut case = Scenario::new(group(1, "a"));
    case.increase(2);
    case.write_after(group(1, "a"));
    case.accept();
    case.read(failing(group(3, "a"), "first"));
    assert_eq!(case.shows(), "3: a 1! 2!");
    case
}

#[test]
fn a_refused_increase_stays_in_the_target_until_deleted_or_for_fifteen_minutes() {
    let refused = || {
        let mut case = Scenario::new(group(1, "a"));
        case.increase(2);
        case.write_after(group(1, "a"));
        case.answer(Err(error(ErrorKind::Refused(FailureKind::Other))));
        assert_eq!((case.write_after(group(1, "a")), case.shows()), (None, "3: a 1! 2!".into()));
        case
    };
    let (mut deleted, mut left) = (refused(), refused());
    deleted.clean_up();
    assert_eq!((deleted.write_after(group(1, "a")), deleted.shows()), (None, "1: a".into()));
    left.wait(900);
    assert_eq!(left.shows(), "1: a");
}

#[test]
fn a_failure_outlives_capacity_that_the_cloud_takes_back_before_or_after_it() {
    for fails_first in [true, false] {
        let mut case = Scenario::new(batching(group(1, "a")));
        case.increase(1);
        case.write_after(batching(group(1, "a")));
        case.answer(Ok(followed()));
        case.read(batching(group(2, "a")));
        case.wait(60);
        if !fails_first {
            case.read(batching(group(1, "a")));
        }
        case.end_operation(Progress::Failed(stockout()));
        case.read(batching(group(1, "a")));
        assert_eq!((case.target(), case.causes(), case.bounds()), (2, vec![stockout().to_string()], (0, 1)));
    }
}

#[test]
fn only_what_never_launched_is_given_back() {
    let mut case = two_failed();
    let cached = case.failed_ids();
    case.read(protected(3, "a b+"));
    case.delete(&cached, NodeKind::CreateError).unwrap();
    assert_eq!(case.write_after(launching(protected(3, "a b+"), 1)), None);
    assert_eq!(case.write_after(failing(protected(3, "a b+"), "second")), resize(3, 2));
    assert_eq!(case.shows(), "2: a b+");
}

#[test]
fn a_give_back_leaves_room_for_launches_under_way() {
    let mut case = two_failed();
    case.wait(40);
    case.clean_up();
    assert_eq!(case.write_after(launching(protected(3, "a"), 1)), resize(3, 2));
}

#[test]
fn capacity_is_given_back_only_once_the_cloud_has_no_machine_to_pick() {
    let mut case = two_failed();
    case.clean_up();
    case.wait(3600);
    assert_eq!((case.write_after(failing(group(3, "a"), "first")), case.ledger.has_work()), (None, false));
    let partly = with_size(group(3, "a b+"), |size| size.protected = 1);
    assert_eq!((case.write_after(partly), written_off(&case.ledger.record)), (None, 1));
    case.delete("a b", NodeKind::Real).unwrap();
    for (size, machines) in [(3, "a b+"), (2, "b+")] {
        assert_eq!(case.write_after(group(size, machines)), delete(&machines[..1]));
        case.accept();
    }
    assert_eq!(case.write_after(group(1, "a- b-")), resize(1, 0));
}

#[test]
fn a_cloud_that_gives_up_only_on_everything_is_told_to_once_nothing_is_waited_for() {
    let bulk = || with_size(launching(resizing(group(2, "")), 2), |size| size.lowering = Lowering::OnlyToZero);
    let mut case = Scenario::new(bulk());
    for expected in [None, resize(2, 0)] {
        case.ledger.decrease(1, case.now);
        assert_eq!(case.write_after(bulk()), expected);
    }
}

#[test]
fn nothing_is_given_back_on_a_list_that_has_just_lost_a_machine() {
    let mut case = two_failed();
    case.clean_up();
    assert_eq!(case.write_after(failing(protected(3, ""), "first")), None);
    assert_eq!(case.write_after(failing(protected(3, "a"), "first")), resize(3, 1));
}

#[test]
fn nothing_is_given_back_on_such_a_list_even_if_the_size_has_fallen_by_as_much() {
    let mut case = two_failed();
    case.wait(40);
    case.clean_up();
    assert_eq!(case.write_after(failing(protected(2, ""), "first")), None);
    assert_eq!(case.write_after(failing(protected(2, "a"), "first")), resize(2, 1));
}

#[test]
fn what_cannot_be_given_back_is_written_off_and_reused_first() {
    let floored =
        |machines| failing(with_size(protected(3, machines), |size| size.lowering = Lowering::DownTo(3)), "first");
    let mut case = two_failed();
    case.clean_up();
    assert_eq!((case.write_after(floored("a")), case.shows()), (None, "1: a".into()));
    case.wait(180);
    case.read(floored("a b"));
    assert_eq!(case.shows(), "2: a b");

    case.increase(1);
    assert_eq!(case.write_after(floored("a b")), resize(3, 3));
    case.accept();
    case.wait(57);
    assert_eq!(case.shows(), "3: a b 3+");
    case.wait(1);
    assert_eq!(case.shows(), "3: a b 3!");
}

#[test]
fn an_earlier_failure_is_not_blamed_on_a_later_increase() {
    let mut case = two_failed();
    case.wait(180);
    case.increase(1);
    case.write_after(failing(group(3, "a"), "first"));
    case.accept();
    case.read(failing(group(4, "a"), "first"));
    let old = FailedLaunch { id: "unseen".into(), age: Duration::from_secs(60), failure: stockout() };
    case.read(with_activity(group(4, "a"), Activity { failed: Some(old), ..Activity::default() }));
    assert_eq!(case.shows(), "4: a 1! 2! 3+");
    case.read(failing(group(4, "a"), "second"));
    assert_eq!(case.shows(), "4: a 1! 2! 3!");
}

#[test]
fn a_hold_ends_by_time_alone_and_leaves_all_or_nothing_bounds() {
    let mut case = two_failed();
    assert_eq!(case.bounds(), (0, 1));
    assert_eq!(case.ledger.report().standing(true, case.now).bounds.max, 50);
    case.read(group(3, "a b c"));
    case.wait(179);
    assert!(matches!(case.try_increase(1), Err(Refusal::Held { .. })));
    case.wait(1);
    assert_eq!(case.bounds(), (0, 50));
}

#[test]
fn a_failure_that_we_did_not_ask_for_starts_no_hold() {
    let case = Scenario::new(failing(group(3, "a b!"), "first"));
    assert_eq!((case.shows(), case.bounds()), ("3: a b! 1!".into(), (0, 50)));
}

#[test]
fn a_node_that_has_joined_gets_no_error_and_survives_a_clean_up() {
    let mut case = Scenario::new(group(1, "a!"));
    case.joins("a");
    case.delete("a", NodeKind::CreateError).unwrap();
    assert_eq!((case.write_after(group(1, "a!")), case.shows()), (None, "1: a".into()));
    case.wait(120);
    assert_eq!(case.shows(), "1: a!");
}

#[test]
fn a_clean_up_looks_again_and_spares_a_machine_that_came_up() {
    let mut case = Scenario::new(batching(group(2, "a! b!")));
    case.clean_up();
    assert_eq!((case.target(), case.next_step(None)), (0, Step::Read { with_activity: false }));
    assert_eq!((case.write_after(batching(group(2, "a b!"))), case.shows()), (delete("b"), "1: a b-".into()));
}

#[test]
fn a_failed_operation_is_reported_even_if_its_machines_vanish_unfailed() {
    for size_after in [1, 3] {
        let mut case = Scenario::new(batching(group(1, "a")));
        case.increase(2);
        case.write_after(batching(group(1, "a")));
        case.answer(Ok(followed()));
        case.read(batching(group(3, "a b+ c+")));
        case.wait(60);
        case.end_operation(Progress::Failed(stockout()));
        assert!(matches!(case.try_increase(1), Err(Refusal::Held { .. })));
        case.read(batching(group(size_after, "a b- c-")));
        assert_eq!(case.shows(), "3: a b- c- 3! 4!");
    }
}

#[test]
fn growth_that_no_operation_will_answer_for_fails_if_nothing_launches() {
    for answer in [Err(error(ErrorKind::Unknown)), Ok(followed())] {
        let mut case = Scenario::new(batching(group(0, "")));
        case.increase(1);
        case.write_after(batching(group(0, "")));
        case.answer(answer);
        case.read(batching(group(1, "")));
        case.end_operation(Progress::Running { retry_after: None });
        case.wait(60);
        assert_eq!(case.shows(), "1: 1!");
    }
}

#[test]
fn a_machine_that_joins_while_its_delete_waits_is_spared() {
    let mut case = Scenario::new(group(3, "a b! c"));
    for (machine, kind) in [("a", NodeKind::Unregistered), ("b", NodeKind::CreateError), ("c", NodeKind::Real)] {
        case.delete(machine, kind).unwrap();
        case.joins(machine);
    }
    assert_eq!(case.shows(), "2: a b c-");
}

#[test]
fn growth_that_was_preempted_fails_if_nothing_launches() {
    for listed in ["", "a+"] {
        let mut case = Scenario::new(batching(group(0, "")));
        case.increase(1);
        case.write_after(batching(group(0, "")));
        case.answer(Ok(followed()));
        case.read(batching(group(1, listed)));
        case.end_operation(Progress::Preempted);
        case.read(batching(group(1, "")));
        case.wait(1);
        case.read(batching(group(1, "")));
        case.wait(60);
        assert!(case.causes().concat().starts_with("NoLaunch"), "{listed:?}: {}", case.shows());
    }
}

#[test]
fn a_group_that_we_cannot_handle_is_pinned_and_keeps_its_promises() {
    let mut unfit = group(2, "a b");
    unfit.restrictions.unfit = Some(Failure::new(FailureKind::Other, "Odd", "mend it"));
    let mut case = Scenario::new(group(2, "a b"));
    case.increase(1);
    case.delete("a", NodeKind::Real).unwrap();
    assert_eq!((case.write_after(unfit), case.causes()), (delete("a"), vec!["Odd: mend it".into()]));
    case.clean_up();
    assert_eq!(case.bounds(), (1, 1));
    assert!(case.try_increase(1).is_err() && case.delete("b", NodeKind::Real).is_err());
}

#[test]
fn at_least_half_of_what_fits_under_a_quota_is_found_in_a_few_tries() {
    for (wanted, fits) in
        [1, 2, 3, 10, 47, 1000].into_iter().flat_map(|n| (0..n).step_by(n / 50 + 1).map(move |fits| (n, fits)))
    {
        let state = |size| GroupState { bounds: Bounds { min: 0, max: 1000 }, ..batching(group(size, "")) };
        let (mut case, mut size, mut tries) = (Scenario::new(state(0)), 0, 0);
        case.increase(wanted as u32);
        while let Some(Action::Resize { to, .. }) = case.write_after(state(size)) {
            let is_accepted = to as usize <= fits;
            case.answer(is_accepted.then(Accepted::default).ok_or(error(ErrorKind::Refused(FailureKind::Limit))));
            (size, tries) = (if is_accepted { to } else { size }, tries + 1);
        }
        assert!(2 * size as usize >= fits && tries <= 6, "{size} of {fits} in {tries} tries, with {wanted} wanted");
        assert_eq!(case.causes(), vec!["Code: message"; wanted - size as usize]);
    }
}

#[test]
fn an_all_or_nothing_increase_is_left_whole() {
    let mut case = Scenario::new(batching(group(0, "")));
    case.ledger.increase(4, 0, true, case.now);
    case.write_after(batching(group(0, "")));
    case.answer(Err(error(ErrorKind::Refused(FailureKind::Limit))));
    assert_eq!((case.write_after(batching(group(0, ""))), case.causes().len()), (None, 4));
}
