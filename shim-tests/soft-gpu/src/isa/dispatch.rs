//! One launch of a kernel: its grid cut into workgroups and waves, run a slice at a time.

use std::collections::VecDeque;

use super::bus::{Bus, PACKET_ADDRESS};
use super::control::{Flow, S_ENDPGM};
use super::wave::{EXEC, LANES, Wave};
use super::{Environment, Pause, Stop, bit, bits};
use crate::memory::{Fault, Memory};

/// Instructions per slice: about a tenth of a millisecond.
const SLICE_INSTRUCTIONS: u32 = 1024;
/// The waves that four compute units hold. Later workgroups wait for room.
const RESIDENT_WAVES: usize = 160;
/// The bit of a buffer descriptor's first pair that interleaves lanes, as only scratch does.
pub const SCRATCH_DESCRIPTOR: u64 = 1 << 63;

/// The fields of a kernel object that say how a wave starts.
#[derive(Clone, Copy)]
pub struct Descriptor {
    pub(super) entry: u64,
    /// `COMPUTE_PGM_RSRC2`.
    resources: u32,
    /// Which values go into the first scalar registers.
    properties: u32,
}

impl Descriptor {
    pub fn read(memory: &Memory, object: u64) -> Result<Self, Fault> {
        let field = |offset, width| memory.load(object.wrapping_add(offset), width);
        Ok(Self {
            entry: object.wrapping_add(field(16, 8)?),
            resources: field(52, 4)? as u32,
            properties: field(56, 2)? as u32,
        })
    }

    /// Whether the first instruction is `s_endpgm`.
    pub fn ends_at_once(&self, memory: &Memory) -> Result<bool, Fault> {
        Ok(memory.load(self.entry, 4)? == u64::from(S_ENDPGM))
    }
}

/// What a dispatch packet and its queue tell a kernel.
pub struct Launch {
    pub descriptor: Descriptor,
    pub packet: [u64; 8],
    /// In work-items.
    pub grid: [u32; 3],
    /// No size is zero.
    pub workgroup: [u32; 3],
    pub group_bytes: u32,
    pub arguments: u64,
    pub queue: u64,
    pub index: u64,
}

impl Launch {
    fn set_scalars(&self, wave: &mut Wave, group: [u32; 3]) {
        let Descriptor {
            resources,
            properties,
            ..
        } = self.descriptor;
        // Each value with its registers: the last two are flat scratch and the private size.
        let user = [
            (SCRATCH_DESCRIPTOR, 4),
            (PACKET_ADDRESS, 2),
            (self.queue, 2),
            (self.arguments, 2),
            (self.index, 2),
            (0, 2),
            (self.packet[3], 1),
        ];
        let mut register = 0;
        for (_, (value, count)) in (0..).zip(user).filter(|(index, _)| bit(properties, *index)) {
            wave.set_pair(register, value);
            register += count;
        }
        register = bits(resources, 1, 5);
        for (_, id) in (7..).zip(group).filter(|(index, _)| bit(resources, *index)) {
            wave.set_scalar(register, id);
            register += 1;
        }
        // The wave's offset into scratch follows. Every wave has scratch of its own.
        wave.set_pair(register, 0);
    }
}

#[derive(Default)]
struct Workgroup {
    waves: Vec<Wave>,
    lds: Vec<u8>,
    /// The wave whose turn is next, so that one that spins cannot starve the others.
    turn: usize,
}

impl Workgroup {
    /// Sets this up as the workgroup `id`. At the grid's edge it is smaller than the rest.
    fn start(&mut self, launch: &Launch, id: [u32; 3]) {
        let size: [u32; 3] = std::array::from_fn(|axis| {
            launch.workgroup[axis].min(launch.grid[axis] - id[axis] * launch.workgroup[axis])
        });
        let items = size.iter().product::<u32>() as usize;
        self.lds.resize(launch.group_bytes as usize, 0);
        self.waves.resize_with(items.div_ceil(LANES), Wave::default);
        let mut item = Some([0; 3]);
        for (index, wave) in self.waves.iter_mut().enumerate() {
            (wave.pc, wave.flow) = (launch.descriptor.entry, Flow::Next);
            launch.set_scalars(wave, id);
            let lanes = (items - index * LANES).min(LANES);
            wave.set_pair(EXEC, u64::MAX >> (LANES - lanes));
            for lane in 0..lanes {
                let position = item.unwrap_or_default();
                for (axis, coordinate) in (0..).zip(position) {
                    wave.vector_mut(axis)[lane] = coordinate;
                }
                item = following(position, size);
            }
        }
    }

    fn run(
        &mut self,
        launch: &Launch,
        environment: &Environment,
        budget: &mut u32,
    ) -> Result<Pause, Stop> {
        let mut bus = Bus {
            environment,
            launch,
            lds: &mut self.lds,
        };
        loop {
            while let Some(wave) = self.waves.get_mut(self.turn) {
                if *budget == 0 {
                    return Ok(Pause::OutOfBudget);
                }
                self.turn += 1;
                if matches!(wave.flow, Flow::Next | Flow::Sleep) {
                    wave.run(&mut bus, budget)?;
                }
            }
            self.turn = 0;
            match self.waves.iter().map(|wave| wave.flow).max() {
                Some(Flow::Next) => return Ok(Pause::OutOfBudget),
                Some(Flow::Sleep) => return Ok(Pause::Waiting),
                Some(Flow::End) | None => return Ok(Pause::Finished),
                Some(Flow::Barrier) => {
                    let arrived = self
                        .waves
                        .iter_mut()
                        .filter(|wave| wave.flow == Flow::Barrier);
                    arrived.for_each(|wave| wave.flow = Flow::Next);
                }
            }
        }
    }
}

/// The position after `position` in a box of `size`, with x changing fastest.
fn following(mut position: [u32; 3], size: [u32; 3]) -> Option<[u32; 3]> {
    for axis in 0..3 {
        position[axis] += 1;
        if position[axis] < size[axis] {
            return Some(position);
        }
        position[axis] = 0;
    }
    None
}

/// A kernel in flight.
pub struct Dispatch {
    launch: Launch,
    /// The number of workgroups along each axis.
    groups: [u32; 3],
    next_group: Option<[u32; 3]>,
    room: usize,
    resident: VecDeque<Workgroup>,
    /// How many of the resident workgroups have yet to have their turn in this pass.
    turns_left: usize,
    /// Whether any workgroup did more than sleep in this pass.
    worked: bool,
    /// A finished workgroup, kept for its allocations.
    spare: Option<Workgroup>,
}

impl Dispatch {
    pub fn new(launch: Launch) -> Self {
        let groups = std::array::from_fn(|axis| launch.grid[axis].div_ceil(launch.workgroup[axis]));
        let waves_per_group = (launch.workgroup.iter().product::<u32>() as usize).div_ceil(LANES);
        Self {
            launch,
            groups,
            next_group: (!groups.contains(&0)).then_some([0; 3]),
            room: RESIDENT_WAVES / waves_per_group,
            resident: VecDeque::new(),
            turns_left: 0,
            worked: false,
            spare: None,
        }
    }

    /// Runs one slice. A pass over the workgroups may take several.
    pub fn run(&mut self, environment: &Environment) -> Result<Pause, Stop> {
        let mut budget = SLICE_INSTRUCTIONS;
        while let Some(mut group) = self.next_in_pass() {
            let pause = group.run(&self.launch, environment, &mut budget)?;
            self.worked |= pause != Pause::Waiting;
            match pause {
                Pause::Finished => self.spare = Some(group),
                _ => self.resident.push_back(group),
            }
            if budget == 0 {
                return Ok(Pause::OutOfBudget);
            }
        }
        self.turns_left = self.resident.len();
        Ok(match std::mem::take(&mut self.worked) {
            _ if self.resident.is_empty() => Pause::Finished,
            true => Pause::OutOfBudget,
            false => Pause::Waiting,
        })
    }

    /// A pass visits each resident workgroup, then starts as many new ones as fit.
    fn next_in_pass(&mut self) -> Option<Workgroup> {
        if self.turns_left > 0 {
            self.turns_left -= 1;
            return self.resident.pop_front();
        }
        let id = self
            .next_group
            .filter(|_| self.resident.len() < self.room)?;
        self.next_group = following(id, self.groups);
        let mut group = self.spare.take().unwrap_or_default();
        group.start(&self.launch, id);
        Some(group)
    }
}
