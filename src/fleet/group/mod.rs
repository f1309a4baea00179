//! A node group: its ledger behind a lock that is never held across an await, and the ways in.

mod consequences;

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, timeout},
};
use tracing::{error, warn};

pub use self::consequences::Tally;
use super::{
    Override, Refusal, Shared, Source,
    directory::Directory,
    ledger::{CallId, Doomed, Ledger, Listed, PlaceholderIds, Standing},
    templates::Templates,
    timing::DELETE_ANSWER,
};
use crate::{
    cloud::{CloudError, GroupHandle, InstanceId, MAX_GROUP_SIZE, Observation, Reading},
    node::{Options, Template},
};

pub struct Group {
    id: String,
    /// The id without the entry's prefix, as the backend knows it.
    pub(super) name: String,
    source: Arc<Source>,
    pub(super) shared: Arc<Shared>,
    directory: Weak<Directory>,
    /// Every override that matches, merged.
    pub(super) overrides: Override,
    pub(super) templates: Templates,
    books: Mutex<Books>,
    changed: Notify,
}

pub(super) struct Books {
    pub ledger: Ledger,
    /// From the latest read.
    pub handle: Arc<dyn GroupHandle>,
    /// Another entry that claims the group.
    rival: Option<String>,
    tally: Tally,
    /// The warnings that the log has had.
    told: Vec<String>,
}

impl Group {
    /// A group whose books are still empty. `first_placeholder` is above any that this id has had.
    pub(super) fn new(
        name: &str,
        handle: Arc<dyn GroupHandle>,
        first_placeholder: u64,
        read_began: Instant,
        (source, shared, directory): (&Arc<Source>, &Arc<Shared>, &Arc<Directory>),
    ) -> Self {
        let id = source.group_id(name);
        let placeholder_ids = PlaceholderIds::new(&id, shared.nonce, first_placeholder);
        let ledger = Ledger::new(placeholder_ids, shared.policy.capacity_hold, read_began);
        Self {
            name: name.to_owned(),
            source: source.clone(),
            shared: shared.clone(),
            directory: Arc::downgrade(directory),
            overrides: Override::merged(&shared.policy.overrides, &id),
            templates: Templates::default(),
            books: Mutex::new(Books { ledger, handle, rival: None, tally: Tally::default(), told: Vec::new() }),
            changed: Notify::new(),
            id,
        }
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn source(&self) -> &Arc<Source> {
        &self.source
    }

    pub fn is_listed(&self) -> bool {
        let books = self.books.lock();
        !books.ledger.is_gone() && books.rival.is_none() && self.templates.was_tried()
    }

    pub fn is_gone(&self) -> bool {
        self.inspect(|ledger, _| ledger.is_gone())
    }

    /// The name of another entry that claims this group, or its id.
    pub fn rival(&self) -> Option<String> {
        self.books.lock().rival.clone()
    }

    pub fn target(&self) -> u32 {
        self.books.lock().ledger.target()
    }

    pub fn standing(&self) -> Standing {
        self.inspect(|ledger, now| {
            ledger.standing(self.own_options(ledger).zero_or_max_node_scaling == Some(true), now)
        })
    }

    pub fn instances(&self) -> Vec<Listed> {
        self.inspect(|ledger, now| ledger.instances(now).collect())
    }

    pub fn writes_in_flight(&self) -> u32 {
        self.inspect(|ledger, _| ledger.writes_in_flight())
    }

    pub fn data_age(&self) -> Duration {
        self.inspect(Ledger::data_age)
    }

    pub fn tally(&self) -> Tally {
        self.books.lock().tally.clone()
    }

    /// The last good template, or why there has been none.
    pub fn template(&self) -> Result<Arc<Template>, CloudError> {
        self.templates.get()
    }

    /// The options to send the autoscaler, if there are any.
    pub fn options(&self) -> Option<Options> {
        self.options_to_send(&self.books.lock().ledger)
    }

    fn options_to_send(&self, ledger: &Ledger) -> Option<Options> {
        Some(self.own_options(ledger)).filter(|options| self.shared.policy.send_options && !options.is_empty())
    }

    fn own_options(&self, ledger: &Ledger) -> Options {
        self.overrides.options.or(ledger.cloud().options).or(self.templates.options())
    }

    /// What is odd about the group at present.
    pub fn warnings(&self) -> Vec<String> {
        self.books.lock().told.clone()
    }

    pub fn increase(self: &Arc<Self>, delta: u32) -> Result<(), Refusal> {
        self.request(|ledger, now| ledger.increase(delta, now))
    }

    pub fn decrease(self: &Arc<Self>, how_many: u32) -> Result<(), Refusal> {
        self.request(|ledger, now| {
            ledger.decrease(how_many, now);
            Ok(())
        })
    }

    /// Enters the deletes, then waits a little, and no longer than `patience`, to hear whether the cloud refuses.
    /// Dropping the future cancels only the wait.
    pub async fn delete(self: &Arc<Self>, nodes: &[Doomed], patience: Option<Duration>) -> Result<(), Refusal> {
        let directory = self.directory.upgrade();
        if let Some(node) = nodes.iter().find(|node| directory.as_ref().is_some_and(|it| it.is_disputed(&node.id))) {
            return Err(Refusal::Stranger(node.id.clone()));
        }
        let call = Call { id: self.request(|ledger, now| ledger.delete(nodes, now))?, group: self };
        let patience = patience.map_or(DELETE_ANSWER, |patience| patience.min(DELETE_ANSWER));
        timeout(patience, self.until(|ledger| !ledger.call_is_waiting(call.id))).await.ok();
        call.end()
    }

    fn request<T>(
        self: &Arc<Self>,
        enter: impl FnOnce(&mut Ledger, Instant) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        self.update(|books, now| match books.rival {
            Some(_) => Err(Refusal::Contested),
            None => enter(&mut books.ledger, now),
        })
    }

    pub(super) fn sighted(self: &Arc<Self>, id: &InstanceId) {
        self.update_quietly(|books, now| books.ledger.sighted(id, now));
    }

    pub(super) fn set_rival(&self, rival: Option<&str>) {
        let mut books = self.books.lock();
        if let (Some(rival), None) = (rival, &books.rival) {
            let cloud = self.source.name();
            error!(group = self.id, cloud, rival, "two entries in clouds claim this group, so neither serves it");
        }
        books.rival = rival.map(str::to_owned);
    }

    /// Takes in the answer to a read, and says whether it was trusted.
    pub(super) fn take_reading(&self, books: &mut Books, reading: Reading, began: Instant, now: Instant) -> bool {
        match reading.and_then(|found| found.map(within_limits).transpose()) {
            Ok(Some(Observation { state, handle })) => {
                self.templates.set_key(state.template_key);
                books.handle = handle;
                let trusted = books.ledger.observe(state, began, now);
                self.tell_warnings(books);
                return trusted;
            }
            Ok(None) if books.ledger.observe_gone(began, now) => {
                warn!(group = self.id, "the group is gone, or is no longer selected");
            }
            Ok(None) => {}
            Err(error) => books.ledger.read_failed(&error, now),
        }
        false
    }

    pub(super) fn inspect<T>(&self, look: impl FnOnce(&Ledger, Instant) -> T) -> T {
        let books = self.books.lock();
        look(&books.ledger, Instant::now())
    }

    /// Waits until the ledger meets a condition.
    pub(super) async fn until(&self, holds: impl Fn(&Ledger) -> bool) {
        loop {
            let changed = self.changed();
            if holds(&self.books.lock().ledger) {
                return;
            }
            changed.await;
        }
    }

    /// Ends at the first [`Group::update`] after this call, even one made before it is awaited.
    pub(super) fn changed(&self) -> impl Future<Output = ()> {
        self.changed.notified()
    }

    /// Changes the books and wakes whoever waits on them.
    pub(super) fn update<T>(self: &Arc<Self>, change: impl FnOnce(&mut Books, Instant) -> T) -> T {
        let result = self.update_quietly(change);
        self.changed.notify_waiters();
        result
    }

    pub(super) fn update_quietly<T>(self: &Arc<Self>, change: impl FnOnce(&mut Books, Instant) -> T) -> T {
        let mut books = self.books.lock();
        let result = change(&mut books, Instant::now());
        let events = books.ledger.take_events();
        if !events.is_empty()
            && let Some(directory) = self.directory.upgrade()
        {
            let sold_out = self.act_on(events, &mut books.tally, &directory);
            drop(books);
            if let Some(cause) = sold_out {
                self.hold_likes(&cause, &directory);
            }
        }
        result
    }
}

/// A `DeleteNodes` call that is waiting. However the wait ends, the ledger must hear of it.
struct Call<'a> {
    id: CallId,
    group: &'a Group,
}

impl Call<'_> {
    fn end(&self) -> Result<(), Refusal> {
        self.group.books.lock().ledger.end_call(self.id)
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        self.end().ok();
    }
}

pub(super) fn within_limits(mut observation: Observation) -> Result<Observation, CloudError> {
    let state = &mut observation.state;
    if state.size > MAX_GROUP_SIZE {
        let message = format!("the group's size of {} is above the limit of {MAX_GROUP_SIZE}", state.size);
        return Err(CloudError::refused("GroupTooLarge", &message));
    }
    state.bounds.max = state.bounds.max.min(MAX_GROUP_SIZE);
    state.bounds.min = state.bounds.min.min(state.bounds.max);
    Ok(observation)
}
