//! How much of a node the scheduler sets aside for a pod.

use super::{
    quantity::Quantity,
    resource::{self, Resources},
};

/// The `resources` of a container, or of a whole pod.
#[derive(Debug, Clone, Default)]
pub struct Requirements {
    pub requests: Resources,
    pub limits: Resources,
}

#[derive(Debug, Clone, Default)]
pub struct InitContainer {
    pub resources: Requirements,
    /// Its restart policy is `Always`, so it runs beside everything that starts after it.
    pub is_sidecar: bool,
}

/// Every part of a pod's spec that asks for resources.
#[derive(Debug, Clone, Default)]
pub struct PodResources {
    pub containers: Vec<Requirements>,
    /// In the order in which they start.
    pub init_containers: Vec<InitContainer>,
    pub pod_level: Requirements,
    pub overhead: Resources,
}

impl PodResources {
    /// The most that the pod needs at any one time, plus its overhead.
    pub fn requests(&self) -> Resources {
        let mut total = self.of_containers();
        // The API server fills in a missing pod-level request from the containers, and failing that from the limit.
        // Huge pages cannot be overcommitted, so there the limit always counts.
        for (name, limit) in &self.pod_level.limits {
            if is_huge_pages(name) || (is_pod_level(name) && !total.contains_key(name)) {
                total.insert(name.clone(), *limit);
            }
        }
        total.extend(self.pod_level.requests.clone().into_iter().filter(|(name, _)| is_pod_level(name)));
        combine(&mut total, self.overhead.clone(), Quantity::saturating_add);
        total
    }

    fn of_containers(&self) -> Resources {
        let (mut lasting, mut peak) = (Resources::new(), Resources::new());
        for InitContainer { resources, is_sidecar } in &self.init_containers {
            for (name, amount) in resources.requests_or_limits() {
                let together = lasting.get(&name).copied().unwrap_or_default().saturating_add(amount);
                let entry = if *is_sidecar { &mut lasting } else { &mut peak }.entry(name).or_default();
                *entry = together.max(*entry);
            }
        }
        for container in &self.containers {
            combine(&mut lasting, container.requests_or_limits(), Quantity::saturating_add);
        }
        combine(&mut lasting, peak, Quantity::max);
        lasting
    }
}

impl Requirements {
    /// A limit stands in for a missing request.
    fn requests_or_limits(&self) -> Resources {
        self.limits.clone().into_iter().chain(self.requests.clone()).collect()
    }
}

fn is_pod_level(name: &str) -> bool {
    name == resource::CPU || name == resource::MEMORY || is_huge_pages(name)
}

fn is_huge_pages(name: &str) -> bool {
    name.starts_with("hugepages-")
}

fn combine(total: &mut Resources, more: Resources, how: fn(Quantity, Quantity) -> Quantity) {
    for (name, amount) in more {
        let entry = total.entry(name).or_default();
        *entry = how(*entry, amount);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn amounts(text: &str) -> Resources {
        let pairs = text.split_whitespace().map(|pair| pair.split_once('=').unwrap());
        pairs.map(|(name, amount)| (name.to_owned(), amount.parse().unwrap())).collect()
    }

    fn asking(requests: &str, limits: &str) -> Requirements {
        Requirements { requests: amounts(requests), limits: amounts(limits) }
    }

    #[test]
    fn containers_add_up_and_a_limit_stands_in_for_a_missing_request() {
        let containers = vec![asking("cpu=1 memory=0", "cpu=4 memory=1Gi"), asking("", "cpu=500m a.io/gpu=1")];
        let pod = PodResources { containers, overhead: amounts("cpu=250m"), ..PodResources::default() };
        assert_eq!(pod.requests(), amounts("cpu=1750m memory=0 a.io/gpu=1"));
    }

    #[test]
    fn an_init_container_runs_beside_only_the_sidecars_before_it() {
        let requests = |order: [(&str, bool); 2]| {
            let init =
                order.map(|(requests, is_sidecar)| InitContainer { resources: asking(requests, ""), is_sidecar });
            let containers = vec![asking("cpu=1 memory=4Gi", "")];
            PodResources { containers, init_containers: init.into(), ..PodResources::default() }.requests()
        };
        let (sidecar, init) = (("cpu=1 memory=1Gi", true), ("cpu=3 memory=1Gi", false));
        assert_eq!(requests([sidecar, init]), amounts("cpu=4 memory=5Gi"));
        assert_eq!(requests([init, sidecar]), amounts("cpu=3 memory=5Gi"));
    }

    #[test]
    fn pod_level_requests_win_and_pod_level_limits_fill_gaps() {
        let requests = |pod_level| {
            let containers = vec![asking("cpu=1 a.io/gpu=1", "hugepages-2Mi=2Mi")];
            PodResources { containers, pod_level, overhead: amounts("cpu=1"), ..PodResources::default() }.requests()
        };
        assert_eq!(requests(asking("cpu=3 a.io/gpu=2", "cpu=8")), amounts("cpu=4 a.io/gpu=1 hugepages-2Mi=2Mi"));
        assert_eq!(
            requests(asking("", "cpu=8 memory=2Gi hugepages-2Mi=8Mi")),
            amounts("cpu=2 memory=2Gi a.io/gpu=1 hugepages-2Mi=8Mi")
        );
    }
}
