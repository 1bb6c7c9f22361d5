//! Kernels' parameters, from the metadata of their code objects.

use crate::record::hash;
use dashmap::DashMap;
use hsa_abi::Executable;
use hsatap_trace::Access;
use hsatap_trace::format::arguments::{MAX_BYTES, MAX_PARAMETERS, Parameter};
use once_cell::sync::OnceCell;
use serde::Deserialize;
use std::collections::HashMap;
use std::sync::Arc;

pub struct Layout {
    pub symbol: String,
    pub parameters: Vec<Parameter>,
    /// Stands for the other two.
    pub hash: u64,
}

#[derive(Default)]
pub struct Layouts(DashMap<Executable, Module>);

/// Libraries load many modules and launch from few, so each is decoded when it is first needed.
struct Module {
    documents: Vec<Vec<u8>>,
    by_symbol: OnceCell<HashMap<Vec<u8>, Arc<Layout>>>,
}

#[derive(Deserialize)]
struct Document {
    #[serde(rename = "amdhsa.kernels")]
    kernels: Vec<Kernel>,
}

#[derive(Deserialize)]
struct Kernel {
    #[serde(rename = ".symbol")]
    symbol: String,
    #[serde(rename = ".args", default)]
    arguments: Vec<Argument>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Argument {
    #[serde(rename = ".offset")]
    offset: usize,
    #[serde(rename = ".size")]
    bytes: usize,
    #[serde(rename = ".value_kind")]
    kind: String,
    #[serde(rename = ".name")]
    name: String,
    #[serde(rename = ".type_name")]
    type_name: String,
    #[serde(rename = ".access")]
    access: String,
    #[serde(rename = ".actual_access")]
    actual_access: String,
    #[serde(rename = ".is_const")]
    is_const: bool,
}

impl Layout {
    pub fn new(symbol: String, parameters: Vec<Parameter>) -> Self {
        Self {
            hash: hash(&(&symbol, &parameters)),
            symbol,
            parameters,
        }
    }

    /// Where its last parameter ends.
    pub fn bytes(&self) -> usize {
        let ends = self
            .parameters
            .iter()
            .map(|it| usize::from(it.offset + it.bytes));
        ends.max().unwrap_or(0)
    }
}

impl Layouts {
    pub fn add(&self, executable: Executable, documents: Vec<Vec<u8>>) {
        self.0.insert(
            executable,
            Module {
                documents,
                by_symbol: OnceCell::new(),
            },
        );
    }

    pub fn remove(&self, executable: Executable) {
        self.0.remove(&executable);
    }

    pub fn get(&self, executable: Executable, symbol: &[u8]) -> Option<Arc<Layout>> {
        self.0.get(&executable)?.layout(symbol)
    }

    /// Nothing if modules differ on that symbol's parameters.
    pub fn in_any_module(&self, symbol: &[u8]) -> Option<Arc<Layout>> {
        let mut all = self.0.iter().filter_map(|module| module.layout(symbol));
        all.next()
            .filter(|first| all.all(|it| it.hash == first.hash))
    }
}

impl Module {
    fn layout(&self, symbol: &[u8]) -> Option<Arc<Layout>> {
        let decode = || {
            let documents = self
                .documents
                .iter()
                .filter_map(|it| rmp_serde::from_slice::<Document>(it).ok());
            let layouts = documents.flat_map(|it| it.kernels).map(layout);
            layouts
                .map(|it| (it.symbol.clone().into(), Arc::new(it)))
                .collect()
        };
        self.by_symbol.get_or_init(decode).get(symbol).cloned()
    }
}

fn layout(kernel: Kernel) -> Layout {
    let own = kernel
        .arguments
        .into_iter()
        .filter(|it| !it.kind.starts_with("hidden_") && it.offset < MAX_BYTES);
    let parameter = |it: Argument| {
        let is_pointer = it.kind == "global_buffer";
        let says = |word| it.access == word || it.actual_access == word;
        Parameter {
            offset: it.offset as u16,
            bytes: it.bytes.min(MAX_BYTES - it.offset) as u16,
            is_pointer,
            access: match is_pointer {
                true if says("write_only") => Access::Written,
                true if says("read_only") || it.is_const => Access::Read,
                _ => Access::Unknown,
            },
            name: it.name,
            type_name: it.type_name,
        }
    };
    let symbol = kernel.symbol.strip_suffix(".kd").unwrap_or(&kernel.symbol);
    Layout::new(
        symbol.into(),
        own.take(MAX_PARAMETERS).map(parameter).collect(),
    )
}
