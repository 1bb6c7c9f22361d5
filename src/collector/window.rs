//! Recording in timed windows, as `HSATAP_START=DELAY:DURATION:REPEAT` asks.

use crate::config::settings;
use crate::session::control;
use hsatap_settings::Start;
use std::sync::OnceLock;

/// Windows count from the runtime's first start.
static FIRST_START_NS: OnceLock<u64> = OnceLock::new();

#[derive(Default)]
pub struct Window {
    was_open: Option<bool>,
}

impl Window {
    /// Acts only at a window's edges, so that a pause or resume in between holds until the next.
    pub fn follow(&mut self, now_ns: u64) {
        let Start::Window {
            delay,
            duration,
            repeat,
        } = settings().start
        else {
            return;
        };
        let elapsed = u128::from(now_ns - FIRST_START_NS.get_or_init(|| now_ns));
        let is_open = is_open(elapsed, delay.as_nanos(), duration.as_nanos(), repeat);
        match self.was_open.replace(is_open) {
            Some(was_open) if was_open == is_open => {}
            _ if is_open => control::resume(),
            _ => control::pause(),
        }
    }
}

/// Each of the `repeat` windows, or endless ones for 0, has the delay before it.
fn is_open(elapsed: u128, delay: u128, duration: u128, repeat: u64) -> bool {
    let period = (delay + duration).max(1);
    elapsed % period >= delay && (repeat == 0 || elapsed / period < repeat.into())
}

#[cfg(test)]
mod tests {
    use super::is_open;

    #[test]
    fn windows_follow_their_delay_as_often_as_asked() {
        let open_times = |repeat| {
            (0..16)
                .filter(|&time| is_open(time, 3, 2, repeat))
                .collect::<Vec<_>>()
        };
        assert_eq!(open_times(1), [3, 4]);
        assert_eq!(open_times(2), [3, 4, 8, 9]);
        assert_eq!(open_times(0), [3, 4, 8, 9, 13, 14]);
    }
}
