//! Resource Manager's protocol for work that goes on after a write is accepted.

use std::time::Duration;

use http::StatusCode;
use reqwest::Url;

use super::errors;
use crate::cloud::{
    CloudError, ErrorKind, Progress,
    http::{json::Object, reply, rest::Reply},
};

/// A success that comes with no document. A proxy's empty page is a 200.
pub fn is_bare_acceptance(reply: &Reply) -> bool {
    reply.status == StatusCode::ACCEPTED && reply.body.trim_ascii().is_empty()
}

/// A delete may also be answered 200, with nothing. Resource Manager's own headers tell that from a proxy's page.
pub fn is_bare_success(reply: &Reply) -> bool {
    let is_azures = ["x-ms-request-id", "azure-asyncoperation"].iter().any(|name| reply.header(name).is_some());
    is_bare_acceptance(reply) || (reply.status == StatusCode::OK && reply.body.trim_ascii().is_empty() && is_azures)
}

/// Where to ask how an operation is doing. It has no `Debug`, since the address may be signed.
pub struct Monitor {
    address: String,
    /// Whether the HTTP status is the operation's. Otherwise the body tells, and even a failure is a 200.
    by_location: bool,
    pub retry_after: Option<Duration>,
}

impl Monitor {
    /// The one that the answer to a write names, if any.
    pub fn of(reply: &Reply) -> Option<Self> {
        let own = reply.header("azure-asyncoperation");
        let address = own.or_else(|| reply.header("location"))?.to_owned();
        Some(Self { address, by_location: own.is_none(), retry_after: reply.retry_after() })
    }

    pub fn url(&self) -> Result<Url, CloudError> {
        self.address
            .parse()
            .map_err(|_| CloudError::refused("UnreadableAnswer", "the operation's address is not a URL"))
    }

    pub fn progress(&self, reply: &Reply) -> Result<Progress, CloudError> {
        if !self.by_location {
            return from_status_document(reply);
        }
        // At its end, a location gives nothing, or else what the write would have given.
        match reply.status {
            StatusCode::ACCEPTED => Ok(running(reply)),
            _ if reply.body.trim_ascii().is_empty() => Ok(Progress::Succeeded),
            _ if Object::parse(&reply.body)?.text("id").is_some() => Ok(Progress::Succeeded),
            _ => from_status_document(reply),
        }
    }

    /// A location tells of a failed operation by failing itself.
    pub fn progress_from_refusal(&self, error: CloudError) -> Result<Progress, CloudError> {
        match error.kind {
            _ if !self.by_location => Err(error),
            _ if error.code() == errors::PREEMPTED => Ok(Progress::Preempted),
            ErrorKind::Refused(_) => Ok(Progress::Failed(error.to_failure())),
            _ => Err(error),
        }
    }
}

fn running(reply: &Reply) -> Progress {
    Progress::Running { retry_after: reply.retry_after() }
}

fn from_status_document(reply: &Reply) -> Result<Progress, CloudError> {
    let body = Object::parse(&reply.body)?;
    let status = body.text("status").ok_or_else(|| reply::unexpected("an operation's status"))?;
    Ok(match status.to_ascii_lowercase().as_str() {
        "succeeded" => Progress::Succeeded,
        "failed" | "canceled" => match errors::cause(&body.get("error").ok().flatten().unwrap_or_default()) {
            Some(cause) if cause.code() == errors::PREEMPTED => Progress::Preempted,
            Some(cause) => Progress::Failed(cause),
            None => Progress::Failed(errors::failure(&format!("Operation{status}"), "Azure gave no reason")),
        },
        _ => running(reply),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn answered(monitor: &Monitor, status: u16, body: Value) -> Result<Progress, CloudError> {
        let status = StatusCode::from_u16(status).unwrap();
        let body = if body.is_null() { String::new() } else { body.to_string() };
        if !status.is_success() {
            return monitor.progress_from_refusal(errors::from_reply(status, None, body.as_bytes()));
        }
        monitor.progress(&Reply { status, body: body.into(), ..Reply::default() })
    }

    #[test]
    fn a_status_document_ends_only_on_its_three_final_words() {
        let monitor = Monitor { address: String::new(), by_location: false, retry_after: None };
        let progress = |body| answered(&monitor, 200, body);
        assert_eq!(progress(json!({"status": "Succeeded"})), Ok(Progress::Succeeded));
        assert_eq!(progress(json!({"status": "Accepted"})), Ok(Progress::Running { retry_after: None }));
        let preempted = json!({"status": "Canceled", "error": {"code": "OperationPreempted"}});
        assert_eq!(progress(preempted), Ok(Progress::Preempted));
        assert!(matches!(progress(json!({"status": "Canceled"})), Ok(Progress::Failed(_))));
        assert!(progress(json!({})).is_err());
        assert!(answered(&monitor, 400, json!({"code": "BadRequest"})).is_err());
    }

    #[test]
    fn a_location_answers_with_its_http_status() {
        let monitor = Monitor { address: String::new(), by_location: true, retry_after: None };
        assert_eq!(answered(&monitor, 202, Value::Null), Ok(Progress::Running { retry_after: None }));
        assert_eq!(answered(&monitor, 204, Value::Null), Ok(Progress::Succeeded));
        assert!(answered(&monitor, 200, json!({})).is_err());
        let failed = answered(&monitor, 409, json!({"code": "AllocationFailed"}));
        assert_eq!(failed, Ok(Progress::Failed(errors::failure("AllocationFailed", ""))));
        assert!(answered(&monitor, 429, Value::Null).is_err());
    }
}
