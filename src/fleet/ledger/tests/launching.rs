//! Groups that the cloud launches into, in a zone of our choice.

use super::*;

/// With this many machines in the zones `x`, `y` and so on.
fn zoned(state: GroupState, machines: &[u32]) -> GroupState {
    let zones = ["x", "y", "z"].into_iter().map(String::from).zip(machines.iter().copied()).collect();
    let style = Style { growth: Growth::Launched { batch: 100 }, ..Style::default() };
    GroupState { zones, style, bounds: Bounds { min: 0, max: 9000 }, ..state }
}

/// Answers launches until none is left to make, and gives them as `x2`. `stock` says how many a zone has.
fn launch(books: &mut Books, stock: impl Fn(&str) -> (u32, FailureKind)) -> String {
    let mut orders = Vec::new();
    while let Step::Write(Write { id, action: Action::Create(order), .. }) = books.ledger.next_step(None, books.now) {
        let zone = order.zone.unwrap();
        let (left, shortage) = stock(&zone);
        let created = (0..order.count.min(left)).map(|n| format!("{zone}{id}.{n}").into()).collect();
        let not_created = vec![error(ErrorKind::Refused(shortage)); order.count.saturating_sub(left) as usize];
        books.answer(Ok(Accepted { created, not_created, ..Accepted::default() }));
        orders.push(format!("{zone}{}", order.count));
    }
    orders.join(" ")
}

fn plenty(_: &str) -> (u32, FailureKind) {
    (u32::MAX, FailureKind::Other)
}

#[test]
fn machines_go_where_they_even_out_the_zones() {
    for (machines, delta, orders) in [([0, 0, 0], 7, "x3 y2 z2"), ([5, 0, 1], 4, "y3 z1"), ([2, 1, 2], 1, "y1")] {
        let mut books = Books::new(zoned(group(0, ""), &machines));
        books.increase(delta);
        assert_eq!(launch(&mut books, plenty), orders);
    }
}

#[test]
fn what_one_zone_cannot_launch_goes_to_the_others_and_holds_nothing() {
    let mut books = Books::new(zoned(group(0, ""), &[0, 0, 0]));
    books.increase(6);
    assert_eq!(launch(&mut books, |zone| (if zone == "x" { 1 } else { 9 }, FailureKind::Stockout)), "x2 y3 z2");
    assert_eq!((books.causes().len(), books.ledger.target(), books.try_increase(3)), (0, 6, Ok(())));
    assert!(launch(&mut books, plenty).starts_with('x'));
}

#[test]
fn a_launch_fails_once_every_zone_has_and_is_a_stockout_only_if_each_was() {
    for (in_y, held_for) in [
        (FailureKind::Stockout, FailureKind::Stockout),
        (FailureKind::Limit, FailureKind::Limit),
        (FailureKind::Other, FailureKind::Limit),
    ] {
        let mut books = Books::new(zoned(group(0, ""), &[0, 0]));
        books.increase(3);
        let stock = |zone: &str| if zone == "y" { (0, in_y) } else { (1, FailureKind::Stockout) };
        assert_eq!((launch(&mut books, stock), books.shows()), ("x2 y2".into(), "3: x1.0+ 2! 3!".into()));
        assert_eq!(books.ledger.standing(false, books.now).hold.unwrap().cause.kind(), held_for);
    }
}

#[test]
fn a_large_increase_takes_as_many_calls_as_it_needs_and_stops_at_a_shortage() {
    let mut books = Books::new(zoned(group(0, ""), &[0]));
    books.increase(4050);
    assert_eq!((launch(&mut books, plenty), books.causes().len()), ("x100 ".repeat(40) + "x50", 0));
    books.increase(450);
    assert_eq!((launch(&mut books, |_| (30, FailureKind::Limit)), books.causes().len()), ("x100".into(), 420));
}

#[test]
fn a_call_that_one_zone_refuses_whole_goes_to_the_others() {
    for kind in [FailureKind::Stockout, FailureKind::Other] {
        let mut books = Books::new(zoned(group(0, ""), &[0, 0]));
        books.increase(4);
        books.write_after(zoned(group(0, ""), &[0, 0]));
        books.answer(Err(error(ErrorKind::Refused(kind))));
        assert_eq!((launch(&mut books, plenty), books.causes().len()), ("y4".into(), 0));
        assert_eq!(books.try_increase(1), Ok(()));
    }
}

#[test]
fn what_was_retired_during_a_partial_launch_is_not_launched_elsewhere() {
    let mut books = Books::new(zoned(group(9, "a b c d e f g h i"), &[0, 9]));
    books.increase(3);
    books.write_after(zoned(group(9, "a b c d e f g h i"), &[0, 9]));
    books.ledger.decrease(2, books.now);
    let not_created = vec![error(ErrorKind::Refused(FailureKind::Stockout)); 2];
    books.answer(Ok(Accepted { created: vec!["x".to_owned().into()], not_created, ..Accepted::default() }));
    assert_eq!((launch(&mut books, plenty), books.ledger.target(), books.causes().len()), (String::new(), 10, 0));
}

#[test]
fn the_first_launch_after_a_denial_has_a_zone_and_waits_for_a_size_that_may_land() {
    let empty = || zoned(group(0, ""), &[0, 0]);
    let mut books = Books::new(empty());
    books.increase(1);
    books.write_after(empty());
    books.answer(Err(error(ErrorKind::Denied)));
    books.ledger.decrease(1, books.now);
    books.wait(3585);
    books.read(empty());
    books.increase(1);
    for answer in [Err(error(ErrorKind::Unknown)), Ok(Accepted::default())] {
        assert_eq!(books.write_after(empty()), resize(0, 1));
        books.answer(answer);
    }
    books.wait(15);
    books.increase(1);
    assert_eq!((launch(&mut books, plenty), books.ledger.fallback()), (String::new(), None));
    books.wait(15);
    assert_eq!(launch(&mut books, plenty), "x1");
}

#[test]
fn capacity_is_never_given_back() {
    let short = || zoned(failing(group(2, "a"), "first"), &[1]);
    let mut books = Books::new(short());
    books.clean_up();
    assert_eq!((books.write_after(short()), books.shows()), (None, "1: a".into()));
}

#[test]
fn a_group_that_is_denied_launching_grows_by_its_size_and_asks_again_later() {
    let mut books = Books::new(zoned(group(0, ""), &[0, 0]));
    books.increase(4);
    books.write_after(zoned(group(0, ""), &[0, 0]));
    books.answer(Err(error(ErrorKind::Denied)));
    assert_eq!(books.write_after(zoned(group(0, ""), &[0, 0])), resize(0, 4));
    assert_eq!(books.ledger.fallback(), Some("Code: message"));
    books.accept();
    books.wait(3600);
    books.read(zoned(group(4, "a b c d"), &[2, 2]));
    books.increase(1);
    assert_eq!(launch(&mut books, plenty), "x1");
}

#[test]
fn a_size_that_did_not_follow_a_launch_is_raised_to_the_machines() {
    let mut books = Books::new(zoned(group(1, "a"), &[1]));
    books.increase(2);
    launch(&mut books, plenty);
    assert_eq!(books.write_after(zoned(group(1, "a"), &[1])), None, "this read only trails the launch");
    assert_eq!(books.write_after(zoned(group(1, "a x1.0+ x1.1+"), &[3])), None, "bad news takes two reads");
    assert_eq!(books.write_after(zoned(group(1, "a x1.0+ x1.1+"), &[3])), resize(1, 3));
    assert!(books.ledger.take_events().contains(&Event::SizeDidNotFollow { expected: 3, shown: 1 }));
    books.accept();
    books.increase(1);
    assert_eq!(books.write_after(zoned(group(3, "a x1.0 x1.1"), &[3])), resize(3, 4));
}

#[test]
fn any_other_size_below_the_machines_is_someone_elses_doing() {
    let mut books = Books::new(zoned(group(1, "a"), &[1]));
    books.increase(2);
    launch(&mut books, plenty);
    for _ in 0..3 {
        assert_eq!(books.write_after(zoned(group(2, "a x1.0+ x1.1+"), &[3])), None);
    }
    books.increase(1);
    assert_eq!(launch(&mut books, plenty), "x1");
}

#[test]
fn a_size_that_rose_for_failed_launches_too_is_told_of() {
    let mut books = Books::new(zoned(group(0, ""), &[0]));
    books.increase(3);
    launch(&mut books, |_| (1, FailureKind::Stockout));
    assert_eq!(books.write_after(zoned(group(3, "x1.0+"), &[1])), None);
    assert!(books.ledger.take_events().contains(&Event::SizeDidNotFollow { expected: 1, shown: 3 }));
}

#[test]
fn once_the_size_has_followed_someone_who_lowers_it_is_left_to() {
    let mut books = Books::new(zoned(group(0, ""), &[0]));
    for (size, listed) in [(1, "x1.0"), (1, "x1.0 x2.0")] {
        books.increase(1);
        launch(&mut books, plenty);
        assert_eq!(books.write_after(zoned(group(size, listed), &[1])), None);
    }
    assert_eq!(books.ledger.fallback(), None);
}
