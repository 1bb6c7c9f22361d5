//! Names the buffers of HIP's pools and, under `hsatap races`, records what each call asks for.

use super::description::Description;
use super::meaning::{self, Meaning};
use crate::failure::{lock, unnoticed};
use crate::objects::arguments::{Arguments, Values};
use crate::objects::buffers::Source;
use crate::objects::hip::{Hip, PER_THREAD_STREAM};
use crate::record::calls;
use crate::record::thread::with_local;
use crate::session::Session;
use crate::sys::hip_graphs::{GraphQueries, Node};
use crate::sys::hip_queries::StreamQueries;
use crate::sys::{Published, clock, leak, memory};
use hsatap_settings::Launcher;
use hsatap_trace::format::request::Request;
use hsatap_trace::{Ask, NoteKind};
use hsatap_trials::Exchange;
use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

static RACES: Published<Races> = Published::none();

struct Races {
    streams: StreamQueries,
    graphs: GraphQueries,
    /// By stream, how many launches, copies and frees have begun.
    counts: Mutex<HashMap<u32, u32>>,
}

/// Begins to record requests, and any trials, if `hsatap races` has started the program.
pub fn start(session: &Session, (streams, graphs): (StreamQueries, GraphQueries)) {
    let Some(folder) = std::env::var_os(hsatap_trials::VARIABLE) else {
        return;
    };
    let rank = Launcher::from_env().rank.unwrap_or(0);
    match Exchange::claim(folder.as_ref(), rank, session.recorder.file.path()) {
        Ok(exchange) => session.set_trials(session.trials.begin(session.runtime, exchange)),
        Err(error) => {
            let text =
                format!("cannot answer `hsatap races`, so this process is not checked: {error}");
            return session.recorder.warn(NoteKind::Warning, &text);
        }
    }
    RACES.set(Some(leak(Races {
        streams,
        graphs,
        counts: Mutex::default(),
    })));
}

pub fn is_wanted(description: &Description) -> bool {
    match meaning::of(description) {
        Meaning::Nothing => false,
        Meaning::PoolAllocate | Meaning::PoolFree | Meaning::Free => {
            Session::current().is_some_and(|it| it.arguments.is_some())
        }
        _ => RACES.get().is_some(),
    }
}

/// Makes a call on the stream with this handle.
pub fn make(
    description: &Description,
    stream: Option<u64>,
    words: &[u64],
    next: &dyn Fn() -> u32,
) -> u32 {
    let Some((session, arguments)) = Session::current().and_then(|it| Some((it, it.arguments?)))
    else {
        return next();
    };
    let mut call = Call {
        session,
        arguments,
        meaning: meaning::of(description),
        stream,
        words,
        request: Request::default(),
        piece: None,
    };
    unnoticed(|_| call.begin());
    let status = next();
    unnoticed(|_| call.end(status == 0));
    status
}

struct Call<'a> {
    session: &'a Session,
    arguments: &'a Arguments,
    meaning: Meaning,
    stream: Option<u64>,
    words: &'a [u64],
    request: Request,
    /// The destination, source and size of a copy of one piece, or of a free.
    piece: Option<[u64; 3]>,
}

impl Call<'_> {
    fn begin(&mut self) {
        let (words, trials) = (self.words, self.session.trials);
        self.piece = match self.meaning {
            Meaning::Copy {
                piece: Some((to, from, size, unit)),
                ..
            } => Some([
                words[to],
                from.map_or(0, |it| words[it]),
                words[size].saturating_mul(unit),
            ]),
            Meaning::PoolFree => Some([words[0], 0, self.arguments.buffers.bytes_at(words[0])]),
            _ => None,
        };
        if let Meaning::PoolFree | Meaning::Free = self.meaning {
            // Noted first: afterwards another thread may already have the address.
            self.arguments.buffers.freed(Source::Pool, words[0]);
        }
        let Some(races) = RACES.get() else { return };
        trials.wait_while_comparing();
        let request = &mut self.request;
        (request.context, request.begin_tick) = (with_local(calls::open_context), clock::tick());
        if let Some((_, handle)) = self.meaning.work().zip(self.stream) {
            let stream = Hip::get().stream(handle);
            request.ordinal = *lock(&races.counts)
                .entry(stream)
                .and_modify(|it| *it += 1)
                .or_default();
            let values = self.piece.map(|it| self.arguments.of_copy(it));
            trials.begin_call(
                (stream, request.ordinal),
                request.context,
                request.begin_tick,
                values,
            );
        }
    }

    fn end(&mut self, has_succeeded: bool) {
        let (trials, mut handle) = (self.session.trials, self.words[0]);
        if has_succeeded && matches!(self.meaning, Meaning::PoolAllocate | Meaning::NewGraph) {
            handle = memory::word(handle).unwrap_or(0);
        }
        if has_succeeded && matches!(self.meaning, Meaning::PoolAllocate) {
            self.arguments
                .buffers
                .allocated(Source::Pool, handle, self.words[1]);
        }
        let Some(races) = RACES.get() else { return };
        self.request.host_tick = clock::tick();
        trials.end_call(
            self.request.context,
            self.request.begin_tick,
            self.request.host_tick,
        );
        // HIP has accepted the stream, so asking about it cannot leave an error for the program to find.
        if has_succeeded {
            let facts = races
                .streams
                .facts(self.stream.filter(|&it| it >= PER_THREAD_STREAM));
            (self.request.is_blocking, self.request.device) = (facts.is_blocking, facts.device);
            if !facts.is_captured {
                self.record(races, handle);
            }
        }
        trials.wait_while_comparing();
    }

    /// `handle` is the first word, or what the call has made.
    fn record(&self, races: &Races, handle: u64) {
        let (words, recorder) = (self.words, self.session.recorder);
        let request = |ask, handle| Request {
            ask,
            handle,
            ..self.request
        };
        let mut values = vec![self.piece.map(|it| self.arguments.of_copy(it))];
        let mut requests = vec![match self.meaning {
            Meaning::Nothing => return,
            Meaning::Launch { .. } => request(Ask::Launch, 0),
            Meaning::Copy { .. } => request(Ask::Copy, 0),
            Meaning::PoolAllocate => request(Ask::Allocate, handle),
            Meaning::PoolFree => request(Ask::Free, handle),
            Meaning::Free => request(Ask::AllEnded, 0),
            Meaning::NewGraph | Meaning::GraphUpdate => request(Ask::Graph, handle),
            Meaning::Plain(ask, word) => request(ask, word.map_or(0, |it| words[it])),
        }];
        match self.meaning {
            Meaning::Free if handle == 0 => return,
            Meaning::Launch {
                stop_event: Some(at),
            } if words[at] != 0 => requests.push(request(Ask::Record, words[at])),
            Meaning::Copy {
                is_fill: false,
                is_asynchronous,
                ..
            } if self.copy_waits(is_asynchronous) => requests.push(request(Ask::StreamEnded, 0)),
            Meaning::NewGraph | Meaning::GraphUpdate => {
                let (nodes, edges) = races.graphs.shape(words[1]);
                if !is_chain(nodes.len(), &edges) {
                    values.extend(
                        nodes
                            .iter()
                            .map(|&it| self.values_of(races.graphs.node(it))),
                    );
                    requests.extend(nodes.iter().map(|_| request(Ask::Node, 0)));
                    requests.extend(edges.iter().map(|&[from, to]| {
                        request(Ask::Edge, u64::from(from) | u64::from(to) << 32)
                    }));
                }
            }
            _ => {}
        }
        let naming = recorder.naming();
        for (request, values) in requests.iter_mut().zip(values) {
            request.arguments = values.map_or(0, |it| self.arguments.name(&naming, it));
        }
        recorder.requests(&requests);
    }

    /// HIP returns early from a copy within one GPU, and late from any into the host's ordinary memory.
    fn copy_waits(&self, is_asynchronous: bool) -> bool {
        let Some([destination, source, _]) = self.piece else {
            return !is_asynchronous;
        };
        let gpu_at = |address| {
            Some(
                self.session
                    .gpus
                    .of(self.session.runtime.owner_of(address)?)?
                    .number,
            )
        };
        match is_asynchronous {
            true => !self.arguments.buffers.is_live(destination),
            false => gpu_at(source).is_none_or(|it| Some(it) != gpu_at(destination)),
        }
    }

    fn values_of(&self, node: Node) -> Option<Values> {
        match node {
            Node::Kernel {
                symbol,
                list,
                extra,
            } => {
                let layout = self.arguments.layouts.in_any_module(&symbol)?;
                match list {
                    // The buffer's address follows the word that announces it.
                    0 => Values::at(layout, memory::word(extra + 8).unwrap_or(0)),
                    _ => Values::new(layout, |nth, it| {
                        memory::read(memory::word(list + 8 * nth as u64)?, it.bytes.into())
                    }),
                }
            }
            Node::Write { destination } => Some(self.arguments.of_copy([destination, 0, 0])),
            Node::Other => None,
        }
    }
}

fn is_chain(nodes: usize, edges: &[[u32; 2]]) -> bool {
    let distinct = |end: usize| HashSet::<u32>::from_iter(edges.iter().map(|it| it[end])).len();
    edges.len() + 1 >= nodes && distinct(0) == edges.len() && distinct(1) == edges.len()
}
