//! What a HIP function does, and where its arguments say on what.

use crate::record::calls::Function;
use hsatap_trace::Activity;

#[derive(Clone, Copy)]
pub struct Description {
    pub function: Function,
    pub stream: StreamIs,
    pub subject: Subject,
}

#[derive(Clone, Copy)]
pub enum StreamIs {
    Unknown,
    Default,
    /// The calling thread's.
    Own,
    Word(usize),
    /// That word, in which null means the calling thread's.
    OwnOr(usize),
    /// In the launch configuration that the first word points to.
    InConfig,
}

#[derive(Clone, Copy)]
pub enum Subject {
    Nothing,
    /// The first word is an executable graph.
    Graph,
    GraphLaunch,
    /// The second word is the graph that it is to become like.
    GraphUpdate,
    /// The first word points to where the new handle goes, and the second is the graph to copy.
    NewGraph,
    GraphClone,
    GraphEnd,
    /// Into a new graph, or into one that the program gives.
    CaptureBegin {
        is_new: bool,
    },
    CaptureEnd,
    /// The first word points to where the new handle goes.
    NewStream,
    /// The second word is what the stream waits for or writes.
    Address,
    /// The words with the two pointers, unless an end is a symbol, and the factors of the size.
    Copy {
        to: Option<usize>,
        from: Option<usize>,
        size: &'static [usize],
    },
}

impl Subject {
    /// Whether such a call makes, changes or ends something that we keep track of.
    pub const fn has_effect(self) -> bool {
        use Subject::*;
        !matches!(self, Nothing | Graph | GraphLaunch | Address | Copy { .. })
    }
}

pub const LAUNCH: Description = Description::new(Activity::Launching, false);
pub const QUERY: Description = Description::new(Activity::Synchronizing, false);
/// Quick, unless it is the first use of a module.
pub const LOOK_UP: Description = Description::new(Activity::LoadingCode, false);
pub const GRAPH_LAUNCH: Description = Description::new(Activity::Launching, true);
pub const SYNCHRONIZE: Description = Description::new(Activity::Synchronizing, true);
pub const COPY: Description = Description::new(Activity::Copying, true);
pub const ALLOCATE: Description = Description::new(Activity::Allocating, true);
pub const LOAD: Description = Description::new(Activity::LoadingCode, true);

impl Description {
    const fn new(activity: Activity, may_block: bool) -> Self {
        Self {
            function: Function {
                number: 0,
                name: "",
                activity,
                may_block,
            },
            stream: StreamIs::Unknown,
            subject: Subject::Nothing,
        }
    }

    pub const fn named(mut self, slot: usize, name: &'static str) -> Self {
        (self.function.number, self.function.name) = (slot as u32, name);
        self
    }

    pub const fn on(self, stream: StreamIs) -> Self {
        Self { stream, ..self }
    }

    pub const fn about(self, subject: Subject) -> Self {
        Self { subject, ..self }
    }

    pub const fn copies(
        self,
        to: Option<usize>,
        from: Option<usize>,
        size: &'static [usize],
    ) -> Self {
        self.about(Subject::Copy { to, from, size })
    }
}
