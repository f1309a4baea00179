//! Round trips, against an empty call to the same server in the same run.

use std::time::Duration;

use tokio::time::Instant;

use crate::load::{Call, autoscaler_loop, keep_writing, mebibytes, simulated, timed};

/// Long enough for writes to the slow cloud to go through every stage.
const AT_LEAST: Duration = Duration::from_secs(20);
const INCREASES: u32 = 2000;

/// The two kinds of call take turns in blocks this long, so that the machine's drift affects both alike.
const BLOCK: usize = 20;

pub async fn run() {
    println!(
        "| Machines | Groups | Cloud call | Empty call | Loop's mean | Ratio | IncreaseSize | Ratio | Peak memory | Data |"
    );
    println!("|---|---|---|---|---|---|---|---|---|---|");
    for (machines, groups) in [(500, 20), (5000, 100), (50_000, 200)] {
        for latency in ["0s", "5s"] {
            measure(machines, groups, latency).await;
        }
    }
}

async fn measure(machines: usize, groups: usize, latency: &str) {
    let server = simulated(machines, groups, latency).await;
    let (calls, ids) = (autoscaler_loop(&server).await, server.group_ids().await);
    let _writer = keep_writing(&server, Duration::from_millis(200));

    let (began, mut count) = (Instant::now(), 0);
    let (mut empty, mut looped) = (Duration::ZERO, Duration::ZERO);
    while began.elapsed() < AT_LEAST {
        for block in calls.chunks(BLOCK) {
            for call in block {
                looped += call.clone().time(&server).await;
            }
            for _ in block {
                empty += Call::Refresh.time(&server).await;
            }
            count += block.len() as u32;
        }
    }
    let [memory, data] = ["VmHWM", "RssAnon"].map(|field| mebibytes(&server, field));

    // The empty calls get a stretch of their own here, or they would pay for the work that an increase sets off.
    let (mut beside, mut increased) = (Duration::ZERO, Duration::ZERO);
    for _ in 0..INCREASES {
        beside += Call::Refresh.time(&server).await;
    }
    for id in ids.iter().cycle().take(INCREASES as usize) {
        increased += timed(server.increase(id, 1)).await;
    }
    println!(
        "| {machines} | {groups} | {latency} | {:.0?} | {:.0?} | {:.2} | {:.0?} | {:.2} | {memory:.1} MiB | {data:.1} MiB |",
        empty / count,
        looped / count,
        looped.div_duration_f64(empty),
        increased / INCREASES,
        increased.div_duration_f64(beside),
    );
}
