//! A node group: its books behind a lock that is never held across an await or a log line, and the ways in.

mod books;
mod consequences;
mod requests;

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use self::consequences::Notice;
pub use self::{
    books::{Books, Read, within_limits},
    consequences::Tally,
};
use super::{
    Override, Shared, Source,
    directory::Directory,
    ledger::{Basis, Ledger, Listed, PlaceholderIds, Standing},
    templates::Templates,
};
use crate::{
    cloud::{CloudError, Failure, GroupHandle, Growth, InstanceId, Reading},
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
            books: Mutex::new(Books::new(ledger, handle)),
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
        self.inspect(|ledger, now| ledger.standing(self.is_all_or_nothing(ledger), now))
    }

    fn is_all_or_nothing(&self, ledger: &Ledger) -> bool {
        self.own_options(ledger).zero_or_max_node_scaling == Some(true)
    }

    /// How it grows, and why in words that follow "because".
    pub fn growth(&self) -> (Growth, &'static str) {
        self.inspect(|ledger, _| (ledger.cloud().style.growth, ledger.cloud().why_growth))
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
        self.books.lock().warnings.clone()
    }

    /// Why it is pinned at its size, if it is a group that we cannot handle.
    pub fn unfit(&self) -> Option<Failure> {
        self.inspect(|ledger, _| ledger.cloud().unfit.clone())
    }

    pub(super) fn handle(&self) -> Arc<dyn GroupHandle> {
        self.books.lock().handle.clone()
    }

    /// Has the ledger allow for the server that led before this one.
    pub(super) fn take_over(self: &Arc<Self>) {
        let since = self.shared.lead.since();
        self.update(|books, _| books.ledger.take_over(since, since + self.shared.lead.startup_wait()));
    }

    pub(super) fn sighted(self: &Arc<Self>, id: &InstanceId) {
        self.update_quietly(|books, now| books.ledger.sighted(id, now));
    }

    pub(super) fn set_rival(self: &Arc<Self>, rival: Option<&str>) {
        self.update_quietly(|books, _| {
            if let (Some(rival), None) = (rival, &books.rival) {
                books.notices.push(Notice::Contested { rival: rival.to_owned() });
            }
            books.rival = rival.map(str::to_owned);
        });
    }

    /// Takes in the answer to a read that began at `began`.
    pub(super) fn take_reading(&self, books: &mut Books, reading: Reading, began: Instant, now: Instant) -> Basis {
        let basis = books.take_reading(reading, began, now);
        self.templates.set_key(books.ledger.cloud().template_key);
        self.review_warnings(books);
        basis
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
        let notices = self.book_events(&mut books);
        drop(books);
        self.tell(notices);
        result
    }
}
