//! Figures as people read them.

/// A duration to three significant digits: `850 ns`, `12.3 µs`, `1.50 s`, then `2 min 05 s`.
pub fn duration(nanoseconds: u64) -> String {
    let seconds = nanoseconds.saturating_add(500_000_000) / 1_000_000_000;
    match seconds {
        0..120 => scaled(nanoseconds, 1000.0, &["ns", "µs", "ms", "s"]),
        120..3600 => format!("{} min {:02} s", seconds / 60, seconds % 60),
        _ => format!("{} h {:02} min", seconds / 3600, seconds / 60 % 60),
    }
}

/// A size to three significant digits: `512 B`, `1.50 MiB`.
pub fn bytes(bytes: u64) -> String {
    scaled(bytes, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB", "PiB"])
}

/// A whole number in groups of three digits: `1,234,567`.
pub fn count(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

/// `part` as a share of `whole`: `12.5%`, or `-` of nothing.
pub fn percent(part: u64, whole: u64) -> String {
    match whole {
        0 => "-".into(),
        _ => format!("{:.1}%", 100.0 * part as f64 / whole as f64),
    }
}

fn scaled(number: u64, step: f64, units: &[&str]) -> String {
    let (mut value, mut unit) = (number as f64, 0);
    while value.round() >= step && unit + 1 < units.len() {
        value /= step;
        unit += 1;
    }
    let decimals = match value {
        _ if unit == 0 => 0,
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{value:.decimals$} {}", units[unit])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_carries_into_the_next_unit() {
        let nanoseconds = [
            0,
            999,
            1000,
            9_996,
            123_456,
            999_600,
            119_600_000_000,
            7_260_000_000_000,
        ];
        let expected = [
            "0 ns",
            "999 ns",
            "1.00 µs",
            "10.0 µs",
            "123 µs",
            "1.00 ms",
            "2 min 00 s",
            "2 h 01 min",
        ];
        assert_eq!(nanoseconds.map(duration), expected);
        assert_eq!(
            [1023, 1536, (1 << 20) - 1].map(bytes),
            ["1023 B", "1.50 KiB", "1.00 MiB"]
        );
    }

    #[test]
    fn counts_and_shares() {
        assert_eq!([0, 999, 1_002_030].map(count), ["0", "999", "1,002,030"]);
        assert_eq!([percent(1, 8), percent(0, 0)], ["12.5%", "-"]);
    }
}
