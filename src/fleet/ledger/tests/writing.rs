//! Which increases go out, and what becomes of them.

use super::*;

#[test]
fn waiting_increases_merge_and_are_not_netted_against_a_delete() {
    let mut case = Scenario::new(group(2, "a b"));
    case.increase(1);
    case.delete("a", NodeKind::Real).unwrap();
    case.increase(2);
    assert_eq!(case.write_after(group(2, "a b")), delete("a"));
    case.accept();
    assert_eq!(case.write_after(group(1, "a- b")), resize(1, 4));
}

#[test]
fn named_growth_goes_in_batches_and_lists_the_names_at_once() {
    let mut case = Scenario::new(naming(group(1, "a")));
    case.increase(3);
    let next = |case: &mut Scenario| match case.next_step(None) {
        Step::Write(Write { id, action: Action::Launch(order), .. }) => (id, order.count, order.taken.len()),
        other => panic!("{other:?}"),
    };
    assert_eq!(next(&mut case), (write(1), 2, 1));
    case.answer(Err(error(ErrorKind::Unknown)));
    assert_eq!(next(&mut case), (write(1), 2, 1));
    case.answer(Ok(Accepted { created: vec!["x".into(), "y".into()], ..Accepted::default() }));
    assert_eq!(next(&mut case), (write(2), 1, 3));
    case.joins("y");
    assert_eq!(case.shows(), "4: a x+ y 3+");
}

#[test]
fn a_decrease_retires_placeholders_and_nothing_else() {
    let mut case = Scenario::new(group(1, "a"));
    case.increase(3);
    case.ledger.decrease(1, case.now);
    assert_eq!(case.write_after(group(1, "a")), resize(1, 3));
    case.ledger.decrease(9, case.now);
    case.accept();
    assert_eq!(case.shows(), "1: a");
    assert_eq!(case.write_after(protected(3, "a b+")), resize(3, 2));
}

#[test]
fn an_unanswered_resize_is_not_repeated_once_a_failed_delete_has_raised_the_size() {
    let mut case = Scenario::new(batching(group(3, "a b c")));
    case.delete("b c", NodeKind::Real).unwrap();
    case.write_after(batching(group(3, "a b c")));
    case.answer(Ok(followed()));
    case.wait(45);
    case.increase(1);
    assert_eq!(case.write_after(batching(group(1, "a b- c-"))), resize(1, 2));
    case.answer(Err(error(ErrorKind::Unknown)));
    case.ledger.operation_ended(write(1), &Progress::Preempted, case.now);
    assert_eq!(case.write_after(batching(group(3, "a b- c-"))), None);
    case.wait(30);
    assert_eq!(case.write_after(batching(group(3, "a b c"))), delete("b c"));
}

#[test]
fn an_unanswered_resize_is_not_settled_by_a_size_that_an_old_read_would_show_too() {
    let mut case = two_given_back();
    case.increase(2);
    assert_eq!(case.write_after(group(1, "a")), resize(1, 3));
    case.answer(Err(error(ErrorKind::Unknown)));
    case.increase(1);
    assert_eq!(case.write_after(group(3, "a")), None);
    assert_eq!(case.write_after(group(1, "a")), resize(1, 3));
}

fn two_given_back() -> Scenario {
    let mut case = Scenario::new(failing(protected(3, "a"), "first"));
    case.clean_up();
    assert_eq!(case.write_after(failing(protected(3, "a"), "first")), resize(3, 1));
    case.accept();
    case
}

#[test]
fn what_no_longer_fits_under_the_max_fails_and_says_so() {
    let mut case = Scenario::new(group(47, ""));
    case.increase(3);
    assert_eq!(case.write_after(group(49, "")), resize(49, 50));
    assert_eq!(
        case.causes(),
        ["AboveMax: the increase no longer fits: the group wants 49 machines and its max is 50"; 2]
    );
}

#[test]
fn room_that_a_delete_will_make_is_not_used_before_it_is_there() {
    let full = || GroupState { bounds: Bounds { min: 0, max: 3 }, ..group(2, "a b") };
    let mut case = Scenario::new(full());
    case.delete("a", NodeKind::Real).unwrap();
    case.increase(2);
    case.write_after(full());
    case.answer(Err(error(ErrorKind::NotApplied)));
    assert_eq!(case.write_after(full()), resize(2, 3));
}

#[test]
fn an_increase_that_cannot_be_sent_in_a_minute_fails_with_what_was_in_the_way() {
    let cause_after = |obstacle: fn(&mut Scenario)| {
        let mut case = Scenario::new(group(0, ""));
        case.increase(1);
        obstacle(&mut case);
        case.wait(60);
        assert_eq!(case.write_after(group(0, "")), None);
        case.causes().concat().replace("the increase could not be sent, or got no answer, in 60 s: ", "")
    };
    let busy = |case: &mut Scenario| {
        case.write_after(group(0, ""));
        case.answer(Err(CloudError::new(ErrorKind::NotApplied, "Busy", "later")));
    };
    assert_eq!(cause_after(busy), "Busy: Busy: later");
    let denied = |case: &mut Scenario| {
        case.ledger.record.pace.read_failed(&CloudError::new(ErrorKind::Denied, "No", "never"), case.now)
    };
    assert_eq!(cause_after(denied), "No: No: never");
    let slow = |case: &mut Scenario| drop(case.write_after_slow_read(group(0, ""), 9));
    assert_eq!(cause_after(slow), "NotSent: a read of the group took 9 s, which makes it too old to set a size from");
}

#[test]
fn a_retry_after_beyond_an_increases_time_fails_it_at_once_and_refuses_the_next() {
    let mut case = Scenario::new(group(0, ""));
    case.increase(1);
    case.write_after(group(0, ""));
    case.answer(Err(throttled(200)));
    assert_eq!(case.shows(), "1: 1!");
    assert!(matches!(case.try_increase(1), Err(Refusal::Throttled(_))));
    case.wait(200);
    assert_eq!((case.write_after(group(0, "")), case.try_increase(1)), (None, Ok(())));
}

#[test]
fn a_retry_after_that_another_group_was_given_refuses_what_it_would_outlast() {
    let mut case = Scenario::new(group(1, "a"));
    let a = [NamedNode { id: "a".into(), kind: NodeKind::Real }];
    let [minute, five_minutes] = [60, 300].map(Duration::from_secs);
    assert_eq!(case.ledger.report().check_increase(1, minute, case.now), Err(Refusal::Throttled(minute)));
    assert_eq!(case.ledger.delete(&a, (1, 0), five_minutes, case.now), Err(Refusal::Throttled(five_minutes)));
    assert_eq!((case.ledger.delete(&a, (2, 0), minute, case.now), case.shows()), (Ok(()), "0: a-".into()));
}

#[test]
fn each_machine_of_a_create_has_its_own_outcome() {
    let named =
        || GroupState { launching: Some(Launching { batch: 9, ..Launching::default() }), ..naming(group(0, "")) };
    let mut case = Scenario::new(named());
    case.increase(3);
    case.write_after(named());
    let not_created = vec![error(ErrorKind::Refused(FailureKind::Other)), error(ErrorKind::NotApplied)];
    case.answer(Ok(Accepted { created: vec!["x".into()], not_created, ..Accepted::default() }));
    assert_eq!((create(case.write_after(named())), case.shows()), (Some(1), "3: x+ 2+ 3!".into()));
}

#[test]
fn a_machine_that_was_named_but_is_never_listed_becomes_a_failure() {
    for (outcome, wait, code) in [(Progress::Succeeded, 60, "NoLaunch"), (Progress::Failed(stockout()), 0, "NoStock")] {
        let mut case = Scenario::new(naming(group(0, "")));
        case.increase(1);
        case.write_after(naming(group(0, "")));
        case.answer(Ok(Accepted { created: vec!["x".into()], ..followed() }));
        case.read(naming(group(1, "")));
        assert_eq!(case.shows(), "1: x+");
        case.end_operation(outcome);
        for _ in 0..3 {
            case.wait(wait / 2);
            case.read(naming(group(1, "")));
        }
        case.wait(wait);
        assert!(case.target() == 1 && case.causes().concat().starts_with(code), "{:?}", case.causes());
    }
}

#[test]
fn an_increase_that_is_never_confirmed_fails_and_is_not_sent_anew() {
    let mut case = Scenario::new(naming(group(0, "")));
    case.increase(1);
    case.write_after(naming(group(0, "")));
    case.answer(Err(error(ErrorKind::Unknown)));
    case.wait(30);
    assert_eq!((case.write_after(naming(group(0, ""))), case.causes()), (None, vec!["Code: message".into()]));
}
