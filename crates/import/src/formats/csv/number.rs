//! Whole numbers as spreadsheets write them.

const NOT_WHOLE: &str = "which is not a whole number of 0 or more";
const AMBIGUOUS: &str = "where the mark may separate thousands or decimals; \
                         save the file with plain numbers";
const TOO_LARGE: &str = "which is too large";
/// What locales put between groups of three digits.
const GROUP_MARKS: [char; 8] = [',', '.', ' ', '\u{A0}', '\u{202F}', '\'', '\u{2019}', '_'];

/// Reads `1024`, `1,024`, `1 024`, `1024.0` or `1.024E+3`. The error continues a sentence.
pub fn parse(cell: &[u8]) -> Result<u64, &'static str> {
    let text = str::from_utf8(cell).map_err(|_| NOT_WHOLE)?;
    text.parse().or_else(|_| {
        // These keep a spreadsheet from rounding a long number.
        let text = text.trim_matches(['=', '"', '\'']).trim();
        match text.split_once(['e', 'E']) {
            Some((mantissa, exponent)) => scientific(mantissa, exponent),
            None => formatted(text),
        }
    })
}

/// Whether a cell that [`parse`] accepts has an exponent, and so may have lost digits.
pub fn is_scientific(cell: &[u8]) -> bool {
    cell.iter().any(|byte| b"eE".contains(byte))
}

fn digits(text: &str) -> Result<u64, &'static str> {
    if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(NOT_WHOLE);
    }
    text.parse().map_err(|_| TOO_LARGE)
}

fn scientific(mantissa: &str, exponent: &str) -> Result<u64, &'static str> {
    let (whole, fraction) = mantissa.split_once(['.', ',']).unwrap_or((mantissa, ""));
    let fraction = fraction.trim_end_matches('0');
    let exponent: u32 = exponent.parse().map_err(|_| NOT_WHOLE)?;
    let zeroes = exponent.checked_sub(fraction.len() as u32);
    let scale = 10u64.checked_pow(zeroes.ok_or(NOT_WHOLE)?);
    let value = digits(&format!("{whole}{fraction}"))?;
    (scale.and_then(|scale| value.checked_mul(scale))).ok_or(TOO_LARGE)
}

fn formatted(text: &str) -> Result<u64, &'static str> {
    let zero_decimals = text
        .rsplit_once(['.', ','])
        .filter(|(_, decimals)| decimals.bytes().all(|byte| byte == b'0'))
        .and_then(|(whole, _)| {
            let mark = char::from(text.as_bytes()[whole.len()]);
            grouped(whole).ok().filter(|_| !whole.contains(mark))
        });
    let one_kind_of_mark = text.matches(GROUP_MARKS).min() == text.matches(GROUP_MARKS).max();
    match (zero_decimals, grouped(text)) {
        (Some(whole), Ok(thousands)) if one_kind_of_mark && whole != thousands => Err(AMBIGUOUS),
        (Some(whole), _) => Ok(whole),
        (None, thousands) => thousands,
    }
}

fn grouped(text: &str) -> Result<u64, &'static str> {
    let groups: Vec<&str> = text.split(GROUP_MARKS).collect();
    let regular = match groups.as_slice() {
        [_] => true,
        // Indian grouping has pairs before the last three digits.
        [first, middle @ .., last] => {
            (1..=3).contains(&first.len())
                && !first.starts_with('0')
                && middle.iter().all(|group| (2..=3).contains(&group.len()))
                && last.len() == 3
        }
        [] => false,
    };
    if regular {
        digits(&groups.concat())
    } else {
        Err(NOT_WHOLE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_number_agree() {
        for text in [
            "1234000",
            "1,234,000",
            "1.234.000",
            "1\u{202F}234\u{202F}000",
            "1'234'000",
            "12,34,000",
            "1234000.0",
            "1234000,000",
            "1,234,000.00",
            "1.234.000,000",
            "1.234E+06",
            "1,23400e6",
            "=\"1234000\"",
            "'1234000",
        ] {
            assert_eq!(parse(text.as_bytes()), Ok(1_234_000), "{text}");
        }
    }

    #[test]
    fn fractions_signs_and_doubtful_marks_are_refused() {
        for (text, problem) in [
            ("1.5", NOT_WHOLE),
            ("0.125", NOT_WHOLE),
            ("1234567.891", NOT_WHOLE),
            ("-3", NOT_WHOLE),
            ("1.25e1", NOT_WHOLE),
            ("n/a", NOT_WHOLE),
            ("", NOT_WHOLE),
            ("64.000", AMBIGUOUS),
            ("1e30", TOO_LARGE),
            ("99999999999999999999", TOO_LARGE),
        ] {
            assert_eq!(parse(text.as_bytes()), Err(problem), "{text}");
        }
    }
}
