//! What takes a second, separate read.

use super::*;

fn is_polled(case: &Scenario) -> bool {
    attention::poll_interval(&case.ledger, case.now).is_some()
}

#[test]
fn a_group_is_gone_only_when_a_later_read_says_so_too() {
    let mut case = Scenario::new(group(2, "a b"));
    let mut finds_none = |began_ago, between: Option<GroupState>| {
        between.into_iter().for_each(|state| _ = case.read(state));
        case.wait(2);
        let is_gone = case.ledger.observe_gone(case.now - Duration::from_secs(began_ago), case.now);
        (is_gone, is_polled(&case), case.shows())
    };
    let stays = (false, true, "2: a b".to_owned());
    assert_eq!(finds_none(1, None), stays);
    assert_eq!(finds_none(3, None), stays, "the two reads overlapped");
    assert_eq!(finds_none(1, Some(group(2, "a b"))), stays, "a good read came between");
    assert_eq!(finds_none(1, None), (true, false, "0:".into()));
}

#[test]
fn deletes_go_ahead_until_the_group_is_gone_and_the_rest_are_then_reported() {
    let mut case = Scenario::new(group(3, "a b c"));
    case.delete("a b c", NodeKind::Real).unwrap();
    case.ledger.observe_gone(case.now, case.now);
    for answer in [Ok(Accepted::default()), Err(error(ErrorKind::Unknown))] {
        assert!(matches!(case.step(), Step::Write(_)));
        case.answer(answer);
    }
    case.ledger.observe_gone(case.now, case.now);
    assert_eq!((case.abandoned(), case.ledger.has_work()), ("b c".into(), false));
}

#[test]
fn machines_that_vanish_while_the_size_stays_are_kept_until_they_do_so_twice() {
    let mut case = Scenario::new(group(3, "a b c"));
    for listed in ["a", "a b c", "a b", "a c"] {
        case.wait(1);
        case.read(failing(group(3, listed), "old"));
        assert_eq!((case.shows(), is_polled(&case)), ("3: a b c".into(), listed != "a b c"), "{listed}");
    }
    case.read(group(3, "a c"));
    assert_eq!(case.shows(), "3: a c 1+");
}

#[test]
fn so_are_machines_that_vanish_with_their_capacity() {
    let mut case = Scenario::new(group(3, "a b c"));
    for shown in [("3: a b c".into(), true), ("1: a".into(), false)] {
        case.read(group(1, "a"));
        assert_eq!((case.shows(), is_polled(&case)), shown);
    }
}

#[test]
fn a_size_below_the_machines_is_built_on_only_when_two_reads_agree() {
    let mut case = Scenario::new(group(4, "a b c d"));
    case.increase(1);
    for size in [0, 1] {
        assert_eq!((case.write_after(group(size, "a b c d")), case.target()), (None, 5));
    }
    assert_eq!(case.write_after(group(1, "a b c d")), resize(1, 5));
}

#[test]
fn an_entry_that_cannot_be_read_keeps_its_machine_and_the_size() {
    let odd = |size, machines| failing(with_unreadable(group(size, machines)), "first");
    let mut case = Scenario::new(failing(group(4, "a b c"), "first"));
    case.clean_up();
    for listed in ["a c", "a c", "a c", "a", "a"] {
        case.wait(1);
        assert_eq!(case.write_after(odd(4, listed)), None);
    }
    assert_eq!(case.shows(), "3: a b 2+");
}

#[test]
fn an_entry_that_was_never_readable_opens_no_gap() {
    assert_eq!(Scenario::new(failing(with_unreadable(group(2, "a")), "old")).shows(), "2: a");
}
