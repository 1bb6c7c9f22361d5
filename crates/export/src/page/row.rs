//! One row of the timeline, and what it shows.

use super::track::{Piece, Track};
use serde_json::{Value, json};

/// The rows of a GPU, and then those of the host, in their order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Content {
    Phases,
    Steps,
    Stream(u32),
    /// Kernels whose stream is unknown, or has no row.
    Queue(u32),
    /// The unfinished kernels of a queue that have not started.
    Waiting(u32),
    Copies,
    Idle,
    Thread(u64),
}

pub struct Row {
    pub track: Track,
    /// Its part of the page's bars.
    share: f64,
    /// Each kernel's slowest call, which must not be lost among its neighbours.
    pub slowest: Vec<Piece>,
    /// Work that lasts until the process's last sign of life, each with how many it stands for.
    pub unfinished: Vec<(Piece, u64)>,
}

impl Row {
    pub fn new(share: f64, bars: usize) -> Self {
        Self {
            track: Track::new((share * bars as f64) as usize),
            share,
            slowest: Vec::new(),
            unfinished: Vec::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.track.is_empty() && self.unfinished.is_empty()
    }

    /// As the page reads it, where `bars` are those of all rows. Times count from `zero`.
    pub fn encode(&mut self, content: Content, zero: u64, bars: usize) -> Value {
        let (kind, title) = match content {
            Content::Phases => ("phases", "phases".into()),
            Content::Steps => ("steps", "steps".into()),
            Content::Stream(0) => ("kernels", "default stream".into()),
            Content::Stream(number) => ("kernels", format!("stream {number}")),
            Content::Queue(id) => ("kernels", format!("queue {id}")),
            Content::Waiting(id) => ("waiting", format!("waiting, queue {id}")),
            Content::Copies => ("copies", "copies".into()),
            Content::Idle => ("idle", "idle, by cause".into()),
            Content::Thread(tid) => ("calls", format!("thread {tid}")),
        };
        let piece = |it: &Piece, count: u64| {
            json!([
                it.start.saturating_sub(zero),
                it.duration(),
                it.label,
                it.origin,
                it.shape,
                count
            ])
        };
        self.track.shrink_to((self.share * bars as f64) as usize);
        json!({
            "kind": kind,
            "title": title,
            "bars": self.track.encode(zero),
            "slowest": Value::from_iter(self.slowest.iter().map(|it| piece(it, 1))),
            "unfinished": Value::from_iter(self.unfinished.iter().map(|(it, count)| piece(it, *count))),
        })
    }
}
