//! One number for each GPU of a host.
//!
//! A process numbers the GPUs that it may see, so with one GPU for each worker all are GPU 0.

use crate::Trace;
use std::collections::{BTreeMap, BTreeSet};

/// A PCI address, and which of a process's GPUs at that address: partitions may share one.
type Device<'a> = (&'a str, usize);

/// For each of a process's own numbers, the one to show.
type Numbers = BTreeMap<u32, u32>;

/// Gives a GPU the same number in all traces of its host, and no other GPU there that number.
///
/// These are the processes' own numbers if they agree, else those that `ROCR_VISIBLE_DEVICES`
/// chose the GPUs by, else their places in the order of PCI addresses.
pub fn settle(traces: &mut [Trace]) {
    let mut hosts = BTreeMap::<_, Vec<&mut Trace>>::new();
    for trace in traces.iter_mut().filter(|it| !it.process.is_imported()) {
        let host = trace.process.machine().clone();
        hosts.entry(host).or_default().push(trace);
    }
    for mut traces in hosts.into_values() {
        let seen = Vec::from_iter(traces.iter().map(|trace| Seen::by(trace)));
        let numbers = agreed(&seen, |_, own| Some(own))
            .or_else(|| agreed(&seen, Seen::chosen_as))
            .unwrap_or_else(|| by_address(&seen));
        let numbers = Vec::from_iter(seen.iter().map(|seen| seen.numbered(&numbers)));
        for (trace, numbers) in traces.iter_mut().zip(numbers) {
            trace.renumber_gpus(numbers);
        }
    }
}

/// The GPUs of one process.
struct Seen<'a> {
    /// By its own numbers. A damaged trace may lack an address.
    gpus: BTreeMap<u32, Option<Device<'a>>>,
    visible: Option<&'a str>,
}

impl<'a> Seen<'a> {
    fn by(trace: &'a Trace) -> Self {
        let own = trace
            .gpus
            .iter()
            .map(|gpu| (gpu.own_number, &*gpu.pci_address));
        let mut met = BTreeMap::<&str, usize>::new();
        let device = |(number, address): (u32, &'a str)| {
            let times = met.entry(address).or_default();
            *times += 1;
            (number, (!address.is_empty()).then_some((address, *times)))
        };
        let mut variables = trace.process.environment();
        Self {
            gpus: BTreeMap::from_iter(own).into_iter().map(device).collect(),
            visible: variables
                .find_map(|(name, it)| (name == "ROCR_VISIBLE_DEVICES").then_some(it)),
        }
    }

    /// The number that a GPU would have without the variable.
    fn chosen_as(&self, own: u32) -> Option<u32> {
        let Some(list) = self.visible else {
            return Some(own);
        };
        let number: u8 = list.split(',').nth(own as usize)?.trim().parse().ok()?;
        Some(number.into())
    }

    fn numbered(&self, numbers: &BTreeMap<Device, u32>) -> Numbers {
        let known = self.gpus.iter();
        let known = known.filter_map(|(&own, device)| Some((own, *numbers.get(&(*device)?)?)));
        let mut shown = Numbers::from_iter(known);
        if shown.iter().any(|(own, shown)| own != shown) {
            let spare = numbers.values().max().map_or(0, |last| last + 1)..;
            let unknown = self.gpus.iter().filter(|(_, device)| device.is_none());
            shown.extend(unknown.map(|(&own, _)| own).zip(spare));
        }
        shown
    }
}

/// The numbers that `number` gives, if they pair up with the GPUs.
fn agreed<'a>(
    seen: &[Seen<'a>],
    number: impl Fn(&Seen<'a>, u32) -> Option<u32>,
) -> Option<BTreeMap<Device<'a>, u32>> {
    let mut numbers = BTreeMap::new();
    for process in seen {
        for (own, device) in process
            .gpus
            .iter()
            .filter_map(|(&own, &it)| Some((own, it?)))
        {
            let number = number(process, own)?;
            if *numbers.entry(device).or_insert(number) != number {
                return None;
            }
        }
    }
    (BTreeSet::from_iter(numbers.values()).len() == numbers.len()).then_some(numbers)
}

fn by_address<'a>(seen: &[Seen<'a>]) -> BTreeMap<Device<'a>, u32> {
    let devices = seen.iter().flat_map(|process| process.gpus.values());
    let devices = BTreeSet::from_iter(devices.flatten().copied());
    devices.into_iter().zip(0..).collect()
}
