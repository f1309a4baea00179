//! What replies have in common on every cloud: a cap on their size, pages, and `Retry-After`.

use std::{
    collections::HashSet,
    error::Error,
    pin::pin,
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body;
use tokio::sync::Semaphore;

use crate::cloud::{
    error::{CloudError, ErrorKind, LONGEST_RETRY_AFTER},
    state::MAX_GROUP_SIZE,
};

/// For a document, or one page of a list. The largest real one, an Azure region's VM sizes, is a few MiB.
pub const DOCUMENT_BYTES: usize = 32 << 20;

/// For an error or a token.
pub const SHORT_BYTES: usize = 1 << 20;

/// What replies have above this size comes out of one budget for all clouds, so that memory has a bound however many
/// are read at once. None waits for room, or one that stalls would hold up the others.
const FREE_BYTES: usize = 256 << 10;
const BUDGET_MIB: usize = 80;
static BUDGET: Semaphore = Semaphore::const_new(BUDGET_MIB << 20);

const BLOCK_BYTES: usize = 1 << 20;

const MOST_PAGES: usize = 200;

/// Leaves room for the machines that a full group lists while they are being deleted.
const MOST_ITEMS: usize = 2 * MAX_GROUP_SIZE as usize;

/// A reply that does not count. The request may still have been carried out.
pub fn malformed(message: &str) -> CloudError {
    CloudError::new(ErrorKind::Unknown, "MalformedReply", message)
}

/// A reply that is whole, but is something other than `expected`. It is not quoted, since it may echo the request.
pub fn unexpected(expected: &str) -> CloudError {
    malformed(&format!("the reply is not {expected}; check the endpoint and any proxy"))
}

/// The whole of a body, which is abandoned as soon as it is known to be over `most_bytes`.
pub async fn read<B>(body: B, most_bytes: usize) -> Result<Bytes, CloudError>
where
    B: Body<Data = Bytes, Error: Into<Box<dyn Error + Send + Sync>>>,
{
    read_within(&BUDGET, body, most_bytes).await
}

async fn read_within<B>(budget: &Semaphore, body: B, most_bytes: usize) -> Result<Bytes, CloudError>
where
    B: Body<Data = Bytes, Error: Into<Box<dyn Error + Send + Sync>>>,
{
    let no_room = |_| malformed(&format!("the replies that are being read come to more than {BUDGET_MIB} MiB"));
    let too_large = || malformed(&format!("the reply is larger than {} MiB", most_bytes >> 20));
    let declared = usize::try_from(body.size_hint().lower()).ok().filter(|declared| *declared <= most_bytes);
    let (mut block, mut body) = (Vec::with_capacity(declared.ok_or_else(too_large)?), pin!(body));
    let (mut full, mut length, mut room) = (Vec::new(), 0, budget.try_acquire_many(0).map_err(no_room)?);
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|error| CloudError::caused_by(ErrorKind::Unknown, "NoAnswer", &*error.into()))?;
        let chunk = frame.into_data().unwrap_or_default();
        length += chunk.len();
        if length > most_bytes {
            return Err(too_large());
        }
        if length > FREE_BYTES {
            room.merge(budget.try_acquire_many(chunk.len() as u32).map_err(no_room)?);
            // One buffer that kept doubling would leave its earlier copies with the allocator.
            if block.len() + chunk.len() > block.capacity() {
                full.push(std::mem::replace(&mut block, Vec::with_capacity(BLOCK_BYTES)));
            }
        }
        block.extend_from_slice(&chunk);
    }
    if !full.is_empty() {
        full.push(block);
        block = full.concat();
    }
    Ok(block.into())
}

/// Part of a list.
pub struct Page<T> {
    pub items: Vec<T>,
    /// The token or link that leads to the rest. An empty one is none.
    pub next: Option<String>,
}

/// Asks for each page in turn, giving `None` for the first. If any page fails, the list has failed.
pub async fn all_pages<T, Asked: Future<Output = Result<Page<T>, CloudError>>>(
    ask: impl Fn(Option<String>) -> Asked,
) -> Result<Vec<T>, CloudError> {
    let (mut all, mut followed, mut next) = (Vec::new(), HashSet::new(), None);
    loop {
        let page = ask(next).await?;
        all.extend(page.items);
        let Some(token) = page.next.filter(|token| !token.is_empty()) else { return Ok(all) };
        if !followed.insert(token.clone()) || followed.len() >= MOST_PAGES || all.len() > MOST_ITEMS {
            return Err(malformed("the list's pages do not end"));
        }
        next = Some(token);
    }
}

/// How long a reply asks us to wait, given a way to look up its headers. A date is measured from the reply's own
/// `Date`, since clocks differ.
pub fn retry_after<'a>(header: impl Fn(&'static str) -> Option<&'a str>) -> Option<Duration> {
    let date = |text| httpdate::parse_http_date(text).ok();
    let text = header("retry-after")?.trim();
    let wait = match text.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => date(text)?.duration_since(header("date").and_then(date).unwrap_or_else(SystemTime::now)).ok()?,
    };
    Some(wait.min(LONGEST_RETRY_AFTER))
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, StreamExt};
    use std::convert::Infallible;

    use http_body_util::{Full, StreamBody};
    use hyper::body::Frame;

    use super::*;

    #[tokio::test]
    async fn a_body_is_capped_whether_or_not_it_declares_its_length() {
        let chunk = || Bytes::from_static(b"1234");
        assert_eq!(read(Full::new(chunk()), 4).await, Ok(chunk()));
        assert!(read(Full::new(chunk()), 3).await.is_err());
        let endless = futures::stream::repeat_with(|| Ok::<_, Infallible>(Frame::data(chunk())));
        assert_eq!(read(StreamBody::new(endless), 100).await.unwrap_err().kind, ErrorKind::Unknown);
    }

    #[tokio::test]
    async fn a_list_that_goes_in_circles_or_on_for_ever_fails() {
        let list = |next: fn(usize) -> String| {
            all_pages(move |token| async move {
                let number = token.map_or(0, |token| token.parse().unwrap());
                Ok(Page { items: vec![number], next: Some(next(number)) })
            })
        };
        assert_eq!(list(|number| ["1", "2", ""][number].into()).await, Ok(vec![0, 1, 2]));
        assert!(list(|number| ["1", "2", "1"][number].into()).await.is_err());
        assert!(list(|number| (number + 1).to_string()).await.is_err());
    }

    #[test]
    fn retry_after_is_seconds_or_a_date_by_the_clouds_clock() {
        for (text, seconds) in [
            (" 120", Some(120)),
            ("18446744073709551615", Some(3600)),
            ("Sun, 06 Nov 1994 08:51:00 GMT", Some(60)),
            ("Sunday, 06-Nov-94 08:50:30 GMT", Some(30)),
            ("Sun, 06 Nov 1994 08:49:00 GMT", None),
            ("-1", None),
            ("soon", None),
        ] {
            let header = |name| Some(if name == "date" { "Sun, 06 Nov 1994 08:50:00 GMT" } else { text });
            assert_eq!(retry_after(header), seconds.map(Duration::from_secs), "{text}");
        }
    }

    #[tokio::test]
    async fn large_replies_share_a_budget_and_small_ones_need_none() {
        let (budget, large) = (Semaphore::new(3 << 20), || Bytes::from(vec![0; 2 << 20]));
        let frame = Ok::<_, std::io::Error>(hyper::body::Frame::data(large()));
        let stalling =
            http_body_util::StreamBody::new(futures::stream::iter([frame]).chain(futures::stream::pending()));
        let mut stalled = Box::pin(read_within(&budget, stalling, DOCUMENT_BYTES));
        assert!((&mut stalled).now_or_never().is_none());
        let is_read =
            async |bytes| read_within(&budget, http_body_util::Full::new(bytes), DOCUMENT_BYTES).await.is_ok();
        assert_eq!([is_read(large()).await, is_read("ok".into()).await], [false, true]);
        drop(stalled);
        assert!(is_read(large()).await);
    }
}
