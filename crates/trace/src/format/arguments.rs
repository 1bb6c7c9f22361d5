//! The names that hold what a kernel was launched with.

use super::entry::{Decoder, Encoder, Entry, Value};
use super::names::Kind;

/// The leading bytes of a kernel's arguments that are kept, and the parameters.
pub const MAX_BYTES: usize = 4096;
pub const MAX_PARAMETERS: usize = 512;
/// The distinct buffers that one launch can name.
pub const MAX_BUFFERS: usize = Encoder::MAX_NAMES - 1;

/// What a kernel does with the memory behind a pointer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize),
    serde(rename_all = "kebab-case")
)]
pub enum Access {
    #[default]
    Unknown = 0,
    Read = 1,
    Written = 2,
}

/// A parameter as the code object's metadata describes it. Only OpenCL's has the texts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Parameter {
    pub offset: u16,
    pub bytes: u16,
    pub is_pointer: bool,
    pub access: Access,
    pub name: String,
    pub type_name: String,
}

/// A kernel's own parameters, without those that the compiler adds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Parameters {
    /// The text of the kernel's symbol, or 0 for those of [`Parameters::of_copy`].
    pub symbol: u32,
    pub list: Vec<Parameter>,
}

impl Parameters {
    /// A copy, a fill or a free has the arguments destination, source or 0, and size.
    pub fn of_copy() -> Vec<Parameter> {
        let word = |offset, access| Parameter {
            offset,
            bytes: 8,
            is_pointer: access != Access::Unknown,
            access,
            ..Parameter::default()
        };
        vec![
            word(0, Access::Written),
            word(8, Access::Read),
            word(16, Access::Unknown),
        ]
    }
}

impl Entry for Parameters {
    const KIND: Kind = Kind::Parameters;
    const LIVE_WORDS: usize = 0;

    fn encode(&self, to: &mut Encoder) {
        to.name(self.symbol);
        let list = &self.list[..self.list.len().min(MAX_PARAMETERS)];
        (list.len() as u32).encode(to);
        for it in list {
            let place = u32::from(it.offset) | u32::from(it.bytes) << 16;
            [place, u32::from(it.is_pointer) | (it.access as u32) << 1].encode(to);
        }
        let texts = list
            .iter()
            .flat_map(|it| [&it.name, "\0", &it.type_name, "\0"]);
        String::from_iter(texts).into_bytes().encode(to);
    }

    fn decode(from: &mut Decoder) -> Self {
        let (symbol, count) = (from.name().unwrap_or(0), u32::decode(from) as usize);
        let numbers =
            Vec::from_iter((0..count.min(MAX_PARAMETERS)).map(|_| <[u32; 2]>::decode(from)));
        let texts = Vec::<u8>::decode(from);
        let texts = String::from_utf8_lossy(&texts);
        let mut texts = texts.split('\0');
        let parameter = |[place, flags]: [u32; 2]| Parameter {
            offset: place as u16,
            bytes: (place >> 16) as u16,
            is_pointer: flags & 1 == 1,
            access: match flags >> 1 & 3 {
                1 => Access::Read,
                2 => Access::Written,
                _ => Access::Unknown,
            },
            name: texts.next().unwrap_or_default().into(),
            type_name: texts.next().unwrap_or_default().into(),
        };
        Self {
            symbol,
            list: numbers.into_iter().map(parameter).collect(),
        }
    }
}

/// The values of a kernel's parameters.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Arguments {
    pub parameters: u32,
    pub buffers: Vec<u32>,
    /// The offset in `bytes` of each word that points at a buffer, and that one's place in `buffers`.
    pub pointers: Vec<[u16; 2]>,
    pub bytes: Vec<u8>,
}

impl Entry for Arguments {
    const KIND: Kind = Kind::Arguments;
    const LIVE_WORDS: usize = 0;

    fn encode(&self, to: &mut Encoder) {
        to.name(self.parameters);
        self.buffers.iter().for_each(|&buffer| to.name(buffer));
        let halves = self.pointers.as_flattened().iter();
        Vec::from_iter(halves.flat_map(|half| half.to_le_bytes())).encode(to);
        self.bytes.encode(to);
    }

    fn decode(from: &mut Decoder) -> Self {
        let parameters = from.name().unwrap_or(0);
        let buffers = std::iter::from_fn(|| from.name()).collect();
        let pointers = Vec::<u8>::decode(from);
        let pointer = |&[a, b, c, d]: &[u8; 4]| [[a, b], [c, d]].map(u16::from_le_bytes);
        Self {
            parameters,
            buffers,
            pointers: pointers.as_chunks().0.iter().map(pointer).collect(),
            bytes: Value::decode(from),
        }
    }
}
