//! What reads may and may not change.

use proptest::prelude::*;

use super::*;
use crate::testing::seeded;

#[test]
fn placeholders_keep_their_ids_and_the_oldest_is_filled_first() {
    let mut books = Books::new(group(1, "a"));
    books.increase(2);
    assert_eq!(books.shows(), "3: a 1+ 2+");
    assert_eq!(books.write_after(group(1, "a")), resize(1, 3));
    books.accept();
    books.read(group(3, "a b+"));
    assert_eq!(books.shows(), "3: a b+ 2+");
}

#[test]
fn a_lagging_read_undoes_no_increase_and_is_no_base_for_the_next() {
    let mut books = Books::new(group(1, "a"));
    books.increase(2);
    books.write_after(group(1, "a"));
    books.accept();
    books.read(group(3, "a b c"));
    books.increase(1);
    assert_eq!(books.write_after(group(1, "a")), None);
    assert_eq!(books.shows(), "4: a b c 3+");
    assert_eq!(books.write_after(group(3, "a b c")), resize(3, 4));
}

#[test]
fn a_lagging_read_undoes_no_delete_whichever_half_of_it_lags() {
    let mut books = Books::new(group(3, "a b c"));
    books.delete("b", NodeKind::Real).unwrap();
    assert_eq!(books.write_after(group(3, "a b c")), delete("b"));
    books.accept();
    for lagging in [group(3, "a b c"), group(2, "a b c"), group(3, "a b- c")] {
        assert!(!books.read(lagging));
        assert_eq!(books.shows(), "2: a b- c");
    }
    assert!(books.read(group(2, "a c")));
    assert_eq!(books.shows(), "2: a c");
}

#[test]
fn a_size_that_shows_only_some_of_a_delete_is_not_believed() {
    let mut books = Books::new(batching(group(4, "a b c d")));
    books.delete("b c d", NodeKind::Real).unwrap();
    books.write_after(batching(group(4, "a b c d")));
    books.answer(Ok(followed()));
    books.increase(1);
    assert_eq!((books.write_after(batching(group(3, "a b- c- d-"))), books.ledger.target()), (None, 2));
}

#[test]
fn growth_that_a_slow_operation_has_yet_to_apply_is_not_forgotten() {
    let mut books = Books::new(group(1, "a"));
    books.increase(2);
    books.write_after(group(1, "a"));
    books.answer(Ok(followed()));
    books.wait(120);
    books.increase(1);
    assert_eq!((books.write_after(group(1, "a")), books.ledger.target()), (None, 4));
}

#[test]
fn a_group_that_is_gone_stays_empty_whatever_ends_later() {
    let mut books = Books::new(group(1, "a"));
    books.increase(2);
    books.write_after(group(1, "a"));
    let earlier = books.now;
    books.wait(1);
    assert_eq!([(); 2].map(|()| books.ledger.observe_gone(books.now, books.now)), [false, true]);
    books.accept();
    books.ledger.observe(group(1, "a"), earlier, books.now);
    assert_eq!((books.shows(), books.ledger.has_work()), ("0:".into(), false));
}

#[test]
fn a_read_that_overlaps_a_write_does_not_count_it_twice() {
    let mut books = Books::new(group(1, "a"));
    books.increase(2);
    books.write_after(group(1, "a"));
    let began = books.now;
    books.read(group(3, "a"));
    assert_eq!(books.shows(), "3: a 1+ 2+");
    books.accept();
    assert_eq!(books.ledger.observe(group(0, ""), began, books.now).trust, Trust::Trailing);
    assert_eq!(books.shows(), "3: a 1+ 2+");
}

#[test]
fn a_change_by_someone_else_is_followed_once_it_cannot_be_from_before_our_write() {
    let mut books = Books::new(group(4, "a b c d"));
    books.increase(1);
    books.write_after(group(4, "a b c d"));
    books.accept();
    books.increase(1);
    assert_eq!(books.write_after(group(3, "a b c")), None);
    books.wait(30);
    assert_eq!(books.write_after(group(3, "a b e")), resize(3, 4));
}

#[test]
fn promises_expire_but_only_on_a_read() {
    let mut books = Books::new(group(2, "a b"));
    books.delete("b", NodeKind::Real).unwrap();
    books.write_after(group(2, "a b"));
    books.accept();
    books.wait(120);
    assert_eq!(books.shows(), "1: a b-");
    books.read(group(2, "a b"));
    assert_eq!(books.shows(), "2: a b");
    assert!(!books.ledger.has_promises());
    assert_eq!(books.abandoned(), "b");
}

#[test]
fn an_unread_group_freezes_until_it_is_read() {
    let mut books = Books::new(group(2, "a b"));
    books.wait(299);
    assert_eq!(books.bounds(), (0, 50));
    books.wait(1);
    assert_eq!(books.bounds(), (2, 2));
    assert!(matches!(books.try_increase(1), Err(Refusal::Frozen(_))));
    books.read(group(2, "a b"));
    assert_eq!(books.bounds(), (0, 50));
}

#[test]
fn only_real_nodes_teach_their_spelling_and_writes_keep_the_clouds() {
    let mut books = Books::new(group(2, "Prod-a Prod-b"));
    books.ledger.sighted(&"prod-a".into(), books.now);
    books.delete("PROD-B", NodeKind::CreateError).unwrap();
    books.read(group(2, "PROD-a Prod-b"));
    assert_eq!(books.shows(), "2: prod-a Prod-b");
    books.delete("prod-a", NodeKind::Real).unwrap();
    let Some(Action::Delete(ids)) = books.write_after(group(2, "Prod-a Prod-b")) else { panic!("no delete") };
    assert_eq!(ids[0].as_str(), "Prod-a");
}

#[test]
fn vague_states_are_read_by_what_came_before() {
    let showing = |state: InstanceState| {
        let instances = ["a", "b", "new"].map(|id| Instance { id: id.into(), state: state.clone() }).into();
        let instances = Some(instances);
        let mut books = Books::new(group(2, "a b+"));
        books.read(GroupState { instances, ..group(3, "") });
        books.shows()
    };
    assert_eq!(showing(InstanceState::Unchanged), "3: a b+ new");
    assert_eq!(showing(InstanceState::FailedUnlessItRan(stockout())), "3: a b! new!");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_placeholder_id_names_its_group(group in r"[a-z0-9/:-]{1,20}|\PC+", nonce: u64, serial: u64, noise in r"\PC*") {
        let id = format!("outrigger://{group}/{nonce:x}-{serial}");
        prop_assert_eq!(placeholder_group(&id), Some(group.as_str()));
        for damaged in [format!("x{noise}"), format!("{id}{noise}?")] {
            prop_assert_eq!(placeholder_group(&damaged), None);
        }
    }
}
