//! The token buckets of Resource Manager and the Compute provider.

use std::collections::HashMap;

use tokio::time::Instant;

use super::Call;

/// A bucket's name, its size, and its refill a minute.
type Policy = (&'static str, f64, f64);

const READS: Policy = ("SubscriptionReads", 250.0, 1500.0);
const WRITES: Policy = ("SubscriptionWrites", 200.0, 600.0);

#[derive(Default)]
pub struct Throttle {
    /// The tokens left, and when, by policy and resource.
    buckets: HashMap<(&'static str, String), (f64, Instant)>,
    /// The policy behind each request that was turned away.
    pub exceeded: Vec<&'static str>,
}

impl Throttle {
    /// Charges a request, or gives the seconds until it can be paid for.
    pub fn charge(&mut self, call: Call, resource: &str) -> Result<(), u64> {
        let (own, shared): (Option<Policy>, &[Policy]) = match call {
            Call::ListScaleSets | Call::ListScaleSetVMs => (None, &[READS, ("HighCostGetVMScaleSet", 1080.0, 360.0)]),
            Call::ListVMs => (None, &[READS, ("HighCostGetVM", 900.0, 300.0)]),
            Call::GetScaleSet => (Some(("GetOneSet", 36.0, 12.0)), &[READS, ("GetVMScaleSet", 2400.0, 800.0)]),
            Call::UpdateScaleSet => (Some(("UpdateOneSet", 12.0, 4.0)), &[WRITES, ("UpdateVMScaleSet", 1500.0, 500.0)]),
            Call::DeleteInstances => (None, &[WRITES, ("DeleteVMScaleSetVM", 1500.0, 500.0)]),
            Call::GetOperation => (Some(("GetOneOperation", 45.0, 15.0)), &[READS, ("GetOperation", 15000.0, 5000.0)]),
            Call::ListSkus => (None, &[READS]),
        };
        shared.iter().try_for_each(|policy| self.take(*policy, ""))?;
        own.map_or(Ok(()), |policy| self.take(policy, resource))
    }

    fn take(&mut self, (name, size, per_minute): Policy, resource: &str) -> Result<(), u64> {
        let now = Instant::now();
        let (tokens, counted) = self.buckets.entry((name, resource.to_lowercase())).or_insert((size, now));
        *tokens = size.min(*tokens + (now - *counted).as_secs_f64() * per_minute / 60.0);
        *counted = now;
        if *tokens < 1.0 {
            self.exceeded.push(name);
            return Err(((1.0 - *tokens) * 60.0 / per_minute).ceil() as u64);
        }
        *tokens -= 1.0;
        Ok(())
    }
}
