//! From a dispatch packet to the ids of its kernel and launch, and the user's choices about it.

use super::{Gpu, Session};
use crate::lifecycle::settings;
use crate::record::Interner;
use crate::sys::runtime::KernelSymbol;
use dashmap::DashMap;
use hsa_abi::{Executable, Packet};
use hsatap_settings::{Pattern, Serialize};
use hsatap_trace::format::names::Kind;
use hsatap_trace::text::{demangle, printable};
use hsatap_trace::write::Priority;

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
    symbol: KernelSymbol,
    /// Its id and whether it is selected. Libraries load thousands of kernels and launch few, so
    /// these wait for the first launch.
    defined: Option<(u32, bool)>,
}

#[derive(Default)]
pub struct Kernels {
    /// By kernel object. An address gets a new id each time something is loaded there.
    loaded: DashMap<u64, Loaded>,
    objects: DashMap<Executable, Vec<u64>>,
    launches: Interner<(u32, [u64; 5])>,
}

impl Kernels {
    pub fn frozen(&self, session: &Session, executable: Executable) {
        let symbols = session.runtime.kernels(executable);
        self.objects.insert(
            executable,
            symbols.iter().map(|symbol| symbol.object).collect(),
        );
        let mut replaced = false;
        for symbol in symbols {
            replaced |= self
                .loaded
                .insert(
                    symbol.object,
                    Loaded {
                        symbol,
                        defined: None,
                    },
                )
                .is_some();
        }
        if replaced {
            crate::queue::forget_launches();
        }
    }

    pub fn before_destroy(&self, executable: Executable) {
        for object in self
            .objects
            .remove(&executable)
            .map(|(_, objects)| objects)
            .unwrap_or_default()
        {
            self.loaded.remove(&object);
        }
        crate::queue::forget_launches();
    }

    /// Looks a dispatch up, and writes its names to the trace if they are new.
    pub fn describe(
        &self,
        session: &Session,
        gpu: &Gpu,
        packet: &Packet,
        serialize: &Serialize,
    ) -> LaunchInfo {
        let launch = packet.launch();
        let unknown = || Loaded {
            symbol: KernelSymbol {
                object: launch.kernel_object,
                ..Default::default()
            },
            defined: None,
        };
        let mut loaded = self
            .loaded
            .entry(launch.kernel_object)
            .or_insert_with(unknown);
        let symbol = loaded.symbol;
        let (kernel, selected) = *loaded
            .defined
            .get_or_insert_with(|| define(session, gpu, &symbol));
        let alone = match serialize {
            Serialize::None => false,
            Serialize::All => true,
            Serialize::Matching(pattern) => matches(pattern, &name(session, &symbol)),
        };
        drop(loaded);
        let define_launch = || {
            let ([x, y, z], [width, height, depth]) = (launch.grid, launch.workgroup);
            let words = [
                kernel.into(),
                launch.dimensions,
                x,
                y,
                z,
                width,
                height,
                depth,
                launch.private_bytes,
                launch.group_bytes,
            ];
            session
                .recorder
                .file
                .define(Kind::Launch, &words, Priority::Normal)
        };
        let launch = if selected {
            self.launches
                .id((kernel, packet.launch_key()), define_launch)
        } else {
            0
        };
        LaunchInfo {
            launch,
            kernel,
            selected,
            alone,
        }
    }

    /// A kernel's name for a message.
    pub fn display_name(&self, session: &Session, kernel: u32) -> String {
        let is_it = |loaded: &Loaded| loaded.defined.is_some_and(|(id, _)| id == kernel);
        let found = self.loaded.iter().find(|entry| is_it(entry.value()));
        let raw = found.map_or_else(
            || "an unloaded kernel".into(),
            |entry| name(session, &entry.symbol),
        );
        printable(&*demangle(&raw)).into_owned()
    }
}

fn define(session: &Session, gpu: &Gpu, symbol: &KernelSymbol) -> (u32, bool) {
    let (file, descriptor) = (session.recorder.file, &symbol.descriptor);
    let text = match symbol.symbol {
        0 => 0,
        known => file.define_text(&session.runtime.kernel_name(known), Priority::Normal),
    };
    let words = [
        text.into(),
        symbol.object,
        gpu.number.into(),
        descriptor.group_bytes.into(),
        descriptor.private_bytes.into(),
        descriptor.argument_bytes.into(),
        descriptor.rsrc1.into(),
        descriptor.rsrc3.into(),
        descriptor.properties.into(),
    ];
    let is_matched = |pattern| matches(pattern, &name(session, symbol));
    let selected = settings().include.as_ref().is_none_or(is_matched)
        && !settings().exclude.as_ref().is_some_and(is_matched);
    (
        file.define(Kind::Kernel, &words, Priority::Normal),
        selected,
    )
}

fn name(session: &Session, symbol: &KernelSymbol) -> String {
    match symbol.symbol {
        0 => format!("{:#x}", symbol.object),
        known => String::from_utf8_lossy(&session.runtime.kernel_name(known)).into_owned(),
    }
}

/// Users copy names from our reports as well as from a compiler's output.
fn matches(pattern: &Pattern, name: &str) -> bool {
    pattern.is_match(name) || pattern.is_match(&demangle(name))
}
