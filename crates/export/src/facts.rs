//! What a kernel, copy or call was in the user's terms, as named values for the formats that take
//! any. A fact that is unknown, or does not apply, is left out.

use crate::source::{CallDetails, KernelDetails, Source};
use hsatap_analysis::Scope;
use hsatap_analysis::labels::Labeller;
use hsatap_trace::text::direction;
use hsatap_trace::{MemoryCopy, Packet};
use std::borrow::Cow;
use std::fmt::{self, Display};

pub const STREAM: &str = "stream";

pub enum Value<'a> {
    Number(u64),
    Flag(bool),
    Text(Cow<'a, str>),
    Label(hsatap_trace::Text),
}

pub type Fact<'a> = (&'static str, Value<'a>);

/// Works out the facts of a run's work, and reads each module's symbols once.
pub struct Facts<'a>(Labeller<'a>);

impl<'a> Facts<'a> {
    pub fn new(scope: &'a Scope) -> Self {
        Self(Labeller::new(scope))
    }

    pub fn of_kernel<'s>(
        &mut self,
        source: &Source,
        (queue, packet): (u32, &Packet),
        kernel: &KernelDetails<'s>,
    ) -> Vec<Fact<'s>> {
        let labels = self.0.labels(source.number as usize, queue, packet);
        let mut facts = Vec::with_capacity(16);
        if kernel.short_name != kernel.name {
            facts.push(("short_name", Value::Text(kernel.short_name.into())));
        }
        facts.extend(number(STREAM, labels.stream));
        facts.extend(number("queue", Some(queue)));
        facts.extend(labels.call.map(|call| ("call", Value::Label(call))));
        if let Some(graph) = labels.graph {
            facts.extend(number("graph", Some(graph.id)));
            facts.extend(number("launch", graph.launch));
            facts.extend(number("node", graph.node));
        }
        if let Some(copy) = labels.copy {
            facts.push(("bytes", Value::Number(copy.bytes)));
            facts.push(text("direction", direction(copy.source, copy.destination)));
        }
        if let Some(it) = labels.collective {
            facts.push(("collective", Value::Text(it.whole.operation.into())));
            facts.push(text("communicator", it.communicator));
            facts.push(("sequence", Value::Number(it.whole.sequence)));
            facts.extend(number("bytes", it.whole.bytes));
        }
        facts.extend(labels.site.map(|site| text("site", site)));
        facts.extend(range(kernel.range.clone(), labels.range_inferred));
        facts
    }

    pub fn of_copy(&mut self, source: &Source, copy: &MemoryCopy) -> Vec<Fact<'static>> {
        let context = source.trace.context(copy.context).unwrap_or_default();
        let mut facts = vec![
            ("bytes", Value::Number(copy.bytes)),
            text("direction", direction(copy.source, copy.destination)),
        ];
        facts.extend(number(STREAM, context.stream));
        if context.function != 0 {
            facts.push(("call", Value::Label(source.trace.text(context.function))));
        }
        facts.extend(graph(context.graph));
        facts.extend(self.site(source, copy.context));
        let label = source.trace.range_label(copy.context);
        facts.extend(range(label, context.inferred_from != 0));
        facts
    }

    pub fn of_call(&mut self, source: &Source, it: &CallDetails) -> Vec<Fact<'static>> {
        let mut facts = vec![("activity", Value::Text(it.activity.into()))];
        facts.extend(number(STREAM, it.context.stream));
        facts.extend(graph(it.context.graph));
        facts.extend(self.site(source, it.call.context));
        facts.extend((!it.call.has_returned).then_some(("unfinished", Value::Flag(true))));
        facts
    }

    fn site(&mut self, source: &Source, context: u32) -> Option<Fact<'static>> {
        Some(text("site", self.0.site(source.number as usize, context)?))
    }
}

fn number(name: &'static str, value: Option<impl Into<u64>>) -> Option<Fact<'static>> {
    Some((name, Value::Number(value?.into())))
}

fn text(name: &'static str, value: impl Display) -> Fact<'static> {
    (name, Value::Text(value.to_string().into()))
}

fn graph(id: u32) -> Option<Fact<'static>> {
    number("graph", Some(id).filter(|&id| id != 0))
}

fn range<'a>(label: Option<hsatap_trace::Text>, inferred: bool) -> impl Iterator<Item = Fact<'a>> {
    let inferred = inferred.then_some(("range_inferred", Value::Flag(true)));
    let label = label.map(|label| ("range", Value::Label(label)));
    label.into_iter().chain(inferred)
}

/// A text as a JSON string.
pub struct Quoted<'a>(pub &'a str);

impl Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&serde_json::to_string(self.0).map_err(|_| fmt::Error)?)
    }
}

/// Facts as the members of a JSON object, without its braces.
pub struct Members<'a>(pub &'a [Fact<'a>]);

impl Display for Members<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (at, (name, value)) in self.0.iter().enumerate() {
            write!(f, "{}\"{name}\":", if at == 0 { "" } else { "," })?;
            match value {
                Value::Number(number) => number.fmt(f),
                Value::Flag(flag) => flag.fmt(f),
                Value::Text(text) => Quoted(text).fmt(f),
                Value::Label(text) => Quoted(text).fmt(f),
            }?;
        }
        Ok(())
    }
}
