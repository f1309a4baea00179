//! What Azure's errors mean.

use std::time::Duration;

use http::StatusCode;
use serde_json::Value;

use crate::cloud::{CloudError, ErrorKind, Failure, FailureKind};

const STOCKOUTS: [&str; 3] = ["AllocationFailed", "ZonalAllocationFailed", "SkuNotAvailable"];

/// An overconstrained request may owe its failure to this set's disk or networking, so it says nothing of other sets.
const LIMITS: [&str; 5] = [
    "OverconstrainedAllocationRequest",
    "OverconstrainedZonalAllocationRequest",
    "QuotaExceeded",
    "InsufficientSubnetSize",
    "SubnetIsFull",
];

/// Codes that only point to their details.
const WRAPPERS: [&str; 3] = ["ResourceOperationFailure", "ResourceDeploymentFailure", "MultipleErrorsOccurred"];

/// The set is busy with another request.
const COLLISIONS: [&str; 4] = ["Conflict", "AnotherOperationInProgress", "RetryableError", PREEMPTED];

/// Any other 404, such as a proxy's, is no proof that a scale set is gone.
const ABSENCES: [&str; 4] = ["ResourceNotFound", "NotFound", "ParentResourceNotFound", "ResourceGroupNotFound"];

/// Deleting a VM that is gone is a 400, which only these words tell from the others.
const NO_SUCH_VM: &str = "is not an active Virtual Machine Scale Set VM";

pub const FOREIGN_LINK: &str = "ForeignLink";
pub const NOT_ALLOWED: &str = "OperationNotAllowed";
pub const PREEMPTED: &str = "OperationPreempted";

fn is_among(code: &str, codes: &[&str]) -> bool {
    codes.iter().any(|known| known.eq_ignore_ascii_case(code))
}

pub fn failure(code: &str, message: &str) -> Failure {
    let kind = if is_among(code, &STOCKOUTS) {
        FailureKind::Stockout
    } else if is_among(code, &LIMITS) || (is_among(code, &[NOT_ALLOWED]) && message.to_lowercase().contains("quota")) {
        FailureKind::Limit
    } else {
        FailureKind::Other
    };
    Failure::new(kind, code, message)
}

/// The entry of an error, or of its details at any depth, that best says what went wrong.
pub fn cause(error: &Value) -> Option<Failure> {
    let own = error["code"].as_str().map(|code| failure(code, error["message"].as_str().unwrap_or_default()));
    let details = error["details"].as_array().into_iter().flatten().filter_map(cause);
    own.into_iter().chain(details).min_by_key(|cause| (!cause.is_out_of_resources(), is_among(cause.code(), &WRAPPERS)))
}

/// The status decides first: a 429 has the same code as a quota refusal, and may speak of quota too.
pub fn from_reply(status: StatusCode, retry_after: Option<Duration>, body: &[u8]) -> CloudError {
    let body: Value = serde_json::from_slice(body).unwrap_or_default();
    let cause = cause(body.get("error").unwrap_or(&body)).unwrap_or_else(|| {
        let message = format!("the answer was {status}, with no error of Azure's in it");
        Failure::new(FailureKind::Other, &format!("Http{}", status.as_u16()), &message)
    });
    let kind = match status.as_u16() {
        429 => ErrorKind::Throttled { retry_after },
        408 | 500.. => ErrorKind::Unknown,
        412 => ErrorKind::NotApplied,
        _ if cause.is_out_of_resources() => ErrorKind::Refused(cause.kind()),
        401 | 403 => ErrorKind::Denied,
        404 if is_among(cause.code(), &ABSENCES) => ErrorKind::NotFound,
        400 if cause.message().contains(NO_SUCH_VM) => ErrorKind::NotFound,
        409 if is_among(cause.code(), &COLLISIONS) => ErrorKind::NotApplied,
        _ => ErrorKind::Refused(FailureKind::Other),
    };
    CloudError::new(kind, cause.code(), cause.message())
}

/// Says which right a denied call needs. It goes first, since Azure's own message is long and may be cut.
pub fn naming_right(error: CloudError, right: &str) -> CloudError {
    if error.code() != "AuthorizationFailed" {
        return error;
    }
    CloudError::new(error.kind, error.code(), &format!("grant Microsoft.Compute/{right}. {}", error.message()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cloud::{ErrorKind::*, FailureKind::*};

    fn classify(status: u16, body: &Value) -> CloudError {
        from_reply(StatusCode::from_u16(status).unwrap(), Some(Duration::from_mins(20)), body.to_string().as_bytes())
    }

    #[test]
    fn status_and_code_decide_the_kind() {
        for (status, code, message, kind) in [
            (409, NOT_ALLOWED, "exceeding approved LowPriorityCores Quota", Refused(Limit)),
            (409, NOT_ALLOWED, "the set is being deleted", Refused(Other)),
            (429, NOT_ALLOWED, "call quota used up", Throttled { retry_after: Some(Duration::from_mins(20)) }),
            (409, "SkuNotAvailable", "", Refused(Stockout)),
            (400, "SubnetIsFull", "", Refused(Limit)),
            (409, "Conflict", "", NotApplied),
            (412, "PreconditionFailed", "", NotApplied),
            (403, "LinkedAuthorizationFailed", "", Denied),
            (401, "ExpiredAuthenticationToken", "", Denied),
            (404, "ResourceNotFound", "", NotFound),
            (404, "SubscriptionNotFound", "", Refused(Other)),
            (400, "InvalidParameter", "7 is not an active Virtual Machine Scale Set VM instanceId.", NotFound),
            (400, "InvalidParameter", "", Refused(Other)),
            (500, "AllocationFailed", "", Unknown),
        ] {
            let bare = json!({"code": code, "message": message});
            for body in [json!({"error": bare}), bare] {
                assert_eq!(classify(status, &body), CloudError::new(kind, code, message), "{body}");
            }
        }
    }

    #[test]
    fn a_404_that_is_not_azures_does_not_mean_gone() {
        let error = from_reply(StatusCode::NOT_FOUND, None, b"<html>");
        assert_eq!((error.kind, error.code()), (Refused(Other), "Http404"));
    }

    #[test]
    fn a_shortage_is_found_at_any_depth_and_a_wrapper_gives_way_to_its_details() {
        let wrap = |details: Value| json!({"code": "ResourceOperationFailure", "details": details});
        let timeout = json!({"code": "OSProvisioningTimedOut", "details": null});
        let nested = wrap(json!([timeout, wrap(json!([{"code": "ZonalAllocationFailed", "message": "no room"}]))]));
        assert_eq!(cause(&nested), Some(Failure::new(Stockout, "ZonalAllocationFailed", "no room")));
        assert_eq!(cause(&wrap(json!([timeout]))).unwrap().code(), "OSProvisioningTimedOut");
        assert_eq!(cause(&wrap(json!(7))).unwrap().code(), "ResourceOperationFailure");
    }
}
