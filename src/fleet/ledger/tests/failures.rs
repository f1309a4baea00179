//! Failed launches, giving capacity back, and holds.

use super::*;

/// Two machines were asked for on top of `a`, and neither launched.
fn two_failed() -> Books {
    let mut books = Books::new(group(1, "a"));
    books.increase(2);
    books.write_after(group(1, "a"));
    books.accept();
    books.read(failing(group(3, "a"), "first"));
    assert_eq!(books.shows(), "3: a 1! 2!");
    books
}

#[test]
fn a_refused_increase_stays_in_the_target_until_deleted_or_for_fifteen_minutes() {
    let refused = || {
        let mut books = Books::new(group(1, "a"));
        books.increase(2);
        books.write_after(group(1, "a"));
        books.answer(Err(error(ErrorKind::Refused(FailureKind::Other))));
        assert_eq!((books.write_after(group(1, "a")), books.shows()), (None, "3: a 1! 2!".into()));
        books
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
        let mut books = Books::new(batching(group(1, "a")));
        books.increase(1);
        books.write_after(batching(group(1, "a")));
        books.answer(Ok(followed()));
        books.read(batching(group(2, "a")));
        books.wait(60);
        if !fails_first {
            books.read(batching(group(1, "a")));
        }
        books.end_operation(Progress::Failed(stockout()));
        books.read(batching(group(1, "a")));
        assert_eq!((books.ledger.target(), books.causes(), books.bounds()), (2, vec![stockout().to_string()], (0, 1)));
    }
}

#[test]
fn only_what_never_launched_is_given_back() {
    let mut books = two_failed();
    let cached = books.failed_ids();
    books.read(group(3, "a b+"));
    books.delete(&cached, NodeKind::CreateError).unwrap();
    assert_eq!(books.write_after(launching(group(3, "a b+"), 1)), None);
    assert_eq!(books.write_after(failing(group(3, "a b+"), "second")), resize(3, 2));
    assert_eq!(books.shows(), "2: a b+");
}

#[test]
fn a_give_back_leaves_room_for_launches_under_way() {
    let mut books = two_failed();
    books.wait(40);
    books.clean_up();
    assert_eq!(books.write_after(launching(group(3, "a"), 1)), resize(3, 2));
}

#[test]
fn a_launch_that_slips_in_has_the_size_raised_again_but_only_so_far() {
    let mut books = two_failed();
    books.clean_up();
    assert_eq!(books.write_after(failing(group(3, "a"), "first")), resize(3, 1));
    books.accept();
    assert_eq!(books.write_after(group(1, "a b+ c+ d+")), resize(1, 3));
}

#[test]
fn what_cannot_be_given_back_is_written_off_and_taken_up_first() {
    let floored = |machines| failing(GroupState { floor: Some(3), ..group(3, machines) }, "first");
    let mut books = two_failed();
    books.clean_up();
    assert_eq!((books.write_after(floored("a")), books.shows()), (None, "1: a".into()));
    books.wait(180);
    books.read(floored("a b"));
    assert_eq!(books.shows(), "2: a b");

    books.increase(1);
    assert_eq!(books.write_after(floored("a b")), resize(3, 3));
    books.accept();
    books.wait(58);
    assert_eq!(books.shows(), "3: a b 3+");
    books.wait(1);
    assert_eq!(books.shows(), "3: a b 3!");
}

#[test]
fn an_earlier_failure_is_not_blamed_on_a_later_increase() {
    let mut books = two_failed();
    books.wait(180);
    books.increase(1);
    books.write_after(failing(group(3, "a"), "first"));
    books.accept();
    books.read(failing(group(4, "a"), "first"));
    let mut old = failing(group(4, "a"), "unseen");
    old.launches.as_mut().unwrap().failed.as_mut().unwrap().age = Duration::from_secs(60);
    books.read(old);
    assert_eq!(books.shows(), "4: a 1! 2! 3+");
    books.read(failing(group(4, "a"), "second"));
    assert_eq!(books.shows(), "4: a 1! 2! 3!");
}

#[test]
fn a_hold_ends_by_time_alone_and_leaves_all_or_nothing_bounds() {
    let mut books = two_failed();
    assert_eq!(books.bounds(), (0, 1));
    assert_eq!(books.ledger.standing(true, books.now).bounds.max, 50);
    books.read(group(3, "a b c"));
    books.wait(179);
    assert!(matches!(books.try_increase(1), Err(Refusal::Held { .. })));
    books.wait(1);
    assert_eq!(books.bounds(), (0, 50));
}

#[test]
fn a_failure_that_we_did_not_ask_for_starts_no_hold() {
    let books = Books::new(failing(group(3, "a b!"), "first"));
    assert_eq!((books.shows(), books.bounds()), ("3: a b! 1!".into(), (0, 50)));
}

#[test]
fn a_node_that_has_joined_gets_no_error_and_survives_a_clean_up() {
    let mut books = Books::new(group(1, "a!"));
    books.ledger.sighted(&"a".into(), books.now);
    books.delete("a", NodeKind::CreateError).unwrap();
    assert_eq!((books.write_after(group(1, "a!")), books.shows()), (None, "1: a".into()));
    books.wait(120);
    assert_eq!(books.shows(), "1: a!");
}

#[test]
fn a_clean_up_looks_again_and_spares_a_machine_that_came_up() {
    let mut books = Books::new(batching(group(2, "a! b!")));
    books.clean_up();
    assert_eq!(
        (books.ledger.target(), books.ledger.next_step(None, books.now)),
        (0, Step::Read { with_launches: false })
    );
    assert_eq!((books.write_after(batching(group(2, "a b!"))), books.shows()), (delete("b"), "1: a b-".into()));
}

#[test]
fn a_failed_operation_is_reported_even_if_its_machines_vanish_unfailed() {
    for size_after in [1, 3] {
        let mut books = Books::new(batching(group(1, "a")));
        books.increase(2);
        books.write_after(batching(group(1, "a")));
        books.answer(Ok(followed()));
        books.read(batching(group(3, "a b+ c+")));
        books.wait(60);
        books.end_operation(Progress::Failed(stockout()));
        assert!(matches!(books.try_increase(1), Err(Refusal::Held { .. })));
        books.read(batching(group(size_after, "a b- c-")));
        assert_eq!(books.shows(), "3: a b- c- 3! 4!");
    }
}

#[test]
fn growth_that_no_operation_will_answer_for_fails_if_nothing_launches() {
    for answer in [Err(error(ErrorKind::Unknown)), Ok(followed())] {
        let mut books = Books::new(batching(group(0, "")));
        books.increase(1);
        books.write_after(batching(group(0, "")));
        books.answer(answer);
        books.read(batching(group(1, "")));
        books.end_operation(Progress::Running { retry_after: None });
        books.wait(60);
        assert_eq!(books.shows(), "1: 1!");
    }
}

#[test]
fn a_machine_that_joins_while_its_delete_waits_is_spared() {
    let mut books = Books::new(group(3, "a b! c"));
    for (machine, kind) in [("a", NodeKind::Unregistered), ("b", NodeKind::CreateError), ("c", NodeKind::Real)] {
        books.delete(machine, kind).unwrap();
        books.ledger.sighted(&machine.into(), books.now);
    }
    assert_eq!(books.shows(), "2: a b c-");
}

#[test]
fn an_old_failure_does_not_clear_a_give_back_just_after_growing() {
    let mut books = two_failed();
    books.wait(180);
    books.increase(1);
    books.write_after(failing(group(3, "a"), "first"));
    books.accept();
    books.clean_up();
    assert_eq!(books.write_after(failing(group(4, "a"), "first")), None);
    assert_eq!(books.write_after(failing(group(4, "a"), "second")), resize(4, 2));
}

#[test]
fn growth_that_was_preempted_fails_if_nothing_launches() {
    for listed in ["", "a+"] {
        let mut books = Books::new(batching(group(0, "")));
        books.increase(1);
        books.write_after(batching(group(0, "")));
        books.answer(Ok(followed()));
        books.read(batching(group(1, listed)));
        books.end_operation(Progress::Preempted);
        books.read(batching(group(1, "")));
        books.wait(1);
        books.read(batching(group(1, "")));
        books.wait(60);
        assert!(books.causes().concat().starts_with("NoLaunch"), "{listed:?}: {}", books.shows());
    }
}

#[test]
fn a_group_that_we_cannot_handle_is_pinned_and_keeps_its_promises() {
    let unfit = || GroupState { unfit: Some(Failure::new(FailureKind::Other, "Odd", "mend it")), ..group(2, "a b") };
    let mut books = Books::new(group(2, "a b"));
    books.increase(1);
    books.delete("a", NodeKind::Real).unwrap();
    assert_eq!((books.write_after(unfit()), books.causes()), (delete("a"), vec!["Odd: mend it".into()]));
    books.clean_up();
    assert_eq!(books.bounds(), (1, 1));
    assert!(books.try_increase(1).is_err() && books.delete("b", NodeKind::Real).is_err());
}

#[test]
fn at_least_half_of_what_fits_under_a_quota_is_found_in_a_few_tries() {
    for (wanted, fits) in
        [1, 2, 3, 10, 47, 1000].into_iter().flat_map(|n| (0..n).step_by(n / 50 + 1).map(move |fits| (n, fits)))
    {
        let state = |size| GroupState { bounds: Bounds { min: 0, max: 1000 }, ..batching(group(size, "")) };
        let (mut books, mut size, mut tries) = (Books::new(state(0)), 0, 0);
        books.increase(wanted as u32);
        while let Some(Action::Resize { to, .. }) = books.write_after(state(size)) {
            let is_accepted = to as usize <= fits;
            books.answer(is_accepted.then(Accepted::default).ok_or(error(ErrorKind::Refused(FailureKind::Limit))));
            (size, tries) = (if is_accepted { to } else { size }, tries + 1);
        }
        assert!(2 * size as usize >= fits && tries <= 6, "{size} of {fits} in {tries} tries, with {wanted} wanted");
        assert_eq!(books.causes(), vec!["Code: message"; wanted - size as usize]);
    }
}

#[test]
fn an_all_or_nothing_increase_is_left_whole() {
    let mut books = Books::new(batching(group(0, "")));
    books.ledger.increase(4, true, Duration::ZERO, books.now).unwrap();
    books.write_after(batching(group(0, "")));
    books.answer(Err(error(ErrorKind::Refused(FailureKind::Limit))));
    assert_eq!((books.write_after(batching(group(0, ""))), books.causes().len()), (None, 4));
}
