//! Resource Manager's protocol for work that goes on after a write is accepted.

use azure_core_legacy::{Response, headers};
use http::StatusCode;
use reqwest::Url;
use serde_json::Value;

use super::{errors, transport::Reply};
use crate::cloud::{Accepted, CloudError, ErrorKind, Operation, Progress};

/// Marks the handle of an operation that has only a `Location` to ask.
const BY_LOCATION: &str = "location ";

pub fn accepted(response: &Response) -> Accepted {
    let header = |name| response.headers().get_optional_str(&name).filter(|value| !value.is_empty());
    let handle = match header(headers::AZURE_ASYNCOPERATION) {
        Some(url) => Some(url.to_owned()),
        None => header(headers::LOCATION).map(|url| format!("{BY_LOCATION}{url}")),
    };
    let retry_after = header(headers::RETRY_AFTER).and_then(errors::parse_retry_after);
    Accepted { operation: handle.map(|handle| Operation { handle, retry_after }), ..Accepted::default() }
}

/// Where to ask how an operation is doing.
pub struct Monitor {
    pub url: Url,
    /// Whether the HTTP status is the operation's. Otherwise the body tells, and even a failure is a 200.
    by_location: bool,
}

impl Monitor {
    pub fn from_handle(handle: &str) -> Result<Self, CloudError> {
        let location = handle.strip_prefix(BY_LOCATION);
        let url = location.unwrap_or(handle).parse();
        let url = url.map_err(|_| CloudError::refused("UnreadableAnswer", "the operation's address is not a URL"))?;
        Ok(Self { url, by_location: location.is_some() })
    }

    pub fn progress(&self, answer: Result<Reply, CloudError>) -> Result<Progress, CloudError> {
        match answer {
            Ok(reply) if !self.by_location => from_status_document(&reply),
            Ok(reply) if reply.status == StatusCode::ACCEPTED => Ok(running(&reply)),
            Ok(_) => Ok(Progress::Succeeded),
            Err(error) if !self.by_location || error.code() == errors::FOREIGN_LINK => Err(error),
            Err(error) if error.code() == errors::PREEMPTED => Ok(Progress::Preempted),
            Err(error) if matches!(error.kind, ErrorKind::Refused(_)) => Ok(Progress::Failed(error.to_failure())),
            Err(error) => Err(error),
        }
    }
}

fn running(reply: &Reply) -> Progress {
    Progress::Running { retry_after: reply.retry_after() }
}

fn from_status_document(reply: &Reply) -> Result<Progress, CloudError> {
    let body: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
    let status = body["status"].as_str().ok_or_else(|| errors::malformed("an operation has no status"))?;
    Ok(match status.to_ascii_lowercase().as_str() {
        "succeeded" => Progress::Succeeded,
        "failed" | "canceled" => match errors::cause(&body["error"]) {
            Some(cause) if cause.code() == errors::PREEMPTED => Progress::Preempted,
            Some(cause) => Progress::Failed(cause),
            None => Progress::Failed(errors::failure(&format!("Operation{status}"), "Azure gave no reason")),
        },
        _ => running(reply),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn reply(status: u16, body: Value) -> Result<Reply, CloudError> {
        let (status, body) = (StatusCode::from_u16(status).unwrap(), body.to_string());
        if !status.is_success() {
            return Err(errors::from_reply(status, None, body.as_bytes()));
        }
        Ok(Reply { status, headers: http::HeaderMap::new(), body: body.into() })
    }

    #[test]
    fn a_status_document_ends_only_on_its_three_final_words() {
        let monitor = Monitor::from_handle("https://example.com/operations/1").unwrap();
        let progress = |body| monitor.progress(reply(200, body));
        assert_eq!(progress(json!({"status": "Succeeded"})), Ok(Progress::Succeeded));
        assert_eq!(progress(json!({"status": "Accepted"})), Ok(Progress::Running { retry_after: None }));
        let preempted = json!({"status": "Canceled", "error": {"code": "OperationPreempted"}});
        assert_eq!(progress(preempted), Ok(Progress::Preempted));
        assert!(matches!(progress(json!({"status": "Canceled"})), Ok(Progress::Failed(_))));
        assert!(progress(json!({})).is_err());
        assert!(monitor.progress(reply(400, json!({"code": "BadRequest"}))).is_err());
    }

    #[test]
    fn a_location_answers_with_its_http_status() {
        let monitor = Monitor::from_handle("location https://example.com/operations/1").unwrap();
        assert_eq!(monitor.progress(reply(202, Value::Null)), Ok(Progress::Running { retry_after: None }));
        assert_eq!(monitor.progress(reply(204, Value::Null)), Ok(Progress::Succeeded));
        let failed = monitor.progress(reply(409, json!({"code": "AllocationFailed"})));
        assert_eq!(failed, Ok(Progress::Failed(errors::failure("AllocationFailed", ""))));
        assert!(monitor.progress(reply(429, Value::Null)).is_err());
    }
}
