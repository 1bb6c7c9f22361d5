//! Showing a trace's GPUs under other numbers than its process gave them.

use super::Trace;
use super::listed::gpu_number;
use std::collections::BTreeMap;

impl Trace {
    /// From now on, `numbers` replaces the process's own numbers. Those that it lacks stay.
    pub(crate) fn renumber_gpus(&mut self, mut numbers: BTreeMap<u32, u32>) {
        numbers.retain(|own, shown| own != shown);
        if numbers == self.gpu_numbers {
            return;
        }
        let before = std::mem::replace(&mut self.gpu_numbers, numbers);
        let own = BTreeMap::from_iter(before.into_iter().map(|(own, shown)| (shown, own)));
        let replaced = |by: &BTreeMap<u32, u32>, number| *by.get(&number).unwrap_or(&number);
        let new = |number: u32| replaced(&self.gpu_numbers, replaced(&own, number));
        for change in &mut self.recording_changes {
            let numbers = self.gpus.iter().map(|gpu| gpu.number);
            let recorded = numbers.filter(|&it| change.gpu_mask.unbounded_shr(it) & 1 == 1);
            change.gpu_mask = recorded.fold(0, |mask, it| mask | 1u64.unbounded_shl(new(it)));
        }
        for gpu in &mut self.gpus {
            gpu.number = new(gpu.number);
            gpu.former_queues.gpu = gpu.number;
        }
        self.gpus.sort_by_key(|gpu| gpu.number);
        let queues = self.queues.values_mut().map(|queue| &mut queue.gpu);
        let kernels = self.kernels.values_mut().map(|kernel| &mut kernel.gpu);
        let faults = self.faults.iter_mut().flat_map(|fault| &mut fault.gpu);
        for number in queues.chain(kernels).chain(faults) {
            *number = new(*number);
        }
        let clocks = std::mem::take(&mut self.gpu_clocks).into_iter();
        self.gpu_clocks = clocks.map(|(gpu, clock)| (new(gpu), clock)).collect();
        self.submissions = Default::default();
    }

    /// The number to show for one that a record has.
    pub(super) fn shown_gpu(&self, recorded: u32) -> u32 {
        let own = gpu_number(recorded);
        *self.gpu_numbers.get(&own).unwrap_or(&own)
    }
}
