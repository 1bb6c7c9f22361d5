//! Kernels' arguments, laid out by their parameters.

use super::Trace;
use crate::format::arguments::{self as entries, Parameter, Parameters};
use crate::format::names;
use crate::text::demangle;
use crate::{Access, Argument, Arguments, Buffer, Pointer, Text};
use std::sync::Arc;

/// Parameters, completed with the types in the kernel's C++ name.
pub struct Signature {
    symbol: Text,
    parameters: Vec<Parameter>,
}

impl Trace {
    /// The arguments with this id, which a packet or a request has.
    pub fn arguments(&self, id: u32) -> Option<Arguments> {
        let entry: entries::Arguments = self.names.get(&self.source, id)?;
        let signature = self.signature(entry.parameters)?;
        let argument = |(number, parameter): (u32, &Parameter)| {
            let span = usize::from(parameter.offset)
                ..usize::from(parameter.offset) + usize::from(parameter.bytes);
            let pointer = |position: u16, buffer| {
                Some(Pointer {
                    position: position.into(),
                    inside_at: (!parameter.is_pointer)
                        .then(|| (position - parameter.offset).into()),
                    address: u64::from_le_bytes(
                        *entry.bytes.get(position.into()..)?.first_chunk()?,
                    ),
                    access: parameter.access,
                    buffer,
                })
            };
            let own = entry
                .pointers
                .iter()
                .filter(|it| span.contains(&it[0].into()));
            let mut pointers = Vec::from_iter(own.filter_map(|&[position, place]| {
                pointer(
                    position,
                    self.buffer(*entry.buffers.get(usize::from(place))?),
                )
            }));
            if parameter.is_pointer && pointers.is_empty() {
                pointers.extend(pointer(parameter.offset, None));
            }
            let known = |text: &str| (!text.is_empty()).then(|| text.into());
            Some(Argument {
                number,
                name: known(&parameter.name),
                type_name: known(&parameter.type_name),
                bytes: entry.bytes.get(span)?.to_vec(),
                pointers,
            })
        };
        Some(Arguments {
            symbol: signature.symbol.clone(),
            list: (1..)
                .zip(&signature.parameters)
                .map_while(argument)
                .collect(),
        })
    }

    fn signature(&self, id: u32) -> Option<Arc<Signature>> {
        self.latest.signatures.get(id, || {
            let Parameters { symbol, mut list } = self.names.get(&self.source, id)?;
            let symbol = self.text(symbol);
            let name = demangle(&symbol);
            let types = parameter_types(&name).filter(|types| types.len() == list.len());
            for (parameter, type_name) in list.iter_mut().zip(types.unwrap_or_default()) {
                parameter.type_name = type_name.into();
                if parameter.is_pointer
                    && parameter.access == Access::Unknown
                    && type_name.ends_with("const*")
                {
                    parameter.access = Access::Read;
                }
            }
            let bytes = name.len() + list.len() * size_of::<Parameter>();
            Some((
                Arc::new(Signature {
                    symbol,
                    parameters: list,
                }),
                bytes,
            ))
        })
    }

    fn buffer(&self, id: u32) -> Option<Buffer> {
        self.latest.buffers.get(id, || {
            let names::Buffer {
                allocated_in,
                freed_in,
                number,
                address,
                bytes,
                is_freed,
            } = self.names.get(&self.source, id)?;
            Some((
                Buffer {
                    number,
                    address,
                    bytes,
                    allocated_in,
                    freed_in,
                    is_freed,
                },
                0,
            ))
        })
    }
}

/// The types in the last parentheses of a demangled name.
fn parameter_types(name: &str) -> Option<Vec<&str>> {
    let inner = name.strip_suffix(')')?;
    let (mut types, mut end, mut depth) = (Vec::new(), inner.len(), 0u32);
    for (at, letter) in inner.char_indices().rev() {
        match letter {
            ')' | '>' | ']' | '}' => depth += 1,
            '(' | ',' if depth == 0 => {
                types.push(inner[at + 1..end].trim());
                end = at;
                if letter == '(' {
                    types.reverse();
                    return Some(types);
                }
            }
            '(' | '<' | '[' | '{' => depth = depth.checked_sub(1)?,
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::parameter_types;

    #[test]
    fn commas_within_a_type_do_not_split_it() {
        let name = "void (anonymous namespace)::f<int, 2>(Pair<int, Tag<(E)1> >, float const*, void (*)(int, int))";
        let types = [
            "Pair<int, Tag<(E)1> >",
            "float const*",
            "void (*)(int, int)",
        ];
        assert_eq!(parameter_types(name), Some(types.into()));
        assert_eq!(parameter_types("plain_c_kernel"), None);
    }
}
