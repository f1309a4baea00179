//! Requests whose autoscaler has gone.

use super::*;

impl Scenario {
    fn autoscaler_goes(&mut self) {
        self.ledger.drop_requests_of(self.requester, self.now);
    }

    /// The machines and the deletes that have been dropped since this was last asked.
    fn dropped(&mut self) -> Vec<(u32, usize)> {
        let dropped = |event| match event {
            Event::IncreaseDropped(machines) => Some((machines, 0)),
            Event::DeletesDropped(ids) => Some((0, ids.len())),
            _ => None,
        };
        self.ledger.take_events().into_iter().filter_map(dropped).collect()
    }
}

#[test]
fn what_is_unsent_is_dropped_unless_someone_else_wants_it_too() {
    let mut case = Scenario::new(batching(group(3, "a b c")));
    for (requester, delta, machines) in [(1, 1, "b"), (2, 2, "a b")] {
        case.requester = requester;
        case.increase(delta);
        case.delete(machines, NodeKind::Real).unwrap();
    }
    case.autoscaler_goes();
    assert_eq!((case.dropped(), case.shows()), (vec![(2, 0), (0, 1)], "3: a b- c 1+".into()));
}

#[test]
fn a_write_that_is_on_its_way_is_called_off_and_never_sent_again() {
    for is_delete in [false, true] {
        for kind in [ErrorKind::NotApplied, ErrorKind::Unknown] {
            let state = || naming(group(1, "a"));
            let mut case = Scenario::new(state());
            if is_delete {
                case.delete("a", NodeKind::Real).unwrap()
            } else {
                case.increase(1)
            }
            assert!(case.write_after(state()).is_some() && !case.ledger.is_orphaned(case.last_write));
            case.autoscaler_goes();
            assert!(case.ledger.is_orphaned(case.last_write));
            case.answer(Err(error(kind)));
            for _ in 0..2 {
                assert_eq!(case.write_after(state()), None);
                case.wait(30);
            }
            let dropped = if is_delete { (0, 1) } else { (1, 0) };
            assert_eq!((case.dropped(), case.shows()), (vec![dropped], "1: a".into()));
        }
    }
}

#[test]
fn one_that_has_landed_all_the_same_counts() {
    let mut case = Scenario::new(group(1, "a"));
    case.increase(1);
    case.write_after(group(1, "a"));
    case.autoscaler_goes();
    case.answer(Err(error(ErrorKind::Unknown)));
    case.read(group(2, "a"));
    assert_eq!((case.dropped(), case.shows()), (vec![], "2: a 1+".into()));
}
