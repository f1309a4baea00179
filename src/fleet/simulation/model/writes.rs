//! What the model does with a write that reaches it.

use std::time::Duration;

use tokio::time::Instant;

use super::{
    Ask, Kind, MAX, Request, World,
    state::Stubborn,
    world::{Answer, Operation},
};
use crate::{
    cloud::{Accepted, CloudError, ErrorKind, FailureKind, InstanceId, InstanceState, Progress},
    fleet::simulation::referee::Author,
};

impl World {
    pub fn apply(&mut self, request: &Request) -> Result<Answer, CloudError> {
        if let Some(answer) = self.answered.get(&request.id) {
            return Ok(answer.clone());
        }
        if self.chance(self.faults.cross) {
            self.cross(&request.ask);
        }
        let answer = match &request.ask {
            Ask::Create(_) if self.faults.denies_launches => Err(CloudError::new(ErrorKind::Denied, "Denied", "")),
            _ if self.chance(self.faults.refuse) => Err(CloudError::refused("Refused", "")),
            Ask::Resize(size) => self.resize(*size, request),
            Ask::Create(count) => Ok(self.create(*count, request)),
            Ask::Delete(ids) if !self.kind.is_aws() => self.delete(ids, request),
            Ask::Delete(ids) => self.terminate(ids, request),
        };
        if let Some(accepted) =
            answer.as_ref().ok().filter(|_| self.kind.has_request_ids() || matches!(request.ask, Ask::Create(_)))
        {
            self.answered.insert(request.id, accepted.clone());
        }
        self.referee.counts.writes += u64::from(answer.is_ok());
        self.record(Instant::now());
        answer
    }

    /// The worst that can happen between a read and the write that rests on it.
    fn cross(&mut self, ask: &Ask) {
        match ask {
            Ask::Delete(ids) if self.kind.is_aws() && self.take_running_machine(ids.first()) => {
                self.add_machine(InstanceState::Creating);
            }
            Ask::Delete(_) => {}
            _ if self.kind.has_operations() && self.random.bool() => self.fail_a_delete(),
            _ => {
                let added = self.random.u32(1..5).min(MAX.saturating_sub(self.state.size));
                (0..added).for_each(|_| _ = self.add_machine(InstanceState::Creating));
                self.resize_externally(self.state.size + added);
            }
        }
        self.record(Instant::now());
    }

    fn resize(&mut self, size: u32, request: &Request) -> Result<Answer, CloudError> {
        if self.kind == Kind::SizeUnderEtag && self.state.etag != request.read.shown.etag {
            return Err(CloudError::new(ErrorKind::NotApplied, "PreconditionFailed", ""));
        }
        if self.kind == Kind::SizeUnderEtag && self.faults.quota.is_some_and(|quota| size > quota) {
            return Err(CloudError::new(ErrorKind::Refused(FailureKind::Limit), "Quota", ""));
        }
        if self.kind.is_aws() && !(self.min..=MAX).contains(&size) {
            return Err(CloudError::refused("OutOfBounds", ""));
        }
        let before = self.state.clone();
        self.state.etag += u64::from(size != before.size);
        self.set_size(size, Author::Server(request.server));
        self.referee.resized(request, &before, &self.state);
        Ok(self.begin_operation(None))
    }

    fn create(&mut self, wanted: u32, request: &Request) -> Answer {
        let runs_out = self.chance(self.faults.zone_runs_out);
        let count = match self.kind {
            Kind::Launched | Kind::Sizeless if self.faults.sold_out => 0,
            Kind::Launched | Kind::Sizeless if runs_out => self.random.u32(0..wanted),
            _ => wanted,
        };
        let sold_out = CloudError::new(ErrorKind::Refused(FailureKind::Stockout), "SoldOut", "");
        self.set_size(self.state.size + count, Author::Server(request.server));
        let created: Vec<_> = (0..count).map(|_| self.add_machine(InstanceState::Creating)).collect();
        self.referee.created(request, &created);
        let new = self.state.machines.iter_mut().rev().take(created.len()).filter(|_| self.kind == Kind::Sizeless);
        new.for_each(|machine| machine.launch = Some(request.id));
        let accepted =
            Accepted { created, not_created: vec![sold_out; (wanted - count) as usize], ..Accepted::default() };
        Answer { accepted, ..self.begin_operation(None) }
    }

    /// All but AWS's: all or none.
    fn delete(&mut self, ids: &[InstanceId], request: &Request) -> Result<Answer, CloudError> {
        ids.iter().try_for_each(|id| self.may_delete(id))?;
        let mut deleted = ids.to_vec();
        deleted.retain(|id| self.state.machine(id).is_some_and(|machine| machine.counts()));
        let lingers = self.kind == Kind::SizeUnderEtag && self.faults.lowers_size_last;
        deleted.iter().for_each(|id| self.remove(id, lingers, request));
        if self.kind == Kind::SizeUnderEtag && self.chance(self.faults.preempt_growth) {
            self.preempt_growth();
        }
        Ok(self.begin_operation(Some(deleted)))
    }

    /// AWS's: at once, and also for a machine that is leaving already. It is not known whether one bad machine fails
    /// a whole batch, so here it does half of the time.
    fn terminate(&mut self, ids: &[InstanceId], request: &Request) -> Result<Answer, CloudError> {
        if self.kind == Kind::Launched && self.random.bool() {
            ids.iter().try_for_each(|id| self.may_delete(id))?;
        }
        let mut not_deleted = Vec::new();
        for id in ids {
            let (mut answer, mut goes) =
                self.may_delete(id).map_or_else(|error| (Some(error), false), |()| (None, true));
            if goes && self.chance(self.faults.fail_item) {
                (answer, goes) = match self.random.u8(0..3) {
                    0 => (Some(CloudError::refused("TerminateFailed", "")), false),
                    _ => (Some(CloudError::new(ErrorKind::Unknown, "NoActivity", "")), self.random.bool()),
                };
            }
            if goes {
                self.remove(id, false, request);
            }
            not_deleted.extend(answer.map(|error| (id.clone(), error)));
        }
        Ok(Answer { accepted: Accepted { not_deleted, ..Accepted::default() }, operation: None })
    }

    fn remove(&mut self, id: &InstanceId, lingers: bool, request: &Request) {
        let machine = self.state.machines.iter_mut().find(|machine| machine.id == *id).unwrap();
        self.referee.deleted(machine, request);
        (machine.state, machine.lingers) = (InstanceState::Deleting, lingers);
        // The size cannot fall, so nothing else tells the referee that another server's size may now add a spare.
        if self.state.size == 0 {
            self.referee.excuse_spares(Author::Server(request.server), 1);
        }
        if !lingers {
            self.set_size(self.state.size.saturating_sub(1), Author::Server(request.server));
        }
    }

    fn may_delete(&self, id: &InstanceId) -> Result<(), CloudError> {
        match self.state.machine(id).map(|machine| machine.stubborn) {
            None if !self.kind.has_request_ids() => Err(CloudError::new(ErrorKind::NotFound, "NotFound", "")),
            Some(Some(Stubborn::Refused)) => Err(CloudError::refused("Protected", "")),
            Some(Some(Stubborn::Busy)) => Err(CloudError::new(ErrorKind::NotApplied, "Busy", "")),
            _ if self.kind.is_aws() && self.state.size <= self.min => Err(CloudError::refused("BelowMin", "")),
            _ => Ok(()),
        }
    }

    /// The machines that were being made vanish, and the size stays.
    fn preempt_growth(&mut self) {
        for operation in self.operations.iter_mut().filter(|it| it.is_running() && it.is_growth) {
            operation.progress = Progress::Preempted;
            self.state.machines.retain(|machine| machine.state != InstanceState::Creating);
            self.has_stopped_launching = true;
            self.referee.note(format_args!("the delete cuts growth short"));
        }
    }

    fn begin_operation(&mut self, deletes: Option<Vec<InstanceId>>) -> Answer {
        let (is_growth, deletes) = (deletes.is_none(), deletes.unwrap_or_default());
        self.has_stopped_launching &= !is_growth;
        if self.kind.has_operations() {
            let ends = Instant::now() + Duration::from_secs(self.random.u64(1..45));
            let progress = Progress::Running { retry_after: None };
            self.operations.push(Operation { ends, progress, is_growth, deletes });
        }
        Answer { accepted: Accepted::default(), operation: self.operations.len().checked_sub(1) }
    }
}
