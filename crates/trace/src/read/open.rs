//! Putting a [`Trace`] together, and bringing it up to date.

use super::clock::{Clock, HostClock, Pair};
use super::index::Index;
use super::listed::Listed;
use super::names::Names;
use super::source::Source;
use super::survey::{Extent, Survey};
use super::timing::Timing;
use super::{Trace, process};
use crate::format::chunk::StreamKind;
use crate::format::entry::Weak;
use crate::format::{header, names};
use crate::model::*;
use std::collections::BTreeMap;
use std::io;
use std::path::Path;

impl Trace {
    pub(super) fn new(path: &Path, source: Source, extent: Extent) -> io::Result<Self> {
        let mut trace = Self {
            path: path.to_owned(),
            process: process::glance(&source)?,
            gpus: Vec::new(),
            queues: Table::default(),
            kernels: Table::default(),
            launches: Table::default(),
            waits: Vec::new(),
            open_calls: Vec::new(),
            signals: Vec::new(),
            communicators: Vec::new(),
            faults: Vec::new(),
            notes: Vec::new(),
            recording_changes: Vec::new(),
            stops: Vec::new(),
            damage: Vec::new(),
            accounting: Accounting::default(),
            complete_from_ns: 0,
            names: Names::new(&source, &[])?,
            latest: Default::default(),
            thread_ids: Vec::new(),

            submissions: Default::default(),
            inferred: Default::default(),
            source,
            survey: Survey::new(extent),
            index: Index::default(),
            host_clock: HostClock::new(Pair { tick: 0, ns: 0 }, &[]),
            gpu_clocks: BTreeMap::new(),
            gpu_numbers: BTreeMap::new(),
            unfitted_clock: Clock::nominal(Pair { tick: 0, ns: 0 }, 1_000_000_000),
        };
        let was_live = trace.catch_up()?;
        if extent == Extent::Whole {
            trace.check_details(was_live)?;
        }
        trace.infer_ranges();
        Ok(trace)
    }

    /// Reads what is new since the source's header was last read. Returns whether the file is live.
    pub(super) fn catch_up(&mut self) -> io::Result<bool> {
        let properties = std::mem::take(&mut self.process.properties);
        let state = process::describe(&self.source, properties).state;
        // An exiting process still writes after it has said that it exits.
        let live = self.source.locked == Some(true) || state == ProcessState::Running;
        let launches = self.survey.update(&mut self.source, live)?;
        self.index = Index::of(&self.survey);
        self.names = Names::new(&self.source, &self.survey.names)?;
        self.latest = Default::default();
        self.submissions = Default::default();
        self.source.thaw_overwritten();
        let (skipped, bad) = (self.index.skipped_chunks, self.index.bad_records);
        self.damage = self.survey.damage(&self.source, skipped, bad);

        let timing = Timing::of(&self.source, &self.index.timing);
        let mut listed = Listed::default();
        let add = |raw: super::entries::Raw| listed.add(raw, &timing.host_clock);
        let bad = self.names.each(&self.source, StreamKind::Names, add)?;
        let gpus = std::mem::take(&mut listed.gpus);
        self.take_in(listed);
        self.note_bad_names(bad, live);
        self.set_times(timing, gpus);

        let collections = self.source.header_word(header::COLLECTIONS)?;
        self.load_launches(&launches, collections != 0);
        self.account();
        let is_wrapped = self.survey.has_wrapped() && self.survey.extent == Extent::Whole;
        self.complete_from_ns = if is_wrapped {
            self.end_of_overwritten()
        } else {
            0
        };
        Ok(live)
    }

    fn check_details(&mut self, live: bool) -> io::Result<()> {
        let bad = self.names.each(&self.source, StreamKind::Details, |_| ())?;
        self.note_bad_names(bad, live);
        Ok(())
    }

    /// A name that no record needs may be half written, or half replaced when a process is killed.
    fn note_bad_names(&mut self, bad: u64, live: bool) {
        let header = &self.source.header;
        let was_replacing = header[header::COLLECTIONS] != 0 && header[header::EXITED] != 1;
        if bad == 0 || live || was_replacing || self.may_lack_its_end() {
            return;
        }
        match self
            .damage
            .iter_mut()
            .find(|it| matches!(it, Damage::BadNames(_)))
        {
            Some(Damage::BadNames(earlier)) => *earlier += bad,
            _ => self.damage.push(Damage::BadNames(bad)),
        }
    }

    fn take_in(&mut self, mut listed: Listed) {
        self.process = process::describe(&self.source, listed.properties);
        let described = listed.queues.len();
        for &number in self.index.queues.keys() {
            // Entries are made up for queues that lost theirs, so that their packets can be reached.
            listed.queues.entry(number).or_default();
        }
        let undescribed = (listed.queues.len() - described) as u64;
        if undescribed > 0 && self.process.state != ProcessState::Running {
            self.damage.push(Damage::UndescribedQueues(undescribed));
        }
        self.queues = Table::default();
        self.queues.merge(listed.queues.into_iter().collect());
        listed.waits.sort_by_key(|wait| wait.0);
        listed.faults.sort_by_key(|fault| fault.ns);
        listed.notes.sort_by_key(|note| note.ns);
        // A runtime that has started again may have given a handle to another signal.
        listed.signals.sort_by_key(|(signal, _)| signal.seen_ns);
        let with_creator = |(signal, creator)| Signal {
            creator: self.thread_if_there(creator).unwrap_or(0),
            ..signal
        };
        self.signals = listed.signals.into_iter().map(with_creator).collect();
        (self.thread_ids, self.waits) = (listed.threads, listed.waits);
        (self.faults, self.notes) = (listed.faults, listed.notes);

        listed.communicators.sort_by_key(|it| it.entry);
        self.communicators = listed.communicators;
        listed.calls.sort_unstable();
        let open = |(thread, context, begin_ns): (u32, u32, u64)| {
            let call = HostCall {
                context,
                begin_ns,
                end_ns: self.end_ns().max(begin_ns),
                has_returned: false,
                loaded_code: false,
            };
            (thread, call)
        };
        self.open_calls = listed.calls.into_iter().map(open).collect();
    }

    /// In format 1 threads never went away, so it has only the id.
    fn thread_if_there(&self, thread: Weak) -> Option<u32> {
        let is_bare = thread.0 == thread.id().into();
        let check = |_: names::Thread, raw: super::entries::Raw| {
            (is_bare || raw.weak() == thread).then_some(raw.id)
        };
        self.names.peek(&self.source, thread.id(), check)
    }

    fn account(&mut self) {
        for id in self.queues.ids().to_vec() {
            let unfinished = self
                .tail(id)
                .filter(|packet| packet.is_kernel() && packet.state.is_unfinished());
            let unfinished = unfinished.count() as u64;
            let (Some(queue), Some(index)) = (self.queues.get_mut(id), self.index.queues.get(&id))
            else {
                continue;
            };
            queue.packets = index.progress.packets;
            queue.recorded_kernels = queue.recorded_kernels.max(index.recorded_kernels);
            queue.accounting = Accounting {
                timed: index.timed_kernels,
                unfinished,
                untimed: (index.kernels - index.timed_kernels).saturating_sub(unfinished),
                ..queue.accounting
            }
            .totalled();
        }
        let gone = Accounting {
            overwritten: self.index.kernels_gone,
            ..Accounting::default()
        };
        let queues = self.all_queues().map(|queue| queue.accounting);
        self.accounting = queues.chain([gone.totalled()]).sum();
    }
}
