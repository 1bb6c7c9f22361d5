//! From a dispatch packet to the ids of its kernel and launch, and the user's choices about it.

use crate::config::settings;
use crate::record::{Interner, Recorder};
use crate::sys::runtime::KernelSymbol;
use dashmap::DashMap;
use hsa_abi::{Executable, Packet};
use hsatap_settings::{Pattern, Serialize};
use hsatap_trace::Kernel;
use hsatap_trace::format::entry::Weak;
use hsatap_trace::format::names;
use hsatap_trace::short_names::{short_name, spellings};
use hsatap_trace::text::{demangle, printable};
use hsatap_trace::write::Naming;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, Release};

/// Launch shapes that are remembered. Programs with dynamic sizes have a great many.
const MOST_LAUNCHES: usize = 200_000;

/// What the submit path needs to know about a launch.
#[derive(Clone, Copy, Default)]
pub struct LaunchInfo {
    pub launch: u32,
    /// For [`Kernels::display_name`].
    pub kernel: u32,
    /// `HSATAP_INCLUDE` and `HSATAP_EXCLUDE` let it be recorded.
    pub selected: bool,
    /// It must run alone.
    pub alone: bool,
    /// It is RCCL's, and so is timed in light mode too: only that tells which one a rank is in.
    pub always_timed: bool,
}

struct Loaded {
    object: u64,
    /// Nothing if we never saw it loaded.
    symbol: Option<KernelSymbol>,
    /// Libraries load thousands of kernels and launch few, so these wait for the first launch.
    launched: Option<Launched>,
    name: Weak,
}

#[derive(Clone, Copy)]
struct Launched {
    /// Differs for each kernel that has been launched.
    serial: u32,
    selected: bool,
    is_rccls: bool,
}

pub struct Kernels {
    recorder: &'static Recorder,
    /// By kernel object. An address gets a new name each time something is loaded there.
    loaded: DashMap<u64, Loaded>,
    objects: DashMap<Executable, Vec<u64>>,
    launches: Interner<MOST_LAUNCHES>,
    serials: AtomicU32,
}

impl Kernels {
    pub fn new(recorder: &'static Recorder) -> Self {
        Self {
            recorder,
            loaded: DashMap::new(),
            objects: DashMap::new(),
            launches: Interner::default(),
            serials: AtomicU32::new(0),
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

    /// Looks a dispatch on the GPU number `gpu` up, and writes its names to the trace if they are
    /// not there. The launch's id is put in `hold`, which keeps it there.
    pub fn describe(
        &self,
        gpu: u32,
        packet: &Packet,
        serialize: &Serialize,
        hold: &AtomicU32,
    ) -> LaunchInfo {
        let (naming, object) = (self.recorder.naming(), packet.launch().kernel_object);
        let unknown = || Loaded::new(object, None);
        let mut loaded = self.loaded.entry(object).or_insert_with(unknown);
        let launched = loaded.launched.unwrap_or_else(|| Launched {
            serial: self.serials.fetch_add(1, Relaxed),
            selected: loaded.is_selected(),
            is_rccls: Kernel::names_one_of_rccl(&loaded.name()),
        });
        loaded.launched = Some(launched);
        let alone = match serialize {
            Serialize::None => false,
            Serialize::All => true,
            Serialize::Matching(pattern) => loaded.matches(pattern),
        };
        let kernel = launched.selected.then(|| loaded.id(&naming, gpu));
        drop(loaded);
        let launch = kernel.map_or(0, |kernel| {
            let define = || naming.define(&launch_entry(kernel, packet)).weak;
            let key = (kernel, packet.launch_key());
            self.launches.name(&naming, &key, define).id()
        });
        hold.store(launch, Release);
        LaunchInfo {
            launch,
            kernel: launched.serial,
            selected: launched.selected,
            alone,
            always_timed: launched.is_rccls,
        }
    }

    /// The executable and the symbol of a kernel object.
    pub fn symbol(&self, object: u64) -> Option<(Executable, Vec<u8>)> {
        let loaded = self.loaded.get(&object)?;
        loaded.symbol.as_ref().map(|it| (it.executable, it.name()))
    }

    /// A kernel's name for a message.
    pub fn display_name(&self, kernel: u32) -> String {
        let is_it = |loaded: &Loaded| loaded.launched.is_some_and(|it| it.serial == kernel);
        let found = self.loaded.iter().find(|entry| is_it(entry.value()));
        let raw = found.map_or_else(|| "an unloaded kernel".into(), |entry| entry.name());
        printable(&short_name(&demangle(&raw))).into_owned()
    }
}

fn launch_entry(kernel: u32, packet: &Packet) -> names::Launch {
    let shape = packet.launch();
    names::Launch {
        kernel,
        dimensions: shape.dimensions as u32,
        grid: shape.grid.map(|size| size as u32),
        workgroup: shape.workgroup.map(|size| size as u32),
        private_bytes: shape.private_bytes as u32,
        group_bytes: shape.group_bytes as u32,
    }
}

impl Loaded {
    fn new(object: u64, symbol: Option<KernelSymbol>) -> Self {
        Self {
            object,
            symbol,
            launched: None,
            name: Weak::default(),
        }
    }

    fn is_selected(&self) -> bool {
        let matches = |pattern| self.matches(pattern);
        settings().include.as_ref().is_none_or(matches)
            && !settings().exclude.as_ref().is_some_and(matches)
    }

    fn id(&mut self, naming: &Naming, gpu: u32) -> u32 {
        if let Some(id) = naming.revive(self.name) {
            return id;
        }
        let symbol = self.symbol.as_ref();
        let descriptor = symbol.map(|symbol| symbol.descriptor).unwrap_or_default();
        let entry = names::Kernel {
            symbol: symbol.map_or(0, |symbol| naming.text(&symbol.name()).id()),
            gpu,
            address: self.object,
            group_bytes: descriptor.group_bytes,
            private_bytes: descriptor.private_bytes,
            argument_bytes: descriptor.argument_bytes,
            descriptor: [
                descriptor.rsrc1,
                descriptor.rsrc3,
                descriptor.properties.into(),
            ],
            code: self.code(),
            place: self.launched.map_or(0, |it| it.serial),
            ..Default::default()
        };
        self.name = naming.define(&entry).weak;
        self.name.id()
    }

    fn name(&self) -> String {
        match &self.symbol {
            None => format!("{:#x}", self.object),
            Some(symbol) => String::from_utf8_lossy(&symbol.name()).into_owned(),
        }
    }

    /// Users copy names from our reports as well as from a compiler's output.
    fn matches(&self, pattern: &Pattern) -> bool {
        let symbol = self.name();
        let name = demangle(&symbol);
        pattern.selects([&name, &symbol], || spellings(&name, self.code()))
    }

    fn code(&self) -> u64 {
        self.symbol.as_ref().map_or(0, |symbol| symbol.code)
    }
}
