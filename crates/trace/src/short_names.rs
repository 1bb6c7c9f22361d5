//! Kernel names made short enough for a table.
//!
//! A short name follows from the kernel's whole name alone, so it is the same in every run. Only
//! where two kernels would share one, as overloads do, does each get a further mark.

use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64;

/// The most characters of a name that has no mark.
const PLAIN_CHARS: usize = 40;
/// The most characters of the stem, and of the telling word, in a name that has both.
const STEM_CHARS: usize = 18;
const TELLING_CHARS: usize = 22;
const MARK_CHARS: usize = 4;
const RUNTIME_PREFIX: &str = "__amd_rocclr_";
/// The beginnings of words that say little: C++'s own, and those that nearly all instances of
/// PyTorch's and rocPRIM's templates have.
const PLUMBING: [&str; 21] = [
    "float",
    "double",
    "unsigned",
    "__half",
    "native",
    "detail",
    "lambda",
    "TensorIterator",
    "gpu_kernel",
    "OffsetCalculator",
    "TrivialOffset",
    "TensorListMetadata",
    "LoadWith",
    "StoreWith",
    "integral_constant",
    "default_config",
    "wrapped_",
    "ROCPRIM_",
    "anonymous",
    "namespace",
    "operator",
];

/// The short form of a demangled name.
pub fn short_name(name: &str) -> String {
    let (stem, arguments) = split(name);
    let simple = match arguments.is_empty() {
        true => stem.clone(),
        false => format!("{stem}<{}>", simplified(&arguments)),
    };
    if simple.chars().count() <= PLAIN_CHARS {
        return simple;
    }
    let mark = mark(xxh3_64(name.as_bytes()));
    match telling_word(&stem, &arguments) {
        Some(word) => format!(
            "{}[{}]{mark}",
            clip(&stem, STEM_CHARS),
            clip(word, TELLING_CHARS)
        ),
        None => clip(&stem, PLAIN_CHARS - mark.len()) + &mark,
    }
}

/// A short name for each of these different kernels, given as a name and a hash of its code.
pub fn distinct<S: AsRef<str>>(kernels: &[(S, u64)]) -> Vec<String> {
    let short = Vec::from_iter(kernels.iter().map(|(name, _)| short_name(name.as_ref())));
    let (mut with_short, mut with_name) = (FxHashMap::default(), FxHashMap::default());
    for (short, (name, _)) in short.iter().zip(kernels) {
        *with_short.entry(short).or_insert(0) += 1;
        *with_name.entry(name.as_ref()).or_insert(0) += 1;
    }
    let chosen = short.iter().zip(kernels).map(|(short, (name, code))| {
        let [by_name, by_code] = marked(short, name.as_ref(), *code);
        match (with_short[short], with_name[name.as_ref()]) {
            (1, _) => short.clone(),
            (_, 1) => by_name,
            _ => by_code,
        }
    });
    chosen.collect()
}

/// Every short form under which a kernel may be printed.
pub fn spellings(name: &str, code: u64) -> [String; 4] {
    let short = short_name(name);
    let [by_name, by_code] = marked(&short, name, code);
    [in_table(&short), short, by_name, by_code]
}

/// A short name as the table of kernels shows it, which points out the runtime's own.
pub fn in_table(short_name: &str) -> String {
    match short_name.strip_prefix(RUNTIME_PREFIX) {
        Some(rest) => format!("runtime: {rest}"),
        None => short_name.into(),
    }
}

fn marked(short: &str, name: &str, code: u64) -> [String; 2] {
    let hash = xxh3_64(name.as_bytes()) >> 32;
    [hash, hash ^ code].map(|hash| format!("{short}{}", mark(hash)))
}

fn mark(hash: u64) -> String {
    let digits = std::iter::successors(Some(hash), |rest| Some(rest / 36));
    let digits = digits.filter_map(|rest| char::from_digit((rest % 36) as u32, 36));
    ['#'].into_iter().chain(digits.take(MARK_CHARS)).collect()
}

/// The function's own name, without return type, namespaces or parameters, and its template
/// arguments.
fn split(name: &str) -> (String, String) {
    let plain = name.replace("(anonymous namespace)::", "");
    let (mut depth, mut outside, mut arguments) = (0usize, String::new(), String::new());
    for character in plain.chars() {
        let was_inside = depth > 0;
        match character {
            '(' if depth == 0 => break,
            '<' | '(' => depth += 1,
            '>' | ')' if depth > 0 => depth -= 1,
            _ if depth == 0 => outside.push(character),
            _ => {}
        }
        match (was_inside, depth > 0) {
            (false, true) => arguments.clear(),
            (true, true) => arguments.push(character),
            _ => {}
        }
    }
    let unqualified = outside.rsplit("::").next().unwrap_or_default();
    match unqualified
        .strip_prefix("void ")
        .unwrap_or(unqualified)
        .trim()
    {
        "" => (name.to_owned(), String::new()),
        stem => (stem.to_owned(), arguments),
    }
}

/// Template arguments without namespaces, casts or needless spaces.
fn simplified(arguments: &str) -> String {
    let mut simple = String::new();
    let mut characters = arguments.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            ':' => simple.truncate(simple.trim_end_matches(is_in_word).len()),
            ' ' if simple.ends_with([',', '>']) => {}
            ')' if characters
                .peek()
                .is_some_and(|&it| it.is_ascii_digit() || it == '-') =>
            {
                simple.truncate(simple.rfind('(').unwrap_or(simple.len()))
            }
            _ => simple.push(character),
        }
        if simple.len() > 16 * PLAIN_CHARS {
            break;
        }
    }
    simple
}

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// What says most about one instance: the longest word among its template arguments, or the tile
/// in one of Tensile's lists of settings.
fn telling_word<'a>(stem: &'a str, arguments: &'a str) -> Option<&'a str> {
    let words = arguments.split(|it| !is_in_word(it));
    let telling =
        words.filter(|word| word.len() > 5 && !PLUMBING.iter().any(|it| word.starts_with(it)));
    let is_tile = |part: &&str| part.starts_with("MT") && part.contains('x');
    let longest = telling.min_by_key(|word| std::cmp::Reverse(word.len()));
    longest.or_else(|| stem.split('_').find(is_tile))
}

/// `text` with its middle left out if it has more than `limit` characters. A mark stays whole.
pub fn clip(text: &str, limit: usize) -> String {
    let length = text.chars().count();
    if length <= limit {
        return text.to_owned();
    }
    let is_marked = text.chars().nth_back(MARK_CHARS) == Some('#');
    let tail = (limit / 4).max(usize::from(is_marked) * (MARK_CHARS + 1));
    let head = text.chars().take(limit.saturating_sub(tail + 1));
    head.chain(['…'])
        .chain(text.chars().skip(length - tail))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashSet;

    #[test]
    fn a_name_keeps_its_stem_and_short_template_arguments() {
        let names = [
            "void at::native::(anonymous namespace)::gather<16, (ns::Kind)1>(char*, long)",
            "void each<4, ops::Add<unsigned int> >(float*)",
            "ns::scale(float*)",
            "attn_fwd",
        ];
        let expected = [
            "gather<16,1>",
            "each<4,Add<unsigned int>>",
            "scale",
            "attn_fwd",
        ];
        assert_eq!(names.map(short_name), expected);
    }

    #[test]
    fn a_long_name_keeps_a_telling_word_and_gets_a_mark() {
        let names = [
            "void at::native::vectorized_elementwise_kernel<4, at::native::CUDAFunctor_add<float>, TrivialOffsetCalculator<2> >(int)",
            "Cijk_Ailk_Bljk_SB_MT128x64x16_MI16x16x4x1_SN_1LDSB0_APM1_ABV0",
        ];
        let [add, gemm] = names.map(short_name);
        assert!(
            add.starts_with("vectorized_el…rnel[CUDAFunctor_add]#"),
            "{add}"
        );
        assert!(
            gemm.starts_with("Cijk_Ailk_Blj…ABV0[MT128x64x16]#"),
            "{gemm}"
        );
    }

    #[test]
    fn other_instances_of_a_template_change_no_name() {
        let instance = |functor| {
            (
                format!("void a_rather_long_kernel<4, ns::{functor}<float>, Other<char> >(int)"),
                7,
            )
        };
        let all = ["AddFunctor", "MulFunctor", "MulFunctor2"].map(instance);
        assert_eq!(distinct(&all[1..2]), distinct(&all)[1..2]);
    }

    #[test]
    fn different_kernels_differ_and_each_has_its_spelling() {
        let long = "x".repeat(5_000);
        let kernels = [
            (format!("{long}{long}a"), 0),
            (format!("{long}1{long}"), 0),
            (format!("{long}2{long}"), 0),
            ("f(int)".into(), 1),
            ("f(float)".into(), 1),
            ("a::f(int)".into(), 1),
            ("triton_".into(), 1),
            ("triton_".into(), 2),
        ];
        let short = distinct(&kernels);
        assert_eq!(HashSet::<_>::from_iter(&short).len(), kernels.len());
        for (short, (name, code)) in short.iter().zip(&kernels) {
            assert!(short.chars().count() <= 48 && spellings(name, *code).contains(short));
        }
    }
}
