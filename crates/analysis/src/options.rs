//! How a run is to be read.

use hsatap_settings::Pattern;

use crate::scope::Scope;

/// Choices that change how a run is read, and not which part of it.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The kernel with which a step begins, in place of the cycle that would be found.
    pub step: Option<Pattern>,
}

impl Options {
    /// For each of the scope's names, whether it begins a step. Empty if the user did not say.
    pub(crate) fn anchors(&self, scope: &Scope) -> Vec<bool> {
        let step = self.step.as_ref();
        step.map_or(Vec::new(), |step| scope.names.named_by(step))
    }
}
