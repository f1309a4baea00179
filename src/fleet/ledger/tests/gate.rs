//! When an absolute size may be set.

use super::*;

fn taking_over(state: GroupState) -> Books {
    let mut books = Books::new(state.clone());
    books.ledger.take_over(books.now, books.now + Duration::from_secs(30));
    books.read(state);
    books
}

#[test]
fn a_size_that_reads_showed_before_a_delete_is_not_taken_for_the_size_after_it() {
    let mut books = Books::new(batching(group(4, "a b c d")));
    books.delete("a", NodeKind::Real).unwrap();
    books.write_after(batching(group(4, "a b c d")));
    books.accept();
    // Someone else has removed `b`, too soon after our delete for us to believe it.
    books.delete("c", NodeKind::Real).unwrap();
    assert_eq!(books.write_after(batching(group(2, "c d"))), delete("c"));
    books.accept();
    books.increase(1);
    assert_eq!(books.write_after(batching(group(2, "c- d"))), None);
    books.wait(30);
    assert_eq!(books.write_after(batching(group(1, "d"))), resize(1, 2));
}

#[test]
fn a_scale_up_that_was_inherited_is_watched_until_it_settles() {
    let mut books = Books::new(group(1, "a"));
    books.wait(3600);
    books.read(group(2, "a b+"));
    assert_eq!(books.ledger.poll_interval(books.now), None);
    books.ledger.take_over(books.now, books.now);
    books.read(group(2, "a b+"));
    assert_eq!(books.ledger.poll_interval(books.now), Some(Duration::from_secs(12)));
    books.read(group(2, "a b"));
    assert_eq!(books.ledger.poll_interval(books.now), None);
}

#[test]
fn a_size_needs_a_young_read_unless_it_is_conditional() {
    let mut books = Books::new(group(2, "a b"));
    books.increase(1);
    assert_eq!(books.ledger.next_step(None, books.now), Step::Read { with_launches: false });
    assert_eq!(books.write_after_slow_read(group(2, "a b"), 6), None);
    assert_eq!(books.write_after_slow_read(group(2, "a b"), 5), resize(2, 3));

    let mut books = Books::new(batching(group(2, "a b")));
    books.increase(1);
    assert_eq!(books.write_after_slow_read(batching(group(2, "a b")), 20), resize(2, 3));
}

#[test]
fn a_lost_resize_is_repeated_as_it_was_and_nothing_else_goes_until_it_can_no_longer_land() {
    let mut books = Books::new(group(1, "a"));
    books.increase(2);
    books.write_after(group(1, "a"));
    books.answer(Err(error(ErrorKind::Unknown)));
    books.increase(1);
    assert_eq!(books.write_after(group(1, "a")), resize(1, 3));
    books.accept();
    books.read(group(3, "a b c"));
    books.delete("a", NodeKind::Real).unwrap();
    books.wait(26);
    assert_eq!(books.write_after(group(3, "a b c")), None);
    books.wait(1);
    assert_eq!(books.write_after(group(3, "a b c")), delete("a"));
    books.accept();
    assert_eq!(books.write_after(group(2, "b c")), resize(2, 3));
}

#[test]
fn a_lost_resize_that_a_read_confirms_is_waited_out_only_if_it_had_no_condition() {
    for (style, next) in [(resizing as fn(_) -> _, None), (batching, resize(3, 4))] {
        let mut books = Books::new(style(group(1, "a")));
        books.increase(2);
        books.write_after(style(group(1, "a")));
        books.answer(Err(error(ErrorKind::Unknown)));
        books.increase(1);
        assert_eq!(books.write_after(style(group(3, "a b+ c+"))), next);
    }
}

#[test]
fn a_size_waits_for_a_delete_that_may_land_or_is_still_running() {
    for (answer, shown) in [(Err(error(ErrorKind::Unknown)), group(1, "b")), (Ok(followed()), group(1, "a- b"))] {
        let mut books = Books::new(resizing(group(2, "a b")));
        books.delete("a", NodeKind::Real).unwrap();
        books.write_after(resizing(group(2, "a b")));
        books.answer(answer);
        books.increase(1);
        assert_eq!(books.write_after(resizing(shown.clone())), None);
        books.wait(29);
        assert_eq!(books.write_after(resizing(shown)), resize(1, 2));
    }
}

#[test]
fn a_size_rests_on_no_read_from_before_the_previous_servers_writes_must_show() {
    let mut books = taking_over(group(1, "a"));
    books.increase(1);
    books.wait(29);
    assert_eq!(books.write_after_slow_read(group(1, "a"), 2), None);
    assert_eq!(books.write_after(group(3, "a b c")), resize(3, 4));
}

#[test]
fn the_wait_for_the_previous_server_delays_nothing_else() {
    let mut books = taking_over(group(3, "a b c"));
    books.increase(1);
    books.delete("a b", NodeKind::Real).unwrap();
    for (size, machines) in [(3, "a b c"), (2, "b c")] {
        assert_eq!(books.write_after(group(size, machines)), delete(&machines[..1]));
        books.accept();
    }
    for style in [batching, naming] {
        let mut books = taking_over(style(group(1, "a")));
        books.increase(1);
        assert!(books.write_after(style(group(1, "a"))).is_some());
    }
}

#[test]
fn the_wait_for_the_previous_server_uses_up_none_of_an_increases_time() {
    let mut books = taking_over(group(0, ""));
    books.increase(1);
    books.wait(89);
    assert_eq!(books.shows(), "1: 1+");
    books.wait(1);
    assert_eq!(books.shows(), "1: 1!");
}

#[test]
fn a_group_does_not_grow_until_a_read_has_begun_since_the_server_took_over() {
    let mut books = Books::new(naming(group(1, "a")));
    let earlier = books.now;
    books.wait(1);
    books.ledger.take_over(books.now, books.now);
    books.ledger.observe(naming(group(1, "a")), earlier, books.now);
    assert_eq!((books.try_increase(1), books.bounds()), (Err(Refusal::Outdated), (0, 1)));
    books.read(naming(group(2, "a b")));
    assert_eq!((books.try_increase(1), books.bounds()), (Ok(()), (0, 50)));
}

#[test]
fn a_read_from_before_growth_does_not_pass_for_one_from_after_a_delete_that_undid_it() {
    let mut books = Books::new(resizing(group(2, "a b")));
    books.increase(1);
    books.write_after(resizing(group(2, "a b")));
    books.accept();
    books.delete("a", NodeKind::Real).unwrap();
    books.write_after(resizing(group(3, "a b c")));
    books.answer(Ok(followed()));
    books.end_operation(Progress::Succeeded);
    books.increase(1);
    assert_eq!(books.write_after(resizing(group(2, "b c"))), None);
    books.wait(30);
    assert_eq!(books.write_after(resizing(group(2, "b c"))), resize(2, 3));
}
