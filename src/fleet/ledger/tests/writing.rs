//! Which writes go out, and what becomes of them.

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
fn a_size_needs_a_fresh_read_and_is_never_below_the_machines() {
    let mut books = Books::new(group(2, "a b"));
    books.increase(1);
    assert_eq!(books.ledger.next_step(false, books.now), Step::Read);
    assert_eq!(books.write_after(group(2, "a b c d e")), resize(2, 5));
}

#[test]
fn an_increase_stops_at_the_max_if_the_group_has_grown_meanwhile() {
    let mut books = Books::new(group(45, ""));
    books.increase(5);
    assert_eq!((books.write_after(group(48, "")), books.ledger.target()), (resize(48, 50), 50));
}

#[test]
fn a_repeated_delete_counts_once() {
    let mut books = Books::new(group(3, "a b c"));
    books.delete("a a", NodeKind::Real).unwrap();
    books.delete("a", NodeKind::Real).unwrap();
    assert_eq!(books.write_after(group(3, "a b c")), delete("a"));
    books.accept();
    for state in [group(3, "a b c"), group(2, "a- b c"), group(2, "a- b c"), group(2, "b c"), group(2, "b c")] {
        books.delete("a", NodeKind::Real).unwrap();
        assert_eq!((books.write_after(state), books.ledger.target()), (None, 2));
        books.wait(20);
    }
}

#[test]
fn the_min_counts_earlier_deletes_and_spares_made_up_nodes() {
    let mut books = Books::new(GroupState { bounds: Bounds { min: 2, max: 5 }, ..group(3, "a b c") });
    books.delete("a", NodeKind::Real).unwrap();
    assert_eq!(books.delete("b", NodeKind::Real), Err(Refusal::BelowMin { target: 2, count: 1, min: 2 }));
    books.delete("b", NodeKind::Unregistered).unwrap();
    assert_eq!(books.shows(), "1: a- b- c");
}

#[test]
fn a_refusal_withdraws_only_its_own_calls_unsent_deletes() {
    let mut books = Books::new(group(4, "a b c d"));
    let call = books.delete("a b c", NodeKind::Real).unwrap();
    books.delete("c d", NodeKind::Real).unwrap();
    books.write_after(group(4, "a b c d"));
    books.answer(Err(error(ErrorKind::Denied)));
    assert!(matches!(books.ledger.end_call(call), Err(Refusal::Cloud { .. })));
    assert_eq!(books.shows(), "2: a b c- d-");
}

#[test]
fn a_refusal_after_an_ok_restores_that_machine_alone() {
    let mut books = Books::new(batching(group(3, "a b c")));
    let call = books.delete("a b", NodeKind::Real).unwrap();
    assert_eq!(books.ledger.end_call(call), Ok(()));
    for (batch, answer) in
        [("a b", Err(error(ErrorKind::Denied))), ("a", Err(error(ErrorKind::Denied))), ("b", Ok(followed()))]
    {
        assert_eq!(books.write_after(batching(group(3, "a b c"))), delete(batch));
        books.answer(answer);
    }
    assert_eq!(books.shows(), "2: a b- c");
    assert!(
        books
            .ledger
            .take_events()
            .iter()
            .any(|it| matches!(it, Event::DeleteAbandoned { id, .. } if id.as_str() == "a"))
    );
}

#[test]
fn a_delete_whose_operations_keep_failing_is_given_up_with_the_size_intact() {
    let whole = || batching(group(2, "a b"));
    let mut books = Books::new(whole());
    books.delete("a", NodeKind::Real).unwrap();
    for outcome in [Progress::Preempted, Progress::Failed(stockout()), Progress::Failed(stockout())] {
        assert_eq!((books.write_after(whole()), books.shows()), (delete("a"), "1: a- b".into()));
        books.answer(Ok(followed()));
        books.end_operation(outcome);
    }
    assert_eq!(books.shows(), "2: a b");
    books.increase(5);
    assert_eq!(books.write_after(whole()), resize(2, 7));
}

#[test]
fn a_doubtful_resize_is_settled_by_reading_or_repeated_as_it_was() {
    let mut books = Books::new(group(1, "a"));
    books.increase(2);
    books.write_after(group(1, "a"));
    books.answer(Err(error(ErrorKind::Unknown)));
    books.increase(1);
    assert_eq!(books.write_after(group(1, "a")), resize(1, 3));
    books.answer(Err(error(ErrorKind::NotApplied)));
    assert_eq!(books.write_after(group(3, "a b+ c+")), resize(3, 4));
}

#[test]
fn a_doubtful_delete_that_could_count_twice_waits_out_the_lag() {
    let mut books = Books::new(group(2, "a b"));
    books.delete("a", NodeKind::Real).unwrap();
    books.write_after(group(2, "a b"));
    books.answer(Err(error(ErrorKind::Unknown)));
    books.wait(25);
    assert_eq!(books.write_after(group(2, "a b")), None);
    books.wait(5);
    assert_eq!(books.write_after(group(2, "a b")), delete("a"));
    books.answer(Err(error(ErrorKind::Unknown)));
    assert_eq!((books.write_after(group(1, "a- b")), books.shows()), (None, "1: a- b".into()));
    assert!(!books.ledger.has_work());
}

#[test]
fn named_growth_goes_in_batches_and_lists_the_names_at_once() {
    let style = Style { growth: Growth::Named { batch: 2 }, ..Style::default() };
    let mut books = Books::new(GroupState { style, ..group(1, "a") });
    books.increase(3);
    let next = |books: &mut Books| match books.ledger.next_step(false, books.now) {
        Step::Write(Write { id, action: Action::Create { count, taken } }) => (id, count, taken.len()),
        other => panic!("{other:?}"),
    };
    assert_eq!(next(&mut books), (1, 2, 1));
    books.answer(Err(error(ErrorKind::Unknown)));
    assert_eq!(next(&mut books), (1, 2, 1));
    books.answer(Ok(Accepted { instances: vec!["x".into(), "y".into()], operation: None }));
    assert_eq!(next(&mut books), (2, 1, 3));
    books.ledger.sighted(&"y".into(), books.now);
    assert_eq!(books.shows(), "4: a y x+ 3+");
}

#[test]
fn an_increase_unsent_after_a_minute_fails_and_is_never_sent() {
    let mut books = Books::new(group(0, ""));
    books.increase(1);
    books.write_after(group(0, ""));
    books.answer(Err(error(ErrorKind::Throttled { retry_after: Some(Duration::from_secs(200)) })));
    assert!(matches!(books.ledger.increase(1, books.now), Err(Refusal::Throttled(_))));
    books.wait(58);
    assert_eq!(books.shows(), "1: 1!");
    books.wait(200);
    assert_eq!(books.write_after(group(0, "")), None);
}

#[test]
fn a_stream_of_deletes_does_not_starve_an_increase() {
    let mut books = Books::new(group(3, "a b c"));
    books.increase(1);
    books.wait(11);
    books.delete("a", NodeKind::Real).unwrap();
    assert_eq!(books.write_after(group(3, "a b c")), resize(3, 4));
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
fn dropping_the_delete_of_a_machine_that_has_left_keeps_the_list_as_long_as_the_target() {
    let drop_by_joining = |books: &mut Books| books.ledger.sighted(&"a".into(), books.now);
    for drop_delete in [drop_by_joining, |books: &mut Books| books.wait(300)] {
        let mut books = Books::new(group(1, "a"));
        let earlier = books.now;
        books.wait(1);
        books.read(group(1, "a"));
        books.delete("a", NodeKind::Unregistered).unwrap();
        books.ledger.observe(group(1, "a-"), earlier, books.now);
        drop_delete(&mut books);
        assert_eq!(books.shows(), "1: a- 1+");
    }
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
fn a_size_raised_to_cover_machines_is_not_repeated_once_they_have_left() {
    let mut books = Books::new(group(1, "a b c d"));
    books.increase(1);
    assert_eq!(books.write_after(group(1, "a b c d")), resize(1, 4));
    books.answer(Err(error(ErrorKind::Unknown)));
    assert_eq!(books.write_after(group(1, "a")), None);
    books.wait(30);
    assert_eq!(books.write_after(group(1, "a")), resize(1, 2));
}
