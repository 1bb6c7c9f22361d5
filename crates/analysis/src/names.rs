//! Kernel names made short enough for a table, and kept distinct.

use rustc_hash::{FxHashMap, FxHashSet};

/// The most characters of a name that needs nothing to tell it from others.
const PLAIN_CHARS: usize = 40;
/// The most characters of the stem, and of the telling words, in a name that needs both.
const STEM_CHARS: usize = 18;
const TELLING_CHARS: usize = 20;

/// A short form of each demangled name, in the same order. No two forms are equal.
pub fn short_names<S: AsRef<str>>(names: &[S]) -> Vec<String> {
    let mut short: Vec<String> = names
        .iter()
        .map(|name| clip(&stem(name.as_ref()), PLAIN_CHARS))
        .collect();
    let mut groups: FxHashMap<String, Vec<usize>> = FxHashMap::default();
    for (index, name) in short.iter().enumerate() {
        // Long stems that begin alike are told apart by a word, not by whatever clipping leaves.
        let is_clipped = name.contains('…');
        let key = if is_clipped {
            clip(name, STEM_CHARS)
        } else {
            name.clone()
        };
        groups.entry(key).or_default().push(index);
    }
    for group in groups.values().filter(|group| group.len() > 1) {
        let members: Vec<&str> = group.iter().map(|&index| names[index].as_ref()).collect();
        for (&index, word) in group.iter().zip(telling_words(&members)) {
            if let Some(word) = word {
                short[index] = format!("{}[{word}]", clip(&short[index], STEM_CHARS));
            }
        }
    }
    number_duplicates(&mut short);
    short
}

/// Short names cut to about `limit` characters. Those that differed still differ.
pub fn narrow(names: &[&str], limit: usize) -> Vec<String> {
    let mut places = FxHashMap::default();
    let mut narrowed = Vec::new();
    for &name in names {
        places.entry(name).or_insert_with(|| {
            narrowed.push(narrow_one(name, limit));
            narrowed.len() - 1
        });
    }
    number_duplicates(&mut narrowed);
    names
        .iter()
        .map(|name| narrowed[places[name]].clone())
        .collect()
}

fn narrow_one(name: &str, limit: usize) -> String {
    if name.chars().count() <= limit {
        return name.to_owned();
    }
    // This leaves room for a duplicate's number.
    let limit = limit.saturating_sub(2).max(12);
    let Some((stem, word)) = name.split_once('[') else {
        return clip(name, limit);
    };
    let word = clip(word, limit / 2);
    format!("{}[{word}", clip(stem, limit - 1 - word.chars().count()))
}

/// The function's own name, without return type, namespaces, template arguments or parameters.
fn stem(name: &str) -> String {
    let plain = name.replace("(anonymous namespace)::", "");
    let mut depth = 0usize;
    let mut outside = String::new();
    for character in plain.chars() {
        match character {
            '(' if depth == 0 => break,
            '<' | '(' => depth += 1,
            '>' | ')' if depth > 0 => depth -= 1,
            _ if depth == 0 => outside.push(character),
            _ => {}
        }
    }
    let unqualified = outside.rsplit("::").next().unwrap_or_default();
    match unqualified
        .strip_prefix("void ")
        .unwrap_or(unqualified)
        .trim()
    {
        "" => name.to_owned(),
        stem => stem.to_owned(),
    }
}

fn words(name: &str) -> Vec<&str> {
    let identifiers = name.split(|c: char| !c.is_alphanumeric() && c != '_');
    // Generated names, such as Tensile's, are lists of settings joined by underscores.
    let parts = identifiers.flat_map(|word| word.split(|c| c == '_' && word.len() > 64));
    let mut seen = FxHashSet::default();
    parts
        .filter(|word| !word.is_empty() && seen.insert(*word))
        .collect()
}

/// For each name, the word that the fewest others have; none if all of its words are common to all.
fn telling_words(names: &[&str]) -> Vec<Option<String>> {
    let lists: Vec<Vec<&str>> = names.iter().map(|name| words(name)).collect();
    let mut users: FxHashMap<&str, usize> = FxHashMap::default();
    for word in lists.iter().flatten() {
        *users.entry(word).or_default() += 1;
    }
    let rarest = |list: &Vec<&str>| {
        let word = list.iter().min_by_key(|word| users[*word])?;
        (users[word] < names.len()).then(|| clip(word, TELLING_CHARS))
    };
    lists.iter().map(rarest).collect()
}

fn number_duplicates(names: &mut [String]) {
    let mut taken = FxHashSet::default();
    let mut last_number: FxHashMap<String, usize> = FxHashMap::default();
    for name in names {
        let base = name.clone();
        while !taken.insert(name.clone()) {
            let number = last_number.entry(base.clone()).or_insert(1);
            *number += 1;
            *name = format!("{base}#{number}");
        }
    }
}

/// `text` with its middle left out if it has more than `limit` characters.
pub fn clip(text: &str, limit: usize) -> String {
    let length = text.chars().count();
    if length <= limit {
        return text.to_owned();
    }
    let tail = limit / 4;
    let head = text.chars().take(limit - tail - 1);
    head.chain(['…'])
        .chain(text.chars().skip(length - tail))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_alone_is_cut_to_its_stem() {
        let names = [
            "void at::native::(anonymous namespace)::gather<16, (Kind)1>(char*, long)",
            "void scale<float>(float*)",
            "attn_fwd",
        ];
        assert_eq!(short_names(&names), ["gather", "scale", "attn_fwd"]);
    }

    #[test]
    fn instances_of_a_template_are_told_apart_by_a_word() {
        let names = [
            "void each<4, Add<float>>(int)",
            "void each<4, Mul<float>>(int)",
        ];
        assert_eq!(short_names(&names), ["each[Add]", "each[Mul]"]);
    }

    #[test]
    fn narrowing_keeps_different_names_different_and_equal_ones_equal() {
        let (a, b) = ("elementwise_1_kernel_manual", "elementwise_2_kernel_manual");
        let expected = [
            "elementwis…ual",
            "elementwis…ual#2",
            "elementwis…ual",
            "fill",
        ];
        assert_eq!(narrow(&[a, b, a, "fill"], 16), expected);
    }

    #[test]
    fn long_names_that_differ_anywhere_stay_distinct() {
        let long = "x".repeat(5_000);
        let names = [
            format!("{long}{long}a"),
            format!("{long}{long}b"),
            format!("{long}1{long}"),
            format!("{long}2{long}"),
            "f<A, B>".into(),
            "f<B, A>".into(),
            "f#2".into(),
        ];
        let short = short_names(&names);
        assert_eq!(short.iter().collect::<FxHashSet<_>>().len(), names.len());
        assert!(short.iter().all(|name| name.chars().count() <= 44));
    }
}
