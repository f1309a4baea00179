//! Google's errors in the fleet's terms: those of a call, of an operation and of a launch.

use google_cloud_compute_v1::model::Operation;
use google_cloud_gax::error::rpc::{Status, StatusDetails};

use crate::cloud::{
    CloudError, ErrorKind, Failure,
    FailureKind::{self, Limit, Other, Stockout},
    http::rest::Reply,
};

/// The SDK shows the reasons in a reply's `details` or, if there are none, those in its `errors`.
const RATE_LIMIT_REASONS: [&str; 4] =
    ["rateLimitExceeded", "userRateLimitExceeded", "RATE_LIMIT_EXCEEDED", "CONCURRENT_OPERATIONS_QUOTA_EXCEEDED"];

/// For a reply whose `details` hide its `errors` and give no reason of their own.
const RATE_LIMIT_MESSAGES: [&str; 2] = ["Quota exceeded for quota metric", "Rate Limit Exceeded"];

/// The same error, saying what it was about.
pub fn about(subject: impl std::fmt::Display, error: &CloudError) -> CloudError {
    CloudError::new(error.kind, error.code(), &format!("{subject}: {}", error.message()))
}

/// Classifies the error of a call. `needs` is what it takes to be allowed.
pub fn of_call(reply: &Reply, needs: &str) -> CloudError {
    let http_status = reply.status.as_u16();
    // Anything but Google's own form of error is from a proxy or another service, and may echo the request.
    let parsed = Status::try_from(&reply.body).ok();
    let googles = parsed.as_ref();
    let message = googles
        .map_or("the reply is not one of Google's errors; check the endpoint and any proxy", |status| &status.message);
    let reasons = googles.into_iter().flat_map(|status| &status.details).filter_map(|detail| match detail {
        StatusDetails::ErrorInfo(info) if !info.reason.is_empty() => Some(info.reason.as_str()),
        _ => None,
    });
    let reasons: Vec<_> = reasons.collect();
    let has_reason = |wanted: &[&str]| reasons.iter().any(|reason| wanted.contains(reason));
    let code = reasons.first().map_or_else(|| format!("HTTP{http_status}"), |reason| (*reason).to_owned());
    let is_rate_limit =
        has_reason(&RATE_LIMIT_REASONS) || RATE_LIMIT_MESSAGES.iter().any(|start| message.starts_with(start));

    let kind = match http_status {
        429 => ErrorKind::Throttled { retry_after: reply.retry_after() },
        403 if is_rate_limit => ErrorKind::Throttled { retry_after: reply.retry_after() },
        400..500 if has_reason(&["quotaExceeded", "QUOTA_EXCEEDED"]) => {
            return CloudError::new(ErrorKind::Refused(Limit), "QUOTA_EXCEEDED", message);
        }
        400..500 if has_reason(&["resourceNotReady", "RESOURCE_NOT_READY"]) => ErrorKind::NotApplied,
        401 => ErrorKind::Denied,
        403 => {
            let message = format!("the call needs {needs}: {message}");
            return CloudError::new(ErrorKind::Denied, &code, &message);
        }
        404 if googles.is_some() => ErrorKind::NotFound,
        408 | 499 => ErrorKind::Unknown,
        400..500 => ErrorKind::Refused(Other),
        _ => ErrorKind::Unknown,
    };
    CloudError::new(kind, &code, message)
}

/// Why a finished operation failed, if it did.
pub fn of_operation(operation: &Operation) -> Option<Failure> {
    let entries = operation.error.iter().flat_map(|error| &error.errors);
    let entries: Vec<_> = entries.map(|entry| Entry::new(entry.code.as_deref(), entry.message.as_deref())).collect();
    if let Some(first) = entries.first() {
        return summarize(&entries, Some(first.code));
    }
    let http_status = operation.http_error_status_code.filter(|status| *status >= 400)?;
    let message = operation.http_error_message.as_deref().unwrap_or_default();
    Some(Failure::new(Other, &format!("HTTP{http_status}"), message))
}

/// Why a launch failed. Once a VM is past starting, an error that is not known to stop a launch is ignored.
pub fn of_launch(entries: &[Entry<'_>], is_starting: bool) -> Option<Failure> {
    summarize(entries, is_starting.then_some("OTHER"))
}

/// One failure for several entries. The last that a rule knows gives the code; the others count only with a
/// `fallback_code`.
fn summarize(entries: &[Entry<'_>], fallback_code: Option<&str>) -> Option<Failure> {
    let counted: Vec<_> = entries.iter().filter(|entry| fallback_code.is_some() || entry.rule().is_some()).collect();
    let first = counted.first()?;
    let rule = counted.iter().rev().find_map(|entry| entry.rule());
    let (code, kind) = rule.map(|rule| (rule.reported, rule.kind)).or(fallback_code.map(|code| (code, Other)))?;
    let messages: Vec<_> = counted.iter().map(|entry| entry.message).filter(|message| !message.is_empty()).collect();
    Some(Failure::new(kind, code, &if messages.is_empty() { first.code.to_owned() } else { messages.join("; ") }))
}

pub struct Entry<'a> {
    code: &'a str,
    message: &'a str,
}

impl<'a> Entry<'a> {
    pub fn new(code: Option<&'a str>, message: Option<&'a str>) -> Self {
        Self { code: code.unwrap_or_default(), message: message.unwrap_or_default() }
    }

    fn rule(&self) -> Option<&'static Rule> {
        let fits = |text, patterns: &[&str]| patterns.iter().any(|pattern| matches_pattern(text, pattern));
        RULES.iter().find(|rule| fits(self.code, rule.codes) && fits(self.message, rule.messages))
    }
}

/// Whether `text` contains `pattern`, in which `*` stands for anything.
fn matches_pattern(text: &str, pattern: &str) -> bool {
    pattern.split('*').try_fold(text, |rest, part| rest.split_once(part).map(|(_, after)| after)).is_some()
}

struct Rule {
    reported: &'static str,
    kind: FailureKind,
    codes: &'static [&'static str],
    messages: &'static [&'static str],
}

const fn by_code(reported: &'static str, kind: FailureKind, codes: &'static [&'static str]) -> Rule {
    Rule { reported, kind, codes, messages: &["*"] }
}

const fn by_message(reported: &'static str, messages: &'static [&'static str]) -> Rule {
    Rule { reported, kind: Other, codes: &["*"], messages }
}

const fn unmet_condition(reported: &'static str, messages: &'static [&'static str]) -> Rule {
    Rule { reported, kind: Other, codes: &["CONDITION_NOT_MET"], messages }
}

/// The first that fits applies. The reported codes are the built-in provider's, which alerts may match on.
const RULES: &[Rule] = &[
    by_code("RESOURCE_POOL_EXHAUSTED", Stockout, &["RESOURCE_POOL_EXHAUSTED"]),
    by_code("INSUFFICIENT_CAPACITY", Stockout, &["INSUFFICIENT_CAPACITY"]),
    by_code("QUOTA_EXCEEDED", Limit, &["QUOTA"]),
    by_code("IP_SPACE_EXHAUSTED", Other, &["IP_SPACE_EXHAUSTED"]),
    by_code("PERMISSIONS_ERROR", Other, &["PERMISSIONS_ERROR"]),
    unmet_condition(
        "VM_EXTERNAL_IP_ACCESS_POLICY_CONSTRAINT",
        &["Constraint constraints/compute.vmExternalIpAccess violated for project"],
    ),
    by_message("RESERVATION_NOT_READY", &["it requires reservation to be in READY state"]),
    by_message(
        "INVALID_RESERVATION",
        &[
            "Incompatible AggregateReservation VMFamily",
            "Could not find the given reservation with the following name",
            "must use ReservationAffinity of",
            "The reservation must exist in the same project as the instance",
            "only compatible with Aggregate Reservations",
            "Please target a reservation with workload_type =",
            "AggregateReservation VMFamily: should be a * VM Family for instance with * machine type",
            "VM Family: * is not supported for aggregate reservations. It must be one of",
            "Reservation * is incorrect for the requested resources",
            "Zone does not currently have sufficient capacity for the requested resources",
        ],
    ),
    by_message(
        "RESERVATION_NOT_FOUND",
        &["Specified reservation* do not exist", "Specified reservation* does not exist"],
    ),
    by_message(
        "RESERVATION_CAPACITY_EXCEEDED",
        &["Specified reservation * does not have available resources for the request."],
    ),
    by_message("RESERVATION_INCOMPATIBLE", &["No available resources in specified reservations"]),
    unmet_condition("UNSUPPORTED_TPU_CONFIGURATION", &["Unsupported TPU configuration"]),
    by_message(
        "AUTOMATIC_RESERVATIONS_NOT_AVAILABLE",
        &["There is no automatic reservation matching the instance in your project"],
    ),
    by_message(
        "AUTOMATIC_RESERVATIONS_NO_CAPACITY",
        &["All automatic reservations in your project, or shared with your project, are fully consumed"],
    ),
];

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn launch(entries: &[(&str, &str)], is_starting: bool) -> Option<Failure> {
        let entries: Vec<_> = entries.iter().map(|(code, message)| Entry { code, message }).collect();
        of_launch(&entries, is_starting)
    }

    #[test]
    fn launch_errors_have_the_built_in_providers_codes() {
        let external_ip = "Constraint constraints/compute.vmExternalIpAccess violated for project 1.";
        let exhausted = "Specified reservation 'r' does not have available resources for the request.";
        let consumed = "All automatic reservations in your project, or shared with your project, are fully consumed.";
        let unmatched = "There is no automatic reservation matching the instance in your project.";
        for (code, message, reported, kind) in [
            ("ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS", "m", "RESOURCE_POOL_EXHAUSTED", Stockout),
            ("INSUFFICIENT_CAPACITY", "m", "INSUFFICIENT_CAPACITY", Stockout),
            ("GPU_QUOTA_EXCEEDED", exhausted, "QUOTA_EXCEEDED", Limit),
            ("IP_SPACE_EXHAUSTED_WITH_DETAILS", "m", "IP_SPACE_EXHAUSTED", Other),
            ("PERMISSIONS_ERROR", "m", "PERMISSIONS_ERROR", Other),
            ("CONDITION_NOT_MET", external_ip, "VM_EXTERNAL_IP_ACCESS_POLICY_CONSTRAINT", Other),
            ("CONDITION_NOT_MET", "Unsupported TPU configuration", "UNSUPPORTED_TPU_CONFIGURATION", Other),
            ("X", "Cannot use r, it requires reservation to be in READY state", "RESERVATION_NOT_READY", Other),
            ("X", "Reservation r is incorrect for the requested resources", "INVALID_RESERVATION", Other),
            ("X", "Specified reservations [r] do not exist.", "RESERVATION_NOT_FOUND", Other),
            ("X", "Specified reservation r does not exist.", "RESERVATION_NOT_FOUND", Other),
            ("X", exhausted, "RESERVATION_CAPACITY_EXCEEDED", Other),
            ("X", "No available resources in specified reservations", "RESERVATION_INCOMPATIBLE", Other),
            ("X", unmatched, "AUTOMATIC_RESERVATIONS_NOT_AVAILABLE", Other),
            ("X", consumed, "AUTOMATIC_RESERVATIONS_NO_CAPACITY", Other),
            ("X", external_ip, "OTHER", Other),
            ("quota", "m", "OTHER", Other),
        ] {
            assert_eq!(launch(&[(code, message)], true), Some(Failure::new(kind, reported, message)), "{code}");
        }
    }

    #[test]
    fn the_last_known_entry_gives_the_code_and_all_that_count_give_the_message() {
        let entries = [("RESOURCE_POOL_EXHAUSTED", "a"), ("QUOTA_EXCEEDED", ""), ("X", "c")];
        assert_eq!(launch(&entries, true), Some(Failure::new(Limit, "QUOTA_EXCEEDED", "a; c")));
        assert_eq!(launch(&entries, false), Some(Failure::new(Limit, "QUOTA_EXCEEDED", "a")));
        assert_eq!((launch(&entries[2..], false), launch(&[], true)), (None, None));
    }

    fn refusal(status: u16, body: String) -> CloudError {
        of_call(&Reply { status: status.try_into().unwrap(), body: body.into(), ..Reply::default() }, "p")
    }

    fn kind_of(http_status: u16, error: Value) -> ErrorKind {
        refusal(http_status, json!({"error": error}).to_string()).kind
    }

    #[test]
    fn a_call_is_classified_by_status_and_reason() {
        let throttled = ErrorKind::Throttled { retry_after: None };
        for (http_status, reason, kind) in [
            (403, "rateLimitExceeded", throttled),
            (429, "x", throttled),
            (403, "quotaExceeded", ErrorKind::Refused(Limit)),
            (403, "forbidden", ErrorKind::Denied),
            (401, "authError", ErrorKind::Denied),
            (404, "notFound", ErrorKind::NotFound),
            (400, "resourceNotReady", ErrorKind::NotApplied),
            (412, "conditionNotMet", ErrorKind::Refused(Other)),
            (503, "backendError", ErrorKind::Unknown),
        ] {
            assert_eq!(kind_of(http_status, json!({"errors": [{"reason": reason}]})), kind, "{reason}");
        }
        let info = json!({"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": "RATE_LIMIT_EXCEEDED"});
        assert_eq!(kind_of(403, json!({"details": [info]})), throttled);
        assert_eq!(kind_of(403, json!({"message": "Quota exceeded for quota metric 'Queries'"})), throttled);
    }

    #[test]
    fn a_404_that_is_not_googles_is_not_quoted_and_does_not_mean_gone() {
        let error = refusal(404, "Bearer secret".into());
        assert_eq!((error.kind, error.code()), (ErrorKind::Refused(Other), "HTTP404"));
        assert!(!error.message().contains("secret"));
    }
}
