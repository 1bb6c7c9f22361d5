//! Turns a context's stacks into functions, files and lines, and finds the user's own among them.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use addr2line::Loader;
use hsatap_trace::format::names::property;
use hsatap_trace::{Context, Frame, Module, Trace};
use object::{Object, ReadCache};
use rustc_hash::FxHashMap;
use serde::Serialize;

/// The beginnings of the file names of ROCm's libraries, and of others that only pass a launch on.
const PASSING_LIBRARIES: [&str; 32] = [
    "libhsatap",
    "libhsa-",
    "libamdhip",
    "libamdocl",
    "libamd_",
    "libOpenCL",
    "libMIOpen.",
    "libmigraphx",
    "librccl",
    "libroctracer",
    "libroctx",
    "librocprofiler",
    "librocblas",
    "librocfft",
    "librocrand",
    "librocsolver",
    "librocsparse",
    "librocalution",
    "librocshmem",
    "libhipblas",
    "libhipfft",
    "libhiprand",
    "libhiprtc",
    "libhipsolver",
    "libhipsparse",
    "libhiptensor",
    "libomp",
    "libLLVMOffload",
    "libffi.",
    "libc.so",
    "libpthread",
    "libstdc++",
];
/// Parts of the paths of installed libraries, programs and headers.
const INSTALLED: [&str; 5] = [
    "/site-packages/",
    "/dist-packages/",
    "/usr/lib",
    "/usr/include/",
    "/opt/rocm",
];
/// Parts of the names of the functions that the compiler and HIP's headers put into the program.
const LAUNCH_HELPERS: [&str; 3] = ["__device_stub__", "hipLaunchKernel", "hipExtLaunchKernel"];
/// With this many sites worked out, all are forgotten.
const KNOWN_SITES: usize = 1 << 16;

/// A frame of a stack. What the program's files do not tell is `None`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Location {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// For native code, the path of the program or library, and the address of the call within it.
    pub module: Option<String>,
    pub address: Option<u64>,
}

impl Location {
    /// Such as `train.py:88`, or `train+0x1c40`.
    pub fn place(&self) -> String {
        let place = self.whole_place();
        place.rsplit('/').next().unwrap_or_default().into()
    }

    fn whole_place(&self) -> String {
        match (&self.file, self.line, &self.module) {
            (Some(file), Some(line), _) => format!("{file}:{line}"),
            (.., module) => format!(
                "{}+{:#x}",
                module.as_deref().unwrap_or_default(),
                self.address.unwrap_or(0)
            ),
        }
    }

    fn of_python(frame: &Frame) -> Self {
        Self {
            function: Some(frame.function.to_string()),
            file: Some(frame.file.to_string()),
            line: Some(frame.line),
            module: None,
            address: None,
        }
    }

    fn module_is_named(&self, beginnings: &[&str]) -> bool {
        let name = self.module.as_deref().and_then(|it| it.rsplit('/').next());
        name.is_some_and(|name| beginnings.iter().any(|it| name.starts_with(it)))
    }

    fn passes_on(&self) -> bool {
        let function = self.function.as_deref().unwrap_or_default();
        self.module_is_named(&PASSING_LIBRARIES)
            || LAUNCH_HELPERS.iter().any(|it| function.contains(it))
    }

    /// `beside_runtime` is the folder of the HSA runtime, which stands for its environment.
    fn is_installed(&self, beside_runtime: Option<&Path>) -> bool {
        let is_in_system = |path: &String| INSTALLED.iter().any(|it| path.contains(it));
        let folder = self.module.as_ref().and_then(|it| Path::new(it).parent());
        self.module.iter().chain(&self.file).any(is_in_system)
            || folder.is_some() && folder == beside_runtime
    }

    fn is_interpreter(&self) -> bool {
        self.module_is_named(&["python3", "libpython3"])
            || self
                .module
                .as_ref()
                .is_some_and(|it| it.contains("/lib-dynload/"))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(function) = &self.function {
            write!(f, "{function} at ")?;
        }
        f.write_str(&self.whole_place())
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
    /// The innermost frame of the user's own code. If all of the program is installed, the innermost
    /// past ROCm.
    pub fn locate(&mut self, trace: &Trace, context: &Context) -> Option<Location> {
        let python = Frame::own(&trace.frames(context.frame)).map(Location::of_python);
        let runtime = trace.process.properties.get(property::RUNTIME);
        let beside_runtime = runtime.and_then(|path| Path::new(&**path).parent());
        let mut native = self.native(trace, context, true);
        native.retain(|frame| !frame.passes_on());
        let own = native
            .iter()
            .find(|frame| !frame.is_installed(beside_runtime));
        own.cloned().or(python).or(native.into_iter().next())
    }

    /// The whole stack, from the innermost frame on. Python's lines stand for its interpreter.
    pub fn stack(&mut self, trace: &Trace, context: &Context) -> Vec<Location> {
        let mut stack = self.native(trace, context, false);
        stack.retain(|frame| !frame.module_is_named(&["libhsatap"]));
        stack.extend(trace.frames(context.frame).iter().map(Location::of_python));
        stack
    }

    fn native(&mut self, trace: &Trace, context: &Context, skips_rocm: bool) -> Vec<Location> {
        let mut stack = Vec::new();
        let Some(site) = trace.site(context.site) else {
            return stack;
        };
        for address in &site.return_addresses {
            let Some(module) = site
                .modules
                .iter()
                .rfind(|it| it.addresses.contains(address))
            else {
                continue;
            };
            let bare = Location {
                function: None,
                file: None,
                line: None,
                module: Some(module.path.display().to_string()),
                // A return address belongs to the instruction after the call.
                address: Some(address.wrapping_sub(module.load_bias).wrapping_sub(1)),
            };
            if context.frame != 0 && bare.is_interpreter() {
                break;
            } else if !(skips_rocm && bare.passes_on()) {
                stack.extend(self.frames(module, bare));
            }
        }
        stack
    }

    /// The frames at an address, inlined ones first. There is always one.
    fn frames(&mut self, module: &Module, bare: Location) -> Vec<Location> {
        let (key, address) = (
            (module.path.clone(), module.build_id.clone()),
            bare.address.unwrap_or(0),
        );
        let loader = self
            .modules
            .entry(key)
            .or_insert_with(|| load(module))
            .as_ref();
        let location = |symbol: Option<&str>, file: Option<&str>, line| Location {
            function: symbol.map(|symbol| hsatap_trace::text::demangle(symbol).to_string()),
            file: file.map(str::to_owned),
            line,
            ..bare.clone()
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

/// The sites of a run that does not change, each worked out once.
#[derive(Default)]
pub struct Sites {
    pub symbolizer: Symbolizer,
    known: FxHashMap<(usize, u32, u32), Option<Arc<Location>>>,
}

impl Sites {
    /// As [`Symbolizer::locate`]. `process` is any number that differs for each trace.
    pub fn of(
        &mut self,
        process: usize,
        trace: &Trace,
        context: &Context,
    ) -> Option<Arc<Location>> {
        if !context.has_stack() {
            return None;
        }
        if self.known.len() == KNOWN_SITES {
            self.known.clear();
        }
        let known = self.known.entry((process, context.site, context.frame));
        known
            .or_insert_with(|| self.symbolizer.locate(trace, context).map(Arc::new))
            .clone()
    }
}

/// Opens the module, unless the file at its path is another build, whose lines would mislead.
fn load(module: &Module) -> Option<Loader> {
    let path = Some(&*module.path).filter(|path| path.is_file())?;
    let contents = ReadCache::new(std::fs::File::open(path).ok()?);
    let build_id = object::File::parse(&contents).ok()?.build_id().ok()?;
    (module.build_id.is_empty() || build_id == Some(&module.build_id))
        .then(|| Loader::new(path).ok())?
}
