//! Memory over ten minutes of machines coming and going.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use crate::load::{autoscaler_loop, keep_writing, mebibytes, simulated};

const SCAN_INTERVAL: Duration = Duration::from_secs(10);

pub async fn run() {
    let server = simulated(5000, 100, "100ms").await;
    let _writer = keep_writing(&server, Duration::from_millis(200));
    let (began, mut resident) = (Instant::now(), Vec::new());
    for round in 1..=60 {
        for call in autoscaler_loop(&server).await {
            call.time(&server).await;
        }
        server.admin_get("/metrics").await;
        sleep_until(began + SCAN_INTERVAL * round).await;
        if round % 6 == 0 {
            resident.push(format!("{:.1}", mebibytes(&server, "VmRSS")));
        }
    }
    let replaced = server.metric("outrigger_rpcs_total", &["DeleteNodes", "OK"]).await.unwrap();
    println!("\n5000 machines, {replaced} replaced. Resident MiB after each minute: {}", resident.join(", "));
    println!("Peak: {:.1} MiB", mebibytes(&server, "VmHWM"));
}
