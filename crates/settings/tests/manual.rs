//! The manual's page on variables says what the code does.

use hsatap_settings::{RUNTIME_VARIABLES, VARIABLES, Variable};

const PAGE: &str = include_str!("../../../docs/variables.md");

/// The row for a variable, without the backticks that the page may add anywhere.
fn row(variable: &Variable) -> String {
    let Variable {
        name,
        flag,
        default,
        accepted,
        help,
        ..
    } = variable;
    let default = if default.is_empty() { "unset" } else { default };
    format!("| {name} --{flag} | {default} | {accepted} | {help} |")
}

#[test]
fn the_table_has_every_variable_as_the_code_describes_it() {
    let page = PAGE.replace('`', "").replace("<br>", " ");
    let rows: Vec<_> = page
        .lines()
        .filter(|line| line.starts_with("| HSATAP_"))
        .collect();
    let expected: Vec<_> = VARIABLES.iter().map(row).collect();
    assert!(
        rows == expected,
        "the table should read:\n{}",
        expected.join("\n")
    );
}

#[test]
fn the_page_names_no_other_variable_of_ours_and_every_recorded_one() {
    let words: Vec<_> = PAGE
        .split(|c: char| !c.is_alphanumeric() && c != '_')
        .collect();
    for name in words.iter().filter(|word| {
        word.strip_prefix("HSATAP_")
            .is_some_and(|stem| !stem.is_empty())
    }) {
        assert!(Variable::named(name).is_some(), "{name} does not exist");
    }
    for name in RUNTIME_VARIABLES {
        assert!(words.contains(name), "{name} is missing");
    }
}
