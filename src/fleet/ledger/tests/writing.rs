//! Which increases go out, and what becomes of them.

use super::*;

#[test]
fn waiting_increases_merge_and_are_not_netted_against_a_delete() {
    let mut books = Books::new(group(2, "a b"));
    books.increase(1);
    books.delete("a", NodeKind::Real).unwrap();
    books.increase(2);
    assert_eq!(books.write_after(group(2, "a b")), delete("a"));
    books.accept();
    assert_eq!(books.write_after(group(1, "a- b")), resize(1, 4));
}

#[test]
fn named_growth_goes_in_batches_and_lists_the_names_at_once() {
    let style = Style { growth: Growth::Named { batch: 2 }, ..Style::default() };
    let mut books = Books::new(GroupState { style, ..group(1, "a") });
    books.increase(3);
    let next = |books: &mut Books| match books.ledger.next_step(None, books.now) {
        Step::Write(Write { id, action: Action::Create(order), .. }) => (id, order.count, order.taken.len()),
        other => panic!("{other:?}"),
    };
    assert_eq!(next(&mut books), (1, 2, 1));
    books.answer(Err(error(ErrorKind::Unknown)));
    assert_eq!(next(&mut books), (1, 2, 1));
    books.answer(Ok(Accepted { created: vec!["x".into(), "y".into()], ..Accepted::default() }));
    assert_eq!(next(&mut books), (2, 1, 3));
    books.ledger.sighted(&"y".into(), books.now);
    assert_eq!(books.shows(), "4: a x+ y 3+");
}

#[test]
fn a_decrease_retires_placeholders_and_nothing_else() {
    let mut books = Books::new(group(1, "a"));
    books.increase(3);
    books.ledger.decrease(1, books.now);
    assert_eq!(books.write_after(group(1, "a")), resize(1, 3));
    books.ledger.decrease(9, books.now);
    books.accept();
    assert_eq!(books.shows(), "1: a");
    assert_eq!(books.write_after(group(3, "a")), None);
    books.wait(30);
    assert_eq!(books.write_after(group(3, "a b+")), resize(3, 2));
}

#[test]
fn a_doubtful_resize_is_not_repeated_once_a_failed_delete_has_raised_the_size() {
    let mut books = Books::new(batching(group(3, "a b c")));
    books.delete("b c", NodeKind::Real).unwrap();
    books.write_after(batching(group(3, "a b c")));
    books.answer(Ok(followed()));
    books.increase(1);
    assert_eq!(books.write_after(batching(group(1, "a b- c-"))), resize(1, 2));
    books.answer(Err(error(ErrorKind::Unknown)));
    books.ledger.operation_ended(1, &Progress::Preempted, books.now);
    assert_eq!(books.write_after(batching(group(3, "a b- c-"))), None);
    books.wait(30);
    assert_eq!(books.write_after(batching(group(3, "a b c"))), delete("b c"));
}

#[test]
fn a_doubtful_resize_is_not_settled_by_a_size_that_an_old_read_would_show_too() {
    let mut books = two_given_back();
    books.increase(2);
    assert_eq!(books.write_after(group(1, "a")), resize(1, 3));
    books.answer(Err(error(ErrorKind::Unknown)));
    books.increase(1);
    assert_eq!(books.write_after(group(3, "a")), None);
    assert_eq!(books.write_after(group(1, "a")), resize(1, 3));
}

fn two_given_back() -> Books {
    let mut books = Books::new(failing(group(3, "a"), "first"));
    books.clean_up();
    assert_eq!(books.write_after(failing(group(3, "a"), "first")), resize(3, 1));
    books.accept();
    books
}

#[test]
fn an_increase_during_a_surge_adds_what_was_asked() {
    let mut books = Books::new(group(2, "a b c+ d+ e+"));
    books.increase(1);
    assert_eq!(books.write_after(group(2, "a b c+ d+ e+")), resize(2, 3));
    books.accept();
    assert_eq!(books.shows(), "3: a b c+ d+ e+");
}

#[test]
fn what_no_longer_fits_under_the_max_fails_and_says_so() {
    let mut books = Books::new(group(47, ""));
    books.increase(3);
    assert_eq!(books.write_after(group(49, "")), resize(49, 50));
    assert_eq!(
        books.causes(),
        ["AboveMax: the increase no longer fits: the group wants 49 machines and its max is 50"; 2]
    );
}

#[test]
fn room_that_a_delete_will_make_is_not_used_before_it_is_there() {
    let full = || GroupState { bounds: Bounds { min: 0, max: 3 }, ..group(2, "a b") };
    let mut books = Books::new(full());
    books.delete("a", NodeKind::Real).unwrap();
    books.increase(2);
    books.write_after(full());
    books.answer(Err(error(ErrorKind::NotApplied)));
    assert_eq!(books.write_after(full()), resize(2, 3));
}

#[test]
fn an_increase_that_cannot_be_sent_in_a_minute_fails_with_what_was_in_the_way() {
    let cause_after = |obstacle: fn(&mut Books)| {
        let mut books = Books::new(group(0, ""));
        books.increase(1);
        obstacle(&mut books);
        books.wait(60);
        assert_eq!(books.write_after(group(0, "")), None);
        books.causes().concat().replace("the increase could not be sent in 60 s: ", "")
    };
    let busy = |books: &mut Books| {
        books.write_after(group(0, ""));
        books.answer(Err(CloudError::new(ErrorKind::NotApplied, "Busy", "later")));
    };
    assert_eq!(cause_after(busy), "Busy: Busy: later");
    let denied =
        |books: &mut Books| books.ledger.read_failed(&CloudError::new(ErrorKind::Denied, "No", "never"), books.now);
    assert_eq!(cause_after(denied), "No: No: never");
    let slow = |books: &mut Books| drop(books.write_after_slow_read(group(0, ""), 9));
    assert_eq!(cause_after(slow), "NotSent: a read of the group took 9 s, which makes it too old to set a size from");
}

#[test]
fn a_retry_after_beyond_an_increases_time_fails_it_at_once_and_refuses_the_next() {
    let mut books = Books::new(group(0, ""));
    books.increase(1);
    books.write_after(group(0, ""));
    books.answer(Err(throttled(200)));
    assert_eq!(books.shows(), "1: 1!");
    assert!(matches!(books.try_increase(1), Err(Refusal::Throttled(_))));
    books.wait(200);
    assert_eq!((books.write_after(group(0, "")), books.try_increase(1)), (None, Ok(())));
}

#[test]
fn a_retry_after_that_another_group_was_given_refuses_what_it_would_outlast() {
    let mut books = Books::new(group(1, "a"));
    let a = [Doomed { id: "a".into(), kind: NodeKind::Real }];
    let [minute, five_minutes] = [60, 300].map(Duration::from_secs);
    assert_eq!(books.ledger.increase(1, false, minute, books.now), Err(Refusal::Throttled(minute)));
    assert_eq!(books.ledger.delete(&a, 1, five_minutes, books.now), Err(Refusal::Throttled(five_minutes)));
    assert_eq!((books.ledger.delete(&a, 2, minute, books.now), books.shows()), (Ok(()), "0: a-".into()));
}

#[test]
fn each_machine_of_a_create_has_its_own_outcome() {
    let named = || {
        let state = naming(group(0, ""));
        GroupState { style: Style { growth: Growth::Named { batch: 9 }, ..state.style }, ..state }
    };
    let mut books = Books::new(named());
    books.increase(3);
    books.write_after(named());
    let not_created = vec![error(ErrorKind::Refused(FailureKind::Other)), error(ErrorKind::NotApplied)];
    books.answer(Ok(Accepted { created: vec!["x".into()], not_created, ..Accepted::default() }));
    assert_eq!((create(books.write_after(named())), books.shows()), (Some(1), "3: x+ 2+ 3!".into()));
}

#[test]
fn a_machine_that_was_named_but_is_never_listed_becomes_a_failure() {
    for (outcome, wait, code) in [(Progress::Succeeded, 60, "NoLaunch"), (Progress::Failed(stockout()), 0, "NoStock")] {
        let mut books = Books::new(naming(group(0, "")));
        books.increase(1);
        books.write_after(naming(group(0, "")));
        books.answer(Ok(Accepted { created: vec!["x".into()], ..followed() }));
        books.read(naming(group(1, "")));
        assert_eq!(books.shows(), "1: x+");
        books.end_operation(outcome);
        for _ in 0..3 {
            books.wait(wait / 2);
            books.read(naming(group(1, "")));
        }
        books.wait(wait);
        assert!(books.ledger.target() == 1 && books.causes().concat().starts_with(code), "{:?}", books.causes());
    }
}

#[test]
fn an_increase_that_is_never_confirmed_fails_and_is_not_sent_anew() {
    let mut books = Books::new(naming(group(0, "")));
    books.increase(1);
    books.write_after(naming(group(0, "")));
    books.answer(Err(error(ErrorKind::Unknown)));
    books.wait(30);
    assert_eq!((books.write_after(naming(group(0, ""))), books.causes()), (None, vec!["Code: message".into()]));
}
