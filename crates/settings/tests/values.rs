//! Values as people type them, and the messages for those that cannot be used.

use std::ffi::OsString;
use std::num::NonZeroU64;
use std::os::unix::ffi::OsStringExt;
use std::time::Duration;

use hsatap_settings::{
    Markers, Mode, Pattern, Selection, Serialize, Settings, Start, VARIABLES, parse_duration,
};

const MS: Duration = Duration::from_millis(1);

fn accepted(name: &str, value: &str) -> Settings {
    let (settings, problems) =
        Settings::from_vars([(format!("HSATAP_{name}").into(), value.into())]);
    assert_eq!(problems, [], "{name}={value}");
    settings
}

fn refused(name: &str, value: &str) -> String {
    let (settings, problems) =
        Settings::from_vars([(format!("HSATAP_{name}").into(), value.into())]);
    assert_eq!(settings, Settings::default(), "{name}={value}");
    assert_eq!(problems.len(), 1, "{name}={value}");
    problems[0].to_string()
}

#[test]
fn the_table_states_the_real_defaults_and_flags() {
    for variable in VARIABLES {
        let stem = variable.name.strip_prefix("HSATAP_").unwrap();
        assert_eq!(variable.flag, stem.to_lowercase().replace('_', "-"));
        for value in [variable.default, "", " \r\n", "\"\""] {
            assert_eq!(accepted(stem, value), Settings::default(), "{stem}={value}");
        }
    }
}

#[test]
fn case_spaces_quotes_and_line_ends_do_not_matter() {
    for value in ["light", "LIGHT", " Light\r", "\"light\"", "' light '"] {
        assert_eq!(accepted("MODE", value).mode, Mode::Light);
    }
    for value in ["1", "yes", "TRUE", "On"] {
        assert!(accepted("STACKS", value).stacks);
        assert_eq!(accepted("SERIALIZE", value).serialize, Serialize::All);
    }
    assert_eq!(accepted("MODE", "0").mode, Mode::Off);
    assert_eq!(
        accepted("LOG", "Warning; hsatap::queue=TRACE").log,
        "warn,hsatap::queue=trace"
    );
    assert_eq!(
        accepted("OUTPUT", "\"My Traces\"\r").output.as_os_str(),
        "My Traces"
    );
    assert_eq!(
        accepted("OUTPUT", "~/t").output,
        std::env::home_dir().unwrap().join("t")
    );
}

#[test]
fn durations() {
    for (text, micros) in [
        ("1.5s", 1_500_000),
        ("500 ms", 500_000),
        ("500MS", 500_000),
        (".5s", 500_000),
        ("20µs", 20),
        ("20 μs", 20),
        ("2 seconds", 2_000_000),
        ("1m 30s", 90_000_000),
        ("2M", 120_000_000),
        ("0", 0),
    ] {
        assert_eq!(
            parse_duration(text),
            Ok(Duration::from_micros(micros)),
            "{text}"
        );
    }
    assert_eq!(accepted("WATCHDOG", "1min").watchdog, Some(60_000 * MS));
    assert_eq!(accepted("WATCHDOG", "Off").watchdog, None);
}

#[test]
fn sizes_are_binary() {
    for value in ["64 MiB", "64M", "64mb", "67108864", "0.0625G"] {
        assert_eq!(accepted("MAX_SIZE", value).max_size, 64 << 20, "{value}");
    }
    assert_eq!(accepted("MAX_SIZE", "4M").max_size, 4 << 20);
    assert_eq!(accepted("MAX_SIZE", "1TiB").max_size, 1 << 40);
}

#[test]
fn markers() {
    for (value, count, every, ranges) in [
        ("kernel", 1, None, false),
        ("100", 100, None, false),
        ("100 kernels", 100, None, false),
        ("5 ms", 0, Some(5 * MS), false),
        ("Ranges; 1_000; 0.5s", 1000, Some(500 * MS), true),
        ("10 5ms ranges", 10, Some(5 * MS), true),
        ("kernel,ranges,", 1, None, true),
        ("0", 0, None, false),
    ] {
        let every_kernels = NonZeroU64::new(count);
        assert_eq!(
            accepted("MARKERS", value).markers,
            Markers {
                every_kernels,
                every,
                ranges
            },
            "{value}"
        );
    }
}

#[test]
fn selections() {
    for value in ["0,2-3", "0; 2 - 3", "0 2-3", "[0, 2-3]", "0,2–3,"] {
        let devices = accepted("DEVICES", value).devices;
        assert_eq!(
            (devices.mask(), devices.to_string()),
            (0b1101, "0,2-3".into())
        );
    }
    let ranks = accepted("RANKS", "63-4000000000").ranks;
    assert!(ranks.contains(100_000) && !ranks.contains(62));
    assert_eq!(ranks.mask(), 1 << 63);
    assert_eq!("ALL".parse::<Selection>().unwrap().mask(), u64::MAX);
}

#[test]
fn windows_and_seeds() {
    let window = |delay, repeat| Start::Window {
        delay,
        duration: 5 * MS,
        repeat,
    };
    assert_eq!(accepted("START", "0:5ms").start, window(Duration::ZERO, 1));
    assert_eq!(accepted("START", "1 ms : 5 ms : 0").start, window(MS, 0));
    assert_eq!(accepted("START", "Paused").start, Start::Paused);
    assert_eq!(accepted("SHUFFLE", "0").shuffle, Some(0));
    assert_eq!(accepted("SHUFFLE", "0xFF").shuffle, Some(255));
    assert_eq!(accepted("SHUFFLE", "off").shuffle, None);
}

#[test]
fn patterns() {
    let name = "void gemm<float>(float*, int)";
    for (pattern, matches) in [
        ("gemm", true),
        ("GEMM", false),
        ("(?i)GEMM", true),
        ("^gemm", false),
        ("conv|gem+<", true),
        ("*gemm<*", true),
        ("*gemm", false),
        ("*g[a-f]m?<*(*)", true),
        ("*g[!e]mm*", false),
        (name, true),
    ] {
        assert_eq!(
            pattern.parse::<Pattern>().unwrap().is_match(name),
            matches,
            "{pattern}"
        );
    }
    assert_eq!(
        accepted("SERIALIZE", "'Gemm.*'").serialize.to_string(),
        "Gemm.*"
    );
}

#[test]
fn sources_of_context() {
    for (value, expected) in [
        ("None", [false; 3]),
        ("1", [true; 3]),
        (" Python; HIP ", [true, false, true]),
    ] {
        let sources = accepted("CONTEXT", value).context;
        assert_eq!(
            [sources.hip, sources.rccl, sources.python],
            expected,
            "{value}"
        );
    }
}

#[test]
fn a_printed_name_is_a_pattern_even_if_it_is_no_expression() {
    let name = "void each<run()::{lambda(float)#1}>(char**, int (*) [4])";
    for printed in [name, "void each<run()::{la…", "void each…int (*) [4])"] {
        let pattern: Pattern = printed.parse().unwrap();
        assert!(
            pattern.is_match(name) && pattern.spells(name) && !pattern.is_match("void each()"),
            "{printed}"
        );
    }
}

#[test]
fn a_bad_value_is_named_with_its_cause_and_what_is_accepted() {
    for (name, value, cause) in [
        ("MODE", "ful", "did you mean full?"),
        ("MARKERS", "kernal", "did you mean kernel?"),
        ("MARKERS", "1,000", "without commas"),
        ("MARKERS", "kernel,100", "two counts"),
        ("MARKERS", "1ms,2ms", "two durations"),
        ("MARKERS", "none,ranges", "part of a list"),
        ("MARKERS", "1.5", "not a whole number"),
        ("WATCHDOG", "30", "needs a unit"),
        ("WATCHDOG", "-3s", "not a duration"),
        ("WATCHDOG", "900years", "longer than a year"),
        ("SERIALIZE_TIMEOUT", "0s", "above zero"),
        ("SHUFFLE", "yes", "not a whole number"),
        ("DEVICES", "3-1", "write 1-3"),
        ("DEVICES", "64", "0 to 63"),
        ("RANKS", "-1", "neither a number nor a range"),
        ("RANKS", ",", "empty"),
        ("INCLUDE", "gemm(", "not a valid pattern"),
        ("START", "10:5", "needs a unit"),
        ("START", "10s", "two or three parts"),
        ("MAX_SIZE", "512", "needs a unit"),
        ("MAX_SIZE", "1MiB", "too small"),
        ("MAX_SIZE", "2TiB", "too large"),
        ("STACKS", "2", "unknown word"),
        ("CONTEXT", "hip,pyton", "did you mean python?"),
        ("CONTEXT", "hip,none", "cannot stand in a list"),
        ("LOG", "debgu", "did you mean debug?"),
    ] {
        let message = refused(name, value);
        assert!(
            message.starts_with(&format!("HSATAP_{name}=\"{value}\": ")),
            "{message}"
        );
        assert!(
            message.contains(cause) && message.contains("; accepted: "),
            "{message}"
        );
    }
}

#[test]
fn an_unknown_name_gets_the_nearest_one_or_the_list() {
    assert!(refused("SERIALISE", "all").ends_with("(did you mean HSATAP_SERIALIZE?)"));
    assert!(refused("out", "x").ends_with("(did you mean HSATAP_OUTPUT?)"));
    assert!(refused("ZZZ", "1").contains("OUTPUT, MODE, MARKERS"));
}

#[test]
fn a_name_in_the_wrong_case_is_reported_but_a_strangers_is_not() {
    let variables = [("hsatap_mode", "off"), ("hsatap_dir", "/opt")];
    let (settings, problems) =
        Settings::from_vars(variables.map(|(name, value)| (name.into(), value.into())));
    assert_eq!((settings, problems.len()), (Settings::default(), 1));
    assert!(
        problems[0]
            .to_string()
            .ends_with("(did you mean HSATAP_MODE?)")
    );
}

#[test]
fn messages_stay_one_short_line() {
    let hostile = format!("a\n\x1b[2J{}", "(".repeat(100_000));
    for name in ["MODE", "INCLUDE", "WATCHDOG", "DEVICES", "RUN", "NEW\nLINE"] {
        let message = refused(name, &hostile);
        assert!(
            message.len() < 400 && !message.contains(char::is_control),
            "{message}"
        );
    }
}

#[test]
fn only_the_output_may_be_other_than_utf_8() {
    let bytes = || OsString::from_vec(b"caf\xe9".to_vec());
    let names = ["HSATAP_OUTPUT", "HSATAP_INCLUDE", "OTHER"];
    let (settings, problems) = Settings::from_vars(names.map(|name| (name.into(), bytes())));
    assert_eq!(settings.output.as_os_str(), bytes());
    assert_eq!(
        problems.iter().map(|p| &p.name).collect::<Vec<_>>(),
        ["HSATAP_INCLUDE"]
    );
}
