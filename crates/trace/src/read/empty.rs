//! Why a trace holds no kernel.

use super::Trace;
use crate::text::{count, printable};
use crate::{NoteKind, ProcessState};

impl Trace {
    /// If the trace holds no kernel, a printable sentence that says why.
    pub fn why_empty(&self) -> Option<String> {
        let kernels = self.accounting;
        if kernels.timed > 0 || kernels.untimed > 0 || kernels.unfinished > 0 {
            return None;
        }
        let note = |kind| self.notes.iter().find(|note| note.kind == kind);
        let changes = &self.recording_changes;
        let yet = if self.process.state == ProcessState::Running {
            " so far"
        } else {
            ""
        };
        Some(if let Some(note) = note(NoteKind::NotAttached) {
            printable(&*note.text).into_owned()
        } else if let Some(damage) = self.damage.first() {
            damage.to_string()
        } else if kernels.overwritten > 0 {
            let lost = count(kernels.overwritten, "kernel");
            format!(
                "the file had no room to keep {lost}; free some disk space or raise HSATAP_MAX_SIZE"
            )
        } else if let Some(devices) = self.devices_that_exclude_all() {
            let (devices, gpus) = (printable(devices), count(self.gpus.len() as u64, "GPU"));
            format!(
                "nothing ran on a GPU of HSATAP_DEVICES={devices}{yet}; the runtime shows {gpus}, numbered from 0"
            )
        } else if !changes.is_empty() && changes.iter().all(|change| change.gpu_mask == 0) {
            format!(
                "recording was paused all the time{yet}; see HSATAP_START, or resume it with `hsatap ctl`"
            )
        } else if kernels.filtered > 0 {
            format!(
                "the choice of what to record left out {}; see HSATAP_INCLUDE, HSATAP_EXCLUDE, HSATAP_DEVICES and HSATAP_START",
                count(kernels.filtered, "kernel")
            )
        } else if let Some(note) = note(NoteKind::UntracedQueue) {
            printable(&*note.text).into_owned()
        } else if self
            .queues
            .values()
            .iter()
            .any(|queue| queue.unknown_packets > 0 || queue.missed > 0)
        {
            "the program submitted packets that hsatap could not read; a newer hsatap may know them"
                .into()
        } else if self.may_lack_its_end() {
            "the process was cut short before a kernel had reached its buffered trace".into()
        } else if self.gpus.is_empty() {
            format!("the runtime has shown no GPU{yet}; `hsatap doctor` checks the set-up")
        } else if self.queues.is_empty() {
            format!(
                "the program started the GPU runtime but created no queue on a recorded GPU{yet}"
            )
        } else {
            let queues = count(self.queues.len() as u64, "queue");
            format!("the program created {queues} but submitted no kernel{yet}")
        })
    }

    /// The choice of GPUs, if one was made and no pause can be why nothing was recorded.
    fn devices_that_exclude_all(&self) -> Option<&str> {
        let variable = |name| self.process.environment().find(|it| it.0 == name);
        let others = ["HSATAP_START", "HSATAP_INCLUDE", "HSATAP_EXCLUDE"];
        let is_alone = others.into_iter().all(|name| variable(name).is_none());
        let (_, devices) = variable("HSATAP_DEVICES")?;
        (is_alone && self.accounting.filtered > 0).then_some(devices)
    }
}
