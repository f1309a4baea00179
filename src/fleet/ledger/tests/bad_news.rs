//! What takes a second, separate read.

use super::*;

fn is_polled(books: &Books) -> bool {
    books.ledger.poll_interval(books.now).is_some()
}

#[test]
fn a_group_is_gone_only_when_a_later_read_says_so_too() {
    let mut books = Books::new(group(2, "a b"));
    let mut finds_none = |began_ago, between: Option<GroupState>| {
        between.into_iter().for_each(|state| _ = books.read(state));
        books.wait(2);
        let is_gone = books.ledger.observe_gone(books.now - Duration::from_secs(began_ago), books.now);
        (is_gone, is_polled(&books), books.shows())
    };
    let stays = (false, true, "2: a b".to_owned());
    assert_eq!(finds_none(1, None), stays);
    assert_eq!(finds_none(3, None), stays, "the two reads overlapped");
    assert_eq!(finds_none(1, Some(group(2, "a b"))), stays, "a good read came between");
    assert_eq!(finds_none(1, None), (true, false, "0:".into()));
}

#[test]
fn deletes_go_ahead_until_the_group_is_gone_and_the_rest_are_then_told_of() {
    let mut books = Books::new(group(3, "a b c"));
    books.delete("a b c", NodeKind::Real).unwrap();
    books.ledger.observe_gone(books.now, books.now);
    for answer in [Ok(Accepted::default()), Err(error(ErrorKind::Unknown))] {
        assert!(matches!(books.ledger.next_step(None, books.now), Step::Write(_)));
        books.answer(answer);
    }
    books.ledger.observe_gone(books.now, books.now);
    assert_eq!((books.abandoned(), books.ledger.has_work()), ("b c".into(), false));
}

#[test]
fn machines_that_vanish_while_the_size_stays_are_kept_until_they_do_so_twice() {
    let mut books = Books::new(group(3, "a b c"));
    for listed in ["a", "a b c", "a b", "a c"] {
        books.wait(1);
        books.read(failing(group(3, listed), "old"));
        assert_eq!((books.shows(), is_polled(&books)), ("3: a b c".into(), listed != "a b c"), "{listed}");
    }
    books.read(group(3, "a c"));
    assert_eq!(books.shows(), "3: a c 1+");
}

#[test]
fn machines_that_vanish_with_their_capacity_go_at_once() {
    let mut books = Books::new(group(3, "a b c"));
    books.read(group(1, "a"));
    assert_eq!((books.shows(), is_polled(&books)), ("1: a".into(), false));
}

#[test]
fn a_size_below_the_machines_is_built_on_only_when_two_reads_agree() {
    let mut books = Books::new(group(4, "a b c d"));
    books.increase(1);
    for size in [0, 1] {
        assert_eq!((books.write_after(group(size, "a b c d")), books.ledger.target()), (None, 5));
    }
    assert_eq!(books.write_after(group(1, "a b c d")), resize(1, 2));
}

#[test]
fn an_entry_that_cannot_be_read_keeps_its_machine_and_the_size() {
    let odd = |size, machines| failing(GroupState { unreadable: 1, ..group(size, machines) }, "first");
    let mut books = Books::new(failing(group(4, "a b c"), "first"));
    books.clean_up();
    for listed in ["a c", "a c", "a c", "a", "a"] {
        assert_eq!(books.write_after(odd(4, listed)), None);
    }
    assert_eq!(books.shows(), "3: a b 2+");
}

#[test]
fn an_entry_that_was_never_readable_opens_no_gap() {
    assert_eq!(Books::new(failing(GroupState { unreadable: 1, ..group(2, "a") }, "old")).shows(), "2: a");
}
