//! The token buckets of Resource Manager and the Compute provider.

use std::collections::HashMap;

use tokio::time::Instant;

use super::Call;

/// A bucket's name, its size, and its refill a minute.
type Policy = (&'static str, f64, f64);

const READS: Policy = ("SubscriptionReads", 250.0, 1500.0);
const WRITES: Policy = ("SubscriptionWrites", 200.0, 600.0);
const LISTS: Policy = ("HighCostGetVMScaleSetSubscriptionMaximum", 1080.0, 360.0);

#[derive(Default)]
pub struct Throttle {
    /// The tokens left, and when, by policy and resource.
    buckets: HashMap<(&'static str, String), (f64, Instant)>,
    /// The policy behind each request that was turned away.
    pub exceeded: Vec<&'static str>,
}

impl Throttle {
    /// Charges a request, or gives the policy that it exceeds and the seconds until it can be paid for.
    pub fn charge(&mut self, call: Call, resource: &str) -> Result<(), (&'static str, u64)> {
        let (manager, shared, own) = match call {
            Call::ListScaleSets => (READS, Some(LISTS), None),
            Call::ListScaleSetVMs => (READS, Some(LISTS), Some(("HighCostGetVMScaleSetResource", 30.0, 10.0))),
            Call::ListVMs => (READS, Some(("HighCostGetSubscriptionMaximum", 900.0, 300.0)), None),
            Call::GetScaleSet => (
                READS,
                Some(("GetVMScaleSetSubscriptionMaximum", 2400.0, 800.0)),
                Some(("GetVMScaleSetResource", 36.0, 12.0)),
            ),
            Call::UpdateScaleSet => (
                WRITES,
                Some(("UpdateVMScaleSetSubscriptionMaximum", 1500.0, 500.0)),
                Some(("UpdateVMScaleSetResource", 12.0, 4.0)),
            ),
            Call::DeleteInstances => (WRITES, Some(("DeleteVMScaleSetVMSubscriptionMaximum", 1500.0, 500.0)), None),
            Call::GetOperation => (
                READS,
                Some(("GetOperationSubscriptionMaximum", 15000.0, 5000.0)),
                Some(("GetOperationResource", 45.0, 15.0)),
            ),
            Call::ListSkus => (READS, None, None),
        };
        [manager].into_iter().chain(shared).try_for_each(|policy| self.take(policy, ""))?;
        own.map_or(Ok(()), |policy| self.take(policy, resource))
    }

    fn take(&mut self, (name, size, per_minute): Policy, resource: &str) -> Result<(), (&'static str, u64)> {
        let now = Instant::now();
        let (tokens, counted) = self.buckets.entry((name, resource.to_lowercase())).or_insert((size, now));
        *tokens = size.min(*tokens + (now - *counted).as_secs_f64() * per_minute / 60.0);
        *counted = now;
        if *tokens < 1.0 {
            self.exceeded.push(name);
            return Err((name, ((1.0 - *tokens) * 60.0 / per_minute).ceil() as u64));
        }
        *tokens -= 1.0;
        Ok(())
    }
}
