//! Which deletes go out, and what becomes of them.

use super::*;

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
    let call = books.call("a b c", NodeKind::Real).unwrap();
    books.delete("c d", NodeKind::Real).unwrap();
    books.write_after(group(4, "a b c d"));
    books.answer(Err(error(ErrorKind::Denied)));
    let is_refusal = |event: &Event| matches!(event, Event::CallRefused { call: refused, .. } if *refused == call);
    assert!(books.ledger.take_events().iter().any(is_refusal));
    assert_eq!(books.shows(), "2: a b c- d-");
}

#[test]
fn a_refusal_after_an_ok_restores_that_machine_alone() {
    let mut books = Books::new(batching(group(3, "a b c")));
    books.delete("a b", NodeKind::Real).unwrap();
    for (batch, answer) in
        [("a b", Err(error(ErrorKind::Denied))), ("a", Err(error(ErrorKind::Denied))), ("b", Ok(followed()))]
    {
        assert_eq!(books.write_after(batching(group(3, "a b c"))), delete(batch));
        books.answer(answer);
    }
    assert_eq!(books.shows(), "2: a b- c");
    assert_eq!(books.abandoned(), "a");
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
fn a_doubtful_delete_that_could_count_twice_waits_out_the_lag() {
    let mut books = Books::new(group(2, "a b"));
    books.delete("a", NodeKind::Real).unwrap();
    books.write_after(group(2, "a b"));
    books.answer(Err(error(ErrorKind::Unknown)));
    books.wait(25);
    assert_eq!(books.write_after(group(2, "a b")), None);
    books.wait(5);
    books.read(group(2, "a b"));
    books.wait(1);
    assert_eq!(books.write_after(group(2, "a b")), delete("a"));
    books.answer(Err(error(ErrorKind::Unknown)));
    assert_eq!((books.write_after(group(1, "a- b")), books.shows()), (None, "1: a- b".into()));
    assert!(!books.ledger.has_work());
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
fn deletes_and_increases_take_turns() {
    let mut books = Books::new(group(3, "a b c"));
    books.delete("a b c", NodeKind::Real).unwrap();
    books.increase(1);
    assert_eq!(books.write_after(group(3, "a b c")), delete("a"));
    books.accept();
    // More deletes would keep every read behind.
    assert_eq!(books.write_after(group(3, "a b c")), None);
    assert_eq!(books.write_after(group(2, "b c")), resize(2, 3));
    books.accept();
    books.increase(1);
    assert_eq!(books.write_after(group(3, "b c")), delete("b"));
}

#[test]
fn growth_whose_read_fails_gives_up_its_turn() {
    let mut books = Books::new(group(2, "a b"));
    books.delete("a b", NodeKind::Real).unwrap();
    books.increase(1);
    books.write_after(group(2, "a b"));
    books.accept();
    assert_eq!(books.ledger.next_step(None, books.now), Step::Read { with_launches: false });
    let step = books.ledger.next_step(Some(Basis::unusable(books.now)), books.now);
    assert!(matches!(step, Step::Write(Write { action: Action::Delete(_), .. })), "{step:?}");
}

#[test]
fn a_busy_machine_holds_up_no_other_and_is_given_up_after_five_minutes() {
    let mut books = Books::new(group(3, "a b c"));
    books.delete("a b", NodeKind::Real).unwrap();
    assert_eq!(books.write_after(group(3, "a b c")), delete("a"));
    books.answer(Err(error(ErrorKind::NotApplied)));
    assert_eq!(books.write_after(group(3, "a b c")), delete("b"));
    books.accept();
    books.increase(2);
    assert_eq!(books.write_after(group(2, "a c")), resize(2, 4));
    books.accept();
    books.wait(296);
    assert_eq!((books.write_after(group(4, "a c d e")), books.abandoned()), (delete("a"), String::new()));
    books.answer(Err(error(ErrorKind::NotApplied)));
    assert_eq!((books.abandoned(), books.shows()), ("a".into(), "4: a c d e".into()));
}

#[test]
fn a_batch_that_fails_is_halved_until_the_machine_at_fault_is_alone() {
    for kind in [ErrorKind::NotApplied, ErrorKind::Denied] {
        let all = || batching(group(4, "a b c d"));
        let mut books = Books::new(all());
        books.delete("a b c d", NodeKind::Real).unwrap();
        for _ in 0..5 {
            let Some(Action::Delete(ids)) = books.write_after(all()) else { panic!("no delete") };
            books.answer(if ids.contains(&"c".into()) { Err(error(kind)) } else { Ok(followed()) });
        }
        assert_eq!(books.ledger.journal.size(), 1, "{kind:?}");
    }
}

#[test]
fn each_machine_of_a_delete_has_its_own_outcome() {
    let once_only = |state| GroupState { style: Style { delete_batch: 9, ..Style::default() }, ..state };
    let mut books = Books::new(once_only(group(5, "a b c d e")));
    books.delete("a b c d", NodeKind::Real).unwrap();
    books.write_after(once_only(group(5, "a b c d e")));
    let kept = [("b", ErrorKind::Denied), ("c", ErrorKind::NotApplied), ("d", ErrorKind::Unknown)];
    books.answer(Ok(Accepted {
        not_deleted: kept.map(|(id, kind)| (id.into(), error(kind))).into(),
        ..Accepted::default()
    }));
    assert_eq!((books.abandoned(), books.shows()), ("b".into(), "2: a- b c- d- e".into()));
    assert_eq!(books.write_after(once_only(group(4, "b c d e"))), delete("c"));
    books.accept();
    assert!(books.read(once_only(group(2, "b e"))) && !books.ledger.has_work());
}

#[test]
fn a_delete_whose_outcome_is_unknown_holds_up_no_other() {
    let mut books = Books::new(group(2, "a b"));
    books.delete("a b", NodeKind::Real).unwrap();
    books.write_after(group(2, "a b"));
    books.answer(Err(error(ErrorKind::Unknown)));
    assert_eq!(books.write_after(group(2, "a b")), delete("b"));
}

#[test]
fn a_delete_that_never_ends_holds_up_no_growth_whenever_the_size_falls() {
    for size in [2, 3] {
        let mut books = Books::new(batching(group(3, "a b c")));
        books.delete("a", NodeKind::Real).unwrap();
        books.write_after(batching(group(3, "a b c")));
        books.answer(Ok(followed()));
        let delete = books.last_write;
        books.increase(2);
        books.wait(30);
        assert_eq!(books.write_after(batching(group(size, "a- b c"))), resize(size, size + 2));
        books.accept();
        books.read(batching(group(size + 2, "a- b c d e")));
        assert_eq!(books.shows(), "4: a- b c d e");
        books.ledger.operation_ended(delete, &Progress::Succeeded, books.now);
        assert!(books.read(batching(group(4, "b c d e"))));
        assert_eq!(books.shows(), "4: b c d e");
    }
}

#[test]
fn a_long_queue_is_kept_while_it_moves_and_abandoned_when_it_stops() {
    let mut books = Books::new(group(4, "a b c d"));
    books.delete("a b c d", NodeKind::Real).unwrap();
    for (size, machines) in [(4, "a b c d"), (3, "b c d"), (2, "c d")] {
        assert_eq!(books.write_after(group(size, machines)), delete(&machines[..1]));
        books.accept();
        books.wait(200);
    }
    assert_eq!(books.abandoned(), "");
    books.wait(100);
    assert_eq!(books.abandoned(), "d");
}

#[test]
fn a_retry_after_beyond_a_deletes_time_refuses_the_call_that_waits_for_it() {
    let mut books = Books::new(group(2, "a b"));
    books.call("a", NodeKind::Real).unwrap();
    books.write_after(group(2, "a b"));
    books.answer(Err(throttled(3600)));
    assert!(books.ledger.take_events().iter().any(|event| matches!(event, Event::CallRefused { .. })));
    assert!(matches!(books.call("b", NodeKind::Real), Err(Refusal::Throttled(_))));
    assert_eq!(books.shows(), "2: a b");
}

#[test]
fn a_delete_whose_call_was_refused_is_not_tried_again() {
    let mut books = Books::new(group(2, "a b"));
    books.call("a b", NodeKind::Real).unwrap();
    for kind in [ErrorKind::Unknown, ErrorKind::Denied] {
        books.write_after(group(2, "a b"));
        books.answer(Err(error(kind)));
    }
    books.wait(30);
    books.read(group(2, "a b"));
    assert_eq!((books.shows(), books.ledger.has_work()), ("2: a b".into(), false));
}
