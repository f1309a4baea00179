//! Holds the answer to a ping for a moment, so that it can leave with the next reply.
//!
//! Go's gRPC client pings after every reply, to size its window. Answering at once would double our writes, and wake
//! the client twice for each of the thousands of calls in a loop.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use tokio::time::{Instant, Sleep, sleep};

const LONGEST_WAIT: Duration = Duration::from_millis(5);

/// The header of the HTTP/2 frame, and the length of what follows. Other bytes that look like it are only delayed.
const ANSWER_HEADER: [u8; 9] = [0, 0, 8, 6, 1, 0, 0, 0, 0];
const ANSWER_BYTES: usize = 8;

pub struct PingAnswers {
    /// Set again only once it has run out, since that can cost as much as the write that it saves. So most answers
    /// get less than the longest wait.
    timer: Pin<Box<Sleep>>,
    is_holding: bool,
}

impl PingAnswers {
    pub fn new() -> Self {
        Self { timer: Box::pin(sleep(LONGEST_WAIT)), is_holding: false }
    }

    /// Ready when all that is `unsent` should go out.
    pub fn poll_due(&mut self, context: &mut Context<'_>, unsent: &[u8]) -> Poll<()> {
        if unsent.strip_prefix(&ANSWER_HEADER).is_some_and(|rest| rest.len() == ANSWER_BYTES) {
            if !std::mem::replace(&mut self.is_holding, true) && self.timer.is_elapsed() {
                self.timer.as_mut().reset(Instant::now() + LONGEST_WAIT);
            }
            ready!(self.timer.as_mut().poll(context));
        } else {
            self.is_holding = false;
        }
        Poll::Ready(())
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_an_answer_that_is_alone_waits_and_only_for_a_moment() {
        let (mut answers, answer) = (PingAnswers::new(), [&ANSWER_HEADER[..], b"12345678"].concat());
        let with_reply = [&answer[..], b"a reply"].concat();
        for (unsent, waits) in [(&answer, true), (&with_reply, false), (&answer, true), (&Vec::new(), false)] {
            let began = Instant::now();
            poll_fn(|context| answers.poll_due(context, unsent)).await;
            assert_eq!(began.elapsed(), if waits { LONGEST_WAIT } else { Duration::ZERO }, "{unsent:?}");
        }
    }
}
