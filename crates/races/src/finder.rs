//! Keeps the pairs of work that nothing orders and that may touch the same memory.

use crate::order::{Clock, Mark, Order, Stream, TooWide};
use crate::work::{Kind, Touch, Work};
use hsatap_trace::Access;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::rc::Rc;

/// The distinct touches of one buffer that are remembered for each lane, and the distinct pairs.
pub const MOST_TOUCHES: usize = 256;
pub const MOST_PAIRS: usize = 10_000;
/// The touches of all buffers past which the older half is forgotten.
const MOST_REMEMBERED: usize = 600_000;
/// After this many comparisons, a touch is compared only with the latest few of each lane.
const THOROUGH_COMPARISONS: u64 = 30_000_000;
const FEW_TOUCHES: usize = 4;
const FIRST_SWEEP: usize = 1 << 12;

/// What the program does next on a stream.
#[derive(Clone, Debug)]
pub enum Step {
    Work(Work),
    /// Each node with the places of those that it waits for, which come before it.
    Graph(Vec<(Option<Work>, Vec<usize>)>),
    /// These have an event's handle or an address.
    Record(u64),
    WriteValue(u64),
    Wait(u64),
    /// A pool gives this address out, which it does only after the address's last free.
    Allocate(u64),
    EventEnded(u64),
    StreamEnded,
    DeviceEnded,
    AllEnded,
}

/// Why two touches may be of the same bytes. The strongest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Evidence {
    KnownWrite,
    SamePointer,
    SameBuffer,
}

/// Work in its place.
#[derive(Debug)]
pub struct Placed {
    pub work: Work,
    pub stream: Stream,
    /// That of its step, and when that was.
    pub number: u64,
    pub ns: u64,
    pub mark: Mark,
}

/// In the order of submission.
#[derive(Clone, Debug)]
pub struct Pair {
    pub sides: [Rc<Placed>; 2],
    pub touches: [Touch; 2],
    pub evidence: Evidence,
    /// If the second has got the first's memory from a pool, the free that gave it back too early.
    pub free: Option<Rc<Placed>>,
}

/// A pair as it is kept while it may still be replaced, many million times.
#[derive(Clone)]
struct Found {
    sides: [Rc<Placed>; 2],
    touches: [u32; 2],
    free: Option<Rc<Placed>>,
}

struct Earlier {
    /// Equal for touches that would make the same pairs.
    key: u64,
    work: Rc<Placed>,
    touch: u32,
}

/// A buffer's latest reads, or its other touches, in one lane.
struct Touches {
    lane: usize,
    are_reads: bool,
    latest: VecDeque<Earlier>,
    /// The tick of the last that had no room.
    forgotten: u32,
}

/// Two signatures, the evidence, and where the buffer was allocated.
type Likeness = ([u32; 2], Evidence, u32);

#[derive(Default)]
pub struct Finder {
    pub order: Order,
    steps: u64,
    events: FxHashMap<u64, Clock>,
    /// By the buffer's address.
    frees: FxHashMap<u64, (Clock, Rc<Placed>)>,
    buffers: FxHashMap<u64, Vec<Touches>>,
    /// The first and the last of each kind.
    pairs: FxHashMap<Likeness, [Found; 2]>,
    /// Covers the work that was forgotten for lack of room.
    forgotten: Clock,
    until_sweep: usize,
    comparisons: u64,
    pub operations: u64,
    /// Whether a limit has made it miss pairs.
    pub is_partial: bool,
}

impl Finder {
    pub fn add(&mut self, stream: Stream, ns: u64, step: Step) -> Result<(), TooWide> {
        self.steps += 1;
        let ended = match step {
            Step::EventEnded(event) => self.events.get(&event).cloned().unwrap_or_default(),
            Step::DeviceEnded => self.order.of_device(Some(stream.device)),
            Step::AllEnded => self.order.of_device(None),
            _ => return self.add_to_stream(stream, ns, step),
        };
        self.order.learn(&ended, ns);
        Ok(())
    }

    /// Each kind's first pair, and then each kind's last.
    pub fn pairs(&self) -> Vec<Pair> {
        let kinds = self.pairs.iter();
        let mut kinds =
            Vec::from_iter(kinds.map(|(it, both)| both.clone().map(|found| found.pair(it.1))));
        kinds.sort_by_key(|[it, _]| {
            (
                it.evidence,
                it.sides.each_ref().map(|it| (it.number, it.work.node)),
            )
        });
        [0, 1]
            .iter()
            .flat_map(|&nth| kinds.iter().map(move |it| it[nth].clone()))
            .collect()
    }

    fn add_to_stream(&mut self, stream: Stream, ns: u64, step: Step) -> Result<(), TooWide> {
        let mut clock = self.order.begin(stream);
        match step {
            Step::Work(work) => self.add_work(stream, ns, work, &mut clock)?,
            Step::Graph(nodes) => {
                let mut clocks = Vec::<Clock>::new();
                for (work, earlier) in nodes {
                    let mut own = clock.clone();
                    earlier.into_iter().for_each(|it| own.join(&clocks[it]));
                    work.map_or(Ok(()), |work| self.add_work(stream, ns, work, &mut own))?;
                    clocks.push(own);
                }
                clocks.iter().for_each(|it| clock.join(it));
            }
            Step::Record(event) => self.events.entry(event).or_default().clone_from(&clock),
            Step::WriteValue(address) => self.events.entry(address).or_default().join(&clock),
            Step::Wait(event) => self
                .events
                .get(&event)
                .into_iter()
                .for_each(|it| clock.join(it)),
            Step::Allocate(address) => self
                .frees
                .get(&address)
                .into_iter()
                .for_each(|it| clock.join(&it.0)),
            _ => self.order.learn(&clock, ns),
        }
        self.order.end(stream, clock);
        if self.until_sweep == 0 {
            self.sweep();
        }
        self.until_sweep -= 1;
        Ok(())
    }

    fn add_work(
        &mut self,
        stream: Stream,
        ns: u64,
        work: Work,
        clock: &mut Clock,
    ) -> Result<(), TooWide> {
        let mark = self.order.advance(stream, clock)?;
        let placed = Rc::new(Placed {
            work,
            stream,
            number: self.steps,
            ns,
            mark,
        });
        self.operations += 1;
        self.until_sweep = self.until_sweep.saturating_sub(placed.work.touches.len());
        self.is_partial |= !clock.covers_all(&self.forgotten);
        for (nth, touch) in (0..).zip(placed.work.touches.iter()) {
            let Some(buffer) = touch.buffer else { continue };
            self.find_pairs(&placed, nth, buffer.address, clock);
            self.remember(&placed, nth, buffer.address);
            if placed.work.kind == Kind::Free {
                self.frees
                    .insert(buffer.address, (clock.clone(), Rc::clone(&placed)));
            }
        }
        Ok(())
    }

    fn find_pairs(&mut self, second: &Rc<Placed>, own: u32, address: u64, clock: &Clock) {
        let (touch, last_free) = (&second.work.touches[own as usize], self.frees.get(&address));
        let lists = self.buffers.get(&address).into_iter().flatten();
        for list in lists.filter(|it| !it.are_reads || touch.access != Access::Read) {
            self.is_partial |= list.forgotten != 0
                && !clock.covers(Mark {
                    lane: list.lane,
                    tick: list.forgotten,
                });
            let latest_first = list.latest.iter().rev();
            for (back, it) in latest_first
                .take_while(|it| !clock.covers(it.work.mark))
                .enumerate()
            {
                if back >= FEW_TOUCHES && self.comparisons > THOROUGH_COMPARISONS {
                    self.is_partial = true;
                    break;
                }
                self.comparisons += 1;
                let (first, nth) = (&it.work, it.touch);
                let earlier = &first.work.touches[nth as usize];
                let Some(evidence) = evidence(earlier, touch) else {
                    continue;
                };
                let [old, new] = [earlier, touch].map(|it| it.buffer.unwrap_or_default());
                let is_early = |it: &&(Clock, Rc<Placed>)| {
                    old.number != new.number
                        && it.1.number > first.number
                        && !it.0.covers(first.mark)
                };
                let free = last_free.filter(is_early).map(|it| Rc::clone(&it.1));
                let likeness = (
                    [first.work.signature, second.work.signature],
                    evidence,
                    old.allocated_in,
                );
                let pair = Found {
                    sides: [first, second].map(Rc::clone),
                    touches: [nth, own],
                    free,
                };
                let has_room = self.pairs.len() < MOST_PAIRS;
                match self.pairs.get_mut(&likeness) {
                    Some([_, last]) => *last = pair,
                    None if has_room => _ = self.pairs.insert(likeness, [pair.clone(), pair]),
                    None => self.is_partial = true,
                }
            }
        }
    }

    /// If the latest of equal touches is ordered before some work, so are the others.
    fn remember(&mut self, work: &Rc<Placed>, nth: u32, address: u64) {
        let (touch, lane) = (&work.work.touches[nth as usize], work.mark.lane);
        let (lists, are_reads) = (
            self.buffers.entry(address).or_default(),
            touch.access == Access::Read,
        );
        let at = lists
            .iter()
            .position(|it| (it.lane, it.are_reads) == (lane, are_reads))
            .unwrap_or_else(|| {
                lists.push(Touches {
                    lane,
                    are_reads,
                    latest: VecDeque::new(),
                    forgotten: 0,
                });
                lists.len() - 1
            });
        let list = &mut lists[at];
        let key = FxBuildHasher.hash_one((
            work.work.signature,
            touch.span(),
            touch.bytes,
            touch.access,
            touch.is_guessed,
        ));
        list.forget_ended(&self.order.host);
        if let Some(same) = list.latest.iter().rposition(|it| it.key == key) {
            list.latest.remove(same);
        } else if list.latest.len() == MOST_TOUCHES {
            list.forgotten = list.latest.pop_front().map_or(0, |it| it.work.mark.tick);
        }
        list.latest.push_back(Earlier {
            key,
            work: Rc::clone(work),
            touch: nth,
        });
    }

    fn forget_the_older_half_if_full(&mut self) {
        let lists = || self.buffers.values().flatten();
        if lists().map(|it| it.latest.len()).sum::<usize>() <= MOST_REMEMBERED {
            return;
        }
        let touches = lists().flat_map(|it| &it.latest);
        let mut numbers = Vec::from_iter(touches.map(|it| it.work.number));
        let middle = numbers.len() / 2;
        let oldest_kept = *numbers.select_nth_unstable(middle).1;
        for list in self.buffers.values_mut().flatten() {
            while let Some(it) = list.latest.pop_front_if(|it| it.work.number < oldest_kept) {
                self.forgotten.include(it.work.mark);
            }
        }
    }

    /// Forgets what the host has seen end, since all later work comes after it.
    fn sweep(&mut self) {
        for list in self.buffers.values_mut().flatten() {
            list.forget_ended(&self.order.host);
        }
        self.forget_the_older_half_if_full();
        let host = &self.order.host;
        self.buffers.retain(|_, lists| {
            lists.retain(|it| !it.latest.is_empty());
            !lists.is_empty()
        });
        self.frees.retain(|_, it| !host.covers(it.1.mark));
        self.order.forget_idle_streams();
        let lists: usize = self.buffers.values().map(Vec::len).sum();
        self.until_sweep = FIRST_SWEEP + lists + self.frees.len();
    }
}

impl Found {
    fn pair(self, evidence: Evidence) -> Pair {
        Pair {
            touches: [0, 1].map(|it| self.sides[it].work.touches[self.touches[it] as usize]),
            sides: self.sides,
            evidence,
            free: self.free,
        }
    }
}

impl Touches {
    fn forget_ended(&mut self, host: &Clock) {
        while self
            .latest
            .pop_front_if(|it| host.covers(it.work.mark))
            .is_some()
        {}
    }
}

/// Nothing if two touches of one buffer are known to be apart.
fn evidence(one: &Touch, other: &Touch) -> Option<Evidence> {
    let meet = one.span().start < other.span().end && other.span().start < one.span().end;
    let is_known = [one, other].iter().all(|it| !it.is_guessed)
        && [one, other].iter().any(|it| it.access == Access::Written);
    match meet {
        true if is_known => Some(Evidence::KnownWrite),
        true => Some(Evidence::SamePointer),
        false => (one.bytes.is_none() || other.bytes.is_none()).then_some(Evidence::SameBuffer),
    }
}
