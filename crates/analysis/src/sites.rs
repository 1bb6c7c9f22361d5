//! Turns a launch site's return addresses into the function, file and line of the program's call.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use addr2line::Loader;
use hsatap_trace::{Module, Trace};
use object::{Object, ReadCache};
use rustc_hash::FxHashMap;

/// The beginnings of the file names of libraries that only pass a launch on.
const RUNTIME_LIBRARIES: [&str; 6] = [
    "libhsatap",
    "libhsa-runtime",
    "libamdhip",
    "libamdocl",
    "libOpenCL",
    "libroctracer",
];
/// Parts of the names of the functions that the compiler and HIP's headers put into the program.
const LAUNCH_HELPERS: [&str; 3] = ["__device_stub__", "hipLaunchKernel", "hipExtLaunchKernel"];

/// Where a program launched a kernel. What its files do not tell is `None`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Location {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The path of the program or library.
    pub module: String,
    /// The address of the call within it.
    pub address: u64,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(function) = &self.function {
            write!(f, "{function} at ")?;
        }
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, "{file}:{line}"),
            _ => write!(f, "{}+{:#x}", self.module, self.address),
        }
    }
}

/// A module's path and build id.
type Build = (Arc<Path>, Arc<[u8]>);

/// Reads each module's symbols once.
#[derive(Default)]
pub struct Symbolizer {
    /// `None` if the file is gone or has been rebuilt.
    modules: FxHashMap<Build, Option<Loader>>,
}

impl Symbolizer {
    /// The innermost frame of the site that belongs neither to the runtime nor to hsatap.
    pub fn locate(&mut self, trace: &Trace, site: u32) -> Option<Location> {
        let site = trace.site(site)?;
        site.return_addresses.iter().find_map(|address| {
            let mut modules = site.modules.iter();
            let module = modules.rfind(|module| module.addresses.contains(address))?;
            // A return address belongs to the instruction after the call.
            let call = address.wrapping_sub(module.load_bias).wrapping_sub(1);
            let mut frames = if is_runtime(module) {
                Vec::new()
            } else {
                self.frames(module, call)
            };
            let is_helper =
                |name: &String| LAUNCH_HELPERS.iter().any(|helper| name.contains(helper));
            frames.retain(|frame| !frame.function.as_ref().is_some_and(is_helper));
            frames.into_iter().next()
        })
    }

    /// The frames at an address, inlined ones first. There is always one.
    fn frames(&mut self, module: &Module, address: u64) -> Vec<Location> {
        let key = (module.path.clone(), module.build_id.clone());
        let loader = self
            .modules
            .entry(key)
            .or_insert_with(|| load(module))
            .as_ref();
        let location = |symbol: Option<&str>, file: Option<&str>, line| Location {
            function: symbol.map(|symbol| hsatap_trace::text::demangle(symbol).to_string()),
            file: file.map(str::to_owned),
            line,
            module: module.path.display().to_string(),
            address,
        };
        // Bare line tables name only the functions that have others inlined into them.
        let outermost = loader.and_then(|loader| loader.find_symbol(address));
        let mut found = Vec::new();
        if let Some(mut frames) = loader.and_then(|loader| loader.find_frames(address).ok()) {
            while let Ok(Some(frame)) = frames.next() {
                let symbol = frame
                    .function
                    .as_ref()
                    .and_then(|name| name.raw_name().ok());
                let (file, line) = frame.location.map_or((None, None), |at| (at.file, at.line));
                found.push(location(symbol.as_deref().or(outermost), file, line));
            }
        }
        if found.is_empty() {
            found.push(location(outermost, None, None));
        }
        found
    }
}

fn is_runtime(module: &Module) -> bool {
    let name = module
        .path
        .file_name()
        .unwrap_or_default()
        .to_string_lossy();
    RUNTIME_LIBRARIES
        .iter()
        .any(|library| name.starts_with(library))
}

/// Opens the module, unless the file at its path is another build, whose lines would mislead.
fn load(module: &Module) -> Option<Loader> {
    let path = Some(&*module.path).filter(|path| path.is_file())?;
    let contents = ReadCache::new(std::fs::File::open(path).ok()?);
    let build_id = object::File::parse(&contents).ok()?.build_id().ok()?;
    (module.build_id.is_empty() || build_id == Some(&module.build_id))
        .then(|| Loader::new(path).ok())?
}
