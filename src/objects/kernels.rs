//! From a dispatch packet to the ids of its kernel and launch, and the user's choices about it.

use crate::config::settings;
use crate::record::Interner;
use crate::sys::runtime::KernelSymbol;
use dashmap::DashMap;
use hsa_abi::packet::Launch;
use hsa_abi::{Executable, Packet};
use hsatap_settings::{Pattern, Serialize};
use hsatap_trace::format::names::Kind;
use hsatap_trace::text::{demangle, printable};
use hsatap_trace::write::{Priority, TraceFile};

/// What the submit path needs to know about a launch.
#[derive(Clone, Copy, Default)]
pub struct LaunchInfo {
    pub launch: u32,
    pub kernel: u32,
    /// `HSATAP_INCLUDE` and `HSATAP_EXCLUDE` let it be recorded.
    pub selected: bool,
    /// It must run alone.
    pub alone: bool,
}

struct Loaded {
    object: u64,
    /// Nothing if we never saw it loaded.
    symbol: Option<KernelSymbol>,
    /// Libraries load thousands of kernels and launch few, so this waits for the first launch.
    defined: Option<Defined>,
}

#[derive(Clone, Copy)]
struct Defined {
    id: u32,
    selected: bool,
}

pub struct Kernels {
    file: &'static TraceFile,
    /// By kernel object. An address gets a new id each time something is loaded there.
    loaded: DashMap<u64, Loaded>,
    objects: DashMap<Executable, Vec<u64>>,
    launches: Interner<(u32, [u64; 5])>,
}

impl Kernels {
    pub fn new(file: &'static TraceFile) -> Self {
        Self {
            file,
            loaded: DashMap::new(),
            objects: DashMap::new(),
            launches: Interner::default(),
        }
    }

    /// Returns whether an address has come to mean another kernel.
    pub fn add(&self, executable: Executable, symbols: Vec<KernelSymbol>) -> bool {
        let objects = symbols.iter().map(|symbol| symbol.object).collect();
        self.objects.insert(executable, objects);
        let mut replaced = false;
        for symbol in symbols {
            let loaded = Loaded::new(symbol.object, Some(symbol));
            replaced |= self.loaded.insert(loaded.object, loaded).is_some();
        }
        replaced
    }

    pub fn remove(&self, executable: Executable) {
        let (_, objects) = self.objects.remove(&executable).unwrap_or_default();
        for object in objects {
            self.loaded.remove(&object);
        }
    }

    /// Looks a dispatch on the GPU number `gpu` up, and writes its names to the trace if they are new.
    pub fn describe(&self, gpu: u32, packet: &Packet, serialize: &Serialize) -> LaunchInfo {
        let shape = packet.launch();
        let object = shape.kernel_object;
        let unknown = || Loaded::new(object, None);
        let mut loaded = self.loaded.entry(object).or_insert_with(unknown);
        let defined = loaded
            .defined
            .unwrap_or_else(|| loaded.define(self.file, gpu));
        loaded.defined = Some(defined);
        let alone = match serialize {
            Serialize::None => false,
            Serialize::All => true,
            Serialize::Matching(pattern) => loaded.matches(pattern),
        };
        drop(loaded);
        let launch = defined.selected.then(|| {
            let key = (defined.id, packet.launch_key());
            self.launches
                .id(key, || self.define_launch(defined.id, &shape))
        });
        LaunchInfo {
            launch: launch.unwrap_or(0),
            kernel: defined.id,
            selected: defined.selected,
            alone,
        }
    }

    /// A kernel's name for a message.
    pub fn display_name(&self, kernel: u32) -> String {
        let is_it = |loaded: &Loaded| loaded.defined.is_some_and(|defined| defined.id == kernel);
        let found = self.loaded.iter().find(|entry| is_it(entry.value()));
        let raw = found.map_or_else(|| "an unloaded kernel".into(), |entry| entry.name());
        printable(&*demangle(&raw)).into_owned()
    }

    fn define_launch(&self, kernel: u32, shape: &Launch) -> u32 {
        let ([x, y, z], [width, height, depth]) = (shape.grid, shape.workgroup);
        let words = [
            kernel.into(),
            shape.dimensions,
            x,
            y,
            z,
            width,
            height,
            depth,
            shape.private_bytes,
            shape.group_bytes,
        ];
        self.file.define(Kind::Launch, &words, Priority::Normal)
    }
}

impl Loaded {
    fn new(object: u64, symbol: Option<KernelSymbol>) -> Self {
        Self {
            object,
            symbol,
            defined: None,
        }
    }

    fn define(&self, file: &TraceFile, gpu: u32) -> Defined {
        let symbol = self.symbol.as_ref();
        let descriptor = symbol.map(|symbol| symbol.descriptor).unwrap_or_default();
        let text = symbol.map_or(0, |symbol| {
            file.define_text(&symbol.name(), Priority::Normal)
        });
        let words = [
            text.into(),
            self.object,
            gpu.into(),
            descriptor.group_bytes.into(),
            descriptor.private_bytes.into(),
            descriptor.argument_bytes.into(),
            descriptor.rsrc1.into(),
            descriptor.rsrc3.into(),
            descriptor.properties.into(),
        ];
        let matches = |pattern| self.matches(pattern);
        Defined {
            id: file.define(Kind::Kernel, &words, Priority::Normal),
            selected: settings().include.as_ref().is_none_or(matches)
                && !settings().exclude.as_ref().is_some_and(matches),
        }
    }

    fn name(&self) -> String {
        match &self.symbol {
            None => format!("{:#x}", self.object),
            Some(symbol) => String::from_utf8_lossy(&symbol.name()).into_owned(),
        }
    }

    /// Users copy names from our reports as well as from a compiler's output.
    fn matches(&self, pattern: &Pattern) -> bool {
        let name = self.name();
        pattern.is_match(&name) || pattern.is_match(&demangle(&name))
    }
}
