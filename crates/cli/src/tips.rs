//! Advice on slips that the parser can only call unexpected.

use std::path::Path;

use clap::error::{ContextKind, ContextValue, ErrorKind};

/// Adds a tip to `error`, if the slip is a known one.
pub fn add(mut error: clap::Error) -> clap::Error {
    if let Some(tip) = tip(&error) {
        let tips = ContextValue::StyledStrs(vec![tip.into()]);
        error.insert(ContextKind::Suggested, tips);
    }
    error
}

fn tip(error: &clap::Error) -> Option<&'static str> {
    match error.kind() {
        ErrorKind::InvalidSubcommand => (error.get(ContextKind::SuggestedSubcommand).is_none())
            .then_some("to trace a program, write 'hsatap run -- PROGRAM'"),
        ErrorKind::UnknownArgument => {
            let word = error.get(ContextKind::InvalidArg)?.to_string();
            let is_trace = Path::new(&word).extension()? == hsatap_trace::format::EXTENSION;
            is_trace.then_some("to read the files of several processes, give their folder")
        }
        _ => None,
    }
}
