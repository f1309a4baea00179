//! Standard error behind a queue, so that a reader who stalls holds up neither a call nor the exit.
//!
//! tracing-appender's queue would not do: it bounds lines rather than bytes, does not count failed writes, and prints
//! to standard output when it gives up, which may have stalled too.

use std::{collections::VecDeque, io, sync::Arc, thread, time::Duration};

use parking_lot::{Condvar, Mutex};
use prometheus_client::metrics::counter::Counter;

/// Some 25,000 ordinary lines.
const MAX_WAITING_BYTES: usize = 4 << 20;

/// With the 26 s that stopping may take, this still ends before Kubernetes kills at 30 s.
const EXIT_WAIT: Duration = Duration::from_secs(3);

/// Waits, when dropped, for the queue to be written out. That covers a panic of the main thread too.
pub struct Stderr(Arc<Queue>);

impl Stderr {
    pub fn start() -> Self {
        let queue = Arc::<Queue>::default();
        let drained = queue.clone();
        thread::spawn(move || drained.drain_into(io::stderr()));
        Self(queue)
    }

    pub fn queue(&self) -> &Arc<Queue> {
        &self.0
    }
}

impl Drop for Stderr {
    fn drop(&mut self) {
        let is_busy = |waiting: &mut Waiting| waiting.writing || !waiting.lines.is_empty();
        self.0.emptied.wait_while_for(&mut self.0.waiting.lock(), is_busy, EXIT_WAIT);
    }
}

#[derive(Default)]
pub struct Queue {
    /// Lines that found the queue full, or whose write failed.
    pub dropped: Counter,
    waiting: Mutex<Waiting>,
    filled: Condvar,
    emptied: Condvar,
}

#[derive(Default)]
struct Waiting {
    lines: VecDeque<Vec<u8>>,
    bytes: usize,
    writing: bool,
}

impl Queue {
    /// The oldest lines make room, so that the last words of a process are never the ones to go.
    pub fn push(&self, line: &[u8]) {
        let mut waiting = self.waiting.lock();
        while waiting.bytes > MAX_WAITING_BYTES && waiting.pop().is_some() {
            self.dropped.inc();
        }
        waiting.bytes += line.len();
        waiting.lines.push_back(line.to_vec());
        self.filled.notify_one();
    }

    fn drain_into(&self, mut sink: impl io::Write) {
        loop {
            if sink.write_all(&self.next_line()).is_err() {
                self.dropped.inc();
            }
        }
    }

    fn next_line(&self) -> Vec<u8> {
        let mut waiting = self.waiting.lock();
        loop {
            let line = waiting.pop();
            waiting.writing = line.is_some();
            if let Some(line) = line {
                return line;
            }
            self.emptied.notify_all();
            self.filled.wait(&mut waiting);
        }
    }
}

impl Waiting {
    fn pop(&mut self) -> Option<Vec<u8>> {
        self.lines.pop_front().inspect(|line| self.bytes -= line.len())
    }
}

/// The logger hands over each line in one write.
impl io::Write for &Queue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.push(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
