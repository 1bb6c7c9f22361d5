//! Running a test under loom.

/// Through every interleaving of up to two preemptions, or as many as `LOOM_MAX_PREEMPTIONS` says.
pub fn model(body: fn()) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(2);
    builder.check(body);
}
