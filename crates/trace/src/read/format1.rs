//! The names of format 1, rewritten in memory as those of today. Its records need no change.
//!
//! There, entries follow each other without a gap in one stream, every field is a word, texts are
//! entries of their own, and ids count from 1 for each kind.

use super::entries::{Raw, SEARCH_WORDS, words};
use super::source::{Chunk, Source};
use crate::Table;
use crate::format::entry::{self, Encoder, Entry};
use crate::format::names::{self, Kind};
use crate::format::record::{MAX_ID, id};
use std::collections::HashMap;
use std::io;

/// The kind that gave an imported kernel its register counts.
const REGISTERS: usize = 15;
/// By kind, the words after the head that every writer gave it. Shorter entries count as damaged.
const LEAST_WORDS: [usize; 16] = [0, 1, 0, 0, 13, 9, 10, 7, 4, 3, 0, 5, 0, 10, 3, 0];
/// Texts that entries share are copied into each, up to this much in all.
const COPIED_BYTES: usize = 64 << 20;

#[derive(Default)]
pub struct Migrated {
    bytes: Vec<u8>,
    /// For each kind, where its entries begin.
    starts: [Table<usize>; 16],
    /// Later pieces of texts, whose ids lie above all that the file can have.
    pieces: Vec<usize>,
    /// In how many places something is damaged or missing.
    pub bad: u64,
}

/// An entry of format 1 that has passed its check. Words that it lacks read as 0.
struct Old {
    kind: usize,
    id: u32,
    fixed: Vec<u64>,
    live: Vec<u64>,
}

/// What is known while the entries come in. Each comes after all that it refers to.
#[derive(Default)]
struct Migration {
    done: Migrated,
    encoder: Encoder,
    copied_bytes: usize,
    /// The text whose pieces are coming in.
    text: Option<(u32, Vec<u8>)>,
    modules: Vec<(u32, [u64; 2])>,
    /// Held back for their registers, which come later.
    kernels: Vec<(u32, names::Kernel)>,
    registers: HashMap<u32, [u32; 3]>,
}

impl Migrated {
    /// Reads chunks of names, given in order.
    pub fn read(source: &Source, chunks: &[Chunk]) -> io::Result<Self> {
        let (mut migration, mut buffer, mut next) = (Migration::default(), Vec::new(), 0);
        for &chunk in chunks {
            migration.done.bad += u64::from(chunk.sequence != next);
            next = chunk.sequence.wrapping_add(1);
            if let Some((_, body)) = source.read_chunk(chunk, &mut buffer)? {
                migration.add_chunk(&Vec::from_iter(words(body)));
            }
        }
        Ok(migration.finish())
    }

    pub fn get(&self, kind: Kind, id: u32) -> Option<Raw<'_>> {
        let start = match id.checked_sub(MAX_ID + 1) {
            Some(piece) => self.pieces.get(piece as usize),
            None => self.starts[kind as usize].get(id),
        };
        Raw::at(id, &self.bytes[*start?..])
    }

    /// The entries that today's format would have in its chunks of listed names.
    pub fn listed(&self) -> impl Iterator<Item = Raw<'_>> {
        use Kind::*;
        let kinds = [Property, Gpu, Queue, Thread, Signal, Fault, Note].into_iter();
        let starts = kinds.flat_map(|kind| self.starts[kind as usize].iter());
        starts.filter_map(|(id, &start)| Raw::at(id, &self.bytes[start..]))
    }
}

impl Old {
    fn at(words: &[u64]) -> Option<Self> {
        let (&first, rest) = words.split_first()?;
        let (fixed, rest) = rest.split_at_checked((first >> 10 & 0x3FF) as usize)?;
        let live = rest.get(..(first >> 6 & 0xF) as usize)?;
        let (kind, id) = ((first & 0x3F) as usize, (first >> 20) as u32 & MAX_ID);
        let is_intact = id != 0
            && fixed.len() + live.len() >= LEAST_WORDS.get(kind).copied().unwrap_or(0)
            && entry::checked(first << 20 >> 20, fixed.iter().copied()) == first;
        is_intact.then(|| Self {
            kind,
            id,
            fixed: fixed.into(),
            live: live.into(),
        })
    }
}

impl Migration {
    fn add_chunk(&mut self, mut words: &[u64]) {
        let (mut is_searching, mut budget) = (false, SEARCH_WORDS);
        while let Some(&first) = words.first().filter(|&&it| it != 0 || is_searching) {
            if let Some(old) = Old::at(words) {
                (words, is_searching) = (&words[1 + old.fixed.len() + old.live.len()..], false);
                self.add(&old);
                continue;
            }
            self.done.bad += u64::from(!is_searching);
            let Some(left) = budget.checked_sub((first >> 10 & 0x3FF) as usize) else {
                return;
            };
            (words, is_searching, budget) = (&words[1..], true, left);
        }
    }

    fn add(&mut self, old: &Old) {
        let word = |at: usize| old.fixed.get(at).copied().unwrap_or(0);
        let (name, half) = (|at| id(word(at)), |at| word(at) as u32);
        let gpu = |word: u64| word.try_into().unwrap_or(u32::MAX);
        if old.kind != Kind::Bytes as usize || self.text.as_ref().is_some_and(|it| it.0 != old.id) {
            self.end_text();
        }
        macro_rules! put {
            ($kind:ident $fields:tt) => {{
                let entry = names::$kind $fields;
                self.put(old.id, &entry, &old.live)
            }};
        }
        match old.kind {
            1 => {
                let bytes = old.fixed[1.min(old.fixed.len())..].iter();
                let bytes = bytes.flat_map(|word| word.to_le_bytes());
                let (_, text) = self.text.get_or_insert((old.id, Vec::new()));
                text.extend(bytes.take(word(0) as usize));
            }
            2 => put!(Property {
                key: self.copy(name(0)),
                value: self.copy(name(1))
            }),
            3 => put!(Gpu {
                number: gpu(word(0)),
                architecture: self.copy(name(1)),
                product: self.copy(name(2)),
                pci_domain: half(3),
                pci_location: half(4),
                compute_units: half(5),
            }),
            4 => put!(Queue {
                gpu_entry: 0,
                number: old.id,
                gpu: gpu(word(0)),
                slots: half(1),
                queue_type: half(2),
                shared_with_tool: word(3) & 1 != 0,
                created_ns: word(4),
            }),
            5 => {
                let kernel = names::Kernel {
                    symbol: name(0),
                    address: word(1),
                    gpu: gpu(word(2)),
                    group_bytes: half(3),
                    private_bytes: half(4),
                    argument_bytes: half(5),
                    descriptor: [6, 7, 8].map(half),
                    ..Default::default()
                };
                self.kernels.push((old.id, kernel));
            }
            6 => put!(Launch {
                kernel: name(0),
                dimensions: half(1),
                grid: [2, 3, 4].map(half),
                workgroup: [5, 6, 7].map(half),
                private_bytes: half(8),
                group_bytes: half(9),
            }),
            7 => put!(Thread {
                tid: word(0),
                name: self.copy(name(1)),
                is_runtime_worker: word(2) == 1,
            }),
            8 => put!(Context {
                thread: name(0),
                range: name(1),
                process_range: name(2),
                site: name(3),
                call: 0,
            }),
            9 => put!(Range {
                label: name(0),
                parent: if name(1) < old.id { name(1) } else { 0 },
                process_wide: word(2) == 1,
            }),
            10 => put!(Site {
                modules: self.modules_at(&old.fixed),
                return_addresses: old.fixed.clone(),
            }),
            11 => {
                self.modules.push((old.id, [word(2), word(3)]));
                put!(Module {
                    path: self.copy(name(0)),
                    load_bias: word(1),
                    addresses: [word(2), word(3)],
                    build_id: self.copy(name(4)),
                })
            }
            12 => put!(Signal { handle: word(0) }),
            13 => put!(Fault {
                kind: half(0),
                ns: word(1),
                gpu: word(2).checked_sub(1).map(gpu),
                queue: name(3),
                address: word(4),
                reason: word(5),
                description: self.copy(name(6)),
                buffer_address: word(7),
                buffer_bytes: word(8),
                buffer_is_freed: word(9) != 0,
                buffer_freed_ns: word(9),
                ..Default::default()
            }),
            14 => put!(Note {
                kind: half(0),
                ns: word(1),
                text: self.copy(name(2))
            }),
            REGISTERS => _ = self.registers.insert(name(0), [1, 2, 3].map(half)),
            _ => {}
        }
    }

    /// The latest module at each address, among the last few thousand.
    fn modules_at(&self, addresses: &[u64]) -> Vec<u32> {
        let module_at = |address: &u64| {
            let mut latest = self.modules.iter().rev().take(4096);
            Some(
                latest
                    .find(|(_, [first, end])| (first..end).contains(&address))?
                    .0,
            )
        };
        let mut modules = Vec::from_iter(addresses.iter().take(64).filter_map(module_at));
        modules.sort_unstable();
        modules.dedup();
        modules
    }

    /// As much of a text as another entry can hold.
    fn copy(&mut self, id: u32) -> Vec<u8> {
        let first = self.done.get(Kind::Bytes, id);
        let first = first.filter(|_| self.copied_bytes < COPIED_BYTES);
        let text = first
            .and_then(Raw::decode::<names::Bytes>)
            .unwrap_or_default();
        self.copied_bytes += text.piece.len();
        text.piece
    }

    fn end_text(&mut self) {
        let Some((id, text)) = self.text.take() else {
            return;
        };
        let mut rest = 0;
        for mut piece in names::Bytes::pieces(&text) {
            piece.rest = rest;
            if piece.length as usize == text.len() {
                return self.put(id, &piece, &[]);
            }
            rest = MAX_ID + 1 + self.done.pieces.len() as u32;
            let start = self.append(&piece, &[]);
            self.done.pieces.push(start);
        }
    }

    fn put<E: Entry>(&mut self, id: u32, entry: &E, live: &[u64]) {
        let start = self.append(entry, live);
        self.done.starts[E::KIND as usize].push(id, start);
    }

    /// Live words have kept their positions, and new ones are 0.
    fn append<E: Entry>(&mut self, entry: &E, live: &[u64]) -> usize {
        let (bytes, encoder) = (&mut self.done.bytes, &mut self.encoder);
        let (start, head) = (bytes.len(), encoder.start(entry, 0));
        let live = live.iter().copied().chain(std::iter::repeat(0));
        let words = [head.encode(encoder.words())].into_iter();
        let words = words.chain(encoder.words()).chain(live.take(E::LIVE_WORDS));
        bytes.extend(words.flat_map(u64::to_le_bytes));
        start
    }

    fn finish(mut self) -> Migrated {
        self.end_text();
        for (id, mut kernel) in std::mem::take(&mut self.kernels) {
            if let Some(&registers) = self.registers.get(&id) {
                (kernel.has_registers, kernel.registers) = (true, registers);
            }
            self.put(id, &kernel, &[]);
        }
        self.done
    }
}
