//! Hourly rates for a CPU, a GiB and a GPU, and how they follow from the prices of whole machines.

use std::ops::{AddAssign, Range};

use crate::node::{Product, Quantity, Resources, resource};

/// About what a GiB and a small GPU cost on the three clouds, in CPUs. They stand in where prices do not tell.
const USUAL: Size = Size { cpus: 1.0, gib: 0.125, gpus: 15.0 };

/// Beyond these costs of a GiB in CPUs, a fit has mistaken a dearer processor for dearer memory, or the reverse.
const LIKELY_GIB: Range<f64> = 0.03..0.5;

/// The resources that cost money.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Size {
    pub cpus: f64,
    pub gib: f64,
    pub gpus: f64,
}

impl Size {
    pub fn of(resources: &Resources) -> Self {
        let amount = |name| resources.get(name).copied().unwrap_or_default();
        let gpus = resources.iter().filter(|(name, _)| name.ends_with("/gpu")).map(|(_, count)| count.as_f64()).sum();
        Self { cpus: amount(resource::CPU).as_f64(), gib: in_gib(amount(resource::MEMORY)), gpus }
    }

    pub fn of_product(product: &Product) -> Self {
        let gpus = product.gpus.values().copied().map(f64::from).sum();
        Self { cpus: product.cpus.as_f64(), gib: in_gib(product.memory), gpus }
    }

    fn times(self, each: Self) -> f64 {
        self.cpus * each.cpus + self.gib * each.gib + self.gpus * each.gpus
    }
}

impl AddAssign for Size {
    fn add_assign(&mut self, more: Self) {
        *self = Self { cpus: self.cpus + more.cpus, gib: self.gib + more.gib, gpus: self.gpus + more.gpus };
    }
}

fn in_gib(memory: Quantity) -> f64 {
    memory.as_f64() / Quantity::from_gib(1).as_f64()
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Rates {
    pub cpu: Option<f64>,
    pub gib: Option<f64>,
    pub gpu: Option<f64>,
}

impl Rates {
    pub fn or(self, other: Self) -> Self {
        Self { cpu: self.cpu.or(other.cpu), gib: self.gib.or(other.gib), gpu: self.gpu.or(other.gpu) }
    }

    /// An error is the key of a rate that is needed and not known.
    pub fn price(self, size: Size) -> Result<f64, &'static str> {
        let (cpus, gib) = (self.cpu.ok_or("perCpu")?, self.gib.ok_or("perGiB")?);
        let gpus = if size.gpus > 0.0 { self.gpu.ok_or("perGpu")? } else { 0.0 };
        Ok(size.times(Size { cpus, gib, gpus }))
    }

    /// What the resources are worth, counted in CPUs. It needs no rate, and so no currency.
    pub fn worth(self, size: Size) -> f64 {
        let in_cpus = |rate: Option<f64>| Some(rate? / self.cpu?);
        let (gib, gpus) = (in_cpus(self.gib).unwrap_or(USUAL.gib), in_cpus(self.gpu).unwrap_or(USUAL.gpus));
        size.times(Size { cpus: 1.0, gib, gpus })
    }

    /// The rates that best explain these machines' prices. GPUs get what CPUs and memory leave unexplained.
    pub fn fitted_to(machines: impl Iterator<Item = (Size, f64)>) -> Self {
        let known = machines.filter(|(size, _)| size.cpus > 0.0 && size.gib > 0.0);
        let (with_gpus, plain): (Vec<_>, Vec<_>) = known.partition(|(size, _)| size.gpus > 0.0);
        let in_usual_proportions = || {
            let machines = if plain.is_empty() { &with_gpus } else { &plain };
            let cpu = median(machines.iter().map(|(size, price)| price / size.times(USUAL)))?;
            Some((cpu, cpu * USUAL.gib))
        };
        let Some((cpus, gib)) = least_squares(&plain).or_else(in_usual_proportions) else { return Self::default() };
        let per_gpu = |(size, price): &(Size, f64)| (price - size.times(Size { cpus, gib, gpus: 0.0 })) / size.gpus;
        let gpu = median(with_gpus.iter().map(per_gpu)).map(|gpu| if gpu > 0.0 { gpu } else { cpus * USUAL.gpus });
        Self { cpu: Some(cpus), gib: Some(gib), gpu }
    }
}

/// The rates for a CPU and a GiB with the least error, as a share of each price so that no large machine decides.
fn least_squares(machines: &[(Size, f64)]) -> Option<(f64, f64)> {
    let sum = |term: fn(f64, f64) -> f64| -> f64 {
        machines.iter().map(|(size, price)| term(size.cpus / price, size.gib / price)).sum()
    };
    let (cc, cg, gg) = (sum(|c, _| c * c), sum(|c, g| c * g), sum(|_, g| g * g));
    let (c, g, determinant) = (sum(|c, _| c), sum(|_, g| g), cc * gg - cg * cg);
    // Machines that all have about the same memory for each CPU cannot tell the two apart.
    let shapes_differ = determinant > 0.01 * cc * gg;
    let (cpu, gib) = ((c * gg - g * cg) / determinant, (g * cc - c * cg) / determinant);
    (shapes_differ && cpu > 0.0 && LIKELY_GIB.contains(&(gib / cpu))).then_some((cpu, gib))
}

fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;
    use crate::testing::seeded;

    fn fitted(machines: &[[f64; 4]]) -> [Option<f64>; 3] {
        let rates =
            Rates::fitted_to(machines.iter().map(|&[cpus, gib, gpus, price]| (Size { cpus, gib, gpus }, price)));
        [rates.cpu, rates.gib, rates.gpu].map(|rate| rate.map(|rate| (rate * 1e6).round() / 1e6))
    }

    #[test]
    fn machines_of_several_shapes_give_back_the_rates_that_they_were_priced_at() {
        let machines = [[2.0, 4.0, 0.0, 0.08], [8.0, 64.0, 0.0, 0.56], [4.0, 16.0, 2.0, 1.6]];
        assert_eq!(fitted(&machines), [Some(0.03), Some(0.005), Some(0.7)]);
    }

    #[test]
    fn machines_of_one_shape_are_split_in_the_usual_proportions() {
        assert_eq!(fitted(&[[2.0, 8.0, 0.0, 0.096], [4.0, 16.0, 0.0, 0.192]]), [Some(0.032), Some(0.004), None]);
        assert_eq!(fitted(&[[4.0, 8.0, 1.0, 0.5]]), [Some(0.025), Some(0.003125), Some(0.375)]);
        assert_eq!(fitted(&[[0.0, 0.0, 0.0, 0.5]]), [None; 3]);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_prices_give_rates_above_zero(machines in vec((1..200_u8, 1..2000_u16, 0..3_u8, 0.001..100.0), 1..8)) {
            let size = |(cpus, gib, gpus, price): &(u8, u16, u8, f64)| {
                (Size { cpus: (*cpus).into(), gib: (*gib).into(), gpus: (*gpus).into() }, *price)
            };
            let rates = Rates::fitted_to(machines.iter().map(size));
            prop_assert!([rates.cpu, rates.gib, rates.gpu].iter().flatten().all(|rate| *rate > 0.0 && rate.is_finite()));
            prop_assert!(machines.iter().all(|machine| rates.price(size(machine).0).is_ok()));
        }
    }
}
