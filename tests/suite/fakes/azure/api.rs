//! Resource Manager's front door: tokens, routes, throttling, paging and faults.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use axum::{
    Json, Router,
    body::{Body, Bytes},
    extract::Query,
    http::{HeaderMap, Method, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{
    REGION, RESOURCE_GROUP, SUBSCRIPTION, documents, identity,
    scale_set::{ScaleSet, Words, Write},
    throttle::Throttle,
};
use crate::fakes::Calls;

/// How long a delete request takes to answer. Another for the same set in that time collides with it.
const DELETE_TIME: Duration = Duration::from_millis(30);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Call {
    ListScaleSets,
    GetScaleSet,
    ListScaleSetVMs,
    ListVMs,
    UpdateScaleSet,
    DeleteInstances,
    GetOperation,
    ListSkus,
}

#[derive(Debug, Clone, Copy)]
pub enum Fault {
    /// A 429, with this many seconds in `Retry-After`.
    Throttle(u64),
    /// A 429 for 20 minutes that names this policy.
    Exhaust(&'static str),
    Refuse(u16, Words),
    /// Acts on the request, and then breaks the connection.
    LoseReply,
    /// Another writer adds this many VMs to the set, just before the request arrives.
    Race(u32),
}

pub struct Arm {
    /// By name in lower case.
    pub sets: BTreeMap<String, ScaleSet>,
    pub page_size: usize,
    /// Where next links and operations' URLs lead.
    pub link_origin: String,
    /// The resource that tokens must have been issued for.
    pub audience: &'static str,
    /// Whether operations come with only a `Location` to ask.
    pub location_only: bool,
    pub throttle: Throttle,
    pub collisions: usize,
    pub(super) faults: HashMap<Call, (usize, Fault)>,
    deleting_until: HashMap<String, Instant>,
}

#[derive(Debug)]
pub struct Refusal(StatusCode, Words);

struct Request {
    call: Call,
    /// The scale set that it is about, if any.
    set: String,
    uri: Uri,
    query: BTreeMap<String, String>,
    headers: HeaderMap,
    body: Value,
}

pub fn routes(arm: Arc<Mutex<Arm>>, calls: Arc<Mutex<Calls>>) -> Router {
    Router::new().fallback(async move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
        let request = Request::parse(&method, uri, headers, &body)?;
        *calls.lock().entry(format!("{:?}", request.call)).or_default() += 1;
        let response = arm.lock().serve(&request);
        if request.call == Call::DeleteInstances {
            sleep(DELETE_TIME).await;
        }
        response
    })
}

impl Request {
    fn parse(method: &Method, uri: Uri, headers: HeaderMap, body: &[u8]) -> Result<Self, Refusal> {
        let Query(query) = Query::<BTreeMap<String, String>>::try_from_uri(&uri).unwrap();
        let path = uri.path().to_lowercase();
        let (scope, rest) = path.split_once("/providers/microsoft.compute/").unwrap_or_default();
        let filtered_set = query.get("$filter").and_then(|filter| {
            let prefix = format!("'virtualMachineScaleSet/id' eq '{}", documents::set_id("")).to_lowercase();
            Some(filter.to_lowercase().strip_prefix(&prefix)?.strip_suffix('\'')?.to_owned())
        });
        let (call, set) = match (method.as_str(), &rest.split('/').collect::<Vec<_>>()[..], &filtered_set) {
            ("GET", ["virtualmachinescalesets"], _) => (Call::ListScaleSets, ""),
            ("GET", ["virtualmachinescalesets", set], _) => (Call::GetScaleSet, *set),
            ("PATCH", ["virtualmachinescalesets", set], _) => (Call::UpdateScaleSet, *set),
            ("GET", ["virtualmachinescalesets", set, "virtualmachines"], _) => (Call::ListScaleSetVMs, *set),
            ("POST", ["virtualmachinescalesets", set, "delete"], _) => (Call::DeleteInstances, *set),
            ("GET", ["virtualmachines"], Some(set)) => (Call::ListVMs, set.as_str()),
            ("GET", ["locations", REGION, "operations", id], _) => (Call::GetOperation, id.rsplit_once('.').unwrap().0),
            ("GET", ["skus"], _) => (Call::ListSkus, ""),
            _ => return Err(Refusal::new(400, ("BadRequest", "There is no such call."))),
        };
        let Some(group) = scope.strip_prefix(&format!("/subscriptions/{SUBSCRIPTION}")) else {
            return Err(Refusal::new(404, ("SubscriptionNotFound", "The subscription could not be found.")));
        };
        let is_subscription_wide = matches!(call, Call::ListSkus | Call::GetOperation);
        if !is_subscription_wide && group != format!("/resourcegroups/{}", RESOURCE_GROUP.to_lowercase()) {
            return Err(Refusal::new(404, ("ResourceGroupNotFound", "The resource group could not be found.")));
        }
        let version = if call == Call::ListSkus { "2021-07-01" } else { "2024-07-01" };
        if query.get("api-version").is_none_or(|asked| asked != version) {
            return Err(Refusal::new(400, ("InvalidApiVersionParameter", "The api-version is not valid.")));
        }
        Ok(Self { call, set: set.into(), uri, query, headers, body: serde_json::from_slice(body).unwrap_or_default() })
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    fn has(&self, parameter: &str, value: &str) -> bool {
        self.query.get(parameter).is_some_and(|given| given == value)
    }

    fn write(&self) -> Option<Write> {
        match self.call {
            Call::UpdateScaleSet => {
                Some(Write::Patch { body: self.body.clone(), if_match: self.header("if-match").map(Into::into) })
            }
            Call::DeleteInstances => Some(Write::Delete {
                names: serde_json::from_value(self.body["instanceIds"].clone()).unwrap_or_default(),
                force: self.has("forceDeletion", "true"),
            }),
            _ => None,
        }
    }
}

impl Arm {
    pub fn new(sets: BTreeMap<String, ScaleSet>) -> Self {
        Self {
            sets,
            page_size: 100,
            link_origin: String::new(),
            audience: "https://management.azure.com",
            location_only: false,
            throttle: Throttle::default(),
            collisions: 0,
            faults: HashMap::new(),
            deleting_until: HashMap::new(),
        }
    }

    /// The set, brought up to the present.
    pub fn set(&mut self, name: &str) -> Result<&mut ScaleSet, Refusal> {
        let set = self.sets.get_mut(&name.to_lowercase());
        let set = set.ok_or(Refusal::new(404, ("ResourceNotFound", "The resource was not found.")))?;
        set.advance();
        Ok(set)
    }

    fn serve(&mut self, request: &Request) -> Result<Response, Refusal> {
        let tokens: Vec<_> = request.headers.get_all("authorization").iter().collect();
        if tokens != [&format!("Bearer {}", identity::token_for(self.audience))] {
            return Err(Refusal::new(401, ("InvalidAuthenticationToken", "The access token is invalid.")));
        }
        if let Some(write) = request.write() {
            self.set(&request.set)?.writes.push(write);
        }
        if let Err((policy, seconds)) = self.throttle.charge(request.call, request.uri.path()) {
            return Ok(too_many_requests(Some(policy), seconds));
        }
        let fault = self.faults.get_mut(&request.call).filter(|(times, _)| *times > 0).map(|(times, fault)| {
            *times -= 1;
            *fault
        });
        match fault {
            None => self.act(request),
            Some(Fault::Throttle(seconds)) => Ok(too_many_requests(None, seconds)),
            Some(Fault::Exhaust(policy)) => Ok(too_many_requests(Some(policy), 1200)),
            Some(Fault::Refuse(status, words)) => Err(Refusal::new(status, words)),
            Some(Fault::LoseReply) => {
                self.act(request).ok();
                let broken = futures::stream::iter([Err::<Bytes, _>(std::io::Error::other("lost"))]);
                Ok(Body::from_stream(broken).into_response())
            }
            Some(Fault::Race(count)) => {
                self.set(&request.set)?.grow_at_once(count);
                self.act(request)
            }
        }
    }

    fn act(&mut self, request: &Request) -> Result<Response, Refusal> {
        let from = request.query.get("$skiptoken").cloned().unwrap_or_default();
        match request.call {
            Call::ListScaleSets => {
                let sets = self.sets.range_mut(from..).take(self.page_size + 1).map(|(key, set)| {
                    set.advance();
                    (key.clone(), documents::scale_set(set, set.visible()))
                });
                let sets = sets.collect();
                Ok(self.page(request, sets))
            }
            Call::GetScaleSet => {
                let set = self.set(&request.set)?;
                let model = set.visible();
                Ok(([("etag", documents::etag(model))], Json(documents::scale_set(set, model))).into_response())
            }
            Call::ListScaleSetVMs | Call::ListVMs => {
                let (most, with_view) = (self.page_size + 1, request.has("$expand", "instanceView"));
                let set = self.set(&request.set)?;
                if set.flexible != (request.call == Call::ListVMs) {
                    return Err(Refusal::new(400, ("BadRequest", "That is not the list for this orchestration mode.")));
                }
                let vms = set.visible().vms.range(from.parse().unwrap_or(0)..).take(most);
                let vms = vms.map(|(vm, state)| (vm.to_string(), documents::vm(set, *vm, *state, with_view))).collect();
                Ok(self.page(request, vms))
            }
            Call::ListSkus => {
                let skus = documents::skus().into_iter().enumerate().skip(from.parse().unwrap_or(0));
                let in_region = skus.filter(|_| request.has("$filter", &format!("location eq '{REGION}'")));
                Ok(self.page(request, in_region.map(|(index, sku)| (index.to_string(), sku)).collect()))
            }
            Call::GetOperation => self.poll(request),
            Call::UpdateScaleSet | Call::DeleteInstances => self.write(request),
        }
    }

    /// `items` run on past the page, each with the token that a page starting there would have.
    fn page(&self, request: &Request, items: Vec<(String, Value)>) -> Response {
        let next = items.get(self.page_size).map(|(token, _)| {
            let mut query = request.query.clone();
            query.insert("$skiptoken".into(), token.clone());
            let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
            format!("{}{}?{query}", self.link_origin, request.uri.path())
        });
        let mut page = json!({});
        page["value"] = items.into_iter().take(self.page_size).map(|(_, item)| item).collect();
        if let Some(next) = next {
            page["nextLink"] = next.into();
        }
        Json(page).into_response()
    }

    fn write(&mut self, request: &Request) -> Result<Response, Refusal> {
        let (operation, mut response) = match request.write().unwrap() {
            Write::Patch { body, if_match } => {
                let set = self.set(&request.set)?;
                (set.patch(&body, if_match.as_deref())?, Json(documents::scale_set(set, &set.model)).into_response())
            }
            Write::Delete { names, force } => {
                let now = Instant::now();
                if self.deleting_until.insert(request.set.clone(), now + DELETE_TIME).is_some_and(|until| now < until) {
                    self.collisions += 1;
                    return Err(Refusal::new(409, ("Conflict", "The request conflicts with a concurrent request.")));
                }
                let set = self.set(&request.set)?;
                let status = if set.deletes_with_ok { StatusCode::OK } else { StatusCode::ACCEPTED };
                (set.delete(&names, force)?, status.into_response())
            }
        };
        let url = format!(
            "{}/subscriptions/{SUBSCRIPTION}/providers/Microsoft.Compute/locations/{REGION}/operations/{}.{operation}\
             ?api-version=2024-07-01&s={}",
            self.link_origin,
            request.set,
            identity::URL_SIGNATURE
        );
        if response.status() == StatusCode::ACCEPTED {
            response.headers_mut().insert("location", format!("{url}&monitor=true").parse().unwrap());
        }
        if !self.location_only {
            response.headers_mut().insert("azure-asyncoperation", url.parse().unwrap());
        }
        Ok(response)
    }

    fn poll(&mut self, request: &Request) -> Result<Response, Refusal> {
        let number = request.uri.path().rsplit('.').next().unwrap().parse().unwrap();
        let outcome = self.set(&request.set)?.outcome(number).filter(|_| request.has("s", identity::URL_SIGNATURE));
        let outcome = outcome.ok_or(Refusal::new(404, ("NotFound", "The operation was not found.")))?;
        let document = documents::operation(outcome);
        Ok(match (request.has("monitor", "true"), outcome, document.get("error")) {
            (false, ..) => Json(document).into_response(),
            (true, None, _) => StatusCode::ACCEPTED.into_response(),
            (true, Some(_), None) => StatusCode::OK.into_response(),
            (true, Some(_), Some(error)) => (StatusCode::CONFLICT, Json(json!({"error": error}))).into_response(),
        })
    }
}

/// It has the code of a quota refusal, and no `error` around it.
fn too_many_requests(policy: Option<&str>, seconds: u64) -> Response {
    let mut body = documents::error(("OperationNotAllowed", "Too many requests have been received."));
    body["details"] = json!([{"code": "TooManyRequests", "target": policy, "message": "{\"allowedRequestCount\":0}"}]);
    (StatusCode::TOO_MANY_REQUESTS, [("retry-after", seconds.to_string())], Json(body)).into_response()
}

impl Refusal {
    pub fn new(status: u16, words: Words) -> Self {
        Self(StatusCode::from_u16(status).unwrap(), words)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(json!({"error": documents::error(self.1)}))).into_response()
    }
}
