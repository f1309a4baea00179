//! Taints that keep pods off a node.

use indexmap::IndexSet;

use super::sample::{Difference, Fix, Harm, Sample};
use crate::node::{Taint, fit::repels, transient};

pub(super) fn compare(sample: &Sample<'_>) -> Vec<Difference> {
    let promised = &sample.template.taints;
    let all: IndexSet<_> = sample.nodes.iter().flat_map(|node| &node.taints).chain(promised).collect();
    let carriers = |taint: &Taint| sample.nodes.iter().filter(|node| node.taints.contains(taint)).count();
    let is_on_all = |taint: &Taint| carriers(taint) == sample.nodes.len();
    // An override's taint takes the place of one with the same key and effect.
    let is_replaced =
        |old: &Taint| all.iter().any(|new| (&new.key, new.effect) == (&old.key, old.effect) && is_on_all(new));

    let compare_one = |taint: &Taint| match (promised.contains(taint), carriers(taint)) {
        (true, _) if transient::is_agent_taint(taint) => Some(Difference::new(
            Harm::Possible,
            format!("its template has {taint}, which strands pods unless the autoscaler has {}", flag_for(taint)),
        )),
        (false, _) if transient::is_agent_taint(taint) => None,
        (true, _) if is_replaced(taint) => None,
        (true, 0) => Some(Difference::new(
            Harm::Certain,
            format!(
                "its template has the taint {taint}, which its nodes lack and so strands pods. No override removes a \
                 taint: remove what declares it or, if nodes lose it as they start, give the autoscaler {}",
                flag_for(taint)
            ),
        )),
        (true, _) => {
            let others = sample.some_nodes(|node| !node.taints.contains(taint));
            Some(Difference::new(Harm::Possible, format!("its template has the taint {taint}, unlike {others}")))
        }
        (false, _) if is_on_all(taint) => Some(Difference::fixed_by(
            Fix::Taint(taint.clone()),
            format!("its template lacks its nodes' taint {taint}, which attracts pods that do not tolerate it"),
        )),
        (false, _) => {
            let some = sample.some_nodes(|node| node.taints.contains(taint));
            Some(Difference::new(Harm::Possible, format!("its template lacks the taint {taint} of {some}")))
        }
    };
    all.iter().filter(|taint| repels(taint) && !sample.ignores(&taint.key)).filter_map(|it| compare_one(it)).collect()
}

fn flag_for(taint: &Taint) -> String {
    format!("--startup-taint={}", taint.key)
}
