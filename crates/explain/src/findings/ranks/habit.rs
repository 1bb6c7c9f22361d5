//! Whether a member's latest operations go on as its earlier ones did.

use super::job::Job;
use hsatap_trace::Channel;

/// How many operations are looked at. The search takes the square of this.
const WINDOW: usize = 2048;

/// Whether a member has kept to its pattern up to and with one operation: on some channels, or with
/// none given on all. Nothing if it has no pattern.
pub fn is_kept(
    job: &Job,
    member: usize,
    channels: &[Channel],
    until: (Channel, u64),
) -> Option<bool> {
    let history = &job.histories[member];
    let entries = history.entries[..=history.find(until.0, until.1)?]
        .iter()
        .rev();
    let chosen = entries
        .filter(|it| channels.is_empty() || channels.contains(&it.channel))
        .take(WINDOW);
    let calls = Vec::from_iter(chosen.map(|it| {
        (
            it.channel,
            it.operation.function,
            it.operation.count,
            it.operation.element,
            it.operation.peer,
        )
    }));
    let run = longest_repeat(&calls).filter(|run| 2 * run.len() >= calls.len())?;
    Some(run.start == 0)
}

/// The longest stretch that is at least two rounds of one pattern.
fn longest_repeat<T: PartialEq>(items: &[T]) -> Option<std::ops::Range<usize>> {
    let mut longest = 0..0;
    for period in 1..=items.len() / 2 {
        let mut start = 0;
        for at in period..items.len() {
            if items[at] != items[at - period] {
                start = at + 1 - period;
            } else if at + 1 - start >= (2 * period).max(longest.len() + 1) {
                longest = start..at + 1;
            }
        }
    }
    (!longest.is_empty()).then_some(longest)
}

#[cfg(test)]
mod tests {
    use super::longest_repeat;

    #[test]
    fn the_longest_repeat_may_end_in_part_of_a_round() {
        assert_eq!(longest_repeat(b"xaabaabaax"), Some(1..9));
        assert_eq!(longest_repeat(b"abcab"), None);
    }
}
